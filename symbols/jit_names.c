/* SPDX-License-Identifier: MIT */
#include "symbols/jit_names.h"

#include <stdlib.h>
#include <string.h>

#define DUMP_MAGIC 0x4a695444
#define DUMP_COUNTS_CYCLES 1
#define LARGEST_SIZE_CLASS 40

/* As the jitdump specification in the kernel's tools/perf has them. */
struct dump_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct dump_record {
	enum {
		CODE_LOAD,
		CODE_MOVE
	} kind;
	uint32_t size;
	uint64_t time;
};

struct dump_load {
	struct dump_record head;
	uint32_t pid, tid;
	uint64_t region, start, size, index; /* Then the name, and the code */
};

struct dump_move {
	struct dump_record head;
	uint32_t pid, tid;
	uint64_t region, old_start, start, size, index;
};

/*
 * Entries overlap, so they cannot be sorted. One of at most 2^N bytes is in the bucket of N and of
 * its start's multiple of 2^N, and an address is then in one of two buckets for each N.
 */
struct jit_names {
	GHashTable *buckets; /* Each is a GPtrArray of entries, in the order of their coming. */
	uint64_t size_classes; /* A bit for each N in use. */
	GStringChunk *texts;
	enum {
		DUMP_UNREAD,
		DUMP_TIMED,
		DUMP_UNTIMED,
		DUMP_FOREIGN
	} dump;
	uint64_t last_time;
};

struct jit_names *jit_names_new(void)
{
	struct jit_names *names = g_new0(struct jit_names, 1);

	names->buckets = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	names->texts = g_string_chunk_new(4096);
	return names;
}

void jit_names_free(struct jit_names *names)
{
	g_hash_table_unref(names->buckets);
	g_string_chunk_free(names->texts);
	g_free(names);
}

static void *bucket_key(unsigned int size_class, uint64_t multiple)
{
	return GSIZE_TO_POINTER(multiple << 6 | size_class);
}

static bool add(struct jit_names *names, struct jit_entry entry)
{
	unsigned int size_class = MAX(g_bit_storage(entry.size - 1), 6);
	GPtrArray *bucket;
	void *key;

	if (entry.start + entry.size <= entry.start || size_class > LARGEST_SIZE_CLASS ||
	    !*entry.name)
		return false;
	key = bucket_key(size_class, entry.start >> size_class);
	bucket = g_hash_table_lookup(names->buckets, key);
	if (!bucket) {
		bucket = g_ptr_array_new_with_free_func(g_free);
		g_hash_table_insert(names->buckets, key, bucket);
	}
	entry.name = g_string_chunk_insert_const(names->texts, entry.name);
	g_ptr_array_add(bucket, g_memdup2(&entry, sizeof(entry)));
	names->size_classes |= 1ULL << size_class;
	return true;
}

static bool fits_better(const struct jit_entry *entry, const struct jit_entry *best, uint64_t time)
{
	if (!best || (entry->time <= time) != (best->time <= time))
		return !best || entry->time <= time;
	if (entry->time > time && entry->batch != best->batch)
		return entry->batch < best->batch;
	return entry->time > best->time;
}

const struct jit_entry *jit_names_at(const struct jit_names *names, uint64_t address, uint64_t time)
{
	const struct jit_entry *best = NULL;

	for (unsigned int i = 0; i <= 2 * LARGEST_SIZE_CLASS + 1; i++) {
		const GPtrArray *bucket =
			names->size_classes >> i / 2 & 1
				? g_hash_table_lookup(names->buckets,
						      bucket_key(i / 2, (address >> i / 2) - i % 2))
				: NULL;

		for (size_t j = bucket ? bucket->len : 0; j--;) {
			const struct jit_entry *entry = bucket->pdata[j];

			if (address - entry->start >= entry->size)
				continue;
			if (fits_better(entry, best, time))
				best = entry;
			if (entry->time <= time)
				break;
		}
	}
	return best;
}

size_t jit_names_add_map(struct jit_names *names, char *text, uint64_t time)
{
	size_t count = 0;

	for (char *line; (line = strsep(&text, "\r\n"));) {
		struct jit_entry entry = { .batch = time };
		char *size, *name;

		entry.start = strtoull(line, &size, 16);
		entry.size = strtoull(size, &name, 16);
		if (!g_ascii_isspace(*size) || !g_ascii_isspace(*name))
			continue;
		/* A later line is later in time. */
		entry.time = names->last_time = MAX(time, names->last_time + 1);
		entry.name = g_strstrip(name);
		count += add(names, entry);
	}
	return count;
}

static uint64_t take_header(struct jit_names *names, const uint8_t *bytes, size_t size)
{
	struct dump_header header;

	if (size < sizeof(header))
		return 0;
	memcpy(&header, bytes, sizeof(header));
	if (header.magic != DUMP_MAGIC || header.size < sizeof(header)) {
		names->dump = DUMP_FOREIGN;
		return 0;
	}
	names->dump = header.flags & DUMP_COUNTS_CYCLES ? DUMP_UNTIMED : DUMP_TIMED;
	return header.size;
}

/* False when more of the record is needed. */
static bool take_record(struct jit_names *names, const struct dump_record *record,
			const uint8_t *bytes, size_t size)
{
	struct dump_load load;
	struct dump_move move;
	const struct jit_entry *moved;

	if (record->kind == CODE_LOAD && size > sizeof(load) &&
	    memchr(bytes + sizeof(load), 0, size - sizeof(load))) {
		memcpy(&load, bytes, sizeof(load));
		add(names, (struct jit_entry){ load.start, load.size, record->time,
					       (const char *)bytes + sizeof(load), record->time });
		return true;
	}
	if (record->kind == CODE_MOVE && size >= sizeof(move)) {
		memcpy(&move, bytes, sizeof(move));
		moved = jit_names_at(names, move.old_start, record->time);
		if (moved)
			add(names, (struct jit_entry){ move.start, move.size, record->time,
						       moved->name, record->time });
	}
	return size == record->size || (record->kind != CODE_LOAD && record->kind != CODE_MOVE);
}

uint64_t jit_names_add_dump(struct jit_names *names, const uint8_t *bytes, size_t size,
			    uint64_t time)
{
	uint64_t at = names->dump == DUMP_UNREAD ? take_header(names, bytes, size) : 0;
	uint64_t now = g_get_monotonic_time() * 1000 + 1000;
	struct dump_record record;

	for (; (names->dump == DUMP_TIMED || names->dump == DUMP_UNTIMED) &&
	       at + sizeof(record) <= size;
	     at += record.size) {
		memcpy(&record, bytes + at, sizeof(record));
		if (names->dump == DUMP_UNTIMED || !record.time || record.time > now)
			record.time = names->last_time = MAX(time, names->last_time + 1);
		if (record.size < sizeof(record) ||
		    !take_record(names, &record, bytes + at, MIN(size - at, record.size)))
			break;
	}
	return at;
}

bool jit_names_dump_is_foreign(const struct jit_names *names)
{
	return names->dump == DUMP_FOREIGN;
}
