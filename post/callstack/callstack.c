// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * A shadow stack for each thread. What a branch did to the stack is decided on arrival at the next
 * segment, by that address: a return pops to the frame that expects it, and a jump into the middle
 * of a function that is on the stack pops to that function.
 */
#include "post/callstack.h"

#include <string.h>

#include "post/branch.h"
#include "post/callstack/segments.h"

#define MAX_FRAMES (1 << 18)
#define FILTER_SLOTS 128
#define NO_FRAME UINT32_MAX

/* The branch whose effect is still open. */
struct pending {
	const struct site *site;
	uint64_t stack_slot;
	uint8_t transfer; /* enum transfer */
};

enum frame_kind {
	FRAME_CALLED,
	FRAME_INHERITED, /* Its call came before the trace or the last gap. */
	FRAME_LOCAL, /* A call within one function, as in an inline retpoline. */
	FRAME_SIGNAL,
};

struct frame {
	/* Its call; for a signal handler, what was open in the interrupted code. */
	struct pending origin;
	uint64_t return_address;
	uint64_t entered_at;
	uint32_t node, function, family;
	uint8_t kind; /* enum frame_kind */
	bool has_node; /* Else `node` is its caller's. */
};

/* A caller that the first pass saw a thread return to. */
struct found_caller {
	uint64_t window;
	uint32_t function, family;
};

struct thread {
	const struct nrm_task *task;
	struct frame *frames;
	uint32_t depth, capacity;
	uint64_t unstored_calls; /* Past MAX_FRAMES. */
	uint32_t root, node;
	uint32_t family; /* Of the last segment; 0 forces the next arrival to be examined. */
	struct pending pending, user_pending;
	bool in_kernel;
	bool signalled;
	bool after_unwinding; /* With recursion, more frames may be gone than were popped. */
	uint64_t interrupted_address;
	uint64_t instructions;
	uint64_t window; /* Counts the starts of its stack. */
	GArray *found; /* Of struct found_caller, innermost first in each window. */
	uint32_t next_found;
	/* How many frames have a family or return address of each hash, to spare futile searches.
	 */
	uint32_t families[FILTER_SLOTS], return_addresses[FILTER_SLOTS];
};

struct callstack {
	struct replay *replay;
	struct callstack_hooks hooks;
	struct segmenter segmenter;
	GArray *nodes;
	GHashTable *children; /* From parent and function to node. */
	GArray *threads; /* Of struct thread *, by task. */
	GHashTable *thread_of_tid;
	GHashTable *forked; /* From a new process to a GArray of its parent's frames. */
	bool finding_callers;
	bool hit_depth_limit, hit_node_limit;
	uint64_t position, time;
};

static struct call_node *node_at(const struct callstack *stacks, uint32_t id)
{
	return &g_array_index(stacks->nodes, struct call_node, id);
}

static uint32_t add_node(struct callstack *stacks, const struct call_node *node)
{
	g_array_append_vals(stacks->nodes, node, 1);
	return stacks->nodes->len - 1;
}

static unsigned int pair_hash(const void *key)
{
	return (uintptr_t)key * 0x9e3779b97f4a7c15 >> 32;
}

/* 0 past a limit. */
static uint32_t child_node(struct callstack *stacks, uint32_t parent, uint32_t function)
{
	void *key = GSIZE_TO_POINTER((uint64_t)parent << 32 | function);
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(stacks->children, key));
	const struct call_node *above = node_at(stacks, parent);
	bool too_deep = above->depth >= CALLSTACK_MAX_DEPTH;

	if (id)
		return id;
	if (too_deep || (above->depth && stacks->nodes->len > CALLSTACK_MAX_NODES)) {
		stacks->hit_depth_limit |= too_deep;
		stacks->hit_node_limit |= !too_deep;
		return 0;
	}
	id = add_node(stacks, &(struct call_node){ .parent = parent,
						   .function = function,
						   .task = above->task,
						   .depth = above->depth + 1 });
	g_hash_table_insert(stacks->children, key, GUINT_TO_POINTER(id));
	return id;
}

static void report_edge(const struct callstack *stacks, const struct thread *thread,
			const struct frame *frame, void (*hook)(void *, const struct call_edge *))
{
	if (!hook || !frame->has_node)
		return;
	hook(stacks->hooks.context,
	     &(struct call_edge){
		     .task = thread->task,
		     .node = frame->node,
		     .site = frame->kind == FRAME_SIGNAL ? NULL : frame->origin.site,
		     .position = stacks->position,
		     .task_position = thread->instructions,
		     .entered_at = frame->entered_at,
		     .time = stacks->time,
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

static void pop_to(struct callstack *stacks, struct thread *thread, uint32_t depth)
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
	pop_to(stacks, thread, thread->depth - 1);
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
	pop_to(stacks, thread, index + 1);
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
	pop_to(stacks, thread, alive);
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
	if (segment->address == site_end(call->site) && !segment->at_entry)
		return;
	if (thread->after_unwinding && call->stack_slot)
		pop_dead(stacks, thread, call->stack_slot + 1);
	push(stacks, thread,
	     (struct frame){ .origin = *call,
			     .return_address = site_end(call->site),
			     .kind = within ? FRAME_LOCAL : FRAME_CALLED },
	     segment);
}

static void arrive_by_return(struct callstack *stacks, struct thread *thread,
			     struct segment *segment)
{
	const struct pending *pending = &thread->pending;

	if (site_is_conditional(pending->site) && segment->address == site_end(pending->site))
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
		pop_to(stacks, thread, index != NO_FRAME ? index : thread->depth - 1);
	} else if (kind == FRAME_INHERITED && thread->depth == 1) {
		pop_to(stacks, thread, 0);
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
		pop_to(stacks, thread, thread->depth - 1);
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

static void arrive(struct callstack *stacks, struct thread *thread, struct segment *segment)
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

/* A thunk is part of the branch that entered it. */
static void pass_thunk(struct thread *thread, const struct segment *segment)
{
	thread->family = 0;
	if (segment->exit != TRANSFER_CALL && segment->exit != TRANSFER_NEAR &&
	    thread->pending.transfer != TRANSFER_CALL)
		thread->pending = (struct pending){
			.site = segment->last,
			.transfer = segment->exit == TRANSFER_RETURN ? TRANSFER_THUNK_RETURN
								     : segment->exit,
		};
}

static inline void step(struct callstack *stacks, struct thread *thread, struct segment *segment,
			const uint64_t *values)
{
	if (G_UNLIKELY(segment->is_thunk) && thread->depth &&
	    thread->in_kernel == FAMILY_IS_KERNEL(segment->family)) {
		pass_thunk(thread, segment);
		return;
	}
	if (segment->family != thread->family || thread->pending.transfer >= TRANSFER_CALL)
		arrive(stacks, thread, segment);
	thread->pending.transfer = segment->exit;
	thread->pending.site = segment->last;
	thread->pending.stack_slot = segment->stack_slot ? values[segment->stack_slot->base] +
								   segment->stack_slot->displacement
							 : 0;
}

static void feed_run(struct callstack *stacks, struct thread *thread, const struct nrm_event *event)
{
	const uint64_t *values = event->run.values;

	for (uint64_t n = 0; n < event->run.block_count; n++) {
		struct segmented_block *cut =
			segmenter_block(&stacks->segmenter, event->run.blocks[n]);

		for (struct segment *segment = cut->segments; segment < cut->segments + cut->count;
		     segment++) {
			step(stacks, thread, segment, values);
			node_at(stacks, thread->node)->instructions += segment->count;
			if (stacks->hooks.span)
				stacks->hooks.span(stacks->hooks.context,
						   &(struct call_span){
							   .task = thread->task,
							   .node = thread->node,
							   .block = cut->block,
							   .values = values,
							   .first = segment->first,
							   .count = segment->count,
							   .position = stacks->position,
						   });
			stacks->position += segment->count;
			thread->instructions += segment->count;
		}
		values += cut->value_count;
	}
}

static void end_stack(struct callstack *stacks, struct thread *thread)
{
	pop_to(stacks, thread, 0);
	thread->family = 0;
	thread->capacity = 0;
	g_clear_pointer(&thread->frames, g_free);
}

static struct thread *thread_of(struct callstack *stacks, const struct nrm_task *task)
{
	struct thread **slot = TABLE_AT(stacks->threads, struct thread *, task->id);

	if (!*slot) {
		*slot = g_new0(struct thread, 1);
		(*slot)->found = TABLE_NEW(struct found_caller);
	}

	struct thread *thread = *slot;

	if (!thread->task) {
		struct thread *before_exec =
			g_hash_table_lookup(stacks->thread_of_tid, GINT_TO_POINTER(task->tid));

		if (before_exec && task->instructions)
			end_stack(stacks, before_exec);
		g_hash_table_insert(stacks->thread_of_tid, GINT_TO_POINTER(task->tid), thread);
		thread->task = task;
		if (!stacks->finding_callers)
			thread->root = thread->node =
				add_node(stacks, &(struct call_node){ .task = task->id });
	}
	return thread;
}

static void return_from_signal(struct callstack *stacks, struct thread *thread)
{
	for (uint32_t i = thread->depth; i-- > 1;) {
		if (thread->frames[i].kind == FRAME_SIGNAL) {
			thread->pending = thread->frames[i].origin;
			thread->in_kernel = false;
			pop_to(stacks, thread, i);
			return;
		}
	}
}

static void remember_fork(struct callstack *stacks, const struct thread *thread, int32_t child)
{
	uint32_t depth = thread->depth;

	while (depth && FAMILY_IS_KERNEL(thread->frames[depth - 1].family))
		depth--;
	if (!depth || depth > CALLSTACK_MAX_DEPTH || stacks->replay->settings.tid ||
	    g_hash_table_contains(stacks->thread_of_tid, GINT_TO_POINTER(child)))
		return;
	g_hash_table_insert(stacks->forked, GINT_TO_POINTER(child),
			    g_array_append_vals(TABLE_NEW(struct frame), thread->frames, depth));
}

static void lose_sight(struct thread *thread)
{
	if (thread->in_kernel && thread->pending.transfer < TRANSFER_CALL)
		thread->pending.transfer = TRANSFER_UNSEEN;
}

static void feed_gap(struct callstack *stacks, struct thread *thread, const struct nrm_event *event)
{
	uint64_t reason = event->gap.reason;

	if (reason == NRM_GAP_KERNEL_ENTRY || reason == NRM_GAP_UNSTEPPABLE ||
	    reason == NRM_GAP_PREEMPTED) {
		lose_sight(thread);
	} else if (event_breaks_flow(event)) {
		end_stack(stacks, thread);
		g_hash_table_remove(stacks->forked, GINT_TO_POINTER(thread->task->tid));
	}
}

void callstack_feed(struct callstack *stacks, const struct nrm_event *event)
{
	/* Marks and counters may have a task of their own, beside their thread's. */
	if (event->kind == NRM_EVENT_MARK || event->kind == NRM_EVENT_COUNTER)
		return;

	struct thread *thread = thread_of(stacks, event->task);

	stacks->position = event->position;
	stacks->time = event->time;
	if (event->kind == NRM_EVENT_RUN) {
		feed_run(stacks, thread, event);
		return;
	}
	thread->family = 0;
	if (event->kind == NRM_EVENT_GAP) {
		feed_gap(stacks, thread, event);
	} else if (event->kind == NRM_EVENT_TASK) {
		if (event->change.what == NRM_TASK_FORK)
			remember_fork(stacks, thread, (int32_t)event->change.value);
		if (event->change.what == NRM_TASK_EXIT || event->change.what == NRM_TASK_DETACH ||
		    event->change.what == NRM_TASK_EXEC)
			end_stack(stacks, thread);
	} else if (event_is_transition(event, NRM_TRANSITION_SIGNAL)) {
		thread->signalled = true;
		thread->interrupted_address = event->transition.address;
	} else if (event_is_transition(event, NRM_TRANSITION_SIGNAL_RETURN)) {
		return_from_signal(stacks, thread);
	} else if (event_is_transition(event, NRM_TRANSITION_FAULT) ||
		   event_is_transition(event, NRM_TRANSITION_INTERRUPT)) {
		lose_sight(thread);
	}
}

static struct thread *thread_at(const struct callstack *stacks, uint32_t id)
{
	return id < stacks->threads->len ? g_array_index(stacks->threads, struct thread *, id)
					 : NULL;
}

void callstack_finish(struct callstack *stacks)
{
	for (uint32_t id = 0; id < stacks->threads->len; id++)
		if (thread_at(stacks, id))
			end_stack(stacks, thread_at(stacks, id));
	if (stacks->hit_depth_limit)
		notice("calls deeper than %d count as part of their caller", CALLSTACK_MAX_DEPTH);
	if (stacks->hit_node_limit)
		notice("calls past %d distinct stacks count as part of their caller; select less with -tid or -count",
		       CALLSTACK_MAX_NODES);
}

static void feed(void *stacks, const struct nrm_event *event)
{
	callstack_feed(stacks, event);
}

struct nrm_error *callstack_find_callers(struct callstack *stacks)
{
	const struct callstack_hooks hooks = stacks->hooks;

	stacks->hooks = (struct callstack_hooks){ 0 };
	stacks->finding_callers = true;

	struct nrm_error *error = replay_each(stacks->replay, feed, stacks);

	callstack_finish(stacks);
	for (uint32_t id = 0; id < stacks->threads->len; id++) {
		struct thread *thread = thread_at(stacks, id);

		if (thread)
			*thread = (struct thread){ .found = thread->found };
	}
	g_hash_table_remove_all(stacks->thread_of_tid);
	g_hash_table_remove_all(stacks->forked);
	stacks->finding_callers = false;
	stacks->hooks = hooks;
	return error ? error : replay_rewind(stacks->replay);
}

struct nrm_error *callstack_run(struct callstack *stacks)
{
	NRM_TRY(callstack_find_callers(stacks));
	NRM_TRY(replay_each(stacks->replay, feed, stacks));
	callstack_finish(stacks);
	return NULL;
}

struct callstack *callstack_new(struct replay *replay, const struct callstack_hooks *hooks)
{
	struct callstack *stacks = g_new0(struct callstack, 1);

	stacks->replay = replay;
	if (hooks)
		stacks->hooks = *hooks;
	segmenter_init(&stacks->segmenter, replay);
	stacks->nodes = g_array_set_size(TABLE_NEW(struct call_node), 1);
	stacks->children = g_hash_table_new(pair_hash, NULL);
	stacks->threads = TABLE_NEW(struct thread *);
	stacks->thread_of_tid = g_hash_table_new(NULL, NULL);
	stacks->forked = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	return stacks;
}

void callstack_free(struct callstack *stacks)
{
	if (!stacks)
		return;
	for (uint32_t id = 0; id < stacks->threads->len; id++) {
		g_autofree struct thread *thread = thread_at(stacks, id);

		if (thread) {
			g_array_unref(thread->found);
			g_free(thread->frames);
		}
	}
	g_hash_table_unref(stacks->forked);
	g_hash_table_unref(stacks->thread_of_tid);
	g_array_unref(stacks->threads);
	g_hash_table_unref(stacks->children);
	g_array_unref(stacks->nodes);
	segmenter_clear(&stacks->segmenter);
	g_free(stacks);
}

const struct call_node *callstack_node(const struct callstack *stacks, uint32_t id)
{
	return id && id < stacks->nodes->len ? node_at(stacks, id) : NULL;
}

uint32_t callstack_current(const struct callstack *stacks, const struct nrm_task *task)
{
	const struct thread *thread = thread_at(stacks, task->id);

	return thread && thread->depth ? thread->node : 0;
}
