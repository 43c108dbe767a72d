// SPDX-License-Identifier: MIT
#include <sys/mman.h>

#include "libnrm/ranges.h"
#include "libnrm/replay/flow.h"

/* The stack grows with no event. Linux keeps at least this much free for it. */
#define STACK_ROOM (128ULL << 20)
/* Regions are made from the history when asked for, and kept for this many processes. */
#define MOST_REMEMBERED 256

struct nrm_regions {
	struct nrm_replay *replay;
	struct nrm_ranges ranges;
	const struct nrm_region *last_found;
	uint32_t serial;
};

struct change {
	uint64_t time, start, end, file_offset;
	const char *name; /* Without its folder; NULL when the range is unmapped. */
	bool writable;
};

struct nrm_regions *nrm_regions_new(struct nrm_replay *replay)
{
	struct nrm_regions *regions = NEW(struct nrm_regions, 1);

	regions->replay = replay;
	regions->ranges.item_size = sizeof(struct nrm_region);
	return regions;
}

void nrm_regions_free(struct nrm_regions *regions)
{
	if (regions)
		nrm_ranges_clear(&regions->ranges);
	free(regions);
}

static bool read_change(struct nrm_replay *replay, const struct nrm_event *event,
			struct change *ret)
{
	const char *slash = strrchr(event->text, '/');

	*ret = (struct change){ .time = event->time, .end = UINT64_MAX };
	if (event->kind != NRM_EVENT_MAP && event->kind != NRM_EVENT_UNMAP)
		return event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_EXEC;
	ret->start = event->map.start;
	ret->end = event->map.end;
	ret->file_offset = event->map.file_offset;
	ret->writable = event->map.protection & PROT_WRITE;
	if (event->kind == NRM_EVENT_MAP)
		ret->name = nrm_replay_keep(replay, slash ? slash + 1 : event->text);
	return ret->start < ret->end;
}

static struct nrm_region region_from(struct nrm_regions *regions, const struct change *change)
{
	const struct nrm_region *below = nrm_ranges_previous(&regions->ranges, change->start);
	struct nrm_region region = {
		.start = change->start,
		.end = change->end,
		.origin = change->start - change->file_offset,
		.name = *change->name ? change->name : NULL,
		.kind = *change->name ? NRM_REGION_NAMED : NRM_REGION_ANONYMOUS,
		.serial = ++regions->serial,
		.writable = change->writable,
	};

	if (!strcmp(change->name, "[stack]")) {
		region.kind = NRM_REGION_STACK;
		region.origin = region.end;
		region.start =
			MAX(below ? below->end : 0, region.start - MIN(region.start, STACK_ROOM));
	} else if (region.name) {
		if (change->file_offset && below && below->name == region.name)
			region.origin = below->origin;
	} else if (below && below->end == region.start && below->kind == NRM_REGION_NAMED &&
		   below->writable && region.writable) {
		region.name = below->name;
		region.origin = below->origin;
	}
	return region;
}

static void apply(struct nrm_regions *regions, const struct change *change)
{
	const struct nrm_region *old = nrm_ranges_find(&regions->ranges, change->end - 1);
	const bool grows_stack = old && old->kind == NRM_REGION_STACK && old->name == change->name;

	regions->last_found = NULL;
	if (!nrm_ranges_remove(&regions->ranges,
			       grows_stack ? MIN(old->start, change->start) : change->start,
			       change->end))
		nrm_out_of_memory();
	if (!change->name)
		return;

	const struct nrm_region region = region_from(regions, change);

	if (!nrm_ranges_put(&regions->ranges, &region))
		nrm_out_of_memory();
}

void nrm_regions_apply(struct nrm_regions *regions, const struct nrm_event *event)
{
	struct change change;

	if (read_change(regions->replay, event, &change))
		apply(regions, &change);
}

const struct nrm_region *nrm_regions_find(struct nrm_regions *regions, uint64_t address)
{
	const struct nrm_region *region = regions->last_found;

	if (region && address >= region->start && address < region->end)
		return region;
	return regions->last_found = nrm_ranges_find(&regions->ranges, address);
}

const struct nrm_region *nrm_regions_next(struct nrm_regions *regions, uint64_t address)
{
	return nrm_ranges_next(&regions->ranges, address);
}

struct mapped_process {
	/* A forked process starts with the first `inherited` changes of its parent. */
	const struct mapped_process *parent;
	size_t inherited;
	struct nrm_bytes changes; /* Those that follow. */
	size_t applied;
	struct nrm_regions *regions; /* NULL unless it is remembered. */
};

struct nrm_region_history {
	struct nrm_replay *replay;
	struct nrm_catalog processes; /* By pid. */
	struct nrm_intern process_of_tid;
	struct mapped_process *remembered[MOST_REMEMBERED];
	size_t next_remembered;
};

struct nrm_region_history *nrm_region_history_new(struct nrm_replay *replay)
{
	struct nrm_region_history *history = NEW(struct nrm_region_history, 1);

	history->replay = replay;
	return history;
}

void nrm_region_history_free(struct nrm_region_history *history)
{
	struct mapped_process *process;

	if (!history)
		return;
	for (uint32_t id = 1; (process = nrm_catalog_item(&history->processes, id)); id++) {
		nrm_bytes_free(&process->changes);
		nrm_regions_free(process->regions);
		free(process);
	}
	nrm_catalog_free(&history->processes);
	nrm_intern_free(&history->process_of_tid);
	free(history);
}

static uint32_t process_id(struct nrm_region_history *history, const struct nrm_task *task)
{
	uint32_t *id = INTERN(&history->processes.ids, task->pid);

	return *id = *id ?: nrm_catalog_add(&history->processes, NEW(struct mapped_process, 1));
}

static struct mapped_process *process_of(struct nrm_region_history *history,
					 const struct nrm_task *task)
{
	return nrm_catalog_item(&history->processes, process_id(history, task));
}

static size_t change_count(const struct mapped_process *process)
{
	return process->inherited + NRM_ITEM_COUNT(process->changes, struct change);
}

static const struct change *change_at(const struct mapped_process *process, size_t index)
{
	while (index < process->inherited)
		process = process->parent;
	return &NRM_ITEMS(process->changes, struct change)[index - process->inherited];
}

static void inherit(struct nrm_region_history *history, const struct nrm_task *task, int32_t maker)
{
	const struct mapped_process *parent =
		nrm_catalog_item(&history->processes, *INTERN(&history->process_of_tid, maker));
	struct mapped_process *process = process_of(history, task);

	if (parent && parent != process && !change_count(process)) {
		process->parent = parent;
		process->inherited = change_count(parent);
	}
	*INTERN(&history->process_of_tid, task->tid) = process_id(history, task);
}

void nrm_region_history_feed(struct nrm_region_history *history, const struct nrm_event *event)
{
	struct change change;

	if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_START)
		inherit(history, event->task, (int32_t)event->change.value);
	if (read_change(history->replay, event, &change))
		*APPEND(&process_of(history, event->task)->changes, struct change) = change;
}

struct nrm_error *nrm_region_history_read(struct nrm_region_history *history,
					  const struct nrm_selection *selection)
{
	const bool some_tasks = selection && (selection->tid || selection->task_count);
	const uint64_t end = some_tasks ? NRM_ALL : nrm_flow_extent(history->replay, selection).end;
	/* All of a trace without its runs is read sooner than any but a short start with them. */
	const bool whole = end >= history->replay->info->instructions / 16;
	const struct nrm_selection needed = { .count = whole ? NRM_ALL : end, .no_runs = whole };
	const struct nrm_event *event;
	struct nrm_cursor *cursor = NULL;
	struct nrm_error *error = nrm_cursor_open(history->replay->trace, &needed, &cursor);

	while (!error && !(error = nrm_cursor_next(cursor, &event)) && event)
		nrm_region_history_feed(history, event);
	nrm_cursor_close(cursor);
	return error;
}

static void forget(struct mapped_process *process)
{
	nrm_regions_free(process->regions);
	process->regions = NULL;
	process->applied = 0;
}

struct nrm_regions *nrm_region_history_at(struct nrm_region_history *history,
					  const struct nrm_task *task, uint64_t time)
{
	struct mapped_process *process = process_of(history, task);

	if (!process->regions) {
		struct mapped_process **place =
			&history->remembered[history->next_remembered++ % MOST_REMEMBERED];

		if (*place)
			forget(*place);
		*place = process;
	} else if (process->applied && change_at(process, process->applied - 1)->time > time) {
		forget(process);
	}
	process->regions = process->regions ?: nrm_regions_new(history->replay);
	while (process->applied < change_count(process) &&
	       change_at(process, process->applied)->time <= time)
		apply(process->regions, change_at(process, process->applied++));
	return process->regions;
}
