/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/standalone/scope.h"

#include <glib.h>

#include "common/stacks.h"

/*
 * A call ends in a frame further up. With a link register it also ends with a jump through that
 * into its caller's frame, as by a return, longjmp or an exception. Helpers that it calls before it
 * has a frame of its own return in the same way, so their return address is kept.
 */
static bool call_has_ended(struct scope *scope, const struct block *block, uint64_t stack_pointer)
{
	uint64_t link;

	/* A return, even if a signal handler was left by longjmp and so still seems to run. */
	if (!isa->has_link_register && stack_pointer == scope->entry_stack + sizeof(link))
		return true;
	if (stack_pointer != scope->entry_stack || !isa->has_link_register)
		return stack_pointer > scope->entry_stack && stack_pointer < scope->stack_end &&
		       !scope->handler_depth;
	link = api_register(REGISTER_LINK);
	if (link == scope->previous_end)
		scope->helper_return = link;
	return block->address == link && link != scope->helper_return;
}

bool scope_follow(struct scope *scope, const struct block *block, const struct callers *callers)
{
	uint64_t stack_pointer;
	bool ended;

	if (scope->state == SCOPE_ALL)
		return false;
	stack_pointer = api_register(isa->stack_pointer);
	ended = scope->state == SCOPE_CALL && call_has_ended(scope, block, stack_pointer);
	if (ended)
		scope->state = SCOPE_OUTSIDE;
	if (scope->state == SCOPE_OUTSIDE && (block->roles & BLOCK_ENTRY))
		*scope = (struct scope){ .state = SCOPE_CALL,
					 .entry_stack = stack_pointer,
					 .stack_end =
						 MAX(callers_outermost(callers), stack_pointer) +
						 LEAST_STACK_BYTES };
	scope->previous_end = block->end;
	return ended;
}
