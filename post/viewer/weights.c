/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Files the profile's weights under the page's call tree and its code, slice by slice. */
#include "post/viewer/view.h"

#define MOST_CPUS (1 << 20)

/* Keys of view->code_weights. */
#define OWN_KEY(index) (2 * (index) + 2)
#define TAKEN_KEY(index) (2 * (index) + 3)

/* The page's node for one of the profile's, under a whole stack or a cut one. */
static uint32_t catalog_node(struct view *view, uint32_t id, bool cut)
{
	struct catalog *catalog = &view->catalog;

	if (!id)
		return cut ? tree_child(&catalog->tree, 0, ENTRY_CUT_STACK) : 0;
	if (!*TABLE_AT(view->catalog_nodes, uint32_t, 2 * id + cut)) {
		const struct tree_node *node = tree_node(&view->profile->tree, id);
		const uint32_t parent = catalog_node(view, node->parent, cut);

		*TABLE_AT(view->catalog_nodes, uint32_t, 2 * id + cut) = tree_child(
			&catalog->tree, parent,
			catalog_function(catalog, replay_function(view->replay, node->function)));
	}
	return *TABLE_AT(view->catalog_nodes, uint32_t, 2 * id + cut);
}

static uint32_t track_of(struct view *view, const struct profile_cell *cell)
{
	const struct nrm_event *event = cell->sample;
	const uint32_t index = TALLY_INDEX(
		&view->tracks, struct track,
		.thread = view_thread(view, nrm_trace_task(view->replay->trace, cell->task)),
		.state = event ? MIN(event->sample.state, UINT8_MAX) : NRM_SAMPLE_RUNNING,
		.cpu = event && event->sample.cpu < MOST_CPUS ? (int32_t)event->sample.cpu : -1);

	return MIN(index, (1 << CELL_TRACK_BITS) - 1);
}

void view_add_cell(void *context, const struct profile_cell *cell)
{
	struct view *view = context;
	const struct nrm_event *event = cell->sample;
	const bool has_stack = !event || event->sample.frame;

	if (event && event->sample.state == NRM_SAMPLE_IDLE)
		return;
	if (cell->kind == PROFILE_CELL_STACK)
		cells_add(&view->catalog.weights,
			  has_stack ? catalog_node(view, cell->key,
						   event && event->sample.stack_end !=
								    NRM_STACK_WHOLE)
				    : tree_child(&view->catalog.tree, 0, ENTRY_NO_STACK),
			  cell->slice, track_of(view, cell), cell->weight);
	else if (has_stack)
		cells_add(&view->code_weights,
			  cell->kind == PROFILE_CELL_TAKEN ? TAKEN_KEY(cell->key)
							   : OWN_KEY(cell->key),
			  cell->slice, track_of(view, cell), cell->weight);
}

void view_add_use(struct view *view, const struct nrm_function *function,
		  const struct code_use *use)
{
	const uint32_t entry = catalog_function(&view->catalog, function);

	if (entry >= view->code_uses->len)
		g_ptr_array_set_size(view->code_uses, (int)entry + 1);
	if (!view->code_uses->pdata[entry])
		view->code_uses->pdata[entry] = TABLE_NEW(struct code_use);
	g_array_append_val((GArray *)view->code_uses->pdata[entry], *use);
}

static void add_piece(struct view *view, const struct profile_piece *piece, uint32_t index)
{
	for (uint32_t i = piece->first, end = i + piece->count; i < end; i++) {
		const struct nrm_site *site = piece->code->sites[i];
		struct code_use use = { site->module_address, site, OWN_KEY(index), 0, 0, 0 };

		if (i + 1 == end)
			use.taken_key = TAKEN_KEY(index);
		else if (piece_passes_taken(piece, i))
			use.taken_key = OWN_KEY(index);
		view_add_use(view, site->function, &use);
	}
}

void view_list_uses(struct view *view)
{
	const struct profile *profile = view->profile;
	struct replay *replay = view->replay;
	uint32_t index = 0;

	TALLY_FOR_EACH(profile->pieces, struct profile_piece, piece)
		add_piece(view, piece, index++);
	TALLY_FOR_EACH(profile->spots, struct profile_spot, spot) {
		const struct code_use use = { .module_address = spot->address,
					      .own_key = OWN_KEY(index++) };

		if (spot->address)
			view_add_use(view, replay_function(replay, spot->function), &use);
	}
	TALLY_FOR_EACH(profile->calls, struct profile_call, call)
		if (call->address)
			view_add_use(view, replay_function(replay, call->caller),
				     &(struct code_use){
					     .module_address = call->address,
					     .called_weight = call->weight,
					     .callee = catalog_function(
						     &view->catalog,
						     replay_function(replay, call->callee)),
				     });
	TALLY_FOR_EACH(profile->tree.nodes, struct tree_node, node)
		if (node->calls)
			catalog_entry(&view->catalog,
				      catalog_function(&view->catalog,
						       replay_function(replay, node->function)))
				->calls += node->calls;
}
