/* SPDX-License-Identifier: GPL-2.0-only */
/* Sampling: a timer on each CPU that runs a target copies the target's registers and stack. */
#ifndef PITRACE_SAMPLE_H
#define PITRACE_SAMPLE_H

#include <linux/hrtimer.h>
#include <linux/mutex.h>

#include "hooks.h"
#include "pitrace_sample_abi.h"
#include "ring.h"

struct pi_sampler;

struct pi_sample_timer {
	struct hrtimer timer;
	struct pi_sampler *sampler;
	unsigned int cpu;
	bool armed;
	u64 stretch; /* The period in which it is due, counted from boot. */
	u64 cost; /* Of its last sample, in nanoseconds. */
};

struct pi_sampler {
	struct pi_ring ring;
	u32 flags;
	u32 stack_bytes;
	u64 period;
	const struct cred *owner;
	bool sees_everything;
	struct pid_namespace *pids;
	struct pi_sample_timer __percpu *timers;
	atomic64_t lost_samples;
	atomic64_t lost_events;
	struct mutex lock; /* For requests. */
	bool whole_system;
};

int pi_sample_init(void);
void pi_sample_exit(void);

/* sample_targets.c. The probes are installed only while there are sessions. */
extern struct pi_probe_set pi_sample_probes;
int pi_sample_attach(struct pi_sampler *sampler, const struct pitrace_target *target);
void pi_sample_stop(struct pi_sampler *sampler);
bool pi_sample_is_target(struct pi_sampler *sampler, struct task_struct *thread);

/* sample_timer.c */
int pi_sample_timers_create(struct pi_sampler *sampler);
void pi_sample_timers_cancel(struct pi_sampler *sampler);
/* Starts this CPU's timer unless it runs. Interrupts are off. */
void pi_sample_arm(struct pi_sampler *sampler);

/* sample_record.c */
int pi_sample_records_init(void);
void pi_sample_records_exit(void);
/* Preemption is off; for the first two, interrupts too. */
void pi_sample_tick(struct pi_sampler *sampler, struct pt_regs *regs, u64 time, u64 weight);
void pi_sample_switch_out(struct pi_sampler *sampler, bool preempted);
void pi_sample_event(struct pi_sampler *sampler, struct task_struct *thread,
		     enum pitrace_sample_kind kind, u64 number, const char *name);
/* The caller holds the address space's lock. Leaves out what cannot be executed. */
void pi_sample_map(struct pi_sampler *sampler, struct vm_area_struct *vma);

#endif
