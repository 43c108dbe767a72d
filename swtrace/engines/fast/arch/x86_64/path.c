/* SPDX-License-Identifier: MIT */
/*
 * Chooses the path that a fragment takes: past conditional branches, through direct jumps and
 * calls, and several times round a short loop. Longer records mean fewer for the collector to code.
 */
#include <linux/rseq.h>
#include <string.h>
#include <sys/mman.h>

#include "swtrace/engines/fast/arch/x86_64/cache.h"

/* After this many instructions a path ends at its next branch. */
#define ENOUGH_INSNS 24
#define ENOUGH_UNTIL_HOT 6
#define WINDOW_BYTES 256
#define MAX_SEQUENCE_BYTES 4096
#define ANNOUNCER_BYTES 32

struct reader {
	struct cache *cache;
	struct image_region region;
	unsigned int enough;
	uint64_t start;
	size_t size;
	uint8_t bytes[WINDOW_BYTES];
};

void path_start(struct cache *cache, enum flavour flavour)
{
	plan_start(&cache->plan,
		   flavour == FLAVOUR_RECORD && !cache->space->tracer->options->no_data);
}

static bool in_region(const struct reader *reader, uint64_t address)
{
	return address >= reader->region.start && address < reader->region.end;
}

static size_t read_code(struct reader *reader, uint64_t pc, const uint8_t **ret)
{
	uint64_t wanted = MIN(pc + NRM_MAX_INSN_BYTES, reader->region.end);

	if (pc < reader->start || wanted > reader->start + reader->size) {
		reader->start = pc;
		reader->size = space_read_code(reader->cache->space, pc, reader->bytes,
					       MIN(WINDOW_BYTES, reader->region.end - pc));
	}
	*ret = reader->bytes + (pc - reader->start);
	return MIN(reader->start + reader->size - pc, NRM_MAX_INSN_BYTES);
}

static bool page_is_unsteady(const struct cache *cache, uint64_t pc)
{
	return g_hash_table_size(cache->unsteady_pages) &&
	       (g_hash_table_contains(cache->unsteady_pages,
				      GSIZE_TO_POINTER(pc >> PAGE_SHIFT_4K)) ||
		g_hash_table_contains(
			cache->unsteady_pages,
			GSIZE_TO_POINTER((pc + NRM_MAX_INSN_BYTES) >> PAGE_SHIFT_4K)));
}

/* Whether the code can change with no system call that the tracer sees. */
static bool may_change(const struct cache *cache, const struct image_region *region, uint64_t pc)
{
	bool calls_unseen = cache->space->tracer->options->function;

	return space_region_is_open(region) || (calls_unseen && !region->inode) ||
	       page_is_unsteady(cache, pc);
}

/* The constant that an instruction puts somewhere, or 0. */
static uint64_t named_address(const struct planned *step, const struct nrm_insn *insn)
{
	const ZydisDecodedOperand *source = &step->decoded.operands[1];

	if (step->decoded.insn.mnemonic == ZYDIS_MNEMONIC_LEA &&
	    source->mem.base == ZYDIS_REGISTER_RIP)
		return insn->address + insn->length + source->mem.disp.value;
	if (step->decoded.insn.mnemonic == ZYDIS_MNEMONIC_MOV &&
	    source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return source->imm.value.u;
	return 0;
}

/*
 * The kernel protects a restartable sequence only at its own address. A program has to name the
 * sequence's descriptor before it can announce it, and the stores near its start are then stepped.
 */
static bool finds_sequence(struct reader *reader, uint64_t address)
{
	struct cache *cache = reader->cache;
	struct rseq_cs section;

	if (address < 0x10000 || address % _Alignof(struct rseq_cs) ||
	    !space_read(cache->space, address, &section, sizeof(section)) || section.version ||
	    !in_region(reader, section.start_ip) || !in_region(reader, section.abort_ip) ||
	    section.post_commit_offset - 1 >= MAX_SEQUENCE_BYTES ||
	    g_hash_table_contains(cache->announcers, GSIZE_TO_POINTER(section.start_ip)))
		return false;
	for (uint64_t at = section.start_ip - ANNOUNCER_BYTES;
	     at < section.start_ip + MIN(section.post_commit_offset, ANNOUNCER_BYTES); at++)
		g_hash_table_add(cache->announcers, GSIZE_TO_POINTER(at));
	cache_invalidate(cache, section.start_ip - ANNOUNCER_BYTES, section.start_ip + 1, false);
	return true;
}

static bool may_announce(const struct cache *cache, const uint8_t *bytes, size_t size, uint64_t pc)
{
	struct x86_decoded decoded;

	return g_hash_table_contains(cache->announcers, GSIZE_TO_POINTER(pc)) &&
	       x86_decode(bytes, size, &decoded) && decoded.insn.mnemonic == ZYDIS_MNEMONIC_MOV &&
	       decoded.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;
}

bool path_contains(const struct plan *plan, uint64_t address)
{
	for (unsigned int i = 0; i < plan->count; i++)
		if (plan->insns[i].address == address)
			return true;
	return false;
}

/* Whether to go on after a branch. `lap` is the length of the loop, once the path has closed one.
 */
static bool follows_branch(struct plan *plan, bool verifies, unsigned int enough, unsigned int *lap)
{
	struct planned *step = &plan->steps[plan->count - 1];
	uint64_t address = plan->insns[plan->count - 1].address;
	bool conditional = step->action == ACTION_BRANCH || step->action == ACTION_LOOP;

	if (action_is_indirect(step->action) || (verifies && !conditional))
		return false;
	if (step->target == plan->insns[0].address && !verifies && step->action != ACTION_LOOP) {
		*lap = *lap ? *lap : plan->count;
		step->taken = conditional && plan->count + *lap <= enough;
		return plan->count + *lap <= enough;
	}
	if (plan->count >= enough)
		return false;
	if (conditional)
		return step->target > address || !path_contains(plan, step->target);
	return *lap || !path_contains(plan, step->target);
}

enum outcome {
	PATH_DONE,
	PATH_AGAIN
};

static enum outcome walk(struct reader *reader, uint64_t pc, bool verifies, bool on_stack)
{
	struct cache *cache = reader->cache;
	struct plan *plan = &cache->plan;
	unsigned int lap = 0;

	while (in_region(reader, pc) && (verifies || !page_is_unsteady(cache, pc))) {
		const struct planned *step = &plan->steps[plan->count];
		const uint8_t *bytes;
		size_t size = read_code(reader, pc, &bytes);

		if (may_announce(cache, bytes, size, pc) || !plan_append(plan, bytes, size, pc))
			break;
		if (finds_sequence(reader, named_address(step, &plan->insns[plan->count - 1])))
			return PATH_AGAIN;
		/* A store may change the very next instruction. */
		if (verifies && (step->stores || on_stack))
			break;
		if (step->action != ACTION_COPY &&
		    !follows_branch(plan, verifies, reader->enough, &lap))
			break;
		pc = plan_next(plan, plan->count - 1);
	}
	return PATH_DONE;
}

bool path_choose(struct cache *cache, const struct request *request, uint64_t pc, bool *verifies)
{
	struct reader reader = { .cache = cache };

	if (!space_region(cache->space, pc, &reader.region) ||
	    !(reader.region.protection & PROT_EXEC))
		return false;
	*verifies = may_change(cache, &reader.region, pc);
	if (*verifies && !(reader.region.protection & (PROT_READ | PROT_WRITE)))
		return false;
	reader.enough =
		*verifies || request->flavour == FLAVOUR_COUNT ? ENOUGH_INSNS : ENOUGH_UNTIL_HOT;
	do
		path_start(cache, request->flavour);
	while (walk(&reader, pc, *verifies, in_region(&reader, request->sp)) == PATH_AGAIN);
	return cache->plan.count > 0;
}

bool path_append(struct plan *plan, const struct fragment *fragment, unsigned int count)
{
	const uint8_t *bytes = fragment->bytes, *end = bytes + fragment->size;
	uint64_t pc = fragment->node->pc;

	for (unsigned int i = 0; i < count; i++) {
		struct planned *step = &plan->steps[plan->count];

		if (!plan_append(plan, bytes, end - bytes, pc))
			return false;
		bytes += step->decoded.insn.length;
		step->taken = fragment->taken >> i & 1;
		if (step->taken && action_is_indirect(step->action)) {
			memcpy(&step->target, bytes, sizeof(step->target));
			bytes += sizeof(step->target);
		}
		pc = plan_next(plan, plan->count - 1);
	}
	return true;
}
