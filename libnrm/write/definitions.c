// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "libnrm/operands.h"
#include "libnrm/write/internal.h"

#define DEFINITIONS_CHUNK_BYTES (1U << 20)

/* Moves the composed record to the pending chunk. */
static void append_record(struct nrm_writer *writer, enum nrm_definition_kind kind)
{
	struct nrm_bytes *record = &writer->definitions.record;
	struct nrm_bytes *pending = &writer->definitions.pending[NRM_SECTION_MAIN];

	nrm_bytes_number(pending, kind);
	nrm_bytes_number(pending, record->size);
	nrm_bytes_append(pending, record->data, record->size);
	record->size = 0;
	if (record->failed || pending->failed)
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
}

static void flush_locked(struct nrm_writer *writer)
{
	struct nrm_definitions *all = &writer->definitions;
	struct nrm_chunk chunk = { .kind = NRM_CHUNK_DEFINITIONS, .sequence = all->sequence };

	if (all->symbols.entries.size) {
		nrm_symbol_batch_store(&all->symbols, &all->record,
				       &all->pending[NRM_SECTION_NAMES]);
		append_record(writer, NRM_DEFINE_SYMBOL);
	}
	if (!all->pending[NRM_SECTION_MAIN].size)
		return;
	all->sequence++;
	nrm_sink_submit(writer->sink, &(struct nrm_job){ .chunk = chunk }, all->pending);
}

void nrm_definitions_flush(struct nrm_writer *writer)
{
	NRM_LOCKED(&writer->definitions.lock);

	flush_locked(writer);
}

void nrm_definitions_free(struct nrm_definitions *definitions)
{
	nrm_sections_free(definitions->pending);
	nrm_bytes_free(&definitions->record);
	nrm_symbol_batch_free(&definitions->symbols);
	nrm_intern_free(&definitions->blocks);
	nrm_intern_free(&definitions->parts);
	nrm_intern_free(&definitions->homes);
	nrm_bytes_free(&definitions->mappings);
}

static void flush_if_full(struct nrm_writer *writer)
{
	const struct nrm_definitions *all = &writer->definitions;

	if (all->pending[NRM_SECTION_MAIN].size + nrm_symbol_batch_bytes(&all->symbols) >=
	    DEFINITIONS_CHUNK_BYTES)
		flush_locked(writer);
}

static void commit(struct nrm_writer *writer, enum nrm_definition_kind kind)
{
	append_record(writer, kind);
	flush_if_full(writer);
}

#define NUMBERS(...) \
	(const uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t)
#define TEXTS(...)                            \
	(const char *const[]){ __VA_ARGS__ }, \
		sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *)
#define NONE NULL, 0

static void put_numbers(struct nrm_bytes *out, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		nrm_bytes_number(out, numbers[i]);
}

/* Most definitions are some numbers, then some texts. Returns its id. */
static uint32_t define_locked(struct nrm_writer *writer, enum nrm_definition_kind kind,
			      const uint64_t *numbers, size_t number_count,
			      const char *const *texts, size_t text_count)
{
	struct nrm_definitions *all = &writer->definitions;

	put_numbers(&all->record, numbers, number_count);
	for (size_t i = 0; i < text_count; i++)
		nrm_bytes_text(&all->record, texts[i]);
	uint32_t id = ++all->last_ids[kind];

	commit(writer, kind);
	return id;
}

static uint32_t define(struct nrm_writer *writer, enum nrm_definition_kind kind,
		       const uint64_t *numbers, size_t number_count, const char *const *texts,
		       size_t text_count)
{
	NRM_LOCKED(&writer->definitions.lock);

	return define_locked(writer, kind, numbers, number_count, texts, text_count);
}

/* The version ends the record, as a number of one byte, since the preamble may be damaged. */
void nrm_define_info(struct nrm_writer *writer, const struct nrm_info *info)
{
	define(writer, NRM_DEFINE_INFO,
	       NUMBERS(info->arch, info->capabilities, info->cpus, info->cpu_hz, info->start_time,
		       info->start_realtime),
	       TEXTS(info->engine, info->command, info->host, info->kernel,
		     (const char[]){ NRM_FORMAT_VERSION, 0 }));
}

void nrm_define_property(struct nrm_writer *writer, const char *key, const char *value)
{
	define(writer, NRM_DEFINE_PROPERTY, NONE, TEXTS(key, value));
}

uint32_t nrm_define_task(struct nrm_writer *writer, int32_t pid, int32_t tid, uint32_t space)
{
	uint32_t id =
		define(writer, NRM_DEFINE_TASK, NUMBERS((uint32_t)pid, (uint32_t)tid, space), NONE);

	if (id <= NRM_MAX_TASKS)
		return id;
	nrm_sink_fail(
		writer->sink,
		nrm_error_new(
			"the trace has reached its limit of %u threads; record less at a time",
			NRM_MAX_TASKS));
	return 0;
}

void nrm_define_task_names(struct nrm_writer *writer, uint32_t task, const char *process_name,
			   const char *thread_name)
{
	define(writer, NRM_DEFINE_TASK_NAMES, NUMBERS(task), TEXTS(process_name, thread_name));
}

uint32_t nrm_define_module(struct nrm_writer *writer, const struct nrm_module *module)
{
	return define(writer, NRM_DEFINE_MODULE, NUMBERS(module->kind),
		      TEXTS(module->path, module->build_id));
}

uint32_t nrm_define_mapping_locked(struct nrm_writer *writer, const struct nrm_mapping *mapping)
{
	const struct nrm_known_mapping known = { .mapping = *mapping };

	nrm_bytes_append(&writer->definitions.mappings, &known, sizeof(known));
	if (writer->definitions.mappings.failed) {
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
		return 0;
	}
	return define_locked(writer, NRM_DEFINE_MAPPING,
			     NUMBERS(mapping->module, mapping->start, mapping->end,
				     mapping->file_offset, mapping->bias),
			     NONE);
}

uint32_t nrm_define_mapping(struct nrm_writer *writer, const struct nrm_mapping *mapping)
{
	NRM_LOCKED(&writer->definitions.lock);

	return nrm_define_mapping_locked(writer, mapping);
}

void nrm_define_placement_locked(struct nrm_writer *writer, uint32_t space, uint32_t home,
				 uint32_t mapping)
{
	define_locked(writer, NRM_DEFINE_PLACEMENT, NUMBERS(space, home, mapping), NONE);
}

void nrm_define_symbol(struct nrm_writer *writer, const struct nrm_symbol *symbol)
{
	NRM_LOCKED(&writer->definitions.lock);

	if (!nrm_symbol_batch_add(&writer->definitions.symbols, symbol))
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
	flush_if_full(writer);
}

uint32_t nrm_define_frame(struct nrm_writer *writer, const struct nrm_frame *frame)
{
	NRM_LOCKED(&writer->definitions.lock);
	/* The caller is mostly the frame just before, so this distance compresses well. */
	uint32_t back = writer->definitions.last_ids[NRM_DEFINE_FRAME] - frame->caller;

	return define_locked(writer, NRM_DEFINE_FRAME,
			     NUMBERS(back, frame->mapping, frame->flags, frame->address), NONE);
}

static void put_operand(struct nrm_bytes *out, const struct nrm_operand *operand, uint64_t shift)
{
	const uint8_t fields[] = {
		operand->form,	operand->flags, operand->segment, operand->base,
		operand->index, operand->shift, operand->extra,	  operand->lanes
	};

	nrm_bytes_append(out, fields, sizeof(fields));
	if (!(operand->flags & NRM_OPERAND_RELATIVE))
		shift = 0;
	put_numbers(out, NUMBERS(operand->size, nrm_zigzag(operand->displacement - shift)));
}

static void put_effects(struct nrm_bytes *out, const struct nrm_block *block,
			const struct nrm_insn *insn, uint64_t shift)
{
	nrm_bytes_number(out, insn->effect_count);
	for (unsigned int i = 0; i < insn->effect_count; i++) {
		const struct nrm_effect *effect = &block->effects[insn->first_effect + i];
		const uint8_t fields[] = { effect->target, effect->flags, effect->size,
					   effect->value };

		nrm_bytes_append(out, fields, sizeof(fields));
		nrm_bytes_number(out,
				 nrm_zigzag(effect->addend -
					    (effect->flags & NRM_EFFECT_RELATIVE ? shift : 0)));
		if (!(effect->flags & NRM_EFFECT_OPERATION))
			continue;
		nrm_bytes_append(out,
				 (uint8_t[]){ effect->operation, effect->width, effect->other }, 3);
		nrm_bytes_number(out, nrm_zigzag(effect->other_addend));
	}
}

/* Stores it at its home, `shift` bytes below its addresses. */
static void put_block(struct nrm_bytes *out, const struct nrm_block *block, uint32_t home,
		      uint64_t shift)
{
	uint64_t next_address = shift;

	put_numbers(out, NUMBERS(home, block->generation, block->flags, block->value_count,
				 block->insn_count));
	for (const struct nrm_insn *insn = block->insns; insn < block->insns + block->insn_count;
	     insn++) {
		put_numbers(out, NUMBERS(nrm_zigzag(insn->address - next_address), insn->length,
					 insn->operand_count));
		nrm_bytes_append(out, insn->bytes, insn->length);
		for (unsigned int i = 0; i < insn->operand_count; i++)
			put_operand(out, &block->operands[insn->first_operand + i], shift);
		next_address = insn->address + insn->length;
	}
	for (uint32_t i = 0; block->effects && i < block->insn_count; i++)
		put_effects(out, block, &block->insns[i], shift);
}

/* Commits the composed block or part; `line_of` is the block whose history it shares, or 0. */
static uint32_t commit_block(struct nrm_writer *writer, enum nrm_definition_kind kind,
			     uint32_t insns, uint32_t values, uint32_t line_of)
{
	uint32_t *last_id = &writer->definitions.last_ids[NRM_DEFINE_BLOCK];

	if (*last_id == NRM_MAX_BLOCKS) {
		writer->definitions.record.size = 0;
		nrm_sink_fail(
			writer->sink,
			nrm_error_new(
				"the trace has reached its limit of %u code blocks; record less at a time",
				NRM_MAX_BLOCKS));
		return 0;
	}
	uint32_t id = ++*last_id;

	writer->summaries[id] = nrm_summarise(writer->summaries, id, insns, values, line_of);
	if (values)
		writer->has_values = true;
	commit(writer, kind);
	return writer->summaries[id].token;
}

static void set_next_calls(struct nrm_writer *writer, struct nrm_block_calls *calls)
{
	uint32_t last_id = writer->definitions.last_ids[NRM_DEFINE_BLOCK];

	if (!calls)
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
	if (last_id < NRM_MAX_BLOCKS)
		writer->calls[last_id + 1] = calls;
	else
		free(calls);
}

static uint32_t refuse_block(struct nrm_writer *writer)
{
	nrm_sink_fail(writer->sink,
		      nrm_error_new("an engine defined a malformed block; please report this bug"));
	return 0;
}

/* Where the token of the composed record is kept; NULL after a failure. */
static uint32_t *find_composed(struct nrm_writer *writer, struct nrm_intern *table)
{
	struct nrm_bytes *record = &writer->definitions.record;
	uint32_t *token = record->failed ? NULL : nrm_intern(table, record->data, record->size);

	if (!token)
		nrm_sink_fail(writer->sink, nrm_error_no_memory());
	if (!token || *token)
		record->size = 0;
	return token;
}

uint32_t nrm_define_block_in(struct nrm_writer *writer, struct nrm_space *space,
			     const struct nrm_block *block, bool *is_new)
{
	uint64_t shift;
	uint32_t home = nrm_space_home(writer, space, block->mapping, &shift);
	NRM_LOCKED(&writer->definitions.lock);

	*is_new = false;
	if (!nrm_block_valid(block))
		return refuse_block(writer);
	put_block(&writer->definitions.record, block, home, shift);
	uint32_t *token = find_composed(writer, &writer->definitions.blocks);

	*is_new = token && !*token;
	if (*is_new) {
		if (writer->calls)
			set_next_calls(writer,
				       nrm_block_calls_new(writer->arch, block, home, shift));
		*token = commit_block(writer, NRM_DEFINE_BLOCK, block->insn_count,
				      block->value_count, 0);
	}
	return token ? *token : 0;
}

uint32_t nrm_define_block(struct nrm_writer *writer, const struct nrm_block *block)
{
	bool is_new;

	return nrm_define_block_in(writer, NULL, block, &is_new);
}

static uint32_t define_part(struct nrm_writer *writer, uint32_t whole, uint32_t first,
			    uint32_t count, uint32_t values)
{
	NRM_LOCKED(&writer->definitions.lock);
	uint32_t insns = nrm_writer_block_insns(writer, whole);

	if (!count || first >= insns || count > insns - first || values > NRM_TOKEN_VALUES(whole))
		return refuse_block(writer);
	if (count == insns && values == NRM_TOKEN_VALUES(whole))
		return whole;
	put_numbers(&writer->definitions.record,
		    NUMBERS(NRM_TOKEN_ID(whole), first, count, values));
	uint32_t *token = find_composed(writer, &writer->definitions.parts);

	if (token && !*token) {
		const struct nrm_block_calls *calls =
			writer->calls ? writer->calls[NRM_TOKEN_ID(whole)] : NULL;

		if (calls)
			set_next_calls(writer, nrm_block_calls_part(calls, first, count, values));
		*token = commit_block(writer, NRM_DEFINE_BLOCK_PART, count, values,
				      NRM_TOKEN_ID(whole));
	}
	return token ? *token : 0;
}

uint32_t nrm_define_block_part(struct nrm_writer *writer, uint32_t token, uint32_t first,
			       uint32_t count)
{
	return define_part(writer, token, first, count, NRM_TOKEN_VALUES(token));
}

uint32_t nrm_define_block_prefix(struct nrm_writer *writer, uint32_t token, uint32_t count,
				 uint32_t value_count)
{
	return define_part(writer, token, 0, count, value_count);
}

uint32_t nrm_writer_block_insns(const struct nrm_writer *writer, uint32_t token)
{
	struct nrm_block_summary summary = writer->summaries[NRM_TOKEN_ID(token)];

	return summary.token == token ? summary.insns : 0;
}
