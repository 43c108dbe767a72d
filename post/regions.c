/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/regions.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "post/io/numbers.h"
#include "post/io/text.h"

/* The stack grows with no event. Linux keeps at least this much free for it. */
#define STACK_ROOM (128ULL << 20)

struct nrm_regions {
	GTree *by_start; /* The keys are the regions, which do not overlap. */
	const struct nrm_region *last_found;
	uint32_t serial;
};

static int compare_starts(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
	const struct nrm_region *left = a, *right = b;

	return order_of(left->start, right->start);
}

struct nrm_regions *nrm_regions_new(void)
{
	struct nrm_regions *regions = g_new0(struct nrm_regions, 1);

	regions->by_start = g_tree_new_full(compare_starts, NULL, g_free, NULL);
	return regions;
}

void nrm_regions_free(struct nrm_regions *regions)
{
	g_tree_destroy(regions->by_start);
	g_free(regions);
}

static void insert_part(struct nrm_regions *regions, const struct nrm_region *region,
			uint64_t start, uint64_t end)
{
	struct nrm_region *part;

	if (start >= end)
		return;
	part = g_memdup2(region, sizeof(*region));
	part->start = start;
	part->end = end;
	g_tree_insert(regions->by_start, part, part);
}

/* The last region that starts at or before an address. */
static struct nrm_region *floor_region(const struct nrm_regions *regions, uint64_t address)
{
	const struct nrm_region key = { .start = address };
	GTreeNode *above = g_tree_upper_bound(regions->by_start, &key);
	GTreeNode *node = above ? g_tree_node_previous(above) : g_tree_node_last(regions->by_start);

	return node ? g_tree_node_key(node) : NULL;
}

static void clear_range(struct nrm_regions *regions, uint64_t start, uint64_t end)
{
	struct nrm_region *found;

	regions->last_found = NULL;
	while ((found = floor_region(regions, end - 1)) && found->end > start) {
		struct nrm_region old = *found;

		g_tree_remove(regions->by_start, found);
		insert_part(regions, &old, old.start, start);
		insert_part(regions, &old, end, old.end);
	}
}

static void add_region(struct nrm_regions *regions, const struct nrm_event *event)
{
	const struct nrm_region *below = floor_region(regions, event->map.start);
	struct nrm_region region = {
		.origin = event->map.start - event->map.file_offset,
		.serial = ++regions->serial,
		.writable = event->map.protection & PROT_WRITE,
	};
	uint64_t start = event->map.start;

	if (!strcmp(event->text, "[stack]")) {
		region.kind = NRM_REGION_STACK;
		region.name = g_intern_string(event->text);
		region.origin = event->map.end;
		start = MAX(below ? below->end : 0, start - MIN(start, STACK_ROOM));
	} else if (*event->text) {
		g_autofree char *name = g_utf8_make_valid(path_file_name(event->text), -1);

		region.kind = NRM_REGION_NAMED;
		region.name = g_intern_string(name);
		if (event->map.file_offset && below && below->name == region.name)
			region.origin = below->origin;
	} else if (below && below->end == start && below->kind == NRM_REGION_NAMED &&
		   below->writable && region.writable) {
		region.name = below->name;
		region.origin = below->origin;
	}
	insert_part(regions, &region, start, event->map.end);
}

static bool is_exec(const struct nrm_event *event)
{
	return event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_EXEC;
}

static bool changes_regions(const struct nrm_event *event)
{
	return event->kind == NRM_EVENT_MAP || event->kind == NRM_EVENT_UNMAP || is_exec(event);
}

void nrm_regions_apply(struct nrm_regions *regions, const struct nrm_event *event)
{
	if (is_exec(event)) {
		clear_range(regions, 0, UINT64_MAX);
	} else if (changes_regions(event) && event->map.start < event->map.end) {
		const struct nrm_region *old = nrm_regions_find(regions, event->map.end - 1);
		bool grows_stack =
			old && old->kind == NRM_REGION_STACK && !strcmp(event->text, "[stack]");

		clear_range(regions,
			    grows_stack ? MIN(old->start, event->map.start) : event->map.start,
			    event->map.end);
		if (event->kind == NRM_EVENT_MAP)
			add_region(regions, event);
	}
}

const struct nrm_region *nrm_regions_find(struct nrm_regions *regions, uint64_t address)
{
	const struct nrm_region *region = regions->last_found;

	if (region && address >= region->start && address < region->end)
		return region;
	region = floor_region(regions, address);
	regions->last_found = region;
	return region && address < region->end ? region : NULL;
}

void regions_list(const struct nrm_regions *regions, GPtrArray *list)
{
	for (GTreeNode *node = g_tree_node_first(regions->by_start); node;
	     node = g_tree_node_next(node))
		g_ptr_array_add(list, g_tree_node_key(node));
}

char *region_describe(const struct nrm_region *region, uint64_t origin, uint64_t address)
{
	return g_strdup_printf("%s%c0x%" PRIx64, region->name ? region->name : "[anonymous]",
			       address < origin ? '-' : '+',
			       address < origin ? origin - address : address - origin);
}

struct process {
	/* A forked process starts with the first `inherited` changes of its parent. */
	const struct process *parent;
	guint inherited;
	GArray *changes; /* Of struct nrm_event: those that follow. */
	guint applied;
	struct nrm_regions *regions;
};

struct nrm_region_history {
	GHashTable *by_pid;
	GHashTable *by_tid; /* Borrows from by_pid. */
};

static void free_process(void *data)
{
	struct process *process = data;

	g_array_unref(process->changes);
	nrm_regions_free(process->regions);
	g_free(process);
}

struct nrm_region_history *nrm_region_history_new(void)
{
	struct nrm_region_history *history = g_new(struct nrm_region_history, 1);

	history->by_pid = g_hash_table_new_full(NULL, NULL, NULL, free_process);
	history->by_tid = g_hash_table_new(NULL, NULL);
	return history;
}

void nrm_region_history_free(struct nrm_region_history *history)
{
	if (!history)
		return;
	g_hash_table_destroy(history->by_pid);
	g_hash_table_destroy(history->by_tid);
	g_free(history);
}

static struct process *process_of(struct nrm_region_history *history, const struct nrm_task *task)
{
	struct process *process = g_hash_table_lookup(history->by_pid, GINT_TO_POINTER(task->pid));

	if (!process) {
		process = g_new(struct process, 1);
		*process = (struct process){ .changes = TABLE_NEW(struct nrm_event),
					     .regions = nrm_regions_new() };
		g_hash_table_insert(history->by_pid, GINT_TO_POINTER(task->pid), process);
	}
	return process;
}

static guint change_count(const struct process *process)
{
	return process->inherited + process->changes->len;
}

static const struct nrm_event *change_at(const struct process *process, guint index)
{
	while (index < process->inherited)
		process = process->parent;
	return &g_array_index(process->changes, struct nrm_event, index - process->inherited);
}

static void inherit(struct nrm_region_history *history, const struct nrm_task *task, int32_t maker)
{
	const struct process *parent = g_hash_table_lookup(history->by_tid, GINT_TO_POINTER(maker));
	struct process *process = process_of(history, task);

	if (parent && parent != process && !change_count(process)) {
		process->parent = parent;
		process->inherited = change_count(parent);
	}
	g_hash_table_insert(history->by_tid, GINT_TO_POINTER(task->tid), process);
}

void nrm_region_history_feed(struct nrm_region_history *history, const struct nrm_event *event)
{
	if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_START)
		inherit(history, event->task, (int32_t)event->change.value);
	if (changes_regions(event)) {
		struct nrm_event kept = *event;

		kept.text = g_intern_string(event->text);
		g_array_append_val(process_of(history, event->task)->changes, kept);
	}
}

static void feed_history(void *history, const struct nrm_event *event)
{
	nrm_region_history_feed(history, event);
}

struct nrm_error *region_history_read(struct nrm_region_history *history, struct replay *replay)
{
	const struct replay_settings *settings = &replay->settings;
	uint64_t end;

	if (settings->tid || nrm_reader_task(replay->reader, 2) ||
	    !g_uint64_checked_add(&end, settings->skip, settings->count))
		end = NRM_ALL;
	NRM_TRY(replay_select(replay, 0, 0, end));
	NRM_TRY(replay_each(replay, feed_history, history));
	return replay_rewind(replay);
}

struct nrm_regions *nrm_region_history_at(struct nrm_region_history *history,
					  const struct nrm_task *task, uint64_t time)
{
	struct process *process = process_of(history, task);

	while (process->applied < change_count(process) &&
	       change_at(process, process->applied)->time <= time)
		nrm_regions_apply(process->regions, change_at(process, process->applied++));
	return process->regions;
}

static void rewind_process(G_GNUC_UNUSED void *pid, void *data, G_GNUC_UNUSED void *context)
{
	struct process *process = data;

	process->applied = 0;
	clear_range(process->regions, 0, UINT64_MAX);
}

void nrm_region_history_rewind(struct nrm_region_history *history)
{
	g_hash_table_foreach(history->by_pid, rewind_process, NULL);
}
