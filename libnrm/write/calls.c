// SPDX-License-Identifier: MIT
#include "libnrm/write/calls.h"

#include <stdlib.h>

#define FAR (8ULL << 20) /* Slots this far apart are on different stacks. */
#define MOST_FRAMES (1U << 20)
#define MOST_PARKED 256
#define SEARCHED_FRAMES 4096
/* Of a stack too deep for a trace, these are kept at its outer end, and the rest at its inner end.
 */
#define OUTERMOST_FRAMES 64

static bool describe(uint32_t arch, const struct nrm_block *block, const struct nrm_insn *insn,
		     struct nrm_transfer *ret)
{
	struct nrm_facts facts;

	nrm_decode(arch, insn->bytes, insn->length, insn->address, &facts);
	*ret = (struct nrm_transfer){
		.insn = insn - block->insns,
		.is_call = facts.flow == NRM_FLOW_CALL || facts.flow == NRM_FLOW_INDIRECT_CALL,
		.conditional = facts.flags & NRM_FACT_CONDITIONAL,
	};
	if (!ret->is_call && facts.flow != NRM_FLOW_RETURN)
		return false;
	/* The push or the pop is the instruction's last access. */
	if (arch == NRM_ARCH_X86_64 && insn->operand_count) {
		struct nrm_operand last =
			block->operands[insn->first_operand + insn->operand_count - 1];

		if (last.form == NRM_OPERAND_PLAIN && last.base != NRM_NO_VALUE &&
		    last.index == NRM_NO_VALUE)
			ret->slot = last;
	}
	return true;
}

struct nrm_block_calls *nrm_block_calls_new(uint32_t arch, const struct nrm_block *block,
					    uint32_t home, uint64_t shift)
{
	struct nrm_transfer transfers[NRM_MAX_BLOCK_INSNS];
	bool in_kernel = block->flags & NRM_BLOCK_KERNEL;
	size_t count = 0;

	for (uint32_t i = 0; !in_kernel && i < block->insn_count; i++) {
		const struct nrm_insn *insn = &block->insns[i];

		if (!describe(arch, block, insn, &transfers[count]))
			continue;
		transfers[count].end =
			(struct nrm_code_place){ insn->address + insn->length - shift, home };
		transfers[count++].next = i + 1 < block->insn_count ? insn[1].address - shift : 0;
	}
	struct nrm_block_calls *calls = malloc(sizeof(*calls) + count * sizeof(transfers[0]) +
					       block->insn_count * sizeof(uint64_t));

	if (!calls)
		return NULL;
	uint64_t *addresses = (uint64_t *)&calls->transfers[count];

	for (uint32_t i = 0; i < block->insn_count; i++)
		addresses[i] = block->insns[i].address - shift;
	*calls = (struct nrm_block_calls){ { block->insns[0].address - shift, home },
					   block->insn_count,
					   count,
					   in_kernel,
					   addresses };
	memcpy(calls->transfers, transfers, count * sizeof(transfers[0]));
	return calls;
}

struct nrm_block_calls *nrm_block_calls_part(const struct nrm_block_calls *whole, uint32_t first,
					     uint32_t count, uint32_t value_count)
{
	struct nrm_block_calls *part =
		malloc(sizeof(*part) + whole->count * sizeof(part->transfers[0]));

	if (!part)
		return NULL;
	*part = (struct nrm_block_calls){ { whole->addresses[first], whole->start.home },
					  count,
					  0,
					  whole->in_kernel,
					  whole->addresses + first };
	for (unsigned int i = 0; i < whole->count; i++) {
		if (whole->transfers[i].insn - first >= count)
			continue;
		struct nrm_transfer *transfer = &part->transfers[part->count++];

		*transfer = whole->transfers[i];
		transfer->insn -= first;
		if (transfer->slot.base >= value_count)
			transfer->slot.size = 0;
	}
	return part;
}

static size_t depth_of(const struct nrm_bytes *frames)
{
	return NRM_ITEM_COUNT(*frames, struct nrm_open_call);
}

/* `up` counts from the innermost frame, which is 0. */
static struct nrm_open_call *frame_at(const struct nrm_bytes *frames, size_t up)
{
	return &NRM_ITEMS(*frames, struct nrm_open_call)[depth_of(frames) - 1 - up];
}

static void pop(struct nrm_call_stack *stack, size_t count)
{
	stack->frames.size -= count * sizeof(struct nrm_open_call);
}

/* Runaway recursion loses frames from the middle, where they are all alike. */
void nrm_call_stack_push(struct nrm_call_stack *stack, struct nrm_open_call frame)
{
	if (depth_of(&stack->frames) == MOST_FRAMES) {
		memmove(frame_at(&stack->frames, MOST_FRAMES * 3 / 4),
			frame_at(&stack->frames, MOST_FRAMES / 2),
			(MOST_FRAMES / 2 + 1) * sizeof(frame));
		pop(stack, MOST_FRAMES / 4);
	}
	if (!nrm_bytes_reserve(&stack->frames, sizeof(frame))) {
		nrm_bytes_free(&stack->frames);
		return;
	}
	stack->frames.size += sizeof(frame);
	*frame_at(&stack->frames, 0) = frame;
}

static struct nrm_bytes unpark(struct nrm_call_stack *stack, size_t index)
{
	struct nrm_bytes *parked = NRM_ITEMS(stack->parked, struct nrm_bytes),
			 taken = parked[index];

	stack->parked.size -= sizeof(taken);
	memmove(parked + index, parked + index + 1, stack->parked.size - index * sizeof(taken));
	return taken;
}

/* Goes on with `frames`, and keeps the present ones in case the thread comes back to them. */
static void switch_to(struct nrm_call_stack *stack, struct nrm_bytes frames)
{
	if (NRM_ITEM_COUNT(stack->parked, struct nrm_bytes) == MOST_PARKED) {
		struct nrm_bytes oldest = unpark(stack, 0);

		nrm_bytes_free(&oldest);
	}
	if (stack->frames.size && nrm_bytes_reserve(&stack->parked, sizeof(frames)))
		nrm_bytes_append(&stack->parked, &stack->frames, sizeof(frames));
	else
		nrm_bytes_free(&stack->frames);
	stack->frames = frames;
}

/* Frames whose slots the stack has shrunk past were left by a jump, as in longjmp(). */
static void call(struct nrm_call_stack *stack, struct nrm_code_place resumes, uint64_t slot)
{
	size_t up = 0;

	while (slot && up < depth_of(&stack->frames)) {
		uint64_t other = frame_at(&stack->frames, up)->slot;

		if (!other) {
			up++;
		} else if (slot - other < FAR) {
			pop(stack, up + 1);
			up = 0;
		} else {
			/* A signal's handler may have a stack of its own. */
			if (other - slot >= FAR && !up)
				switch_to(stack, (struct nrm_bytes){ 0 });
			break;
		}
	}
	nrm_call_stack_push(stack, (struct nrm_open_call){ resumes, slot, false });
}

static bool ends(const struct nrm_open_call *frame, struct nrm_code_place to, uint64_t slot)
{
	if (slot && frame->slot)
		return slot == frame->slot;
	return !frame->is_signal && frame->resumes.address == to.address &&
	       frame->resumes.home == to.home;
}

static void leave(struct nrm_call_stack *stack, struct nrm_code_place to, uint64_t slot)
{
	const struct nrm_bytes *parked = NRM_ITEMS(stack->parked, struct nrm_bytes);
	size_t depth = depth_of(&stack->frames);

	for (size_t up = 0; up < depth && up < SEARCHED_FRAMES; up++) {
		if (ends(frame_at(&stack->frames, up), to, slot)) {
			pop(stack, up + 1);
			return;
		}
	}
	/* A handler returns to the code that ends the signal. */
	if (depth && frame_at(&stack->frames, 0)->is_signal)
		return;
	for (size_t i = NRM_ITEM_COUNT(stack->parked, struct nrm_bytes); slot && i--;) {
		if (frame_at(&parked[i], 0)->slot == slot) {
			switch_to(stack, unpark(stack, i));
			pop(stack, 1);
			return;
		}
	}
	switch_to(stack, (struct nrm_bytes){ 0 });
}

void nrm_call_stack_follow(struct nrm_call_stack *stack, const struct nrm_transfer *transfer,
			   struct nrm_code_place to, uint64_t slot)
{
	bool falls_through = to.address == transfer->end.address && to.home == transfer->end.home;

	if (falls_through && (transfer->is_call || transfer->conditional))
		return;
	if (transfer->is_call)
		call(stack, transfer->end, slot);
	else
		leave(stack, to, slot);
}

void nrm_call_stack_run(struct nrm_call_stack *stack, const struct nrm_block_calls *block,
			const uint8_t *values)
{
	if (block->in_kernel)
		return;
	if (stack->pending)
		nrm_call_stack_follow(stack, stack->pending, block->start, stack->pending_slot);
	stack->pending = NULL;
	stack->home = block->start.home;
	for (unsigned int i = 0; i < block->count; i++) {
		const struct nrm_transfer *transfer = &block->transfers[i];
		uint64_t slot = 0;

		if (transfer->slot.size) {
			memcpy(&slot, values + 8 * transfer->slot.base, sizeof(slot));
			slot += transfer->slot.displacement;
		}
		if (transfer->insn + 1 < block->insn_count) {
			nrm_call_stack_follow(
				stack, transfer,
				(struct nrm_code_place){ transfer->next, stack->home }, slot);
		} else {
			stack->pending = transfer;
			stack->pending_slot = slot;
		}
	}
}

void nrm_call_stack_settle(struct nrm_call_stack *stack)
{
	const struct nrm_transfer *transfer = stack->pending;

	stack->pending = NULL;
	if (!transfer || transfer->conditional)
		return;
	if (transfer->is_call) {
		call(stack, transfer->end, stack->pending_slot);
	} else if (stack->frames.size) {
		struct nrm_code_place to = frame_at(&stack->frames, 0)->resumes;

		stack->home = to.home;
		leave(stack, to, stack->pending_slot);
	}
}

static void end_signal(struct nrm_call_stack *stack)
{
	for (size_t up = 0; up < depth_of(&stack->frames); up++) {
		if (frame_at(&stack->frames, up)->is_signal) {
			pop(stack, up + 1);
			return;
		}
	}
}

/* Whether the thread goes on after the gap where it was before. */
static bool is_detour(uint64_t reason)
{
	return reason == NRM_GAP_KERNEL_ENTRY || reason == NRM_GAP_UNSTEPPABLE ||
	       reason == NRM_GAP_PREEMPTED || reason == NRM_GAP_DATA_ADDRESS;
}

void nrm_call_stack_event(struct nrm_call_stack *stack, const struct nrm_event *event)
{
	if (event->kind == NRM_EVENT_GAP && !is_detour(event->gap.reason))
		nrm_call_stack_clear(stack);
	if (event->kind != NRM_EVENT_TRANSITION)
		return;
	if (event->transition.what == NRM_TRANSITION_SIGNAL) {
		nrm_call_stack_settle(stack);
		nrm_call_stack_push(stack,
				    (struct nrm_open_call){
					    { event->transition.address, stack->home }, 0, true });
	} else if (event->transition.what == NRM_TRANSITION_SIGNAL_RETURN) {
		stack->pending = NULL;
		end_signal(stack);
	}
}

size_t nrm_call_stack_depth(const struct nrm_call_stack *stack)
{
	size_t depth = depth_of(&stack->frames);

	return depth < NRM_MAX_STACK_DEPTH ? depth : NRM_MAX_STACK_DEPTH;
}

struct nrm_event nrm_call_stack_frame(const struct nrm_call_stack *stack, size_t depth)
{
	size_t count =
		depth < OUTERMOST_FRAMES ? depth_of(&stack->frames) : nrm_call_stack_depth(stack);
	const struct nrm_open_call *frame = frame_at(&stack->frames, count - 1 - depth);

	return (struct nrm_event){
		.kind = NRM_EVENT_OUTER_FRAME,
		.outer = { depth, frame->resumes.address, frame->slot ? frame->slot + 8 : 0,
			   frame->resumes.home, frame->is_signal ? 0 : NRM_FRAME_RETURN },
	};
}

void nrm_call_stack_clear(struct nrm_call_stack *stack)
{
	for (size_t i = 0; i < NRM_ITEM_COUNT(stack->parked, struct nrm_bytes); i++)
		nrm_bytes_free(&NRM_ITEMS(stack->parked, struct nrm_bytes)[i]);
	nrm_bytes_free(&stack->parked);
	nrm_bytes_free(&stack->frames);
	*stack = (struct nrm_call_stack){ 0 };
}
