/* SPDX-License-Identifier: MIT */
/* The command line of the relay, and within it that of the emulator. */
#ifndef SWTRACE_ENGINES_VM_COMMAND_H
#define SWTRACE_ENGINES_VM_COMMAND_H

#include "libnrm/error.h"
#include "swtrace/recording/options.h"

/* As in struct engine_ops. */
struct nrm_error *vm_probe(const struct trace_options *options);
struct nrm_error *vm_wrap_command(const struct trace_options *options, const char *directory,
				  char *const *argv, char ***ret);

uint64_t vm_memory_bytes(const struct trace_options *options);

#endif
