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
	GArray *new_pages; /* Events that wait here too, since they are for the next block. */
	struct nrm_error *failure;
	uint64_t gaps, without_addresses;
};

static uint64_t next_physical(const struct export *export, const struct nrm_task *task)
{
	uint64_t address = export->held.next, physical = NRM_NO_ADDRESS;

	nrm_pages_find(export->held.pages, task, address, &physical);
	for (unsigned int i = 0; i < export->new_pages->len; i++) {
		const struct nrm_event *event =
			&g_array_index(export->new_pages, struct nrm_event, i);

		if (address - event->page.address < event->page.size)
			physical = event->page.physical + (address - event->page.address);
	}
	return physical;
}

static void apply_new_pages(struct export *export)
{
	for (unsigned int i = 0; i < export->new_pages->len && !export->failure; i++)
		export->failure = nrm_pages_apply(
			export->held.pages, &g_array_index(export->new_pages, struct nrm_event, i));
	g_array_set_size(export->new_pages, 0);
}

static void export_blocks(struct export *export, const struct nrm_batch *batch)
{
	const struct exporter *exporter = export->exporter;
	struct executed_block *held = &export->held;

	for (size_t n = 0; n < batch->block_count; n++) {
		const struct nrm_executed_block *block = &batch->blocks[n];

		held->next = block->code->raw->insns[0].address + block->shift;
		if (held->pages)
			held->next_physical = next_physical(export, batch->event->task);
		if (held->ran.code)
			exporter->block(exporter->context, export->out, held);
		else if (exporter->begin)
			exporter->begin(exporter->context, export->out, held);
		if (export->new_pages->len)
			apply_new_pages(export);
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
	} else if (event->kind == NRM_EVENT_PAGE && export->held.pages) {
		g_array_append_val(export->new_pages, *event);
	} else if (nrm_event_breaks_flow(event)) {
		export->at_gap = export->held.ran.code;
	} else if (event->kind == NRM_EVENT_GAP) {
		export->without_addresses += event->gap.reason == NRM_GAP_DATA_ADDRESS;
	}
}

static struct nrm_error *export_piece(void *context, const struct piece *piece, struct output *out)
{
	struct export *export = context;
	const struct exporter *exporter = export->exporter;

	export->out = out;
	export->held.ran.code = NULL;
	export->at_gap = false;
	g_array_set_size(export->new_pages, 0);
	if (export->held.pages)
		NRM_TRY(nrm_pages_seek(export->held.pages, export->replay->trace,
				       &(struct nrm_selection){ .tid = piece->tid,
								.skip = piece->skip,
								.count = piece->count }));
	NRM_TRY(replay_each_while(export->replay, &out->error, export_event, export));
	NRM_TRY(g_steal_pointer(&export->failure));
	if (!export->held.ran.code)
		return NULL;
	export->held.next = export->held.next_physical = NRM_NO_ADDRESS;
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
	g_autoptr(GArray) new_pages = g_array_new(false, false, sizeof(struct nrm_event));
	struct export export = { .replay = job->replay,
				 .exporter = exporter,
				 .held.next_physical = NRM_NO_ADDRESS,
				 .new_pages = new_pages };
	struct nrm_error *error;

	if (exporter->wants_pages && (job->replay->info->capabilities & NRM_CAP_PHYSICAL))
		export.held.pages = nrm_pages_new();
	error = pieces_write(job, exporter->purpose, export_piece, &export);
	nrm_pages_free(export.held.pages);
	NRM_TRY(error);
	export_notice_loss(export.gaps, "gaps in the trace, which the output runs across");
	export_notice_loss(export.without_addresses,
			   "instructions recorded without their data addresses");
	return NULL;
}
