/* SPDX-License-Identifier: MIT */
/* A plugin's end of the memory that it shares with the collector. */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_LINK_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_LINK_H

#include "swtrace/engines/emulator/records.h"

struct collector_link {
	struct qemu_common *common;
	/* Copies, since an emulated program may write over the shared ones. */
	pid_t collector;
	bool has_function;
	uint32_t *epoch; /* The plugin points it at its own. */
};

extern struct collector_link collector;

/* Code that is mapped at one place. */
struct code_region {
	uint32_t id;
	uint64_t start, end;
	unsigned int entry_count;
	uint64_t entries[QEMU_MAX_ENTRIES]; /* Of --function. */
};

/* The engine's shared memory, or NULL after a message. */
void *link_open(const char *path, size_t size);
/* Waits for the collector to change *word. False when it is gone or wants nothing more. */
bool link_wait(uint32_t *word, uint32_t value);
void link_report(enum qemu_trouble trouble);
/* Zeroed memory in the arena; 0 when that is full. */
uint32_t link_allocate(size_t bytes);
/* Copies a region to the arena and, if there is a `search`, asks there. False when that is full. */
bool link_add_region(const struct qemu_region *region, const char *path, struct qemu_search *search,
		     struct code_region *ret);

/* Each plugin defines it: records nothing more, and lets the program run on. */
void plugin_withdraw(void);

#endif
