// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/export/export.h"

#include "post/export/pieces.h"

struct export
{
	struct replay *replay;
	const struct exporter *exporter;
	struct output *out;
	/* A block waits here until the next one is known. */
	struct executed_block held;
	bool successor_settled;
	uint64_t held_values[NRM_MAX_BLOCK_VALUES];
	uint64_t gaps, without_addresses;
};

static void export_blocks(struct export *export, const struct nrm_event *event)
{
	const struct exporter *exporter = export->exporter;
	struct executed_block *held = &export->held;
	const uint64_t *values = event->run.values;

	for (uint64_t n = 0; n < event->run.block_count; n++) {
		const struct nrm_code *block = replay_block(export->replay, event->run.blocks[n]);

		held->next = block->raw->insns[0].address;
		if (!export->successor_settled)
			held->successor = held->next;
		if (held->block)
			exporter->block(exporter->context, export->out, held);
		else if (exporter->begin)
			exporter->begin(exporter->context, export->out, held->next);
		export->successor_settled = false;
		held->block = block;
		held->values = values;
		values += block->value_count;
	}
	if (held->block && held->block->value_count)
		held->values = memmove(export->held_values, held->values,
				       held->block->value_count * sizeof(*values));
}

static void settle_successor(struct export *export, uint64_t address)
{
	if (!export->successor_settled)
		export->held.successor = address;
	export->successor_settled = true;
}

static void export_event(void *context, const struct nrm_event *event)
{
	struct export *export = context;

	if (event->kind == NRM_EVENT_RUN) {
		export_blocks(export, event);
	} else if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL)) {
		settle_successor(export, event->transition.address);
	} else if (nrm_event_breaks_flow(event)) {
		export->gaps += export->held.block && !export->successor_settled;
		settle_successor(export, NRM_NO_ADDRESS);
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
	export->held.block = NULL;
	NRM_TRY(replay_each_while(export->replay, &out->error, export_event, export));
	if (!export->held.block)
		return NULL;
	settle_successor(export, NRM_NO_ADDRESS);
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

	NRM_TRY(pieces_write(job, export_piece, &export));
	export_notice_loss(export.gaps, "gaps in the trace, which the output runs across");
	export_notice_loss(export.without_addresses,
			   "instructions recorded without their data addresses");
	return NULL;
}
