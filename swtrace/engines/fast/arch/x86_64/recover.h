/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_ENGINES_FAST_RECOVER_H
#define SWTRACE_ENGINES_FAST_RECOVER_H

#include "swtrace/engines/fast/arch/x86_64/cache.h"

/* One stay of a thread in the cache. */
struct visit {
	GList link; /* Among all visits. */
	struct cache *cache;
	struct buffer *buffer;
	enum flavour flavour;
	int64_t first; /* What r11 started as. */
	uint64_t since;
	uint64_t sp;
	uint64_t gs_base; /* The program's. */
	/* Results of recover(). */
	int64_t amount; /* Bytes of records, or instructions counted; negative if not credible. */
	bool indirect;
};

/*
 * Turns the registers of a thread that has stopped anywhere in the cache into the program's own,
 * and completes the record that it was writing.
 */
void recover(struct thread *thread, struct visit *visit);

#endif
