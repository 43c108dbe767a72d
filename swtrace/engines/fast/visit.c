/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/visit.h"

#include <string.h>
#include <sys/syscall.h>

#include "swtrace/engines/fast/call_classes.h"
#include "swtrace/engines/fast/grants.h"
#include "swtrace/engines/fast/residence.h"
#include "swtrace/engines/fast/translate.h"
#include "swtrace/tracer/filter.h"
#include "swtrace/tracer/stops.h"

#define NO_FRAME (1ULL << 63)

struct visit *visit_of(struct thread *thread)
{
	if (!thread->accelerated)
		thread->accelerated = g_new0(struct visit, 1);
	return thread->accelerated;
}

unsigned int visit_flavour(const struct thread *thread, unsigned int inside)
{
	return thread->scope == SCOPE_OUTSIDE ? FLAVOUR_OUTSIDE : inside;
}

void visit_follow_scope(struct visit *visit, uint64_t status)
{
	struct thread *thread = visit->thread;

	if (thread->scope == SCOPE_ALL)
		return;
	thread->recording = !(status & STATUS(OUTSIDE));
	thread->scope = thread->recording ? SCOPE_CALL : SCOPE_OUTSIDE;
}

/* Without outer frames, the call's own return address is all that there is to compare. */
static bool describe_stack(const struct function_state *call, struct slots *slots)
{
	const GArray *frames = call->outer_frames;

	if (frames->len >= MAX_KNOWN_FRAMES)
		return false;
	slots->known_frames = frames->len + 1;
	slots->known_places[0] = call->frame_sp;
	slots->known_returns[0] = call->frame_return;
	for (unsigned int i = 1; i <= frames->len; i++) {
		const struct nrm_event *frame =
			&g_array_index(frames, struct nrm_event, frames->len - i);

		slots->known_places[i] = translator_return_place(frame->outer.stack_pointer);
		slots->known_returns[i] = frame->outer.return_address;
		if (slots->known_places[i] < call->frame_sp ||
		    slots->known_places[i] >= call->stack_end)
			return false;
	}
	return true;
}

void visit_describe_call(struct visit *visit)
{
	const struct thread *thread = visit->thread;
	const struct function_state *call = &thread->function;
	struct slots *slots = visit->slots;

	slots->known_stack = 0;
	slots->frame = thread->scope == SCOPE_CALL ? ~call->frame_sp : NO_FRAME;
	/* The tracer keeps a list of the calls of goroutines, so it must see each begin and end. */
	slots->frame_return = call->goroutine ? 0 : call->frame_return;
	slots->stack_end = call->stack_end;
	if (thread->scope == SCOPE_CALL && !call->goroutine &&
	    !thread->tracer->options->registers && describe_stack(call, slots))
		slots->known_stack = call->frame_sp;
}

static void leave_lists(struct visit *visit)
{
	struct residence *residence = g_steal_pointer(&visit->residence);

	listener_forget(&residence->fast->listener, visit);
	g_queue_unlink(&residence->fast->visits, &visit->in_all);
	g_queue_unlink(&residence->visits, &visit->in_residence);
	arena_release(visit->seat);
	residence_visit_ended(residence, visit);
}

static bool take_seat(struct residence *residence, struct thread *thread)
{
	struct visit *visit = visit_of(thread);

	visit->seat = arena_take_slots(residence->arena);
	if (!visit->seat)
		return false;
	visit->thread = thread;
	visit->residence = residence;
	visit->slots = (struct slots *)visit->seat->local;
	visit->evicted = false;
	visit->in_all.data = visit->in_residence.data = visit;
	g_queue_push_tail_link(&residence->fast->visits, &visit->in_all);
	g_queue_push_tail_link(&residence->visits, &visit->in_residence);
	memset(visit->slots, 0, offsetof(struct slots, known_places));
	visit->slots->self = visit->seat->address;
	if (grant_begin(visit))
		return true;
	leave_lists(visit);
	return false;
}

static struct fragment *find_fragment(struct residence *residence, struct thread *thread)
{
	struct wanted wanted = {
		.pc = thread->cpu.pc,
		.sp = thread->cpu.sp,
		.flavour = visit_flavour(thread, residence->fast->flavour),
		.looked_up = visit_of(thread)->looked_up == thread->cpu.pc,
	};

	if (!is_translated(residence->view, wanted.flavour, wanted.pc))
		wanted.ahead = listener_fragments_ahead(&residence->fast->listener);
	return translate(residence->view, &wanted);
}

/* An instruction that was interrupted half done goes on with the values with which it began. */
static uint32_t resume_unfinished(struct visit *visit, const struct fragment *fragment)
{
	const struct view *view = visit->residence->view;
	struct execution unfinished;
	uint64_t base;

	if (!step_take_suspended(visit->thread, &unfinished) || !visit->buffer ||
	    visit->thread->scope == SCOPE_OUTSIDE)
		return fragment->entries.unchecked;
	view_base_of(view, fragment->node->unit, &base);
	translate_replan(view, fragment, base);
	translator_begin_record(view->copy->cache->plan, &unfinished.before,
				visit->buffer->local + sizeof(uint32_t));
	return fragment->entries.repeating;
}

/* See signal_returned(). The runtime unblocks the signal when the time is over, or we have died. */
static void hold_timer(struct visit *visit)
{
	struct thread *thread = visit->thread;
	uint64_t held = signal_timer_to_block(thread), until = thread->signal.hold_until;

	if (!held || thread->process->forbids_clock ||
	    !filter_allows_always(thread->process, SYS_rt_sigprocmask))
		return;
	visit->slots->held = held;
	visit->slots->held_until =
		translator_clock() +
		clock_ticks_in(visit->residence->fast->clock, until - MIN(until, nrm_now()));
	thread_store_cpu(thread);
	signal_block(thread, held, true);
}

enum admission visit_begin(struct residence *residence, struct thread *thread)
{
	struct fragment *fragment = find_fragment(residence, thread);
	uint64_t origin = residence->view->copy->origin;
	struct visit *visit = visit_of(thread);
	uint32_t entry;
	int signal;

	if (!fragment)
		return residence->view->copy->cache->full ? ADMISSION_WAIT : ADMISSION_STEP;
	if ((step_is_suspended(thread) && !fragment->entries.repeating) ||
	    !take_seat(residence, thread))
		return ADMISSION_STEP;
	entry = fragment->start + resume_unfinished(visit, fragment);
	visit_describe_call(visit);
	visit->slots->table = origin + TABLE_OFFSET((int64_t)fragment->node->flavour);
	translator_enter(&thread->cpu, visit->slots, origin + entry);
	visit->segment = visit->slots->segment;
	thread->cpu_changed = true;
	listener_add(&residence->fast->listener, visit);
	signal = signal_close_mask(thread);
	hold_timer(visit);
	thread_resume(thread, RUN_ACCELERATED, PTRACE_CONT, signal);
	return ADMITTED;
}

/* Ends the record after the last instruction that completed. Returns its size. */
static uint32_t finish_record(struct visit *visit, struct fragment *fragment,
			      const struct recovery *recovery, uint8_t *start)
{
	const struct view *view = visit->residence->view;
	const struct plan *plan = view->copy->cache->plan;
	uint8_t *record = start + plan_marker_bytes(plan);
	struct execution unfinished;
	uint32_t token = MARKER_TIME;
	uint64_t now = translator_clock();

	if (translator_finish_record(plan, recovery, visit->thread->tid, &visit->thread->cpu,
				     record + sizeof(token), &unfinished))
		step_suspend(visit->thread, &unfinished);
	if (!recovery->done)
		return 0;
	if (plan->timed && !recovery->timed)
		memcpy(mempcpy(start, &token, sizeof(token)), &now, sizeof(now));
	token = translate_cut_token(view, fragment, recovery->done);
	memcpy(record, &token, sizeof(token));
	return plan_progress(plan, recovery->done);
}

static uint64_t progress_in_code(struct visit *visit, struct fragment *fragment,
				 const struct recovery *recovery)
{
	uint64_t progress = recovery->pointer - visit->base;

	if (!fragment || !visit->buffer)
		return progress + recovery->done;
	if (progress > visit->room + MAX_OVERRUN_BYTES - NRM_RECORD_BYTES(2 * MAX_FRAGMENT_VALUES))
		return UINT64_MAX;
	return progress + finish_record(visit, fragment, recovery, visit->buffer->local + progress);
}

/*
 * A call that is not made yet is taken off the record. If that has been collected, the thread
 * looks as if the call had been interrupted at once. Returns whether it is in the call.
 */
static bool settle_due_call(struct visit *visit, const struct slots *slots, uint64_t *progress)
{
	struct cpu *cpu = &visit->thread->cpu;

	if (STATUS_PROGRESS(slots->call_progress) >= visit->collected) {
		*progress = STATUS_PROGRESS(slots->call_progress);
		return false;
	}
	cpu->pc = slots->call_end;
	cpu_set_call_error(cpu, ERESTARTNOINTR);
	return true;
}

static void hand_over_call(struct thread *thread, uint64_t entry_tick)
{
	struct clock *clock = fast_of(thread->tracer)->clock;
	struct system_call call;

	cpu_system_call(&thread->cpu, &call);
	clock_extend(clock);
	call_adopt(thread, &call,
		   clock_time(clock, &(struct clock_span){ 0 }, entry_tick) ?: nrm_now());
	if (call_is_followed(&call) && !call_will_restart(thread))
		call_watch_after(thread, cpu_call_result(&thread->cpu));
}

static void recover(struct visit *visit)
{
	struct thread *thread = visit->thread;
	struct slots slots = *visit->slots;
	uint64_t progress = STATUS_PROGRESS(slots.status);
	bool calling = slots.status & STATUS(CALLING);
	struct recovery recovery = { 0 };
	struct fragment *fragment;

	signal_block(thread, slots.held, false);
	if (!translate_back(visit->residence->view, &slots, &thread->cpu, &recovery, &fragment))
		progress = UINT64_MAX;
	else if (recovery.call_due)
		calling = settle_due_call(visit, &slots, &progress);
	else if (recovery.pointer_known && !(slots.status & STATUS(OUTSIDE)))
		progress = progress_in_code(visit, fragment, &recovery);
	translator_leave(&thread->cpu, visit->segment, calling ? (int64_t)slots.call_number : -1);
	thread->cpu_changed = true;
	thread_store_cpu(thread); /* Before the slots are given up, which a rescue would need. */
	grant_end(visit, progress);
	visit_follow_scope(visit, slots.status);
	visit->looked_up = slots.request == REQUEST_LOOKUP ? thread->cpu.pc : 0;
	leave_lists(visit);
	if (calling)
		hand_over_call(thread, slots.call_clock);
	else if (recovery.indirect || slots.status & STATUS(RETURNED))
		function_check_return(thread);
}

void visit_end(struct thread *thread, bool lost)
{
	struct visit *visit = thread->accelerated;
	uint64_t status = visit->slots->status;

	if (!lost) {
		recover(visit);
		return;
	}
	grant_end(visit, STATUS_PROGRESS(status));
	if (!(status & (STATUS(CALLING) | STATUS(OUTSIDE))))
		outlet_gap(thread->outlet, NRM_GAP_KILLED, "");
	leave_lists(visit);
}
