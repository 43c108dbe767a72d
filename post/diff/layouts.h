/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Decides whether two runs mean the same place by two addresses. docs/diff.md has the rules. */
#ifndef POST_DIFF_LAYOUTS_H
#define POST_DIFF_LAYOUTS_H

#include "post/diff/cursor.h"
#include "post/profile/tally.h"

#define PAGE_BYTES 4096

/* A shift is an address in the second run less the same place's address in the first. */
struct layouts {
	struct cursor *sides; /* Two. */
	bool threaded; /* Then the order of mappings says nothing. */
	struct tally pairs;
	uint64_t stack_shift;
	bool stack_shift_known;
	uint64_t stack_pointers[2]; /* Those that gave stack_shift. */
	uint32_t epoch; /* Grows whenever a shift that was right stops being so. */
	uint64_t guessed; /* Areas that were matched by their first use. */
};

void layouts_init(struct layouts *layouts, struct cursor sides[2], bool threaded);
void layouts_clear(struct layouts *layouts);

bool sites_match(const struct nrm_site *a, const struct nrm_site *b);

/* Call it whenever the cursors may have read events. */
void layouts_follow_stack(struct layouts *layouts);
/* Whether an instruction meant one place by its address in each run. */
bool layouts_match(struct layouts *layouts, const struct nrm_site *site,
		   const uint64_t addresses[2]);

/* Such as "libc.so.6+0x1d3a0" or "[stack]-0x48". The caller frees it. */
char *cursor_describe_address(struct cursor *cursor, uint64_t address);

#endif
