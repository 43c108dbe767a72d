/* SPDX-License-Identifier: MIT */
/* PAPI's preset events, such as PAPI_FP_OPS. PAPI allows one set of them for a thread. */
#ifndef PERFOMETER_AGENT_PAPI_PRESETS_H
#define PERFOMETER_AGENT_PAPI_PRESETS_H

#include <glib.h>

#include "libnrm/error.h"

#define PAPI_PRESETS_MAX 16

/* Replaces what was being counted. After a failure, or with no names, nothing is. */
NRM_MUST_CHECK struct nrm_error *papi_presets_count(const char *const *names, unsigned int count,
						    const GArray *threads);
/* Events since the last call, in the order of the names; NAN when they cannot be read. */
void papi_presets_take(double events[PAPI_PRESETS_MAX]);

#endif
