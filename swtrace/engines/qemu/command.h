/* SPDX-License-Identifier: MIT */
/* The emulator's command line. */
#ifndef SWTRACE_ENGINES_QEMU_COMMAND_H
#define SWTRACE_ENGINES_QEMU_COMMAND_H

#include "libnrm/error.h"
#include "swtrace/recording/options.h"

/* As in struct engine_ops. */
struct nrm_error *qemu_probe(const struct trace_options *options);
struct nrm_error *qemu_wrap_command(const struct trace_options *options, const char *directory,
				    char *const *argv, char ***ret);

#endif
