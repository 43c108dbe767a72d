/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Decides whether two runs mean the same place by two addresses. docs/diff.md has the rules. */
#ifndef POST_DIFF_LAYOUTS_H
#define POST_DIFF_LAYOUTS_H

#include "post/diff/cursor.h"
#include "post/profile/tally.h"

#define PAGE_BYTES 4096
#define LAYOUTS_MAX_REALIGNMENTS 16

/* Code that rounds the stack pointer down moves what follows by another amount in each run. */
struct realignment {
	uint64_t shift;
	uint64_t frame; /* An address in its frame: a return from above it ends the realignment. */
};

/* A shift is an address in the second run less the same place's address in the first. */
struct layouts {
	struct cursor *sides; /* Two. */
	bool threaded; /* Then the order of mappings says nothing. */
	struct tally pairs;
	uint64_t stack_shift;
	bool stack_shift_known;
	uint64_t stack_pointers[2]; /* Those that gave stack_shift. */
	struct realignment realignments[LAYOUTS_MAX_REALIGNMENTS];
	unsigned int realignment_count;
	uint64_t pending_alignment;
	uint32_t epoch; /* Grows whenever a shift that was right stops being so. */
	uint64_t guessed; /* Areas that were matched by their first use. */
};

void layouts_init(struct layouts *layouts, struct cursor sides[2], bool threaded);
void layouts_clear(struct layouts *layouts);

bool sites_match(const struct nrm_site *a, const struct nrm_site *b);
/* The power of two that an instruction rounds a pointer down to, when ASLR can matter; else 0. */
uint64_t site_alignment(const struct replay *replay, const struct nrm_site *site);

/* Call it whenever the cursors may have read events. */
void layouts_follow_stack(struct layouts *layouts);
/* Call it for each instruction that both runs executed, in order, with its accesses. Returns how
 * many of them match before the first that does not. */
unsigned int layouts_match_accesses(struct layouts *layouts, const struct nrm_site *site,
				    const struct nrm_access *accesses[2], unsigned int count);

/* While this is true, no return may be kept from layouts_match_accesses(). */
static inline bool layouts_follow_returns(const struct layouts *layouts)
{
	return layouts->realignment_count || layouts->pending_alignment;
}

/* Such as "libc.so.6+0x1d3a0" or "[stack]-0x48". The caller frees it. */
char *cursor_describe_address(struct cursor *cursor, uint64_t address);

#endif
