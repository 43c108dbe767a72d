// SPDX-License-Identifier: MIT
#include "swtrace/collector/client.h"

#include <stdio.h>
#include <string.h>

#include "swtrace/collector/directory.h"
#include "swtrace/system/say.h"

bool client_reaches(const char *directory)
{
	pid_t collector;
	int fd = collector_connect(directory, &collector);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

static struct nrm_error *unreachable(int code, const char *directory)
{
	g_autofree char *spool = directory_spool(directory);

	if (code != ENOENT && code != ECONNREFUSED)
		return nrm_error_remedy(
			nrm_error_os(code, "cannot reach a collector in %s", directory),
			DIRECTORY_REMEDY);
	if (!access(spool, F_OK))
		return nrm_error_coded(ENOTCONN,
				       "no collector is running in %s, but one left its "
				       "trace; save that with it_teardown --trace-output=FILE",
				       directory);
	return nrm_error_coded(ENOTCONN, "no collector is running in %s; start one with it_setup",
			       directory);
}

static bool send_request(int fd, const struct client_request *request)
{
	struct collector_request header = {
		.magic = COLLECTOR_MAGIC,
		.operation = request->operation,
		.flags = request->flags,
		.pid_count = request->pids ? request->pids->len : 0,
		.value = request->value,
		.extra = request->extra,
	};
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ request->pids ? request->pids->data : NULL, header.pid_count * sizeof(pid_t) },
		{ (char *)request->text, request->text ? strlen(request->text) : 0 },
	};
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts) };

	return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)) >= 0;
}

static bool receive_reply(int fd, struct client_reply *ret)
{
	struct collector_reply header;
	struct iovec parts[] = { { &header, sizeof(header) },
				 { ret->text, sizeof(ret->text) - 1 } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts) };
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(fd, &message, 0));

	if (size < (ssize_t)sizeof(header) || header.magic != COLLECTOR_MAGIC)
		return false;
	ret->code = header.code;
	ret->value = header.value;
	ret->text[size - sizeof(header)] = '\0';
	return true;
}

struct nrm_error *client_exchange(const char *directory, const struct client_request *request,
				  struct client_reply *ret)
{
	pid_t collector = 0;
	bool answered;
	int fd;

	if (request->pids && request->pids->len > COLLECTOR_MAX_PIDS)
		return nrm_error_new("%u pids are too many; give at most %d at a time",
				     request->pids->len, COLLECTOR_MAX_PIDS);
	if (request->text && strlen(request->text) >= COLLECTOR_MAX_TEXT)
		return nrm_error_new("the text is too long; keep it under %d bytes",
				     COLLECTOR_MAX_TEXT);
	fd = collector_connect(directory, &collector);
	if (fd < 0)
		return unreachable(-fd, directory);
	answered = send_request(fd, request) && receive_reply(fd, ret);
	close(fd);
	if (!answered)
		return nrm_error_coded(ECONNRESET,
				       "the collector (pid %d) ended before it answered; "
				       "it_teardown --trace-output=FILE saves what it left",
				       collector);
	return NULL;
}

/* Replaces the user's directory when the collector to ask is in another. */
static struct nrm_error *find_collector(char **directory)
{
	const char *base = *directory;
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GDir) folder = client_reaches(base) ? NULL : g_dir_open(base, 0, NULL);
	const char *name;

	while (folder && (name = g_dir_read_name(folder))) {
		g_autofree char *path = g_build_filename(base, name, NULL);

		if (g_str_has_prefix(name, DIRECTORY_PRIVATE_PREFIX) && client_reaches(path))
			g_ptr_array_add(found, g_steal_pointer(&path));
	}
	if (found->len > 1)
		return nrm_error_new(
			"%u swtrace commands are recording; choose one by setting " COLLECTOR_DIRECTORY_VARIABLE
			" to its directory, such as %s",
			found->len, (char *)found->pdata[0]);
	if (found->len) {
		g_free(*directory);
		*directory = g_strdup(found->pdata[0]);
	}
	return NULL;
}

/* A refusal is an error. */
static struct nrm_error *client_ask(const struct client_request *request, struct client_reply *ret)
{
	g_autofree char *directory = directory_path();

	NRM_TRY(find_collector(&directory));
	NRM_TRY(client_exchange(directory, request, ret));
	return ret->code ? nrm_error_new("%s", ret->text) : NULL;
}

struct nrm_error *client_command(const struct client_request *request)
{
	struct client_reply reply = { 0 };

	NRM_TRY(client_ask(request, &reply));
	command_say("%s", reply.text);
	return NULL;
}

void client_say_notices(void)
{
	struct client_reply reply = { 0 };
	g_auto(GStrv) lines = NULL;

	nrm_error_free(client_ask(&(struct client_request){ .operation = COLLECTOR_INFO }, &reply));
	lines = g_strsplit(reply.text, "\n", -1);
	for (char **line = lines; *line; line++)
		if (g_str_has_prefix(*line, COLLECTOR_NOTICE_PREFIX))
			command_say("%s", *line + strlen(COLLECTOR_NOTICE_PREFIX));
}

struct nrm_error *client_print(enum collector_operation operation)
{
	struct client_reply reply = { 0 };

	NRM_TRY(client_ask(&(struct client_request){ .operation = operation }, &reply));
	fputs(reply.text, stdout);
	return NULL;
}
