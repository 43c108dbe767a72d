/* SPDX-License-Identifier: MIT */
/*
 * The memory that the collector shares with the plugin in every emulated process. Nothing else
 * connects them, since the emulated program owns all file descriptors.
 */
#ifndef SWTRACE_ENGINES_QEMU_SHARED_H
#define SWTRACE_ENGINES_QEMU_SHARED_H

#include "swtrace/engines/emulator/records.h"

#define QEMU_MAX_PROCESSES 1024
#define QEMU_MAX_THREADS 1024

enum qemu_slot_state {
	QEMU_SLOT_FREE,
	QEMU_SLOT_CLAIMED, /* Being filled in, or waiting for a fork's child. */
	QEMU_SLOT_LIVE,
	QEMU_SLOT_ENDED,
};

enum qemu_ending {
	QEMU_ENDING_NONE,
	QEMU_ENDING_EXIT, /* It called exit_group. */
	QEMU_ENDING_KILLED, /* Its parent has seen that. */
	QEMU_ENDING_EXEC, /* Of a program that the emulator cannot run. */
	QEMU_ENDING_EMULATED_EXEC,
};

struct qemu_process {
	_Alignas(64) uint32_t state; /* enum qemu_slot_state */
	int32_t pid;
	uint32_t epoch;
	uint32_t ending; /* enum qemu_ending */
	uint32_t exit_status;
	int32_t exec_tid;
	struct qemu_search search;
	char exec_path[256];
};

struct qemu_thread {
	_Alignas(64) uint32_t state; /* enum qemu_slot_state */
	uint32_t process;
	int32_t tid;
	struct qemu_ring_ends ends;
};

struct qemu_shared {
	struct qemu_common common;
	struct qemu_process processes[QEMU_MAX_PROCESSES];
	struct qemu_thread threads[QEMU_MAX_THREADS];
	_Alignas(QEMU_PAGE_BYTES) uint8_t rings[QEMU_MAX_THREADS][QEMU_RING_BYTES];
	uint8_t margin[QEMU_PAGE_BYTES]; /* The collector reads a ring in pieces of a fixed size. */
};

static inline bool qemu_claim(uint32_t *state)
{
	return QEMU_LOAD(*state) == QEMU_SLOT_FREE &&
	       __sync_bool_compare_and_swap(state, QEMU_SLOT_FREE, QEMU_SLOT_CLAIMED);
}

/* NULL when all are taken. */
static inline struct qemu_process *qemu_claim_process(struct qemu_shared *shared, uint32_t epoch)
{
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		struct qemu_process *process = &shared->processes[i];

		if (qemu_claim(&process->state)) {
			process->ending = QEMU_ENDING_NONE;
			process->search.region = 0;
			QEMU_STORE(process->epoch, epoch);
			return process;
		}
	}
	return NULL;
}

/* NULL when it has none. */
static inline struct qemu_process *qemu_find_process(struct qemu_shared *shared, pid_t pid)
{
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		struct qemu_process *process = &shared->processes[i];

		if (QEMU_LOAD(process->state) == QEMU_SLOT_LIVE && process->pid == pid)
			return process;
	}
	return NULL;
}

/* A process cannot tell of its own death by a signal, so whoever reaps it does. */
static inline void qemu_report_status(struct qemu_shared *shared, pid_t pid, uint32_t status)
{
	struct qemu_process *process = qemu_find_process(shared, pid);

	if (!process || QEMU_LOAD(process->ending) != QEMU_ENDING_NONE)
		return;
	process->exit_status = status;
	QEMU_STORE(process->ending, QEMU_ENDING_KILLED);
	qemu_ring_doorbell(&shared->common);
}

#endif
