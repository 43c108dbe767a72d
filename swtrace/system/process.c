// SPDX-License-Identifier: MIT
#include "swtrace/system/process.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "swtrace/system/proc.h"

struct nrm_error *process_find(pid_t pid, struct process_id *ret)
{
	struct proc_status status;
	struct proc_stat stat;

	if (!proc_read_status(pid, &status) || !proc_read_stat(status.pid, &stat) || stat.ended)
		return nrm_error_coded(ESRCH,
				       "no such process: pid %d is not running; look the "
				       "pid up with ps or pgrep",
				       pid);
	if (stat.kernel_thread)
		return nrm_error_coded(EINVAL, "pid %d is a kernel thread; choose a program's pid",
				       pid);
	*ret = (struct process_id){ .pid = status.pid, .birth = stat.birth };
	return NULL;
}

bool process_lives(const struct process_id *process)
{
	struct proc_stat stat;

	return proc_read_stat(process->pid, &stat) && !stat.ended && stat.birth == process->birth;
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
	struct proc_stat stat;

	while (pid != ancestor && proc_read_stat(pid, &stat))
		pid = stat.parent;
	return pid == ancestor;
}

struct nrm_error *process_parse_pids(const char *text, GArray *pids)
{
	g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);

	for (char **word = words; *word; word++) {
		guint64 number;
		pid_t pid;

		if (!**word)
			continue;
		if (!g_ascii_string_to_unsigned(*word, 10, 1, INT32_MAX, &number, NULL))
			return nrm_error_new("'%s' is not a pid; give a positive number, as ps or "
					     "pgrep prints it",
					     *word);
		pid = number;
		g_array_append_val(pids, pid);
	}
	return NULL;
}

char *process_command_line(pid_t pid)
{
	size_t size = 0;
	char *text = proc_text(pid, "cmdline", &size);

	for (size_t i = 0; i + 1 < size; i++)
		if (!text[i])
			text[i] = ' ';
	return text ? text : g_strdup("");
}

char *process_thread_name(pid_t pid, pid_t tid)
{
	char name[PROC_NAME_SIZE];

	return proc_read(pid, tid, "comm", name, sizeof(name)) ? g_strdup(g_strchomp(name)) : NULL;
}

char *process_argument_range(pid_t pid)
{
	struct proc_stat stat;

	if (!proc_read_stat(pid, &stat))
		return NULL;
	return g_strdup_printf("%" PRIu64 " %" PRIu64, stat.arguments_start, stat.arguments_end);
}

/* 0 where there is no Yama. */
static int yama_scope(void)
{
	g_autofree char *text = NULL;

	if (!g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &text, NULL, NULL))
		return 0;
	return strtol(text, NULL, 10);
}

bool process_may_trace_any(void)
{
	struct proc_status own;

	return proc_read_status(getpid(), &own) && own.capabilities >> CAP_SYS_PTRACE & 1;
}

/* The files of a process that is not dumpable belong to root. */
static bool is_dumpable(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);
	struct stat file;

	return stat(path, &file) || file.st_uid == geteuid();
}

const char *process_yama_obstacle(void)
{
	int scope = yama_scope();

	if (scope >= 3)
		return "kernel.yama.ptrace_scope is 3, which forbids tracing; boot with a lower setting";
	if (!scope || process_may_trace_any())
		return NULL;
	if (scope == 2)
		return "kernel.yama.ptrace_scope is 2; set it to 1 or 0 with sysctl, or trace with "
		       "CAP_SYS_PTRACE (as root)";
	return "kernel.yama.ptrace_scope is 1; start the program with 'swtrace run', have it call "
	       "ITrace_On_CurPID(), set the scope to 0 with sysctl, or trace with CAP_SYS_PTRACE "
	       "(as root)";
}

static char *reason_for_refusal(pid_t pid)
{
	struct proc_status status;

	if (!proc_read_status(pid, &status))
		return NULL;
	if (status.tracer && status.tracer != getpid())
		return g_strdup_printf("process %d already traces it; end that debugger or tracer "
				       "first",
				       status.tracer);
	if (!process_may_trace_any() && status.owner != geteuid())
		return g_strdup_printf("it belongs to user %u; trace it as that user, or with "
				       "CAP_SYS_PTRACE (as root)",
				       status.owner);
	if (!process_may_trace_any() && !is_dumpable(pid))
		return g_strdup("it is setuid or not dumpable; trace it with CAP_SYS_PTRACE (as "
				"root)");
	return g_strdup(process_yama_obstacle());
}

struct nrm_error *process_explain_refusal(pid_t pid, struct nrm_error *error)
{
	int code = nrm_error_errno(error);
	g_autofree char *reason = code == EPERM || code == EACCES ? reason_for_refusal(pid) : NULL;

	if (!reason)
		return error;
	nrm_error_free(error);
	return nrm_error_coded(code, "permission to trace pid %d is refused: %s", pid, reason);
}
