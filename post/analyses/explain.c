// SPDX-License-Identifier: GPL-3.0-or-later
/* One coarse model of time sets the analyses against each other: a cycle an instruction, plus
 * stalls. */
#include "post/analyses/explain.h"

#include "post/analyses/objects.h"
#include "post/io/numbers.h"

#define MISPREDICT_CYCLES 15
#define LINE_MOVE_CYCLES 40

#define MOST_FINDINGS 5
#define LEAST_PERCENT 5
/* A slow call hurts whoever waits for it, even when it is a small part of the run. */
#define LEAST_CALL_PERCENT 1
/* Less is a tenth of a millisecond or so: the start of any program has such stalls. */
#define LEAST_CYCLES 300000
/* A call that does more of everything had a larger task, and no one function to blame. */
#define LEAST_CAUSE_PERCENT 33
#define TEXT_COLUMNS 92

struct finding {
	const char *kind, *title, *advice;
	uint64_t cycles;
	const json_t *place;
	char *evidence;
};

struct search {
	const json_t *results;
	uint64_t cycles;
	GArray *findings;
};

static bool matters(const struct search *search, uint64_t cycles)
{
	return cycles >= LEAST_CYCLES && percent_of(cycles, search->cycles) >= LEAST_PERCENT;
}

static void add(struct search *search, struct finding finding)
{
	g_array_append_val(search->findings, finding);
}

/* Such as "matrix" or "a heap block allocated in main at m.c:12". */
static char *object_text(const json_t *object)
{
	const json_t *place = json_object_get(object, "allocated_at");
	g_autofree char *where = json_is_object(place) ? place_text(place) : NULL;

	return where ? g_strconcat("a heap block allocated in ", where, NULL)
		     : g_strdup(result_text(object, "name") ?: "data");
}

static void consider_misses(struct search *search, const json_t *line)
{
	const uint64_t misses =
		result_count(line, "d1_read_misses") + result_count(line, "d1_write_misses");
	const uint64_t accesses = result_count(line, "reads") + result_count(line, "writes");
	const json_t *d1 = json_object_get(
		json_object_get(json_object_get(search->results, "cache"), "shapes"), "D1");
	const uint64_t stride = llabs(json_integer_value(json_object_get(line, "stride")));
	const uint64_t cycles = result_count(line, "stall_cycles");
	g_autofree char *object = object_text(json_object_get(line, "object"));
	g_autofree char *counts = NULL;

	/* A miss that is prefetched costs 1, and nothing can be done about it but to touch less. */
	if (!matters(search, cycles) || cycles < 3 * (misses + result_count(line, "ll_misses")) ||
	    !misses)
		return;
	counts = g_strdup_printf(
		"%" PRIu64 " of %" PRIu64 " accesses (%.0f%%) miss D1, mostly in %s; %" PRIu64
		" miss LL, and %" PRIu64 " the TLB.",
		misses, accesses, percent_of(misses, accesses), object,
		result_count(line, "ll_misses"), result_count(line, "dtlb_misses"));
	if (stride > result_count(d1, "line"))
		add(search,
		    (struct finding){
			    "stride", "Cache misses from a long stride",
			    "Walk the data in the order in which it lies in memory: swap the loops, work in tiles, or keep the fields that this loop needs in an array of their own.",
			    cycles, line,
			    g_strdup_printf("%s One miss is %" PRIu64 " bytes from the next.",
					    counts, stride) });
	else
		add(search,
		    (struct finding){
			    "cache", "Cache misses in scattered data",
			    "Make the data smaller, keep together what is used together, or sort the accesses. -reuse shows what size of cache would hold it.",
			    cycles, line, g_steal_pointer(&counts) });
}

static void consider_branches(struct search *search, const json_t *line)
{
	const uint64_t wrong = result_count(line, "tage_mispredicts");
	const uint64_t all = result_count(line, "conditional_branches") +
			     result_count(line, "indirect_branches");
	const bool indirect = result_count(line, "tage_indirect_mispredicts") > wrong / 2;

	if (matters(search, wrong * MISPREDICT_CYCLES))
		add(search,
		    (struct finding){
			    "branch",
			    indirect ? "An unpredictable indirect branch"
				     : "An unpredictable branch",
			    indirect
				    ? "Group the items by their kind, so that the same target comes many times in a row."
				    : "Compute the result without a branch, or sort the data so that the branch goes one way for long.",
			    wrong * MISPREDICT_CYCLES, line,
			    g_strdup_printf(
				    "%" PRIu64 " of %" PRIu64
				    " branches (%.0f%%) are mispredicted, even by a TAGE-like predictor.",
				    wrong, all, percent_of(wrong, all)) });
}

static char *side_text(const json_t *side)
{
	g_autofree char *where = place_text(side);

	return g_strdup_printf("%" PRIu64 " %s %s in %s", result_count(side, "tid"),
			       json_is_true(json_object_get(side, "writes")) ? "writes" : "reads",
			       result_text(side, "field"), where);
}

static void consider_sharing(struct search *search, const json_t *line)
{
	const json_t *first = json_array_get(json_object_get(line, "sides"), 0), *other = first,
		     *side;
	const bool is_false = !strcmp(result_text(line, "kind"), "false");
	const uint64_t cycles = result_count(line, "possible_moves") * LINE_MOVE_CYCLES;

	if (!matters(search, cycles))
		return;
	RESULT_FOR_EACH(side, line, "sides")
	if (other == first && result_count(side, "tid") != result_count(first, "tid"))
		other = side;

	g_autofree char *object = object_text(json_object_get(first, "object"));
	g_autofree char *one = side_text(first), *two = side_text(other);

	add(search,
	    (struct finding){
		    is_false ? "false_sharing" : "true_sharing",
		    is_false ? "False sharing" : "Threads contend for one variable",
		    is_false
			    ? "Give each thread's data a cache line of its own, with alignas or padding."
			    : "Let each thread work on a copy of its own, and combine the copies at the end.",
		    cycles, first,
		    g_strdup_printf(
			    "In one cache line of %s, thread %s, and thread %s. The line moved %" PRIu64
			    " times in the trace, and could move %" PRIu64 " times.",
			    object, one, two,
			    result_count(line, "true_moves") + result_count(line, "false_moves"),
			    result_count(line, "possible_moves")) });
}

/* A caller that does little else has the same outlier. */
static bool is_reported(const struct search *search, const json_t *place)
{
	for (guint i = 0; i < search->findings->len; i++) {
		const json_t *other = g_array_index(search->findings, struct finding, i).place;

		if (json_object_get(other, "further") &&
		    json_equal(json_object_get(other, "function"),
			       json_object_get(place, "function")) &&
		    result_count(other, "line") == result_count(place, "line"))
			return true;
	}
	return false;
}

static void consider_calls(struct search *search, const json_t *function)
{
	const json_t *place =
		json_array_get(json_object_get(json_object_get(function, "outlier"), "lines"), 0);
	const json_t *cause = json_array_get(
		json_object_get(json_object_get(function, "outlier"), "functions"), 0);
	const json_t *call = json_array_get(json_object_get(function, "slowest"), 0);
	const uint64_t excess = result_count(function, "most") - result_count(function, "median");

	if (place && percent_of(result_count(cause, "further"), excess) >= LEAST_CAUSE_PERCENT &&
	    percent_of(excess, search->cycles) >= LEAST_CALL_PERCENT && !is_reported(search, place))
		add(search,
		    (struct finding){ "slow_call", "A call that is far slower than the others",
				      "Spread that work over many calls, or do it ahead of time.",
				      excess, place,
				      g_strdup_printf("One of %" PRIu64 " calls of %s runs %" PRIu64
						      " instructions, and the median call %" PRIu64
						      ". This line has %" PRIu64
						      " of them. -skip %" PRIu64 " -count %" PRIu64
						      " selects the call.",
						      result_count(function, "calls"),
						      result_text(function, "function"),
						      result_count(function, "most"),
						      result_count(function, "median"),
						      result_count(place, "slowest"),
						      result_count(call, "position"),
						      result_count(call, "span")) });
}

static int costliest_first(const void *left, const void *right)
{
	return order_of(((const struct finding *)right)->cycles,
			((const struct finding *)left)->cycles);
}

static json_t *finding_to_json(const struct search *search, const struct finding *finding)
{
	static const char *const place_keys[] = { "function", "module", "file", "line", "source" };
	json_t *result =
		json_pack("{ss ss sf so ss}", "kind", finding->kind, "title", finding->title,
			  "percent", percent_of(finding->cycles, search->cycles), "evidence",
			  json_text(finding->evidence), "advice", finding->advice);

	for (size_t i = 0; i < G_N_ELEMENTS(place_keys); i++)
		json_object_set(result, place_keys[i],
				json_object_get(finding->place, place_keys[i]));
	return result;
}

void explain_find(json_t *results)
{
	g_autoptr(GArray) findings = TABLE_NEW(struct finding);
	const json_t *row;
	const json_t *cycles = json_pack(
		"{sI sI sI sI}", "instructions", json_count(result_count(results, "instructions")),
		"cache", json_count(result_count(results, "stall_cycles")), "branches",
		json_count(result_count(results, "tage_mispredicts") * MISPREDICT_CYCLES),
		"sharing", json_count(result_count(results, "possible_moves") * LINE_MOVE_CYCLES));
	struct search search = { results,
				 result_count(cycles, "instructions") +
					 result_count(cycles, "cache") +
					 result_count(cycles, "branches") +
					 result_count(cycles, "sharing"),
				 findings };
	json_t *list = json_array();

	RESULT_FOR_EACH(row, json_object_get(results, "cache"), "lines")
	consider_misses(&search, row);
	RESULT_FOR_EACH(row, json_object_get(results, "predict"), "lines")
	consider_branches(&search, row);
	RESULT_FOR_EACH(row, json_object_get(results, "sharing"), "cache_lines")
	consider_sharing(&search, row);
	RESULT_FOR_EACH(row, json_object_get(results, "calls"), "functions")
	consider_calls(&search, row);
	g_array_sort(findings, costliest_first);
	for (guint i = 0; i < findings->len; i++) {
		if (i < MOST_FINDINGS)
			json_array_append_new(
				list, finding_to_json(&search,
						      &g_array_index(findings, struct finding, i)));
		g_free(g_array_index(findings, struct finding, i).evidence);
	}
	json_object_update_new(results,
			       json_pack("{so so}", "modelled_cycles", cycles, "findings", list));
}

static void print_paragraph(const char *text, struct output *out)
{
	g_auto(GStrv) words = g_strsplit(text, " ", -1);
	size_t column = 0;

	for (char **word = words; *word; word++) {
		if (column && column + strlen(*word) >= TEXT_COLUMNS) {
			output_char(out, '\n');
			column = 0;
		}
		output_text(out, column ? " " : "   ");
		output_printable(out, *word);
		column += strlen(*word) + 1;
	}
	output_char(out, '\n');
}

void explain_print(const json_t *results, struct output *out)
{
	const json_t *cycles = json_object_get(results, "modelled_cycles"), *finding;
	const uint64_t work = result_count(cycles, "instructions"),
		       cache = result_count(cycles, "cache");
	const uint64_t branches = result_count(cycles, "branches"),
		       sharing = result_count(cycles, "sharing");
	const uint64_t all = work + cache + branches + sharing;
	int number = 0;

	output_printf(
		out,
		"These are models, not measurements. Of the modelled time, %" PRIu64
		" instructions take %.0f%%,\ncache misses %.0f%%, mispredicted branches %.0f%%, and lines that move between threads %.0f%%.\n",
		work, percent_of(work, all), percent_of(cache, all), percent_of(branches, all),
		percent_of(sharing, all));
	RESULT_FOR_EACH(finding, results, "findings")
	{
		output_printf(out, "\n%d. %s: about %.0f%% of the time\n   ", ++number,
			      result_text(finding, "title"),
			      json_number_value(json_object_get(finding, "percent")));
		place_print(finding, out);
		place_print_code(finding, out);
		output_char(out, '\n');
		print_paragraph(result_text(finding, "evidence"), out);
		print_paragraph(result_text(finding, "advice"), out);
	}
	if (!number)
		output_text(
			out,
			"\nNo line stands out. -functions and -tree show where the instructions go.\n");
}
