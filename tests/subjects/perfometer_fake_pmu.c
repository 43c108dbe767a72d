// SPDX-License-Identifier: MIT
/*
 * Preloaded into swtrace, it stands in for counters that the test machine may lack. Instructions
 * are the task's nanoseconds and cycles its page faults. PAPI_FP_OPS counts one a microsecond, and
 * PAPI_SP_OPS three; no other preset exists.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <papi.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SETS 64
#define UNUSED __attribute__((unused))

long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	struct perf_event_attr *event;
	long words[5];
	va_list list;

	va_start(list, number);
	event = va_arg(list, struct perf_event_attr *);
	for (int i = 0; i < 5; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_perf_event_open && event->type == PERF_TYPE_HARDWARE) {
		event->type = PERF_TYPE_SOFTWARE;
		event->config = event->config == PERF_COUNT_HW_INSTRUCTIONS
					? PERF_COUNT_SW_TASK_CLOCK
					: PERF_COUNT_SW_PAGE_FAULTS;
	}
	return real(number, event, words[0], words[1], words[2], words[3], words[4]);
}

static struct {
	int count, speeds[4];
	long long start;
} sets[SETS];

static long long microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static int speed_of(const char *name)
{
	return !strcmp(name, "PAPI_FP_OPS") ? 1 : !strcmp(name, "PAPI_SP_OPS") ? 3 : 0;
}

int PAPI_query_named_event(const char *name)
{
	return speed_of(name) ? PAPI_OK : PAPI_ENOEVNT;
}

int PAPI_create_eventset(int *set)
{
	static int next;

	*set = next++ % SETS;
	sets[*set].count = 0;
	return PAPI_OK;
}

int PAPI_assign_eventset_component(int set UNUSED, int component UNUSED)
{
	return PAPI_OK;
}

int PAPI_set_opt(int option UNUSED, PAPI_option_t *value UNUSED)
{
	return PAPI_OK;
}

int PAPI_attach(int set UNUSED, unsigned long tid UNUSED)
{
	return PAPI_OK;
}

int PAPI_add_named_event(int set, const char *name)
{
	sets[set].speeds[sets[set].count++] = speed_of(name);
	return PAPI_OK;
}

int PAPI_start(int set)
{
	sets[set].start = microseconds();
	return PAPI_OK;
}

int PAPI_read(int set, long long *values)
{
	long long elapsed = microseconds() - sets[set].start;

	for (int i = 0; i < sets[set].count; i++)
		values[i] = elapsed * sets[set].speeds[i];
	return PAPI_OK;
}
