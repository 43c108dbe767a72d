/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/models.h"

/* The models take several times as long as the rest of the page. */
#define LONGEST_UNASKED 20000000
#define MOST_FUNCTIONS 200

/* What can weigh the page in place of instructions: the sum of some columns of an analysis. */
static const struct measure {
	const char *name;
	enum analysis_id analysis;
	const char *keys[2];
} measures[] = {
	{ "D1 misses", ANALYSIS_CACHE, { "d1_read_misses", "d1_write_misses" } },
	{ "LL misses", ANALYSIS_CACHE, { "ll_misses" } },
	{ "I1 misses", ANALYSIS_CACHE, { "i1_misses" } },
	{ "mispredictions", ANALYSIS_PREDICT, { "tage_mispredicts" } },
};

#define MEASURES G_N_ELEMENTS(measures)

/* Of one address, or with address 0 of all that has the function as its innermost frame. */
struct cost {
	const struct nrm_function *function;
	uint64_t address;
	uint64_t values[MEASURES];
};

struct models {
	struct view *view;
	struct study *study;
	json_t *results;
	struct tally by_address, by_function;
};

static bool always;

const struct option_spec viewer_options[] = {
	{ "models", NULL,
	  "add the findings, misses and calls also to a trace of over 20M instructions",
	  OPTION_FLAG, &always, NULL },
	{ 0 },
};

struct nrm_error *models_prepare(struct view *view)
{
	const bool has_data = view->replay->info->capabilities & NRM_CAP_DATA;
	const bool all =
		always || (view->traced && view->axis.to - view->axis.from <= LONGEST_UNASKED);
	const struct study_request request = {
		.wanted = { [ANALYSIS_PREDICT] = all,
			    [ANALYSIS_CALLS] = all,
			    [ANALYSIS_REUSE] = all && has_data },
		.explain = all && has_data,
		.top = MOST_FUNCTIONS,
	};
	struct study *study;

	NRM_TRY(study_start_as_typed(view->replay, request, &study));
	if (!study)
		return NULL;
	view->models = g_new(struct models, 1);
	*view->models = (struct models){ view, study, NULL, TALLY_NEW(struct cost, values),
					 TALLY_NEW(struct cost, values) };
	return NULL;
}

static void add_column(struct models *models, const struct costs *costs, unsigned int column,
		       size_t measure)
{
	for (uint32_t id = 1; id < costs->rows->len; id++) {
		const uint64_t value = costs_of(costs, id)[column];
		const struct nrm_site *site =
			value ? nrm_replay_site(models->view->replay->core, id) : NULL;

		if (!site)
			continue;
		TALLY_AT(&models->by_address, struct cost, .function = site->function,
			 .address = site->module_address)
			->values[measure] += value;
		TALLY_AT(&models->by_function, struct cost,
			 .function = site->inlined ? site->inlined->function : site->function)
			->values[measure] += value;
	}
}

struct nrm_error *models_finish(struct models *models)
{
	for (size_t i = 0; i < MEASURES; i++) {
		const struct costs *costs = study_costs(models->study, measures[i].analysis);

		for (unsigned int column = 0; costs && column < costs->layout->count; column++)
			for (size_t k = 0; k < G_N_ELEMENTS(measures[i].keys); k++)
				if (!g_strcmp0(measures[i].keys[k],
					       costs->layout->columns[column].key))
					add_column(models, costs, column, i);
	}
	return study_describe(models->study, &models->results);
}

void models_free(struct models *models)
{
	if (!models)
		return;
	json_decref(models->results);
	study_free(models->study);
	tally_clear(&models->by_address);
	tally_clear(&models->by_function);
	g_free(models);
}

static json_t *cost_to_json(const struct cost *cost)
{
	json_t *values = json_array();

	for (size_t i = 0; i < MEASURES; i++)
		json_append_count(values, cost->values[i]);
	return values;
}

void models_add_costs(const struct models *models, const struct nrm_function *function,
		      uint64_t address, json_t *row)
{
	const struct cost *cost =
		models ? tally_find(&models->by_address,
				    &(struct cost){ .function = function, .address = address })
		       : NULL;

	if (cost)
		json_object_set_new(row, "costs", cost_to_json(cost));
}

/* The analyses name a function by its name and module. */
static GHashTable *index_functions(struct catalog *catalog)
{
	GHashTable *entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (uint32_t id = ENTRY_FIRST_FUNCTION; id < catalog->entries->len; id++) {
		const struct nrm_function *function = catalog_entry(catalog, id)->function;

		if (function && !(function->flags & NRM_FUNCTION_INLINED))
			g_hash_table_insert(
				entries,
				g_strconcat(function->name, "\n", function->module_path, NULL),
				GUINT_TO_POINTER(id));
	}
	return entries;
}

/* Copies each row that names a function of the page, and adds that function's entry. */
static json_t *link_rows(struct catalog *catalog, GHashTable *entries, const json_t *rows)
{
	json_t *linked = json_array(), *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		g_autofree char *key =
			g_strconcat(json_string_value(json_object_get(row, "function")) ?: "", "\n",
				    json_string_value(json_object_get(row, "module")), NULL);
		const uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(entries, key));
		json_t *copy = json_copy(row);

		catalog_entry(catalog, id)->used = true;
		json_object_set_new(copy, "func", json_integer(id));
		json_object_del(copy, "outlier");
		json_array_append_new(linked, copy);
	}
	return linked;
}

void models_to_json(struct models *models, json_t *document)
{
	if (!models)
		return;

	struct catalog *catalog = &models->view->catalog;
	g_autoptr(GHashTable) entries = index_functions(catalog);
	const json_t *reuse = json_object_get(models->results, "reuse");
	const json_t *findings = json_object_get(models->results, "findings");
	json_t *names = json_array(), *costs = json_object();

	for (size_t i = 0; i < MEASURES; i++)
		json_array_append_new(names,
				      json_string(study_costs(models->study, measures[i].analysis)
							  ? measures[i].name
							  : ""));
	TALLY_FOR_EACH(models->by_function, struct cost, cost) {
		g_autofree char *key =
			g_strdup_printf("%u", catalog_function(catalog, cost->function));

		json_object_set_new(costs, key, cost_to_json(cost));
	}
	json_object_set_new(
		document, "models",
		json_pack("{so so so* so sO* sO*}", "measures", names, "costs", costs, "findings",
			  findings ? link_rows(catalog, entries, findings) : NULL, "calls",
			  link_rows(catalog, entries,
				    json_object_get(json_object_get(models->results, "calls"),
						    "functions")),
			  "missCurve", json_object_get(reuse, "miss_curve"), "workingSet",
			  json_object_get(reuse, "working_set")));
}
