/* SPDX-License-Identifier: GPL-3.0-or-later */
/* What a process has mapped, followed through a trace, to say where a data address lies. */
#ifndef POST_REGIONS_H
#define POST_REGIONS_H

#include "post/code/replay.h"

enum nrm_region_kind {
	NRM_REGION_ANONYMOUS,
	NRM_REGION_NAMED, /* A file, [heap], [vvar] and the like. */
	NRM_REGION_STACK, /* That of the first thread. The others are anonymous. */
};

struct nrm_region {
	uint64_t start;
	uint64_t end;
	uint64_t origin; /* What offsets count from: a module's load address, else the start. */
	/* Interned. An anonymous region has none, unless it follows a module's data, as .bss does.
	 */
	const char *name;
	enum nrm_region_kind kind;
	uint32_t serial; /* From 1, in the order of mapping. The pieces of a region keep it. */
	bool writable;
};

struct nrm_regions;

struct nrm_regions *nrm_regions_new(void);
void nrm_regions_free(struct nrm_regions *regions);
/* Takes an event of any kind. */
void nrm_regions_apply(struct nrm_regions *regions, const struct nrm_event *event);
/* NULL where nothing is known to be. Valid until the next change. */
const struct nrm_region *nrm_regions_find(struct nrm_regions *regions, uint64_t address);
/* Appends a pointer to each region, in the order of addresses. */
void regions_list(const struct nrm_regions *regions, GPtrArray *list);

/* The changes of all threads, for a reader that follows one thread or starts in the middle. */
struct nrm_region_history;

struct nrm_region_history *nrm_region_history_new(void);
void nrm_region_history_free(struct nrm_region_history *history); /* Accepts NULL. */
/* Takes every event of the trace, in order. */
void nrm_region_history_feed(struct nrm_region_history *history, const struct nrm_event *event);
/* Instead: reads as much of the trace as the selection depends on, then rewinds. */
NRM_MUST_CHECK struct nrm_error *region_history_read(struct nrm_region_history *history,
						     struct replay *replay);
/* What a task's process had mapped at a time. Going forward is cheap. The history owns it. */
struct nrm_regions *nrm_region_history_at(struct nrm_region_history *history,
					  const struct nrm_task *task, uint64_t time);
/* Call it before going back in time. */
void nrm_region_history_rewind(struct nrm_region_history *history);

/* Such as "libc.so.6+0x1d3a0": a region's name, and the distance from an origin. Free it. */
char *region_describe(const struct nrm_region *region, uint64_t origin, uint64_t address);

#endif
