/* SPDX-License-Identifier: MIT */
#include "symbols/unwind/unwind.h"

#include <string.h>

#define LIVE_WINDOW (64 << 10)
#define LARGEST_CHAINED_FRAME (1 << 20)
/* How far past its prologue's size a frame that grows, as with alloca(), is searched. */
#define LARGEST_SEARCHED_FRAME 8192
/* That of the function which calls main() or a thread's, and which never returns. */
#define LARGEST_FIRST_FRAME 256

enum step_result {
	STEP_TAKEN,
	STEP_OUTERMOST,
	STEP_FAILED
};

struct unwinder {
	struct sites *sites;
	/* The rest describes the stack that is being unwound. */
	const struct thread_stack *stack;
	locate_code_fn *locate;
	void *context;
	bool left_copy;
	uint64_t live_start;
	size_t live_size;
	uint8_t live[LIVE_WINDOW];
	struct unwound_frame frames[MOST_USER_FRAMES];
};

struct unwinder *unwinder_new(void)
{
	struct unwinder *unwinder = g_new0(struct unwinder, 1);

	unwinder->sites = sites_new();
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (unwinder)
		sites_free(unwinder->sites);
	g_free(unwinder);
}

static uint64_t stack_pointer(const struct registers *registers)
{
	return registers->value[unwind_arch.stack_slot];
}

static bool read_from(const uint8_t *bytes, uint64_t start, size_t size, uint64_t address,
		      uint64_t *ret)
{
	if (size < sizeof(*ret) || address - start > size - sizeof(*ret))
		return false;
	memcpy(ret, bytes + (address - start), sizeof(*ret));
	return true;
}

static bool read_live(struct unwinder *unwinder, uint64_t address, uint64_t *ret)
{
	const struct thread_stack *stack = unwinder->stack;
	uint64_t copy_end = stack_pointer(stack->registers) + stack->copy_size;
	/*
	 * The kernel's copy ends at a page that the program has not touched. Reading from there
	 * brings the zero page in, so that this sample is the last one to be cut short by it.
	 */
	bool crosses_hole = stack->age != STACK_STOPPED && !stack->copy_filled &&
			    address - copy_end < LIVE_WINDOW - sizeof(*ret);

	if (read_from(unwinder->live, unwinder->live_start, unwinder->live_size, address, ret))
		return true;
	if (stack->age == STACK_STALE && !crosses_hole)
		return false;
	/* A frame's saved registers are read in no order, so start at the page's beginning. */
	unwinder->live_start = crosses_hole ? copy_end : address & ~0xfffULL;
	unwinder->live_size =
		stack->read(stack->context, unwinder->live_start, unwinder->live,
			    stack->age == STACK_STOPPED ? 8192 : sizeof(unwinder->live));
	return read_from(unwinder->live, unwinder->live_start, unwinder->live_size, address, ret);
}

/* Only what is sure to be as it was. */
static bool read_exact(void *context, uint64_t address, uint64_t *ret)
{
	struct unwinder *unwinder = context;
	const struct thread_stack *stack = unwinder->stack;

	return read_from(stack->copy, stack_pointer(stack->registers), stack->copy_size, address,
			 ret) ||
	       (stack->age == STACK_STOPPED && read_live(unwinder, address, ret));
}

static bool read_word(void *context, uint64_t address, uint64_t *ret)
{
	struct unwinder *unwinder = context;

	if (read_exact(context, address, ret))
		return true;
	unwinder->left_copy = unwinder->stack->age != STACK_STOPPED;
	return unwinder->left_copy && read_live(unwinder, address, ret);
}

/* False when there is no code at the address. */
static bool find_site(struct unwinder *unwinder, uint64_t address, bool is_return,
		      struct placed_site *ret)
{
	address &= ~unwind_arch.signature_bits;
	*ret = (struct placed_site){ .read = unwinder->stack->read,
				     .context = unwinder->stack->context };
	if (!unwinder->locate(unwinder->context, address - is_return, &ret->place))
		return false;
	ret->site = sites_get(unwinder->sites, &ret->place, address, is_return);
	return true;
}

/* Whether a word that was only guessed to be the callee's return address is seen to be one. */
static bool is_return_from(struct unwinder *unwinder, uint64_t address,
			   const struct placed_site *callee)
{
	struct placed_site caller;

	return find_site(unwinder, address, true, &caller) &&
	       site_match_call(&caller, callee) >= CALL_POSSIBLE;
}

static void return_to(struct registers *registers, uint64_t address, uint64_t stack)
{
	registers->pc = address;
	registers->known &= ~(1ULL << unwind_arch.return_slot);
	register_set(registers, unwind_arch.stack_slot, stack);
}

/* For code that has not touched the stack: a stub, a leaf or a function's first instruction. */
static bool return_at_once(struct unwinder *unwinder, const struct placed_site *at,
			   struct registers *registers)
{
	uint64_t stack = stack_pointer(registers);
	uint64_t address = registers->value[unwind_arch.return_slot];

	if (at->site->is_return ||
	    (unwind_arch.call_pushes ? !read_exact(unwinder, stack, &address)
				     : !register_known(registers, unwind_arch.return_slot)) ||
	    !is_return_from(unwinder, address, at))
		return false;
	return_to(registers, address, stack + (unwind_arch.call_pushes ? 8 : 0));
	return true;
}

/* Generated code may have changed since its rules were derived, so a miss derives them again. */
static bool return_as_code_would(struct unwinder *unwinder, const struct placed_site *at,
				 struct registers *registers)
{
	const struct rules *rules = site_derived_rules(at);
	struct registers caller = *registers;

	if (!rules || rules_apply(rules, &caller, read_word, unwinder) != RULES_APPLIED)
		return false;
	if (!is_return_from(unwinder, caller.pc, at)) {
		at->site->derived = at->place.image;
		return false;
	}
	*registers = caller;
	return true;
}

static bool follow_chain(struct unwinder *unwinder, struct registers *registers)
{
	uint64_t distance = registers->value[unwind_arch.chain_slot] - stack_pointer(registers);
	struct registers caller = *registers;
	struct placed_site site;

	if (!register_known(registers, unwind_arch.chain_slot) || distance % 8 ||
	    distance >= LARGEST_CHAINED_FRAME || !arch_follow_chain(&caller, read_word, unwinder) ||
	    !find_site(unwinder, caller.pc, true, &site))
		return false;
	*registers = caller;
	return true;
}

/* musl has no rules, and the first functions of its threads show no way back. */
static bool return_to_start(struct unwinder *unwinder, const struct placed_site *at,
			    struct registers *registers)
{
	uint64_t first = stack_pointer(registers), address;
	struct placed_site caller;

	for (uint64_t slot = first; at->site->is_return && slot < first + LARGEST_FIRST_FRAME &&
				    read_exact(unwinder, slot, &address);
	     slot += 8) {
		if (!find_site(unwinder, address, true, &caller) || !site_follows_call(&caller))
			continue;
		if (caller.site->outermost)
			return_to(registers, address, slot + 8);
		return caller.site->outermost;
	}
	return false;
}

/*
 * Of a blocked thread an ordinary user learns only the stack pointer. A frame pointer is then
 * found by looking for the return address, from where the function's prologue says it can be.
 */
static bool find_base_register(struct unwinder *unwinder, const struct placed_site *at,
			       struct registers *registers)
{
	uint64_t first = stack_pointer(registers) + site_frame_size(at), address;
	unsigned int slot;
	int64_t offset;

	if (!rules_base(at->site->rules, &slot, &offset) || !unwind_arch.call_pushes)
		return false;
	for (uint64_t word = first;
	     word < first + LARGEST_SEARCHED_FRAME && read_word(unwinder, word, &address);
	     word += 8) {
		if (is_return_from(unwinder, address, at)) {
			register_set(registers, slot, word + 8 - offset);
			return true;
		}
	}
	return false;
}

static enum step_result step_by_rules(struct unwinder *unwinder, const struct placed_site *at,
				      struct registers *registers)
{
	enum rules_result result = rules_apply(at->site->rules, registers, read_word, unwinder);

	if (result == RULES_NEED_REGISTER && find_base_register(unwinder, at, registers))
		result = rules_apply(at->site->rules, registers, read_word, unwinder);
	else if (result == RULES_NEED_REGISTER && follow_chain(unwinder, registers))
		return STEP_TAKEN;
	if (result == RULES_OUTERMOST || (result == RULES_APPLIED && !registers->pc))
		return STEP_OUTERMOST;
	return result == RULES_APPLIED ? STEP_TAKEN : STEP_FAILED;
}

static enum step_result step(struct unwinder *unwinder, const struct placed_site *at,
			     struct registers *registers)
{
	if (at->site->outermost)
		return STEP_OUTERMOST;
	if (at->site->rules)
		return step_by_rules(unwinder, at, registers);
	if (return_as_code_would(unwinder, at, registers) ||
	    return_at_once(unwinder, at, registers) || follow_chain(unwinder, registers) ||
	    return_to_start(unwinder, at, registers))
		return STEP_TAKEN;
	return STEP_FAILED;
}

static struct unwound_frame frame_at(const struct placed_site *at, uint64_t stack)
{
	/* A signal handler returns to the first byte of the code that restores the thread. */
	bool after_call = at->site->is_return && !at->site->outermost && !site_is_signal(at->site);

	return (struct unwound_frame){ at->site->address + at->place.bias, stack, at->place.number,
				       after_call ? NRM_FRAME_RETURN : 0 };
}

static void walk(struct unwinder *unwinder, struct placed_site at, struct unwound *result)
{
	struct registers registers = *unwinder->stack->registers;
	size_t sure = 0;

	for (result->end = NRM_STACK_CUT_DEPTH; result->depth < MOST_USER_FRAMES;) {
		uint64_t stack = stack_pointer(&registers);
		bool signal = site_is_signal(at.site);
		struct placed_site caller;
		enum step_result taken;

		unwinder->frames[result->depth++] = frame_at(&at, stack);
		if (!unwinder->left_copy)
			sure = result->depth;
		taken = step(unwinder, &at, &registers);
		if (taken == STEP_OUTERMOST) {
			result->end = NRM_STACK_WHOLE;
			return;
		}
		/* Only a signal handler can have a stack of its own. */
		if (taken == STEP_FAILED ||
		    (!signal && stack_pointer(&registers) < stack + at.site->is_return) ||
		    !find_site(unwinder, registers.pc, !signal, &caller) ||
		    (unwinder->left_copy && !signal &&
		     site_match_call(&caller, &at) == CALL_IMPOSSIBLE)) {
			result->end = unwinder->left_copy && (at.site->rules ||
							      unwinder->stack->copy_filled)
					      ? NRM_STACK_CUT_COPY
					      : NRM_STACK_CUT_UNWIND;
			result->depth = sure;
			return;
		}
		at = caller;
	}
}

struct unwound unwind(struct unwinder *unwinder, const struct thread_stack *stack,
		      locate_code_fn *locate, void *context)
{
	struct unwound result = { .frames = unwinder->frames, .end = NRM_STACK_CUT_UNWIND };
	struct placed_site at;

	unwinder->stack = stack;
	unwinder->locate = locate;
	unwinder->context = context;
	unwinder->left_copy = false;
	unwinder->live_size = 0;
	if (find_site(unwinder, stack->registers->pc, false, &at))
		walk(unwinder, at, &result);
	result.left_copy = unwinder->left_copy;
	return result;
}
