/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The differences between two runs, for people and as JSON. */
#include <inttypes.h>

#include "post/diff/divergence.h"
#include "post/code/disasm.h"
#include "post/io/json.h"
#include "post/code/source.h"

static const struct {
	const char *key;
	const char *sentence;
} kinds[] = {
	[DIFFERENCE_BRANCH] = { "branch", "a branch goes another way" },
	[DIFFERENCE_ADDRESS] = { "address", "a data address differs" },
	[DIFFERENCE_CODE] = { "code", "other code follows" },
	[DIFFERENCE_START] = { "start", "the runs start with other code" },
	[DIFFERENCE_END] = { "end", "one run ends" },
};

static const char side_names[2] = { 'A', 'B' };

static char *site_label(const struct nrm_site *site)
{
	const struct nrm_function *function = site->function;

	return g_strdup_printf("%s+0x%" PRIx64,
			       function->flags & NRM_FUNCTION_UNNAMED ? function->module_name
								      : function->bare_name,
			       site->module_address - function->start);
}

static unsigned int site_frames(struct replay *replay, const struct nrm_site *site,
				struct source_frame frames[SOURCE_MAX_FRAMES])
{
	return source_frames(replay_sources(replay), site->function->module, site->module_address,
			     frames);
}

static void print_line_number(struct output *out, const struct source_frame *frame)
{
	output_text(out, " at ");
	output_printable(out, frame->file);
	output_printf(out, ":%u", frame->line);
}

static void print_place(struct output *out, struct replay *replay, const struct nrm_site *site)
{
	g_autofree char *label = site_label(site);
	struct source_frame frames[SOURCE_MAX_FRAMES];

	output_printable(out, label);
	if (site_frames(replay, site, frames) && frames[0].file)
		print_line_number(out, &frames[0]);
}

static void print_stack_entry(struct output *out, struct replay *replay,
			      const struct nrm_site *site)
{
	g_autofree char *label = site_label(site);
	struct source_frame frames[SOURCE_MAX_FRAMES] = { 0 };
	const unsigned int count = MAX(site_frames(replay, site, frames), 1);

	for (unsigned int i = 0; i < count; i++) {
		const bool inlined = i + 1 < count;

		output_text(out, "    ");
		output_printable(out, !inlined		   ? label
				      : frames[i].function ? frames[i].function
							   : "?");
		if (frames[i].file)
			print_line_number(out, &frames[i]);
		output_text(out, " (");
		output_printable(out, inlined ? "inlined" : site->function->module_name);
		output_text(out, ")\n");
	}
}

static const char *source_of(struct replay *replay, const struct nrm_site *site)
{
	struct source_frame frame;
	const char *text = NULL;

	if (source_line(replay_sources(replay), site->function->module, site->module_address,
			&frame))
		text = source_text(replay_sources(replay), frame.file, frame.line);
	return text ? text + strspn(text, " \t") : NULL;
}

static const char *outcome_verb(const struct difference *difference, const struct nrm_site *next)
{
	if (difference->kind == DIFFERENCE_START || !difference->site)
		return "starts in";
	if (difference->kind != DIFFERENCE_BRANCH)
		return "goes on to";
	return next->module_address ==
			       difference->site->module_address + difference->site->facts.length
		       ? "falls through to"
		       : "jumps to";
}

static void print_outcome(struct output *out, const struct divergence *divergence,
			  const struct difference *difference, int side)
{
	const struct nrm_site *next = difference->next[side];

	output_printf(out, "  %c ", side_names[side]);
	if (difference->accesses[side]) {
		output_printable(out, difference->accesses[side]);
	} else if (next) {
		output_printf(out, "%s ", outcome_verb(difference, next));
		print_place(out, divergence->replays[side], next);
	} else {
		output_text(out, "ends");
	}
	output_char(out, '\n');
}

static void print_context(struct output *out, struct replay *replay,
			  const struct difference *difference)
{
	output_text(out, "  Call stack:\n");
	print_stack_entry(out, replay, difference->site);
	for (guint i = 0; i < difference->callers->len; i++)
		print_stack_entry(out, replay, difference->callers->pdata[i]);
	if (difference->before->len)
		output_text(out, "  Instructions up to it:\n");
	for (guint i = 0; i < difference->before->len; i++) {
		const struct nrm_site *site = difference->before->pdata[i];
		g_autofree char *label = site_label(site);

		output_printf(out, "  %c %-30s %s\n", i + 1 == difference->before->len ? '>' : ' ',
			      label, disasm_site(replay, site));
	}
}

static void print_difference(struct output *out, const struct divergence *divergence,
			     const struct difference *difference)
{
	struct replay *replay = divergence->replays[0];
	const char *source = difference->site ? source_of(replay, difference->site) : NULL;

	output_text(out, kinds[difference->kind].sentence);
	if (difference->count > 1)
		output_printf(out, ", %" PRIu64 " times", difference->count);
	if (difference->site) {
		output_text(out, "\n  in ");
		print_place(out, replay, difference->site);
	}
	if (source) {
		output_text(out, "\n    ");
		output_printable(out, source);
	}
	output_printf(out,
		      "\n  %sinstruction %" PRIu64 " of thread %d in A, %" PRIu64
		      " of thread %d in B\n",
		      difference->count > 1 ? "first at " : "", difference->positions[0],
		      difference->tids[0], difference->positions[1], difference->tids[1]);
	print_outcome(out, divergence, difference, 0);
	print_outcome(out, divergence, difference, 1);
	if (difference->site)
		print_context(out, replay, difference);
	output_char(out, '\n');
}

/* What the verdict does not cover. */
static GPtrArray *collect_notes(const struct divergence *divergence)
{
	GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);

	if (divergence->passed[0] || divergence->passed[1])
		g_ptr_array_add(notes,
				g_strdup_printf("%" PRIu64 " instructions of A and %" PRIu64
						" of B lie between a difference and the "
						"next return in common, and were not compared",
						divergence->passed[0], divergence->passed[1]));
	if (!divergence->data_compared && !divergence->options.branches_only)
		g_ptr_array_add(notes, g_strdup("data addresses were not compared, as a trace has "
						"none; record without --no-data"));
	if (divergence->kernel_passed)
		g_ptr_array_add(notes, g_strdup("kernel code was not compared; add -kernel"));
	if (divergence->gaps)
		g_ptr_array_add(notes, g_strdup_printf("the traces have %" PRIu64 " gaps, in which "
						       "nothing was compared; -list shows them",
						       divergence->gaps));
	if (divergence->guessed_areas)
		g_ptr_array_add(notes,
				g_strdup_printf("%" PRIu64 " areas of memory could not be "
						"paired by their mappings, and were paired by "
						"their first use",
						divergence->guessed_areas));
	if (divergence->lacks_hints)
		g_ptr_array_add(
			notes,
			g_strdup(
				"prefetches and flushes were not compared, as a trace lacks their addresses"));
	if (divergence->differences->len && divergence->stack_pages_differ)
		g_ptr_array_add(
			notes,
			g_strdup(
				"the stacks lie at different offsets in their pages, which alone can change a path; start both programs with 'swtrace run'"));
	else if (divergence->differences->len && divergence->argument_pages_differ)
		g_ptr_array_add(
			notes,
			g_strdup(
				"the arguments or environments differ in length, which alone can change the path of code that reads them"));
	return notes;
}

void divergence_print(const struct divergence *divergence, struct output *out)
{
	g_autoptr(GPtrArray) notes = collect_notes(divergence);
	const guint count = divergence->differences->len;

	for (guint i = 0; i < count; i++) {
		if (divergence->options.all)
			output_printf(out, "Difference %u of %u: ", i + 1, count);
		else
			output_text(out, "First difference: ");
		print_difference(out, divergence, divergence->differences->pdata[i]);
	}
	if (divergence->threads[0] != divergence->threads[1])
		output_printf(out, "The number of threads differs: %u in A, %u in B.\n",
			      divergence->threads[0], divergence->threads[1]);
	output_printf(out, "%s: %" PRIu64 " instructions are equal in their branches%s%s.\n",
		      divergence_is_empty(divergence) ? "Same" : "Different", divergence->equal,
		      divergence->data_compared ? " and data addresses" : "",
		      count && !divergence->options.all ? " before that" : "");
	for (guint i = 0; i < notes->len; i++)
		output_printf(out, "Note: %s.\n", (const char *)notes->pdata[i]);
}

static json_t *site_to_json(struct replay *replay, const struct nrm_site *site)
{
	struct source_frame frames[SOURCE_MAX_FRAMES] = { 0 };
	unsigned int count;
	json_t *outer;

	if (!site)
		return json_null();
	count = site_frames(replay, site, frames);
	outer = json_array();
	for (unsigned int i = 1; i < count; i++)
		json_array_append_new(outer,
				      json_pack("{so so si}", "function",
						json_text(frames[i].function), "file",
						json_text(frames[i].file), "line", frames[i].line));
	return json_pack("{so so sI so so so so}", "function", json_text(site->function->bare_name),
			 "module", json_text(site->function->module_path), "offset",
			 (json_int_t)(site->module_address - site->function->start), "instruction",
			 json_text(disasm_site(replay, site)), "file", json_text(frames[0].file),
			 "line", frames[0].file ? json_integer(frames[0].line) : json_null(),
			 "inlined_into", outer);
}

static json_t *sites_to_json(struct replay *replay, const GPtrArray *sites)
{
	json_t *list = json_array();

	for (guint i = 0; i < sites->len; i++)
		json_array_append_new(list, site_to_json(replay, sites->pdata[i]));
	return list;
}

static json_t *side_to_json(const struct divergence *divergence,
			    const struct difference *difference, int side)
{
	return json_pack("{si sI so so}", "tid", difference->tids[side], "position",
			 (json_int_t)difference->positions[side], "next",
			 site_to_json(divergence->replays[side], difference->next[side]), "access",
			 json_text(difference->accesses[side]));
}

void divergence_to_json(const struct divergence *divergence, json_t *object)
{
	g_autoptr(GPtrArray) notes = collect_notes(divergence);
	struct replay *replay = divergence->replays[0];
	json_t *differences = json_array(), *lines = json_array();

	for (guint i = 0; i < divergence->differences->len; i++) {
		const struct difference *difference = divergence->differences->pdata[i];

		json_array_append_new(
			differences,
			json_pack("{ss sI so so so so so}", "kind", kinds[difference->kind].key,
				  "count", (json_int_t)difference->count, "site",
				  site_to_json(replay, difference->site), "a",
				  side_to_json(divergence, difference, 0), "b",
				  side_to_json(divergence, difference, 1), "callers",
				  sites_to_json(replay, difference->callers), "before",
				  sites_to_json(replay, difference->before)));
	}
	for (guint i = 0; i < notes->len; i++)
		json_array_append_new(lines, json_text(notes->pdata[i]));
	json_object_update_new(
		object,
		json_pack("{sb sI sb s[ii] so so}", "same", divergence_is_empty(divergence),
			  "equal_instructions", (json_int_t)divergence->equal, "data_compared",
			  divergence->data_compared, "threads", divergence->threads[0],
			  divergence->threads[1], "differences", differences, "notes", lines));
}
