// SPDX-License-Identifier: MIT
#include "libnrm/replay/stacks.h"

/* Children that have yet to run. A child that is never traced would stay for ever. */
#define MOST_FORKED 4096
#define RETURN_ADDRESS_BYTES 8

static struct thread *thread_at(const struct stacks *stacks, size_t index)
{
	return index < NRM_ITEM_COUNT(stacks->threads, void *)
		       ? NRM_ITEMS(stacks->threads, struct thread *)[index]
		       : NULL;
}

struct thread *nrm_stacks_thread(struct stacks *stacks, const struct nrm_task *task)
{
	uint32_t *index = INTERN(&stacks->thread_of_task, task->id);

	if (!*index) {
		struct thread *thread = *APPEND(&stacks->threads, struct thread *) =
			NEW(struct thread, 1);

		thread->task = task;
		*index = NRM_ITEM_COUNT(stacks->threads, struct thread *);
	}
	return thread_at(stacks, *index - 1);
}

static struct saved_stack *take_forked(struct stacks *stacks, size_t index)
{
	struct saved_stack **all = NRM_ITEMS(stacks->forked, struct saved_stack *),
			   *taken = all[index];

	stacks->forked.size -= sizeof(void *);
	memmove(all + index, all + index + 1, stacks->forked.size - index * sizeof(void *));
	return taken;
}

static struct saved_stack *take_inheritance(struct stacks *stacks, int32_t tid)
{
	for (size_t i = NRM_ITEM_COUNT(stacks->forked, void *); i--;)
		if (NRM_ITEMS(stacks->forked, struct saved_stack *)[i]->owner == tid)
			return take_forked(stacks, i);
	return NULL;
}

static void forget_calls(struct saved_stack *saved)
{
	for (uint32_t i = 0; saved && i < saved->depth; i++) {
		saved->frames[i].entered_at = 0;
		saved->frames[i].headless = true;
	}
}

static void remember_fork(struct stacks *stacks, const struct thread *thread, int32_t child)
{
	uint32_t depth = thread->depth;

	while (depth && FAMILY_IS_KERNEL(thread->frames[depth - 1].family))
		depth--;
	if (!depth || depth > NRM_MAX_CALL_DEPTH)
		return;
	if (NRM_ITEM_COUNT(stacks->forked, void *) == MOST_FORKED)
		free(take_forked(stacks, 0));

	struct saved_stack *saved = nrm_stack_save(thread, depth);

	saved->owner = child;
	forget_calls(saved);
	*APPEND(&stacks->forked, struct saved_stack *) = saved;
}

static void free_frames(struct thread *thread)
{
	free(thread->frames);
	free(thread->filters);
	free(thread->loaded_from);
	nrm_bytes_free(&thread->outer);
}

/* `finished` says that the calls end here, rather than the view of them. */
static void end_stack(struct stacks *stacks, struct thread *thread, bool finished)
{
	if (thread->depth && thread->pending.transfer == TRANSFER_RETURN)
		nrm_shadow_pop_to(stacks, thread, thread->depth - 1, 0);
	nrm_shadow_pop_to(stacks, thread, 0, finished ? 0 : NRM_EDGE_UNDER_WAY);
	free_frames(thread);
	free(take_inheritance(stacks, thread->task->tid));
	*thread = (struct thread){
		.task = thread->task,
		.instructions = thread->instructions,
		.ended = finished,
	};
}

void nrm_stacks_start(struct stacks *stacks, struct thread *thread, const struct segment *segment)
{
	const struct nrm_replay *replay = stacks->replay;
	struct saved_stack *parent = take_inheritance(stacks, thread->task->tid);
	const uint32_t before = replay->task_before[thread->task->id];

	if (nrm_intern_find(&stacks->thread_of_task, &before, sizeof(before)) &&
	    !thread->instructions)
		end_stack(stacks, nrm_stacks_thread(stacks, nrm_trace_task(replay->trace, before)),
			  true);
	thread->pending = thread->user_pending = (struct pending){ 0 };
	thread->in_kernel = FAMILY_IS_KERNEL(segment->family);
	thread->signalled = thread->ended = false;
	thread->lineage = (struct lineage){ .window = stacks->position + 1 };
	if (parent &&
	    (thread->in_kernel || parent->frames[parent->depth - 1].family == segment->family)) {
		nrm_bytes_free(&thread->outer);
		nrm_stack_resume(stacks, thread, parent);
		if (!thread->in_kernel)
			return;
	} else {
		free(parent);
	}
	/* After a fork, the stack has all its callers by now, and this adds only a frame. */
	nrm_shadow_begin_at(stacks, thread, segment);
}

static void add_outer_frame(struct stacks *stacks, struct thread *thread,
			    const struct nrm_event *event)
{
	const uint64_t address = event->outer.return_address;
	const bool on_stack =
		stacks->replay->info->arch == NRM_ARCH_X86_64 && event->outer.stack_pointer;
	struct caller caller =
		nrm_shadow_caller(stacks->replay, MIN(event->outer.mapping, UINT32_MAX),
				  address - !!(event->outer.flags & NRM_FRAME_RETURN),
				  event->outer.flags & NRM_FRAME_KERNEL);

	if (!event->outer.depth || thread->depth)
		end_stack(stacks, thread, false);
	caller.return_address = address;
	caller.slot = on_stack ? event->outer.stack_pointer - RETURN_ADDRESS_BYTES : 0;
	if (NRM_ITEM_COUNT(thread->outer, struct caller) < NRM_MAX_STACK_DEPTH)
		*APPEND(&thread->outer, struct caller) = caller;
}

static void lose_sight(struct thread *thread)
{
	if (thread->in_kernel && thread->pending.transfer < TRANSFER_CALL)
		thread->pending = (struct pending){ .segment = thread->pending.segment,
						    .transfer = TRANSFER_UNSEEN };
}

/* Whether the thread comes back from the missing code to where it was. */
static bool is_detour(const struct nrm_event *gap)
{
	return gap->gap.reason == NRM_GAP_KERNEL_ENTRY || gap->gap.reason == NRM_GAP_UNSTEPPABLE ||
	       gap->gap.reason == NRM_GAP_PREEMPTED;
}

static bool ends_task(const struct nrm_event *event)
{
	return event->change.what == NRM_TASK_EXIT || event->change.what == NRM_TASK_DETACH ||
	       event->change.what == NRM_TASK_EXEC;
}

bool nrm_stacks_heed(const struct nrm_event *event)
{
	switch (event->kind) {
	case NRM_EVENT_TASK:
		return event->change.what == NRM_TASK_FORK || ends_task(event);
	case NRM_EVENT_TRANSITION:
		return event->transition.what >= NRM_TRANSITION_SIGNAL &&
		       event->transition.what <= NRM_TRANSITION_INTERRUPT;
	default:
		return event->kind == NRM_EVENT_OUTER_FRAME || nrm_event_breaks_flow(event);
	}
}

void nrm_stacks_feed(struct stacks *stacks, const struct nrm_event *event)
{
	struct thread *thread = nrm_stacks_thread(stacks, event->task);

	stacks->position = event->position;
	thread->family = 0;
	if (event->kind == NRM_EVENT_OUTER_FRAME) {
		add_outer_frame(stacks, thread, event);
	} else if (event->kind == NRM_EVENT_TASK) {
		if (ends_task(event))
			end_stack(stacks, thread, event->change.what != NRM_TASK_DETACH);
		else
			remember_fork(stacks, thread, (int32_t)event->change.value);
	} else if (event->kind == NRM_EVENT_GAP && !is_detour(event)) {
		end_stack(stacks, thread, false);
	} else if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL)) {
		/* Before the thread has run again, the address may be that of another handler. */
		if (!thread->signalled && !thread->back_from_signal)
			thread->interrupted_address = event->transition.address;
		thread->signalled = true;
	} else if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL_RETURN)) {
		nrm_shadow_return_from_signal(stacks, thread);
	} else {
		lose_sight(thread);
	}
}

void nrm_stacks_begin_selection(struct stacks *stacks)
{
	struct thread *thread;

	for (size_t n = 0; (thread = thread_at(stacks, n)); n++) {
		thread->instructions = 0;
		for (uint32_t i = 0; i < thread->depth; i++) {
			thread->frames[i].entered_at = 0;
			thread->frames[i].headless = true;
		}
	}
	for (size_t i = 0; i < NRM_ITEM_COUNT(stacks->parked, void *); i++)
		forget_calls(NRM_ITEMS(stacks->parked, struct saved_stack *)[i]);
}

static void *duplicate(const void *data, size_t size)
{
	return data ? memcpy(nrm_must(malloc(MAX(size, 1))), data, size) : NULL;
}

static struct nrm_bytes copy_saved(const struct nrm_bytes *list)
{
	struct nrm_bytes copy = nrm_bytes_copy(list);
	struct saved_stack **all = NRM_ITEMS(copy, struct saved_stack *);

	for (size_t i = 0; i < NRM_ITEM_COUNT(copy, void *); i++)
		if (all[i])
			all[i] = duplicate(all[i],
					   sizeof(**all) + all[i]->depth * sizeof(struct frame));
	return copy;
}

void nrm_stacks_copy(const struct stacks *stacks, struct stacks *ret)
{
	struct thread *thread;

	*ret = (struct stacks){
		.replay = stacks->replay,
		.found = stacks->found,
		.forked = copy_saved(&stacks->forked),
		.parked = copy_saved(&stacks->parked),
		.holes = nrm_bytes_copy(&stacks->holes),
		.position = stacks->position,
	};
	if (!nrm_intern_copy(&stacks->parked_by_key, &ret->parked_by_key))
		nrm_out_of_memory();
	for (size_t n = 0; (thread = thread_at(stacks, n)); n++) {
		if (thread->ended && !thread->outer.size)
			continue;

		struct thread *copy = nrm_stacks_thread(ret, thread->task);

		*copy = *thread;
		copy->capacity = thread->depth;
		copy->frames = duplicate(thread->frames, thread->depth * sizeof(struct frame));
		copy->filters = duplicate(thread->filters, sizeof(struct filters));
		copy->loaded_from =
			duplicate(thread->loaded_from, NRM_REG_LIMIT * sizeof(uint64_t));
		copy->outer = nrm_bytes_copy(&thread->outer);
	}
}

void nrm_stacks_enter_all(struct stacks *stacks, struct known_node *known_nodes)
{
	struct thread *thread;

	stacks->known_nodes = known_nodes;
	for (size_t n = 0; (thread = thread_at(stacks, n)); n++) {
		const uint64_t unstored_calls = thread->unstored_calls;

		if (!thread->depth)
			continue;

		struct saved_stack *saved = nrm_stack_save(thread, thread->depth);

		nrm_shadow_pop_to(stacks, thread, 0, 0);
		nrm_stack_resume(stacks, thread, saved);
		thread->unstored_calls += unstored_calls;
	}
}

void nrm_stacks_leave_all(struct stacks *stacks)
{
	struct thread *thread;

	for (size_t n = 0; (thread = thread_at(stacks, n)); n++) {
		const uint32_t node = thread->node;

		nrm_shadow_pop_to(stacks, thread, 0, NRM_EDGE_UNDER_WAY);
		thread->node = node; /* For nrm_walk_stack(). */
	}
}

static void free_saved(struct nrm_bytes *list)
{
	for (size_t i = 0; i < NRM_ITEM_COUNT(*list, void *); i++)
		free(NRM_ITEMS(*list, void *)[i]);
	nrm_bytes_free(list);
}

void nrm_stacks_clear(struct stacks *stacks)
{
	struct thread *thread;

	for (size_t n = 0; (thread = thread_at(stacks, n)); n++)
		free_frames(thread);
	free_saved(&stacks->threads);
	free_saved(&stacks->forked);
	free_saved(&stacks->parked);
	nrm_bytes_free(&stacks->holes);
	nrm_bytes_free(&stacks->edges);
	nrm_intern_free(&stacks->thread_of_task);
	nrm_intern_free(&stacks->parked_by_key);
	*stacks = (struct stacks){ 0 };
}
