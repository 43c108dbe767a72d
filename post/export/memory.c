// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/export/memory.h"

static unsigned int page_hash(const void *key)
{
	const struct page_frame *page = key;

	return (page->page ^ (uint64_t)page->pid << 40) * 0x9e3779b97f4a7c15 >> 32;
}

static int page_equal(const void *left, const void *right)
{
	const struct page_frame *a = left, *b = right;

	return a->page == b->page && a->pid == b->pid;
}

uint64_t memory_address(struct memory *memory, const struct nrm_task *task, uint64_t address)
{
	struct page_frame wanted = { address / FRAME_BYTES, address >> 63 ? 0 : task->pid, 0 };
	const struct page_frame **recent = &memory->recent[wanted.page % RECENT_FRAMES];

	if (!memory->frames)
		memory->frames = g_hash_table_new_full(page_hash, page_equal, g_free, NULL);
	if (!*recent || !page_equal(*recent, &wanted))
		*recent = g_hash_table_lookup(memory->frames, &wanted);
	if (!*recent) {
		wanted.frame = g_hash_table_size(memory->frames);
		*recent = g_memdup2(&wanted, sizeof(wanted));
		g_hash_table_add(memory->frames, (void *)*recent);
	}
	return (*recent)->frame * FRAME_BYTES + address % FRAME_BYTES;
}

void memory_tell_size(const struct memory *memory)
{
	if (memory->frames)
		notice("the addresses span %" PRIu64
		       " KiB; give the simulated memory at least that",
		       (uint64_t)g_hash_table_size(memory->frames) * (FRAME_BYTES >> 10));
}

void memory_clear(struct memory *memory)
{
	g_clear_pointer(&memory->frames, g_hash_table_unref);
}
