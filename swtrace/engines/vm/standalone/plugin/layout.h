/* SPDX-License-Identifier: MIT */
/*
 * Reads the kernel's tasks and mappings. Not every kernel describes its types, so the guest's first
 * process makes a task and a mapping with known values, and we look where those lie.
 */
#ifndef SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_LAYOUT_H
#define SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_LAYOUT_H

#include "swtrace/engines/vm/standalone/plugin/machine.h"

struct kernel_task {
	int32_t tid, pid;
	char name[QEMU_NAME_BYTES];
};

struct kernel_mapping {
	uint64_t start, end, file_offset;
	uint32_t protection;
	bool is_stack;
	char path[PATH_MAX]; /* Empty when it is anonymous. */
};

bool layout_learn_task(uint64_t task, int32_t pid, const char name[QEMU_NAME_BYTES]);
/* The mapping is shared and writable, and starts `pages` of `page_bytes` into the file. */
bool layout_learn_mapping(uint64_t area, uint64_t pages, uint64_t page_bytes, const char *path);

/* `task` is a struct task_struct, and `area` a struct vm_area_struct. */
struct kernel_task layout_read_task(uint64_t task);
/* The guest's; 0 until the layout is known. */
uint64_t layout_page_bytes(void);
/* False until the layout is known. */
bool layout_read_mapping(uint64_t area, struct kernel_mapping *ret);

#endif
