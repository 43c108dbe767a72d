// SPDX-License-Identifier: MIT
#include "libnrm/read/dictionary.h"

#include <stdlib.h>

#include "libnrm/read/blocks.h"

/* What an entry of an nrm_intern takes, besides its key. */
#define INTERNED_BYTES 64
/* Symbols overlap only as aliases, entry points and reused JIT code do: a few deep. */
#define SYMBOL_OVERLAP 16

static const char *take_text(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	const char *text = nrm_input_text(in);

	return nrm_arena_keep(&dictionary->arena, text, strlen(text) + 1) ?: "";
}

/* The id of an earlier definition, or 0 for none. */
static uint32_t take_id(const struct nrm_dictionary *dictionary, struct nrm_input *in,
			enum nrm_definition_kind kind)
{
	return nrm_input_number(in, nrm_dictionary_count(dictionary, kind));
}

static uint32_t take_u32(struct nrm_input *in)
{
	return nrm_input_number(in, UINT32_MAX);
}

static uint64_t take_u64(struct nrm_input *in)
{
	return nrm_input_number(in, UINT64_MAX);
}

void *nrm_dictionary_add(struct nrm_dictionary *dictionary, enum nrm_definition_kind kind,
			 const void *item, size_t size)
{
	void *copy =
		dictionary->arena.failed ? NULL : nrm_arena_keep(&dictionary->arena, item, size);

	if (copy)
		nrm_bytes_append(&dictionary->tables[kind], &copy, sizeof(copy));
	dictionary->arena.failed |= dictionary->tables[kind].failed;
	return dictionary->arena.failed ? NULL : copy;
}

/* Adds a structure that has an id, unless it was read badly. */
#define ADD(dictionary, in, kind, item)                          \
	((item).id = nrm_dictionary_count(dictionary, kind) + 1, \
	 !(in)->failed && nrm_dictionary_add(dictionary, kind, &(item), sizeof(item)))

static bool load_info(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	struct nrm_info *info = &dictionary->info;

	info->arch = take_u32(in);
	info->capabilities = take_u32(in);
	info->cpus = take_u32(in);
	info->cpu_hz = take_u64(in);
	info->start_time = take_u64(in);
	info->start_realtime = take_u64(in);
	info->engine = take_text(dictionary, in);
	info->command = take_text(dictionary, in);
	info->host = take_text(dictionary, in);
	info->kernel = take_text(dictionary, in);
	info->version = nrm_input_more(in) ? nrm_input_number(in, NRM_FORMAT_VERSION) : 1;
	dictionary->has_info = true;
	return !in->failed;
}

/* Makes a key of one of the dictionary's tables stand for `id`. */
static bool enter(struct nrm_dictionary *dictionary, struct nrm_intern *table, const void *key,
		  size_t size, uint32_t id)
{
	uint32_t *entry = nrm_arena_charge(&dictionary->arena, size + INTERNED_BYTES)
				  ? nrm_intern(table, key, size)
				  : NULL;

	if (entry)
		*entry = id;
	dictionary->arena.failed |= !entry;
	return entry;
}

static bool load_property(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	const char *key = nrm_input_text(in), *value = nrm_input_text(in);

	return !in->failed &&
	       nrm_dictionary_add(dictionary, NRM_DEFINE_PROPERTY, value, strlen(value) + 1) &&
	       enter(dictionary, &dictionary->properties, key, strlen(key) + 1,
		     nrm_dictionary_count(dictionary, NRM_DEFINE_PROPERTY));
}

/* Home 0 marks a space that has placements at all. */
static bool load_placement(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	uint32_t key[2] = { take_u32(in), 0 };
	uint32_t home = take_id(dictionary, in, NRM_DEFINE_MAPPING);
	uint32_t mapping = take_id(dictionary, in, NRM_DEFINE_MAPPING);

	if (!key[0] || !home || !mapping ||
	    !enter(dictionary, &dictionary->placements, key, sizeof(key), 1))
		return false;
	key[1] = home;
	return enter(dictionary, &dictionary->placements, key, sizeof(key), mapping);
}

static bool load_task(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	struct nrm_task task = { .pid = take_u32(in), .process_name = "", .thread_name = "" };

	task.tid = take_u32(in);
	task.space = nrm_input_more(in) ? take_u32(in) : 0;
	return nrm_dictionary_count(dictionary, NRM_DEFINE_TASK) < NRM_MAX_TASKS &&
	       ADD(dictionary, in, NRM_DEFINE_TASK, task);
}

static bool load_task_names(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	struct nrm_task *task = nrm_dictionary_find(dictionary, NRM_DEFINE_TASK, take_u32(in));

	if (!task)
		return false;
	task->process_name = take_text(dictionary, in);
	task->thread_name = take_text(dictionary, in);
	return !in->failed;
}

static bool load_module(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	struct nrm_module module = { .kind = take_u32(in) };

	module.path = take_text(dictionary, in);
	module.build_id = take_text(dictionary, in);
	return ADD(dictionary, in, NRM_DEFINE_MODULE, module);
}

static bool load_mapping(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	struct nrm_mapping mapping = { .module = take_id(dictionary, in, NRM_DEFINE_MODULE) };

	mapping.start = take_u64(in);
	mapping.end = take_u64(in);
	mapping.file_offset = take_u64(in);
	mapping.bias = take_u64(in);
	return mapping.module && ADD(dictionary, in, NRM_DEFINE_MAPPING, mapping);
}

static bool load_symbols(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	struct nrm_symbol symbol = { 0 };

	for (uint64_t left = take_u64(in); left; left--) {
		symbol.module = take_id(dictionary, in, NRM_DEFINE_MODULE);
		symbol.start += take_u64(in);
		symbol.size = take_u64(in);
		symbol.name = take_text(dictionary, &dictionary->names);
		if (!symbol.module || dictionary->names.failed ||
		    !ADD(dictionary, in, NRM_DEFINE_SYMBOL, symbol))
			return false;
	}
	return !in->failed;
}

static bool load_frame(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	uint32_t previous = nrm_dictionary_count(dictionary, NRM_DEFINE_FRAME);
	struct nrm_frame frame = { .caller = previous - nrm_input_number(in, previous) };

	frame.mapping = take_id(dictionary, in, NRM_DEFINE_MAPPING);
	frame.flags = take_u32(in);
	frame.address = take_u64(in);
	return ADD(dictionary, in, NRM_DEFINE_FRAME, frame);
}

static bool load_records(struct nrm_dictionary *dictionary, const struct nrm_bytes *sections)
{
	static bool (*const loaders[])(struct nrm_dictionary *, struct nrm_input *) = {
		[NRM_DEFINE_INFO] = load_info,
		[NRM_DEFINE_PROPERTY] = load_property,
		[NRM_DEFINE_TASK] = load_task,
		[NRM_DEFINE_TASK_NAMES] = load_task_names,
		[NRM_DEFINE_MODULE] = load_module,
		[NRM_DEFINE_MAPPING] = load_mapping,
		[NRM_DEFINE_SYMBOL] = load_symbols,
		[NRM_DEFINE_FRAME] = load_frame,
		[NRM_DEFINE_BLOCK] = nrm_blocks_load,
		[NRM_DEFINE_BLOCK_PART] = nrm_blocks_load_part,
		[NRM_DEFINE_PLACEMENT] = load_placement,
	};
	const struct nrm_bytes *records = &sections[NRM_SECTION_MAIN];
	const struct nrm_bytes *names = &sections[NRM_SECTION_NAMES];
	struct nrm_input in = nrm_input_over(records->data, records->size);

	dictionary->names = nrm_input_over(names->data, names->size);
	while (nrm_input_more(&in) && !dictionary->arena.failed) {
		uint64_t kind = take_u64(&in), size = take_u64(&in);
		const uint8_t *data = nrm_input_take(&in, size);

		if (!data || !kind)
			return false;
		struct nrm_input record = nrm_input_over(data, size);

		if (kind < sizeof(loaders) / sizeof(loaders[0]) &&
		    !loaders[kind](dictionary, &record))
			return false;
	}
	return true;
}

/* Ids are implicit, so loading stops at the first chunk of which no copy is whole. */
static void load_chunks(struct nrm_dictionary *dictionary, struct nrm_source *source)
{
	const struct nrm_chunk *chunks = NRM_ITEMS(source->chunks, struct nrm_chunk);
	struct nrm_unpacker unpacker = { 0 };
	uint32_t sequence = 0;

	for (size_t i = 0; i < NRM_ITEM_COUNT(source->chunks, struct nrm_chunk); i++) {
		if (chunks[i].kind != NRM_CHUNK_DEFINITIONS)
			continue;
		enum nrm_chunk_state state = nrm_source_unpack(source, &chunks[i], &unpacker);

		dictionary->arena.failed |= state == NRM_CHUNK_NO_MEMORY;
		if (dictionary->arena.failed)
			break;
		if (!nrm_damage_judge(&source->damage, &chunks[i], state) ||
		    chunks[i].sequence < sequence)
			continue;
		if (chunks[i].sequence != sequence++ ||
		    !load_records(dictionary, unpacker.sections)) {
			nrm_damage_note(&source->damage, chunks[i].offset,
					"definitions are missing or past a limit");
			break;
		}
	}
	nrm_unpacker_free(&unpacker);
}

static int compare_symbols(const void *left, const void *right)
{
	const struct nrm_symbol *a = *(void *const *)left, *b = *(void *const *)right;

	if (a->module != b->module)
		return a->module < b->module ? -1 : 1;
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->id > b->id) - (a->id < b->id);
}

static uint32_t find_placement(const struct nrm_dictionary *dictionary, uint32_t space,
			       uint32_t home)
{
	const uint32_t key[] = { space, home };

	return space ? nrm_intern_find(&dictionary->placements, key, sizeof(key)) : 0;
}

uint32_t nrm_dictionary_placed(const struct nrm_dictionary *dictionary, uint32_t space,
			       uint32_t home)
{
	return home ? find_placement(dictionary, space, home) ?: home : 0;
}

static void take_stock(struct nrm_dictionary *dictionary)
{
	struct nrm_info *info = &dictionary->info;

	info->tasks = nrm_dictionary_count(dictionary, NRM_DEFINE_TASK);
	info->modules = nrm_dictionary_count(dictionary, NRM_DEFINE_MODULE);
	info->mappings = nrm_dictionary_count(dictionary, NRM_DEFINE_MAPPING);
	info->symbols = nrm_dictionary_count(dictionary, NRM_DEFINE_SYMBOL);
	info->frames = nrm_dictionary_count(dictionary, NRM_DEFINE_FRAME);
	info->blocks = nrm_dictionary_count(dictionary, NRM_DEFINE_BLOCK);
	for (uint32_t id = 1; id <= info->tasks; id++) {
		struct nrm_task *task = nrm_dictionary_find(dictionary, NRM_DEFINE_TASK, id);

		if (!find_placement(dictionary, task->space, 0))
			task->space = 0;
	}
	dictionary->expanded = calloc(info->blocks + 1, sizeof(*dictionary->expanded));
}

struct nrm_error *nrm_dictionary_load(struct nrm_dictionary *dictionary, struct nrm_source *source)
{
	const struct nrm_block_summary none = { 0 };
	const struct nrm_bytes *symbols = &dictionary->tables[NRM_DEFINE_SYMBOL];

	pthread_mutex_init(&dictionary->lock, NULL);
	nrm_arena_init(&dictionary->arena, source->size);
	nrm_bytes_append(&dictionary->summaries, &none, sizeof(none));
	load_chunks(dictionary, source);
	take_stock(dictionary);
	nrm_bytes_append(&dictionary->sorted_symbols, symbols->data, symbols->size);
	if (dictionary->arena.failed || dictionary->summaries.failed ||
	    dictionary->sorted_symbols.failed || !dictionary->expanded)
		return nrm_arena_error(&dictionary->arena, source->path);
	if (!dictionary->has_info)
		return nrm_error_new("%s has no header, because %s; record it again", source->path,
				     source->damage.text[0] ? source->damage.text
							    : "none was written");
	if (symbols->size)
		qsort(dictionary->sorted_symbols.data,
		      nrm_dictionary_count(dictionary, NRM_DEFINE_SYMBOL), sizeof(void *),
		      compare_symbols);
	return NULL;
}

void nrm_dictionary_free(struct nrm_dictionary *dictionary)
{
	nrm_arena_free(&dictionary->arena);
	for (unsigned int kind = 0; kind <= NRM_DEFINE_BLOCK; kind++)
		nrm_bytes_free(&dictionary->tables[kind]);
	free((void *)dictionary->expanded);
	nrm_bytes_free(&dictionary->summaries);
	nrm_bytes_free(&dictionary->sorted_symbols);
	nrm_intern_free(&dictionary->properties);
	nrm_intern_free(&dictionary->placements);
}

const char *nrm_dictionary_property(const struct nrm_dictionary *dictionary, const char *key)
{
	return nrm_dictionary_find(dictionary, NRM_DEFINE_PROPERTY,
				   nrm_intern_find(&dictionary->properties, key, strlen(key) + 1));
}

const struct nrm_symbol *nrm_dictionary_symbol_at(const struct nrm_dictionary *dictionary,
						  uint32_t module, uint64_t address)
{
	const struct nrm_symbol **sorted =
		NRM_ITEMS(dictionary->sorted_symbols, const struct nrm_symbol *);
	size_t low = 0, high = nrm_dictionary_count(dictionary, NRM_DEFINE_SYMBOL);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (sorted[middle]->module != module ? sorted[middle]->module < module
						     : sorted[middle]->start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t i = low; i && low - i < SYMBOL_OVERLAP && sorted[i - 1]->module == module; i--)
		if (address - sorted[i - 1]->start < sorted[i - 1]->size)
			return sorted[i - 1];
	return NULL;
}
