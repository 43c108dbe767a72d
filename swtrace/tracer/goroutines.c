/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/goroutines.h"

#include "swtrace/tracer/thread.h"

/* Its symbol's name differs between the ELF table and Go's own. */
#define SWITCH_NAMES "runtime.gogo\nruntime.gogo.abi0"
/* Its one argument lies within this many words of the stack pointer, on every processor. */
#define ARGUMENT_WORDS 5

/* The starts of the runtime's g and gobuf. */
struct go_stack {
	uint64_t low;
	uint64_t high;
};

struct go_context {
	uint64_t sp;
	uint64_t pc;
	uint64_t goroutine;
};

struct open_call {
	uint64_t depth; /* Of its frame, from the stack's high end. */
	uint64_t return_address;
};

uint64_t goroutines_find_switch(const struct space *space)
{
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(uint64_t));

	images_find_function(space->tracer->images, space->images_key, SWITCH_NAMES, found);
	return found->len ? g_array_index(found, uint64_t, 0) : 0;
}

static bool runs_at(const struct space *space, uint64_t goroutine, uint64_t sp,
		    struct go_stack *ret)
{
	return space_read(space, goroutine, ret, sizeof(*ret)) && ret->low && ret->low <= sp &&
	       sp <= ret->high && ret->high - ret->low <= UINT32_MAX;
}

/* Compiled Go keeps its goroutine in a register, which shows by the stack that it names. */
void goroutine_call_began(struct thread *thread)
{
	struct function_state *call = &thread->function;
	struct space *space = thread->space;
	struct go_stack stack;

	call->goroutine = 0;
	for (size_t i = 0; space->goroutine_switch && i < G_N_ELEMENTS(thread->cpu.raw); i++) {
		uint64_t candidate = thread->cpu.raw[i];
		struct open_call open;

		if (!runs_at(space, candidate, call->frame_sp, &stack) ||
		    (candidate >= stack.low && candidate <= stack.high))
			continue;
		open = (struct open_call){ stack.high - call->frame_sp, call->frame_return };
		call->goroutine = candidate;
		call->stack_end = stack.high;
		g_hash_table_insert(space->open_calls, GSIZE_TO_POINTER(candidate),
				    g_memdup2(&open, sizeof(open)));
		return;
	}
}

void goroutine_call_ended(struct thread *thread)
{
	g_hash_table_remove(thread->space->open_calls,
			    GSIZE_TO_POINTER(thread->function.goroutine));
}

static bool read_next_context(const struct thread *thread, struct go_context *context,
			      struct go_stack *stack)
{
	uint64_t words[ARGUMENT_WORDS];

	if (!space_read(thread->space, thread->cpu.sp, words, sizeof(words)))
		return false;
	for (size_t i = 1; i < G_N_ELEMENTS(words); i++)
		if (space_read(thread->space, words[i], context, sizeof(*context)) &&
		    runs_at(thread->space, context->goroutine, context->sp, stack))
			return true;
	return false;
}

bool goroutine_resumes_call(struct thread *thread)
{
	GHashTable *open_calls = thread->space->open_calls;
	struct function_state *call = &thread->function;
	const struct open_call *open;
	struct go_context context;
	struct go_stack stack;

	if (!read_next_context(thread, &context, &stack))
		return false;
	open = g_hash_table_lookup(open_calls, GSIZE_TO_POINTER(context.goroutine));
	if (!open)
		return false;
	/* It has recovered from a panic further out, or has ended and been used again. */
	if (context.sp > stack.high - open->depth) {
		g_hash_table_remove(open_calls, GSIZE_TO_POINTER(context.goroutine));
		return false;
	}
	call->goroutine = context.goroutine;
	call->frame_sp = stack.high - open->depth;
	call->frame_return = open->return_address;
	call->stack_end = stack.high;
	return true;
}
