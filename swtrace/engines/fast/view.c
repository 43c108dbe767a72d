/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/view.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "swtrace/tracer/tracer.h"

/* Dead fragments stay in their chains, until there are this many. */
#define MOST_RETIRED_TARGETS 4096
#define PAGES_AT_ONCE 64

/* Bits of /proc/PID/pagemap. */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)

/* Regions that agree in all of this can run the same translation, if their bytes agree too. */
struct unit_key {
	uint64_t home;
	uint64_t home_start;
	uint64_t device;
	uint64_t inode;
	uint64_t file_offset;
	uint64_t size;
	uint64_t reach;
	uint64_t fixed_start; /* With REACH_LOW. */
};

static struct binding *binding_number(const GArray *bindings, unsigned int index)
{
	return &g_array_index(bindings, struct binding, index);
}

struct view *view_new(struct space *space, struct tampering *tampering, struct copy *copy)
{
	struct view *view = g_new0(struct view, 1);

	view->space = space;
	view->tampering = tampering;
	view->copy = copy;
	view->own = unit_new(copy->cache, NULL, 0);
	unit_hold(view->own, copy, 0);
	view->bindings = g_array_new(FALSE, FALSE, sizeof(struct binding));
	view->retired = g_array_new(FALSE, FALSE, sizeof(struct binding));
	view->unsteady_pages = g_hash_table_new(NULL, NULL);
	view->entered = g_array_new(FALSE, TRUE, 1);
	return view;
}

struct view *view_fork(const struct view *parent, struct space *child)
{
	struct view *view = view_new(child, parent->tampering, copy_ref(parent->copy));

	for (unsigned int i = 0; i < parent->bindings->len; i++) {
		const struct binding *binding = binding_number(parent->bindings, i);

		if (binding->unit->key && unit_hold(binding->unit, view->copy, binding->base))
			g_array_append_val(view->bindings, *binding);
	}
	return view;
}

static void release_all(const struct view *view, GArray *bindings)
{
	for (unsigned int i = 0; i < bindings->len; i++)
		if (binding_number(bindings, i)->unit != view->own)
			unit_release(binding_number(bindings, i)->unit, view->copy);
	g_array_set_size(bindings, 0);
}

void view_release_retired(struct view *view)
{
	release_all(view, view->retired);
}

void view_free(struct view *view)
{
	release_all(view, view->bindings);
	release_all(view, view->retired);
	unit_release(view->own, view->copy);
	g_array_unref(view->bindings);
	g_array_unref(view->retired);
	g_hash_table_unref(view->unsteady_pages);
	g_array_unref(view->entered);
	copy_unref(view->copy);
	g_free(view);
}

static uint32_t *word_at(const struct view *view, int32_t offset)
{
	return (uint32_t *)(view->origin + offset);
}

static void push(struct view *view, const struct target *target, uint64_t base)
{
	int32_t flavour = target->flavour;
	uint32_t *slot =
		word_at(view, TABLE_OFFSET(flavour)) + (base + target->offset) % TABLE_SLOTS;
	uint32_t number = target->start / LEAST_FRAGMENT_BYTES;

	if (number / 8 >= view->entered->len)
		g_array_set_size(view->entered, number / 8 + 1);
	if (!target->start || view->entered->data[number / 8] >> number % 8 & 1)
		return;
	view->entered->data[number / 8] |= 1 << number % 8;
	/* One call is cheaper than a fault for each page. */
	if (!(view->flavours >> flavour & 1))
		madvise(word_at(view, TABLE_OFFSET(flavour)), TABLE_BYTES, MADV_POPULATE_WRITE);
	view->flavours |= 1 << flavour;
	*word_at(view, CHAIN_OFFSET((int32_t)target->start)) = *slot;
	__atomic_store_n(slot, target->start + target->indirect_entry, __ATOMIC_RELEASE);
}

static void push_targets(struct view *view, const struct unit *unit, uint64_t base)
{
	for (unsigned int i = 0; view->origin && i < unit->targets->len; i++)
		push(view, &g_array_index(unit->targets, struct target, i), base);
}

/* Threads may run meanwhile: each entry compares its target, and a lookup that fails asks. */
static void refill_tables(struct view *view)
{
	for (int32_t flavour = 0; flavour < FLAVOURS; flavour++)
		if (view->flavours >> flavour & 1)
			memset(word_at(view, TABLE_OFFSET(flavour)), 0, TABLE_BYTES);
	g_array_set_size(view->entered, 0);
	view->own->retired_targets = 0;
	push_targets(view, view->own, 0);
	for (unsigned int i = 0; i < view->bindings->len; i++) {
		const struct binding *binding = binding_number(view->bindings, i);

		if (binding->unit != view->own)
			push_targets(view, binding->unit, binding->base);
	}
}

void view_open(struct view *view, uint8_t *origin)
{
	view->origin = origin;
	refill_tables(view);
}

void view_enter(struct view *view, const struct fragment *fragment, uint64_t base)
{
	if (view->own->retired_targets > MOST_RETIRED_TARGETS)
		refill_tables(view);
	push(view, unit_add_target(fragment->node), base);
}

static const struct binding *find_binding(const struct view *view, uint64_t pc)
{
	for (unsigned int i = 0; i < view->bindings->len; i++) {
		const struct binding *binding = binding_number(view->bindings, i);

		if (pc >= binding->start && pc < binding->end)
			return binding;
	}
	return NULL;
}

struct binding view_binding_at(const struct view *view, uint64_t pc)
{
	const struct binding *binding = find_binding(view, pc);

	return binding ? *binding : (struct binding){ .unit = view->own };
}

static bool find_base(const GArray *bindings, const struct unit *unit, uint64_t *ret)
{
	for (unsigned int i = 0; i < bindings->len; i++) {
		*ret = binding_number(bindings, i)->base;
		if (binding_number(bindings, i)->unit == unit)
			return true;
	}
	return false;
}

bool view_base_of(const struct view *view, const struct unit *unit, uint64_t *ret)
{
	*ret = 0;
	return unit == view->own || find_base(view->bindings, unit, ret) ||
	       find_base(view->retired, unit, ret);
}

bool view_is_unsteady(const struct view *view, uint64_t start, uint64_t end)
{
	for (uint64_t page = start / CODE_PAGE_BYTES;
	     g_hash_table_size(view->unsteady_pages) && page * CODE_PAGE_BYTES < end; page++)
		if (g_hash_table_contains(view->unsteady_pages, GSIZE_TO_POINTER(page)))
			return true;
	return false;
}

/* A page that the process, or a debugger, has written to is no longer the file's. */
static bool is_as_its_file(const struct space *space, const struct image_region *region)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/pagemap", space->images_key);
	size_t count = (region->end - region->start) / getpagesize();
	g_autofree uint64_t *pages = g_new(uint64_t, count);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool same = fd >= 0 && pread(fd, pages, count * sizeof(*pages),
				     (off_t)(region->start / getpagesize() * sizeof(*pages))) ==
				       (ssize_t)(count * sizeof(*pages));

	for (size_t i = 0; same && i < count; i++)
		same = pages[i] & PAGE_OF_FILE || !(pages[i] & (PAGE_PRESENT | PAGE_SWAPPED));
	if (fd >= 0)
		close(fd);
	return same;
}

/* A file may have been written over since the unit was read from it. */
static bool has_source_of(const struct space *space, const struct unit *unit, uint64_t base)
{
	g_autofree uint8_t *now = g_malloc(PAGES_AT_ONCE * CODE_PAGE_BYTES);
	void *const *pages = unit->source->pdata;

	for (size_t first = 0, count; first < unit->source->len; first += MAX(count, 1)) {
		for (count = 0; count < PAGES_AT_ONCE && first + count < unit->source->len &&
				pages[first + count];)
			count++;
		if (count && !space_read(space, base + first * CODE_PAGE_BYTES, now,
					 count * CODE_PAGE_BYTES))
			return false;
		for (size_t i = 0; i < count; i++)
			if (memcmp(now + i * CODE_PAGE_BYTES, pages[first + i], CODE_PAGE_BYTES) !=
			    0)
				return false;
	}
	return true;
}

static GBytes *key_of(const struct view *view, const struct image_region *region)
{
	struct space *space = view->space;
	struct unit_key key = {
		.device = region->device,
		.inode = region->inode,
		.file_offset = region->file_offset,
		.size = region->end - region->start,
		.reach = translator_reach(region->start, region->end, view->copy->origin),
	};
	uint64_t shift = 0;

	key.home = recording_home(space->tracer->recording, space_pid(space),
				  space_mapping(space, region->start), &shift);
	key.home_start = region->start - shift;
	key.fixed_start = key.reach & REACH_LOW ? region->start : 0;
	return g_bytes_new(&key, sizeof(key));
}

static bool overlaps_binding(const struct view *view, const struct image_region *region)
{
	for (unsigned int i = 0; i < view->bindings->len; i++)
		if (binding_number(view->bindings, i)->start < region->end &&
		    region->start < binding_number(view->bindings, i)->end)
			return true;
	return false;
}

/* NULL if the region cannot use one. */
static struct unit *hold_shared_unit(struct view *view, const struct image_region *region)
{
	struct cache *cache = view->copy->cache;
	g_autoptr(GBytes) key = NULL;
	struct unit *unit;
	uint64_t base;

	if (cache->full || view_is_unsteady(view, region->start, region->end) ||
	    overlaps_binding(view, region) || !is_as_its_file(view->space, region))
		return NULL;
	key = key_of(view, region);
	unit = g_hash_table_lookup(cache->units, key);
	if (unit && view_base_of(view, unit, &base))
		return NULL;
	if (unit && !has_source_of(view->space, unit, region->start))
		g_clear_pointer(&unit, unit_forget);
	if (!unit)
		unit = unit_new(cache, g_steal_pointer(&key), region->end - region->start);
	return unit_hold(unit, view->copy, region->start) ? unit : NULL;
}

static void watch_file(const struct view *view, const struct image_region *region)
{
	g_autofree char *path =
		g_strdup_printf("/proc/%d/root%s", view->space->images_key, region->path);

	tampering_watch(view->tampering, path);
}

struct binding view_bind(struct view *view, const struct image_region *region)
{
	struct binding binding = { view->own, 0, region->start, region->end };
	struct unit *shared;

	if (!region->inode || space_region_is_open(region))
		return binding;
	shared = hold_shared_unit(view, region);
	if (!shared || !shared->chunks.list->len)
		watch_file(view, region);
	if (shared) {
		binding.unit = shared;
		binding.base = region->start;
		push_targets(view, shared, binding.base);
	}
	g_array_append_val(view->bindings, binding);
	return binding;
}

static const uint8_t *source_page(const struct view *view, const struct binding *binding,
				  uint64_t number)
{
	void **page = &binding->unit->source->pdata[number];

	if (!*page) {
		*page = g_malloc(CODE_PAGE_BYTES);
		if (space_read_code(view->space, binding->base + number * CODE_PAGE_BYTES, *page,
				    CODE_PAGE_BYTES) < CODE_PAGE_BYTES)
			g_clear_pointer(page, g_free);
	}
	return *page;
}

size_t view_read(const struct view *view, const struct binding *binding, uint64_t pc, uint8_t *out,
		 size_t size)
{
	size_t done = 0;

	if (binding->unit == view->own)
		return space_read_code(view->space, pc, out, size);
	while (done < size && pc + done < binding->end) {
		uint64_t offset = pc + done - binding->base;
		size_t part = MIN(size - done, CODE_PAGE_BYTES - offset % CODE_PAGE_BYTES);
		const uint8_t *page = source_page(view, binding, offset / CODE_PAGE_BYTES);

		if (!page)
			break;
		memcpy(out + done, page + offset % CODE_PAGE_BYTES, part);
		done += part;
	}
	return done;
}

static bool has_changed(const struct view *view, const struct fragment *fragment)
{
	struct plan *plan = view->copy->cache->plan;
	uint8_t now[NRM_MAX_INSN_BYTES];

	plan_start(plan, fragment->node->offset, false, false);
	fragment_append(fragment, 0, fragment->count);
	for (const struct nrm_insn *insn = plan->insns; insn < plan->insns + plan->count; insn++)
		if (space_read_code(view->space, insn->address, now, insn->length) !=
			    insn->length ||
		    memcmp(now, insn->bytes, insn->length) != 0)
			return true;
	return false;
}

static const struct fragment *find_changed_fragment(const struct view *view)
{
	for (unsigned int i = 0; i < view->own->chunks.list->len; i++) {
		const GPtrArray *fragments =
			((struct chunk *)view->own->chunks.list->pdata[i])->fragments;

		for (unsigned int j = 0; j < fragments->len; j++) {
			const struct fragment *fragment = fragments->pdata[j];

			if (fragment_is_live(fragment) && !fragment->verifies &&
			    has_changed(view, fragment))
				return fragment;
		}
	}
	return NULL;
}

bool view_find_changed(const struct view *view, uint64_t *ret_start, uint64_t *ret_end)
{
	const struct fragment *fragment;
	struct image_region region;

	for (unsigned int i = 0; i < view->bindings->len; i++) {
		const struct binding *binding = binding_number(view->bindings, i);

		region.start = *ret_start = binding->start;
		region.end = *ret_end = binding->end;
		if (binding->unit != view->own &&
		    (!is_as_its_file(view->space, &region) ||
		     !has_source_of(view->space, binding->unit, binding->base)))
			return true;
	}
	fragment = find_changed_fragment(view);
	if (!fragment)
		return false;
	region = (struct image_region){ .start = fragment->node->offset,
					.end = fragment->node->offset + 1 };
	space_region(view->space, region.start, &region);
	*ret_start = region.start;
	*ret_end = region.end;
	return true;
}

static void mark_unsteady(struct view *view, uint64_t start, uint64_t end)
{
	for (uint64_t page = start / CODE_PAGE_BYTES; page * CODE_PAGE_BYTES < end; page++)
		g_hash_table_add(view->unsteady_pages, GSIZE_TO_POINTER(page));
}

bool view_invalidate(struct view *view, uint64_t start, uint64_t end, bool unseen)
{
	bool changed = unit_invalidate(view->own, start, end), retired = false;

	if (unseen)
		mark_unsteady(view, start, end);
	for (unsigned int i = view->bindings->len; start < end && i-- > 0;) {
		struct binding *binding = binding_number(view->bindings, i);

		if (binding->end <= start || end <= binding->start)
			continue;
		if (binding->unit != view->own) {
			g_array_append_val(view->retired, *binding);
			retired = true;
		}
		/* What is left of it is likely to change again, so it stays the process's own. */
		binding->unit = view->own;
		binding->base = 0;
		if (start <= binding->start && binding->end <= end)
			g_array_remove_index(view->bindings, i);
	}
	if (retired && view->origin)
		refill_tables(view);
	view->space->generation += changed || retired;
	return retired;
}
