/* SPDX-License-Identifier: MIT */
#include "swtrace/system/proc.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define STATUS_BYTES 8192
#define MAX_AUXV_ENTRIES 64
#define WORKER_FLAGS 0x00004010 /* PF_USER_WORKER and PF_IO_WORKER */
#define KERNEL_THREAD_FLAG 0x00200000 /* PF_KTHREAD */

/* Columns of /proc/PID/stat, as proc(5) numbers them. */
enum {
	STAT_STATE = 3,
	STAT_PARENT,
	STAT_FLAGS = 9,
	STAT_MINOR_FAULTS,
	STAT_REAPED_MINOR_FAULTS,
	STAT_MAJOR_FAULTS,
	STAT_REAPED_MAJOR_FAULTS,
	STAT_REAPED_USER_TICKS = 16,
	STAT_REAPED_SYSTEM_TICKS,
	STAT_THREADS = 20,
	STAT_BIRTH = 22,
	STAT_RESIDENT_PAGES = 24,
	STAT_PROCESSOR = 39,
	STAT_ARGUMENTS_START = 48,
	STAT_ARGUMENTS_END,
	STAT_EXIT_STATUS = 52,
};

char *proc_text(pid_t tid, const char *file, size_t *size)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", tid, file);
	char *text;

	return g_file_get_contents(path, &text, size, NULL) ? text : NULL;
}

/* What follows "KEY:" at the start of a line, or "". */
static const char *value_of(const char *text, const char *key)
{
	size_t length = strlen(key);

	for (const char *at = text; (at = strstr(at, key)); at += length)
		if ((at == text || at[-1] == '\n') && at[length] == ':')
			return at + length + 1;
	return "";
}

uint64_t proc_number(const char *text, const char *key)
{
	return strtoull(value_of(text, key), NULL, 10);
}

static uint64_t bit_set(const char *text, const char *key)
{
	return strtoull(value_of(text, key), NULL, 16);
}

/* A line lists an id for each namespace, from the outermost inwards. */
static pid_t innermost_id(const char *ids, pid_t otherwise)
{
	pid_t id = otherwise;

	for (char *rest; *ids == '\t'; ids = rest)
		id = strtol(ids + 1, &rest, 10);
	return id;
}

bool proc_read_status(pid_t tid, struct proc_status *ret)
{
	char start[STATUS_BYTES] = "";
	g_autofree char *whole = NULL;
	const char *text, *state;

	/* It takes hundreds of groups to need the heap, which the tracer's rescue must avoid. */
	if (proc_read(tid, tid, "status", start, sizeof(start)) && start[sizeof(start) - 2])
		whole = proc_text(tid, "status", NULL);
	text = whole ?: start;
	state = value_of(text, "State");
	*ret = (struct proc_status){ 0 };
	if (!*state)
		return false;
	ret->state = state[1];
	ret->pid = proc_number(text, "Tgid");
	ret->inner_pid = innermost_id(value_of(text, "NStgid"), ret->pid);
	ret->parent = proc_number(text, "PPid");
	ret->tracer = proc_number(text, "TracerPid");
	ret->owner = proc_number(text, "Uid");
	ret->threads = proc_number(text, "Threads");
	ret->size_kib = proc_number(text, "VmSize");
	ret->resident_kib = proc_number(text, "VmRSS");
	ret->locked_kib = proc_number(text, "VmLck");
	ret->pending = bit_set(text, "SigPnd");
	ret->shared_pending = bit_set(text, "ShdPnd");
	ret->blocked = bit_set(text, "SigBlk");
	ret->ignored = bit_set(text, "SigIgn");
	ret->caught = bit_set(text, "SigCgt");
	ret->capabilities = bit_set(text, "CapEff");
	ret->seccomp_mode = proc_number(text, "Seccomp");
	ret->seccomp_filters = proc_number(text, "Seccomp_filters");
	ret->context_switches = proc_number(text, "voluntary_ctxt_switches") +
				proc_number(text, "nonvoluntary_ctxt_switches");
	return true;
}

bool proc_has_own_seccomp(pid_t tid)
{
	struct proc_status task, own;

	proc_read_status(tid, &task);
	proc_read_status(getpid(), &own);
	return task.seccomp_mode != own.seccomp_mode || task.seccomp_filters > own.seccomp_filters;
}

bool proc_read_stat(pid_t pid, struct proc_stat *ret)
{
	g_autofree char *text = proc_text(pid, "stat", NULL);
	char *rest = text ? strrchr(text, ')') : NULL, state;
	uint64_t column[STAT_EXIT_STATUS + 1];

	*ret = (struct proc_stat){ 0 };
	if (!rest || strlen(rest) < sizeof(") S"))
		return false;
	state = rest[strlen(") ")];
	rest += strlen(") S");
	for (int i = STAT_STATE + 1; i <= STAT_EXIT_STATUS; i++)
		column[i] = strtoull(rest, &rest, 10);
	*ret = (struct proc_stat){
		/* The first thread is a zombie also while the others run on. */
		.ended = proc_state_is_dead(state) && column[STAT_THREADS] <= 1,
		.kernel_thread = column[STAT_FLAGS] & KERNEL_THREAD_FLAG,
		.parent = column[STAT_PARENT],
		.threads = column[STAT_THREADS],
		.birth = column[STAT_BIRTH],
		.minor_faults = column[STAT_MINOR_FAULTS] + column[STAT_REAPED_MINOR_FAULTS],
		.major_faults = column[STAT_MAJOR_FAULTS] + column[STAT_REAPED_MAJOR_FAULTS],
		.reaped_ticks = column[STAT_REAPED_USER_TICKS] + column[STAT_REAPED_SYSTEM_TICKS],
		.resident_pages = column[STAT_RESIDENT_PAGES],
		.exit_status = column[STAT_EXIT_STATUS],
		.arguments_start = column[STAT_ARGUMENTS_START],
		.arguments_end = column[STAT_ARGUMENTS_END],
	};
	return true;
}

bool proc_read_schedule(pid_t tid, struct schedule *ret)
{
	char text[96], *at = text;

	*ret = (struct schedule){ 0 };
	if (!proc_read(tid, tid, "schedstat", text, sizeof(text)))
		return false;
	ret->ran = strtoull(at, &at, 10);
	ret->queued = strtoull(at, &at, 10);
	ret->turns = strtoull(at, &at, 10);
	return true;
}

bool proc_read(pid_t pid, pid_t tid, const char *file, char *text, size_t size)
{
	char path[80];
	ssize_t length;
	int fd, code;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, file);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	length = read(fd, text, size - 1);
	code = errno;
	close(fd);
	errno = code;
	text[MAX(length, 0)] = 0;
	return length >= 0;
}

char proc_state(pid_t pid, pid_t tid, char name[PROC_NAME_SIZE])
{
	char text[128], *start, *end;

	if (!proc_read(pid, tid, "stat", text, sizeof(text)))
		return 0;
	start = strchr(text, '(');
	end = strrchr(text, ')');
	if (!start || !end || !end[1])
		return 0;
	*end = 0;
	if (name)
		g_strlcpy(name, start + 1, PROC_NAME_SIZE);
	return end[2];
}

size_t proc_memory(pid_t tid, uint64_t address, void *buffer, size_t size)
{
	ssize_t got = process_vm_readv(tid, &(struct iovec){ buffer, size }, 1,
				       &(struct iovec){ GSIZE_TO_POINTER(address), size }, 1, 0);

	return MAX(got, 0);
}

bool proc_write_memory(pid_t tid, uint64_t address, const void *data, size_t size)
{
	return process_vm_writev(tid, &(struct iovec){ (void *)data, size }, 1,
				 &(struct iovec){ GSIZE_TO_POINTER(address), size }, 1,
				 0) == (ssize_t)size;
}

static long thread_stat(pid_t tid, int wanted, long missing)
{
	char text[1024];
	const char *at =
		proc_read(tid, tid, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;

	for (int column = STAT_STATE; at && column <= wanted; column++)
		at = strchr(at + 1, ' ');
	return at ? strtol(at, NULL, 10) : missing;
}

int proc_processor(pid_t tid)
{
	return (int)thread_stat(tid, STAT_PROCESSOR, -1);
}

bool proc_is_kernel_worker(pid_t tid)
{
	return thread_stat(tid, STAT_FLAGS, 0) & WORKER_FLAGS;
}

uint64_t proc_auxv(pid_t tid, uint64_t type)
{
	Elf64_auxv_t entries[MAX_AUXV_ENTRIES] = { 0 };

	proc_read(tid, tid, "auxv", (char *)entries, sizeof(entries));
	for (size_t i = 0; i < MAX_AUXV_ENTRIES; i++)
		if (entries[i].a_type == type)
			return entries[i].a_un.a_val;
	return 0;
}

char *proc_thread_name(pid_t tid)
{
	char name[PROC_NAME_SIZE];

	return proc_read(tid, tid, "comm", name, sizeof(name)) ? g_strdup(g_strchomp(name)) : NULL;
}

char *proc_executable(pid_t tid)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", tid);

	return g_file_read_link(link, NULL);
}
