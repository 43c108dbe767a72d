// SPDX-License-Identifier: GPL-2.0-only
/*
 * Time is cut into periods, and each has one tick, at a moment that looks random. The ticks do not
 * depend on when threads start or switch, so short threads get their share, and a program's own
 * timer cannot fall in step with them. A tick that finds no target is the CPU's last.
 */
#include <linux/hash.h>
#include <linux/math64.h>

#include <asm/irq_regs.h>

#include "compat.h"
#include "sample.h"

/* Sampling takes at most one part in this many of a CPU, whatever the rate. */
#define DUTY 4

/* An ordinary user's sessions on one thread share that part. */
static u64 duty(const struct pi_sampler *sampler)
{
	return sampler->sees_everything ? DUTY : DUTY * PITRACE_SAMPLE_SESSIONS_PER_THREAD;
}

static u64 tick_time(const struct pi_sample_timer *timer, u64 stretch)
{
	u64 period = timer->sampler->period;
	u64 mixed = (stretch + ((u64)timer->cpu << 40)) * GOLDEN_RATIO_64;

	return stretch * period + reciprocal_scale(hash_64(mixed ^ mixed >> 31, 32), period);
}

static enum hrtimer_restart on_tick(struct hrtimer *hrtimer)
{
	struct pi_sample_timer *timer = container_of(hrtimer, struct pi_sample_timer, timer);
	struct pi_sampler *sampler = timer->sampler;
	struct pt_regs *regs = get_irq_regs();
	u64 now = ktime_get_ns(), first, next;

	/* The timers of a CPU that goes offline move to another. */
	if (timer->cpu != smp_processor_id() || !pi_sample_is_target(sampler, current)) {
		WRITE_ONCE(timer->armed, false);
		return HRTIMER_NORESTART;
	}
	/* Periods that passed while the tick was held up are not this thread's for sure. */
	first = max(timer->stretch, div64_u64(now, sampler->period) - 1);
	next = first + 1 + div64_u64(duty(sampler) * timer->cost, sampler->period);
	if (regs)
		pi_sample_tick(sampler, regs, now, (next - first) * sampler->period);
	/* One slow sample, as when a hypervisor steps in, moves the estimate only a little. */
	timer->cost += (s64)(min(ktime_get_ns() - now, 2 * timer->cost + 1000) - timer->cost) / 4;
	timer->stretch = next;
	hrtimer_set_expires(hrtimer, max(tick_time(timer, next),
					 ktime_get_ns() + PITRACE_SAMPLE_MIN_PERIOD / 2));
	return HRTIMER_RESTART;
}

void pi_sample_arm(struct pi_sampler *sampler)
{
	struct pi_sample_timer *timer = this_cpu_ptr(sampler->timers);
	u64 now;

	/* A CPU that goes offline still switches after it has given up its timers. */
	if (READ_ONCE(timer->armed) || !cpu_online(smp_processor_id()))
		return;
	now = ktime_get_ns();
	timer->armed = true;
	timer->stretch = div64_u64(now, sampler->period);
	timer->stretch += tick_time(timer, timer->stretch) <= now;
	hrtimer_start(&timer->timer, tick_time(timer, timer->stretch),
		      HRTIMER_MODE_ABS_PINNED_HARD);
}

int pi_sample_timers_create(struct pi_sampler *sampler)
{
	unsigned int cpu;

	sampler->timers = alloc_percpu_gfp(struct pi_sample_timer, GFP_KERNEL_ACCOUNT);
	if (!sampler->timers)
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		struct pi_sample_timer *timer = per_cpu_ptr(sampler->timers, cpu);

		hrtimer_setup(&timer->timer, on_tick, CLOCK_MONOTONIC,
			      HRTIMER_MODE_ABS_PINNED_HARD);
		timer->sampler = sampler;
		timer->cpu = cpu;
	}
	return 0;
}

void pi_sample_timers_cancel(struct pi_sampler *sampler)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct pi_sample_timer *timer = per_cpu_ptr(sampler->timers, cpu);

		hrtimer_cancel(&timer->timer);
		timer->armed = false;
	}
}
