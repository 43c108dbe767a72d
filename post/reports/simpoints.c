// SPDX-License-Identifier: GPL-3.0-or-later
/* -simpoints on its own: each chosen interval as a trace that every report can read. */
#include "libnrm/writer.h"
#include "post/io/compress.h"
#include "post/export/pieces.h"

struct copy {
	struct replay *replay;
	struct nrm_writer *writer;
	GArray *tokens; /* By block. */
	GByteArray *records;
	const struct nrm_task *task;
	struct nrm_stream *stream;
	uint64_t skipped;
};

/* Defined in the same order, modules and mappings keep their ids. */
static void copy_definitions(const struct nrm_trace *trace, struct nrm_writer *writer)
{
	const char *notices = nrm_trace_property(trace, "notices");
	const struct nrm_module *module;
	const struct nrm_mapping *mapping;
	const struct nrm_symbol *symbol;

	for (uint32_t id = 1; (module = nrm_trace_module(trace, id)); id++)
		nrm_define_module(writer, module);
	for (uint32_t id = 1; (mapping = nrm_trace_mapping(trace, id)); id++)
		nrm_define_mapping(writer, mapping);
	for (uint32_t id = 1; (symbol = nrm_trace_symbol(trace, id)); id++)
		nrm_define_symbol(writer, symbol);
	if (notices)
		nrm_define_property(writer, "notices", notices);
}

/* The copy has no placements: each block is defined where it ran. */
static uint32_t define_moved(struct nrm_writer *writer, const struct nrm_executed_block *executed)
{
	struct nrm_block block = *executed->code->raw;
	g_autofree struct nrm_insn *insns =
		g_memdup2(block.insns, block.insn_count * sizeof(*insns));
	g_autofree struct nrm_operand *operands =
		g_memdup2(block.operands, block.operand_count * sizeof(*operands));

	for (uint32_t i = 0; i < block.insn_count; i++)
		insns[i].address += executed->shift;
	for (uint32_t i = 0; i < block.operand_count; i++)
		if (operands[i].flags & NRM_OPERAND_RELATIVE)
			operands[i].displacement =
				(int64_t)(operands[i].displacement + executed->shift);
	block.mapping = executed->mapping;
	block.insns = insns;
	block.operands = operands;
	return nrm_define_block(writer, &block);
}

static void copy_run(struct copy *copy, const struct nrm_batch *batch)
{
	g_byte_array_set_size(copy->records, 0);
	for (size_t n = 0; n < batch->block_count; n++) {
		const struct nrm_executed_block *block = &batch->blocks[n];
		uint32_t *token = TABLE_AT(copy->tokens, uint32_t, block->code->raw->id);

		if (!*token)
			*token = define_moved(copy->writer, block);
		g_byte_array_append(copy->records, (const uint8_t *)token, sizeof(*token));
		g_byte_array_append(copy->records, (const uint8_t *)block->values,
				    block->code->value_count * sizeof(*block->values));
	}
	nrm_stream_records(copy->stream, batch->event->time, copy->records->data,
			   copy->records->len, NRM_ALL);
}

static void copy_event(void *context, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct copy *copy = context;

	if (event->kind == NRM_EVENT_SAMPLE)
		return;
	/* A mark may have a task of its own; only an exec gives the thread a new one. */
	if (!copy->task || (event->task != copy->task && event->task->instructions)) {
		nrm_stream_close(copy->stream);
		copy->task = event->task;
		g_array_set_size(copy->tokens, 0);
		copy->stream = nrm_stream_open(copy->writer, copy->task->pid, copy->task->tid);
		nrm_stream_name(copy->stream, copy->task->process_name, copy->task->thread_name);
	}
	if (copy->skipped)
		nrm_stream_event(copy->stream,
				 &(struct nrm_event){ .kind = NRM_EVENT_GAP,
						      .time = event->time,
						      .text = "before the interval",
						      .gap = { NRM_GAP_SKIPPED, copy->skipped } });
	copy->skipped = 0;
	if (event->kind == NRM_EVENT_RUN)
		copy_run(copy, batch);
	else
		nrm_stream_event(copy->stream, event);
}

static struct nrm_error *copy_piece(void *replay, const struct piece *piece, struct output *out)
{
	g_autoptr(GArray) tokens = TABLE_NEW(uint32_t);
	g_autoptr(GByteArray) records = g_byte_array_new();
	struct copy copy = {
		.replay = replay, .tokens = tokens, .records = records, .skipped = piece->skip
	};
	struct nrm_info info = *copy.replay->info;

	info.capabilities &= ~(NRM_CAP_SAMPLES | NRM_CAP_WAITS);
	NRM_TRY(nrm_writer_open(output_private_fd(out), &info, NULL, &copy.writer));
	copy_definitions(copy.replay->trace, copy.writer);

	struct nrm_error *unread = replay_each(replay, copy_event, &copy);
	struct nrm_error *unwritten = nrm_writer_finish(copy.writer);

	if (!unread)
		return unwritten;
	nrm_error_free(unwritten);
	return unread;
}

static struct nrm_error *run_simpoints(struct report_job *job)
{
	if (*compress_suffix(job->output_path) || output_is_stream(job->output_path))
		return nrm_error_new(
			"-simpoints on its own writes .nrm2 files, which are compressed already; give -o a plain file name, or add -champsim, -qt or -din");
	return pieces_write(job, PIECES_TO_SIMULATE, copy_piece, job->replay);
}

static const struct report simpoints_report = {
	.name = "simpoints",
	.argument = "FILE",
	.help = "a trace of each interval that -phases or SimPoint chose",
	.default_output = "output.nrm2",
	.needs = NRM_CAP_INSTRUCTIONS,
	.flags = REPORT_OPENS_OUTPUT,
	.shared_options = simpoint_options,
	.run = run_simpoints,
};
REPORT_REGISTER(simpoints_report);
