/* SPDX-License-Identifier: GPL-2.0-only */
/* How long one stay in the kernel may be stepped. */
#ifndef PITRACE_BUDGET_H
#define PITRACE_BUDGET_H

#include <linux/ktime.h>
#include <linux/sched.h>

/* A loop that only succeeds at full speed must end some time. */
#define PI_MAX_ENTRY_STEPS (1U << 25)
/* Far below what the lockup and RCU stall detectors allow. */
#define PI_MAX_UNYIELDING_NS NSEC_PER_SEC
#define PI_STEPS_PER_BUDGET_CHECK 256
/* With fewer steps than this between preemptions, the scheduler itself uses up the time slice. */
#define PI_MIN_STEPS_PER_SLICE 4096
/* The same can happen with more steps, where the scheduler is long, as in a debugging kernel. */
#define PI_MAX_PREEMPTIONS 64

struct pi_budget {
	u32 steps; /* Since it entered the kernel. */
	u32 preempted_at; /* The same, at its last preemption. */
	u32 preemptions;
	u64 yielded_at; /* When stepping last kept nothing else from running. */
};

static inline void pi_budget_start(struct pi_budget *budget)
{
	*budget = (struct pi_budget){};
}

/* Counts a step. */
static inline bool pi_budget_spent(struct pi_budget *budget, bool interruptible)
{
	u64 now;

	if (interruptible && !need_resched())
		budget->yielded_at = 0;
	if (++budget->steps % PI_STEPS_PER_BUDGET_CHECK)
		return false;
	now = ktime_get_mono_fast_ns();
	if (!budget->yielded_at)
		budget->yielded_at = now;
	return budget->steps >= PI_MAX_ENTRY_STEPS ||
	       now > budget->yielded_at + PI_MAX_UNYIELDING_NS;
}

/* Counts a preemption, and returns whether it came too soon after the last to step on. */
static inline bool pi_budget_preempted(struct pi_budget *budget)
{
	bool too_soon = budget->preempted_at &&
			budget->steps - budget->preempted_at < PI_MIN_STEPS_PER_SLICE;

	budget->preempted_at = budget->steps;
	return too_soon || ++budget->preemptions > PI_MAX_PREEMPTIONS;
}

#endif
