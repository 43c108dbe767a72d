/* SPDX-License-Identifier: MIT */
/* What /proc tells about a thread or a process, without stopping it. */
#ifndef SWTRACE_SYSTEM_PROC_H
#define SWTRACE_SYSTEM_PROC_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PROC_NAME_SIZE 64
/* Its place in a set of signals. */
#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))

/* /proc/TID/status */
struct proc_status {
	char state; /* The letter that ps shows */
	pid_t pid; /* Of the thread's process */
	pid_t inner_pid; /* The same, as the process knows it in its own namespace */
	pid_t parent;
	pid_t tracer;
	uid_t owner; /* The real user */
	unsigned int threads;
	uint64_t size_kib;
	uint64_t resident_kib;
	uint64_t locked_kib;
	uint64_t pending; /* For this thread */
	uint64_t shared_pending; /* For any thread of the process */
	uint64_t blocked;
	uint64_t ignored;
	uint64_t caught;
	uint64_t capabilities; /* The effective ones */
	unsigned int seccomp_mode;
	unsigned int seccomp_filters;
	uint64_t context_switches;
};

/* /proc/PID/stat, which sums over the threads. "Reaped" are the children that it has waited for. */
struct proc_stat {
	bool ended; /* All of its threads have */
	bool kernel_thread;
	pid_t parent;
	unsigned int threads;
	uint64_t birth; /* Clock ticks since the boot */
	uint64_t minor_faults, major_faults; /* With those of reaped children */
	uint64_t reaped_ticks; /* Their CPU time */
	uint64_t resident_pages;
	int exit_status; /* As wait() would give it; 0 while it runs. */
	uint64_t arguments_start, arguments_end; /* Where the strings of its argv lie */
};

/* /proc/TID/schedstat. While a thread runs, it lags by up to a tick of the scheduler. */
struct schedule {
	uint64_t ran, queued; /* Nanoseconds */
	uint64_t turns; /* On a CPU */
};

/* One reading gives all members. When the task is gone they are zero, and the result is false. */
bool proc_read_status(pid_t tid, struct proc_status *ret);
bool proc_read_stat(pid_t pid, struct proc_stat *ret);
bool proc_read_schedule(pid_t tid, struct schedule *ret);
/* Whether the task has a seccomp filter beyond those that this process works under. */
bool proc_has_own_seccomp(pid_t tid);

/* The start of a file of /proc/PID/task/TID as a string. Sets errno when it fails. */
bool proc_read(pid_t pid, pid_t tid, const char *file, char *text, size_t size);
/* The letter that ps shows, or 0 when the thread is gone. `name` may be NULL. */
char proc_state(pid_t pid, pid_t tid, char name[PROC_NAME_SIZE]);
/* As many of the bytes as can be read. */
size_t proc_memory(pid_t tid, uint64_t address, void *buffer, size_t size);
/* Writes only where the program itself could. */
bool proc_write_memory(pid_t tid, uint64_t address, const void *data, size_t size);
/* The CPU on which the thread last ran, or -1. */
int proc_processor(pid_t tid);
/* Whether the thread never runs its program's code, as those of io_uring and vhost. */
bool proc_is_kernel_worker(pid_t tid);
/* An entry of the auxiliary vector, or 0. */
uint64_t proc_auxv(pid_t tid, uint64_t type);
/* The number after "KEY:" at the start of a line of a file such as /proc/PID/io, or 0. */
uint64_t proc_number(const char *text, const char *key);

/* These give NULL when the task is gone or hidden from us. Free the results with g_free(). */
/* A whole file of /proc/TID. `size` may be NULL. */
char *proc_text(pid_t tid, const char *file, size_t *size);
char *proc_thread_name(pid_t tid);
char *proc_executable(pid_t tid);

static inline bool proc_state_is_dead(char state)
{
	return !state || state == 'Z' || state == 'X';
}

static inline bool proc_thread_has_ended(pid_t tid)
{
	return proc_state_is_dead(proc_state(tid, tid, NULL));
}

#endif
