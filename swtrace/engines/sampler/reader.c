/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/reader.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "swtrace/system/proc.h"
#include "swtrace/engines/sampler/watcher.h"

/* Reading by the clock spares the target the cost of waking this thread. */
#define USUAL_INTERVAL_NS 10000000
#define HURRIED_INTERVAL_NS 1000000
#define HURRY_NS 1000000000
#define LARGEST_BACKLOG (256 << 20)

struct reader {
	const struct source_ops *ops;
	struct source *source;
	uint64_t look_interval;
	GThread *thread;
	int ready_fd;
	int stop_fd;
	GMutex lock; /* Of the source and of all below. */
	struct watcher *watcher;
	GPtrArray *early; /* Read, but another CPU may yet bring older ones. */
	GPtrArray *ready;
	size_t backlog;
	uint64_t horizon;
	uint64_t last_wake;
	uint64_t hurry_until;
};

/* Keeps the queue within bounds when samples come faster than they can be unwound. */
static void enqueue(struct reader *reader, struct record *record)
{
	if (record->kind == RECORD_SAMPLE && reader->backlog > LARGEST_BACKLOG) {
		struct record head = *record;

		g_free(record);
		head.kind = RECORD_LOST_SAMPLES;
		head.snapshot = NULL;
		head.lost = 1;
		record = record_new(&head);
	}
	reader->backlog += sizeof(*record) + (record->snapshot ? record->snapshot->stack_size : 0);
	g_ptr_array_add(reader->ready, record);
}

/* Whatever led to a record from before the rings were read is in the rings too. */
static void collect(struct reader *reader)
{
	g_autoptr(GPtrArray) settled = g_ptr_array_new();

	reader->horizon = nrm_now();
	reader->ops->read(reader->source, reader->early);
	g_ptr_array_sort(reader->early, record_compare_times);
	while (settled->len < reader->early->len &&
	       ((struct record *)reader->early->pdata[settled->len])->time <= reader->horizon)
		g_ptr_array_add(settled, reader->early->pdata[settled->len]);
	g_ptr_array_remove_range(reader->early, 0, settled->len);
	if (reader->watcher)
		watcher_follow(reader->watcher, settled);
	for (size_t i = 0; i < settled->len; i++)
		enqueue(reader, settled->pdata[i]);
}

static uint64_t pass_interval(const struct reader *reader)
{
	return reader->horizon < reader->hurry_until ? HURRIED_INTERVAL_NS : USUAL_INTERVAL_NS;
}

/* Returns the time until the next round. */
static uint64_t read_round(struct reader *reader, bool look)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&reader->lock);

	collect(reader);
	if (look)
		watcher_look(reader->watcher, reader->early);
	if (reader->ready->len &&
	    reader->horizon - reader->last_wake >= pass_interval(reader) / 2) {
		reader->last_wake = reader->horizon;
		eventfd_write(reader->ready_fd, 1);
	}
	return pass_interval(reader);
}

static void *run(void *data)
{
	struct reader *reader = data;
	struct pollfd fds[] = { { reader->stop_fd, POLLIN, 0 },
				{ reader->source->poll_fd, POLLIN, 0 } };
	/* GLib's generator would first wait for the kernel's entropy, which a new machine lacks. */
	unsigned short scatter[3] = { 1, 2, 3 };
	uint64_t next_look = reader->watcher ? 0 : UINT64_MAX;

	while (!fds[0].revents) {
		bool look = nrm_now() >= next_look;
		uint64_t wait = read_round(reader, look), now = nrm_now();

		/* Uneven steps cannot fall into the rhythm of a program's own timer. */
		if (look)
			next_look = now + reader->look_interval * (0.5 + erand48(scatter));
		wait = MIN(wait, next_look - MIN(next_look, now));
		ppoll(fds, G_N_ELEMENTS(fds), &(struct timespec){ .tv_nsec = wait }, NULL);
	}
	return NULL;
}

struct nrm_error *reader_start(const struct source_ops *ops, struct source *source,
			       uint64_t look_interval, struct reader **ret)
{
	struct reader *reader = g_new0(struct reader, 1);

	reader->ops = ops;
	reader->source = source;
	reader->look_interval = look_interval;
	reader->watcher = look_interval ? watcher_new(source->switch_states) : NULL;
	reader->early = g_ptr_array_new();
	reader->ready = g_ptr_array_new_with_free_func(g_free);
	g_mutex_init(&reader->lock);
	reader->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	reader->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (reader->ready_fd >= 0 && reader->stop_fd >= 0)
		reader->thread = g_thread_try_new("sample-reader", run, reader, NULL);
	if (!reader->thread) {
		struct nrm_error *error = nrm_error_os(errno, "cannot start reading samples");

		reader_stop(reader);
		return error;
	}
	*ret = reader;
	return NULL;
}

void reader_stop(struct reader *reader)
{
	if (reader->thread) {
		eventfd_write(reader->stop_fd, 1);
		g_thread_join(reader->thread);
	}
	close(reader->ready_fd);
	close(reader->stop_fd);
	watcher_free(reader->watcher);
	g_ptr_array_set_free_func(reader->early, g_free);
	g_ptr_array_unref(reader->early);
	g_ptr_array_unref(reader->ready);
	g_mutex_clear(&reader->lock);
	g_free(reader);
}

struct nrm_error *reader_attach(struct reader *reader, pid_t pid, enum attach_mode mode)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&reader->lock);

	return reader->ops->attach(reader->source, pid, mode);
}

uint64_t reader_detach(struct reader *reader)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&reader->lock);

	return reader->ops->detach(reader->source);
}

void reader_note_if_blocked(struct reader *reader, pid_t pid, pid_t tid)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&reader->lock);
	struct record head = {
		.kind = RECORD_SWITCH_OUT, .pid = pid, .tid = tid, .time = nrm_now()
	};
	char state = proc_state(pid, tid, NULL);

	if (state != 'R' && !proc_state_is_dead(state))
		g_ptr_array_add(reader->early, record_new(&head));
}

int reader_fd(const struct reader *reader)
{
	return reader->ready_fd;
}

GPtrArray *reader_take(struct reader *reader, bool up_to_now, uint64_t *horizon)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&reader->lock);
	GPtrArray *records;
	eventfd_t count;

	if (up_to_now)
		collect(reader);
	eventfd_read(reader->ready_fd, &count);
	records = reader->ready;
	reader->ready = g_ptr_array_new_with_free_func(g_free);
	reader->backlog = 0;
	*horizon = reader->horizon;
	return records;
}

void reader_hurry(struct reader *reader)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&reader->lock);

	reader->hurry_until = reader->horizon + HURRY_NS;
}

bool reader_was_refused(struct reader *reader)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&reader->lock);

	return reader->watcher && watcher_was_refused(reader->watcher);
}
