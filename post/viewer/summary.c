/* SPDX-License-Identifier: GPL-3.0-or-later */
/* What ran, the totals, and in plain words what the trace or the page lacks. */
#include "post/io/numbers.h"
#include "post/viewer/timeline.h"

static const char *const gap_causes[TIMELINE_GAP_REASONS] = {
	[NRM_GAP_OFF] = "tracing was off, or the program was outside --function",
	[NRM_GAP_SKIPPED] = "--skip or --every passed over instructions",
	[NRM_GAP_OVERWRITTEN] = "only the last part was kept",
	[NRM_GAP_BUFFER_FULL] = "the buffer was full",
	[NRM_GAP_UNSTEPPABLE] = "code ran that cannot be stepped",
	[NRM_GAP_KERNEL_ENTRY] = "the kernel's entry and exit code cannot be stepped",
	[NRM_GAP_PREEMPTED] = "the thread was switched out",
	[NRM_GAP_UNSUPPORTED] = "the engine cannot trace this code",
	[NRM_GAP_KILLED] = "the program was killed",
	[NRM_GAP_LOST_SAMPLES] = "samples were lost; use a lower --rate or a larger --buffer-size",
	[NRM_GAP_DAMAGED] = "a part of the file is unreadable",
	[NRM_GAP_CORRUPT_BUFFER] = "the program wrote over its trace buffer",
	[NRM_GAP_DATA_ADDRESS] = "an instruction's data addresses are unknown",
	[NRM_GAP_DISCONNECTED] = "the program was out of reach",
};

static const char *const cut_causes[TIMELINE_STACK_ENDS] = {
	[NRM_STACK_CUT_COPY] =
		"they went on outside the copy of the stack; 'post -stats' has the recorder's advice",
	[NRM_STACK_CUT_UNWIND] = "a function has no unwind information",
	[NRM_STACK_CUT_DEPTH] = "the stack was too deep",
	[NRM_STACK_MISSING] = "no stack was recorded",
};

static void add_line(json_t *lines, const char *format, ...) NRM_PRINTF(2, 3);

static void add_line(json_t *lines, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	json_array_append_new(lines, json_take_text(g_strdup_vprintf(format, arguments)));
	va_end(arguments);
}

static void list_gaps(const struct view *view, json_t *lines)
{
	const struct timeline *timeline = view->timeline;

	for (unsigned int reason = 0; reason < TIMELINE_GAP_REASONS; reason++) {
		const uint64_t count = timeline->gaps[reason], size = timeline->gap_sizes[reason];
		g_autofree char *amount = g_strdup_printf(
			" (%" PRIu64 " %s)", size, view->traced ? "instructions" : "samples");

		if (count)
			add_line(lines, "%" PRIu64 " gap%s%s: %s.", count, count == 1 ? "" : "s",
				 size ? amount : "",
				 gap_causes[reason] ? gap_causes[reason] : "unknown cause");
	}
	for (unsigned int end = NRM_STACK_WHOLE + 1; end < TIMELINE_STACK_ENDS; end++)
		if (timeline->stack_ends[end])
			add_line(lines, "%.2g%% of the stacks are cut: %s.",
				 percent_of(timeline->stack_ends[end], timeline->samples),
				 cut_causes[end]);
}

static json_t *list_missing(struct view *view)
{
	const struct replay *replay = view->replay;
	const struct timeline *timeline = view->timeline;
	const uint32_t has = replay->info->capabilities;
	g_auto(GStrv) notices = replay_recording_notices(replay);
	json_t *lines = json_array();

	if (replay_damage(replay))
		add_line(lines, "The file is incomplete: %s.", replay_damage(replay));
	list_gaps(view, lines);
	for (guint i = 0; i < replay->notices->len; i++)
		add_line(lines, "Some call stacks are cut: %s.", (char *)replay->notices->pdata[i]);
	if ((view->traced || timeline->samples) && !(has & NRM_CAP_KERNEL))
		add_line(lines, "Kernel code was not recorded.");
	if (view->traced && !(has & NRM_CAP_DATA))
		add_line(lines, "Data addresses were not recorded.");
	if (timeline->samples && !(has & NRM_CAP_WAITS))
		add_line(lines, "Waiting was not recorded; swtrace profile --thread-time adds it.");
	for (char **notice = notices; *notice; notice++)
		if (**notice)
			add_line(lines, "The recorder noted: %s.", *notice);
	if (view->catalog.folded_weight)
		add_line(
			lines,
			"To keep the page small, the lightest call paths, %.2g%% of the weight, are "
			"shown as [small calls].",
			percent_of(view->catalog.folded_weight,
				   catalog_entry(&view->catalog, ENTRY_ALL)->weight_below));
	if (timeline->marks_left_out)
		add_line(lines,
			 "%" PRIu64
			 " marks are too close to others to be drawn; post -list has all.",
			 timeline->marks_left_out);
	if (timeline->counter_values_left_out)
		add_line(lines, "%" PRIu64 " counter values are not drawn; post -list has all.",
			 timeline->counter_values_left_out);
	return lines;
}

static void add_total(json_t *totals, const char *label, uint64_t value, const char *unit)
{
	if (value)
		json_array_append_new(
			totals, json_pack("[s I o]", label, json_count(value), json_text(unit)));
}

static json_t *list_totals(struct view *view)
{
	const struct replay *replay = view->replay;
	struct catalog *catalog = &view->catalog;
	const uint64_t all = catalog_entry(catalog, ENTRY_ALL)->weight_below;
	const bool is_time = !strcmp(view->unit, "nanoseconds");
	uint64_t waiting = 0, kernel = 0, functions = 0;
	json_t *totals = json_array();

	for (guint i = 0; i < catalog->weights.all->len; i++) {
		const struct cell *cell = cell_at(&catalog->weights, i);

		if (TALLY_ITEMS(view->tracks, struct track)[cell->track].state !=
		    NRM_SAMPLE_RUNNING)
			waiting += cell->weight;
	}
	for (uint32_t id = ENTRY_FIRST_FUNCTION; id < catalog->entries->len; id++) {
		const struct entry *entry = catalog_entry(catalog, id);

		functions +=
			entry->weight_below && !(entry->function->flags & NRM_FUNCTION_INLINED);
		if (entry->own_weight && (entry->function->flags & NRM_FUNCTION_KERNEL))
			kernel += entry->own_weight;
	}
	add_total(totals,
		  view->traced ? "Instructions"
		  : is_time    ? "Running"
			       : "Events",
		  all - waiting, view->unit);
	add_total(totals, "In the kernel", view->traced ? kernel : 0, view->unit);
	add_total(totals, "Waiting", waiting, view->unit);
	add_total(totals, view->traced ? "Recorded in" : "Duration",
		  trace_nanoseconds(replay->info), "nanoseconds");
	add_total(totals, "Samples", view->timeline->samples, "");
	add_total(totals, "Threads", view->threads->len, "");
	add_total(totals, "Functions", functions, "");
	add_total(totals, "System calls", view->timeline->syscalls, "");
	add_total(totals, "Marks", view->timeline->marks, "");
	add_total(totals, "Counter values", view->timeline->counter_values, "");
	return totals;
}

static void add_fact(json_t *facts, const char *label, const char *text)
{
	if (text && *text)
		json_array_append_new(facts, json_pack("[s o]", label, json_text(text)));
}

static json_t *list_facts(const struct view *view)
{
	const struct replay *replay = view->replay;
	const struct nrm_info *info = replay->info;
	g_autoptr(GDateTime) start =
		g_date_time_new_from_unix_utc((gint64)(info->start_realtime / 1000000000));
	g_autofree char *started =
		start && info->start_realtime ? g_date_time_format(start, "%F %T UTC") : NULL;
	g_autofree char *thread = g_strdup_printf("only %d", replay->settings.tid);
	g_autofree char *part = g_strdup_printf("instructions %" PRIu64 " to %" PRIu64,
						view->axis.from, view->axis.to - 1);
	const bool is_part = view->traced && (view->axis.from || replay->settings.count != NRM_ALL);
	json_t *facts = json_array();

	add_fact(facts, "Command", info->command);
	add_fact(facts, "Engine", info->engine);
	add_fact(facts, "Event", nrm_trace_property(replay->trace, "sample.event"));
	add_fact(facts, "Architecture", nrm_arch_name(info->arch));
	add_fact(facts, "Host", info->host);
	add_fact(facts, "Kernel", info->kernel);
	add_fact(facts, "Started", started);
	add_fact(facts, "File", replay->path);
	add_fact(facts, "Thread", replay->settings.tid ? thread : NULL);
	add_fact(facts, "Part", is_part ? part : NULL);
	return facts;
}

void summary_to_json(struct view *view, json_t *document)
{
	json_object_update_new(document,
			       json_pack("{so so so}", "facts", list_facts(view), "totals",
					 list_totals(view), "missing", list_missing(view)));
}
