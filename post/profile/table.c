// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/table.h"

#include <inttypes.h>

static bool has_waits(const struct profile *profile)
{
	return tree_node(&profile->tree, 0)->waiting;
}

struct nrm_error *table_prepare(struct report_job *job, unsigned int details)
{
	job->free_state = (GDestroyNotify)profile_free;
	return profile_prepare_report(job->replay, details, (struct profile **)&job->state);
}

void table_total(struct output *out, const struct profile *profile)
{
	output_printf(out, "# %s ", profile_weight_text(profile, profile->total).text);
	output_printable(out, profile_unit_name(profile));
	if (profile->unit != PROFILE_INSTRUCTIONS)
		output_printf(out, " in %" PRIu64 " samples", profile->samples);
	output_char(out, '\n');
}

void table_heading(struct output *out, const struct profile *profile, const char *last)
{
	table_total(out, profile);
	output_printf(out, "# %6s %12s %7s %12s", "total%", "total", "self%", "self");
	if (has_waits(profile))
		output_printf(out, " %12s", "waiting");
	if (profile->unit == PROFILE_INSTRUCTIONS)
		output_printf(out, " %10s", "calls");
	output_printf(out, "  %s\n", last);
}

void table_function(struct output *out, const struct profile *profile, unsigned int indent,
		    uint32_t function)
{
	const struct nrm_function *named = replay_function(profile->replay, function);
	const char *module = named->flags & NRM_FUNCTION_INLINED ? "[inlined]" : named->module_name;
	bool bracketed = module[0] == '[';

	output_printf(out, "  %*s%s  %s%s%s\n", (int)indent, "", named->bare_name,
		      bracketed ? "" : "[", module, bracketed ? "" : "]");
}

void table_row(struct output *out, const struct profile *profile, struct table_row row,
	       unsigned int indent, uint32_t function)
{
	output_printf(out, "%7.2f%% %12s %6.2f%% %12s", profile_percent(profile, row.total),
		      profile_weight_text(profile, row.total).text,
		      profile_percent(profile, row.self),
		      profile_weight_text(profile, row.self).text);
	if (has_waits(profile))
		output_printf(out, " %12s", profile_weight_text(profile, row.waiting).text);
	if (profile->unit == PROFILE_INSTRUCTIONS)
		output_printf(out, " %10" PRIu64, row.calls);
	table_function(out, profile, indent, function);
}

void table_hidden(struct output *out, const struct profile *profile, uint64_t least, bool hid)
{
	if (hid)
		output_printf(out, "# rows under %.2g%% are hidden; -clip 0 shows all\n",
			      profile_percent(profile, least));
}
