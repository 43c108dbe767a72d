// SPDX-License-Identifier: MIT
#include "perfometer/agent/event_counter.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <math.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/system/perf_events.h"

/* The counters of one thread are read one after the other, so their times differ a little. */
#define FULL_SHARE 0.99

struct thread_counter {
	int fd;
	struct event_reading last;
};

struct event_counter {
	unsigned int kinds; /* So many counters in a row are one thread's. */
	unsigned int count;
	struct thread_counter counters[];
};

static int open_event(const struct counted_event *event, uint32_t pmu, pid_t tid, bool user_only)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = event->type,
		.config = event->config | (uint64_t)pmu << PERF_PMU_TYPE_SHIFT,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.inherit = true,
		.exclude_kernel = user_only,
		.exclude_hv = user_only,
	};

	return syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct nrm_error *explain(const struct counted_event *event, int code)
{
	g_autofree char *remedy = perf_permission_remedy(event->in_kernel ? 1 : 2);

	if (code == ENOENT || code == EOPNOTSUPP || code == ENODEV || code == EINVAL)
		return nrm_error_coded(code, "this processor offers no such hardware counter; a "
					     "virtual machine needs them passed through");
	if (code == EACCES || code == EPERM)
		return nrm_error_coded(code, "perf_event_open is not permitted; %s", remedy);
	return nrm_error_os(code, "cannot open the counter");
}

static void close_from(struct event_counter *counter, unsigned int first)
{
	while (counter->count > first)
		close(counter->counters[--counter->count].fd);
}

/* On every kind of core or on none. Returns an errno. */
static int add_thread(struct event_counter *counter, const struct counted_event *event,
		      const uint32_t *pmus, pid_t tid)
{
	for (unsigned int kind = 0; kind < counter->kinds; kind++) {
		int fd = open_event(event, pmus[kind], tid, false);

		if (fd < 0 && (errno == EACCES || errno == EPERM) && !event->in_kernel)
			fd = open_event(event, pmus[kind], tid, true);
		if (fd < 0) {
			int code = errno;

			close_from(counter, counter->count - kind);
			return code;
		}
		counter->counters[counter->count++].fd = fd;
	}
	return 0;
}

struct nrm_error *event_counter_open(const struct counted_event *event, const GArray *threads,
				     struct event_counter **ret)
{
	uint32_t found[PERF_MAX_CORE_KINDS];
	unsigned int kinds = event->type == PERF_TYPE_HARDWARE ? perf_core_kinds(found) : 0;
	const uint32_t *pmus = kinds ? found : &(const uint32_t){ 0 };
	struct event_counter *counter = g_malloc0(
		sizeof(*counter) + sizeof(*counter->counters) * threads->len * MAX(kinds, 1));
	int code = ESRCH;

	counter->kinds = MAX(kinds, 1);
	for (unsigned int i = 0; i < threads->len && code == ESRCH; i++)
		code = add_thread(counter, event, pmus, g_array_index(threads, pid_t, i)) ?: ESRCH;
	if (code != ESRCH || !counter->count) {
		event_counter_close(counter);
		return explain(event, code);
	}
	*ret = counter;
	return NULL;
}

void event_counter_close(struct event_counter *counter)
{
	if (counter)
		close_from(counter, 0);
	g_free(counter);
}

double event_readings_scale(const struct event_reading *changes, unsigned int kinds)
{
	double events = 0, share = 0;
	bool ran = true;

	for (unsigned int i = 0; i < kinds; i++) {
		events += changes[i].value;
		ran = ran && changes[i].enabled;
		share += ran ? (double)changes[i].running / changes[i].enabled : 0;
	}
	if (!ran || share >= FULL_SHARE)
		return events;
	return share > 0 ? events / share : NAN;
}

static double take_thread(struct thread_counter *counters, unsigned int kinds)
{
	struct event_reading changes[PERF_MAX_CORE_KINDS];

	for (unsigned int i = 0; i < kinds; i++) {
		struct event_reading now, last = counters[i].last;

		if (read(counters[i].fd, &now, sizeof(now)) != sizeof(now))
			return NAN;
		changes[i] =
			(struct event_reading){ now.value - last.value, now.enabled - last.enabled,
						now.running - last.running };
		counters[i].last = now;
	}
	return event_readings_scale(changes, kinds);
}

double event_counter_take(struct event_counter *counter)
{
	double events = 0;

	for (unsigned int i = 0; i < counter->count; i += counter->kinds)
		events += take_thread(&counter->counters[i], counter->kinds);
	return events;
}
