/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/catalog.h"

#include "post/io/numbers.h"
#include "post/viewer/labels.h"

#define LONGEST_NAME 1000
/* Slices are given up before the tree has fewer nodes than its limit divided by this. */
#define TREE_GIVES_WAY_BY 4

static const char *const stand_ins[ENTRY_FIRST_FUNCTION] = {
	[ENTRY_ALL] = "all",
	[ENTRY_SMALL_CALLS] = "[small calls]",
	[ENTRY_CUT_STACK] = "[cut stack]",
	[ENTRY_NO_STACK] = "[no stack]",
};

void catalog_init(struct catalog *catalog)
{
	*catalog = (struct catalog){
		.entries = g_array_set_size(TABLE_NEW(struct entry), ENTRY_FIRST_FUNCTION),
	};
	tree_init(&catalog->tree);
	cells_init(&catalog->weights);
}

void catalog_clear(struct catalog *catalog)
{
	g_array_unref(catalog->entries);
	tree_clear(&catalog->tree);
	cells_clear(&catalog->weights);
}

uint32_t catalog_function(struct catalog *catalog, const struct nrm_function *function)
{
	const uint32_t id = function->id + ENTRY_FIRST_FUNCTION - 1;
	struct entry *entry = catalog_entry(catalog, id);

	entry->function = function;
	entry->used = true;
	return id;
}

/* The weight of each node with all below it. */
static uint64_t *node_totals(const struct catalog *catalog)
{
	uint64_t *totals = g_new0(uint64_t, tree_size(&catalog->tree));

	for (guint i = 0; i < catalog->weights.all->len; i++)
		totals[cell_at(&catalog->weights, i)->key] += cell_at(&catalog->weights, i)->weight;
	for (uint32_t id = tree_size(&catalog->tree) - 1; id; id--)
		totals[tree_node(&catalog->tree, id)->parent] += totals[id];
	return totals;
}

void catalog_total(struct catalog *catalog)
{
	g_autofree uint64_t *totals = node_totals(catalog);

	cells_merge(&catalog->weights);
	for (guint i = 0; i < catalog->weights.all->len; i++) {
		const struct cell *cell = cell_at(&catalog->weights, i);

		catalog_entry(catalog, tree_node(&catalog->tree, cell->key)->function)
			->own_weight += cell->weight;
	}
	for (uint32_t id = 0; id < tree_size(&catalog->tree); id++)
		catalog_entry(catalog, tree_node(&catalog->tree, id)->function)->weight_below +=
			totals[id];
}

static int heaviest_first(const void *a, const void *b)
{
	return compare_uint64(b, a);
}

/* Keeps about this many of the heaviest nodes. Each gets one child for what it lost. */
static void fold_tree(struct catalog *catalog, guint kept)
{
	struct tree old = catalog->tree;
	g_autofree uint64_t *totals = node_totals(catalog);
	g_autofree uint64_t *sorted = g_memdup2(totals, tree_size(&old) * sizeof(*totals));
	g_autofree uint32_t *moved_to = g_new0(uint32_t, tree_size(&old));

	qsort(sorted, tree_size(&old), sizeof(*sorted), heaviest_first);
	tree_init(&catalog->tree);
	for (uint32_t id = 1; id < tree_size(&old); id++) {
		const uint32_t parent = moved_to[tree_node(&old, id)->parent];
		const uint32_t entry = tree_node(&old, id)->function;

		if (tree_node(&catalog->tree, parent)->function == ENTRY_SMALL_CALLS)
			moved_to[id] = parent;
		else
			moved_to[id] =
				tree_child(&catalog->tree, parent,
					   totals[id] > sorted[kept] ? entry : ENTRY_SMALL_CALLS);
	}
	tree_clear(&old);
	catalog->folded_weight = 0;
	for (guint i = 0; i < catalog->weights.all->len; i++) {
		struct cell *cell = cell_at(&catalog->weights, i);

		cell->key = moved_to[cell->key];
		if (tree_node(&catalog->tree, cell->key)->function == ENTRY_SMALL_CALLS)
			catalog->folded_weight += cell->weight;
	}
	cells_merge(&catalog->weights);
}

void catalog_shrink(struct catalog *catalog, guint most_nodes, guint most_cells)
{
	struct cells *weights = &catalog->weights;

	if (tree_size(&catalog->tree) > most_nodes)
		fold_tree(catalog, most_nodes * 2 / 3);
	while (weights->merged > most_cells && weights->shift < CELL_SLICE_BITS) {
		cells_widen(weights, weights->shift + 1);
		if (weights->merged > most_cells && weights->shift > 1 &&
		    tree_size(&catalog->tree) > most_nodes / TREE_GIVES_WAY_BY)
			fold_tree(catalog, tree_size(&catalog->tree) / 2);
	}
}

void catalog_tree_to_json(struct catalog *catalog, uint32_t slice_count, json_t *document)
{
	json_t *parents = json_array(), *functions = json_array(), *slices = json_array();

	for (uint32_t id = 0; id < tree_size(&catalog->tree); id++) {
		json_append_count(parents, tree_node(&catalog->tree, id)->parent);
		json_append_count(functions, tree_node(&catalog->tree, id)->function);
		catalog_entry(catalog, tree_node(&catalog->tree, id)->function)->used = true;
	}
	for (uint32_t slice = 0; slice <= (slice_count - 1) >> catalog->weights.shift; slice++)
		json_array_append_new(slices, json_array());
	for (guint i = 0; i < catalog->weights.all->len; i++) {
		const struct cell *cell = cell_at(&catalog->weights, i);

		json_append_triple(json_array_get(slices, cell->slice), cell->key, cell->track,
				   cell->weight);
	}
	json_object_update_new(document, json_pack("{s{so so} so}", "tree", "parents", parents,
						   "functions", functions, "slices", slices));
}

static json_t *shortened(const char *name)
{
	if (strlen(name) <= LONGEST_NAME)
		return json_text(name);
	return json_take_text(g_strdup_printf("%.*s...", LONGEST_NAME, name));
}

static json_t *entry_to_json(const struct entry *entry, size_t module, GHashTable *labels)
{
	const struct nrm_function *function = entry->function;
	const char *label = g_hash_table_lookup(labels, function->bare_name) ?: function->bare_name;
	json_t *object =
		json_pack("{so sI}", "name", shortened(label), "module", json_count(module));

	if (strcmp(function->name, label) != 0)
		json_object_set_new(object, "signature", shortened(function->name));
	if (function->flags & NRM_FUNCTION_KERNEL)
		json_object_set_new(object, "kernel", json_true());
	if (function->flags & NRM_FUNCTION_INLINED)
		json_object_set_new(object, "inlined", json_true());
	if (!function->module || function->module->kind == NRM_MODULE_ANONYMOUS)
		json_object_set_new(object, "generated", json_true());
	if (entry->calls)
		json_object_set_new(object, "calls", json_integer(json_count(entry->calls)));
	return object;
}

static json_t *module_to_json(const char *name, const char *path)
{
	return json_pack("{so so si}", "name", json_text(name), "path", json_text(path), "weight",
			 0);
}

static GHashTable *label_entries(struct catalog *catalog)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (uint32_t id = ENTRY_FIRST_FUNCTION; id < catalog->entries->len; id++)
		if (catalog_entry(catalog, id)->used)
			g_ptr_array_add(names,
					(void *)catalog_entry(catalog, id)->function->bare_name);
	return labels_of(names);
}

void catalog_names_to_json(struct catalog *catalog, json_t *document)
{
	g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) labels = label_entries(catalog);
	json_t *functions = json_array(), *modules = json_pack("[o]", module_to_json("", ""));

	for (uint32_t id = 0; id < ENTRY_FIRST_FUNCTION; id++)
		json_array_append_new(functions,
				      json_pack("{ss si}", "name", stand_ins[id], "module", 0));
	for (uint32_t id = ENTRY_FIRST_FUNCTION; id < catalog->entries->len; id++) {
		const struct entry *entry = catalog_entry(catalog, id);
		const struct nrm_function *function = entry->function;
		json_t *weight;
		size_t module;

		if (!entry->used) {
			json_array_append_new(functions, json_null());
			continue;
		}
		module = GPOINTER_TO_SIZE(g_hash_table_lookup(by_path, function->module_path));
		if (!module) {
			module = json_array_size(modules);
			g_hash_table_insert(by_path, (char *)function->module_path,
					    GSIZE_TO_POINTER(module));
			json_array_append_new(modules, module_to_json(function->module_name,
								      function->module_path));
		}
		weight = json_object_get(json_array_get(modules, module), "weight");
		json_integer_set(weight,
				 json_count(json_integer_value(weight) + entry->own_weight));
		json_array_append_new(functions, entry_to_json(entry, module, labels));
	}
	json_object_update_new(document,
			       json_pack("{so so}", "functions", functions, "modules", modules));
}
