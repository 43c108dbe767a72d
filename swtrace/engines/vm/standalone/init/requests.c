/* SPDX-License-Identifier: MIT */
#include <perfutil.h>
#include <pitrace_collector.h>
#include <signal.h>

#include "swtrace/engines/vm/standalone/init/init.h"

#define MAX_CHOICES COLLECTOR_MAX_PIDS

struct request {
	struct collector_request head;
	union {
		uint32_t pids[COLLECTOR_MAX_PIDS];
		char text[COLLECTOR_MAX_TEXT + 1];
	};
};

/* The listener, then the clients. */
static int sockets[REQUEST_EVENTS];
static bool is_on;
static struct choice {
	uint64_t first, last;
	pid_t bracket; /* Whose ITrace_Off() ends it, or 0. */
} choices[MAX_CHOICES];
static unsigned int choice_count;

void requests_listen(bool tracing)
{
	struct sockaddr_un address = { AF_UNIX, COLLECTOR_FOLDER "/" COLLECTOR_SOCKET };

	memset(sockets, -1, sizeof(sockets));
	mkdir(COLLECTOR_FOLDER, 0755);
	sockets[0] = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (bind(sockets[0], (struct sockaddr *)&address, sizeof(address)) ||
	    chmod(address.sun_path, 0666) || listen(sockets[0], SOMAXCONN))
		give_up("the guest's kernel lacks CONFIG_UNIX; name another with --vm-kernel");
	is_on = tracing;
}

static int free_place(void)
{
	for (int i = 1; i < REQUEST_EVENTS; i++) {
		if (sockets[i] < 0)
			return i;
	}
	return 0;
}

void requests_events(struct pollfd events[REQUEST_EVENTS])
{
	for (int i = 0; i < REQUEST_EVENTS; i++)
		events[i] = (struct pollfd){ i || free_place() ? sockets[i] : -1, POLLIN, 0 };
}

static int trace(uint64_t first, uint64_t last, bool on)
{
	is_on |= on;
	return plugin_ask(VM_REQUEST_TRACE, first, last, on, "") == VM_ANSWER_YES || !on
		       ? PU_SUCCESS
		       : PU_ERROR_BUFFER_FULL;
}

static int choose(uint64_t first, uint64_t last, uint32_t flags, pid_t caller)
{
	unsigned int at = 0;

	while (at < choice_count && (choices[at].first != first || choices[at].last != last))
		at++;
	if (at == MAX_CHOICES)
		return PU_ERROR_NOT_ENOUGH_MEMORY;
	choices[at] = (struct choice){ first, last, flags & COLLECTOR_FLAG_BRACKET ? caller : 0 };
	choice_count += at == choice_count;
	return is_on || (flags & COLLECTOR_FLAG_ON) ? trace(first, last, true) : PU_SUCCESS;
}

static int choose_pids(const struct request *request, pid_t caller)
{
	uint32_t count = request->head.pid_count;
	int code = count ? PU_SUCCESS : choose(caller, caller, request->head.flags, caller);

	for (uint32_t i = 0; i < count && i < COLLECTOR_MAX_PIDS && code == PU_SUCCESS; i++)
		code = choose(request->pids[i], request->pids[i], request->head.flags, caller);
	return code;
}

/* With nothing chosen, that is the command. */
static int turn_on(void)
{
	int code = choice_count ? PU_SUCCESS : trace(0, UINT64_MAX, true);

	for (unsigned int i = 0; i < choice_count; i++)
		code = trace(choices[i].first, choices[i].last, true);
	return code;
}

/* One program's ITrace_Off() leaves the brackets of the others open. */
static int turn_off(pid_t bracket)
{
	bool others_open = false;

	for (unsigned int i = 0; i < choice_count; i++) {
		if (!bracket || choices[i].bracket == bracket) {
			trace(choices[i].first, choices[i].last, false);
			choices[i].bracket = 0;
		}
		others_open |= choices[i].bracket && kill(choices[i].bracket, 0) == 0;
	}
	if (others_open)
		return PU_SUCCESS;
	is_on = false;
	return trace(0, UINT64_MAX, false);
}

static int answer(const struct request *request, pid_t caller, uint64_t *value)
{
	const struct collector_request *head = &request->head;

	switch (head->operation) {
	case COLLECTOR_INFO:
		*value = COLLECTOR_STATE_HAS_OUTPUT | (is_on ? COLLECTOR_STATE_ON : 0);
		return PU_SUCCESS;
	case COLLECTOR_SELECT:
		return choose_pids(request, caller);
	case COLLECTOR_SELECT_RANGE:
		return choose(head->value, head->extra, head->flags, caller);
	case COLLECTOR_SELECT_ALL:
		return choose(0, UINT64_MAX, head->flags, caller);
	case COLLECTOR_DESELECT:
		choice_count = 0;
		return turn_off(0);
	case COLLECTOR_ON:
		return turn_on();
	case COLLECTOR_OFF:
		return turn_off(head->flags & COLLECTOR_FLAG_BRACKET ? caller : 0);
	case COLLECTOR_MARK:
		plugin_ask(VM_REQUEST_MARK, caller, head->extra ? head->extra : (uint64_t)caller, 0,
			   request->text);
		return PU_SUCCESS;
	case COLLECTOR_ENABLE:
	case COLLECTOR_DISABLE:
	case COLLECTOR_INSTALL:
	case COLLECTOR_REMOVE:
		return PU_SUCCESS;
	default:
		return PU_ERROR_NOT_SUPPORTED;
	}
}

static void serve_client(int fd)
{
	struct collector_reply reply = { .magic = COLLECTOR_MAGIC };
	socklen_t size = sizeof(struct ucred);
	struct request request = { 0 };
	struct ucred peer;

	if (recv(fd, &request, sizeof(request) - 1, 0) < (ssize_t)sizeof(request.head) ||
	    request.head.magic != COLLECTOR_MAGIC ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return;
	reply.code = answer(&request, peer.pid, &reply.value);
	send(fd, &reply, sizeof(reply), MSG_NOSIGNAL);
}

void requests_serve(const struct pollfd events[REQUEST_EVENTS])
{
	for (int i = 1; i < REQUEST_EVENTS; i++) {
		if (!events[i].revents)
			continue;
		serve_client(sockets[i]);
		close(sockets[i]);
		sockets[i] = -1;
	}
	if (events[0].revents)
		sockets[free_place()] =
			accept4(sockets[0], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}
