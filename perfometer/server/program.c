// SPDX-License-Identifier: MIT
#include "perfometer/server/program.h"

#include "libnrm/writer.h"

#define MAX_NOTES 100

GPtrArray *programs;
static void (*note_listener)(const char *line);

double seconds_now(void)
{
	return nrm_now() / 1e9;
}

struct program *program_new(void)
{
	static unsigned int last_id;
	struct program *program = g_new0(struct program, 1);

	program->id = ++last_id;
	program->history = history_new();
	program->start = program->last = program->failing_since = seconds_now();
	g_ptr_array_add(programs, program);
	return program;
}

void program_remove(struct program *program)
{
	g_ptr_array_remove(programs, program);
	history_free(program->history);
	json_decref(program->details);
	json_decref(program->metrics);
	json_decref(program->status);
	g_free(program->remark);
	g_free(program->recorded);
	g_free(program);
}

struct program *program_find(unsigned int id)
{
	for (unsigned int i = 0; i < programs->len; i++) {
		struct program *program = programs->pdata[i];

		if (program->id == id)
			return program;
	}
	return NULL;
}

bool program_is_over(const struct program *program)
{
	return program->state == PROGRAM_ENDED || program->state == PROGRAM_LOST;
}

void program_set_state(struct program *program, enum program_state state, const char *remark)
{
	g_autofree char *old_remark = program->remark;

	program->state = state;
	program->remark = g_strdup(remark);
	if (state != PROGRAM_LIVE)
		g_clear_pointer(&program->status, json_decref);
}

char *program_title(const struct program *program)
{
	const json_t *details = program->details;
	g_autofree char *address = NULL;

	if (wire_count(details, "ranks"))
		return g_strdup_printf("%s rank %d", wire_text(details, "name"),
				       (int)wire_count(details, "rank"));
	if (details)
		return g_strdup_printf("%s %d", wire_text(details, "name"),
				       (int)wire_count(details, "pid"));
	address = wire_address_text(&program->address);
	return program->relayed_rank ? g_strdup_printf("%s rank %u", address, program->relayed_rank)
				     : g_steal_pointer(&address);
}

json_t *program_summary(const struct program *program)
{
	static const char *const states[] = {
		[PROGRAM_CONNECTING] = "connecting",
		[PROGRAM_LIVE] = "running",
		[PROGRAM_RECONNECTING] = "reconnecting",
		[PROGRAM_ENDED] = "ended",
		[PROGRAM_LOST] = "lost",
	};
	g_autofree char *title = program_title(program);

	return json_pack(
		"{si ss ss ss so ss si sf sf}", "id", program->id, "title", title, "host",
		wire_text(program->details, "host"), "state",
		wire_flag(program->status, "paused") ? "paused" : states[program->state], "remark",
		wire_string(program->remark ? program->remark : wire_text(program->status, "why"),
			    WIRE_MAX_TEXT),
		"capturing", wire_text(program->status, "capturing"), "version", program->version,
		"start", program->start, "last", program->last);
}

json_t *program_notes(void)
{
	static json_t *notes;

	if (!notes)
		notes = json_array();
	return notes;
}

void program_on_note(void (*listener)(const char *line))
{
	note_listener = listener;
}

/* A program's name or message must not steer the terminal. */
static char *printable(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *line = g_string_new(NULL);

	for (const char *at = valid; *at; at = g_utf8_next_char(at))
		g_string_append_unichar(
			line, g_unichar_iscntrl(g_utf8_get_char(at)) ? ' ' : g_utf8_get_char(at));
	return g_string_free(line, false);
}

void program_note(const struct program *program, const char *level, const char *format, ...)
{
	static int last_id;
	g_autofree char *title = program ? program_title(program) : g_strdup("");
	g_autofree char *text = NULL, *whole = NULL, *line = NULL;
	json_t *notes = program_notes();
	va_list arguments;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (json_array_size(notes) == MAX_NOTES)
		json_array_remove(notes, 0);
	json_array_append_new(notes,
			      json_pack("{si si ss ss so sI}", "id", ++last_id, "program",
					program ? program->id : 0, "title", title, "level", level,
					"text", wire_string(text, WIRE_MAX_TEXT), "milliseconds",
					(json_int_t)g_get_real_time() / 1000));
	whole = g_strconcat(title, program ? ": " : "", text, NULL);
	line = printable(whole);
	if (note_listener)
		note_listener(line);
}
