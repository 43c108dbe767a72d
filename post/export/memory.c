// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/export/memory.h"

/* Only devices lie beyond. */
#define LARGEST_MEMORY (UINT64_C(64) << 30)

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
	uint64_t physical;

	if (memory->pages && nrm_pages_find(memory->pages, task, address, &physical) &&
	    physical < LARGEST_MEMORY) {
		memory->span = MAX(memory->span, physical - physical % FRAME_BYTES + FRAME_BYTES);
		return physical;
	}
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
	uint64_t span =
		memory->frames ? (uint64_t)g_hash_table_size(memory->frames) * FRAME_BYTES : 0;

	if (span || memory->span)
		notice("the addresses span %" PRIu64
		       " KiB; give the simulated memory at least that",
		       MAX(span, memory->span) >> 10);
}

void memory_clear(struct memory *memory)
{
	g_clear_pointer(&memory->frames, g_hash_table_unref);
}
