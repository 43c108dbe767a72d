// SPDX-License-Identifier: MIT
#include "swtrace/system/pids.h"

#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "swtrace/system/proc.h"

static GArray *numbers_in(const char *folder)
{
	GArray *numbers = g_array_new(false, false, sizeof(pid_t));
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		pid_t number = strtol(name, NULL, 10);

		if (number > 0)
			g_array_append_val(numbers, number);
	}
	return numbers;
}

GArray *pids_of_processes(void)
{
	return numbers_in("/proc");
}

GArray *pids_of_threads(pid_t pid)
{
	g_autofree char *folder = g_strdup_printf("/proc/%d/task", pid);

	return numbers_in(folder);
}

void pids_add_children(GArray *pids, pid_t pid, pid_t tid)
{
	g_autofree char *name = g_strdup_printf("task/%d/children", tid);
	g_autofree char *text = proc_text(pid, name, NULL);
	char *rest = text;
	pid_t child;

	while (rest && (child = strtol(rest, &rest, 10)))
		if (child != getpid())
			g_array_append_val(pids, child);
}
