// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched/signal.h>

#include "flood.h"
#include "record.h"

/* With fewer steps and no system call between two signals, the program made no headway. */
#define LEAST_STEPS 8
/* A handler that takes more has probably switched to another of the program's stacks. */
#define MOST_HANDLER_STEPS 100000
#define STALLS_FOR_KERNEL 8
#define STALLS_FOR_HANDLERS 16
/* After so many signals, stepping them gets another try. */
#define SIGNALS_SPARED 4096

/* Go's scheduler sends its ticks as SIGURG. */
static bool is_from_timer(int signal, const struct kernel_siginfo *info)
{
	return info->si_code == SI_TIMER || (info->si_code == SI_TKILL && signal == SIGURG) ||
	       (info->si_code == SI_KERNEL &&
		(signal == SIGALRM || signal == SIGVTALRM || signal == SIGPROF));
}

static void count_stall(struct pi_flood *flood)
{
	if (flood->steps >= (flood->in_handler ? MOST_HANDLER_STEPS : LEAST_STEPS))
		flood->stalls = 0;
	else if (!flood->waited && flood->stalls < STALLS_FOR_HANDLERS)
		flood->stalls++;
	if (flood->stalls == STALLS_FOR_KERNEL)
		flood->without_kernel = SIGNALS_SPARED;
	if (flood->stalls == STALLS_FOR_HANDLERS)
		flood->without_handler = SIGNALS_SPARED;
}

void pi_flood_signal(struct pi_task *task, int signal, const struct kernel_siginfo *info)
{
	struct pi_flood *flood = &task->flood;

	if (!is_from_timer(signal, info) || !(pi_task_recording(task) || flood->skipping))
		return;
	if (flood->without_handler) {
		flood->without_handler--;
		flood->stalls = 0;
	} else {
		count_stall(flood);
	}
	flood->without_kernel -= flood->without_kernel > 0;
	flood->steps = 0;
	flood->waited = false;
	if (!flood->in_handler) {
		flood->in_handler = true;
		flood->interrupted = pi_stack_mark(user_stack_pointer(task_pt_regs(current)));
	}
	if (flood->without_handler && !flood->skipping)
		pi_record_gap(task, PITRACE_GAP_FLOOD_HANDLER, 0);
	flood->skipping = flood->without_handler;
}

void pi_flood_system_call(struct pi_task *task)
{
	if (!task->flood.in_handler)
		task->flood.steps = LEAST_STEPS;
}

void pi_flood_observe(struct pi_task *task, unsigned long stack)
{
	struct pi_flood *flood = &task->flood;

	if (flood->in_handler && pi_stack_is_above(flood->interrupted, stack + 1)) {
		flood->in_handler = flood->skipping = false;
		flood->steps = 0;
	}
	flood->steps += flood->steps < MOST_HANDLER_STEPS;
}
