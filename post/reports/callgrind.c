// SPDX-License-Identifier: GPL-3.0-or-later
/* -callgrind: the format of Valgrind's callgrind, for KCachegrind and callgrind_annotate. */
#include <inttypes.h>

#include "post/analyses/spot_costs.h"
#include "post/io/numbers.h"
#include "post/profile/table.h"
#include "post/code/source.h"

/* A spot, or a call, in the order of the file. */
struct entry {
	const struct nrm_function *function;
	uint64_t address;
	uint64_t weight;
	const struct profile_call *call;
};

struct export
{
	struct output *out;
	struct replay *replay;
	GHashTable *ids[3];
	struct spot_costs costs;
};

enum name_kind {
	OBJECT,
	FILE_NAME,
	FUNCTION
};

/* The format names each string once, and by number afterwards. */
static void put_name(struct export *export, const char *key, enum name_kind kind, const char *name)
{
	GHashTable *ids = export->ids[kind];
	unsigned int id = GPOINTER_TO_UINT(g_hash_table_lookup(ids, name));

	if (id) {
		output_printf(export->out, "%s=(%u)\n", key, id);
		return;
	}
	id = g_hash_table_size(ids) + 1;
	g_hash_table_insert(ids, (char *)name, GUINT_TO_POINTER(id));
	output_printf(export->out, "%s=(%u) %s\n", key, id, name);
}

static struct source_frame place_of(const struct export *export,
				    const struct nrm_function *function, uint64_t address)
{
	struct source_frame place;

	if (!source_line(replay_sources(export->replay), function->module, address, &place))
		return (struct source_frame){ .file = "???" };
	return place;
}

static void put_call(struct export *export, const struct profile_call *call)
{
	const struct nrm_function *callee = replay_function(export->replay, call->callee);
	struct source_frame start = place_of(export, callee, callee->start);

	put_name(export, "cob", OBJECT, callee->module_path);
	put_name(export, "cfi", FILE_NAME, start.file);
	put_name(export, "cfn", FUNCTION, callee->name);
	/* Readers take the weight of no calls for the caller's own. */
	output_printf(export->out, "calls=%" PRIu64 " 0x%" PRIx64 " %u\n", MAX(call->calls, 1),
		      callee->start, start.line);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->function == b->function)
		return order_of(a->address, b->address);
	return strcmp(a->function->module_path, b->function->module_path)
		       ?: order_of(a->function->start, b->function->start)
		       ?: strcmp(a->function->name, b->function->name)
		       ?: order_of(a->function->id, b->function->id);
}

static GArray *list_entries(const struct profile *profile)
{
	GArray *entries = TABLE_NEW(struct entry);

	for (unsigned int i = 0; i < profile->spots.items->len; i++) {
		const struct profile_spot *spot =
			&TALLY_ITEMS(profile->spots, struct profile_spot)[i];
		struct entry entry = { replay_function(profile->replay, spot->function),
				       spot->address, spot->weight, NULL };

		g_array_append_val(entries, entry);
	}
	for (unsigned int i = 0; i < profile->calls.items->len; i++) {
		const struct profile_call *call =
			&TALLY_ITEMS(profile->calls, struct profile_call)[i];
		struct entry entry = { replay_function(profile->replay, call->caller),
				       call->address, call->weight, call };

		g_array_append_val(entries, entry);
	}
	g_array_sort(entries, compare_entries);
	return entries;
}

/* Ends a line. `values` may be NULL. */
static void put_costs(struct export *export, const uint64_t *values)
{
	for (unsigned int i = 0; values && i < export->costs.count; i++)
		output_printf(export->out, " %" PRIu64, values[i]);
	output_char(export->out, '\n');
}

static void put_entries(struct export *export, const GArray *entries)
{
	const struct nrm_function *function = NULL;
	const char *file = NULL;

	for (unsigned int i = 0; i < entries->len; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		if (!function || function != entry->function) {
			function = entry->function;
			file = place_of(export, function, function->start).file;
			output_char(export->out, '\n');
			put_name(export, "ob", OBJECT, function->module_path);
			put_name(export, "fl", FILE_NAME, file);
			put_name(export, "fn", FUNCTION, function->name);
		}
		struct source_frame place = place_of(export, function, entry->address);

		if (place.line && place.file != file) {
			file = place.file;
			put_name(export, "fi", FILE_NAME, file);
		}
		if (entry->call)
			put_call(export, entry->call);
		output_printf(export->out, "0x%" PRIx64 " %u %" PRIu64, entry->address, place.line,
			      entry->weight);
		put_costs(export,
			  entry->call ? NULL
				      : spot_costs_at(&export->costs, function, entry->address));
	}
}

static struct nrm_error *print_callgrind(struct report_job *job, const struct profile *profile)
{
	static const char *const events[] = {
		[PROFILE_NANOSECONDS] = "Nanoseconds",
		[PROFILE_EVENTS] = "Events",
		[PROFILE_INSTRUCTIONS] = "Ir",
	};
	struct export export = { .out = job->out, .replay = job->replay };
	g_autoptr(GArray) entries = list_entries(profile);

	for (unsigned int kind = 0; kind < G_N_ELEMENTS(export.ids); kind++)
		export.ids[kind] = g_hash_table_new(g_str_hash, g_str_equal);
	output_text(job->out,
		    "# callgrind format\nversion: 1\ncreator: pitrace " PITRACE_VERSION "\ncmd: ");
	output_printable(job->out, job->replay->info->command);
	output_printf(job->out, "\npositions: instr line\nevents: %s", events[profile->unit]);
	spot_costs_init(&export.costs, job->study);
	for (unsigned int i = 0; i < export.costs.count; i++)
		output_printf(job->out, " %s", export.costs.events[i]);
	output_printf(job->out, "\nsummary: %" PRIu64, profile->total);
	put_costs(&export, export.costs.totals);
	put_entries(&export, entries);
	spot_costs_clear(&export.costs);
	for (unsigned int kind = 0; kind < G_N_ELEMENTS(export.ids); kind++)
		g_hash_table_unref(export.ids[kind]);
	return NULL;
}

static struct nrm_error *prepare(struct report_job *job)
{
	NRM_TRY(table_prepare(job, PROFILE_BY_ADDRESS));
	return spot_costs_prepare(job->replay, &job->study);
}

static struct nrm_error *run(struct report_job *job)
{
	NRM_TRY(profile_finish_report(job->state));
	return print_callgrind(job, job->state);
}

static const struct report callgrind_report = {
	.name = "callgrind",
	.help = "a profile for KCachegrind",
	.default_output = "output.callgrind",
	.shared_options = profile_filter_options,
	.model_options = model_options,
	.prepare = prepare,
	.run = run,
};
REPORT_REGISTER(callgrind_report);
