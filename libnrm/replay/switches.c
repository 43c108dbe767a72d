// SPDX-License-Identifier: MIT
/*
 * The stacks of coroutines and goroutines that are not running. A switch finds its target address
 * somewhere, and that slot says which stack it resumes: either the last call on that stack stored
 * the address there, or its last setjmp() did, or the stack was resumed through the same saved
 * context before.
 */
#include "libnrm/replay/stacks.h"

/* Further ones are forgotten, and start anew when they resume. */
#define MOST_PARKED (1 << 20)

enum key_kind {
	BY_SLOT,
	BY_ADDRESS
};

struct key {
	int32_t pid;
	uint32_t kind;
	uint64_t value;
};

struct saved_stack *nrm_stack_save(const struct thread *thread, uint32_t depth)
{
	struct saved_stack *saved = nrm_must(malloc(sizeof(*saved) + depth * sizeof(struct frame)));

	*saved = (struct saved_stack){ thread->lineage, thread->task->pid, 0, depth };
	for (uint32_t i = 0; i < depth; i++) {
		saved->frames[i] = thread->frames[i];
		saved->frames[i].entered_at = thread->instructions - thread->frames[i].entered_at;
	}
	return saved;
}

void nrm_stack_resume(struct stacks *stacks, struct thread *thread, struct saved_stack *saved)
{
	thread->lineage = saved->lineage;
	for (uint32_t i = 0; i < saved->depth; i++) {
		struct frame *frame = &saved->frames[i];

		frame->entered_at = thread->instructions - frame->entered_at;
		if (i)
			nrm_shadow_push(stacks, thread, frame, NRM_EDGE_UNDER_WAY);
		else
			nrm_shadow_begin(stacks, thread, *frame, NRM_EDGE_UNDER_WAY);
	}
	free(saved);
}

static const struct frame *innermost(const struct saved_stack *saved)
{
	return &saved->frames[saved->depth - 1];
}

/* An index outlives its stack, so this checks that the key still fits. */
static struct saved_stack *parked_at(const struct stacks *stacks, uint32_t index, struct key key)
{
	struct saved_stack *saved =
		index ? NRM_ITEMS(stacks->parked, struct saved_stack *)[index - 1] : NULL;

	if (!saved || saved->owner != key.pid)
		return NULL;
	if (key.kind == BY_ADDRESS)
		return innermost(saved)->return_address == key.value ? saved : NULL;
	return innermost(saved)->origin.slot == key.value || saved->lineage.context == key.value ||
			       saved->lineage.jump_buffer == key.value
		       ? saved
		       : NULL;
}

static struct saved_stack *take(struct stacks *stacks, uint32_t index)
{
	struct saved_stack **place = &NRM_ITEMS(stacks->parked, struct saved_stack *)[index - 1];
	struct saved_stack *saved = *place;

	*place = NULL;
	*APPEND(&stacks->holes, uint32_t) = index;
	return saved;
}

static uint32_t put(struct stacks *stacks, struct saved_stack *saved)
{
	uint32_t index;

	if (stacks->holes.size) {
		stacks->holes.size -= sizeof(index);
		index = NRM_ITEMS(stacks->holes, uint32_t)[NRM_ITEM_COUNT(stacks->holes, uint32_t)];
	} else {
		APPEND(&stacks->parked, void *);
		index = NRM_ITEM_COUNT(stacks->parked, void *);
	}
	NRM_ITEMS(stacks->parked, struct saved_stack *)[index - 1] = saved;
	return index;
}

/* Whatever was parked under the same slot has ended, since its memory is in use again. */
static void file_by_slot(struct stacks *stacks, uint32_t index, struct key key)
{
	if (!key.value)
		return;

	uint32_t *filed = INTERN(&stacks->parked_by_key, key);

	if (*filed != index && parked_at(stacks, *filed, key))
		free(take(stacks, *filed));
	*filed = index;
}

static void keep(struct stacks *stacks, struct saved_stack *saved)
{
	const struct key waiting = { saved->owner, BY_ADDRESS, innermost(saved)->return_address };
	const uint64_t slot = innermost(saved)->origin.slot, context = saved->lineage.context;
	const uint32_t index = put(stacks, saved);

	/* Go moves parked stacks, and gives their memory to others. */
	if (!function_of(innermost(saved)->function)->enters_scheduler)
		file_by_slot(stacks, index, (struct key){ saved->owner, BY_SLOT, slot });
	file_by_slot(stacks, index, (struct key){ saved->owner, BY_SLOT, context });
	file_by_slot(stacks, index,
		     (struct key){ saved->owner, BY_SLOT, saved->lineage.jump_buffer });
	if (!slot || !context) {
		uint32_t *first = INTERN(&stacks->parked_by_key, waiting);

		saved->next = *first == index ? 0 : *first;
		*first = index;
	}
}

void nrm_stack_park(struct stacks *stacks, struct thread *thread)
{
	const bool full =
		!stacks->holes.size && NRM_ITEM_COUNT(stacks->parked, void *) >= MOST_PARKED;

	/* A forced call that came just as the scheduler resumed a stack belongs to that stack. */
	for (uint32_t i = 0; thread->lineage.disposable && i < thread->depth; i++)
		thread->lineage.disposable = thread->frames[i].kind != FRAME_SIGNAL;
	if (!thread->lineage.disposable && !full)
		keep(stacks, nrm_stack_save(thread, thread->depth));
	nrm_shadow_pop_to(stacks, thread, 0, thread->lineage.disposable ? 0 : NRM_EDGE_UNDER_WAY);
	thread->lineage = (struct lineage){ 0 };
	thread->after_unwinding = false;
}

static bool can_resume_at(const struct saved_stack *saved, const struct segment *segment,
			  uint64_t address)
{
	if (innermost(saved)->return_address == address)
		return true;
	for (uint32_t i = saved->depth; !segment->at_entry && i--;)
		if (saved->frames[i].family == segment->family)
			return true;
	return false;
}

struct saved_stack *nrm_stack_unpark(struct stacks *stacks, const struct thread *thread,
				     const struct segment *segment, uint64_t address)
{
	const struct pending *pending = &thread->pending;
	struct key key = { thread->task->pid, BY_SLOT, pending->slot };
	uint32_t index = nrm_intern_find(&stacks->parked_by_key, &key, sizeof(key));
	const struct saved_stack *saved = parked_at(stacks, index, key);

	if (saved && can_resume_at(saved, segment, address))
		return take(stacks, index);

	/* Without a slot to go by, it is the last one that stopped at this address. */
	key = (struct key){ thread->task->pid, BY_ADDRESS, address };
	index = nrm_intern_find(&stacks->parked_by_key, &key, sizeof(key));
	saved = parked_at(stacks, index, key);
	if (!saved || (pending->transfer == TRANSFER_RETURN && pending->slot &&
		       innermost(saved)->origin.slot))
		return NULL;
	*INTERN(&stacks->parked_by_key, key) = saved->next;
	return take(stacks, index);
}

/* From now on the buffer leads to this stack, and to none that used it before. */
static void claim_jump_buffer(struct stacks *stacks, struct thread *thread, uint64_t slot)
{
	const struct key key = { thread->task->pid, BY_SLOT, slot };
	struct saved_stack *former =
		parked_at(stacks, nrm_intern_find(&stacks->parked_by_key, &key, sizeof(key)), key);

	if (former && former->lineage.jump_buffer == slot)
		former->lineage.jump_buffer = 0;
	if (former && former->lineage.context == slot)
		former->lineage.context = 0;
	thread->lineage.jump_buffer = slot;
}

/* longjmp() loads its target well before it sets the stack pointer. 0 for any other jump. */
static uint64_t long_jump_slot(const struct thread *thread)
{
	const struct segment *load = thread->long_jump.segment, *jump = thread->pending.segment;

	return load && load->family == jump->family && jump->exit == TRANSFER_FAR &&
			       load->last->facts.writes[0] == jump->last->facts.reads[0]
		       ? thread->long_jump.slot
		       : 0;
}

/* An engine that steps makes a block of each instruction, so the load and the jump lie in two. */
void nrm_stack_follow_switch(struct stacks *stacks, struct thread *thread)
{
	struct pending *pending = &thread->pending;
	const struct nrm_facts *facts = &pending->segment->last->facts;

	if (pending->transfer != TRANSFER_NEAR)
		thread->family = 0;
	/* A fault or an interrupt may come in the middle, and is no part of it. */
	if (thread->in_kernel)
		return;
	if (pending->segment->traits & SEGMENT_SETS_JUMP)
		claim_jump_buffer(stacks, thread, pending->slot);
	if (pending->segment->traits & SEGMENT_MAY_LONG_JUMP)
		thread->long_jump = *pending;
	if (!thread->loaded_from)
		thread->loaded_from = NEW(uint64_t, NRM_REG_LIMIT);
	else if (!thread->switching)
		memset(thread->loaded_from, 0, NRM_REG_LIMIT * sizeof(uint64_t));
	thread->switching |=
		pending->segment->traits & (SEGMENT_SETS_STACK | SEGMENT_LOADS_CONTEXT);
	if (pending->transfer == TRANSFER_NEAR) {
		const uint64_t moved = facts->category == NRM_CATEGORY_MOVE
					       ? thread->loaded_from[facts->reads[0]]
					       : 0;

		for (const uint8_t *id = facts->writes;
		     id < facts->writes + NRM_MAX_FACT_REGS && *id; id++)
			thread->loaded_from[*id] = pending->slot ?: moved;
		return;
	}
	if (pending->transfer == TRANSFER_CALL || !thread->switching)
		return;
	pending->slot = pending->slot ?: thread->loaded_from[facts->reads[0]] ?: long_jump_slot(thread);
	if (pending->slot || pending->transfer == TRANSFER_RETURN)
		thread->switching |= SEGMENT_LOADS_CONTEXT;
}
