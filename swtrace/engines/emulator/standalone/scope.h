/* SPDX-License-Identifier: MIT */
/* Whether a thread is within a call of --function. */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_SCOPE_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_SCOPE_H

#include "swtrace/engines/emulator/standalone/callers.h"

enum scope_state {
	SCOPE_OUTSIDE,
	SCOPE_CALL,
	SCOPE_ALL, /* There is no --function, or the thread was started within a call. */
};

struct scope {
	enum scope_state state;
	unsigned int handler_depth; /* Of signal handlers, which may have another stack. */
	uint64_t entry_stack, previous_end, helper_return;
	uint64_t stack_end; /* Beyond it lie other stacks, such as those of coroutines. */
};

/* Within a call it must see each user block. True when a call ends here; another may begin. */
bool scope_follow(struct scope *scope, const struct block *block, const struct callers *callers);

#endif
