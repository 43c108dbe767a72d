/* SPDX-License-Identifier: MIT */
/* Follows the files in which a process names its generated code, as they grow. */
#ifndef SWTRACE_IMAGES_JIT_FILES_H
#define SWTRACE_IMAGES_JIT_FILES_H

#include <sys/types.h>

#include "libnrm/error.h"
#include "symbols/jit_names.h"

struct jit_files {
	struct jit_names *names;
	uint64_t read_time; /* The names hold all that was written before this. */
	int dump; /* The jitdump file, or -1. Its owner sets it, and we close it. */
	/* The rest is private. */
	uint64_t dump_offset;
	int folder; /* The process's /tmp, or -1 for ours */
	char *map_name;
	uid_t owner;
	uint64_t map_offset;
	GString *map_tail; /* What came just before that offset. */
	size_t map_entries;
	struct nrm_error *map_error;
};

/* Call it while the process lives, to find the files of one in a container. A pid of 0 has none. */
void jit_files_init(struct jit_files *files, pid_t pid);
void jit_files_deinit(struct jit_files *files);
/* With `to_end` it also takes a last line that has no line end. */
void jit_files_read(struct jit_files *files, bool to_end);
/* The process is gone: releases its descriptors, and looks in our own /tmp from now on. */
void jit_files_release(struct jit_files *files);
/* NULL, or why a file is of no use. Free that with g_free(). */
char *jit_files_notice(const struct jit_files *files);

#endif
