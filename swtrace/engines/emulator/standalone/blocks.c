/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/standalone/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "swtrace/engines/emulator/standalone/record.h"

#define BUCKETS (1 << 18)

/* By address. Blocks are kept for good, since the emulator translates the same code again. */
static struct block *buckets[BUCKETS];

/* The blocks of the last translation that were not known before. */
static struct block *newest[NRM_MAX_BLOCK_INSNS];
static unsigned int newest_count;

/* A run of instructions that may become a block. */
struct draft {
	uint64_t address, end, physical;
	const struct code_region *region;
	unsigned int count, values;
	struct qemu_insn insns[NRM_MAX_BLOCK_INSNS];
};

static struct block **bucket_of(uint64_t address)
{
	return &buckets[(address ^ address >> 18) % BUCKETS];
}

void blocks_add_role(uint64_t address, unsigned int role)
{
	for (struct block *block = *bucket_of(address); block; block = block->next) {
		if (block->address == address)
			block->roles |= role;
	}
}

static unsigned int entry_role(const struct block *block, const struct code_region *region)
{
	for (unsigned int i = 0; i < region->entry_count; i++) {
		if (region->entries[i] == block->address)
			return BLOCK_ENTRY;
	}
	return 0;
}

void blocks_correct_region(const struct block *first, const struct code_region *region)
{
	for (unsigned int i = 0; newest[0] == first && i < newest_count; i++) {
		((struct qemu_block *)newest[i]->shared)->region = region->id;
		newest[i]->roles =
			(newest[i]->roles & ~BLOCK_ENTRY) | entry_role(newest[i], region);
	}
}

static unsigned int roles_of(const struct block *block, const struct draft *draft)
{
	unsigned int roles = plugin_roles(block), access = draft->insns[0].access;
	enum nrm_flow flow = block_last(block)->flow;

	if (draft->region->id != QEMU_KERNEL_REGION &&
	    (flow == NRM_FLOW_CALL || flow == NRM_FLOW_INDIRECT_CALL || flow == NRM_FLOW_RETURN))
		roles |= BLOCK_LINKS;
	if (access >= QEMU_ACCESS_REPEATED)
		roles |= access == QEMU_ACCESS_REPEATED ? BLOCK_REPEATS : BLOCK_LISTS;
	return roles | entry_role(block, draft->region);
}

static bool has_same_code(const struct block *block, const struct draft *draft)
{
	return block->address == draft->address && block->shared->region == draft->region->id &&
	       block->shared->insn_count == draft->count &&
	       memcmp(block->shared->insns, draft->insns, draft->count * sizeof(*draft->insns)) ==
		       0;
}

static uint32_t share(const struct draft *draft)
{
	size_t bytes = draft->count * sizeof(*draft->insns);
	uint32_t id = link_allocate(sizeof(struct qemu_block) + bytes);
	struct qemu_block *shared = (struct qemu_block *)&collector.common->arena.units[id];

	if (id) {
		*shared = (struct qemu_block){ draft->address, draft->region->id, draft->count };
		memcpy(shared->insns, draft->insns, bytes);
	}
	return id;
}

static struct block *intern(const struct draft *draft)
{
	struct block *block;
	uint32_t id = 0;
	bool is_new;

	for (block = *bucket_of(draft->address); block; block = block->next) {
		if (!has_same_code(block, draft))
			continue;
		if (block->physical == draft->physical)
			return block;
		id = NRM_TOKEN_ID(block->token);
	}
	is_new = !id;
	id = is_new ? share(draft) : id;
	block = id ? malloc(sizeof(*block)) : NULL;
	if (!block)
		return NULL;
	*block = (struct block){
		.token = id << 8 | draft->values,
		.record_bytes = NRM_RECORD_BYTES(draft->values),
		.address = draft->address,
		.end = draft->end,
		.physical = draft->physical,
		.shared = (const struct qemu_block *)&collector.common->arena.units[id],
		.next = *bucket_of(draft->address),
	};
	*bucket_of(draft->address) = block;
	if (is_new && newest_count < NRM_MAX_BLOCK_INSNS)
		newest[newest_count++] = block;
	return block;
}

static void ignore_access(unsigned int cpu UNUSED, uint32_t info UNUSED, uint64_t address UNUSED,
			  void *data UNUSED)
{
}

static qemu_memory_fn *listener_of(const struct qemu_insn *insn)
{
	switch (insn->access) {
	case QEMU_ACCESS_PLAIN:
		return qemu_insn_places(insn) == 1 ? plugin_access : plugin_other_access;
	case QEMU_ACCESS_REPEATED:
	case QEMU_ACCESS_PIECES:
	case QEMU_ACCESS_LANES:
	case QEMU_ACCESS_AREA:
		return plugin_other_access;
	default:
		/* Without a callback of its own it could inherit an earlier instruction's. */
		return ignore_access;
	}
}

static void compute_previous(unsigned int cpu UNUSED, void *data)
{
	record_compute(data);
}

static void instrument(struct qemu_plugin_tb *tb, size_t first, const struct block *block)
{
	uintptr_t site = ACCESS_SITE(block, NRM_RECORD_BYTES(0));

	api_before_insn(qemu_plugin_tb_get_insn(tb, first), plugin_enter_block, block);
	for (unsigned int i = 0; i < block->shared->insn_count; i++) {
		const struct qemu_insn *insn = &block->shared->insns[i];

		if (insn->access != QEMU_ACCESS_NONE)
			qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(tb, first + i),
							 listener_of(insn), QEMU_API_NO_REGISTERS,
							 QEMU_API_READS_AND_WRITES, (void *)site);
		if (record_computes(insn) && insn != block_last(block))
			api_before_insn(qemu_plugin_tb_get_insn(tb, first + i + 1),
					compute_previous, insn);
		site += sizeof(uint64_t) * qemu_insn_values(insn);
	}
}

/*
 * QEMU 7.2 lists the start of an x86 instruction that reaches into the next page, though it leaves
 * that instruction to the next block.
 */
static bool is_left_over(struct qemu_plugin_tb *tb, size_t index, uint64_t address)
{
	return isa->arch == NRM_ARCH_X86_64 && index && index + 1 == qemu_plugin_tb_n_insns(tb) &&
	       address % QEMU_PAGE_BYTES + NRM_MAX_INSN_BYTES > QEMU_PAGE_BYTES;
}

/* Takes as many instructions from `first` as belong in one record. */
static void gather(struct qemu_plugin_tb *tb, size_t first, struct draft *draft)
{
	for (size_t i = first; i < qemu_plugin_tb_n_insns(tb) && i - first < NRM_MAX_BLOCK_INSNS;
	     i++) {
		struct qemu_insn *insn = &draft->insns[draft->count];
		bool stands_alone;

		api_read_insn(qemu_plugin_tb_get_insn(tb, i), insn);
		if (!insn->length || (!isa->describe(insn) && is_left_over(tb, i, draft->end)))
			return;
		stands_alone = insn->access >= QEMU_ACCESS_REPEATED;
		if (draft->count && (stands_alone || plugin_starts_block(draft->end) ||
				     draft->values + qemu_insn_values(insn) > NRM_MAX_BLOCK_VALUES))
			return;
		draft->count++;
		draft->values += qemu_insn_values(insn);
		draft->end += insn->length;
		if (stands_alone)
			return;
	}
}

void blocks_translate(struct qemu_plugin_tb *tb)
{
	struct draft draft;

	newest_count = 0;
	for (size_t first = 0; first < qemu_plugin_tb_n_insns(tb); first += draft.count) {
		struct qemu_plugin_insn *start = qemu_plugin_tb_get_insn(tb, first);
		struct block *block;

		draft.address = draft.end = qemu_plugin_insn_vaddr(start);
		draft.count = draft.values = 0;
		gather(tb, first, &draft);
		if (!draft.count)
			return;
		draft.region = plugin_locate(start, &draft.physical);
		block = draft.region ? intern(&draft) : NULL;
		if (!block) {
			link_report(QEMU_TROUBLE_ARENA);
			plugin_withdraw();
			return;
		}
		block->roles |= roles_of(block, &draft);
		instrument(tb, first, block);
	}
}
