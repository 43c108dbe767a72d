/* SPDX-License-Identifier: MIT */
/* The address space of each process. */
#include <sys/mman.h>

#include "swtrace/images/internal.h"
#include "swtrace/system/pids.h"

static void process_free(void *data)
{
	struct image_process *process = data;

	regions_free(process->regions);
	regions_free(process->hidden);
	g_free(process);
}

struct images *images_new(struct nrm_writer *writer)
{
	struct images *images = g_new0(struct images, 1);

	g_mutex_init(&images->lock);
	images->writer = writer;
	images->paths = g_string_chunk_new(4096);
	images->processes = g_hash_table_new_full(NULL, NULL, NULL, process_free);
	images->modules = g_ptr_array_new_with_free_func(module_free);
	images->modules_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	images->places = g_ptr_array_new();
	images->known_places = places_new_set();
	images->mappings = g_ptr_array_new();
	images->jits = g_ptr_array_new_with_free_func(jit_free);
	images->sought = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	images->kernel_named = g_hash_table_new(NULL, NULL);
	return images;
}

/* One notice stands for all processes, which mostly share their mistake. */
static void store_jit_names(struct images *images, struct jit *jit)
{
	g_autofree char *notice = jit_store(jit, images->writer);

	if (!images->notice)
		images->notice = g_steal_pointer(&notice);
}

const char *images_flush(struct images *images)
{
	LOCKED(images);

	for (size_t i = 0; i < images->jits->len; i++)
		store_jit_names(images, images->jits->pdata[i]);
	return images->notice;
}

void images_free(struct images *images)
{
	if (!images)
		return;
	unwinder_free(images->unwinder);
	g_hash_table_unref(images->processes);
	g_hash_table_unref(images->modules_by_key);
	g_hash_table_unref(images->known_places);
	g_hash_table_unref(images->kernel_named);
	g_hash_table_unref(images->sought);
	g_ptr_array_unref(images->jits);
	g_ptr_array_unref(images->modules);
	g_ptr_array_unref(images->places);
	g_ptr_array_unref(images->mappings);
	g_string_chunk_free(images->paths);
	kernel_symbols_free(images->kernel);
	g_free(images->kernel_mappings);
	g_free(images->notice);
	g_mutex_clear(&images->lock);
	g_free(images);
}

static struct image_process *need_process(struct images *images, pid_t pid)
{
	struct image_process *process = find_process(images, pid);

	if (process)
		return process;
	process = g_new(struct image_process, 1);
	*process = (struct image_process){ .pid = pid,
					   .regions = regions_new(),
					   .hidden = regions_new() };
	g_hash_table_insert(images->processes, GINT_TO_POINTER(pid), process);
	return process;
}

/* Opens a file of code at once, since it may be gone by the time that its code has run. */
static void hold_file(struct images *images, struct image_process *process, struct region *region)
{
	if ((region->at.protection & PROT_EXEC) && *region->at.path == '/')
		module_of(images, process, region);
}

/* When the first thread has exited, only the others show the address space. */
static char *read_maps(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
	g_autoptr(GArray) threads = NULL;
	char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL) || *text)
		return text;
	g_clear_pointer(&text, g_free);
	threads = pids_of_threads(pid);
	for (guint i = 0; i < threads->len; i++) {
		g_autofree char *other = g_strdup_printf("/proc/%d/task/%d/maps", pid,
							 g_array_index(threads, pid_t, i));

		if (g_file_get_contents(other, &text, NULL, NULL) && *text)
			return text;
		g_clear_pointer(&text, g_free);
	}
	return NULL;
}

static void reread(struct images *images, pid_t pid, GArray *events)
{
	LOCKED(images);
	g_autofree char *text = read_maps(pid);
	g_autoptr(Regions) before = NULL;
	struct image_process *process;

	if (!text)
		return;
	process = need_process(images, pid);
	before = process->regions;
	process->regions = regions_parse(text, images->paths);
	FOR_EACH_REGION(hidden, process->hidden)
		nrm_ranges_remove(process->regions, hidden->at.start, hidden->at.end);
	regions_inherit(process->regions, before);
	FOR_EACH_REGION(region, process->regions)
		hold_file(images, process, region);
	regions_compare(before, process->regions, events);
}

/* Without the lock, so that the receiver may call back. */
static void report(const GArray *events, images_change_fn *receiver, void *context)
{
	for (size_t i = 0; receiver && i < events->len; i++)
		receiver(context, &g_array_index(events, struct nrm_event, i));
}

void images_refresh(struct images *images, pid_t pid, images_change_fn *changed, void *context)
{
	g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct nrm_event));

	reread(images, pid, events);
	report(events, changed, context);
}

void images_list(struct images *images, pid_t pid, images_change_fn *each, void *context)
{
	g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct nrm_event));
	g_autoptr(Regions) nothing = regions_new();

	g_mutex_lock(&images->lock);
	regions_compare(nothing, need_process(images, pid)->regions, events);
	g_mutex_unlock(&images->lock);
	report(events, each, context);
}

void images_map(struct images *images, pid_t pid, const struct image_region *region)
{
	LOCKED(images);
	struct image_process *process = need_process(images, pid);
	const struct region *old = regions_at(process->regions, region->start);
	struct region added = { .at = *region };

	if (region->start >= region->end)
		return;
	if (old) {
		added.replaced = old->module ?: old->replaced;
		added.bias = old->bias;
	}
	region_keep_path(&added, images->paths);
	hold_file(images, process, regions_put(process->regions, &added));
}

void images_unmap(struct images *images, pid_t pid, uint64_t start, uint64_t end)
{
	LOCKED(images);
	struct image_process *process = find_process(images, pid);

	if (!process)
		return;
	nrm_ranges_remove(process->regions, start, end);
	nrm_ranges_remove(process->hidden, start, end);
}

void images_hide(struct images *images, pid_t pid, uint64_t start, uint64_t end)
{
	LOCKED(images);
	struct image_process *process = need_process(images, pid);

	if (start >= end)
		return;
	regions_put(process->hidden, &(struct region){ .at = { start, end, .path = "" } });
	nrm_ranges_remove(process->regions, start, end);
}

static void forget(struct images *images, pid_t pid)
{
	struct image_process *process = find_process(images, pid);

	if (process && process->jit) {
		store_jit_names(images, process->jit);
		jit_end(process->jit);
	}
	g_hash_table_remove(images->processes, GINT_TO_POINTER(pid));
}

void images_fork(struct images *images, pid_t parent, pid_t child)
{
	LOCKED(images);
	struct image_process *from = find_process(images, parent), *to;

	if (!from || parent == child)
		return;
	forget(images, child);
	to = need_process(images, child);
	to->parent_jit = from->jit ?: from->parent_jit;
	to->fork_time = from->jit ? nrm_now() : from->fork_time;
	FOR_EACH_REGION(region, from->regions)
		regions_put(to->regions, region);
	FOR_EACH_REGION(region, from->hidden)
		regions_put(to->hidden, region);
}

void images_forget(struct images *images, pid_t pid)
{
	LOCKED(images);

	forget(images, pid);
}

bool images_region(struct images *images, pid_t pid, uint64_t address, struct image_region *ret)
{
	LOCKED(images);
	struct image_process *process = find_process(images, pid);
	const struct region *region = process ? regions_at(process->regions, address) : NULL;

	if (region)
		*ret = region->at;
	return region;
}
