// SPDX-License-Identifier: MIT
/*
 * Preloaded into swtrace, it shows the PMUs and the paranoia in the folder "machine". A hardware
 * event is page faults, and counts on one CPU alone, as a real one does on one kind of core: on CPU
 * N when it names the PMU of type 100 + N, and else on the CPU in $BIG_CPU.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_TYPE 100

int glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found)
{
	typeof(glob) *real = dlsym(RTLD_NEXT, "glob");

	return real(strstr(pattern, "/event_source/") ? "machine/*/cpus" : pattern, flags, failed,
		    found);
}

int g_file_get_contents(const char *path, char **text, size_t *size, void *error);
int g_file_get_contents(const char *path, char **text, size_t *size, void *error)
{
	typeof(g_file_get_contents) *real = dlsym(RTLD_NEXT, "g_file_get_contents");

	return real(strstr(path, "perf_event_paranoid") ? "machine/paranoia" : path, text, size,
		    error);
}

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
		long type = event->config >> PERF_PMU_TYPE_SHIFT;
		long cpu = type ? type - FIRST_TYPE : strtol(getenv("BIG_CPU") ?: "0", NULL, 10);

		if ((int)words[1] >= 0 && (int)words[1] != cpu) {
			errno = ENOENT;
			return -1;
		}
		words[1] = cpu;
		event->type = PERF_TYPE_SOFTWARE;
		event->config = PERF_COUNT_SW_PAGE_FAULTS;
	}
	return real(number, event, words[0], words[1], words[2], words[3], words[4]);
}
