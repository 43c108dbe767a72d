// SPDX-License-Identifier: MIT
#include "perfometer/agent/event_counter.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <math.h>
#include <sys/syscall.h>
#include <unistd.h>

struct thread_counter {
	int fd;
	struct event_reading last;
};

struct event_counter {
	unsigned int count;
	struct thread_counter threads[];
};

static int open_event(const struct counted_event *event, pid_t tid, bool user_only)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = event->type,
		.config = event->config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.inherit = true,
		.exclude_kernel = user_only,
		.exclude_hv = user_only,
	};

	return syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct nrm_error *explain(int code)
{
	if (code == ENOENT || code == EOPNOTSUPP || code == ENODEV || code == EINVAL)
		return nrm_error_coded(code, "this processor offers no such hardware counter; a "
					     "virtual machine needs them passed through");
	if (code == EACCES || code == EPERM)
		return nrm_error_coded(code, "perf_event_open is not permitted; set "
					     "kernel.perf_event_paranoid to 2 or less, or grant "
					     "CAP_PERFMON");
	return nrm_error_os(code, "cannot open the counter");
}

struct nrm_error *event_counter_open(const struct counted_event *event, const GArray *threads,
				     struct event_counter **ret)
{
	struct event_counter *counter =
		g_malloc0(sizeof(*counter) + threads->len * sizeof(*counter->threads));
	int code = ESRCH;

	for (unsigned int i = 0; i < threads->len && code == ESRCH; i++) {
		pid_t tid = g_array_index(threads, pid_t, i);
		int fd = open_event(event, tid, false);

		if (fd < 0 && (errno == EACCES || errno == EPERM) && !event->in_kernel)
			fd = open_event(event, tid, true);
		if (fd < 0)
			code = errno;
		else
			counter->threads[counter->count++].fd = fd;
	}
	if (code != ESRCH || !counter->count) {
		event_counter_close(counter);
		return explain(code);
	}
	*ret = counter;
	return NULL;
}

void event_counter_close(struct event_counter *counter)
{
	for (unsigned int i = 0; counter && i < counter->count; i++)
		close(counter->threads[i].fd);
	g_free(counter);
}

double event_reading_difference(const struct event_reading *before,
				const struct event_reading *after)
{
	double enabled = after->enabled - before->enabled;
	double running = after->running - before->running;
	double events = after->value - before->value;

	if (running >= enabled)
		return events;
	return running > 0 ? events * enabled / running : NAN;
}

double event_counter_take(struct event_counter *counter)
{
	double events = 0;

	for (unsigned int i = 0; i < counter->count; i++) {
		struct thread_counter *thread = &counter->threads[i];
		struct event_reading now;

		if (read(thread->fd, &now, sizeof(now)) != sizeof(now)) {
			events = NAN;
			continue;
		}
		events += event_reading_difference(&thread->last, &now);
		thread->last = now;
	}
	return events;
}
