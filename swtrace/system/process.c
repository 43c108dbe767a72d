// SPDX-License-Identifier: MIT
#include "swtrace/system/process.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lines.h"

#define KERNEL_THREAD_FLAG 0x00200000 /* PF_KTHREAD */

enum stat_field {
	STATE = 0,
	PARENT = 1,
	FLAGS = 6,
	THREADS = 17,
	BIRTH = 19,
	ARG_START = 45,
	ARG_END = 46,
};

struct process_stat {
	bool ended;
	bool kernel_thread;
	pid_t parent;
	uint64_t birth;
};

static char *read_proc(pid_t pid, const char *name, size_t *size)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *text = NULL;

	return g_file_get_contents(path, &text, size, NULL) ? text : NULL;
}

/* The fields of /proc/PID/stat that follow the name, or NULL. */
static char **read_stat_fields(pid_t pid)
{
	g_autofree char *text = read_proc(pid, "stat", NULL);
	const char *name_end = text ? strrchr(text, ')') : NULL;
	g_auto(GStrv) fields = name_end ? g_strsplit(name_end + 2, " ", -1) : NULL;

	return fields && g_strv_length(fields) > ARG_END ? g_steal_pointer(&fields) : NULL;
}

static bool read_stat(pid_t pid, struct process_stat *ret)
{
	g_auto(GStrv) fields = read_stat_fields(pid);

	if (!fields)
		return false;
	/* The first thread is a zombie also while the others run on. */
	ret->ended = strchr("ZX", fields[STATE][0]) && strtol(fields[THREADS], NULL, 10) <= 1;
	ret->kernel_thread = strtoul(fields[FLAGS], NULL, 10) & KERNEL_THREAD_FLAG;
	ret->parent = strtol(fields[PARENT], NULL, 10);
	ret->birth = strtoull(fields[BIRTH], NULL, 10);
	return true;
}

/* The first number of a line of /proc/PID/status, or 0. */
static uint64_t status_field(pid_t pid, const char *name, int base)
{
	g_autofree char *text = read_proc(pid, "status", NULL);
	g_autofree char *label = g_strdup_printf("\n%s:", name);
	const char *line = text ? strstr(text, label) : NULL;

	return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

struct nrm_error *process_find(pid_t pid, struct process *ret)
{
	pid_t leader = status_field(pid, "Tgid", 10);
	struct process_stat stat;

	if (!leader || !read_stat(leader, &stat) || stat.ended)
		return nrm_error_coded(ESRCH,
				       "no such process: pid %d is not running; look the "
				       "pid up with ps or pgrep",
				       pid);
	if (stat.kernel_thread)
		return nrm_error_coded(EINVAL, "pid %d is a kernel thread; choose a program's pid",
				       pid);
	*ret = (struct process){ .pid = leader, .birth = stat.birth };
	return NULL;
}

bool process_lives(const struct process *process)
{
	struct process_stat stat;

	return read_stat(process->pid, &stat) && !stat.ended && stat.birth == process->birth;
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
	struct process_stat stat;

	while (pid != ancestor && read_stat(pid, &stat))
		pid = stat.parent;
	return pid == ancestor;
}

struct nrm_error *process_parse_pids(const char *text, GArray *pids)
{
	g_auto(GStrv) words = g_strsplit_set(skip_byte_order_mark(text), ", \t\r\n", -1);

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
	char *text = read_proc(pid, "cmdline", &size);

	for (size_t i = 0; i + 1 < size; i++)
		if (!text[i])
			text[i] = ' ';
	return text ? text : g_strdup("");
}

char *process_thread_name(pid_t pid, pid_t tid)
{
	g_autofree char *file = g_strdup_printf("task/%d/comm", tid);
	char *name = read_proc(pid, file, NULL);

	return name ? g_strchomp(name) : NULL;
}

char *process_argument_range(pid_t pid)
{
	g_auto(GStrv) fields = read_stat_fields(pid);

	return fields ? g_strjoin(" ", fields[ARG_START], fields[ARG_END], NULL) : NULL;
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
	return status_field(getpid(), "CapEff", 16) >> CAP_SYS_PTRACE & 1;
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
	pid_t tracer = status_field(pid, "TracerPid", 10);
	uid_t owner = status_field(pid, "Uid", 10);

	if (tracer && tracer != getpid())
		return g_strdup_printf("process %d already traces it; end that debugger or tracer "
				       "first",
				       tracer);
	if (!process_may_trace_any() && owner != geteuid())
		return g_strdup_printf("it belongs to user %u; trace it as that user, or with "
				       "CAP_SYS_PTRACE (as root)",
				       owner);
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
