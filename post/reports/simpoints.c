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
static void copy_definitions(const struct nrm_reader *reader, struct nrm_writer *writer)
{
	const char *notices = nrm_reader_property(reader, "notices");
	const struct nrm_module *module;
	const struct nrm_mapping *mapping;
	const struct nrm_symbol *symbol;

	for (uint32_t id = 1; (module = nrm_reader_module(reader, id)); id++)
		nrm_define_module(writer, module);
	for (uint32_t id = 1; (mapping = nrm_reader_mapping(reader, id)); id++)
		nrm_define_mapping(writer, mapping);
	for (uint32_t id = 1; (symbol = nrm_reader_symbol(reader, id)); id++)
		nrm_define_symbol(writer, symbol);
	if (notices)
		nrm_define_property(writer, "notices", notices);
}

static void copy_run(struct copy *copy, const struct nrm_event *event)
{
	const uint64_t *values = event->run.values;

	g_byte_array_set_size(copy->records, 0);
	for (uint64_t n = 0; n < event->run.block_count; n++) {
		const struct nrm_block *block =
			nrm_reader_block(copy->replay->reader, event->run.blocks[n]);
		uint32_t *token = TABLE_AT(copy->tokens, uint32_t, block->id);

		if (!*token)
			*token = nrm_define_block(copy->writer, block);
		g_byte_array_append(copy->records, (const uint8_t *)token, sizeof(*token));
		g_byte_array_append(copy->records, (const uint8_t *)values,
				    block->value_count * sizeof(*values));
		values += block->value_count;
	}
	nrm_stream_records(copy->stream, event->time, copy->records->data, copy->records->len,
			   NRM_ALL);
}

static void copy_event(void *context, const struct nrm_event *event)
{
	struct copy *copy = context;

	if (event->kind == NRM_EVENT_SAMPLE)
		return;
	/* A mark may have a task of its own; only an exec gives the thread a new one. */
	if (!copy->task || (event->task != copy->task && event->task->instructions)) {
		nrm_stream_close(copy->stream);
		copy->task = event->task;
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
		copy_run(copy, event);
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
	copy_definitions(copy.replay->reader, copy.writer);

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
	return pieces_write(job, copy_piece, job->replay);
}

static const struct report simpoints_report = {
	.name = "simpoints",
	.argument = "FILE",
	.help = "a trace of each interval that SimPoint chose",
	.default_output = "output.nrm2",
	.needs = NRM_CAP_INSTRUCTIONS,
	.flags = REPORT_OPENS_OUTPUT,
	.shared_options = simpoint_options,
	.run = run_simpoints,
};
REPORT_REGISTER(simpoints_report);
