/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/proc.h"

#include <elf.h>
#include <errno.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

static char *read_proc(pid_t tid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", tid, name);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

static const char *status_field(const char *status, const char *key)
{
	g_autofree char *label = g_strdup_printf("\n%s:\t", key);
	const char *found = status ? strstr(status, label) : NULL;

	return found ? found + strlen(label) : NULL;
}

uint64_t proc_status(pid_t tid, const char *key, unsigned int base, uint64_t missing)
{
	g_autofree char *status = read_proc(tid, "status");
	const char *field = status_field(status, key);

	return field ? g_ascii_strtoull(field, NULL, base) : missing;
}

char *proc_name(pid_t tid)
{
	char *name = read_proc(tid, "comm");

	return name ? g_strchomp(name) : NULL;
}

bool proc_is_zombie(pid_t tid)
{
	g_autofree char *status = read_proc(tid, "status");
	const char *state = status_field(status, "State");

	return !state || *state == 'Z' || *state == 'X';
}

uint64_t proc_auxiliary_value(pid_t tid, uint64_t type)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/auxv", tid);
	g_autofree char *contents = NULL;
	const Elf64_auxv_t *entries;
	gsize size = 0;

	g_file_get_contents(path, &contents, &size, NULL);
	entries = (const Elf64_auxv_t *)contents;
	for (size_t i = 0; i < size / sizeof(*entries); i++)
		if (entries[i].a_type == type)
			return entries[i].a_un.a_val;
	return 0;
}

bool proc_has_own_seccomp(pid_t tid)
{
	return proc_status(tid, "Seccomp", 10, 0) != proc_status(getpid(), "Seccomp", 10, 0) ||
	       proc_status(tid, "Seccomp_filters", 10, 0) >
		       proc_status(getpid(), "Seccomp_filters", 10, 0);
}

struct nrm_error *proc_explain_refusal(pid_t pid, pid_t tid, int code)
{
	pid_t tracer = (pid_t)proc_status(tid, "TracerPid", 10, 0);
	g_autofree char *name = tracer ? proc_name(tracer) : NULL;

	if (code == ESRCH)
		return nrm_error_coded(ESRCH, "no process %d is running; look its pid up with ps",
				       pid);
	if (tracer)
		return nrm_error_coded(EBUSY,
				       "process %d is already traced by %s (thread %d); detach "
				       "that tracer first",
				       pid, name ? name : "another program", tracer);
	/* The collector adds which setting or capability is behind an EPERM. */
	return nrm_error_os(code, "cannot trace process %d", pid);
}
