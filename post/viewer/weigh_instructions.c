/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Files each instruction under its call stack and its code, slice by slice. */
#include "post/branch.h"
#include "post/viewer/call_log.h"
#include "post/viewer/view.h"

/* Instructions of a block that ran as one span. Its keys are 2 * id for runs, and one more. */
struct piece {
	const struct nrm_code *block;
	uint64_t runs; /* In this slice and track, as is `taken`. */
	uint64_t taken; /* By its last instruction. */
	uint64_t start;
	uint64_t taken_to; /* NRM_NO_ADDRESS unless it ends in a conditional branch. */
	uint32_t next_in_block;
	uint16_t first;
	uint16_t count;
};

struct call {
	uint32_t site;
	uint32_t callee;
	uint64_t seen;
};

struct weighing {
	struct view *view;
	GArray *pieces; /* Piece 0 stands for none. */
	GArray *first_pieces; /* By block. */
	GArray *node_weights; /* By node of the call stacks, in this slice and track. */
	GArray *catalog_nodes; /* The same. */
	GArray *open_pieces; /* By task: its last one, whose branch is yet to be judged. */
	GArray *busy_pieces;
	GArray *busy_nodes;
	GArray *last_callees; /* By site, so that most calls need no look-up. */
	struct tally calls;
	const struct nrm_task *task;
	uint32_t open_piece;
	uint32_t slice;
	uint64_t slice_end;
};

static struct piece *piece_at(const struct weighing *weighing, uint32_t id)
{
	return &g_array_index(weighing->pieces, struct piece, id);
}

static uint32_t catalog_node(struct weighing *weighing, uint32_t id)
{
	struct view *view = weighing->view;

	while (weighing->catalog_nodes->len <= id) {
		const struct nrm_call_node *node =
			callstack_node(view->stacks, weighing->catalog_nodes->len);
		uint32_t own = 0;

		if (node && node->function)
			own = tree_child(
				&view->catalog.tree,
				g_array_index(weighing->catalog_nodes, uint32_t, node->parent),
				catalog_function(&view->catalog,
						 replay_function(view->replay, node->function)));
		g_array_append_val(weighing->catalog_nodes, own);
	}
	return g_array_index(weighing->catalog_nodes, uint32_t, id);
}

static void flush(struct weighing *weighing)
{
	struct view *view = weighing->view;
	uint32_t track;

	if (!weighing->task)
		return;
	track = view_track(view, weighing->task, NRM_SAMPLE_RUNNING, -1);
	for (guint i = 0; i < weighing->busy_nodes->len; i++) {
		const uint32_t id = g_array_index(weighing->busy_nodes, uint32_t, i);
		uint64_t *weight = TABLE_AT(weighing->node_weights, uint64_t, id);

		cells_add(&view->catalog.weights, catalog_node(weighing, id), weighing->slice,
			  track, *weight);
		*weight = 0;
	}
	for (guint i = 0; i < weighing->busy_pieces->len; i++) {
		const uint32_t id = g_array_index(weighing->busy_pieces, uint32_t, i);
		struct piece *piece = piece_at(weighing, id);

		if (piece->runs)
			cells_add(&view->code_weights, 2 * id, weighing->slice, track, piece->runs);
		if (piece->taken)
			cells_add(&view->code_weights, 2 * id + 1, weighing->slice, track,
				  piece->taken);
		piece->runs = piece->taken = 0;
	}
	g_array_set_size(weighing->busy_nodes, 0);
	/* The open piece of a thread that takes over may count a branch before it runs again. */
	g_array_set_size(weighing->busy_pieces, 0);
	g_array_append_val(weighing->busy_pieces, weighing->open_piece);
}

static uint32_t add_piece(struct weighing *weighing, const struct nrm_code *block, uint32_t first,
			  uint32_t count)
{
	uint32_t *head = TABLE_AT(weighing->first_pieces, uint32_t, block->raw->id);
	const struct piece piece = {
		.block = block,
		.start = block->sites[first]->address,
		.taken_to = branch_taken_to(block->sites[first + count - 1]),
		.next_in_block = *head,
		.first = first,
		.count = count,
	};

	*head = weighing->pieces->len;
	g_array_append_val(weighing->pieces, piece);
	return *head;
}

static inline void settle_branch(struct weighing *weighing, uint64_t next)
{
	struct piece *open = piece_at(weighing, weighing->open_piece);

	open->taken += open->taken_to == next;
}

static inline void count_span(struct weighing *weighing, const struct call_span *span,
			      uint32_t first, uint32_t count)
{
	uint64_t *weight = TABLE_AT(weighing->node_weights, uint64_t, span->node);
	uint32_t id = *TABLE_AT(weighing->first_pieces, uint32_t, span->block->raw->id);
	struct piece *piece;

	while (id &&
	       (piece_at(weighing, id)->first != first || piece_at(weighing, id)->count != count))
		id = piece_at(weighing, id)->next_in_block;
	if (G_UNLIKELY(!id))
		id = add_piece(weighing, span->block, first, count);
	piece = piece_at(weighing, id);
	settle_branch(weighing, piece->start);
	weighing->open_piece = id;
	if (G_UNLIKELY(!piece->runs++))
		g_array_append_val(weighing->busy_pieces, id);
	if (G_UNLIKELY(!*weight))
		g_array_append_val(weighing->busy_nodes, span->node);
	*weight += count;
}

static void on_span(void *context, const struct call_span *span)
{
	struct weighing *weighing = context;
	const struct view *view = weighing->view;
	uint32_t done = 0;

	call_log_add(view->call_log, span->node, span->position);
	while (G_UNLIKELY(span->position + span->count > weighing->slice_end)) {
		if (span->position + done < weighing->slice_end) {
			const uint32_t count = weighing->slice_end - span->position - done;

			count_span(weighing, span, span->first + done, count);
			done += count;
		}
		settle_branch(weighing, span->block->sites[span->first + done]->address);
		weighing->open_piece = 0;
		flush(weighing);
		weighing->slice++;
		weighing->slice_end = weighing->slice + 1 < view->slice_count
					      ? weighing->slice_end + view->slice_width
					      : UINT64_MAX;
	}
	count_span(weighing, span, span->first + done, span->count - done);
}

static void on_enter(void *context, const struct nrm_call_edge *edge)
{
	struct weighing *weighing = context;
	struct view *view = weighing->view;
	const struct nrm_site *site = edge->site;
	uint32_t *last, callee;

	if (!site)
		return;
	last = TABLE_AT(weighing->last_callees, uint32_t, site->id);
	callee = callstack_node(view->stacks, edge->node)->function;
	if (*last == callee || !callee || site->facts.flow == NRM_FLOW_NONE)
		return;
	*last = callee;
	if (!TALLY_AT(&weighing->calls, struct call, .site = site->id, .callee = callee)->seen++)
		view_add_use(view, site->function,
			     &(struct code_use){
				     .module_address = site->module_address,
				     .site = site,
				     .callee = catalog_function(
					     &view->catalog, replay_function(view->replay, callee)),
			     });
}

static void switch_task(struct weighing *weighing, const struct nrm_task *task)
{
	if (weighing->task)
		*TABLE_AT(weighing->open_pieces, uint32_t, weighing->task->id) =
			weighing->open_piece;
	weighing->open_piece = *TABLE_AT(weighing->open_pieces, uint32_t, task->id);
	flush(weighing);
	weighing->task = task;
}

static void on_event(void *context, const struct nrm_event *event)
{
	struct weighing *weighing = context;

	if (event->task != weighing->task)
		switch_task(weighing, event->task);
	if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL))
		settle_branch(weighing, event->transition.address);
	if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL) || nrm_event_breaks_flow(event))
		weighing->open_piece = 0;
	view_observe(weighing->view, event);
	callstack_feed(weighing->view->stacks, event);
}

static void list_uses(struct weighing *weighing)
{
	struct view *view = weighing->view;
	const struct nrm_call_node *node;

	for (uint32_t id = 1; id < weighing->pieces->len; id++) {
		const struct piece *piece = piece_at(weighing, id);
		const struct nrm_site *const *sites = piece->block->sites + piece->first;

		for (uint32_t i = 0; i < piece->count; i++) {
			struct code_use use = { sites[i]->module_address, sites[i], 2 * id, 0, 0 };

			if (i + 1 == piece->count)
				use.taken_key = 2 * id + 1;
			else if (nrm_branch_is_taken(sites[i], sites[i + 1]->address))
				use.taken_key = 2 * id;
			view_add_use(view, sites[i]->function, &use);
		}
	}
	for (uint32_t id = 1; (node = callstack_node(view->stacks, id)); id++) {
		const struct nrm_function *function = replay_function(view->replay, node->function);

		if (function)
			catalog_entry(&view->catalog, catalog_function(&view->catalog, function))
				->calls += node->calls;
	}
}

struct nrm_error *view_weigh_instructions(struct view *view)
{
	struct weighing weighing = {
		.view = view,
		.calls = TALLY_NEW(struct call, seen),
		.pieces = TABLE_NEW(struct piece),
		.first_pieces = TABLE_NEW(uint32_t),
		.node_weights = TABLE_NEW(uint64_t),
		.catalog_nodes = TABLE_NEW(uint32_t),
		.open_pieces = TABLE_NEW(uint32_t),
		.busy_pieces = TABLE_NEW(uint32_t),
		.busy_nodes = TABLE_NEW(uint32_t),
		.last_callees = TABLE_NEW(uint32_t),
		.slice_end = view->slice_count > 1 ? view->from + view->slice_width : UINT64_MAX,
	};
	GArray *const tables[] = {
		weighing.pieces,	weighing.first_pieces, weighing.node_weights,
		weighing.catalog_nodes, weighing.open_pieces,  weighing.busy_pieces,
		weighing.busy_nodes,	weighing.last_callees,
	};
	struct nrm_error *error;
	const struct callstack_hooks hooks = { .enter = on_enter,
					       .span = on_span,
					       .context = &weighing };

	TABLE_AT(weighing.pieces, struct piece, 0)->taken_to = NRM_NO_ADDRESS;
	view->stacks = callstack_new(view->replay, &hooks);
	view->call_log = call_log_new(view);
	error = callstack_find_callers(view->stacks);
	if (!error)
		error = replay_each(view->replay, on_event, &weighing);
	callstack_finish(view->stacks);
	flush(&weighing);
	call_log_finish(view->call_log);
	list_uses(&weighing);
	tally_clear(&weighing.calls);
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		g_array_unref(tables[i]);
	return error;
}
