// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/debug/remote.h"

#include <signal.h>

#include "post/debug/target.h"

#define PACKET_BYTES 0x4000
#define MOST_POINTS 4096
#define FAILED "E01"
#define ESCAPE '}'

struct session {
	struct target target;
	FILE *in, *out;
	GString *reply;
	const struct nrm_task *examined, *resumed; /* The threads that gdb has chosen, or NULL. */
	bool acknowledges, ended, warned;
};

/* Takes a hexadecimal number and the character behind it. */
static uint64_t take_number(const char **text)
{
	char *end;
	uint64_t number = g_ascii_strtoull(*text, &end, 16);

	*text = end + !!*end;
	return number;
}

static void append_hex(GString *out, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		g_string_append_printf(out, "%02x", ((const uint8_t *)data)[i]);
}

static void send_packet(struct session *session, const GString *payload)
{
	uint8_t sum = 0;

	putc('$', session->out);
	for (size_t i = 0; i < payload->len; i++) {
		uint8_t byte = payload->str[i];

		if (byte && strchr("$#}*", byte)) {
			sum += putc(ESCAPE, session->out);
			byte ^= 0x20;
		}
		sum += putc(byte, session->out);
	}
	fprintf(session->out, "#%02x", sum);
	fflush(session->out);
}

/* Only while the target runs, or in answer to a monitor command. */
static void say(struct session *session, const char *text)
{
	g_autoptr(GString) packet = g_string_new("O");

	append_hex(packet, text, strlen(text));
	send_packet(session, packet);
}

/* gdb has numbers of its own. */
static unsigned int gdb_signal(uint64_t number)
{
	switch (number) {
	case SIGBUS:
		return 10;
	case SIGSYS:
		return 12;
	case SIGUSR1:
		return 30;
	case SIGUSR2:
		return 31;
	default:
		return number <= SIGTERM || (number >= SIGXCPU && number <= SIGPROF) ? number
										     : SIGKILL;
	}
}

static void report_stop(struct session *session, struct stop stop)
{
	const struct target *target = &session->target;
	GString *reply = session->reply;

	session->examined = NULL;
	g_string_append_printf(reply, "T%02xthread:%x;",
			       stop.reason == STOP_SIGNAL
				       ? gdb_signal(target->scene->ending.signal.signal.number)
				       : SIGTRAP,
			       target->now.task->tid);
	if (stop.reason == STOP_BREAKPOINT)
		g_string_append(reply, "swbreak:;");
	else if (stop.reason == STOP_WATCH)
		g_string_append_printf(reply, "%swatch:%" PRIx64 ";",
				       !stop.watch.loads   ? ""
				       : stop.watch.stores ? "a"
							   : "r",
				       stop.watch.address);
	else if (stop.reason == STOP_BEGINNING || stop.reason == STOP_END)
		g_string_append_printf(reply, "replaylog:%s;",
				       stop.reason == STOP_END ? "end" : "begin");
}

/* `task` is the thread to step, or NULL to continue. */
static void resume(struct session *session, const struct nrm_task *task, bool backward)
{
	struct target *target = &session->target;

	if (!session->warned && !(target->scene->replay->info->capabilities & NRM_CAP_VALUES))
		say(session,
		    "This trace lacks the values of most variables, which 'watch' needs too; record them with 'swtrace run --values'.\n");
	session->warned = true;
	report_stop(session,
		    task ? target_step(target, task, backward) : target_continue(target, backward));
}

static const struct nrm_task *thread_or_current(const struct session *session,
						const struct nrm_task *task)
{
	return task ? task : session->target.now.task;
}

static void run(struct session *session, const char *packet)
{
	bool backward = *packet == 'b';
	bool steps = g_ascii_tolower(packet[backward]) == 's';

	resume(session, steps ? thread_or_current(session, session->resumed) : NULL, backward);
}

/* Such as "vCont;s:1f;c". The other threads do what they did, whatever gdb asks of them. */
static void run_threads(struct session *session, const char *packet)
{
	for (const char *action = packet; (action = strchr(action, ';'));) {
		if (g_ascii_tolower(*++action) != 's')
			continue;
		const char *thread = action + strcspn(action, ":;");
		bool named = *thread++ == ':';

		resume(session,
		       thread_or_current(session, named ? target_thread(&session->target,
									take_number(&thread))
							: NULL),
		       false);
		return;
	}
	resume(session, NULL, false);
}

static void tell_stop(struct session *session, const char *packet)
{
	(void)packet;
	report_stop(session, (struct stop){ .reason = STOP_STEP });
}

static void choose_thread(struct session *session, const char *packet)
{
	const char *thread = packet + 2;

	*(packet[1] == 'g' ? &session->examined : &session->resumed) =
		target_thread(&session->target, take_number(&thread));
	g_string_append(session->reply, "OK");
}

static void tell_if_alive(struct session *session, const char *packet)
{
	packet++;
	g_string_append(session->reply,
			target_thread(&session->target, take_number(&packet)) ? "OK" : FAILED);
}

static void tell_current_thread(struct session *session, const char *packet)
{
	if (!strcmp(packet, "qC"))
		g_string_append_printf(session->reply, "QC%x", session->target.now.task->tid);
}

static void read_registers(struct session *session, const char *packet)
{
	(void)packet;
	describe_registers(&session->target, thread_or_current(session, session->examined),
			   session->reply);
}

static void read_memory(struct session *session, const char *packet)
{
	uint8_t bytes[PACKET_BYTES / 2];

	packet++;
	uint64_t address = take_number(&packet), size = take_number(&packet);

	size = scene_read(session->target.scene, session->target.now, address,
			  MIN(size, sizeof(bytes)), bytes);
	append_hex(session->reply, bytes, size);
	if (!size)
		g_string_append(session->reply, FAILED);
}

static bool change_list(GArray *list, const void *item, bool adds)
{
	size_t size = g_array_get_element_size(list);

	if (adds)
		return list->len < MOST_POINTS && g_array_append_vals(list, item, 1);
	for (guint i = 0; i < list->len; i++)
		if (!memcmp(list->data + i * size, item, size))
			return g_array_remove_index_fast(list, i);
	return true;
}

/* Type 0 is a breakpoint; 2, 3 and 4 watch stores, loads and both. */
static void change_point(struct session *session, const char *packet)
{
	bool adds = *packet++ == 'Z', done;
	uint64_t type = take_number(&packet);
	struct nrm_watch watch;

	memset(&watch, 0, sizeof(watch));
	watch.address = take_number(&packet);
	watch.size = take_number(&packet);
	watch.loads = type >= 3;
	watch.stores = type != 3;
	if (type == 1 || type > 4)
		return;
	if (!type)
		done = change_list(session->target.breakpoints, &watch.address, adds);
	else
		done = watch.address + watch.size > watch.address &&
		       change_list(session->target.watches, &watch, adds);
	g_string_append(session->reply, done ? "OK" : FAILED);
}

/* Such as "qXfer:threads:read::0,1000". */
static void transfer(struct session *session, const char *packet)
{
	static const struct {
		const char *name;
		void (*describe)(struct target *target, GString *out);
	} objects[] = {
		{ "features", describe_processor },
		{ "threads", describe_threads },
		{ "libraries-svr4", describe_libraries },
		{ "exec-file", describe_program },
		{ "auxv", describe_auxv },
	};
	g_auto(GStrv) parts = g_strsplit(packet, ":", 5);
	g_autoptr(GString) whole = g_string_new("");

	for (size_t i = 0; g_strv_length(parts) == 5 && i < G_N_ELEMENTS(objects); i++) {
		if (strcmp(parts[1], objects[i].name) != 0 || strcmp(parts[2], "read") != 0)
			continue;
		const char *range = parts[4];
		uint64_t offset = take_number(&range), size = take_number(&range);

		objects[i].describe(&session->target, whole);
		offset = MIN(offset, whole->len);
		size = MIN(MIN(size, PACKET_BYTES / 2), whole->len - offset);
		g_string_append_c(session->reply, offset + size < whole->len ? 'm' : 'l');
		g_string_append_len(session->reply, whole->str + offset, (gssize)size);
	}
}

static void monitor(struct session *session, const char *packet)
{
	g_autoptr(GString) position = g_string_new("qRcmd,");
	g_autofree char *text = NULL;

	append_hex(position, "position", strlen("position"));
	if (!strcmp(packet, position->str))
		text = g_strdup_printf(
			"%" PRIu64 "\n",
			nrm_moment_position(session->target.scene->inspector, session->target.now));
	say(session,
	    text ? text : "'monitor position' gives the number that post's -skip takes.\n");
	g_string_append(session->reply, "OK");
}

static void stop_acknowledging(struct session *session, const char *packet)
{
	(void)packet;
	session->acknowledges = false;
	g_string_append(session->reply, "OK");
}

static void end(struct session *session, const char *packet)
{
	(void)packet;
	session->ended = true;
	g_string_append(session->reply, "OK");
}

/* The first whose start matches is taken. It has either a handler or a fixed reply. */
static const struct command {
	const char *start;
	void (*handle)(struct session *session, const char *packet);
	const char *reply;
} commands[] = {
	{ "qSupported", NULL,
	  "PacketSize=4000;QStartNoAckMode+;ReverseStep+;ReverseContinue+;swbreak+;qXfer:features:read+;qXfer:threads:read+;qXfer:libraries-svr4:read+;qXfer:exec-file:read+;qXfer:auxv:read+" },
	{ "QStartNoAckMode", stop_acknowledging, NULL },
	{ "qXfer:", transfer, NULL },
	{ "qAttached", NULL, "0" },
	{ "qSymbol", NULL, "OK" },
	{ "qRcmd,", monitor, NULL },
	{ "qC", tell_current_thread, NULL },
	{ "vCont?", NULL, "vCont;c;C;s;S" },
	{ "vCont;", run_threads, NULL },
	{ "vKill", end, NULL },
	{ "?", tell_stop, NULL },
	{ "Hg", choose_thread, NULL },
	{ "Hc", choose_thread, NULL },
	{ "T", tell_if_alive, NULL },
	{ "g", read_registers, NULL },
	{ "m", read_memory, NULL },
	{ "Z", change_point, NULL },
	{ "z", change_point, NULL },
	{ "bc", run, NULL },
	{ "bs", run, NULL },
	{ "c", run, NULL },
	{ "C", run, NULL },
	{ "s", run, NULL },
	{ "S", run, NULL },
	{ "D", end, NULL },
	{ "k", end, NULL },
	/* The past cannot be changed. */
	{ "G", NULL, FAILED },
	{ "P", NULL, FAILED },
	{ "M", NULL, FAILED },
	{ "X", NULL, FAILED },
};

static void answer(struct session *session, const char *packet)
{
	const struct command *command = commands, *none = commands + G_N_ELEMENTS(commands);

	while (command < none && !g_str_has_prefix(packet, command->start))
		command++;
	g_string_assign(session->reply, command < none && command->reply ? command->reply : "");
	if (command < none && command->handle)
		command->handle(session, packet);
	if (*packet != 'k')
		send_packet(session, session->reply);
}

/* False at the end of the input. *sound says whether the packet fits, and has its checksum. */
static bool receive(FILE *in, GString *packet, bool *sound)
{
	char check[3] = "", expected[3];
	uint8_t sum = 0;
	int byte;

	while ((byte = getc(in)) != '$')
		if (byte == EOF)
			return false;
	g_string_truncate(packet, 0);
	for (; (byte = getc(in)) != '#' && byte != EOF; sum += byte)
		if (packet->len <= PACKET_BYTES)
			g_string_append_c(packet, (char)byte);
	if (byte == EOF || fread(check, 1, 2, in) != 2)
		return false;
	snprintf(expected, sizeof(expected), "%02x", sum);
	*sound = packet->len <= PACKET_BYTES && !g_ascii_strcasecmp(check, expected);
	return true;
}

void remote_serve(struct scene *scene, struct nrm_moment start, FILE *in, FILE *out)
{
	g_autoptr(GArray) breakpoints = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GArray) watches = g_array_new(false, false, sizeof(struct nrm_watch));
	g_autoptr(GString) packet = g_string_new(""), reply = g_string_new("");
	struct session session = {
		{ scene, start, breakpoints, watches, false }, in, out, reply, .acknowledges = true
	};
	bool sound;

	while (!session.ended && !ferror(out) && receive(in, packet, &sound)) {
		if (session.acknowledges)
			putc(sound ? '+' : '-', out);
		if (sound)
			answer(&session, packet->str);
		else if (!session.acknowledges)
			send_packet(&session, g_string_assign(reply, FAILED));
		fflush(out);
	}
}
