/* SPDX-License-Identifier: MIT */
/* Never waits for the relay unless it is told to, so that a signal gets through a full stream. */
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/init/init.h"

#define WAIT_STEP_MICROSECONDS 1000
#define WAIT_STEPS 5000

static int port = -1;
static char outgoing[4 * VM_CHUNK_BYTES];
static size_t outgoing_start, outgoing_end;
static struct {
	struct vm_message head;
	char bytes[VM_MESSAGE_BYTES + 1];
} incoming;
static size_t incoming_size;

/* The driver adds the port a moment after it has found the device. */
void port_open(void)
{
	for (unsigned int i = 0; port < 0 && i < WAIT_STEPS; i++) {
		glob_t found;

		if (glob("/dev/vport*p1", 0, NULL, &found) == 0)
			port = open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);
		globfree(&found);
		if (port < 0)
			usleep(WAIT_STEP_MICROSECONDS);
	}
	if (port < 0)
		give_up("the guest's kernel lacks CONFIG_VIRTIO_PCI or CONFIG_VIRTIO_CONSOLE, or its "
			"modules; name another with --vm-kernel");
}

bool port_is_clear(void)
{
	return outgoing_start == outgoing_end;
}

struct pollfd port_events(void)
{
	return (struct pollfd){ port, POLLIN | (port_is_clear() ? 0 : POLLOUT), 0 };
}

void port_flush(bool wait)
{
	while (!port_is_clear()) {
		ssize_t written =
			write(port, outgoing + outgoing_start, outgoing_end - outgoing_start);

		if (written > 0)
			outgoing_start += written;
		else if (wait)
			poll(&(struct pollfd){ port, POLLOUT, 0 }, 1, -1);
		else
			return;
	}
	outgoing_start = outgoing_end = 0;
}

void port_send(enum vm_message_kind kind, uint32_t value, const void *bytes, size_t size)
{
	const struct vm_message head = { kind, value, size };

	if (outgoing_end + sizeof(head) + size > sizeof(outgoing))
		port_flush(true);
	memcpy(outgoing + outgoing_end, &head, sizeof(head));
	memcpy(outgoing + outgoing_end + sizeof(head), bytes, size);
	outgoing_end += sizeof(head) + size;
}

void port_note(const char *text)
{
	port_send(VM_MESSAGE_NOTE, 0, text, strlen(text));
}

const struct vm_message *port_receive(bool wait)
{
	for (;;) {
		size_t wanted = sizeof(incoming.head);
		ssize_t got;

		wanted += incoming_size < wanted ? 0 : incoming.head.size;
		if (incoming_size == wanted) {
			incoming.bytes[incoming.head.size] = '\0';
			incoming_size = 0;
			return &incoming.head;
		}
		got = read(port, (char *)&incoming + incoming_size, wanted - incoming_size);
		if (got > 0)
			incoming_size += got;
		else if (!wait)
			return NULL;
		else if (got == 0) /* The emulator has not said yet that its end is open. */
			usleep(WAIT_STEP_MICROSECONDS);
		else
			poll(&(struct pollfd){ port, POLLIN, 0 }, 1, -1);
	}
}
