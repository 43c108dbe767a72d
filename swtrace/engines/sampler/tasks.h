/* SPDX-License-Identifier: MIT */
/* The processes and threads that a source reports on, and which of them are being recorded. */
#ifndef SWTRACE_ENGINES_SAMPLER_TASKS_H
#define SWTRACE_ENGINES_SAMPLER_TASKS_H

#include "swtrace/system/proc.h"
#include "swtrace/engines/sampler/waits.h"

struct sampled_process {
	pid_t pid;
	char name[PROC_NAME_SIZE];
	int handle; /* A pidfd, or -1. */
	bool recorded;
	bool in_exec; /* Its registers are still those of the program before. */
	uint64_t last_refresh;
	uint64_t found_dead_at;
	GHashTable *threads; /* A set. */
};

struct sampled_thread {
	pid_t tid;
	struct sampled_process *process;
	char name[PROC_NAME_SIZE];
	uint64_t exited_at;
	struct waits waits; /* Its `task` is NULL until something of the thread is stored. */
};

struct tasks {
	struct images *images;
	const struct wait_context *context;
	bool whole_system;
	pid_t last_exited;
	GHashTable *processes;
	GHashTable *threads;
};

void tasks_init(struct tasks *tasks, struct images *images, const struct wait_context *context);
void tasks_deinit(struct tasks *tasks);

struct sampled_process *tasks_process(const struct tasks *tasks, pid_t pid);
/* Adds a process that no record has announced, with what /proc says of it. */
struct sampled_process *tasks_adopt(struct tasks *tasks, pid_t pid, bool with_maps);
/* Adds the thread, and its process, when they are new. */
struct sampled_thread *tasks_thread(struct tasks *tasks, pid_t pid, pid_t tid);
/* The thread's task in the store, begun if need be; NULL while its process is not recorded. */
struct store_task *tasks_stored(struct tasks *tasks, struct sampled_thread *thread, uint64_t time);

/* For RECORD_FORK, _EXEC, _NAME and _EXIT. */
void tasks_apply(struct tasks *tasks, const struct record *record);
/* Stops recording a process; it stays known. */
void tasks_pause(struct tasks *tasks, struct sampled_process *process, uint64_t time);
void tasks_remove_all(struct tasks *tasks, uint64_t time);
/* Removes those that have ended without a record. All records up to `horizon` are applied. */
void tasks_sweep(struct tasks *tasks, uint64_t horizon);
unsigned int tasks_recorded(const struct tasks *tasks);

#endif
