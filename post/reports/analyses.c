// SPDX-License-Identifier: GPL-3.0-or-later
/* -explain, -cache and the other analyses. Each is an option of the others, so they give one
 * output. */
#include "post/analyses/options.h"
#include "post/report/report.h"

static struct study_request request = { .top = STUDY_DEFAULT_TOP };
static bool as_json;

static const struct option_spec options[] = {
	{ "explain", NULL, "add the findings", OPTION_FLAG, &request.explain, NULL },
	{ "calls", "[SYM]", "add the lengths of calls", OPTION_OPTIONAL_TEXT, &request.function,
	  &request.wanted[ANALYSIS_CALLS] },
	{ "top", "N", "how many rows each table has (10)", OPTION_COUNT, &request.top, NULL },
	{ "json", NULL, "as one JSON object", OPTION_FLAG, &as_json, NULL },
	{ 0 },
};

static struct nrm_error *prepare(struct report_job *job)
{
	if (!request.top)
		return nrm_error_new("-top 0 would show nothing; give 1 or more");
	return study_start_as_typed(job->replay, request, &job->study);
}

static struct nrm_error *run(struct report_job *job)
{
	json_auto_t *results = NULL;

	NRM_TRY(study_describe(job->study, &results));
	if (!as_json) {
		study_print(job->study, results, job->out);
		return NULL;
	}
	json_object_set_new(results, "complete", json_boolean(!replay_damage(job->replay)));
	json_dumpf(results, output_stream(job->out), JSON_INDENT(2) | JSON_REAL_PRECISION(4));
	output_char(job->out, '\n');
	return NULL;
}

#define ANALYSIS_REPORT(word, takes, gives)                                          \
	static const struct report word##_report = { .name = #word,                  \
						     .argument = (takes),            \
						     .help = (gives),                \
						     .options = options,             \
						     .model_options = model_options, \
						     .prepare = prepare,             \
						     .run = run };                   \
	REPORT_REGISTER(word##_report)

ANALYSIS_REPORT(explain, NULL, "the few things most worth fixing, with their lines and evidence");
ANALYSIS_REPORT(cache, NULL, "misses in caches and TLBs, by code and by data object");
ANALYSIS_REPORT(predict, NULL, "mispredicted branches");
ANALYSIS_REPORT(reuse, NULL, "reuse distances, the miss curve, the working set and strides");
ANALYSIS_REPORT(sharing, NULL, "cache lines that move between threads, truly or falsely shared");
ANALYSIS_REPORT(calls, "[SYM]", "the lengths of calls, the slowest ones, and what those did");
