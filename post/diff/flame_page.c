/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The differential flame graph: one tree of both traces, with a track for each. */
#include "post/diff/changes.h"
#include "post/viewer/page.h"
#include "post/viewer/view.h"

#define MOST_NODES 100000

static void add_tree(struct catalog *catalog, const struct changes *changes, int side)
{
	const struct tree *tree = &changes->profiles[side]->tree;
	g_autofree uint32_t *merged = g_new0(uint32_t, tree_size(tree));

	for (uint32_t id = 1; id < tree_size(tree); id++) {
		const struct tree_node *node = tree_node(tree, id);
		uint32_t row;

		if (!node->total)
			continue;
		row = *TABLE_AT(changes->row_of_function[side], uint32_t, node->function);
		catalog_entry(catalog, ENTRY_FIRST_FUNCTION + row)->function =
			g_array_index(changes->rows, struct change, row).function;
		merged[id] = tree_child(&catalog->tree, merged[node->parent],
					ENTRY_FIRST_FUNCTION + row);
		cells_add(&catalog->weights, merged[id], 0, side, node->self);
	}
}

struct nrm_error *changes_write_page(const struct changes *changes, const char *path)
{
	struct replay *a = changes->profiles[0]->replay, *b = changes->profiles[1]->replay;
	struct catalog catalog;
	struct output *out;
	json_t *document;
	char *json;

	NRM_TRY(output_open(path, &out));
	catalog_init(&catalog);
	for (int side = 0; side < 2; side++)
		add_tree(&catalog, changes, side);
	catalog_total(&catalog);
	catalog_shrink(&catalog, MOST_NODES, G_MAXUINT);
	document = json_pack("{so so so si si si}", "file", json_text(a->path), "otherFile",
			     json_text(b->path), "unit", json_text(profile_weight_unit(a)), "from",
			     0, "to", 1, "sliceWidth", 1);
	catalog_tree_to_json(&catalog, 1, document);
	catalog_names_to_json(&catalog, document);
	catalog_clear(&catalog);
	json = view_dump(document);
	output_page(out,
		    &(struct page){ "Comparison", viewer_page_files, COMPARISON_MODULE, json });
	free(json);
	return output_close(out);
}
