/* SPDX-License-Identifier: MIT */
/* Tells the trace which physical page a thread uses, the first time and whenever it changes. */
#ifndef SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_PAGES_H
#define SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_PAGES_H

#include "swtrace/engines/vm/standalone/plugin/tasks.h"

#define TOLD_PAGES (1 << 16)
#define CHECKED_PAGES (1 << 12)
#define PAGE_OF(address) ((address) & -(uint64_t)QEMU_PAGE_BYTES)

/* A key is a page's address with a tag in its low bits. Changing the tag forgets all at once. */
struct pages {
	uint64_t task_tag, check_tag;
	/* The data pages whose physical place cannot have changed since it was looked up. */
	uint64_t checked[CHECKED_PAGES];
	struct told_page {
		uint64_t key, physical;
	} told[TOLD_PAGES];
};

extern struct pages pages;

/* Any virtual address may stand for another page from now on. */
void pages_forget_checks(void);
/* Both are called with no record open, for a task that is recorded. */
void pages_select(struct guest_task *task);
void pages_tell_code(const struct block *block);

static inline struct told_page *pages_entry(uint64_t address)
{
	return &pages.told[(address / QEMU_PAGE_BYTES + pages.task_tag * 4099) % TOLD_PAGES];
}

static inline bool pages_are_told(uint64_t address, uint64_t physical)
{
	const struct told_page *told = pages_entry(address);

	return told->key == (PAGE_OF(address) | pages.task_tag) &&
	       told->physical == PAGE_OF(physical);
}

#endif
