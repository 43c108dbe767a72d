/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/unwind.h"

#include <string.h>

#include "swtrace/system/proc.h"
#include "swtrace/engines/sampler/sites.h"

#define MOST_KERNEL_FRAMES 256
#define MOST_USER_FRAMES (NRM_MAX_STACK_DEPTH - MOST_KERNEL_FRAMES)
#define LIVE_WINDOW (32 << 10)
#define LARGEST_CHAINED_FRAME (1 << 20)
/* How far past its prologue's size a frame that grows, as with alloca(), is searched. */
#define LARGEST_SEARCHED_FRAME 8192

enum step_result {
	STEP_TAKEN,
	STEP_OUTERMOST,
	STEP_FAILED
};

struct unwinder {
	struct sites *sites;
	GHashTable *frames;
	/* The rest describes the stack that is being unwound. */
	const struct record *record;
	bool may_read_live;
	bool left_copy;
	uint64_t live_start;
	size_t live_size;
	uint8_t live[LIVE_WINDOW];
	struct site *path[MOST_USER_FRAMES];
};

struct unwinder *unwinder_new(struct images *images, GHashTable *frames)
{
	struct unwinder *unwinder = g_new0(struct unwinder, 1);

	unwinder->sites = sites_new(images);
	unwinder->frames = frames;
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	sites_free(unwinder->sites);
	g_free(unwinder);
}

static bool read_from(const uint8_t *bytes, uint64_t start, size_t size, uint64_t address,
		      uint64_t *ret)
{
	if (size < sizeof(*ret) || address - start > size - sizeof(*ret))
		return false;
	memcpy(ret, bytes + (address - start), sizeof(*ret));
	return true;
}

static bool read_copy(void *context, uint64_t address, uint64_t *ret)
{
	const struct snapshot *snapshot = ((struct unwinder *)context)->record->snapshot;

	return read_from(snapshot->stack, snapshot->registers.value[sampler_arch.stack_slot],
			 snapshot->stack_size, address, ret);
}

static bool read_word(void *context, uint64_t address, uint64_t *ret)
{
	struct unwinder *unwinder = context;

	if (read_copy(context, address, ret))
		return true;
	unwinder->left_copy = true;
	if (read_from(unwinder->live, unwinder->live_start, unwinder->live_size, address, ret))
		return true;
	if (!unwinder->may_read_live)
		return false;
	/* A frame's saved registers are read in no order, so start at the page's beginning. */
	unwinder->live_start = address & ~0xfffULL;
	unwinder->live_size = proc_memory(unwinder->record->tid, unwinder->live_start,
					  unwinder->live, sizeof(unwinder->live));
	return read_from(unwinder->live, unwinder->live_start, unwinder->live_size, address, ret);
}

static enum call_match match_return(struct unwinder *unwinder, uint64_t address,
				    const struct site *callee)
{
	return sites_match_call(unwinder->sites,
				sites_get(unwinder->sites, unwinder->record->pid, address, true),
				callee);
}

/* For code that has not touched the stack: a stub, a leaf or a function's first instruction. */
static bool return_at_once(struct unwinder *unwinder, const struct site *site,
			   struct registers *registers)
{
	uint64_t stack = registers->value[sampler_arch.stack_slot];
	uint64_t address = registers->value[sampler_arch.return_slot];

	if (site->is_return)
		return false;
	if (sampler_arch.call_pushes ? !read_copy(unwinder, stack, &address)
				     : !register_known(registers, sampler_arch.return_slot))
		return false;
	if (match_return(unwinder, address, site) == CALL_IMPOSSIBLE)
		return false;
	registers->pc = address;
	registers->known &= ~(1ULL << sampler_arch.return_slot);
	register_set(registers, sampler_arch.stack_slot,
		     stack + (sampler_arch.call_pushes ? 8 : 0));
	return true;
}

static bool follow_chain(struct unwinder *unwinder, struct registers *registers)
{
	uint64_t distance = registers->value[sampler_arch.chain_slot] -
			    registers->value[sampler_arch.stack_slot];

	return register_known(registers, sampler_arch.chain_slot) && distance % 8 == 0 &&
	       distance < LARGEST_CHAINED_FRAME &&
	       arch_follow_chain(registers, read_word, unwinder);
}

/*
 * Of a blocked thread an ordinary user learns only the stack pointer. A frame pointer is then
 * found by looking for the return address, from where the function's prologue says it can be.
 */
static bool find_base_register(struct unwinder *unwinder, struct site *site,
			       struct registers *registers)
{
	uint64_t first =
		registers->value[sampler_arch.stack_slot] + sites_frame_size(unwinder->sites, site);
	unsigned int slot;
	uint64_t address;
	int64_t offset;

	if (!rules_base(site->rules, &slot, &offset) || !sampler_arch.call_pushes)
		return false;
	for (uint64_t at = first;
	     at < first + LARGEST_SEARCHED_FRAME && read_word(unwinder, at, &address); at += 8) {
		if (match_return(unwinder, address, site) != CALL_IMPOSSIBLE) {
			register_set(registers, slot, at + 8 - offset);
			return true;
		}
	}
	return false;
}

static enum step_result step_by_rules(struct unwinder *unwinder, struct site *site,
				      struct registers *registers)
{
	enum rules_result result = rules_apply(site->rules, registers, read_word, unwinder);

	if (result == RULES_NEED_REGISTER && find_base_register(unwinder, site, registers))
		result = rules_apply(site->rules, registers, read_word, unwinder);
	else if (result == RULES_NEED_REGISTER && follow_chain(unwinder, registers))
		return STEP_TAKEN;
	if (result == RULES_OUTERMOST || (result == RULES_APPLIED && !registers->pc))
		return STEP_OUTERMOST;
	return result == RULES_APPLIED ? STEP_TAKEN : STEP_FAILED;
}

static enum step_result step(struct unwinder *unwinder, struct site *site,
			     struct registers *registers)
{
	if (site->outermost)
		return STEP_OUTERMOST;
	if (site->rules)
		return step_by_rules(unwinder, site, registers);
	if (return_at_once(unwinder, site, registers) || follow_chain(unwinder, registers))
		return STEP_TAKEN;
	return STEP_FAILED;
}

/* Fills unwinder->path from the innermost frame outward, and returns its length. */
static size_t walk(struct unwinder *unwinder, struct site *site, enum nrm_stack_end *end)
{
	struct registers registers = unwinder->record->snapshot->registers;
	size_t depth = 0, copied = 0;

	for (*end = NRM_STACK_CUT_DEPTH; depth < MOST_USER_FRAMES;) {
		uint64_t stack = registers.value[sampler_arch.stack_slot];
		bool signal = site->rules && rules_are_for_signal(site->rules);
		struct site *caller = NULL;
		enum step_result result;

		unwinder->path[depth++] = site;
		if (!unwinder->left_copy)
			copied = depth;
		result = step(unwinder, site, &registers);
		if (result == STEP_OUTERMOST) {
			*end = NRM_STACK_WHOLE;
			break;
		}
		/* Only a signal handler can have a stack of its own. */
		if (result == STEP_TAKEN &&
		    (signal || registers.value[sampler_arch.stack_slot] >= stack + site->is_return))
			caller = sites_get(unwinder->sites, unwinder->record->pid, registers.pc,
					   !signal);
		if (!caller ||
		    (unwinder->left_copy && !signal &&
		     sites_match_call(unwinder->sites, caller, site) == CALL_IMPOSSIBLE)) {
			*end = unwinder->left_copy && (site->rules ||
						       unwinder->record->snapshot->stack_filled)
				       ? NRM_STACK_CUT_COPY
				       : NRM_STACK_CUT_UNWIND;
			return copied;
		}
		site = caller;
	}
	return depth;
}

static struct frame *push_site(struct unwinder *unwinder, struct frame *caller,
			       const struct site *site)
{
	/* A signal handler returns to the first byte of the code that restores the thread. */
	bool after_call = site->is_return && !site->outermost &&
			  !(site->rules && rules_are_for_signal(site->rules));

	return frames_push(unwinder->frames, caller, site->place, after_call ? NRM_FRAME_RETURN : 0,
			   site->address);
}

static void unwind_user(struct unwinder *unwinder, struct unwound *result)
{
	const struct snapshot *snapshot = unwinder->record->snapshot;
	struct site *site =
		sites_get(unwinder->sites, unwinder->record->pid, snapshot->registers.pc, false);
	size_t depth = 1;

	result->stack.end = NRM_STACK_CUT_UNWIND;
	result->last_address = snapshot->registers.pc;
	result->unmapped = !site;
	if (!site) {
		if (!snapshot->kernel_depth)
			result->stack.frame =
				frames_push(unwinder->frames, NULL, 0, 0, snapshot->registers.pc);
		return;
	}
	unwinder->path[0] = site;
	if (!snapshot->foreign)
		depth = walk(unwinder, site, &result->stack.end);
	result->last_address = unwinder->path[depth - 1]->address;
	while (depth--)
		result->stack.frame =
			push_site(unwinder, result->stack.frame, unwinder->path[depth]);
}

struct unwound unwind(struct unwinder *unwinder, const struct record *record, bool recent)
{
	const struct snapshot *snapshot = record->snapshot;
	struct unwound result = { .stack.end = NRM_STACK_WHOLE };

	unwinder->record = record;
	unwinder->may_read_live = recent;
	unwinder->left_copy = false;
	unwinder->live_size = 0;
	if (snapshot->registers.known && snapshot->registers.pc)
		unwind_user(unwinder, &result);
	result.left_copy = unwinder->left_copy;
	for (size_t i = MIN(snapshot->kernel_depth, MOST_KERNEL_FRAMES); i--;)
		result.stack.frame = frames_push(unwinder->frames, result.stack.frame, 0,
						 NRM_FRAME_KERNEL | (i ? NRM_FRAME_RETURN : 0),
						 snapshot->kernel[i]);
	if (!result.stack.frame)
		result.stack.end = NRM_STACK_MISSING;
	return result;
}
