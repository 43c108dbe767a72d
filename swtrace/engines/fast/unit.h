/* SPDX-License-Identifier: MIT */
/*
 * A unit is code that is translated together; its fragments jump straight to each other. A shared
 * unit is one mapping of a file, and serves every process that has it. All other code of a process
 * is that process's own unit. Places in a unit are offsets from its base, which is 0 for an own
 * one.
 */
#ifndef SWTRACE_ENGINES_FAST_UNIT_H
#define SWTRACE_ENGINES_FAST_UNIT_H

#include "swtrace/engines/fast/cache.h"

#define CODE_PAGE_BYTES 4096

/* A place to which translated code can jump. */
struct node {
	struct unit *unit;
	uint64_t offset;
	struct fragment *fragment; /* Without one, jumps go to the stub. */
	uint32_t stub; /* 0 until a jump needs it. */
	uint32_t links; /* The first of the jumps to it, in unit->links, or 0. */
	uint32_t target; /* If it is looked up: its number, from 1, in unit->targets. */
	uint8_t flavour;
};

/* What a lookup table needs to know of a node. Each new process goes through all of these. */
struct target {
	uint32_t start; /* Of its fragment, or 0. */
	uint16_t offset; /* The low bits of the node's. */
	uint8_t indirect_entry;
	uint8_t flavour;
};

/* It is kept after its code has changed, since a thread may still be running it. */
struct fragment {
	struct node *node;
	uint32_t *tokens; /* By count of instructions, for those that have been cut short. */
	struct way *ways; /* See hot.c. */
	uint64_t taken; /* A bit for each instruction. */
	uint32_t start;
	uint32_t token;
	uint32_t mapping; /* In an own unit. */
	uint32_t heat;
	struct entries entries;
	uint16_t size; /* Of `bytes`. */
	uint8_t count;
	uint8_t reach;
	bool verifies;
	bool hot;
	bool calls; /* It is a system call. */
	uint8_t bytes[]; /* Its instructions, one after the other, and after a guess its offset. */
};

struct unit {
	struct cache *cache;
	GBytes *key; /* NULL for an own unit. */
	GList idle; /* Its data is set while it is among the cache's idle units. */
	uint64_t size;
	struct chunks chunks;
	GHashTable *nodes[FLAVOURS]; /* By offset. */
	GArray *targets;
	unsigned int retired_targets; /* Dead fragments that may be in a lookup table. */
	const void *teacher; /* These two are hot.c's. */
	uint64_t taught_bytes;
	GArray *links;
	GArray *tokens; /* Those that it has put in the cache's by_token. */
	GTree *pages; /* The fragments with code from each page. */
	GHashTable *stores; /* By offset; these three are announcers.c's. */
	bool tail_searched;
	bool tail_has_signature;
	GPtrArray *source; /* Of a shared unit: the pages that have been read, by number. */
};

/* With a key, which it takes over, the cache knows the unit by that. */
struct unit *unit_new(struct cache *cache, GBytes *key, uint64_t size);
/* No further process will use it. It is freed once no copy holds it. */
void unit_forget(struct unit *unit);
/* As chunks_hold(). */
bool unit_hold(struct unit *unit, struct copy *copy, uint64_t base);
void unit_release(struct unit *unit, const struct copy *copy);
void unit_forget_shared(struct cache *cache);

struct node *unit_find_node(const struct unit *unit, unsigned int flavour, uint64_t offset);
struct node *unit_node(struct unit *unit, unsigned int flavour, uint64_t offset);
/* From now on its fragments belong in the lookup tables. */
const struct target *unit_add_target(struct node *node);
/* Whether the node's stub does a lookup: its code may be in another unit. */
bool node_is_foreign(const struct node *node);

/* For the cache's plan, made at `base`. unit_install() takes it over. */
struct fragment *fragment_new(struct node *node, uint64_t base);
/* Adds its first instructions to the cache's plan. False when not all of them fit. */
bool fragment_append(const struct fragment *fragment, uint64_t base, unsigned int count);

static inline bool fragment_is_live(const struct fragment *fragment)
{
	return fragment->node->fragment == fragment;
}

/*
 * Writes the fragment's code, and makes it the node's. The nodes without code that it leads to go
 * in `successors`, unless that is NULL. False when the cache is full.
 */
bool unit_install(struct fragment *fragment, struct emission *emission, uint64_t base,
		  uint64_t origin, GQueue *successors);
void unit_kill(struct fragment *fragment);
/* Kills the fragments with code from a page in that range of offsets; returns whether any was. */
bool unit_invalidate(struct unit *unit, uint64_t start, uint64_t end);

#endif
