/* SPDX-License-Identifier: MIT */
/*
 * A process's generated code. A module of a trace has one name for each address, so when an
 * address that ran is used for other code a new *edition* begins, which is a module of its own.
 */
#ifndef SWTRACE_IMAGES_JIT_H
#define SWTRACE_IMAGES_JIT_H

#include <sys/types.h>

#include "libnrm/writer.h"

struct jit;
struct jit_edition;

/* See jit_files_init(). `parent` is that of the process it was forked from, or NULL. */
struct jit *jit_new(pid_t pid, struct jit *parent, uint64_t fork_time);
void jit_free(void *jit);
/* Takes over the descriptor of the process's jitdump file. */
void jit_use_dump(struct jit *jit, int fd);
/* The process is gone. */
void jit_end(struct jit *jit);

/* The edition that held the address at `time`, or now if that is 0. The jit owns it. */
struct jit_edition *jit_edition_at(struct jit *jit, uint64_t address, uint64_t time);
/* The trace needs a name for that address, which may not have been written yet. */
void jit_edition_want(struct jit_edition *edition, uint32_t module, uint64_t address);
/* Stores the names that are wanted and known. Returns as jit_files_notice() does. */
char *jit_store(struct jit *jit, struct nrm_writer *writer);

#endif
