// SPDX-License-Identifier: MIT
/*
 * What a branch did to the stack is decided on arrival at the next segment, by that address: a
 * return pops to the frame that expects it, and a jump into the middle of a function that is on
 * the stack pops to that function.
 */
#include "libnrm/replay/stacks.h"

#define MAX_FRAMES (1 << 18)

uint32_t nrm_shadow_learn_node(struct stacks *stacks, uint32_t parent,
			       const struct nrm_function *function,
			       const struct nrm_inlined *inlined)
{
	const uint32_t holder = inlined_node(stacks, parent, inlined ? inlined->outer : NULL);
	const void *callee = inlined ? (const void *)inlined : function;
	const uint32_t node =
		nrm_replay_child(stacks->replay, holder, inlined ? inlined->function : function);

	*known_node(stacks, parent, callee) = (struct known_node){ callee, parent, node };
	return node;
}

static inline void add_edge(struct stacks *stacks, const struct thread *thread,
			    const struct frame *frame, uint32_t flags)
{
	const struct segment *call = frame->origin.segment;

	if (frame->has_node)
		*APPEND(&stacks->edges, struct nrm_call_edge) = (struct nrm_call_edge){
			.task = thread->task,
			.site = call ? call->last : NULL,
			.from = frame->from,
			.position = stacks->position,
			.task_position = thread->instructions,
			.instructions = thread->instructions - frame->entered_at,
			.node = frame->node,
			.span = stacks->span,
			.flags = flags | (frame->headless ? NRM_EDGE_HEADLESS : 0),
		};
}

/* Where the next frame goes; NULL past the limit. */
static inline struct frame *next_frame(struct thread *thread)
{
	if (LIKELY(thread->depth < thread->capacity))
		return &thread->frames[thread->depth];
	if (thread->depth == MAX_FRAMES) {
		thread->unstored_calls++;
		return NULL;
	}
	thread->capacity = MIN(MAX(2 * thread->capacity, 16), MAX_FRAMES);
	thread->frames = nrm_must(realloc(thread->frames, thread->capacity * sizeof(struct frame)));
	thread->filters = thread->filters ?: NEW(struct filters, 1);
	return &thread->frames[thread->depth];
}

static inline void enter_next_frame(struct stacks *stacks, struct thread *thread, uint32_t flags)
{
	struct frame *frame = &thread->frames[thread->depth++];
	uint32_t node = 0;

	if (stacks->known_nodes && frame->kind != FRAME_LOCAL) {
		const uint32_t parent = inlined_node(stacks, thread->node, frame->inlined);
		const struct known_node *known = known_node(stacks, parent, frame->function);

		node = known->callee == frame->function && known->parent == parent
			       ? known->node
			       : nrm_shadow_learn_node(stacks, parent, frame->function, NULL);
	}
	frame->has_node = node;
	frame->node = thread->node = node ?: thread->node;
	thread->filters->families[frame->family % FILTER_SLOTS]++;
	thread->filters->return_addresses[frame->return_address % FILTER_SLOTS]++;
	add_edge(stacks, thread, frame, flags);
}

void nrm_shadow_push(struct stacks *stacks, struct thread *thread, const struct frame *frame,
		     uint32_t flags)
{
	struct frame *next = next_frame(thread);

	if (!next)
		return;
	*next = *frame;
	enter_next_frame(stacks, thread, flags);
}

/* Enters a segment's function from the pending branch. */
static inline void push_call(struct stacks *stacks, struct thread *thread,
			     const struct segment *segment, enum frame_kind kind,
			     uint64_t return_address)
{
	const struct segment *call = thread->pending.segment;
	struct frame *next = next_frame(thread);

	if (!next)
		return;
	next->origin = thread->pending;
	next->return_address = return_address;
	next->from = call ? call->last->module_address : 0;
	next->inlined = call ? call->inlined : NULL;
	next->function = segment->last->function;
	next->entered_at = thread->instructions;
	next->family = segment->family;
	next->kind = kind;
	next->switching = thread->switching;
	next->headless = false;
	enter_next_frame(stacks, thread, 0);
}

static inline void pop(struct stacks *stacks, struct thread *thread, uint32_t flags)
{
	const struct frame *frame = &thread->frames[--thread->depth];

	add_edge(stacks, thread, frame, flags | NRM_EDGE_LEAVE);
	thread->filters->families[frame->family % FILTER_SLOTS]--;
	thread->filters->return_addresses[frame->return_address % FILTER_SLOTS]--;
	thread->node = thread->depth ? frame[-1].node : 0;
	thread->unstored_calls = 0;
}

void nrm_shadow_pop_to(struct stacks *stacks, struct thread *thread, uint32_t depth, uint32_t flags)
{
	while (thread->depth > depth)
		pop(stacks, thread, flags);
}

static struct frame *top(const struct thread *thread)
{
	return &thread->frames[thread->depth - 1];
}

static bool is_named(const struct segment *segment)
{
	return !(segment->last->function->flags & NRM_FUNCTION_UNNAMED);
}

static void replace_top(struct stacks *stacks, struct thread *thread, const struct segment *segment)
{
	struct frame *frame = top(thread);

	if (frame->family == segment->family || thread->unstored_calls)
		return;
	pop(stacks, thread, 0);
	if (frame->kind == FRAME_LOCAL)
		frame->kind = FRAME_CALLED;
	frame->function = segment->last->function;
	frame->family = segment->family;
	frame->entered_at = thread->instructions;
	frame->headless = false;
	enter_next_frame(stacks, thread, 0);
}

struct caller nrm_shadow_caller(struct nrm_replay *replay, uint32_t mapping, uint64_t address,
				bool kernel)
{
	const struct nrm_mapping *mapped = nrm_trace_mapping(replay->trace, mapping);
	const struct nrm_function *function = nrm_replay_function_at(replay, mapping, address);

	return (struct caller){
		.function = function,
		.inlined = nrm_replay_inlined_at(replay, mapping, address),
		.from = address - (mapped ? mapped->bias : 0),
		.family = function_of(function)->family | kernel,
	};
}

static const struct caller *found_caller(const struct stacks *stacks, uint64_t window, uint64_t n)
{
	const uint64_t key[] = { window, n };
	const uint32_t id = nrm_intern_find(&stacks->found->ids, key, sizeof(key));

	return id ? &NRM_ITEMS(stacks->found->callers, struct caller)[id - 1] : NULL;
}

static void link_to_caller(struct frame *frame, const struct caller *caller)
{
	if (!caller)
		return;
	frame->origin.slot = caller->slot;
	frame->return_address = caller->return_address;
	frame->from = caller->from;
	frame->inlined = caller->inlined;
}

static const struct caller *push_caller(struct stacks *stacks, struct thread *thread,
					const struct caller *caller, const struct caller *outer)
{
	struct frame frame = {
		.function = caller->function,
		.entered_at = thread->instructions,
		.family = caller->family,
		.kind = FRAME_INHERITED,
		.headless = true,
	};

	link_to_caller(&frame, outer);
	nrm_shadow_push(stacks, thread, &frame, NRM_EDGE_UNDER_WAY);
	return caller;
}

void nrm_shadow_begin(struct stacks *stacks, struct thread *thread, struct frame first,
		      uint32_t flags)
{
	struct lineage *lineage = &thread->lineage;
	const struct caller *last = NULL;

	if (stacks->known_nodes && lineage->window) {
		uint32_t end = lineage->found;

		while (found_caller(stacks, lineage->window, end))
			end++;
		while (end-- > lineage->found)
			last = push_caller(stacks, thread,
					   found_caller(stacks, lineage->window, end), last);
		lineage->window = 0;
	}
	for (size_t i = 0; i < NRM_ITEM_COUNT(thread->outer, struct caller); i++)
		last = push_caller(stacks, thread, &NRM_ITEMS(thread->outer, struct caller)[i],
				   last);
	link_to_caller(&first, last);
	nrm_shadow_push(stacks, thread, &first, flags);
	nrm_bytes_free(&thread->outer);
}

static struct frame inherited_frame(const struct thread *thread, const struct segment *segment)
{
	return (struct frame){
		.function = segment->last->function,
		.entered_at = thread->instructions,
		.family = segment->family,
		.kind = FRAME_INHERITED,
		.headless = !segment->at_entry && is_named(segment),
	};
}

void nrm_shadow_begin_at(struct stacks *stacks, struct thread *thread,
			 const struct segment *segment)
{
	const struct frame first = inherited_frame(thread, segment);

	nrm_shadow_begin(stacks, thread, first, first.headless ? NRM_EDGE_UNDER_WAY : 0);
}

/* These two find the innermost such frame. */
static uint32_t find_return(const struct thread *thread, uint64_t address)
{
	if (thread->filters->return_addresses[address % FILTER_SLOTS])
		for (uint32_t i = thread->depth; i-- > 1;)
			if (thread->frames[i].return_address == address)
				return i;
	return NO_FRAME;
}

static uint32_t find_family(const struct thread *thread, const struct segment *segment,
			    uint32_t below)
{
	if (!segment->at_entry && thread->filters->families[segment->family % FILTER_SLOTS])
		for (uint32_t i = below; i-- > 0;)
			if (thread->frames[i].family == segment->family)
				return i;
	return NO_FRAME;
}

static bool unwind_to(struct stacks *stacks, struct thread *thread, uint32_t index)
{
	if (index == NO_FRAME)
		return false;
	thread->after_unwinding |= index + 1 < thread->depth;
	nrm_shadow_pop_to(stacks, thread, index + 1, 0);
	return true;
}

/* Pops the frames whose return address lay below `slot`, where nothing is alive. */
static void pop_dead(struct stacks *stacks, struct thread *thread, uint64_t slot)
{
	uint32_t depth = thread->depth, alive = depth;
	uint32_t family = top(thread)->family;

	thread->after_unwinding = false;
	for (; depth > 1; depth--) {
		const struct frame *frame = &thread->frames[depth - 1];

		if (frame->kind != FRAME_CALLED || !frame->origin.slot ||
		    frame->origin.slot >= slot)
			break;
		if (frame[-1].family == family)
			alive = depth - 1;
	}
	nrm_shadow_pop_to(stacks, thread, alive, 0);
}

/* The stack is empty, and the thread has come back to a function that was never seen to call. */
static void return_to_unknown(struct stacks *stacks, struct thread *thread,
			      const struct segment *segment, uint64_t address)
{
	struct lineage *lineage = &thread->lineage;

	if (!stacks->known_nodes && lineage->window && lineage->found < NRM_MAX_CALL_DEPTH) {
		const uint64_t key[] = { lineage->window, lineage->found++ };
		struct caller caller = nrm_shadow_caller(stacks->replay, segment->last->mapping,
							 segment->address - !segment->at_entry,
							 FAMILY_IS_KERNEL(segment->family));
		uint32_t *id = INTERN(&stacks->found->ids, key);

		caller.return_address = address;
		if (!*id) {
			*APPEND(&stacks->found->callers, struct caller) = caller;
			*id = NRM_ITEM_COUNT(stacks->found->callers, struct caller);
		}
	}

	const struct frame frame = inherited_frame(thread, segment);

	nrm_shadow_push(stacks, thread, &frame, NRM_EDGE_UNDER_WAY);
}

static uint64_t address_after(const struct pending *pending)
{
	return nrm_site_end(pending->segment->last) + pending->shift;
}

static void arrive_by_call(struct stacks *stacks, struct thread *thread,
			   const struct segment *segment, uint64_t address)
{
	const struct pending *call = &thread->pending;
	const uint64_t return_address = address_after(call);
	const bool within =
		!segment->at_entry && segment->family == top(thread)->family && is_named(segment);

	/* Not taken, only made to learn its own address, or to code that the trace lacks. */
	if (address == return_address && !segment->at_entry)
		return;
	if (UNLIKELY(thread->switching) &&
	    function_of(call->segment->last->function)->enters_scheduler) {
		nrm_stack_park(stacks, thread);
		thread->lineage.disposable = true;
		nrm_shadow_begin_at(stacks, thread, call->segment);
	}
	if (UNLIKELY(thread->after_unwinding) && call->slot)
		pop_dead(stacks, thread, call->slot + 1);
	push_call(stacks, thread, segment, within ? FRAME_LOCAL : FRAME_CALLED, return_address);
}

static void arrive_by_return(struct stacks *stacks, struct thread *thread,
			     const struct segment *segment, uint64_t address)
{
	const struct pending *pending = &thread->pending;

	if (nrm_site_is_conditional(pending->segment->last) && address == address_after(pending))
		return;
	if (thread->unstored_calls) {
		thread->unstored_calls--;
		return;
	}
	if (thread->after_unwinding && pending->slot)
		pop_dead(stacks, thread, pending->slot);

	const uint32_t index = find_return(thread, address);
	const enum frame_kind kind = top(thread)->kind;

	if (index != NO_FRAME || kind == FRAME_LOCAL) {
		nrm_shadow_pop_to(stacks, thread, index != NO_FRAME ? index : thread->depth - 1, 0);
	} else if (kind == FRAME_INHERITED && thread->depth == 1) {
		pop(stacks, thread, 0);
		return_to_unknown(stacks, thread, segment, address);
	} else if (kind != FRAME_SIGNAL) {
		unwind_to(stacks, thread, find_family(thread, segment, thread->depth - 1));
	}
	replace_top(stacks, thread, segment);
}

/* Whether a return or a far jump that has set the stack pointer can have stayed on its stack. */
static bool may_have_stayed(const struct thread *thread, const struct segment *segment,
			    uint64_t address)
{
	const struct frame *frame = top(thread);

	if (frame->return_address == address && frame->origin.slot && thread->pending.slot)
		return false;
	return !(thread->switching & SEGMENT_LOADS_CONTEXT) || !is_named(segment) ||
	       frame->kind == FRAME_SIGNAL || find_return(thread, address) != NO_FRAME ||
	       find_family(thread, segment, thread->depth) != NO_FRAME;
}

/* False when the branch was no switch. */
static bool arrive_by_switch(struct stacks *stacks, struct thread *thread,
			     const struct segment *segment, uint64_t address)
{
	const uint64_t slot = thread->pending.slot;

	if (slot && (top(thread)->origin.slot == slot || thread->lineage.jump_buffer == slot))
		return false;

	struct saved_stack *resumed = nrm_stack_unpark(stacks, thread, segment, address);

	if (!resumed && may_have_stayed(thread, segment, address))
		return false;
	nrm_stack_park(stacks, thread);
	if (!resumed) {
		thread->lineage.window = segment->at_entry ? 0 : stacks->position + 1;
		nrm_shadow_begin_at(stacks, thread, segment);
	} else {
		nrm_stack_resume(stacks, thread, resumed);
		if (top(thread)->return_address == address && thread->depth > 1)
			pop(stacks, thread, 0);
		else
			unwind_to(stacks, thread, find_family(thread, segment, thread->depth));
		replace_top(stacks, thread, segment);
	}
	thread->lineage.context = slot;
	return true;
}

static void leave_handler(struct stacks *stacks, struct thread *thread, uint32_t index)
{
	thread->pending = thread->frames[index].origin;
	thread->interrupted_address = thread->frames[index].return_address;
	thread->switching = thread->frames[index].switching;
	thread->in_kernel = false;
	nrm_shadow_pop_to(stacks, thread, index, 0);
}

void nrm_shadow_return_from_signal(struct stacks *stacks, struct thread *thread)
{
	for (uint32_t i = thread->depth; i-- > 1;) {
		if (thread->frames[i].kind == FRAME_SIGNAL) {
			leave_handler(stacks, thread, i);
			thread->back_from_signal = true;
			return;
		}
	}
}

static void arrive_in_same_mode(struct stacks *stacks, struct thread *thread,
				const struct segment *segment, uint64_t address)
{
	const struct frame *frame = top(thread);

	/* The end of a call that a handler forced on its thread, as Go's does to preempt it. */
	if (frame->kind == FRAME_SIGNAL && frame->return_address == address && thread->depth > 1 &&
	    thread->pending.transfer == TRANSFER_RETURN)
		leave_handler(stacks, thread, thread->depth - 1);
	if (thread->switching && !thread->in_kernel &&
	    (thread->pending.transfer == TRANSFER_RETURN ||
	     thread->pending.transfer == TRANSFER_FAR) &&
	    arrive_by_switch(stacks, thread, segment, address))
		return;
	switch (thread->pending.transfer) {
	case TRANSFER_CALL:
		arrive_by_call(stacks, thread, segment, address);
		return;
	case TRANSFER_THUNK_RETURN:
		if (top(thread)->return_address != address &&
		    (segment->at_entry || segment->family == top(thread)->family))
			break;
		/* fall through */
	case TRANSFER_RETURN:
		arrive_by_return(stacks, thread, segment, address);
		return;
	case TRANSFER_FAR:
		if (is_named(segment))
			unwind_to(stacks, thread, find_family(thread, segment, thread->depth));
		break;
	case TRANSFER_UNSEEN:
		if (segment->family != top(thread)->family &&
		    !unwind_to(stacks, thread, find_family(thread, segment, thread->depth)))
			push_call(stacks, thread, segment, FRAME_CALLED, 0);
		return;
	default:
		break;
	}
	replace_top(stacks, thread, segment);
}

static void leave_kernel(struct stacks *stacks, struct thread *thread)
{
	while (thread->depth && FAMILY_IS_KERNEL(top(thread)->family))
		pop(stacks, thread, 0);
	thread->pending = thread->user_pending;
	thread->in_kernel = false;
}

static void arrive_in_user_mode(struct stacks *stacks, struct thread *thread,
				const struct segment *segment, uint64_t address)
{
	if (thread->in_kernel)
		leave_kernel(stacks, thread);

	const bool in_handler =
		(thread->signalled || (thread->back_from_signal && segment->at_entry)) &&
		address != thread->interrupted_address;

	thread->signalled = thread->back_from_signal = false;
	if (!thread->depth)
		return_to_unknown(stacks, thread, segment, address);
	else if (in_handler)
		push_call(stacks, thread, segment, FRAME_SIGNAL, thread->interrupted_address);
	else
		arrive_in_same_mode(stacks, thread, segment, address);
	if (thread->pending.transfer != TRANSFER_NEAR || in_handler)
		thread->switching = 0;
}

/* Nearly all arrivals are plain calls and returns. False for the others. */
static inline bool arrive_plainly(struct stacks *stacks, struct thread *thread,
				  const struct segment *segment, uint64_t address)
{
	if (thread->switching | thread->after_unwinding | thread->signalled |
		    thread->back_from_signal ||
	    thread->unstored_calls)
		return false;
	if (thread->pending.transfer == TRANSFER_CALL && segment->at_entry) {
		push_call(stacks, thread, segment, FRAME_CALLED, address_after(&thread->pending));
		return true;
	}

	const struct frame *frame = top(thread);

	if (thread->pending.transfer != TRANSFER_RETURN || frame->return_address != address ||
	    frame->kind != FRAME_CALLED || thread->depth == 1 ||
	    frame[-1].family != segment->family)
		return false;
	pop(stacks, thread, 0);
	return true;
}

void nrm_shadow_arrive(struct stacks *stacks, struct thread *thread, const struct segment *segment,
		       uint64_t address)
{
	const bool kernel = FAMILY_IS_KERNEL(segment->family);

	thread->family = segment->family;
	if (UNLIKELY(!thread->depth)) {
		nrm_stacks_start(stacks, thread, segment);
	} else if (LIKELY(kernel == thread->in_kernel) &&
		   arrive_plainly(stacks, thread, segment, address)) {
		return;
	} else if (!kernel) {
		arrive_in_user_mode(stacks, thread, segment, address);
	} else if (thread->in_kernel) {
		arrive_in_same_mode(stacks, thread, segment, address);
	} else {
		thread->in_kernel = true;
		thread->user_pending = thread->pending;
		thread->pending.slot = 0;
		push_call(stacks, thread, segment, FRAME_CALLED, 0);
	}
}
