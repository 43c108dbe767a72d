// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * A shadow stack for each thread. What a branch did to the stack is decided on arrival at the next
 * segment, by that address: a return pops to the frame that expects it, and a jump into the middle
 * of a function that is on the stack pops to that function.
 */
#include "post/callstack/shadow.h"

#include "post/branch.h"

#define MAX_FRAMES (1 << 18)
#define NO_FRAME UINT32_MAX

/* 0 past a limit. */
static uint32_t child_node(struct callstack *stacks, uint32_t parent, uint32_t function)
{
	void *key = GSIZE_TO_POINTER((uint64_t)parent << 32 | function);
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(stacks->children, key));
	const struct nrm_call_node *above = node_at(stacks, parent);
	bool too_deep = above->depth >= CALLSTACK_MAX_DEPTH;

	if (id)
		return id;
	if (too_deep || (above->depth && stacks->nodes->len > CALLSTACK_MAX_NODES)) {
		stacks->hit_depth_limit |= too_deep;
		stacks->hit_node_limit |= !too_deep;
		return 0;
	}
	id = add_node(stacks, &(struct nrm_call_node){ .parent = parent,
						       .function = function,
						       .task = above->task,
						       .depth = above->depth + 1 });
	g_hash_table_insert(stacks->children, key, GUINT_TO_POINTER(id));
	return id;
}

static void report_edge(const struct callstack *stacks, const struct thread *thread,
			const struct frame *frame,
			void (*hook)(void *, const struct nrm_call_edge *))
{
	if (!hook || !frame->has_node)
		return;
	hook(stacks->hooks.context,
	     &(struct nrm_call_edge){
		     .task = thread->task,
		     .node = frame->node,
		     .site = frame->kind == FRAME_SIGNAL ? NULL : frame->origin.site,
		     .task_position = thread->instructions,
		     .entered_at = frame->entered_at,
	     });
}

/* `segment` is where it is entered, or NULL. */
static void push(struct callstack *stacks, struct thread *thread, struct frame frame,
		 struct segment *segment)
{
	uint32_t node = 0;

	if (thread->depth == MAX_FRAMES) {
		thread->unstored_calls++;
		return;
	}
	if (thread->depth == thread->capacity) {
		thread->capacity = MAX(2 * thread->capacity, 16);
		thread->frames = g_renew(struct frame, thread->frames, thread->capacity);
	}
	if (segment) {
		frame.function = segment->function;
		frame.family = segment->family;
	}
	if (frame.kind != FRAME_LOCAL && !stacks->finding_callers) {
		node = segment && segment->cached_parent == thread->node
			       ? segment->cached_node
			       : child_node(stacks, thread->node, frame.function);
		if (segment) {
			segment->cached_parent = thread->node;
			segment->cached_node = node;
		}
	}
	if (node) {
		thread->node = node;
		node_at(stacks, node)->calls++;
	}
	frame.node = thread->node;
	frame.has_node = node;
	frame.entered_at = thread->instructions;
	thread->families[frame.family % FILTER_SLOTS]++;
	thread->return_addresses[frame.return_address % FILTER_SLOTS]++;
	thread->frames[thread->depth++] = frame;
	report_edge(stacks, thread, &frame, stacks->hooks.enter);
}

void shadow_pop_to(struct callstack *stacks, struct thread *thread, uint32_t depth)
{
	while (thread->depth > depth) {
		const struct frame *frame = &thread->frames[--thread->depth];

		report_edge(stacks, thread, frame, stacks->hooks.leave);
		thread->families[frame->family % FILTER_SLOTS]--;
		thread->return_addresses[frame->return_address % FILTER_SLOTS]--;
		thread->node = thread->depth ? frame[-1].node : thread->root;
		thread->unstored_calls = 0;
	}
}

static struct frame *top(const struct thread *thread)
{
	return &thread->frames[thread->depth - 1];
}

static void replace_top(struct callstack *stacks, struct thread *thread, struct segment *segment)
{
	struct frame frame = *top(thread);

	if (frame.family == segment->family || thread->unstored_calls)
		return;
	if (frame.kind == FRAME_LOCAL)
		frame.kind = FRAME_CALLED;
	shadow_pop_to(stacks, thread, thread->depth - 1);
	push(stacks, thread, frame, segment);
}

/* These two find the innermost such frame. */
static uint32_t find_return(const struct thread *thread, uint64_t address)
{
	if (thread->return_addresses[address % FILTER_SLOTS])
		for (uint32_t i = thread->depth; i-- > 1;)
			if (thread->frames[i].return_address == address)
				return i;
	return NO_FRAME;
}

static uint32_t find_family(const struct thread *thread, const struct segment *segment,
			    uint32_t below)
{
	if (!segment->at_entry && thread->families[segment->family % FILTER_SLOTS])
		for (uint32_t i = below; i-- > 0;)
			if (thread->frames[i].family == segment->family)
				return i;
	return NO_FRAME;
}

static bool unwind_to(struct callstack *stacks, struct thread *thread, uint32_t index)
{
	if (index == NO_FRAME)
		return false;
	thread->after_unwinding |= index + 1 < thread->depth;
	shadow_pop_to(stacks, thread, index + 1);
	return true;
}

/* Pops the frames whose return address lay below `stack_slot`, where nothing is alive. */
static void pop_dead(struct callstack *stacks, struct thread *thread, uint64_t stack_slot)
{
	uint32_t depth = thread->depth, alive = depth;
	uint32_t family = top(thread)->family;

	thread->after_unwinding = false;
	for (; depth > 1; depth--) {
		const struct frame *frame = &thread->frames[depth - 1];

		if (frame->kind != FRAME_CALLED || !frame->origin.stack_slot ||
		    frame->origin.stack_slot >= stack_slot)
			break;
		if (frame[-1].family == family)
			alive = depth - 1;
	}
	shadow_pop_to(stacks, thread, alive);
}

/* The stack is empty, and the thread has come back to a function that was never seen to call. */
static void return_to_unknown(struct callstack *stacks, struct thread *thread,
			      struct segment *segment)
{
	const struct found_caller caller = { thread->window, segment->function, segment->family };
	const GArray *found = thread->found;

	if (stacks->finding_callers &&
	    (found->len < CALLSTACK_MAX_DEPTH ||
	     g_array_index(found, struct found_caller, found->len - CALLSTACK_MAX_DEPTH).window !=
		     thread->window))
		g_array_append_val(thread->found, caller);
	push(stacks, thread, (struct frame){ .kind = FRAME_INHERITED }, segment);
}

static void arrive_by_call(struct callstack *stacks, struct thread *thread, struct segment *segment)
{
	const struct pending *call = &thread->pending;
	bool within =
		segment->is_named && !segment->at_entry && segment->family == top(thread)->family;

	/* Not taken, only made to learn its own address, or to code that the trace lacks. */
	if (segment->address == nrm_site_end(call->site) && !segment->at_entry)
		return;
	if (thread->after_unwinding && call->stack_slot)
		pop_dead(stacks, thread, call->stack_slot + 1);
	push(stacks, thread,
	     (struct frame){ .origin = *call,
			     .return_address = nrm_site_end(call->site),
			     .kind = within ? FRAME_LOCAL : FRAME_CALLED },
	     segment);
}

static void arrive_by_return(struct callstack *stacks, struct thread *thread,
			     struct segment *segment)
{
	const struct pending *pending = &thread->pending;

	if (nrm_site_is_conditional(pending->site) &&
	    segment->address == nrm_site_end(pending->site))
		return;
	if (thread->unstored_calls) {
		thread->unstored_calls--;
		return;
	}
	if (thread->after_unwinding && pending->stack_slot)
		pop_dead(stacks, thread, pending->stack_slot);

	uint32_t index = find_return(thread, segment->address);
	enum frame_kind kind = top(thread)->kind;

	if (index != NO_FRAME || kind == FRAME_LOCAL) {
		shadow_pop_to(stacks, thread, index != NO_FRAME ? index : thread->depth - 1);
	} else if (kind == FRAME_INHERITED && thread->depth == 1) {
		shadow_pop_to(stacks, thread, 0);
		return_to_unknown(stacks, thread, segment);
	} else if (kind != FRAME_SIGNAL) {
		unwind_to(stacks, thread, find_family(thread, segment, thread->depth - 1));
	}
	replace_top(stacks, thread, segment);
}

static void arrive_in_same_mode(struct callstack *stacks, struct thread *thread,
				struct segment *segment)
{
	switch (thread->pending.transfer) {
	case TRANSFER_CALL:
		arrive_by_call(stacks, thread, segment);
		return;
	case TRANSFER_THUNK_RETURN:
		if (top(thread)->return_address != segment->address &&
		    (segment->at_entry || segment->family == top(thread)->family))
			break;
		/* fall through */
	case TRANSFER_RETURN:
		arrive_by_return(stacks, thread, segment);
		return;
	case TRANSFER_FAR:
		if (segment->is_named)
			unwind_to(stacks, thread, find_family(thread, segment, thread->depth));
		break;
	case TRANSFER_UNSEEN:
		if (segment->family != top(thread)->family &&
		    !unwind_to(stacks, thread, find_family(thread, segment, thread->depth)))
			push(stacks, thread, (struct frame){ .kind = FRAME_CALLED }, segment);
		return;
	default:
		break;
	}
	replace_top(stacks, thread, segment);
}

static void leave_kernel(struct callstack *stacks, struct thread *thread)
{
	while (thread->depth && FAMILY_IS_KERNEL(top(thread)->family))
		shadow_pop_to(stacks, thread, thread->depth - 1);
	if (thread->in_kernel)
		thread->pending = thread->user_pending;
	thread->in_kernel = false;
}

static void start_stack(struct callstack *stacks, struct thread *thread, struct segment *segment)
{
	void *tid = GINT_TO_POINTER(thread->task->tid);
	const GArray *parent = g_hash_table_lookup(stacks->forked, tid);
	const struct found_caller *found = (struct found_caller *)thread->found->data;
	uint32_t first = thread->next_found;

	thread->window++;
	thread->pending = thread->user_pending = (struct pending){ 0 };
	thread->in_kernel = FAMILY_IS_KERNEL(segment->family);
	thread->signalled = thread->after_unwinding = false;
	while (!stacks->finding_callers && thread->next_found < thread->found->len &&
	       found[thread->next_found].window == thread->window)
		thread->next_found++;
	for (uint32_t i = thread->next_found; !parent && i-- > first;)
		push(stacks, thread,
		     (struct frame){ .kind = FRAME_INHERITED,
				     .function = found[i].function,
				     .family = found[i].family },
		     NULL);
	for (size_t i = 0; parent && i < parent->len; i++)
		push(stacks, thread, g_array_index(parent, struct frame, i), NULL);
	if (parent && !thread->in_kernel)
		replace_top(stacks, thread, segment);
	else
		push(stacks, thread, (struct frame){ .kind = FRAME_INHERITED }, segment);
	g_hash_table_remove(stacks->forked, tid);
}

void shadow_arrive(struct callstack *stacks, struct thread *thread, struct segment *segment)
{
	bool kernel = FAMILY_IS_KERNEL(segment->family);

	thread->family = segment->family;
	if (!thread->depth) {
		start_stack(stacks, thread, segment);
		return;
	}
	if (kernel && !thread->in_kernel) {
		thread->in_kernel = true;
		thread->user_pending = thread->pending;
		push(stacks, thread, (struct frame){ .kind = FRAME_CALLED }, segment);
		return;
	}
	if (!kernel && thread->in_kernel)
		leave_kernel(stacks, thread);

	bool in_handler =
		!kernel && thread->signalled && segment->address != thread->interrupted_address;

	thread->signalled &= kernel;
	if (!thread->depth)
		return_to_unknown(stacks, thread, segment);
	else if (in_handler)
		push(stacks, thread,
		     (struct frame){ .kind = FRAME_SIGNAL, .origin = thread->pending }, segment);
	else
		arrive_in_same_mode(stacks, thread, segment);
}
