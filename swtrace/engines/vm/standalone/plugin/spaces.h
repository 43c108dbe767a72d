/* SPDX-License-Identifier: MIT */
/* What each of the guest's processes has mapped. */
#ifndef SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_SPACES_H
#define SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_SPACES_H

#include <glib.h>

#include "swtrace/engines/vm/standalone/plugin/layout.h"

/* Its threads share it, by g_rc_box_acquire(). */
struct address_space {
	int32_t pid;
	char name[QEMU_NAME_BYTES];
	GTree *mappings;
	bool announced; /* The trace has the mappings as they are. */
};

/* A folder whose files the guest sees in place of this machine's. */
void spaces_set_sysroot(const char *path);
/* The code of the guest's first process, which was mapped before we watched. */
void spaces_add_init(uint64_t start, uint64_t end, const char *path);

/* `parent` may be NULL. */
struct address_space *space_new(const struct kernel_task *task, const struct address_space *parent);
void space_release(struct address_space *space);

/* With `tell` these three write their events, and without it they leave that to the last. */
void space_map(struct address_space *space, const struct kernel_mapping *mapping, bool tell);
void space_unmap(struct address_space *space, uint64_t start, uint64_t length, bool tell);
/* After mremap, whose `arguments` these are. */
void space_remap(struct address_space *space, const uint64_t *arguments, uint64_t start, bool tell);
void space_announce(struct address_space *space);

/* NULL when nothing is mapped there, or the arena is full. */
const struct code_region *space_code_at(struct address_space *space, uint64_t address);
/* Stands in where that gives nothing. */
const struct code_region *space_unknown_code(uint64_t address);

#endif
