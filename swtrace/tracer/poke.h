/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_TRACER_POKE_H
#define SWTRACE_TRACER_POKE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Writes any memory, code too, of a traced thread that is stopped. */
bool poke(pid_t tid, uint64_t address, const void *data, size_t size);

#endif
