/* SPDX-License-Identifier: MIT */
/* Names given to --function that no traced process had, or that an engine cannot follow. */
#ifndef SWTRACE_RECORDING_MISSING_FUNCTION_H
#define SWTRACE_RECORDING_MISSING_FUNCTION_H

#include "swtrace/recording/recording.h"

/* What drain() returns when the last target has gone and no name was ever found. */
NRM_RETURNS_ERROR struct nrm_error *engine_missing_function(struct recording *recording);
/* For an engine that ends a call by the stack pointer. NULL unless the process runs Go code. */
NRM_MUST_CHECK struct nrm_error *engine_refuse_goroutines(struct recording *recording, pid_t pid);
/* When only some were found, a notice names each of the others. */
void recording_note_missing_functions(struct recording *recording);

#endif
