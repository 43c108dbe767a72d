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
	struct way *ways; /* See hot.c. */
	uint64_t taken; /* A bit for each instruction. */
	uint32_t start;
	uint32_t unchecked_entry;
	uint32_t token;
	uint32_t mapping;
	uint32_t heat;
	uint16_t size; /* Of `bytes`. */
	uint8_t count;
	bool verifies;
	bool hot;
	bool in_table;
	uint8_t bytes[]; /* Its instructions, one after the other, and after a guess its address. */
};

struct cache {
	struct space *space;
	struct arena *arena;
	uint32_t used; /* The end of the fragments. */
	bool full;
	GHashTable *nodes[FLAVOURS]; /* By address. */
	GPtrArray *stubs; /* The nodes, in the order of their stubs. */
	GPtrArray *fragments; /* In the order of their code. */
	GHashTable *by_token; /* The fragment of each exit's token. */
	GArray *links;
	GTree *pages; /* The fragments with code from each page. */
	GHashTable *unsteady_pages; /* Read-only, and written all the same. */
	GHashTable *announcers; /* Addresses where a store may start a restartable sequence. */
	struct fragment **slots[FLAVOURS];
	unsigned int samples_to_skip;
	unsigned int samples_skipped;
	struct plan plan; /* Working space. */
};

struct cache *cache_new(struct space *space, struct arena *arena);
/* Forgets all translations. No thread may be running them. */
void cache_clear(struct cache *cache);
void cache_free(struct cache *cache);

struct request {
	uint64_t pc;
	uint64_t sp;
	enum flavour flavour;
	bool indirect; /* A lookup has failed. */
	unsigned int ahead; /* How many of the fragments that it leads to may be translated too. */
};

bool cache_has(const struct cache *cache, enum flavour flavour, uint64_t pc);
/* Translates it if need be. NULL when the instruction there has to be stepped. */
struct fragment *cache_fragment(struct cache *cache, const struct request *request);
/* Puts a hot fragment that is made from cache->plan in the place of another. */
void cache_replace(struct cache *cache, struct fragment *cold);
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

/* path.c */
void path_start(struct cache *cache, enum flavour flavour);
/* Plans the fragment that starts at `pc`. False when its first instruction needs a step. */
bool path_choose(struct cache *cache, const struct request *request, uint64_t pc, bool *verifies);
/* Adds a fragment's first instructions to a plan. False when not all of them fit. */
bool path_append(struct plan *plan, const struct fragment *fragment, unsigned int count);
bool path_contains(const struct plan *plan, uint64_t address);

/* hot.c: looks for hot fragments in a thread's records, and translates them better. */
void hot_learn(struct cache *cache, const uint8_t *records, size_t size);

#endif
