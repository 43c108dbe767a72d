// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/costs.h"

#include "post/code/source.h"
#include "post/io/numbers.h"
#include "post/profile/tally.h"

#define COLUMN_WIDTH 11

/* A function, one of its lines, or one of its instructions in whatever process it ran. */
struct row {
	uint64_t function, file, place;
	uint64_t rank;
	const struct nrm_site *heaviest;
	uint64_t heaviest_rank;
	uint64_t sums[COSTS_MAX_COLUMNS];
};

struct costs costs_new(const struct cost_layout *layout)
{
	return (struct costs){ layout, g_array_new(false, true, layout->count * sizeof(uint64_t)) };
}

void costs_clear(struct costs *costs)
{
	g_clear_pointer(&costs->rows, g_array_unref);
}

void costs_add(struct costs *costs, const struct costs *more)
{
	if (!more->rows->len)
		return;
	costs_at(costs, more->rows->len - 1);

	uint64_t *sums = costs_at(costs, 0);
	const uint64_t *values = costs_of(more, 0);

	for (size_t i = 0; i < (size_t)more->rows->len * more->layout->count; i++)
		sums[i] += values[i];
}

static void set_columns(const struct cost_layout *layout, const uint64_t *sums, json_t *object)
{
	for (unsigned int i = 0; i < layout->count; i++)
		result_set_count(object, layout->columns[i].key, sums[i]);
}

void costs_totals_to_json(const struct costs *costs, json_t *totals)
{
	uint64_t sums[COSTS_MAX_COLUMNS] = { 0 };

	for (uint32_t site = 0; site < costs->rows->len; site++)
		for (unsigned int i = 0; i < costs->layout->count; i++)
			sums[i] += costs_of(costs, site)[i];
	set_columns(costs->layout, sums, totals);
}

static void add_site(struct row *row, const struct costs *costs, const struct nrm_site *site)
{
	const uint64_t *values = costs_of(costs, site->id), rank = values[costs->layout->rank];

	for (unsigned int i = 0; i < costs->layout->count; i++)
		row->sums[i] += values[i];
	row->rank += rank;
	if (!row->heaviest || rank > row->heaviest_rank ||
	    (rank == row->heaviest_rank && site->module_address < row->heaviest->module_address)) {
		row->heaviest = site;
		row->heaviest_rank = rank;
	}
}

/* Ids differ from run to run, so ties go by place. */
static int heaviest_first(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return order_of(b->rank, a->rank) ?: strcmp(a->heaviest->function->module_path, b->heaviest->function->module_path) ?: order_of(a->heaviest->module_address, b->heaviest->module_address);
}

static GArray *keep_top(GArray *rows, uint64_t top)
{
	guint kept = 0;

	g_array_sort(rows, heaviest_first);
	while (kept < MIN(top, rows->len) && g_array_index(rows, struct row, kept).rank)
		kept++;
	return g_array_set_size(rows, kept);
}

static bool is_empty(const struct costs *costs, uint32_t site)
{
	uint64_t any = 0;

	for (unsigned int i = 0; i < costs->layout->count; i++)
		any |= costs_of(costs, site)[i];
	return !any;
}

static GArray *rows_of(const struct costs *costs, struct replay *replay, const GPtrArray *sites,
		       enum place_detail detail)
{
	struct tally rows = TALLY_NEW(struct row, rank);

	for (guint i = 0; i < sites->len; i++) {
		const struct nrm_site *site = sites->pdata[i];
		struct row key = { .function = site->function->id };
		struct source_frame frame;

		if (detail == PLACE_INSTRUCTION) {
			key.place = site->module_address;
		} else if (detail == PLACE_LINE &&
			   source_line(replay_sources(replay), site->function->module,
				       site->module_address, &frame)) {
			key.file = (uintptr_t)frame.file;
			key.place = frame.line;
		}
		add_site(tally_at(&rows, &key), costs, site);
	}
	return tally_finish(&rows);
}

/* Debug information is slow to read, so it stops at a function that is too light to matter. */
static GArray *top_lines(const struct costs *costs, struct replay *replay, const GArray *functions,
			 GHashTable *sites_by_function, uint64_t top)
{
	GArray *lines = TABLE_NEW(struct row);

	for (guint i = 0; top && i < functions->len; i++) {
		const struct row *function = &g_array_index(functions, struct row, i);

		if (lines->len >= top && keep_top(lines, top)->len == top &&
		    function->rank <= g_array_index(lines, struct row, top - 1).rank)
			break;

		g_autoptr(GArray) own = rows_of(
			costs, replay,
			g_hash_table_lookup(sites_by_function, function->heaviest->function),
			PLACE_LINE);

		g_array_append_vals(lines, own->data, own->len);
	}
	return lines;
}

static json_t *rows_to_json(const struct costs *costs, struct replay *replay, const GArray *rows,
			    enum place_detail detail, const struct cost_details *details)
{
	json_t *list = json_array();

	for (guint i = 0; i < rows->len; i++) {
		const struct row *row = &g_array_index(rows, struct row, i);
		json_t *object = place_to_json(replay, row->heaviest, detail);

		set_columns(costs->layout, row->sums, object);
		if (details)
			details->add(details->context, row->heaviest, object);
		json_array_append_new(list, object);
	}
	return list;
}

void costs_to_json(const struct costs *costs, struct replay *replay, uint64_t top,
		   const struct cost_details *details, json_t *results)
{
	g_autoptr(GHashTable) by_function =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	g_autoptr(GPtrArray) sites = g_ptr_array_new();

	for (uint32_t id = 1; id < costs->rows->len; id++) {
		if (is_empty(costs, id))
			continue;
		struct nrm_site *site = (struct nrm_site *)nrm_replay_site(replay->core, id);

		if (!g_hash_table_contains(by_function, site->function))
			g_hash_table_insert(by_function, (void *)site->function, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(by_function, site->function), site);
		g_ptr_array_add(sites, site);
	}

	g_autoptr(GArray) functions =
		keep_top(rows_of(costs, replay, sites, PLACE_FUNCTION), UINT64_MAX);
	g_autoptr(GArray) lines =
		keep_top(top_lines(costs, replay, functions, by_function, top), top);
	g_autoptr(GArray) insns = keep_top(rows_of(costs, replay, sites, PLACE_INSTRUCTION), top);

	json_object_update_new(
		results, json_pack("{so so so}", "functions",
				   rows_to_json(costs, replay, keep_top(functions, top),
						PLACE_FUNCTION, NULL),
				   "lines", rows_to_json(costs, replay, lines, PLACE_LINE, details),
				   "instructions",
				   rows_to_json(costs, replay, insns, PLACE_INSTRUCTION, details)));
}

void costs_print_table(const struct cost_layout *layout, const json_t *results, const char *key,
		       const char *title, void (*print_name)(const json_t *row, struct output *out),
		       struct output *out)
{
	const struct cost_column *const end = layout->columns + layout->count;
	const json_t *row;

	if (!json_array_size(json_object_get(results, key)))
		return;
	output_char(out, '\n');
	for (const struct cost_column *column = layout->columns; column < end; column++)
		if (column->title)
			output_printf(out, "%*s ", COLUMN_WIDTH, column->title);
	output_printf(out, " %s\n", title);
	RESULT_FOR_EACH(row, results, key)
	{
		for (const struct cost_column *column = layout->columns; column < end; column++)
			if (column->title)
				output_printf(out, "%*" PRIu64 " ", COLUMN_WIDTH,
					      result_count(row, column->key));
		output_char(out, ' ');
		print_name(row, out);
		output_char(out, '\n');
	}
}

static void print_place(const json_t *row, struct output *out)
{
	const json_t *stride = json_object_get(row, "stride");

	place_print(row, out);
	place_print_code(row, out);
	if (stride && json_object_get(row, "instruction"))
		output_printf(out, "  ; stride %" JSON_INTEGER_FORMAT " (%.0f%%)",
			      json_integer_value(stride),
			      json_number_value(json_object_get(row, "stride_percent")));
}

void costs_print(const struct cost_layout *layout, const json_t *results, struct output *out)
{
	costs_print_table(layout, results, "functions", "Function", print_place, out);
	costs_print_table(layout, results, "lines", "Line", print_place, out);
	costs_print_table(layout, results, "instructions", "Instruction", print_place, out);
}
