/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/requests.h"

#include "swtrace/engines/fast/changes.h"
#include "swtrace/engines/fast/grants.h"
#include "swtrace/engines/fast/residence.h"
#include "swtrace/engines/fast/translate.h"
#include "swtrace/engines/fast/visit.h"
#include "swtrace/tracer/mappings.h"
#include "swtrace/tracer/stops.h"

#define MUTE_POLL_NS 100000

/* Each of these returns whether the thread can go on without a stop. */

static bool renew_grant(struct visit *visit, uint64_t status)
{
	struct fast *fast = visit->residence->fast;

	visit->residence->filled_buffers += visit->buffer && STATUS_PROGRESS(status) >= visit->room;
	grant_end(visit, STATUS_PROGRESS(status));
	/* A window is about to open, and its outer frames take a stop. */
	if (!grants_choose_flavour(fast) || grant_ends_counting(visit, fast))
		return false;
	/* A stop after each buffer records all registers, from which a reader can start. */
	if (fast->tracer->options->registers &&
	    visit_flavour(visit->thread, fast->flavour) == FLAVOUR_RECORD)
		return false;
	return grant_begin(visit);
}

static void read_call(struct visit *visit, struct system_call *ret)
{
	translator_waiting_cpu(visit->slots, &visit->thread->cpu);
	cpu_system_call(&visit->thread->cpu, ret);
	ret->number = (int64_t)visit->slots->call_number;
}

static bool clear_call(struct visit *visit)
{
	struct system_call call;
	struct claim claim;

	read_call(visit, &call);
	claim = mappings_claim(&call);
	if (residence_overlaps(visit->residence, claim.start, claim.end))
		return false;
	call_watch_before(visit->thread, &call);
	visit->slots->call_cleared = true;
	return true;
}

static bool follow_call(struct visit *visit, uint64_t status)
{
	int64_t result = translator_call_result(visit->slots);
	struct thread *thread = visit->thread;
	struct nrm_event event;

	read_call(visit, &thread->call.made);
	thread->call.foreign = false;
	/* No other call can concern addresses that the kernel has only just chosen. */
	if (!mappings_claim(&thread->call.made).end)
		thread->mapping_calls_before = thread->space->mapping_calls;
	grant_collect(visit, STATUS_PROGRESS(status));
	event = event_result(0, thread->call.made.number, result);
	if (visit->slots->call_token)
		outlet_event(thread->outlet, &event);
	visit->slots->status = status & ~STATUS(CALLING);
	call_watch_after(thread, result);
	thread->call.made.number = -1; /* It claims no addresses any more. */
	if (visit->slots->call_class == CALL_WRITES_AT)
		changes_look_outside(visit->residence->fast, true);
	residence_describe_mappings(visit->residence);
	return true;
}

static bool change_scope(struct visit *visit, uint64_t status, bool begins)
{
	struct thread *thread = visit->thread;

	if (begins && thread->tracer->options->registers && visit->flavour == FLAVOUR_RECORD)
		return false;
	grant_collect(visit, STATUS_PROGRESS(status));
	translator_waiting_cpu(visit->slots, &thread->cpu);
	if (begins) {
		function_check_entry(thread);
		if (thread->scope != SCOPE_CALL)
			return false;
		thread_begin_window(thread);
		visit_describe_call(visit);
	} else {
		function_check_return(thread);
		visit->slots->stack_end = thread->function.stack_end;
	}
	visit->slots->status =
		STATUS_PROGRESS(status) | (thread->scope == SCOPE_OUTSIDE ? STATUS(OUTSIDE) : 0);
	return true;
}

static bool grant_request(struct visit *visit, uint64_t request)
{
	uint64_t status = visit->slots->status;

	visit_follow_scope(visit, status);
	switch (request) {
	case REQUEST_CODE:
	case REQUEST_LOOKUP:
		return true;
	case REQUEST_ROOM:
		return renew_grant(visit, status);
	case REQUEST_BEFORE_CALL:
		return clear_call(visit);
	case REQUEST_AFTER_CALL:
		return follow_call(visit, status);
	case REQUEST_FUNCTION:
	case REQUEST_RETURNED:
		return change_scope(visit, status, request == REQUEST_FUNCTION);
	default:
		return false;
	}
}

/* Whatever it asked for, a thread goes on in the fragment of its target. */
static bool show_way(struct visit *visit, uint64_t request)
{
	struct residence *residence = visit->residence;
	struct wanted wanted = {
		.pc = visit->slots->target,
		.sp = visit->thread->cpu.sp,
		.flavour = visit_flavour(visit->thread, visit->flavour),
		.looked_up = request == REQUEST_LOOKUP,
		.ahead = listener_fragments_ahead(&residence->fast->listener),
	};
	const struct fragment *fragment =
		visit->evicted ? NULL : translate(residence->view, &wanted);

	if (fragment)
		visit->slots->resume = residence->view->copy->origin + fragment->start +
				       fragment->entries.indirect;
	return fragment;
}

static void serve(struct visit *visit)
{
	struct listener *listener = &visit->residence->fast->listener;
	struct slots *slots = visit->slots;
	uint64_t request = __atomic_load_n(&slots->request, __ATOMIC_ACQUIRE);

	if (!request || visit->evicted)
		return;
	if (request != REQUEST_ROOM)
		listener_acknowledge(visit);
	if (!grant_request(visit, request) || !show_way(visit, request)) {
		residence_evict(visit);
		return;
	}
	/* A full buffer is no sign of more to come, and the workers need the processor. */
	if (request == REQUEST_ROOM && visit->residence->filled_buffers > 1)
		listener_forget(listener, visit);
	else
		listener_add(listener, visit);
	__atomic_store_n(&slots->request, 0, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&slots->sleeping, __ATOMIC_SEQ_CST))
		futex_wake(&slots->request);
}

static void serve_residence(const struct residence *residence)
{
	for (const GList *link = residence->visits.head; link; link = link->next)
		serve(link->data);
}

uint64_t requests_serve(struct fast *fast)
{
	struct visit *visit = listener_next(&fast->listener);
	const struct residence *residence = bell_next_rung(&fast->rung);

	if (visit)
		serve(visit);
	if (residence)
		serve_residence(residence);
	for (const GList *link = fast->mute; link; link = link->next)
		serve_residence(link->data);
	if (listener_goes_on(&fast->listener) || residence)
		return 0;
	return fast->mute ? MUTE_POLL_NS : UINT64_MAX;
}
