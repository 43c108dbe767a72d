/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/arena.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "swtrace/system/proc.h"
#include "swtrace/tracer/mappings.h"

#define MOST_CACHE_BYTES (256 << 20)
#define LEAST_CACHE_BYTES (1 << 20)
#define LEAST_BUFFER_BYTES (128 << 10)
#define MOST_BUFFERS_AT_ONCE 96
/* Of the address space that a limit leaves, the cache takes one part in this many. */
#define SHARE_OF_LIMIT 16

#define PLACE_ALIGNMENT (64ULL << 20)
/* Where the kernel puts position-independent programs. */
#define PROGRAMS_START 0x555500000000ULL
#define PROGRAMS_END 0x600000000000ULL

/* Addresses below `top`, ever further away. */
struct places {
	const struct space *space;
	uint64_t top;
	uint64_t size;
	uint64_t room_below; /* Must be free too. */
	uint64_t step; /* 0 for a single try. */
	bool claimed;
};

static uint64_t address_space_left(pid_t tid)
{
	struct proc_status status;
	struct rlimit limit;

	if (prlimit(tid, RLIMIT_AS, NULL, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
		return UINT64_MAX;
	proc_read_status(tid, &status);
	return limit.rlim_cur - MIN(limit.rlim_cur, status.size_kib << 10);
}

struct arena_sizes arena_sizes_for(pid_t tid)
{
	uint64_t room = address_space_left(tid) / SHARE_OF_LIMIT;
	struct arena_sizes sizes = { .cache_bytes = MOST_CACHE_BYTES };
	struct rlimit own;

	/* The collector maps the caches of all processes, and sets the size of their files. */
	getrlimit(RLIMIT_AS, &own);
	room = MIN(room, own.rlim_cur / SHARE_OF_LIMIT / 2);
	getrlimit(RLIMIT_FSIZE, &own);
	room = MIN(room, own.rlim_cur / 2);
	while (sizes.cache_bytes > room && sizes.cache_bytes)
		sizes.cache_bytes =
			sizes.cache_bytes > LEAST_CACHE_BYTES ? sizes.cache_bytes / 2 : 0;
	sizes.buffer_bytes = CLAMP(sizes.cache_bytes / 16, LEAST_BUFFER_BYTES, MOST_BUFFER_BYTES);
	return sizes;
}

static bool is_free(struct places *places, uint64_t address)
{
	uint64_t start = address - places->room_below, end = address + places->size;

	if (mappings_are_claimed(places->space, start, end))
		places->claimed = true;
	else if (!space_has_mappings(places->space, start, end))
		return true;
	return false;
}

static uint64_t next_place(void *context)
{
	struct places *places = context;

	while (places->top > places->size + places->room_below) {
		uint64_t address = places->top - places->size;

		places->top = places->step ? places->top - MIN(places->top, places->step) : 0;
		places->step *= 2;
		if (is_free(places, address))
			return address;
	}
	return 0;
}

static bool map(struct thread *thread, enum remote_use use, struct places *places,
		struct remote *ret)
{
	int result;

	places->space = thread->space;
	ret->size = places->size;
	result = remote_map(thread, use, next_place, places, ret);
	errno = result == -EEXIST && places->claimed ? EBUSY : -result;
	return !result;
}

static uint64_t table_bytes(uint32_t cache_bytes)
{
	return -(int64_t)CHAIN_OFFSET((int32_t)cache_bytes) - sizeof(uint32_t);
}

static uint64_t segment_bytes(uint32_t buffer_bytes, unsigned int buffers)
{
	return (uint64_t)buffers * (SLOTS_BYTES + buffer_bytes);
}

/*
 * Just below the program: its data is then within reach of the translated code, and its own
 * mappings land where they would untraced.
 */
struct copy *arena_map_copy(struct thread *thread, struct cache *cache)
{
	uint64_t program = proc_auxv(thread->tid, AT_PHDR);
	struct places places = {
		.top = (program >= PROGRAMS_START && program < PROGRAMS_END ? program
									    : PROGRAMS_START) &
		       -PLACE_ALIGNMENT,
		.size = cache->bytes,
		.room_below =
			table_bytes(cache->bytes) + segment_bytes(MOST_BUFFER_BYTES, FIRST_BUFFERS),
		.step = PLACE_ALIGNMENT,
	};
	struct remote code;

	if (!map(thread, REMOTE_CODE, &places, &code))
		return NULL;
	return copy_new(cache, code.local, code.address);
}

static void add_portion(struct portion *portion, struct arena *arena, struct portion **list,
			const struct remote *segment, uint64_t offset)
{
	*portion = (struct portion){ arena, list, *list, segment->local + offset,
				     segment->address + offset };
	*list = portion;
}

static void add_segment(struct arena *arena, const struct remote *segment, unsigned int buffers)
{
	struct portion *portion = g_new(struct portion, 2 * buffers);

	g_array_append_val(arena->segments, *segment);
	g_ptr_array_add(arena->portions, portion);
	arena->buffer_count += buffers;
	g_mutex_lock(&arena->lock);
	for (uint64_t i = buffers; i-- > 0;) {
		add_portion(portion++, arena, &arena->free_slots, segment, i * SLOTS_BYTES);
		add_portion(portion++, arena, &arena->free_buffers, segment,
			    buffers * SLOTS_BYTES + i * arena->buffer_bytes);
	}
	g_mutex_unlock(&arena->lock);
}

struct arena *arena_new(struct thread *thread, const struct copy *copy, uint32_t buffer_bytes)
{
	struct places place = {
		.top = copy->origin,
		.size = table_bytes(copy->cache->bytes) +
			segment_bytes(buffer_bytes, FIRST_BUFFERS),
	};
	struct remote first;
	struct arena *arena;

	if (!map(thread, REMOTE_DATA, &place, &first))
		return NULL;
	arena = g_atomic_rc_box_new0(struct arena);
	arena->header = (struct header *)(first.local + first.size - HEADER_BYTES);
	arena->buffer_bytes = buffer_bytes;
	arena->segments = g_array_new(FALSE, FALSE, sizeof(struct remote));
	arena->portions = g_ptr_array_new_with_free_func(g_free);
	g_mutex_init(&arena->lock);
	add_segment(arena, &first, FIRST_BUFFERS);
	return arena;
}

static const struct remote *segment_number(const struct arena *arena, unsigned int index)
{
	return &g_array_index(arena->segments, struct remote, index);
}

bool arena_grow(struct arena *arena, struct thread *thread)
{
	unsigned int buffers = MIN(arena->buffer_count, MOST_BUFFERS_AT_ONCE);
	uint64_t room = arena_sizes_for(thread->tid).cache_bytes;
	struct places places = {
		.top = segment_number(arena, arena->segments->len - 1)->address,
		.step = PLACE_ALIGNMENT,
	};
	struct remote segment;

	buffers = MIN(buffers, room / segment_bytes(arena->buffer_bytes, 1));
	places.size = segment_bytes(arena->buffer_bytes, buffers);
	errno = ENOMEM;
	if (!buffers || !map(thread, REMOTE_DATA, &places, &segment))
		return false;
	add_segment(arena, &segment, buffers);
	return true;
}

void arena_unmap(const struct arena *arena, const struct space *space, struct thread *thread)
{
	for (unsigned int i = 0; i < arena->segments->len; i++)
		remote_unmap(space, thread, segment_number(arena, i)->address,
			     segment_number(arena, i)->size);
}

bool arena_overlaps(const struct arena *arena, uint64_t start, uint64_t end)
{
	for (unsigned int i = 0; i < arena->segments->len; i++) {
		const struct remote *segment = segment_number(arena, i);

		if (start < segment->address + segment->size && segment->address < end)
			return true;
	}
	return false;
}

static void arena_clear(void *data)
{
	struct arena *arena = data;

	for (unsigned int i = 0; i < arena->segments->len; i++)
		munmap(segment_number(arena, i)->local, segment_number(arena, i)->size);
	g_array_unref(arena->segments);
	g_ptr_array_unref(arena->portions);
	g_mutex_clear(&arena->lock);
}

void arena_unref(struct arena *arena)
{
	g_atomic_rc_box_release_full(arena, arena_clear);
}

static struct portion *take(struct arena *arena, struct portion **list)
{
	struct portion *portion;

	g_mutex_lock(&arena->lock);
	portion = *list;
	if (portion)
		*list = portion->next_free;
	g_mutex_unlock(&arena->lock);
	if (portion)
		g_atomic_rc_box_acquire(arena);
	return portion;
}

struct portion *arena_take_slots(struct arena *arena)
{
	return take(arena, &arena->free_slots);
}

struct portion *arena_take_buffer(struct arena *arena)
{
	return take(arena, &arena->free_buffers);
}

/* The last one released is the next one taken, so that few are ever touched. */
void arena_release(struct portion *portion)
{
	struct arena *arena = portion->arena;

	g_mutex_lock(&arena->lock);
	portion->next_free = *portion->list;
	*portion->list = portion;
	g_mutex_unlock(&arena->lock);
	arena_unref(arena);
}
