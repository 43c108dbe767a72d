/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * A physical memory for simulators that want one. Each page of each process gets the next free
 * frame when it is first touched, so addresses start at 0 and span only what the program used.
 * A trace with physical addresses has its own memory.
 */
#ifndef POST_EXPORT_MEMORY_H
#define POST_EXPORT_MEMORY_H

#include "post/code/replay.h"

#define FRAME_BYTES 4096
#define RECENT_FRAMES 256

struct page_frame {
	uint64_t page;
	int32_t pid; /* 0 in the kernel's half, which all processes share. */
	uint64_t frame;
};

/* Starts as zero. */
struct memory {
	struct nrm_pages *pages; /* Borrowed; NULL without physical addresses. */
	uint64_t span; /* Of those. */
	GHashTable *frames; /* A set of struct page_frame */
	const struct page_frame *recent[RECENT_FRAMES];
};

uint64_t memory_address(struct memory *memory, const struct nrm_task *task, uint64_t address);
void memory_tell_size(const struct memory *memory);
void memory_clear(struct memory *memory);

/* How many of `size` bytes lie in the same line as the first. `line` is a power of two. */
static inline uint64_t bytes_in_line(uint64_t address, uint64_t size, uint64_t line)
{
	return MIN(size, line - (address & (line - 1)));
}

#endif
