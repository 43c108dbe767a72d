// SPDX-License-Identifier: GPL-3.0-or-later
/* Turns the events of a trace into moves of the shadow stacks. */
#include "post/branch.h"
#include "post/callstack/shadow.h"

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
		shadow_arrive(stacks, thread, segment);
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
	shadow_pop_to(stacks, thread, 0);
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
				add_node(stacks, &(struct nrm_call_node){ .task = task->id });
	}
	return thread;
}

static void return_from_signal(struct callstack *stacks, struct thread *thread)
{
	for (uint32_t i = thread->depth; i-- > 1;) {
		if (thread->frames[i].kind == FRAME_SIGNAL) {
			thread->pending = thread->frames[i].origin;
			thread->in_kernel = false;
			shadow_pop_to(stacks, thread, i);
			return;
		}
	}
}

static void remember_fork(struct callstack *stacks, const struct thread *thread, int32_t child)
{
	const struct thread *begun =
		g_hash_table_lookup(stacks->thread_of_tid, GINT_TO_POINTER(child));
	uint32_t depth = thread->depth;

	while (depth && FAMILY_IS_KERNEL(thread->frames[depth - 1].family))
		depth--;
	if (!depth || depth > CALLSTACK_MAX_DEPTH || stacks->replay->settings.tid ||
	    (begun && begun->window))
		return;
	g_hash_table_insert(stacks->forked, GINT_TO_POINTER(child),
			    g_array_append_vals(TABLE_NEW(struct frame), thread->frames, depth));
}

static void lose_sight(struct thread *thread)
{
	if (thread->in_kernel && thread->pending.transfer < TRANSFER_CALL)
		thread->pending.transfer = TRANSFER_UNSEEN;
}

bool callstack_restarts_at(const struct nrm_event *event)
{
	return nrm_event_breaks_flow(event) && event->gap.reason != NRM_GAP_KERNEL_ENTRY &&
	       event->gap.reason != NRM_GAP_UNSTEPPABLE && event->gap.reason != NRM_GAP_PREEMPTED;
}

static void feed_gap(struct callstack *stacks, struct thread *thread, const struct nrm_event *event)
{
	if (callstack_restarts_at(event)) {
		end_stack(stacks, thread);
		g_hash_table_remove(stacks->forked, GINT_TO_POINTER(thread->task->tid));
	} else if (nrm_event_breaks_flow(event)) {
		lose_sight(thread);
	}
}

void callstack_feed(struct callstack *stacks, const struct nrm_event *event)
{
	/* Marks and counters may have a task of their own, beside their thread's. */
	if (event->kind == NRM_EVENT_MARK || event->kind == NRM_EVENT_COUNTER)
		return;

	struct thread *thread = thread_of(stacks, event->task);

	stacks->position = event->position;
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
	} else if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL)) {
		thread->signalled = true;
		thread->interrupted_address = event->transition.address;
	} else if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL_RETURN)) {
		return_from_signal(stacks, thread);
	} else if (nrm_event_is_transition(event, NRM_TRANSITION_FAULT) ||
		   nrm_event_is_transition(event, NRM_TRANSITION_INTERRUPT)) {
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

static unsigned int pair_hash(const void *key)
{
	return (uintptr_t)key * 0x9e3779b97f4a7c15 >> 32;
}

struct callstack *callstack_new(struct replay *replay, const struct callstack_hooks *hooks)
{
	struct callstack *stacks = g_new0(struct callstack, 1);

	stacks->replay = replay;
	if (hooks)
		stacks->hooks = *hooks;
	segmenter_init(&stacks->segmenter, replay);
	stacks->nodes = g_array_set_size(TABLE_NEW(struct nrm_call_node), 1);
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

const struct nrm_call_node *callstack_node(const struct callstack *stacks, uint32_t id)
{
	return id && id < stacks->nodes->len ? node_at(stacks, id) : NULL;
}
