// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * Which options apply depends on the reports, which may be named last or follow from the trace. So
 * the words are read once, against the options of all reports, and each value then goes to the
 * chosen reports that take it.
 */
#include "post/cli/command_line.h"

#include <string.h>

#include "post/cli/help.h"

#define DEFAULT_INPUT "swtrace.nrm2"

REGISTRY_DECLARE(post_reports, struct report);

/* Options that are checked and folded into the settings. */
struct classic_options {
	uint64_t tid, last_record, record_range[2];
	bool has_last, has_last_record, has_record_range, live_kernel, trust_disassembly,
		plain_no_symbols;
	const char *jit_prefix;
};

/* The name of a report or of an option of one, and what the command line said of it. */
struct typed_option {
	const struct report *owner; /* The first that has it. */
	struct option_spec spec;
	bool given;
	union {
		bool flag;
		const char *text;
		GPtrArray *texts;
		uint64_t counts[2];
		double number;
	} value;
};

static struct option_spec *common_options(struct command_line *line, struct classic_options *typed)
{
	const struct option_spec table[] = {
		{ "r", "FILE", "the trace, .nrm2 or qtrace (" DEFAULT_INPUT ")", OPTION_TEXT,
		  &line->input, NULL },
		{ "o", "OUT", "the output; - is standard output; .gz, .xz and .zst compress",
		  OPTION_TEXT, &line->output, NULL },
		{ "tid", "N", "only this thread", OPTION_COUNT, &typed->tid, NULL },
		{ "skip", "N", "leave out the first N instructions", OPTION_COUNT,
		  &line->settings.skip, NULL },
		{ "count", "N", "stop after N instructions", OPTION_COUNT, &line->settings.count,
		  NULL },
		{ "last", "N", "only the last N instructions", OPTION_COUNT, &line->settings.last,
		  &typed->has_last },
		{ "p", "N", "only instructions 1 to N", OPTION_COUNT, &typed->last_record,
		  &typed->has_last_record },
		{ "pp", "A B", "only instructions A to B, counted from 1", OPTION_COUNT_PAIR,
		  typed->record_range, &typed->has_record_range },
		{ "k", "FILE", "kernel symbols and lines from a vmlinux", OPTION_TEXT,
		  &line->settings.kernel_image, NULL },
		{ "kmap", "FILE", "kernel symbols from a System.map or a copy of kallsyms",
		  OPTION_TEXT, &line->settings.kernel_map, NULL },
		{ "kas", NULL, "kernel symbols from the running kernel", OPTION_FLAG,
		  &typed->live_kernel, NULL },
		{ "sympath", "DIRS", "where binaries and debug files are, separated by colons",
		  OPTION_TEXTS, &line->settings.symbol_paths, NULL },
		{ "srcmap", "OLD=NEW", "find the source files of folder OLD in NEW", OPTION_TEXTS,
		  &line->settings.source_maps, NULL },
		{ "debuginfod", NULL, "fetch debug files from the servers in DEBUGINFOD_URLS",
		  OPTION_FLAG, &line->settings.debuginfod, NULL },
		{ "nv", NULL, "use binaries whose build id differs from the trace's", OPTION_FLAG,
		  &line->settings.no_validation, NULL },
		{ "mangled", NULL, "do not demangle C++ and Rust names", OPTION_FLAG,
		  &line->settings.no_demangling, NULL },
		{ "fold-inlined", NULL,
		  "count inlined calls as part of the function that holds them", OPTION_FLAG,
		  &line->settings.folds_inlined, NULL },
		{ "m", NULL, "with no report named, print -stats rather than write tprof.out",
		  OPTION_FLAG, &line->no_profile, NULL },
		{ "dcnt", NULL, "no effect: instruction counts are exact", OPTION_FLAG,
		  &typed->trust_disassembly, NULL },
		{ "nsf", NULL, "no effect: unnamed code is always NoSymbols", OPTION_FLAG,
		  &typed->plain_no_symbols, NULL },
		{ "jdir", "PREFIX", "no effect: JIT names are in the trace", OPTION_TEXT,
		  &typed->jit_prefix, NULL },
		{ "help", NULL, "print this help; after a report, only its own", OPTION_FLAG,
		  &line->help, NULL },
		{ "h", NULL, "the same", OPTION_FLAG, &line->help, NULL },
		{ "?", NULL, "the same", OPTION_FLAG, &line->help, NULL },
		{ "version", NULL, "print the version", OPTION_FLAG, &line->version, NULL },
		{ 0 },
	};

	return g_memdup2(table, sizeof(table));
}

static const struct option_spec *table_find(const struct option_spec *table, const char *name)
{
	for (; table && table->name; table++)
		if (!strcmp(table->name, name))
			return table;
	return NULL;
}

static const struct option_spec *report_option(const struct report *report, const char *name)
{
	return table_find(report->options, name) ?: table_find(report->shared_options, name) ?: table_find(report->model_options, name);
}

static struct chosen_report *report_at(const GArray *reports, size_t index)
{
	return &g_array_index(reports, struct chosen_report, index);
}

static struct typed_option *find_typed(const GPtrArray *options, const char *name)
{
	for (size_t i = 0; i < options->len; i++) {
		struct typed_option *option = options->pdata[i];

		if (!strcmp(option->spec.name, name))
			return option;
	}
	return NULL;
}

static void add_option(GPtrArray *options, const struct report *owner, struct option_spec spec)
{
	struct typed_option *option = find_typed(options, spec.name);

	if (option) {
		g_assert(option->spec.type == spec.type);
		return;
	}
	option = g_new0(struct typed_option, 1);
	option->owner = owner;
	option->spec = spec;
	option->spec.value = &option->value;
	option->spec.given = &option->given;
	g_ptr_array_add(options, option);
}

static void free_option(void *data)
{
	struct typed_option *option = data;

	if (option->spec.type == OPTION_TEXTS && option->value.texts)
		g_ptr_array_unref(option->value.texts);
	g_free(option);
}

static GPtrArray *options_of_all_reports(void)
{
	GPtrArray *options = g_ptr_array_new_with_free_func(free_option);

	REGISTRY_FOR_EACH(post_reports, entry) {
		const struct option_spec *tables[] = { (*entry)->options, (*entry)->shared_options,
						       (*entry)->model_options };

		add_option(options, *entry, report_naming_option(*entry));
		for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
			for (const struct option_spec *spec = tables[i]; spec && spec->name; spec++)
				add_option(options, *entry, *spec);
	}
	return options;
}

static struct nrm_error *read_words(char **words, const struct option_spec *common,
				    const GPtrArray *options)
{
	g_autofree struct option_spec *merged = g_new0(struct option_spec, options->len + 1);

	for (size_t i = 0; i < options->len; i++)
		merged[i] = ((struct typed_option *)options->pdata[i])->spec;
	NRM_TRY(options_parse("post", (const struct option_spec *[]){ common, merged, NULL },
			      OPTIONS_ANYWHERE, words));
	if (*words)
		return nrm_error_new("'%s' follows no option; name a trace with -r %s", *words,
				     *words);
	return NULL;
}

static bool is_named(const struct command_line *line, const struct report *report)
{
	return find_typed(line->options, report->name)->given;
}

/*
 * As -simpoints is of -champsim, when both are named. Of reports that are options of each other, as
 * -cache and -predict are, the first in the alphabet runs.
 */
static bool is_option_of_another(const struct command_line *line, const struct report *report)
{
	REGISTRY_FOR_EACH(post_reports, entry) {
		const struct report *other = *entry;

		if (other == report || !is_named(line, other) ||
		    !report_option(other, report->name))
			continue;
		if (!report_option(report, other->name) ||
		    (strcmp(other->name, report->name) < 0 && !is_option_of_another(line, other)))
			return true;
	}
	return false;
}

static int compare_reports(const void *left, const void *right)
{
	const struct chosen_report *a = left, *b = right;

	return strcmp(a->report->name, b->report->name);
}

static void choose_named(struct command_line *line)
{
	REGISTRY_FOR_EACH(post_reports, entry) {
		struct chosen_report choice = { .report = *entry };

		if (!is_named(line, *entry) || is_option_of_another(line, *entry))
			continue;
		if (choice.report->argument)
			choice.argument =
				find_typed(line->options, choice.report->name)->value.text;
		g_array_append_val(line->reports, choice);
	}
	g_array_sort(line->reports, compare_reports);
}

static struct nrm_error *resolve_selection(const struct classic_options *typed,
					   struct replay_settings *settings)
{
	if (typed->tid > INT32_MAX)
		return nrm_error_new("-tid %" PRIu64 " is no thread id; 'post -stats' lists them",
				     typed->tid);
	settings->tid = (int32_t)typed->tid;
	if (typed->has_last_record + typed->has_record_range +
		    (settings->skip || settings->count != NRM_ALL) >
	    1)
		return nrm_error_new(
			"-p, -pp and -skip with -count each select a range; give only one");
	if (typed->has_last &&
	    (typed->has_last_record || typed->has_record_range || settings->skip))
		return nrm_error_new(
			"-last, -skip, -p and -pp each say where to start; give only one");
	if (typed->has_last && !settings->last)
		return nrm_error_new("-last 0 selects no instructions; give 1 or more");
	if (typed->has_last_record)
		settings->count = typed->last_record;
	if (typed->has_record_range) {
		uint64_t first = MAX(typed->record_range[0], 1);

		if (typed->record_range[1] < first)
			return nrm_error_new(
				"the range of -pp is empty; give the lower number first, counting from 1");
		settings->skip = first - 1;
		settings->count = typed->record_range[1] - settings->skip;
	}
	return NULL;
}

static struct nrm_error *resolve_symbol_options(const struct classic_options *typed,
						struct replay_settings *settings)
{
	if (typed->live_kernel && settings->kernel_map)
		return nrm_error_new(
			"-kas and -kmap each name the kernel's symbols; give only one");
	if (typed->live_kernel)
		settings->kernel_map = "/proc/kallsyms";
	for (size_t i = 0; settings->source_maps && i < settings->source_maps->len; i++)
		if (!strchr(settings->source_maps->pdata[i], '='))
			return nrm_error_new(
				"-srcmap %s lacks the new folder; write -srcmap OLD=NEW",
				(const char *)settings->source_maps->pdata[i]);
	if (typed->trust_disassembly)
		notice("-dcnt has no effect: every instruction is recorded, so counts are exact");
	if (typed->plain_no_symbols)
		notice("-nsf has no effect: code without a symbol is always called NoSymbols");
	if (typed->jit_prefix)
		notice("-jdir has no effect: swtrace stores the names in /tmp/perf-PID.map in the trace");
	return NULL;
}

struct nrm_error *command_line_parse(char **words, struct command_line *ret)
{
	struct classic_options typed = { 0 };
	g_autofree struct option_spec *common = common_options(ret, &typed);

	*ret = (struct command_line){ .input = DEFAULT_INPUT,
				      .settings.count = NRM_ALL,
				      .reports = TABLE_NEW(struct chosen_report),
				      .options = options_of_all_reports() };
	NRM_TRY(read_words(words, common, ret->options));
	choose_named(ret);
	if (ret->output && !*ret->output)
		return nrm_error_new("-o names no file; give a name, or - for standard output");
	if (ret->output && ret->reports->len > 1)
		return nrm_error_new(
			"-o names one output, but -%s and -%s each write one; run post once for each",
			report_at(ret->reports, 0)->report->name,
			report_at(ret->reports, 1)->report->name);
	NRM_TRY(resolve_selection(&typed, &ret->settings));
	return resolve_symbol_options(&typed, &ret->settings);
}

static bool choose_flagged(struct command_line *line, unsigned int flag)
{
	REGISTRY_FOR_EACH(post_reports, entry) {
		if ((*entry)->flags & flag) {
			TABLE_AT(line->reports, struct chosen_report, 0)->report = *entry;
			return true;
		}
	}
	return false;
}

void command_line_choose_default(struct command_line *line, const struct nrm_info *info)
{
	if (line->no_profile || !(info->capabilities & NRM_CAP_SAMPLES) ||
	    !choose_flagged(line, REPORT_DEFAULT_FOR_SAMPLES))
		choose_flagged(line, REPORT_DEFAULT_FOR_INSTRUCTIONS);
}

static void hand_over(const struct typed_option *option, const struct option_spec *spec)
{
	if (spec->given)
		*spec->given = true;
	switch (spec->type) {
	case OPTION_FLAG:
		*(bool *)spec->value = true;
		break;
	case OPTION_COUNT_PAIR:
		memcpy(spec->value, option->value.counts, sizeof(option->value.counts));
		break;
	case OPTION_COUNT:
	case OPTION_BYTES:
		*(uint64_t *)spec->value = option->value.counts[0];
		break;
	case OPTION_SECONDS:
	case OPTION_NUMBER:
		*(double *)spec->value = option->value.number;
		break;
	case OPTION_TEXTS:
		*(GPtrArray **)spec->value = option->value.texts;
		break;
	default:
		*(const char **)spec->value = option->value.text;
	}
}

struct nrm_error *command_line_configure(const struct command_line *line)
{
	for (size_t i = 0; i < line->options->len; i++) {
		const struct typed_option *option = line->options->pdata[i];
		bool taken = !option->given;

		for (size_t k = 0; option->given && k < line->reports->len; k++) {
			const struct report *report = report_at(line->reports, k)->report;
			const struct option_spec *spec = report_option(report, option->spec.name);

			if (spec)
				hand_over(option, spec);
			taken |= spec || !strcmp(report->name, option->spec.name);
		}
		if (!taken)
			return nrm_error_new(
				"-%s is no option of -%s; use it with a report such as -%s",
				option->spec.name, report_at(line->reports, 0)->report->name,
				option->owner->name);
	}
	return NULL;
}

void command_line_clear(struct command_line *line)
{
	g_clear_pointer(&line->reports, g_array_unref);
	g_clear_pointer(&line->options, g_ptr_array_unref);
	g_clear_pointer(&line->settings.symbol_paths, g_ptr_array_unref);
	g_clear_pointer(&line->settings.source_maps, g_ptr_array_unref);
}

void command_line_print_help(const struct command_line *line)
{
	struct command_line unused_line;
	struct classic_options unused;
	g_autofree struct option_spec *common = common_options(&unused_line, &unused);
	g_autoptr(GPtrArray) reports = g_ptr_array_new();

	for (size_t i = 0; i < line->reports->len; i++)
		g_ptr_array_add(reports, (void *)report_at(line->reports, i)->report);
	if (!line->reports->len)
		REGISTRY_FOR_EACH(post_reports, entry)
			g_ptr_array_add(reports, (void *)*entry);
	help_print(reports, common);
}
