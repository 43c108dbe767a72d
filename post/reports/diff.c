/* SPDX-License-Identifier: GPL-3.0-or-later */
/* -diff: where two runs part, or how the weight of each function changed. */
#include "post/diff/changes.h"
#include "post/diff/divergence.h"
#include "post/report/report.h"

#define MOST_CONTEXT 10000

static struct divergence_options lockstep = { .context = 8 };
static bool has_context, by_function, has_limit, as_json;
static double limit;
static uint64_t top = 30;
static const char *flame_path;

struct verdict {
	struct output *out;
	json_t *json; /* NULL for text. */
	bool fails;
};

static struct nrm_error *compare_steps(struct replay *replays[2], struct verdict *verdict)
{
	struct divergence divergence;
	struct nrm_error *error = divergence_find(replays, &lockstep, &divergence);

	if (!error)
		error = divergence_explain(&divergence);
	if (!error && verdict->json)
		divergence_to_json(&divergence, verdict->json);
	else if (!error)
		divergence_print(&divergence, verdict->out);
	verdict->fails |= !divergence_is_empty(&divergence);
	divergence_clear(&divergence);
	return error;
}

static void report_changes(const struct changes *changes, struct verdict *verdict)
{
	verdict->fails |= has_limit ? changes_growth(changes) > limit : changes->shown->len > 0;
	if (verdict->json) {
		changes_to_json(changes, verdict->json);
		return;
	}
	changes_print(changes, top, verdict->out);
	if (has_limit)
		output_printf(verdict->out, "%s the limit of +%g%%.\n",
			      verdict->fails ? "Failed: that is above" : "Passed: that is within",
			      limit);
}

static struct nrm_error *compare_functions(struct replay *replays[2], struct verdict *verdict)
{
	struct changes changes;
	struct nrm_error *error = changes_find(replays, &changes);

	if (!error && flame_path)
		error = changes_write_page(&changes, flame_path);
	if (!error)
		report_changes(&changes, verdict);
	changes_clear(&changes);
	return error;
}

static struct nrm_error *compare(struct replay *replays[2], struct verdict *verdict)
{
	const bool wants_steps =
		lockstep.all || lockstep.with_kernel || lockstep.branches_only || has_context;
	const bool wants_functions = by_function || has_limit || flame_path ||
				     filter_narrows(&profile_filter_given) ||
				     profile_filter_given.has_clip;
	const uint32_t either = replays[0]->info->capabilities | replays[1]->info->capabilities;

	if (wants_steps && wants_functions)
		return nrm_error_new(
			"-all, -branches, -kernel and -context compare instruction by instruction, "
			"and the other options by function; run post once for each");
	if (lockstep.context > MOST_CONTEXT)
		return nrm_error_new("-context is more than %d; -list shows long stretches",
				     MOST_CONTEXT);
	if (wants_functions || (!wants_steps && (either & NRM_CAP_SAMPLES))) {
		if (replays[0]->settings.tid)
			return nrm_error_new(
				"-tid names a thread of one trace only; name it in both with -thread NAME");
		return compare_functions(replays, verdict);
	}
	for (int side = 0; side < 2; side++)
		NRM_TRY(replay_require(replays[side], NRM_CAP_INSTRUCTIONS, "diff"));
	if (replays[0]->info->arch != replays[1]->info->arch)
		return nrm_error_new(
			"the traces are of %s and %s code; compare them with -by-function",
			nrm_arch_name(replays[0]->info->arch),
			nrm_arch_name(replays[1]->info->arch));
	NRM_TRY(compare_steps(replays, verdict));
	if (!verdict->fails || wants_steps || replays[0]->settings.tid || !builds_differ(replays))
		return NULL;
	if (!verdict->json)
		output_text(verdict->out, "\nThe traces are of different builds. By function:\n");
	return compare_functions(replays, verdict);
}

static struct nrm_error *run_diff(struct report_job *job)
{
	json_auto_t *json = as_json ? json_object() : NULL;
	struct verdict verdict = { job->out, json, false };
	struct replay_settings other_settings = *job->settings;
	struct replay *replays[2] = { job->replay, NULL };
	struct nrm_error *error;
	bool complete;

	if (flame_path)
		NRM_TRY(report_check_output(job, flame_path));
	other_settings.tid = 0;
	NRM_TRY(replay_open(job->argument, &other_settings, &replays[1]));
	for (int side = 0; side < 2 && !json; side++) {
		output_text(job->out, side ? "B: " : "A: ");
		output_printable(job->out, replays[side]->path);
		output_text(job->out, side ? "\n\n" : "\n");
	}
	error = compare(replays, &verdict);
	complete = !report_notice_damage(replays[1]) && !replay_damage(replays[0]);
	if (!error && json) {
		json_object_update_new(json,
				       json_pack("{sb sb}", "passed", !verdict.fails && complete,
						 "complete", complete));
		json_dumpf(json, output_stream(job->out), JSON_INDENT(2) | JSON_REAL_PRECISION(9));
		output_char(job->out, '\n');
	}
	job->status = !complete ? STATUS_DAMAGED : verdict.fails ? STATUS_DIFFERENT : 0;
	replay_close(replays[1]);
	return error;
}

static const struct option_spec diff_options[] = {
	{ "all", NULL, "go on at the next return, and list every site that differs", OPTION_FLAG,
	  &lockstep.all, NULL },
	{ "branches", NULL, "compare branches only, not data addresses", OPTION_FLAG,
	  &lockstep.branches_only, NULL },
	{ "kernel", NULL, "compare the branches of kernel code too", OPTION_FLAG,
	  &lockstep.with_kernel, NULL },
	{ "context", "N", "instructions to show before a difference (8)", OPTION_COUNT,
	  &lockstep.context, &has_context },
	{ "by-function", NULL, "compare the weight of each function instead", OPTION_FLAG,
	  &by_function, NULL },
	{ "fail-above", "PCT", "by function; exit 1 only if the total grew by more", OPTION_NUMBER,
	  &limit, &has_limit },
	{ "flamegraph", "FILE", "by function; write a differential flame graph, as HTML",
	  OPTION_TEXT, &flame_path, NULL },
	{ "top", "N", "how many functions to name (30)", OPTION_COUNT, &top, NULL },
	{ "json", NULL, "as JSON", OPTION_FLAG, &as_json, NULL },
	{ 0 },
};

static const struct report diff_report = {
	.name = "diff",
	.argument = "OTHER",
	.help = "the first difference from another trace; exit 0 same, 1 different",
	.options = diff_options,
	.shared_options = profile_filter_options,
	.run = run_diff,
};
REPORT_REGISTER(diff_report);
