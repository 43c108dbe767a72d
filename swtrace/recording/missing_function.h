/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_RECORDING_MISSING_FUNCTION_H
#define SWTRACE_RECORDING_MISSING_FUNCTION_H

#include <errno.h>

#include "libnrm/error.h"

/* What drain() returns when the last target has gone and --function was never found. */
static inline struct nrm_error *engine_missing_function(const char *name)
{
	return nrm_error_coded(ENOENT,
			       "no function named '%s' is in the program or in a library that it "
			       "loaded; look its name up with nm, and check that it is neither "
			       "inlined nor stripped",
			       name);
}

#endif
