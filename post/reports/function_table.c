// SPDX-License-Identifier: GPL-3.0-or-later
/* -functions and -callers. */
#include <inttypes.h>

#include "post/profile/functions.h"
#include "post/profile/table.h"

static void print_row(struct output *out, const struct profile *profile,
		      const struct function_row *row)
{
	table_row(out, profile,
		  (struct table_row){ row->total, row->self, row->waiting, row->calls }, 0,
		  row->function);
}

static struct nrm_error *print_functions(struct report_job *job, const struct profile *profile)
{
	g_autoptr(GArray) rows = profile_functions(profile);
	uint64_t least = profile_least(profile, 0);
	bool hid = false;

	table_heading(job->out, profile, "function");
	for (unsigned int i = 0; i < rows->len; i++) {
		const struct function_row *row = &g_array_index(rows, struct function_row, i);

		if (row->total >= least)
			print_row(job->out, profile, row);
		else
			hid = true;
	}
	table_hidden(job->out, profile, least, hid);
	return NULL;
}

static void print_pairs(struct output *out, const struct profile *profile, const GArray *pairs,
			uint32_t function, bool callers)
{
	uint64_t least = profile_least(profile, 0);

	output_text(out, callers ? "# called by\n" : "# calls\n");
	for (unsigned int i = 0; i < pairs->len; i++) {
		const struct pair_row *pair = &g_array_index(pairs, struct pair_row, i);
		uint32_t other = callers ? pair->caller : pair->callee;

		if ((callers ? pair->callee : pair->caller) != function || !other ||
		    pair->total < least)
			continue;
		output_printf(out, "%7.2f%% %12s", profile_percent(profile, pair->total),
			      profile_weight_text(profile, pair->total).text);
		if (profile->unit == PROFILE_INSTRUCTIONS)
			output_printf(out, " %10" PRIu64 " calls", pair->calls);
		table_function(out, profile, 0, other);
	}
}

static struct nrm_error *print_callers(struct report_job *job, const struct profile *profile)
{
	g_autoptr(GPtrArray) wanted = NULL;

	NRM_TRY(profile_find(profile, job->argument, &wanted));
	g_autoptr(GArray) rows = profile_functions(profile);
	g_autoptr(GArray) pairs = profile_pairs(profile);

	for (unsigned int i = 0; i < rows->len; i++) {
		const struct function_row *row = &g_array_index(rows, struct function_row, i);

		if (!g_ptr_array_find(wanted, replay_function(profile->replay, row->function),
				      NULL))
			continue;
		table_heading(job->out, profile, "function");
		print_row(job->out, profile, row);
		print_pairs(job->out, profile, pairs, row->function, true);
		print_pairs(job->out, profile, pairs, row->function, false);
	}
	return NULL;
}

PROFILE_REPORT(functions_report, print_functions, 0, .name = "functions",
	       .help = "each function's own and total weight");
PROFILE_REPORT(callers_report, print_callers, 0, .name = "callers", .argument = "SYM",
	       .help = "the callers and callees of a function");
