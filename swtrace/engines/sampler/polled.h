/* SPDX-License-Identifier: MIT */
/*
 * Follows processes by reading /proc in rounds, and reports what it finds as the records that the
 * kernel's own sampling would give: threads, children, programs, mappings and switches.
 */
#ifndef SWTRACE_ENGINES_SAMPLER_POLLED_H
#define SWTRACE_ENGINES_SAMPLER_POLLED_H

#include "swtrace/engines/sampler/source.h"
#include "swtrace/system/proc.h"

struct polled_thread {
	struct polled_process *process;
	pid_t tid;
	char name[PROC_NAME_SIZE];
	uint64_t round; /* The last in which it was seen. */
	bool asleep;
	uint64_t asleep_since;
	struct schedule seen;
	struct schedule sampled; /* What its samples account for. */
	uint64_t ran_before_program; /* Its CPU time when its exec was noticed, or 0. */
	/* Its CPU time then and what we have reported account for its life up to here. */
	uint64_t told_until, ran_when_told;
	uint64_t preemptions; /* At its last sample */
};

struct polled {
	bool with_switches;
	GPtrArray *records; /* Takes what is found. */
	GHashTable *processes; /* By pid */
	GHashTable *threads; /* By tid */
	GHashTable *strangers; /* The children that were there before we came. */
	GStringChunk *paths;
	uint64_t round;
	uint64_t cpu_time; /* Of the targets and the children that they have waited for. */
};

void polled_init(struct polled *polled, bool with_switches);
void polled_deinit(struct polled *polled);
/* False when there is no such process. */
bool polled_add(struct polled *polled, pid_t pid, enum attach_mode mode);
void polled_remove_all(struct polled *polled);
/* Appends (as pid_t) the threads that run or wait for a CPU. */
void polled_round(struct polled *polled, GArray *running);

/* What the reports lack of a thread's time. The schedule must be of a moment off the CPU. */
struct untold polled_untold(struct polled_thread *thread, const struct schedule *schedule,
			    uint64_t now);
/* Reports the mappings that a sample needs. False when the thread is in another program by now. */
bool polled_prepare_sample(struct polled *polled, struct polled_thread *thread, uint64_t pc);
/* Takes the fields of the record's own kind from `head`. */
void polled_report(struct polled *polled, const struct polled_thread *thread, struct record head,
		   const struct snapshot *snapshot);
/* That of the calling thread. It tells what our work costs, however busy the machine is. */
uint64_t own_cpu_time(void);

#endif
