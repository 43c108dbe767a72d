/* SPDX-License-Identifier: MIT */
/* The options that say what to trace, which `swtrace run` and it_setup share. */
#ifndef SWTRACE_COMMANDS_TRACING_H
#define SWTRACE_COMMANDS_TRACING_H

#include "common/options.h"
#include "swtrace/recording/options.h"

extern const struct option_spec tracing_option_table[];

/* What the table has parsed, once it is checked. *engine is NULL when none is named. */
NRM_MUST_CHECK struct nrm_error *tracing_options(const char **engine, struct trace_options *ret);

#endif
