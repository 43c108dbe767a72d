// SPDX-License-Identifier: GPL-3.0-or-later
/* -stats: totals, as text or JSON. */
#include "post/io/json.h"
#include "post/io/numbers.h"
#include "post/report/report.h"
#include "post/stats/footprint.h"
#include "post/stats/totals.h"

static bool as_json;
static uint64_t top = 10;

static const char *const branch_names[] = {
	[NRM_FLOW_CONDITIONAL] = "conditional",	    [NRM_FLOW_JUMP] = "direct_jump",
	[NRM_FLOW_INDIRECT_JUMP] = "indirect_jump", [NRM_FLOW_CALL] = "direct_call",
	[NRM_FLOW_INDIRECT_CALL] = "indirect_call", [NRM_FLOW_RETURN] = "return",
};

static uint64_t instructions_of(const struct totals *totals)
{
	return totals->user_instructions + totals->kernel_instructions;
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer(json_count(count)));
}

static void set_text(json_t *object, const char *key, const char *text)
{
	json_object_set_new(object, key, json_text(text));
}

static json_t *set_new(json_t *object, const char *key, json_t *child)
{
	json_object_set_new(object, key, child);
	return child;
}

static json_t *append_weighed(json_t *array, const struct weighed *weight)
{
	json_t *entry = json_object();

	set_count(entry, "instructions", weight->instructions);
	set_count(entry, "samples", weight->samples);
	json_array_append_new(array, entry);
	return entry;
}

static void set_rankings(json_t *root, const struct replay *replay, const struct totals *totals)
{
	json_t *functions = set_new(root, "top_functions", json_array());
	json_t *threads = set_new(root, "thread_list", json_array());

	for (size_t i = 0; i < MIN(top, totals->functions->len); i++) {
		const struct weighed *weight = &g_array_index(totals->functions, struct weighed, i);
		const struct nrm_function *function = replay_function(replay, weight->id);
		json_t *entry = append_weighed(functions, weight);

		set_text(entry, "name", function->name);
		set_text(entry, "module", function->module_path);
	}
	for (size_t i = 0; i < totals->threads->len; i++) {
		const struct weighed *weight = &g_array_index(totals->threads, struct weighed, i);
		const struct nrm_task *task = nrm_trace_task(replay->trace, weight->id);
		json_t *entry = append_weighed(threads, weight);

		json_object_set_new(entry, "pid", json_integer(task->pid));
		json_object_set_new(entry, "tid", json_integer(task->tid));
		set_text(entry, "process", task->process_name);
		set_text(entry, "name", task->thread_name);
	}
}

static int by_calls(const void *left, const void *right, void *calls)
{
	unsigned int a = *(const unsigned int *)left, b = *(const unsigned int *)right;
	const uint64_t *counts = calls;

	return counts[a] != counts[b] ? counts[a] < counts[b] ? 1 : -1 : (int)a - (int)b;
}

/* The numbers of the system calls that were made, the most frequent first. */
static GArray *rank_calls(const struct totals *totals)
{
	GArray *numbers = g_array_new(false, false, sizeof(unsigned int));

	for (unsigned int number = 0; number < NRM_SYSCALL_LIMIT; number++)
		if (totals->calls[number])
			g_array_append_val(numbers, number);
	g_array_sort_with_data(numbers, by_calls, (void *)totals->calls);
	return numbers;
}

static char *call_name(const struct replay *replay, unsigned int number)
{
	const char *name = nrm_syscall_name(replay->info->arch, number);

	return name ? g_strdup(name) : g_strdup_printf("%u", number);
}

static void set_calls(json_t *root, const struct replay *replay, const struct totals *totals)
{
	json_t *mix = set_new(root, "syscall_mix", json_object());
	g_autoptr(GArray) numbers = rank_calls(totals);

	for (size_t i = 0; i < numbers->len; i++) {
		unsigned int number = g_array_index(numbers, unsigned int, i);
		g_autofree char *name = call_name(replay, number);
		json_t *entry = set_new(mix, name, json_object());

		set_count(entry, "count", totals->calls[number]);
		set_count(entry, "failed", totals->failed_calls[number]);
	}
}

static void set_breakdowns(json_t *root, const struct totals *totals)
{
	json_t *mix = set_new(root, "mix", json_object());
	json_t *branches = set_new(root, "branches", json_object());
	json_t *footprint = set_new(root, "footprint", json_object());
	json_t *gaps = set_new(root, "gap_reasons", json_object());

	for (uint32_t category = 0; category < NRM_CATEGORY_COUNT; category++)
		set_count(mix, nrm_category_name(category), totals->categories[category]);
	for (int kind = NRM_FLOW_CONDITIONAL; kind <= NRM_FLOW_RETURN; kind++) {
		json_t *entry = set_new(branches, branch_names[kind], json_object());

		set_count(entry, "count", totals->branches[kind]);
		set_count(entry, "taken", totals->taken[kind]);
	}
	set_count(footprint, "static_instructions", totals->static_instructions);
	set_count(footprint, "code_bytes", totals->code_bytes);
	set_count(footprint, "code_lines", totals->code_lines);
	set_count(footprint, "code_pages", totals->code_pages);
	set_count(footprint, "data_lines", totals->data_lines);
	set_count(footprint, "data_pages", totals->data_pages);
	for (int reason = 0; reason < TOTALS_GAP_REASONS; reason++) {
		if (!totals->gap_events[reason])
			continue;

		json_t *entry = set_new(gaps, nrm_gap_reason_name(reason), json_object());

		set_count(entry, "count", totals->gap_events[reason]);
		set_count(entry, "missing", totals->gap_missing[reason]);
	}
}

static void print_json(struct output *out, const struct replay *replay, const struct totals *totals)
{
	const struct nrm_info *info = replay->info;
	const struct {
		const char *key;
		uint64_t value;
	} counts[] = {
		{ "instructions", instructions_of(totals) },
		{ "user_instructions", totals->user_instructions },
		{ "kernel_instructions", totals->kernel_instructions },
		{ "loads", totals->loads },
		{ "stores", totals->stores },
		{ "bytes_loaded", totals->bytes_loaded },
		{ "bytes_stored", totals->bytes_stored },
		{ "processes", totals->processes },
		{ "threads", totals->threads->len },
		{ "gaps", totals->gaps },
		{ "samples", totals->samples },
		{ "cut_stacks", totals->cut_stacks },
		{ "syscalls", totals->syscalls },
		{ "signals", totals->signals },
		{ "faults", totals->faults },
		{ "interrupts", totals->interrupts },
		{ "switches", totals->switches },
		{ "counter_values", totals->counter_values },
		{ "marks", totals->marks },
	};
	json_t *root = json_object();

	set_text(root, "engine", info->engine);
	set_text(root, "arch", nrm_arch_name(info->arch));
	set_text(root, "command", info->command);
	set_text(root, "host", info->host);
	set_text(root, "kernel", info->kernel);
	json_object_set_new(root, "complete", json_boolean(!replay_damage(replay)));
	json_object_set_new(root, "data_addresses",
			    json_boolean(info->capabilities & NRM_CAP_DATA));
	json_object_set_new(root, "seconds", json_real(trace_seconds(info)));
	for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
		set_count(root, counts[i].key, counts[i].value);

	g_auto(GStrv) lines = replay_recording_notices(replay);
	json_t *notices = set_new(root, "notices", json_array());

	for (char **line = lines; *line; line++)
		json_array_append_new(notices, json_string(*line));
	set_breakdowns(root, totals);
	set_calls(root, replay, totals);
	set_rankings(root, replay, totals);
	json_dumpf(root, output_stream(out), JSON_INDENT(2) | JSON_REAL_PRECISION(12));
	output_char(out, '\n');
	json_decref(root);
}

static void print_row(struct output *out, const char *label, uint64_t count)
{
	output_printf(out, "  %-20s %15" PRIu64, label, count);
}

static void print_count(struct output *out, const char *label, uint64_t count)
{
	if (!count)
		return;
	print_row(out, label, count);
	output_char(out, '\n');
}

static void print_share(struct output *out, const char *label, uint64_t count, uint64_t whole)
{
	print_row(out, label, count);
	output_printf(out, " %6.2f%%\n", percent_of(count, whole));
}

static void print_sized(struct output *out, const char *label, uint64_t count, uint64_t bytes)
{
	g_autofree char *size = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);

	print_row(out, label, count);
	output_printf(out, "  %s\n", size);
}

static void print_totals(struct output *out, const struct replay *replay,
			 const struct totals *totals)
{
	const struct nrm_info *info = replay->info;
	g_auto(GStrv) notices = replay_recording_notices(replay);
	g_autofree char *title = g_strdup_printf(
		"%s: %s, %s engine, %.3f s%s", replay->path, nrm_arch_name(info->arch),
		info->engine, trace_seconds(info), replay_damage(replay) ? ", incomplete" : "");

	output_printable(out, title);
	if (*info->command) {
		output_text(out, "\nCommand: ");
		output_printable(out, info->command);
	}
	for (char **line = notices; *line; line++) {
		output_text(out, "\nNote: ");
		output_printable(out, *line);
	}
	output_text(out, "\n\nTotals\n");
	if (info->capabilities & NRM_CAP_INSTRUCTIONS) {
		print_row(out, "instructions", instructions_of(totals));
		output_char(out, '\n');
	}
	if (info->capabilities & NRM_CAP_KERNEL && instructions_of(totals)) {
		print_share(out, "user", totals->user_instructions, instructions_of(totals));
		print_share(out, "kernel", totals->kernel_instructions, instructions_of(totals));
	}
	if (info->capabilities & NRM_CAP_DATA) {
		print_sized(out, "loads", totals->loads, totals->bytes_loaded);
		print_sized(out, "stores", totals->stores, totals->bytes_stored);
	}
	print_count(out, "samples", totals->samples);
	print_count(out, "cut stacks", totals->cut_stacks);
	print_count(out, "processes", totals->processes);
	print_count(out, "threads", totals->threads->len);
	print_count(out, "system calls", totals->syscalls);
	print_count(out, "signals", totals->signals);
	print_count(out, "faults", totals->faults);
	print_count(out, "interrupts", totals->interrupts);
	print_count(out, "context switches", totals->switches);
	print_count(out, "counter values", totals->counter_values);
	print_count(out, "marks", totals->marks);
	if (totals->gaps)
		output_text(out, "\nGaps\n");
	for (int reason = 0; reason < TOTALS_GAP_REASONS; reason++) {
		if (!totals->gap_events[reason])
			continue;
		print_row(out, nrm_gap_reason_name(reason), totals->gap_events[reason]);
		if (totals->gap_missing[reason])
			output_printf(out, "  %" PRIu64 " missing", totals->gap_missing[reason]);
		output_char(out, '\n');
	}
}

static void print_breakdowns(struct output *out, const struct totals *totals)
{
	uint64_t all = instructions_of(totals);

	output_text(out, "\nInstruction mix\n");
	for (uint32_t category = 0; category < NRM_CATEGORY_COUNT; category++)
		if (totals->categories[category])
			print_share(out, nrm_category_name(category), totals->categories[category],
				    all);
	output_text(out, "\nBranches\n");
	for (int kind = NRM_FLOW_CONDITIONAL; kind <= NRM_FLOW_RETURN; kind++) {
		g_autofree char *label = g_strdup(branch_names[kind]);

		print_row(out, g_strdelimit(label, "_", ' '), totals->branches[kind]);
		output_printf(out, " %6.2f%%", percent_of(totals->branches[kind], all));
		if (kind == NRM_FLOW_CONDITIONAL)
			output_printf(out, "  %.2f%% taken",
				      percent_of(totals->taken[kind], totals->branches[kind]));
		output_char(out, '\n');
	}
	output_text(out, "\nFootprint (64-byte lines, 4 KiB pages)\n");
	print_sized(out, "static instructions", totals->static_instructions, totals->code_bytes);
	print_sized(out, "code lines", totals->code_lines,
		    totals->code_lines << FOOTPRINT_LINE_SHIFT);
	print_sized(out, "code pages", totals->code_pages,
		    totals->code_pages << FOOTPRINT_PAGE_SHIFT);
	if (!totals->data_lines)
		return;
	print_sized(out, "data lines", totals->data_lines,
		    totals->data_lines << FOOTPRINT_LINE_SHIFT);
	print_sized(out, "data pages", totals->data_pages,
		    totals->data_pages << FOOTPRINT_PAGE_SHIFT);
}

static void print_calls(struct output *out, const struct replay *replay,
			const struct totals *totals)
{
	g_autoptr(GArray) numbers = rank_calls(totals);

	if (numbers->len)
		output_text(out, "\nSystem calls\n");
	for (size_t i = 0; i < MIN(top, numbers->len); i++) {
		unsigned int number = g_array_index(numbers, unsigned int, i);
		g_autofree char *name = call_name(replay, number);

		print_row(out, name, totals->calls[number]);
		output_printf(out, " %6.2f%%", percent_of(totals->calls[number], totals->syscalls));
		if (totals->failed_calls[number])
			output_printf(out, "  %" PRIu64 " failed", totals->failed_calls[number]);
		output_char(out, '\n');
	}
}

static void print_weight(struct output *out, const struct totals *totals,
			 const struct weighed *weight)
{
	uint64_t all = instructions_of(totals);
	uint64_t own = all ? weight->instructions : weight->samples;

	output_printf(out, "  %15" PRIu64 " %6.2f%%  ", own,
		      percent_of(own, all ? all : totals->samples));
}

static void print_rankings(struct output *out, const struct replay *replay,
			   const struct totals *totals)
{
	print_calls(out, replay, totals);
	if (totals->functions->len)
		output_text(out, "\nTop functions\n");
	for (size_t i = 0; i < MIN(top, totals->functions->len); i++) {
		const struct weighed *weight = &g_array_index(totals->functions, struct weighed, i);
		const struct nrm_function *function = replay_function(replay, weight->id);

		print_weight(out, totals, weight);
		output_printf(out, "%s (%s)\n", function->name, function->module_name);
	}
	if (totals->threads->len)
		output_text(out, "\nThreads\n");
	for (size_t i = 0; i < MIN(top, totals->threads->len); i++) {
		const struct weighed *weight = &g_array_index(totals->threads, struct weighed, i);
		const struct nrm_task *task = nrm_trace_task(replay->trace, weight->id);

		print_weight(out, totals, weight);
		output_printf(out, "pid %d tid %d ", task->pid, task->tid);
		output_printable(out, *task->thread_name ? task->thread_name : task->process_name);
		output_char(out, '\n');
	}
	if (totals->threads->len > top)
		output_printf(out, "  and %" PRIu64 " more, which -top N shows\n",
			      totals->threads->len - top);
}

static struct nrm_error *prepare_stats(struct report_job *job)
{
	job->state = totals_prepare(job->replay);
	job->free_state = (GDestroyNotify)totals_free;
	return NULL;
}

static struct nrm_error *run_stats(struct report_job *job)
{
	struct totals *totals = job->state;

	totals_finish(totals);
	if (as_json) {
		print_json(job->out, job->replay, totals);
		return NULL;
	}
	print_totals(job->out, job->replay, totals);
	if (instructions_of(totals))
		print_breakdowns(job->out, totals);
	print_rankings(job->out, job->replay, totals);
	return NULL;
}

static const struct option_spec stats_options[] = {
	{ "json", NULL, "as JSON", OPTION_FLAG, &as_json, NULL },
	{ "top", "N", "how many functions and threads to name (10)", OPTION_COUNT, &top, NULL },
	{ 0 },
};

static const struct report stats_report = {
	.name = "stats",
	.help = "totals, instruction mix, branches, footprint and top functions",
	.flags = REPORT_DEFAULT_FOR_INSTRUCTIONS,
	.options = stats_options,
	.prepare = prepare_stats,
	.run = run_stats,
};
REPORT_REGISTER(stats_report);
