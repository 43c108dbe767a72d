// SPDX-License-Identifier: MIT
#include "swtrace/tracer/restart.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libnrm/writer.h"
#include "swtrace/system/proc.h"
#include "swtrace/tracer/timeouts.h"
#include "swtrace/tracer/transfers.h"

#define SCHEDULER_TEXT 1024
#define NS_PER_MS 1000000
/* The scheduler's clock is not steered as ours is, so a thousandth of a sleep is left out. */
#define DRIFT 1000
#define HARMLESS_BY_DEFAULT                                                                      \
	(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT) | \
	 SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

/* The text after the colon on a line of /proc/TID/sched, or "". */
static const char *scheduler_value(const char *text, const char *key)
{
	const char *line = strstr(text, key), *colon = line ? strchr(line, ':') : NULL;

	return colon ? colon + 1 : "";
}

/* When the thread was last on a processor, by that one's scheduler clock; 0 if not shown. */
static uint64_t read_schedule(pid_t tid, uint64_t *sleeps)
{
	char text[SCHEDULER_TEXT] = "", *fraction;
	uint64_t milliseconds;

	proc_read(tid, tid, "sched", text, sizeof(text));
	*sleeps = strtoull(scheduler_value(text, "\nnr_voluntary_switches"), NULL, 10);
	milliseconds = strtoull(scheduler_value(text, "\nse.exec_start"), &fraction, 10);
	return *fraction == '.' ? milliseconds * NS_PER_MS + strtoull(fraction + 1, NULL, 10) : 0;
}

/* The file has a call's number, its arguments, sp and pc; for a running thread, a word. */
static bool read_call(pid_t tid, struct restart_sighting *ret)
{
	char text[256], *at;

	if (!proc_read(tid, tid, "syscall", text, sizeof(text)) || !g_ascii_isdigit(*text))
		return false;
	ret->call.number = strtol(text, &at, 10);
	for (size_t i = 0; i < G_N_ELEMENTS(ret->call.args); i++)
		ret->call.args[i] = strtoull(at, &at, 16);
	(void)!strtoull(at, &at, 16);
	ret->pc = strtoull(at, NULL, 16);
	return true;
}

/* These fail with EINTR, having done nothing, even when no handler runs: see signal(7). */
static bool fails_when_woken(int64_t number)
{
#ifdef SYS_semop
	if (number == SYS_semop)
		return true;
#endif
	return timeouts_start_afresh(number) || transfers_include(number);
}

void restart_sight(pid_t tid, struct restart_sighting *ret)
{
	*ret = (struct restart_sighting){ 0 };
	if (!read_call(tid, ret) || !fails_when_woken(ret->call.number))
		return;
	ret->processor = proc_processor(tid);
	ret->last_ran = read_schedule(tid, &ret->sleeps);
	ret->asleep = read_call(tid, ret);
}

/*
 * The kernel does not tell when a wait began, but the thread has slept since it last ran. Each
 * processor's scheduler has a clock of its own, which we read by running there for a moment.
 */
static uint64_t start_of_sleep(const struct restart_sighting *sighting)
{
	cpu_set_t allowed, there;
	uint64_t clock, now, sleeps, slept;

	CPU_ZERO(&there);
	CPU_SET(sighting->processor, &there);
	if (!sighting->last_ran || sched_getaffinity(0, sizeof(allowed), &allowed) < 0 ||
	    sched_setaffinity(0, sizeof(there), &there) < 0)
		return 0;
	/* Asking for our CPU time brings our own entry up to date. */
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){ 0 });
	clock = read_schedule(gettid(), &sleeps);
	now = nrm_now();
	sched_setaffinity(0, sizeof(allowed), &allowed);
	slept = clock > sighting->last_ran ? clock - sighting->last_ran : 0;
	return now - MIN(slept - slept / DRIFT, now);
}

/* Whether the thread has come straight from the sleep in which it was seen to its stop. */
static bool is_as_sighted(pid_t tid, const struct cpu *cpu, const struct restart_sighting *sighting)
{
	uint64_t sleeps;

	return sighting->asleep && sighting->pc == cpu->pc &&
	       (!read_schedule(tid, &sleeps) || sleeps <= sighting->sleeps + 1);
}

void restart_identify(pid_t tid, const struct cpu *cpu, const struct restart_sighting *sighting,
		      struct cut_call *ret)
{
	*ret = (struct cut_call){ .woken = true, .deadline = sighting->deadline };
	cpu_system_call(cpu, &ret->made);
	if (!cpu_matches_call(cpu, &ret->made))
		ret->made.number = -1;
	if (!is_as_sighted(tid, cpu, sighting))
		return;
	/* On arm64 the registers no longer tell. */
	if (ret->made.number < 0 && cpu_matches_call(cpu, &sighting->call))
		ret->made = sighting->call;
	if (timeouts_start_afresh(ret->made.number) || transfers_is_timed(tid, &ret->made))
		ret->began = start_of_sleep(sighting);
}

/* Notes what a call's first return has achieved. False when it has certainly ended. */
static bool take_result(const struct cpu *cpu, struct cut_call *call)
{
	int64_t result = cpu_call_result(cpu);

	if (call->made.number < 0)
		return false;
	call->done = MAX(result, 0);
	call->if_handled = result < 0 ? (int32_t)result : -EINTR;
	call->ready = false;
	return result > 0 || result_asks_for_restart(result) ||
	       (result == -EINTR && fails_when_woken(call->made.number));
}

static bool kernel_can_restart(const struct cpu *cpu, const struct cut_call *call)
{
	struct system_call known;

	cpu_system_call(cpu, &known);
	return call->if_handled < 0 && known.number >= 0;
}

enum restart_outcome restart_arrange(pid_t tid, struct cpu *cpu, struct cut_call *call)
{
	enum stub_exit exit = cpu_is_native(cpu) ? stub_leave(tid, cpu, call) : STUB_NOT_ENTERED;
	enum restart_outcome ended = exit == STUB_NOT_ENTERED ? RESTART_UNTOUCHED : RESTART_ENDED;
	struct stub_plan plan;

	if (exit == STUB_CALL_ENDED || !cpu_is_native(cpu) ||
	    (exit == STUB_NOT_ENTERED && !take_result(cpu, call)))
		return ended;
	stub_plan_init(&plan, tid, cpu);
	timeouts_plan(&plan, call);
	transfers_plan(&plan, call);
	if (!plan.count && !call->done && !kernel_can_restart(cpu, call))
		stub_add_call(&plan, &call->made);
	if (plan.count && !call->without_stub && stub_enter(&plan, cpu, call))
		return RESTART_IN_STUB;
	if (call->done || !kernel_can_restart(cpu, call))
		return ended;
	/* With this code the kernel restarts the call, or gives EINTR if a handler runs. */
	if (call->if_handled == -EINTR)
		cpu_set_call_error(cpu, ERESTARTNOHAND);
	return RESTART_BY_KERNEL;
}

static bool is_ignored(pid_t tid, int signal)
{
	struct proc_status status;

	proc_read_status(tid, &status);
	return SIGNAL_BIT(signal) & (status.ignored | (HARMLESS_BY_DEFAULT & ~status.caught));
}

bool restart_yield_to_signal(pid_t tid, struct cpu *cpu, int signal)
{
	struct cut_call call = { 0 };

	return !is_ignored(tid, signal) && stub_leave(tid, cpu, &call) != STUB_NOT_ENTERED;
}

void restart_thread(pid_t tid, struct restart_sighting *sighting, int signal)
{
	enum restart_outcome outcome;
	struct cut_call call;
	struct cpu cpu;

	if (!cpu_read(tid, &cpu))
		return;
	restart_identify(tid, &cpu, sighting, &call);
	outcome = restart_arrange(tid, &cpu, &call);
	sighting->deadline = call.deadline;
	if (outcome == RESTART_IN_STUB && signal)
		restart_yield_to_signal(tid, &cpu, signal);
	if (outcome != RESTART_UNTOUCHED)
		cpu_write(tid, &cpu);
}
