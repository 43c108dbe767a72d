/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A profile by function. Under recursion, a stack counts once for each function and pair. */
#ifndef POST_PROFILE_FUNCTIONS_H
#define POST_PROFILE_FUNCTIONS_H

#include "post/profile/profile.h"

struct function_row {
	uint64_t function;
	uint64_t self;
	uint64_t total;
	uint64_t waiting; /* Part of the total. */
	uint64_t calls;
	uint64_t open; /* Private. */
};

struct pair_row {
	uint32_t caller; /* 0 where the callee is the outermost function. */
	uint32_t callee;
	uint64_t total;
	uint64_t calls;
	uint64_t open; /* Private. */
};

/* struct function_row, by falling `self`. The caller frees it. */
GArray *profile_functions(const struct profile *profile);
/* struct pair_row, by falling `total`. The caller frees it. */
GArray *profile_pairs(const struct profile *profile);
/* The functions (const struct nrm_function *) that a user means by a name, heaviest first. */
NRM_MUST_CHECK struct nrm_error *profile_find(const struct profile *profile, const char *name,
					      GPtrArray **ret);

#endif
