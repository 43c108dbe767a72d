// SPDX-License-Identifier: GPL-3.0-or-later
/* -annotate: a function's source beside its assembly. */
#include <inttypes.h>

#include "post/analyses/spot_costs.h"
#include "post/io/numbers.h"
#include "post/profile/functions.h"
#include "post/profile/static_code.h"
#include "post/profile/table.h"
#include "post/profile/timings.h"
#include "post/io/text.h"

#define ASSEMBLY_COLUMNS 44

static const char *modelled_cpu;

static const struct option_spec options[] = {
	{ "mcpu", "NAME", "the processor whose latencies llvm-mca gives, or none", OPTION_TEXT,
	  &modelled_cpu, NULL },
	{ 0 },
};

struct view {
	struct output *out;
	const struct profile *profile; /* NULL for a file that did not run. */
	const struct annotation *annotation;
	struct sources *sources;
	struct timings *timings;
	const struct nrm_function *function; /* NULL, as is the next, without a profile. */
	const struct spot_costs *costs;
};

static void print_mix(const struct view *view)
{
	uint64_t counts[NRM_CATEGORY_COUNT] = { 0 }, total = 0, loads = 0, stores = 0;
	bool executed = view->profile && view->profile->unit == PROFILE_INSTRUCTIONS;

	for (unsigned int i = 0; i < view->annotation->insns->len; i++) {
		const struct annotated_insn *insn = annotation_insn(view->annotation, i);
		uint64_t count = executed ? insn->executions : 1;

		counts[insn->facts.category] += count;
		loads += insn->facts.flags & NRM_FACT_LOAD ? count : 0;
		stores += insn->facts.flags & NRM_FACT_STORE ? count : 0;
		total += count;
	}
	output_printf(view->out, "# %s %" PRIu64 " instructions:", executed ? "executed" : "holds",
		      total);
	for (unsigned int category = 0; category < NRM_CATEGORY_COUNT; category++)
		if (counts[category])
			output_printf(view->out, " %" PRIu64 " %s,", counts[category],
				      nrm_category_name(category));
	output_printf(view->out, " of which %" PRIu64 " load and %" PRIu64 " store\n", loads,
		      stores);
}

static void print_heading(const struct view *view)
{
	const struct profile *profile = view->profile;

	output_printf(view->out, "# %s  [%s]\n", view->annotation->name,
		      view->annotation->module_path);
	if (profile) {
		output_printf(view->out, "# self %s ",
			      profile_weight_text(profile, view->annotation->weight).text);
		output_printable(view->out, profile_unit_name(profile));
		output_printf(view->out, ", %.2f%% of the profile\n",
			      profile_percent(profile, view->annotation->weight));
	}
	print_mix(view);
	if (view->timings)
		output_printf(
			view->out,
			"# lat: latency in cycles; rthr: cycles between independent ones (llvm-mca, %s)\n",
			view->timings->cpu);
	output_text(view->out, "#");
	if (profile)
		output_printf(view->out, "%6s %12s ", "share", "weight");
	if (view->timings)
		output_printf(view->out, "%4s %5s ", "lat", "rthr");
	output_printf(view->out, "%*s  code\n", profile || view->timings ? 8 : 7, "address");
}

static void print_weight(const struct view *view, uint64_t weight)
{
	if (view->profile && weight)
		output_printf(view->out, "%6.2f%% %12s ",
			      percent_of(weight, view->annotation->weight),
			      profile_weight_text(view->profile, weight).text);
	else if (view->profile)
		output_printf(view->out, "%21s", "");
}

static bool same_place(const struct annotated_insn *a, const struct annotated_insn *b)
{
	bool same = a->frame_count == b->frame_count;

	for (unsigned int i = 0; same && i < a->frame_count; i++)
		same = a->frames[i].file == b->frames[i].file &&
		       a->frames[i].line == b->frames[i].line;
	return same;
}

static void print_source(const struct view *view, const struct annotated_insn *insn,
			 uint64_t weight)
{
	const struct source_frame *frames = insn->frames;
	const char *line = source_text(view->sources, frames->file, frames->line);
	g_autofree char *text = g_strstrip(g_strdelimit(g_strdup(line ? line : ""), "\t", ' '));

	print_weight(view, weight);
	output_printf(view->out, "%*s%s:%u  %s", view->timings ? 11 : 0, "",
		      path_file_name(frames->file), frames->line, text_make_printable(text));
	for (unsigned int i = 1; i < insn->frame_count; i++)
		output_printf(view->out, "  [%s, inlined at %s:%u]", frames[i - 1].function ?: "?",
			      path_file_name(frames[i].file), frames[i].line);
	output_char(view->out, '\n');
}

static char *remarks_on(const struct view *view, const struct annotated_insn *insn)
{
	GString *remarks = g_string_new("");

	if (insn->target_label)
		g_string_append_printf(remarks, "; to L%u ", insn->target_label);
	if (insn->taken || insn->not_taken)
		g_string_append_printf(remarks, "; taken %" PRIu64 " of %" PRIu64 " ", insn->taken,
				       insn->taken + insn->not_taken);
	if (insn->callee)
		g_string_append_printf(remarks, "; %s in %s%s ",
				       profile_weight_text(view->profile, insn->called_weight).text,
				       insn->callee->bare_name,
				       insn->callee_weight < insn->called_weight ? " and others"
										 : "");
	if (view->costs)
		spot_costs_append_text(view->costs, view->function, insn->address, remarks);
	if (insn->note)
		g_string_append_printf(remarks, "; %s", insn->note);
	return g_strchomp(g_string_free(remarks, false));
}

static void print_insn(const struct view *view, unsigned int index)
{
	const struct annotated_insn *insn = annotation_insn(view->annotation, index);
	g_autofree char *label = insn->label ? g_strdup_printf("L%u:", insn->label) : g_strdup("");
	g_autofree char *remarks = remarks_on(view, insn);

	print_weight(view, insn->weight);
	if (view->timings)
		output_printf(view->out, "%4g %5.2f ", view->timings->each[index].latency,
			      view->timings->each[index].reciprocal_throughput);
	output_printf(view->out, "%8" PRIx64 "  %-5s %-*s%s%s\n", insn->address, label,
		      *remarks ? ASSEMBLY_COLUMNS : 0, insn->text, *remarks ? " " : "", remarks);
}

static void print_annotation(void *context, struct annotation *annotation, struct sources *sources)
{
	struct view view = *(struct view *)context;
	unsigned int count = annotation->insns->len;

	view.annotation = annotation;
	view.sources = sources;
	if (g_strcmp0(modelled_cpu, "none") && count &&
	    annotation_insn(annotation, 0)->facts.length)
		view.timings = timings_of(annotation, modelled_cpu);
	print_heading(&view);
	for (unsigned int first = 0, end; first < count; first = end) {
		const struct annotated_insn *insn = annotation_insn(annotation, first);
		uint64_t weight = 0;

		for (end = first; end < count && same_place(insn, annotation_insn(annotation, end));
		     end++)
			weight += annotation_insn(annotation, end)->weight;
		if (insn->frame_count)
			print_source(&view, insn, weight);
		for (unsigned int i = first; i < end; i++)
			print_insn(&view, i);
	}
	output_char(view.out, '\n');
	timings_free(view.timings);
}

static struct nrm_error *prepare_annotate(struct report_job *job)
{
	if (is_code_file(job->input))
		return models_were_asked_for()
			       ? nrm_error_new(
					 "%s is no trace, and a model needs one; record it with 'swtrace run'",
					 job->input)
			       : NULL;
	NRM_TRY(report_open_input(job));
	NRM_TRY(table_prepare(job, PROFILE_BY_ADDRESS));
	return spot_costs_prepare(job->replay, &job->study);
}

static struct nrm_error *run_annotate(struct report_job *job)
{
	struct profile *profile = job->state;
	g_autoptr(GPtrArray) functions = NULL;
	struct view view = { .out = job->out, .profile = profile };
	struct spot_costs costs;

	if (!profile)
		return static_code_find(job->input, job->argument, job->settings, print_annotation,
					&view);
	NRM_TRY(profile_finish_report(profile));
	NRM_TRY(profile_find(profile, job->argument, &functions));
	spot_costs_init(&costs, job->study);
	view.costs = &costs;
	for (unsigned int i = 0; i < functions->len; i++) {
		struct annotation *annotation = annotate_function(profile, functions->pdata[i]);

		view.function = functions->pdata[i];
		print_annotation(&view, annotation, replay_sources(job->replay));
		annotation_free(annotation);
	}
	spot_costs_clear(&costs);
	return NULL;
}

static const struct report annotate_report = {
	.name = "annotate",
	.argument = "SYM",
	.help = "source beside assembly, with weights; -r may also name a binary, archive or object",
	.flags = REPORT_OPENS_INPUT,
	.options = options,
	.shared_options = profile_filter_options,
	.model_options = model_options,
	.prepare = prepare_annotate,
	.run = run_annotate,
};

REPORT_REGISTER(annotate_report);
