/* SPDX-License-Identifier: MIT */
/* Describes each block that the emulator translates, and hooks the recording into it. */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_BLOCKS_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_BLOCKS_H

#include "swtrace/engines/emulator/standalone/api.h"
#include "swtrace/engines/emulator/standalone/link.h"

/* A block with none of these but BLOCK_LINKS is recorded on the fast path. */
enum block_role {
	BLOCK_REPEATS = 1 << 0, /* QEMU_ACCESS_REPEATED */
	BLOCK_LISTS = 1 << 1, /* It has a QEMU_MARKER_LISTED for a record. */
	BLOCK_ENTRY = 1 << 2, /* --function starts here. */
	BLOCK_LINKS = 1 << 3, /* User code that ends with a call or a return. */
	BLOCK_OWN_ROLE = 1 << 4, /* From here on each plugin has its own. */
};

/* The roles that matter only while recording. */
#define BLOCK_FORMS (BLOCK_REPEATS | BLOCK_LISTS)

struct block {
	uint32_t token;
	uint16_t record_bytes;
	uint16_t roles;
	uint64_t address, end;
	uint64_t physical; /* Of its first byte; 0 under qemu-user. */
	const struct qemu_block *shared;
	struct block *next;
};

/* None is thread-safe. */
void blocks_translate(struct qemu_plugin_tb *tb);
void blocks_add_role(uint64_t address, unsigned int role);
/* If `first` starts what was translated last, and that has not run yet, it lies in this region. */
void blocks_correct_region(const struct block *first, const struct code_region *region);

static inline const struct qemu_insn *block_last(const struct block *block)
{
	return &block->shared->insns[block->shared->insn_count - 1];
}

/* What a memory callback gets: the block, and the offset of the value in its record. */
#define ACCESS_SITE(block, offset) ((uintptr_t)(block) << 16 | (offset))
#define ACCESS_SITE_BLOCK(site) ((const struct block *)((uintptr_t)(site) >> 16))

/* Each plugin defines the rest. */

/* NULL when the arena is full. Sets *physical. */
const struct code_region *plugin_locate(const struct qemu_plugin_insn *insn, uint64_t *physical);
/* Whether a block must start here, also in the middle of what the emulator translates. */
bool plugin_starts_block(uint64_t address);
unsigned int plugin_roles(const struct block *block);
/* `data` is the struct block. */
qemu_exec_fn plugin_enter_block;
/* These call record_access() and record_other_access(). */
qemu_memory_fn plugin_access, plugin_other_access;
/* Hears of each access that was worked out from registers. */
void plugin_computed_access(const struct nrm_access *access);

#endif
