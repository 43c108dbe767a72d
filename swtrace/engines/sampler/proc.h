/* SPDX-License-Identifier: MIT */
/* What /proc and the like tell about a thread, without stopping it. */
#ifndef SWTRACE_ENGINES_SAMPLER_PROC_H
#define SWTRACE_ENGINES_SAMPLER_PROC_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PROC_NAME_SIZE 64

/* A file of /proc/PID/task/TID as a string. Sets errno when it fails. */
bool proc_read(pid_t pid, pid_t tid, const char *file, char *text, size_t size);
/* The letter that ps shows, or 0 when the thread is gone. `name` may be NULL. */
char proc_state(pid_t pid, pid_t tid, char name[PROC_NAME_SIZE]);
/* As many of the bytes as can be read. */
size_t proc_memory(pid_t tid, uint64_t address, void *buffer, size_t size);

static inline bool proc_state_is_dead(char state)
{
	return !state || state == 'Z' || state == 'X';
}

#endif
