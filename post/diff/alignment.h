/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * ASLR starts the stack anywhere in a page, and the C library's string functions take other paths
 * for other alignments. This tells such a difference from one that the data or a length caused.
 */
#ifndef POST_DIFF_ALIGNMENT_H
#define POST_DIFF_ALIGNMENT_H

#include "post/diff/cursor.h"

/* What each register's value was made from, since the function was entered. */
struct origins {
	uint8_t of[NRM_REG_LIMIT];
};

bool is_string_function(const struct nrm_function *function);

/*
 * Whether a branch's condition, or an access's address, comes from the low bits of a pointer
 * argument and not from memory. The cursor is just after the branch, or at the access.
 */
bool alignment_decides(const struct cursor *cursor, const struct nrm_site *site,
		       struct origins *ret);

struct detour {
	bool touches_stack;
	bool calls;
	bool branches_on_data;
};

/* Runs on to the function's return, and adds what happened on the way. Returns its length. */
uint64_t alignment_follow(struct cursor *cursor, struct origins origins, struct detour *detour);

#endif
