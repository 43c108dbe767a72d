/* SPDX-License-Identifier: MIT */
/* Names for generated code, from the /tmp/perf-PID.map that a JIT compiler writes. */
#ifndef SWTRACE_IMAGES_JIT_MAP_H
#define SWTRACE_IMAGES_JIT_MAP_H

#include <sys/types.h>

#include "libnrm/writer.h"
#include "symbols/table.h"

struct jit_map;

/* Call it while the process lives, to find the file of one in a container. */
struct jit_map *jit_map_new(pid_t pid);
void jit_map_free(struct jit_map *map); /* Accepts NULL. */
/* The process is gone: releases its descriptor, and looks in this process's /tmp from now on. */
void jit_map_end(struct jit_map *map);
/* Notes that code ran there. Its name may not have been written yet. */
void jit_map_want(struct jit_map *map, uint64_t address);
/*
 * Stores the names of the code that ran, as far as the file has them. Returns NULL, or why the file
 * is of no use; free that with g_free().
 */
char *jit_map_store(struct jit_map *map, struct nrm_writer *writer, uint32_t module);
/* The symbols of the well-formed lines, in order. They point into `text`, which is overwritten. */
GArray *jit_map_parse(char *text);

#endif
