/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/space.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "swtrace/tracer/poke.h"
#include "swtrace/tracer/tasks.h"

struct space *space_new(struct tracer *tracer, pid_t tid)
{
	/* Not /proc/PID/mem, whose writers the fast engine watches. */
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/mem", tid, tid);
	struct space *space = g_new0(struct space, 1);

	space->tracer = tracer;
	space->images_key = tid;
	space->memory = open(path, O_RDWR | O_CLOEXEC);
	space->decoded = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	space->open_calls = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	space->breakpoints = breakpoints_new();
	space->entries = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	return space;
}

struct space *space_fork(struct space *parent, pid_t child)
{
	struct space *space = space_new(parent->tracer, child);

	images_fork(space->tracer->images, parent->images_key, child);
	space->generation = parent->generation;
	space->spare_code = parent->spare_code;
	space->loader_hook = parent->loader_hook;
	space->planted_entries = parent->planted_entries;
	g_array_append_vals(space->entries, parent->entries->data, parent->entries->len);
	space->goroutine_switch = parent->goroutine_switch;
	space->rseq_signature = parent->rseq_signature;
	space->heap_end = parent->heap_end;
	space->shares_memory = parent->shares_memory;
	space->low_code_start = parent->low_code_start;
	space->low_code_end = parent->low_code_end;
	breakpoints_inherit(space, parent);
	if (parent->accelerated)
		space->tracer->accelerator->fork_space(space, parent);
	return space;
}

pid_t space_pid(const struct space *space)
{
	const struct thread *thread = space->threads->data;

	return thread->process->pid;
}

void space_join(struct space *space, struct thread *thread)
{
	space->threads = g_list_prepend(space->threads, thread);
	thread->space = space;
}

void space_part(struct thread *thread)
{
	struct space *space = g_steal_pointer(&thread->space);

	space->threads = g_list_remove(space->threads, thread);
	if (space->threads)
		return;
	if (space->accelerated)
		space->tracer->accelerator->free_space(space);
	images_forget(space->tracer->images, space->images_key);
	if (space->memory >= 0)
		close(space->memory);
	g_hash_table_unref(space->decoded);
	g_hash_table_unref(space->open_calls);
	g_hash_table_unref(space->breakpoints);
	g_array_unref(space->entries);
	g_free(space);
}

bool space_read(const struct space *space, uint64_t address, void *out, size_t size)
{
	return pread(space->memory, out, size, (off_t)address) == (ssize_t)size;
}

/*
 * Many kernels let a memory file change code only while its own thread lives and is traced by us,
 * and some never do. ptrace always can, through a thread that is stopped.
 */
bool space_write(const struct space *space, uint64_t address, const void *data, size_t size)
{
	if (pwrite(space->memory, data, size, (off_t)address) == (ssize_t)size)
		return true;
	for (const GList *link = space->threads; link; link = link->next)
		if (poke(((const struct thread *)link->data)->tid, address, data, size))
			return true;
	return false;
}

size_t space_read_code(const struct space *space, uint64_t address, uint8_t *out, size_t size)
{
	ssize_t got = pread(space->memory, out, size, (off_t)address);

	if (got <= 0)
		return 0;
	breakpoints_mask(space, address, out, got);
	return got;
}

bool space_region(const struct space *space, uint64_t address, struct image_region *ret)
{
	return images_region(space->tracer->images, space->images_key, address, ret);
}

struct search {
	uint64_t start;
	uint64_t end;
	bool found;
};

static void look_at_region(void *context, const struct nrm_event *event)
{
	struct search *search = context;

	search->found |= event->map.start < search->end && search->start < event->map.end;
}

bool space_has_mappings(const struct space *space, uint64_t start, uint64_t end)
{
	struct search search = { start, end, false };

	images_list(space->tracer->images, space->images_key, look_at_region, &search);
	return search.found;
}

/* Writes to a file show through a private mapping too, and scratch files are there to be written.
 */
bool space_region_is_open(const struct image_region *region)
{
	return region->protection & PROT_WRITE || region->shared ||
	       g_str_has_prefix(region->path, "/memfd:") ||
	       g_str_has_prefix(region->path, "/dev/shm/");
}

uint32_t space_mapping(const struct space *space, uint64_t address)
{
	return images_mapping(space->tracer->images, space->images_key, address);
}

static void note_region(struct space *space, const struct nrm_event *event)
{
	struct image_region region;

	if (event->map.protection & PROT_WRITE && space_region(space, event->map.start, &region))
		space->shares_memory |= region.shared;
	if (!(event->map.protection & PROT_EXEC) || event->map.start >> HIGH_ADDRESS_BITS)
		return;
	if (!space->low_code_end || event->map.start < space->low_code_start)
		space->low_code_start = event->map.start;
	space->low_code_end = MAX(space->low_code_end, event->map.end);
}

static void mapping_changed(void *context, const struct nrm_event *event)
{
	struct thread *thread = context;

	if (event->kind == NRM_EVENT_UNMAP)
		breakpoints_forget(thread->space, event->map.start, event->map.end);
	else
		note_region(thread->space, event);
	if (thread->space->accelerated)
		thread->tracer->accelerator->code_changed(thread->space, event->map.start,
							  event->map.end, false);
	outlet_event(thread->outlet, event);
}

void space_map(struct thread *thread, const struct image_region *region)
{
	struct nrm_event event = {
		.kind = NRM_EVENT_MAP,
		.text = region->path,
		.map = { region->start, region->end, region->file_offset, region->protection },
	};

	images_map(thread->tracer->images, thread->space->images_key, region);
	mapping_changed(thread, &event);
}

void space_unmap(struct thread *thread, uint64_t start, uint64_t end)
{
	images_unmap(thread->tracer->images, thread->space->images_key, start, end);
	mapping_changed(thread,
			&(struct nrm_event){ .kind = NRM_EVENT_UNMAP, .map = { start, end } });
}

static void find_heap(void *context, const struct nrm_event *event)
{
	struct space *space = context;

	if (strcmp(event->text, "[heap]") == 0)
		space->heap_end = event->map.end;
}

void space_refresh(struct thread *thread)
{
	struct space *space = thread->space;
	struct images *images = thread->tracer->images;
	const struct thread *owner = thread_find(thread->tracer, space->images_key);

	/* The maps file of a thread that has exited is empty. */
	if (!owner || owner->space != space) {
		images_fork(images, space->images_key, thread->tid);
		if (!owner)
			images_forget(images, space->images_key);
		space->images_key = thread->tid;
	}
	images_refresh(images, space->images_key, mapping_changed, thread);
	images_list(images, space->images_key, find_heap, space);
}
