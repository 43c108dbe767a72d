/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/tampering.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "swtrace/tracer/service.h"

#define EVENTS_AT_ONCE 256

struct tampering {
	struct tracer *tracer;
	int events;
	int ending; /* An eventfd. */
	GThread *thread;
	GMutex lock; /* Held from reading an event until `happened` is set. */
	gint happened;
};

/* A watch on a file, unlike one on a folder, gives events with no name. */
static bool read_events(struct tampering *tampering)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tampering->lock);
	struct inotify_event events[EVENTS_AT_ONCE];
	bool written = false;
	ssize_t size;

	while ((size = read(tampering->events, events, sizeof(events))) > 0)
		for (size_t i = 0; i < size / sizeof(*events); i++)
			written |= !!(events[i].mask & (IN_MODIFY | IN_Q_OVERFLOW));
	if (written)
		g_atomic_int_set(&tampering->happened, true);
	return written;
}

static void *listen_for_writes(void *context)
{
	struct tampering *tampering = context;
	struct pollfd files[] = { { tampering->events, POLLIN, 0 },
				  { tampering->ending, POLLIN, 0 } };

	while (!files[1].revents)
		if (poll(files, G_N_ELEMENTS(files), -1) > 0 && read_events(tampering))
			tracer_wake(tampering->tracer);
	return NULL;
}

struct tampering *tampering_new(struct tracer *tracer)
{
	struct tampering *tampering = g_new0(struct tampering, 1);

	tampering->tracer = tracer;
	tampering->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	tampering->ending = eventfd(0, EFD_CLOEXEC);
	g_mutex_init(&tampering->lock);
	if (tampering->events >= 0 && tampering->ending >= 0)
		tampering->thread =
			g_thread_try_new("tampering", listen_for_writes, tampering, NULL);
	if (tampering->thread)
		return tampering;
	tampering_free(tampering);
	return NULL;
}

void tampering_free(struct tampering *tampering)
{
	if (!tampering)
		return;
	eventfd_write(tampering->ending, 1);
	if (tampering->thread)
		g_thread_join(tampering->thread);
	close(tampering->events);
	close(tampering->ending);
	g_mutex_clear(&tampering->lock);
	g_free(tampering);
}

int tampering_watch(struct tampering *tampering, const char *path)
{
	return tampering ? inotify_add_watch(tampering->events, path, IN_MODIFY) : -1;
}

void tampering_unwatch(struct tampering *tampering, int watch)
{
	if (watch > 0)
		inotify_rm_watch(tampering->events, watch);
}

bool tampering_happened(struct tampering *tampering, bool look)
{
	if (!tampering)
		return false;
	if (look)
		read_events(tampering);
	return g_atomic_int_get(&tampering->happened) &&
	       g_atomic_int_compare_and_exchange(&tampering->happened, true, false);
}
