/* SPDX-License-Identifier: MIT */
/* The translated code of one address space, and what the collector knows about it. */
#ifndef SWTRACE_ENGINES_FAST_CACHE_H
#define SWTRACE_ENGINES_FAST_CACHE_H

#include "swtrace/engines/fast/arch/x86_64/arena.h"
#include "swtrace/engines/fast/arch/x86_64/emit.h"

#define PAGE_SHIFT_4K 12

/* An address of the program to which translated code can jump. */
struct node {
	uint64_t pc;
	struct fragment *fragment; /* Without one, jumps go to the stub. */
	uint32_t stub;
	uint32_t links; /* The first of the jumps to it, in cache->links, or 0. */
	uint8_t flavour;
	bool indirect; /* Its fragments belong in the table. */
};

/* It is kept after its code has changed, since a thread may still be running it. */
struct fragment {
	struct node *node;
	struct fragment *next_in_slot;
	uint32_t *tokens; /* By count of instructions, for those that have been cut short. */
	uint64_t taken; /* A bit for each instruction. */
	uint32_t start;
	uint32_t unchecked_entry;
	uint32_t token;
	uint16_t size; /* Of `bytes`. */
	uint8_t count;
	bool verifies;
	bool in_table;
	uint8_t bytes[]; /* Its instructions, one after the other. */
};

struct cache {
	struct space *space;
	struct arena *arena;
	uint32_t trap_return; /* Where a thread is when it has called the tracer. */
	uint32_t used; /* The end of the fragments. */
	bool full;
	GHashTable *nodes[FLAVOURS]; /* By address. */
	GPtrArray *stubs; /* The nodes, in the order of their stubs. */
	GPtrArray *fragments; /* In the order of their code. */
	GArray *links;
	GTree *pages; /* The fragments with code from each page. */
	GHashTable *unsteady_pages; /* Read-only, and written all the same. */
	GHashTable *announcers; /* Addresses where a store may start a restartable sequence. */
	struct fragment **slots[FLAVOURS];
	struct plan plan; /* Working space. */
};

struct cache *cache_new(struct space *space, struct arena *arena);
/* Forgets all translations. No thread may be running them. */
void cache_clear(struct cache *cache);
void cache_free(struct cache *cache);

/* The fragment for the thread's pc, translated if need be; NULL when that has to be stepped. */
struct fragment *cache_fragment(struct cache *cache, const struct thread *thread,
				enum flavour flavour, bool indirect);
/* Returns whether any translated code was in the range. */
bool cache_invalidate(struct cache *cache, uint64_t start, uint64_t end, bool unsteady);

/* What a thread that has stopped at an offset of the cache was doing. */
struct position {
	struct recipe recipe;
	struct fragment *fragment; /* Or NULL. With one, cache->plan is its plan. */
};

bool cache_locate(struct cache *cache, uint64_t offset, struct position *ret);
/* The token for the first `count` instructions of a fragment that cache_locate() has just found. */
uint32_t cache_cut_token(struct cache *cache, struct fragment *fragment, unsigned int count);

/* path.c: plans the fragment that starts at `pc`. False when its first instruction needs a step. */
bool path_choose(struct cache *cache, const struct thread *thread, uint64_t pc,
		 enum flavour flavour, bool *verifies);
/* Makes cache->plan what it was for a fragment. */
void path_recall(struct cache *cache, const struct fragment *fragment);

#endif
