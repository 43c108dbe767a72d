/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/code.h"

#include <string.h>

#include "swtrace/images/images.h"
#include "swtrace/recording/missing_function.h"

struct mapping {
	uint32_t id;
	uint32_t generation;
	bool anonymous;
	/* A hash of each instruction of this generation, by address. */
	GHashTable *hashes;
};

/* A checked copy of a struct qemu_block, in the terms of the trace. */
struct definition {
	struct nrm_block block;
	struct qemu_insn source[NRM_MAX_BLOCK_INSNS];
	struct nrm_insn insns[NRM_MAX_BLOCK_INSNS];
	struct nrm_operand operands[2 * NRM_MAX_BLOCK_VALUES];
	bool has_unknown_accesses;
};

static void free_mapping(void *data)
{
	struct mapping *mapping = data;

	g_hash_table_unref(mapping->hashes);
	g_free(mapping);
}

void qemu_code_init(struct qemu_code *code, struct recording *recording,
		    const struct qemu_arena *arena)
{
	*code = (struct qemu_code){
		.recording = recording,
		.arena = arena,
		.tokens = g_new0(uint32_t, QEMU_ARENA_UNITS),
		.mappings = g_hash_table_new_full(NULL, NULL, NULL, free_mapping),
	};
}

void qemu_code_deinit(struct qemu_code *code)
{
	g_free(code->tokens);
	nrm_error_free(code->refusal);
	g_hash_table_unref(code->mappings);
}

static const struct qemu_region *shared_region(const struct qemu_code *code, uint32_t id)
{
	return (const void *)&code->arena->units[id % QEMU_ARENA_UNITS];
}

/* Tells the images of a region, and returns its start and end. */
static struct image_region map_region(struct qemu_code *code, pid_t pid, uint32_t id)
{
	const struct qemu_region *shared = shared_region(code, id);
	g_autofree char *path = g_strndup(shared->path, PATH_MAX);
	struct image_region region = {
		.start = shared->start,
		.end = shared->end,
		.file_offset = shared->file_offset,
		.device = shared->device,
		.inode = shared->inode,
		.protection = shared->protection,
		.path = path,
	};

	if (region.start < region.end)
		images_map(recording_images(code->recording), pid, &region);
	region.path = NULL;
	return region;
}

static struct mapping *find_mapping(struct qemu_code *code, pid_t pid, uint32_t region)
{
	struct mapping *mapping = g_hash_table_lookup(code->mappings, GUINT_TO_POINTER(region));

	if (mapping)
		return mapping;
	mapping = g_new0(struct mapping, 1);
	if (region != QEMU_KERNEL_REGION) {
		mapping->id = images_mapping(recording_images(code->recording), pid,
					     map_region(code, pid, region).start);
		mapping->anonymous = !shared_region(code, region)->path[0];
	}
	mapping->hashes = g_hash_table_new(NULL, NULL);
	g_hash_table_insert(code->mappings, GUINT_TO_POINTER(region), mapping);
	return mapping;
}

uint32_t qemu_code_mapping(struct qemu_code *code, pid_t pid, uint32_t region)
{
	return find_mapping(code, pid, region)->id;
}

void qemu_code_answer(struct qemu_code *code, pid_t pid, struct qemu_search *search)
{
	const char *function = recording_options(code->recording)->function;
	uint32_t region = QEMU_LOAD(search->region), count = 0;
	g_autoptr(GArray) found = NULL;
	struct image_region searched;

	if (!region)
		return;
	found = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	searched = map_region(code, pid, region);
	if (function)
		images_find_function(recording_images(code->recording), pid, function, found);
	for (unsigned int i = 0; i < found->len; i++) {
		uint64_t entry = g_array_index(found, uint64_t, i);

		if (entry < searched.start || entry >= searched.end)
			continue;
		if (count < QEMU_MAX_ENTRIES)
			search->entries[count++] = entry;
		else
			recording_notice(
				code->recording,
				"only the first %d functions of that name in a module were traced",
				QEMU_MAX_ENTRIES);
	}
	search->entry_count = count;
	code->found_function |= count > 0;
	if (count && !code->refusal)
		code->refusal = engine_refuse_goroutines(code->recording, pid);
	QEMU_STORE(search->region, 0);
	qemu_wake(&search->region);
}

static void *hash_of(const struct nrm_insn *insn)
{
	uint64_t words[2];

	memcpy(words, insn->bytes, sizeof(words));
	return GSIZE_TO_POINTER(words[0] + words[1] * UINT64_C(0x9e3779b97f4a7c15));
}

static uint32_t generation_of(struct mapping *mapping, const struct nrm_block *block)
{
	for (unsigned int i = 0; i < block->insn_count; i++) {
		void *known = g_hash_table_lookup(mapping->hashes, (void *)block->insns[i].address);

		if (known && known != hash_of(&block->insns[i])) {
			g_hash_table_remove_all(mapping->hashes);
			mapping->generation++;
		}
	}
	for (unsigned int i = 0; i < block->insn_count; i++)
		g_hash_table_insert(mapping->hashes, (void *)block->insns[i].address,
				    hash_of(&block->insns[i]));
	return mapping->generation;
}

static void add_operands(struct definition *definition, const struct qemu_insn *source,
			 struct nrm_insn *insn)
{
	struct nrm_block *block = &definition->block;
	unsigned int values_each = qemu_insn_values(source) / qemu_insn_places(source);
	bool is_range = values_each == 2;

	for (unsigned int place = 0; place < qemu_insn_places(source); place++) {
		unsigned int value = block->value_count + place * values_each;

		for (unsigned int way = NRM_FACT_LOAD; way <= NRM_FACT_STORE; way++) {
			if (!(source->places[place] & way))
				continue;
			insn->operand_count++;
			definition->operands[block->operand_count++] = (struct nrm_operand){
				.size = source->access == QEMU_ACCESS_RANGE ? 1 : source->size,
				.form = is_range ? NRM_OPERAND_RANGE : NRM_OPERAND_PLAIN,
				.flags = way == NRM_FACT_STORE ? NRM_OPERAND_WRITE : 0,
				.segment = NRM_NO_VALUE,
				.base = value,
				.index = NRM_NO_VALUE,
				.extra = is_range ? value + 1 : NRM_NO_VALUE,
			};
		}
	}
}

static bool read_block(struct qemu_code *code, pid_t pid, uint32_t id, struct definition *ret)
{
	const struct qemu_block *shared = (const void *)&code->arena->units[id % QEMU_ARENA_UNITS];
	uint32_t count = QEMU_LOAD(shared->insn_count), region = QEMU_LOAD(shared->region);
	uint64_t address = shared->address;
	struct mapping *mapping;

	if (!count || count > NRM_MAX_BLOCK_INSNS)
		return false;
	memcpy(ret->source, shared->insns, count * sizeof(*ret->source));
	ret->block = (struct nrm_block){ .insn_count = count,
					 .insns = ret->insns,
					 .operands = ret->operands };
	ret->has_unknown_accesses = false;
	for (unsigned int i = 0; i < count; i++) {
		const struct qemu_insn *source = &ret->source[i];
		unsigned int values = qemu_insn_values(source);

		if (!source->length || source->length > sizeof(source->bytes) ||
		    ret->block.value_count + values > NRM_MAX_BLOCK_VALUES ||
		    (values && (!source->size || source->size > PATH_MAX)))
			return false;
		ret->insns[i] = (struct nrm_insn){ .address = address,
						   .length = source->length,
						   .first_operand = ret->block.operand_count };
		memcpy(ret->insns[i].bytes, source->bytes, source->length);
		if (values && !recording_options(code->recording)->no_data)
			add_operands(ret, source, &ret->insns[i]);
		ret->has_unknown_accesses |= !values && source->access != QEMU_ACCESS_NONE;
		ret->block.value_count += values;
		address += source->length;
	}
	mapping = find_mapping(code, pid, region);
	ret->block.mapping = mapping->id;
	if (region == QEMU_KERNEL_REGION) {
		ret->block.flags = NRM_BLOCK_KERNEL;
		ret->block.mapping = images_kernel_mapping(recording_images(code->recording),
							   ret->insns[0].address);
	} else if (mapping->anonymous) {
		/* A JIT may have given the address to another function since. */
		ret->block.mapping = images_mapping(recording_images(code->recording), pid,
						    ret->insns[0].address)
					     ?: mapping->id;
	}
	ret->block.generation = generation_of(mapping, &ret->block);
	return true;
}

void qemu_code_define(struct qemu_code *code, pid_t pid, uint32_t id)
{
	struct definition definition;

	if (!read_block(code, pid, id, &definition))
		return;
	if (recording_options(code->recording)->no_data)
		definition.block.value_count = 0;
	else if (definition.has_unknown_accesses)
		return;
	code->tokens[id] = recording_define_block(code->recording, pid, &definition.block);
}

static void name_fault(struct nrm_event *event, const struct nrm_block *block,
		       const struct nrm_insn *insn)
{
	event->signal.address = insn->address;
	event->signal.mapping = block->mapping;
	event->signal.length = insn->length;
	memcpy(event->signal.bytes, insn->bytes, insn->length);
}

bool qemu_code_record(struct qemu_code *code, pid_t pid, struct track *track, uint64_t time,
		      const struct qemu_partial *partial)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct definition definition;
	unsigned int value = 0, count, i;

	if (!read_block(code, pid, partial->id, &definition))
		return false;
	count = MIN(partial->insn_limit, definition.block.insn_count - partial->without_last);
	for (i = 0; i < count; i++) {
		const struct nrm_insn *insn = &definition.insns[i];
		unsigned int values = qemu_insn_values(&definition.source[i]);
		bool lacks_data, wanted = recording_to_skip(code->recording) == 0;
		struct nrm_step step = {
			.address = insn->address,
			.bytes = insn->bytes,
			.length = insn->length,
			.mapping = definition.block.mapping,
			.generation = definition.block.generation,
			.flags = definition.block.flags,
			.accesses = partial->listed ? partial->listed : accesses,
			.access_count = partial->listed_count,
		};

		if (value + values > partial->value_count)
			break;
		lacks_data = values ? partial->values[value + values - 1] == QEMU_NO_ADDRESS
				    : definition.source[i].access >= QEMU_ACCESS_UNKNOWN &&
					      !partial->listed;
		if (!lacks_data && !partial->listed)
			step.access_count = nrm_insn_accesses(&definition.block, insn,
							      partial->values, accesses);
		wanted = wanted && !recording_done(code->recording);
		track_step(track, time, &step);
		if (lacks_data && wanted && !recording_options(code->recording)->no_data)
			track_gap(track, time, NRM_GAP_DATA_ADDRESS, 0, "");
		value += values;
	}
	if (partial->signal && i < definition.block.insn_count)
		name_fault(partial->signal, &definition.block, &definition.insns[i]);
	return true;
}
