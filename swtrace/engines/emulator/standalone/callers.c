/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/standalone/callers.h"

#include "swtrace/engines/emulator/standalone/record.h"

void callers_arrive(struct callers *callers, uint64_t next, bool faulted, uint64_t stack_pointer)
{
	const struct block *block = callers->pending;
	uint64_t slot = 0;

	callers->pending = NULL;
	/* A recursive function may return to the start of the very block that returns. */
	if (!block || (next >= block->address + !faulted && next < block->end))
		return;

	const struct nrm_transfer transfer = {
		.end.address = block->end,
		.is_call = block_last(block)->flow != NRM_FLOW_RETURN,
		.conditional = true,
	};

	/* With a link register nothing lies there, but it tells frames and stacks apart as well. */
	if (stack_pointer)
		slot = stack_pointer -
		       (transfer.is_call && !isa->has_link_register ? 0 : sizeof(slot));
	nrm_call_stack_follow(&callers->stack, &transfer, (struct nrm_code_place){ next }, slot);
}

void callers_signal(struct callers *callers, enum nrm_transition_kind what, uint64_t address)
{
	nrm_call_stack_event(&callers->stack,
			     &(struct nrm_event){ .kind = NRM_EVENT_TRANSITION,
						  .transition = { what, 0, address } });
}

uint64_t callers_outermost(const struct callers *callers)
{
	uint64_t found = 0;

	for (size_t depth = 0; !found && depth < nrm_call_stack_depth(&callers->stack); depth++)
		found = nrm_call_stack_frame(&callers->stack, depth).outer.stack_pointer;
	return found;
}

void callers_copy(struct callers *to, const struct callers *from)
{
	nrm_bytes_append(&to->stack.frames, from->stack.frames.data, from->stack.frames.size);
}

void callers_forget(struct callers *callers)
{
	nrm_call_stack_clear(&callers->stack);
	callers->pending = NULL;
}

void callers_record(const struct callers *callers, callers_locate_fn *locate, void *context)
{
	for (size_t depth = 0; depth < nrm_call_stack_depth(&callers->stack); depth++) {
		struct nrm_event event = nrm_call_stack_frame(&callers->stack, depth);
		const struct code_region *region =
			locate(context, event.outer.return_address -
						!!(event.outer.flags & NRM_FRAME_RETURN));

		event.outer.mapping = region ? region->id : 0;
		if (!record_event(NRM_EVENT_OUTER_FRAME, event.numbers, ""))
			return;
	}
}
