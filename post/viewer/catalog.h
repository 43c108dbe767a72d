/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The functions, modules and call tree of a page, numbered as page/data.js expects. */
#ifndef POST_VIEWER_CATALOG_H
#define POST_VIEWER_CATALOG_H

#include "post/io/json.h"
#include "post/profile/tree.h"
#include "post/code/replay.h"
#include "post/viewer/cells.h"

/* Entries of the function table that stand for no function. Real ones follow. */
enum {
	ENTRY_ALL,
	ENTRY_SMALL_CALLS,
	ENTRY_CUT_STACK,
	ENTRY_NO_STACK,
	ENTRY_FIRST_FUNCTION,
};

struct entry {
	const struct nrm_function *function;
	uint64_t calls;
	uint64_t own_weight;
	uint64_t weight_below; /* With its own; recursion counts more than once. */
	bool used; /* The others are left out of a page that has no server. */
};

struct catalog {
	GArray *entries;
	struct tree tree; /* Only its shape is used, and its functions are entries. */
	struct cells weights; /* By node. */
	uint64_t folded_weight; /* What catalog_shrink() moved to ENTRY_SMALL_CALLS. */
};

void catalog_init(struct catalog *catalog);
void catalog_clear(struct catalog *catalog);

static inline struct entry *catalog_entry(struct catalog *catalog, uint32_t id)
{
	return TABLE_AT(catalog->entries, struct entry, id);
}

/* The entry of a function of the one trace that the catalog is about, marked as used. */
uint32_t catalog_function(struct catalog *catalog, const struct nrm_function *function);
/* Call it after the last weight was added. */
void catalog_total(struct catalog *catalog);
/* Folds the lightest calls and widens the slices until the tree and its weights fit. */
void catalog_shrink(struct catalog *catalog, guint most_nodes, guint most_cells);

/* Sets "tree" and "slices". `slice_count` is that before any widening. */
void catalog_tree_to_json(struct catalog *catalog, uint32_t slice_count, json_t *document);
/* Sets "functions" and "modules", so it comes last. */
void catalog_names_to_json(struct catalog *catalog, json_t *document);

#endif
