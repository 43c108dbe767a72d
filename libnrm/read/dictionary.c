// SPDX-License-Identifier: MIT
#include "libnrm/read/dictionary.h"

#include <stdlib.h>

#include "libnrm/read/blocks.h"

#define SLAB_BYTES (256U << 10)
/* Symbols overlap only as aliases, entry points and reused JIT code do: a few deep. */
#define SYMBOL_OVERLAP 16

struct nrm_slab {
	struct nrm_slab *older;
	size_t used;
	size_t size;
	uint64_t words[];
};

struct property {
	const char *key;
	const char *value;
};

void *nrm_dictionary_keep(struct nrm_dictionary *dictionary, const void *data, size_t size)
{
	size_t padded = (size + 7) & ~(size_t)7;
	struct nrm_slab *slab = dictionary->slab;

	if (!slab || slab->size - slab->used < padded) {
		size_t room = padded > SLAB_BYTES ? padded : SLAB_BYTES;

		dictionary->allocated += room;
		slab = dictionary->allocated <= NRM_MAX_DICTIONARY_BYTES
			       ? malloc(sizeof(*slab) + room)
			       : NULL;
		if (!slab) {
			dictionary->out_of_memory = true;
			return NULL;
		}
		*slab = (struct nrm_slab){ .older = dictionary->slab, .size = room };
		dictionary->slab = slab;
	}
	void *copy = (uint8_t *)slab->words + slab->used;

	slab->used += padded;
	return data ? memcpy(copy, data, size) : copy;
}

static const char *take_text(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	const char *text = nrm_input_text(in);

	return nrm_dictionary_keep(dictionary, text, strlen(text) + 1) ?: "";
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
	void *copy = dictionary->out_of_memory ? NULL : nrm_dictionary_keep(dictionary, item, size);

	if (copy)
		nrm_bytes_append(&dictionary->tables[kind], &copy, sizeof(copy));
	dictionary->out_of_memory |= dictionary->tables[kind].failed;
	return dictionary->out_of_memory ? NULL : copy;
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
	dictionary->has_info = true;
	return !in->failed;
}

static bool load_property(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	struct property property = { .key = take_text(dictionary, in) };

	property.value = take_text(dictionary, in);
	return !in->failed &&
	       nrm_dictionary_add(dictionary, NRM_DEFINE_PROPERTY, &property, sizeof(property));
}

static bool load_task(struct nrm_dictionary *dictionary, struct nrm_input *in)
{
	struct nrm_task task = { .pid = take_u32(in), .process_name = "", .thread_name = "" };

	task.tid = take_u32(in);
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
	};
	const struct nrm_bytes *records = &sections[NRM_SECTION_MAIN];
	const struct nrm_bytes *names = &sections[NRM_SECTION_NAMES];
	struct nrm_input in = nrm_input_over(records->data, records->size);

	dictionary->names = nrm_input_over(names->data, names->size);
	while (nrm_input_more(&in) && !dictionary->out_of_memory) {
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

		dictionary->out_of_memory |= state == NRM_CHUNK_NO_MEMORY;
		if (dictionary->out_of_memory)
			break;
		if (!nrm_source_judge(source, &chunks[i], state) || chunks[i].sequence < sequence)
			continue;
		if (chunks[i].sequence != sequence++ ||
		    !load_records(dictionary, unpacker.sections)) {
			nrm_source_damaged(source, chunks[i].offset,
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

struct nrm_error *nrm_dictionary_memory_error(const struct nrm_dictionary *dictionary,
					      const struct nrm_source *source)
{
	if (dictionary->allocated > NRM_MAX_DICTIONARY_BYTES)
		return nrm_error_new(
			"%s defines more than %llu MiB of code and names, which is past the limit; record less at a time",
			source->path, NRM_MAX_DICTIONARY_BYTES >> 20);
	return nrm_error_no_memory();
}

struct nrm_error *nrm_dictionary_load(struct nrm_dictionary *dictionary, struct nrm_source *source)
{
	const struct nrm_block_summary none = { 0 };
	const struct nrm_bytes *symbols = &dictionary->tables[NRM_DEFINE_SYMBOL];

	nrm_bytes_append(&dictionary->summaries, &none, sizeof(none));
	load_chunks(dictionary, source);
	nrm_bytes_append(&dictionary->sorted_symbols, symbols->data, symbols->size);
	if (dictionary->out_of_memory || dictionary->summaries.failed ||
	    dictionary->sorted_symbols.failed)
		return nrm_dictionary_memory_error(dictionary, source);
	if (!dictionary->has_info)
		return nrm_error_new("%s has no header, because %s; record it again", source->path,
				     source->damage[0] ? source->damage : "none was written");
	if (symbols->size)
		qsort(dictionary->sorted_symbols.data,
		      nrm_dictionary_count(dictionary, NRM_DEFINE_SYMBOL), sizeof(void *),
		      compare_symbols);
	dictionary->info.version = source->version;
	return NULL;
}

void nrm_dictionary_free(struct nrm_dictionary *dictionary)
{
	while (dictionary->slab) {
		struct nrm_slab *slab = dictionary->slab;

		dictionary->slab = slab->older;
		free(slab);
	}
	for (unsigned int kind = 0; kind <= NRM_DEFINE_BLOCK; kind++)
		nrm_bytes_free(&dictionary->tables[kind]);
	nrm_bytes_free(&dictionary->expanded);
	nrm_bytes_free(&dictionary->summaries);
	nrm_bytes_free(&dictionary->sorted_symbols);
	nrm_intern_free(&dictionary->parts);
}

const char *nrm_dictionary_property(const struct nrm_dictionary *dictionary, const char *key)
{
	for (uint32_t id = nrm_dictionary_count(dictionary, NRM_DEFINE_PROPERTY); id; id--) {
		const struct property *property =
			nrm_dictionary_find(dictionary, NRM_DEFINE_PROPERTY, id);

		if (!strcmp(property->key, key))
			return property->value;
	}
	return NULL;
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
