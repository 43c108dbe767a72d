/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/diff/changes.h"

#include "post/profile/functions.h"
#include "post/io/text.h"

/* A module is known by its name up to a version: libz.so.1.3 is libz.so.1.2. */
static char *module_key(const char *path)
{
	const char *name = path_file_name(path);
	const char *version = strstr(name, ".so.");

	if (version)
		return g_strndup(name, version + strlen(".so") - name);
	return g_strdup(g_str_has_suffix(name, ".so") ? name : "");
}

/* The key of each file that ran, and the build ids under it. */
static GHashTable *list_builds(const struct replay *replay)
{
	GHashTable *builds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const struct nrm_module *module;

	for (uint32_t id = 1; (module = nrm_trace_module(replay->trace, id)); id++) {
		char *key;

		if (module->kind != NRM_MODULE_FILE || !*module->build_id)
			continue;
		key = module_key(module->path);
		g_hash_table_insert(
			builds, key,
			GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(builds, key)) +
					 g_str_hash(module->build_id)));
	}
	return builds;
}

bool builds_differ(struct replay *replays[2])
{
	g_autoptr(GHashTable) left = list_builds(replays[0]);
	g_autoptr(GHashTable) right = list_builds(replays[1]);
	GHashTableIter iterator;
	void *key, *ids, *other_ids;

	g_hash_table_iter_init(&iterator, left);
	while (g_hash_table_iter_next(&iterator, &key, &ids))
		if (g_hash_table_lookup_extended(right, key, NULL, &other_ids) && ids != other_ids)
			return true;
	return false;
}

/* Compilers name their copies of a function anew in each build, as in parse.constprop.0. */
static char *function_key(const struct nrm_function *function)
{
	g_autofree char *module = module_key(function->module_path);
	const char *name = function->linkage_name;
	size_t length = strlen(name);

	static const char *const clone_marks[] = { ".constprop.", ".isra.", ".lto_priv.",
						   ".llvm." };

	for (size_t i = 0; i < G_N_ELEMENTS(clone_marks); i++) {
		const char *mark = strstr(name, clone_marks[i]);

		if (mark)
			length = MIN(length, (size_t)(mark - name));
	}
	return g_strdup_printf("%s/%d/%.*s", module, !!(function->flags & NRM_FUNCTION_KERNEL),
			       (int)length, name);
}

static struct change *row_at(const struct changes *changes, uint32_t index)
{
	return &g_array_index(changes->rows, struct change, index);
}

static void add_side(struct changes *changes, int side, GHashTable *by_key)
{
	const struct profile *profile = changes->profiles[side];
	g_autoptr(GArray) functions = profile_functions(profile);

	for (guint i = 0; i < functions->len; i++) {
		const struct function_row *weights =
			&g_array_index(functions, struct function_row, i);
		const struct nrm_function *function =
			replay_function(profile->replay, weights->function);
		g_autofree char *key = function_key(function);
		struct change *row;
		void *index;

		if (!g_hash_table_lookup_extended(by_key, key, NULL, &index)) {
			index = GUINT_TO_POINTER(changes->rows->len);
			g_hash_table_insert(by_key, g_steal_pointer(&key), index);
		}
		*TABLE_AT(changes->row_of_function[side], uint32_t, function->id) =
			GPOINTER_TO_UINT(index);
		row = TABLE_AT(changes->rows, struct change, GPOINTER_TO_UINT(index));
		row->function = row->function ?: function;
		row->self[side] += weights->self;
		row->total[side] += weights->total;
		row->calls[side] += weights->calls;
	}
}

static uint64_t distance(const uint64_t weights[2])
{
	return MAX(weights[0], weights[1]) - MIN(weights[0], weights[1]);
}

static int largest_change_first(const void *a, const void *b)
{
	const struct change *left = *(void *const *)a, *right = *(void *const *)b;

	if (distance(left->self) != distance(right->self))
		return distance(left->self) < distance(right->self) ? 1 : -1;
	if (distance(left->total) != distance(right->total))
		return distance(left->total) < distance(right->total) ? 1 : -1;
	return strcmp(left->function->name, right->function->name);
}

struct nrm_error *changes_find(struct replay *replays[2], struct changes *ret)
{
	g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	uint64_t least;

	*ret = (struct changes){
		.rows = TABLE_NEW(struct change),
		.row_of_function = { TABLE_NEW(uint32_t), TABLE_NEW(uint32_t) },
		.shown = g_ptr_array_new(),
	};
	if (strcmp(profile_weight_unit(replays[0]), profile_weight_unit(replays[1])) != 0)
		return nrm_error_new("%s counts %s and %s counts %s; record both in the same way",
				     replays[0]->path, profile_weight_unit(replays[0]),
				     replays[1]->path, profile_weight_unit(replays[1]));
	for (int side = 0; side < 2; side++) {
		NRM_TRY(profile_prepare_report(replays[side], 0, &ret->profiles[side]));
		work_prepare(&ret->work[side], ret->profiles[side]);
		NRM_TRY(replay_pass(replays[side]));
		NRM_TRY(profile_finish_report(ret->profiles[side]));
		add_side(ret, side, by_key);
	}
	least = profile_least(ret->profiles[0], 0);
	for (guint i = 0; i < ret->rows->len; i++)
		if (MAX(distance(row_at(ret, i)->self), distance(row_at(ret, i)->total)) >= least)
			g_ptr_array_add(ret->shown, row_at(ret, i));
	g_ptr_array_sort(ret->shown, largest_change_first);
	return NULL;
}

void changes_clear(struct changes *changes)
{
	for (int side = 0; side < 2; side++) {
		profile_free(changes->profiles[side]);
		g_array_unref(changes->row_of_function[side]);
	}
	g_array_unref(changes->rows);
	g_ptr_array_unref(changes->shown);
}

static double growth(const uint64_t weights[2])
{
	return 100 * ((double)weights[1] - (double)weights[0]) / (double)weights[0];
}

double changes_growth(const struct changes *changes)
{
	return growth((uint64_t[]){ changes->profiles[0]->total, changes->profiles[1]->total });
}

static void print_difference(struct output *out, const struct profile *profile,
			     const uint64_t weights[2])
{
	const char *sign = weights[1] > weights[0] ? "+" : weights[1] < weights[0] ? "-" : "";
	g_autofree char *text =
		g_strconcat(sign, profile_weight_text(profile, distance(weights)).text, NULL);

	output_printf(out, " %13s", text);
}

static void print_row(struct output *out, const struct profile *profile, const struct change *row)
{
	output_printf(out, "%13s %13s", profile_weight_text(profile, row->self[0]).text,
		      profile_weight_text(profile, row->self[1]).text);
	print_difference(out, profile, row->self);
	if (!row->total[0] || !row->total[1])
		output_printf(out, " %9s", row->total[0] ? "gone" : "new");
	else if (row->self[0] && distance(row->self))
		output_printf(out, " %+8.1f%%", growth(row->self));
	else
		output_printf(out, " %9s", "");
	print_difference(out, profile, row->total);
	output_printf(out, "  %s (%s)\n", row->function->name, row->function->module_name);
}

void changes_print(const struct changes *changes, uint64_t most_rows, struct output *out)
{
	const struct profile *a = changes->profiles[0], *b = changes->profiles[1];
	const guint count = changes->shown->len;

	if (count)
		output_printf(out, "%13s %13s %13s %9s %13s  %s\n", "Self in A", "Self in B",
			      "Change", "", "With callees", "Function");
	for (guint i = 0; i < MIN(count, most_rows); i++)
		print_row(out, a, changes->shown->pdata[i]);
	if (count > most_rows)
		output_printf(out, "%" PRIu64 " more functions changed, which -top N shows.\n",
			      count - most_rows);
	output_printf(out, "%sTotal ", count ? "\n" : "No function changed.\n");
	output_printable(out, profile_unit_name(a));
	output_printf(out, ": %s in A, %s in B (%+.2f%%).\n", profile_weight_text(a, a->total).text,
		      profile_weight_text(b, b->total).text, changes_growth(changes));
	if (changes->work[0].strings || changes->work[1].strings)
		output_printf(out,
			      "Note: %" PRIu64 " in A and %" PRIu64
			      " in B stand for the bytes of string instructions, %d each.\n",
			      changes->work[0].strings, changes->work[1].strings,
			      WORK_BYTES_PER_INSTRUCTION);
	if (changes->work[0].waiting || changes->work[1].waiting)
		output_printf(out,
			      "Note: %" PRIu64 " more in A and %" PRIu64
			      " in B only waited, and do not count.\n",
			      changes->work[0].waiting, changes->work[1].waiting);
	if (a->samples && b->samples)
		output_printf(out,
			      "Note: from %" PRIu64 " and %" PRIu64
			      " samples; a function's weight is uncertain "
			      "by about the square root of its samples.\n",
			      a->samples, b->samples);
}

static json_t *pair_to_json(const uint64_t weights[2])
{
	return json_pack("[II]", json_count(weights[0]), json_count(weights[1]));
}

void changes_to_json(const struct changes *changes, json_t *object)
{
	const uint64_t totals[2] = { changes->profiles[0]->total, changes->profiles[1]->total };
	json_t *functions = json_array();

	for (guint i = 0; i < changes->shown->len; i++) {
		const struct change *row = changes->shown->pdata[i];

		json_array_append_new(functions, json_pack("{so so so so so}", "name",
							   json_text(row->function->name), "module",
							   json_text(row->function->module_path),
							   "self", pair_to_json(row->self), "total",
							   pair_to_json(row->total), "calls",
							   pair_to_json(row->calls)));
	}
	json_object_update_new(
		object, json_pack("{so so sf so}", "unit",
				  json_text(profile_weight_unit(changes->profiles[0]->replay)),
				  "total", pair_to_json(totals), "change_percent",
				  changes_growth(changes), "functions", functions));
	json_object_update_new(object,
			       json_pack("{so so}", "strings",
					 pair_to_json((uint64_t[]){ changes->work[0].strings,
								    changes->work[1].strings }),
					 "waiting",
					 pair_to_json((uint64_t[]){ changes->work[0].waiting,
								    changes->work[1].waiting })));
}
