// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/export/export.h"

struct export
{
	struct replay *replay;
	const struct exporter *exporter;
	struct output *out;
	/* A block waits here until the next one is known. */
	struct executed_block held;
	bool at_gap;
	uint64_t held_values[NRM_MAX_BLOCK_VALUES];
	uint64_t gaps, without_addresses;
};

static void export_blocks(struct export *export, const struct nrm_batch *batch)
{
	const struct exporter *exporter = export->exporter;
	struct executed_block *held = &export->held;

	for (size_t n = 0; n < batch->block_count; n++) {
		const struct nrm_executed_block *block = &batch->blocks[n];

		held->next = block->code->raw->insns[0].address + block->shift;
		if (held->ran.code)
			exporter->block(exporter->context, export->out, held);
		else if (exporter->begin)
			exporter->begin(exporter->context, export->out, held->next);
		held->ran = *block;
		held->task = batch->event->task;
	}
	export->gaps += export->at_gap;
	export->at_gap = false;
	if (held->ran.code && held->ran.code->value_count)
		held->ran.values = memmove(export->held_values, held->ran.values,
					   held->ran.code->value_count * sizeof(uint64_t));
}

static void export_event(void *context, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct export *export = context;

	if (event->kind == NRM_EVENT_RUN) {
		export_blocks(export, batch);
	} else if (nrm_event_breaks_flow(event)) {
		export->at_gap = export->held.ran.code;
	} else if (event->kind == NRM_EVENT_GAP) {
		export->without_addresses += event->gap.reason == NRM_GAP_DATA_ADDRESS;
	}
}

static struct nrm_error *export_piece(void *context, G_GNUC_UNUSED const struct piece *piece,
				      struct output *out)
{
	struct export *export = context;
	const struct exporter *exporter = export->exporter;

	export->out = out;
	export->held.ran.code = NULL;
	export->at_gap = false;
	NRM_TRY(replay_each_while(export->replay, &out->error, export_event, export));
	if (!export->held.ran.code)
		return NULL;
	export->held.next = NRM_NO_ADDRESS;
	exporter->block(exporter->context, out, &export->held);
	if (exporter->end)
		exporter->end(exporter->context, out);
	return NULL;
}

void export_notice_loss(uint64_t count, const char *what)
{
	if (count)
		notice("%s: %" PRIu64, what, count);
}

struct nrm_error *export_run(struct report_job *job, const struct exporter *exporter)
{
	struct export export = { .replay = job->replay, .exporter = exporter };

	NRM_TRY(pieces_write(job, exporter->purpose, export_piece, &export));
	export_notice_loss(export.gaps, "gaps in the trace, which the output runs across");
	export_notice_loss(export.without_addresses,
			   "instructions recorded without their data addresses");
	return NULL;
}
