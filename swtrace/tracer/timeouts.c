// SPDX-License-Identifier: MIT
#include "swtrace/tracer/timeouts.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <time.h>

#include "libnrm/writer.h"
#include "swtrace/system/proc.h"

#define NS_PER_SECOND 1000000000
#define NS_PER_MS 1000000
#define NS_PER_US 1000
#define IPC_SEMTIMEDOP 4
/* Flags of io_uring_enter() whose timeout is not a relative one in the caller's memory. */
#define URING_ABSOLUTE_TIMER (1U << 5)
#define URING_REGISTERED_ARGUMENT (1U << 6)

enum form {
	MILLISECONDS,
	TIMESPEC,
	URING_ARGUMENT,
	IPC_TIMESPEC, /* Only if the first argument asks for semtimedop(). */
	/* The kernel writes back what is left, but does not count the time of a stop. */
	TIMESPEC_UPDATED,
	TIMEVAL_UPDATED,
};

static const struct timed_call {
	int number;
	unsigned int argument;
	enum form form;
} timed_calls[] = {
#ifdef SYS_epoll_wait
	{ SYS_epoll_wait, 3, MILLISECONDS },
#endif
#ifdef SYS_ipc
	{ SYS_ipc, 5, IPC_TIMESPEC },
#endif
#ifdef SYS__newselect
	{ SYS__newselect, 4, TIMEVAL_UPDATED },
#elif defined(SYS_select)
	{ SYS_select, 4, TIMEVAL_UPDATED },
#endif
	{ SYS_epoll_pwait, 3, MILLISECONDS },
	{ SYS_epoll_pwait2, 3, TIMESPEC },
	{ SYS_rt_sigtimedwait, 2, TIMESPEC },
	{ SYS_semtimedop, 3, TIMESPEC },
	{ SYS_io_getevents, 4, TIMESPEC },
	{ SYS_io_pgetevents, 4, TIMESPEC },
	{ SYS_io_uring_enter, 4, URING_ARGUMENT },
	{ SYS_ppoll, 2, TIMESPEC_UPDATED },
	{ SYS_pselect6, 4, TIMESPEC_UPDATED },
};

static const struct timed_call *find(int64_t number)
{
	for (size_t i = 0; i < G_N_ELEMENTS(timed_calls); i++)
		if (timed_calls[i].number == number)
			return &timed_calls[i];
	return NULL;
}

bool timeouts_start_afresh(int64_t number)
{
	const struct timed_call *timed = find(number);

	return timed && timed->form < TIMESPEC_UPDATED;
}

uint64_t timeouts_left(struct cut_call *call, uint64_t timeout)
{
	uint64_t now = nrm_now();

	if (!call->deadline)
		call->deadline = (call->began ?: now) + timeout;
	return call->deadline > now ? call->deadline - now : 0;
}

uint64_t timeouts_add_left(struct stub_plan *plan, struct cut_call *call, uint64_t timeout)
{
	uint64_t left = timeouts_left(call, timeout);
	struct timespec time = { (time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND) };

	return stub_add_data(plan, &time, sizeof(time));
}

/* Reads seconds, and a fraction of this many nanoseconds. False for none, or for decades. */
static bool read_time(pid_t tid, uint64_t address, uint64_t unit, uint64_t *ret)
{
	uint64_t words[2];

	if (!address || proc_memory(tid, address, words, sizeof(words)) != sizeof(words) ||
	    words[0] > INT32_MAX)
		return false;
	*ret = words[0] * NS_PER_SECOND + words[1] * unit;
	return true;
}

static void update_in_place(pid_t tid, struct cut_call *call, uint64_t address, uint64_t unit)
{
	uint64_t left, words[2];

	if (!read_time(tid, address, unit, &left))
		return;
	if (!call->deadline)
		call->deadline = nrm_now() + left;
	left = MIN(left, timeouts_left(call, 0) + unit - 1);
	words[0] = left / NS_PER_SECOND;
	words[1] = left % NS_PER_SECOND / unit;
	proc_write_memory(tid, address, words, sizeof(words));
}

static bool shorten_timespec(struct stub_plan *plan, struct cut_call *call, uint64_t *address)
{
	uint64_t timeout;

	if (!read_time(plan->tid, *address, 1, &timeout))
		return false;
	*address = timeouts_add_left(plan, call, timeout);
	return true;
}

static bool shorten_uring(struct stub_plan *plan, struct cut_call *call, uint64_t *address)
{
	const uint64_t forms =
		IORING_ENTER_EXT_ARG | URING_ABSOLUTE_TIMER | URING_REGISTERED_ARGUMENT;
	struct io_uring_getevents_arg wait;
	uint64_t timeout;

	if ((call->made.args[3] & forms) != IORING_ENTER_EXT_ARG ||
	    proc_memory(plan->tid, *address, &wait, sizeof(wait)) != sizeof(wait))
		return false;
	timeout = wait.ts;
	if (!shorten_timespec(plan, call, &timeout))
		return false;
	wait.ts = timeout;
	*address = stub_add_data(plan, &wait, sizeof(wait));
	return true;
}

/* Returns whether *argument has changed. */
static bool shorten(struct stub_plan *plan, struct cut_call *call, enum form form,
		    uint64_t *argument)
{
	switch (form) {
	case MILLISECONDS:
		if ((int)*argument <= 0)
			return false;
		*argument = (timeouts_left(call, (uint64_t)(int)*argument * NS_PER_MS) + NS_PER_MS -
			     1) /
			    NS_PER_MS;
		return true;
	case TIMESPEC:
		return shorten_timespec(plan, call, argument);
	case IPC_TIMESPEC:
		return (uint16_t)call->made.args[0] == IPC_SEMTIMEDOP &&
		       shorten_timespec(plan, call, argument);
	case URING_ARGUMENT:
		return shorten_uring(plan, call, argument);
	default:
		update_in_place(plan->tid, call, *argument,
				form == TIMEVAL_UPDATED ? NS_PER_US : 1);
		return false;
	}
}

/* Two kinds of wait report an interruption as a success. Makes *rest the remainder of those. */
static bool has_more_to_wait_for(pid_t tid, struct cut_call *call, struct system_call *rest)
{
	uint64_t *args = rest->args;

	if (rest->number == SYS_io_uring_enter) {
		bool waited = args[3] & IORING_ENTER_GETEVENTS && (uint32_t)args[2] &&
			      call->done == (uint32_t)args[1];

		args[1] = 0;
		return waited && cut_call_was_woken(tid, call);
	}
	if ((rest->number != SYS_io_getevents && rest->number != SYS_io_pgetevents) ||
	    call->done >= (int64_t)args[1])
		return false;
	args[1] -= call->done;
	args[2] -= call->done;
	args[3] += call->done * sizeof(struct io_event);
	return cut_call_was_woken(tid, call);
}

void timeouts_plan(struct stub_plan *plan, struct cut_call *call)
{
	const struct timed_call *timed = find(call->made.number);
	struct system_call rest = call->made;

	if (!timed || (call->done && !has_more_to_wait_for(plan->tid, call, &rest)))
		return;
	if (shorten(plan, call, timed->form, &rest.args[timed->argument]) || call->done)
		stub_add_call(plan, &rest);
}
