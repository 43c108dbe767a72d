/* SPDX-License-Identifier: MIT */
#ifndef LIBNRM_REPLAY_FUNCTIONS_H
#define LIBNRM_REPLAY_FUNCTIONS_H

#include "libnrm/replay/replay.h"

/* What the stacks need to know of a function. */
struct function {
	struct nrm_function shown;
	/* A function and its cold parts are one family. Even, since bit 0 marks kernel mode. */
	uint32_t family;
	bool enters_scheduler; /* It leaves its stack for good, and calls on another. */
};

#define FAMILY_IS_KERNEL(family) ((family)&1)

static inline const struct function *function_of(const struct nrm_function *shown)
{
	return (const struct function *)shown;
}

#endif
