// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/cli/command_line.h"

#include <string.h>

#define DEFAULT_INPUT "swtrace.nrm2"

REGISTRY_DECLARE(post_reports, struct report);

static struct command_line parsed;
static uint64_t tid, last_record, record_range[2];
static bool has_last_record, has_record_range, live_kernel, trust_disassembly, plain_no_symbols;
static const char *jit_prefix;

static const struct option_spec common_options[] = {
	{ "r", "FILE", "the trace, .nrm2 or qtrace (" DEFAULT_INPUT ")", OPTION_TEXT, &parsed.input,
	  NULL },
	{ "o", "OUT", "the output; - is standard output; .gz, .xz and .zst compress", OPTION_TEXT,
	  &parsed.output, NULL },
	{ "tid", "N", "only this thread", OPTION_COUNT, &tid, NULL },
	{ "skip", "N", "leave out the first N instructions", OPTION_COUNT, &parsed.settings.skip,
	  NULL },
	{ "count", "N", "stop after N instructions", OPTION_COUNT, &parsed.settings.count, NULL },
	{ "p", "N", "only instructions 1 to N", OPTION_COUNT, &last_record, &has_last_record },
	{ "pp", "A B", "only instructions A to B, counted from 1", OPTION_COUNT_PAIR, record_range,
	  &has_record_range },
	{ "k", "FILE", "kernel symbols and lines from a vmlinux", OPTION_TEXT,
	  &parsed.settings.kernel_image, NULL },
	{ "kmap", "FILE", "kernel symbols from a System.map or a copy of kallsyms", OPTION_TEXT,
	  &parsed.settings.kernel_map, NULL },
	{ "kas", NULL, "kernel symbols from the running kernel", OPTION_FLAG, &live_kernel, NULL },
	{ "sympath", "DIRS", "where binaries and debug files are, separated by colons",
	  OPTION_TEXTS, &parsed.settings.symbol_paths, NULL },
	{ "srcmap", "OLD=NEW", "find the source files of folder OLD in NEW", OPTION_TEXTS,
	  &parsed.settings.source_maps, NULL },
	{ "debuginfod", NULL, "fetch debug files from the servers in DEBUGINFOD_URLS", OPTION_FLAG,
	  &parsed.settings.debuginfod, NULL },
	{ "nv", NULL, "use binaries whose build id differs from the trace's", OPTION_FLAG,
	  &parsed.settings.no_validation, NULL },
	{ "mangled", NULL, "do not demangle C++ and Rust names", OPTION_FLAG,
	  &parsed.settings.no_demangling, NULL },
	{ "m", NULL, "with no report named, print -stats rather than write tprof.out", OPTION_FLAG,
	  &parsed.no_profile, NULL },
	{ "dcnt", NULL, "no effect: instruction counts are exact", OPTION_FLAG, &trust_disassembly,
	  NULL },
	{ "nsf", NULL, "no effect: unnamed code is always NoSymbols", OPTION_FLAG,
	  &plain_no_symbols, NULL },
	{ "jdir", "PREFIX", "no effect: JIT names are in the trace", OPTION_TEXT, &jit_prefix,
	  NULL },
	{ "help", NULL, "print this help; after a report, only its own", OPTION_FLAG, &parsed.help,
	  NULL },
	{ "h", NULL, "the same", OPTION_FLAG, &parsed.help, NULL },
	{ "?", NULL, "the same", OPTION_FLAG, &parsed.help, NULL },
	{ "version", NULL, "print the version", OPTION_FLAG, &parsed.version, NULL },
	{ 0 },
};

static int compare_reports(const void *left, const void *right)
{
	const struct chosen_report *a = left, *b = right;

	return strcmp(a->report->name, b->report->name);
}

static GArray *all_reports(void)
{
	GArray *reports = TABLE_NEW(struct chosen_report);

	REGISTRY_FOR_EACH(post_reports, entry)
		TABLE_AT(reports, struct chosen_report, reports->len)->report = *entry;
	g_array_sort(reports, compare_reports);
	return reports;
}

static struct chosen_report *report_at(const GArray *reports, size_t index)
{
	return &g_array_index(reports, struct chosen_report, index);
}

static bool table_has(const struct option_spec *table, const char *name)
{
	for (; table && table->name; table++)
		if (!strcmp(table->name, name))
			return true;
	return false;
}

static bool report_has_option(const struct report *report, const char *name)
{
	return table_has(report->options, name) || table_has(report->shared_options, name);
}

/* Leaves out the report that itself has this name. */
static bool any_has_option(const GArray *reports, const char *name)
{
	for (size_t i = 0; i < reports->len; i++) {
		const struct report *report = report_at(reports, i)->report;

		if (strcmp(report->name, name) != 0 && report_has_option(report, name))
			return true;
	}
	return false;
}

static struct option_spec naming_option(struct chosen_report *choice)
{
	const struct report *report = choice->report;

	if (report->argument)
		return (struct option_spec){ report->name, report->argument,  report->help,
					     OPTION_TEXT,  &choice->argument, &choice->given };
	return (struct option_spec){ report->name, NULL,	   report->help,
				     OPTION_FLAG,  &choice->given, NULL };
}

/* Adds options that take the same words as those of `table`, and store them nowhere. */
static void add_ignored(GArray *specs, const struct option_spec *table, bool *given)
{
	static union {
		bool flag;
		const char *text;
		uint64_t pair[2];
	} nowhere;

	for (; table && table->name; table++) {
		struct option_spec spec = *table;

		if (spec.type != OPTION_FLAG && spec.type != OPTION_COUNT_PAIR)
			spec.type = OPTION_TEXT;
		spec.value = &nowhere;
		spec.given = given;
		g_array_append_val(specs, spec);
	}
}

static void add_ignored_reports(GArray *specs, const GArray *reports)
{
	for (size_t i = 0; i < reports->len; i++) {
		add_ignored(specs, report_at(reports, i)->report->options, NULL);
		add_ignored(specs, report_at(reports, i)->report->shared_options, NULL);
	}
}

static GArray *specs_new(void)
{
	return g_array_new(true, true, sizeof(struct option_spec));
}

/* An option of `first` hides one of that name in `specs`. */
static struct nrm_error *parse(char **words, const struct option_spec *first, const GArray *specs)
{
	const struct option_spec *tables[] = { first, (struct option_spec *)specs->data, NULL };
	g_autofree char **rest = g_memdup2(words, (g_strv_length(words) + 1) * sizeof(*words));

	NRM_TRY(options_parse("post", tables + !first, OPTIONS_ANYWHERE, rest));
	if (*rest)
		return nrm_error_new("'%s' follows no option; name a trace with -r %s", *rest,
				     *rest);
	return NULL;
}

static struct nrm_error *resolve_selection(struct replay_settings *settings)
{
	if (tid > INT32_MAX)
		return nrm_error_new("-tid %" PRIu64 " is no thread id; 'post -stats' lists them",
				     tid);
	settings->tid = (int32_t)tid;
	if (has_last_record + has_record_range + (settings->skip || settings->count != NRM_ALL) > 1)
		return nrm_error_new(
			"-p, -pp and -skip with -count each select a range; give only one");
	if (has_last_record)
		settings->count = last_record;
	if (has_record_range) {
		uint64_t first = MAX(record_range[0], 1);

		if (record_range[1] < first)
			return nrm_error_new(
				"the range of -pp is empty; give the lower number first, counting from 1");
		settings->skip = first - 1;
		settings->count = record_range[1] - settings->skip;
	}
	return NULL;
}

static struct nrm_error *resolve_symbol_options(struct replay_settings *settings)
{
	if (live_kernel && settings->kernel_map)
		return nrm_error_new(
			"-kas and -kmap each name the kernel's symbols; give only one");
	if (live_kernel)
		settings->kernel_map = "/proc/kallsyms";
	for (size_t i = 0; settings->source_maps && i < settings->source_maps->len; i++)
		if (!strchr(settings->source_maps->pdata[i], '='))
			return nrm_error_new(
				"-srcmap %s lacks the new folder; write -srcmap OLD=NEW",
				(const char *)settings->source_maps->pdata[i]);
	if (trust_disassembly)
		notice("-dcnt has no effect: every instruction is recorded, so counts are exact");
	if (plain_no_symbols)
		notice("-nsf has no effect: code without a symbol is always called NoSymbols");
	if (jit_prefix)
		notice("-jdir has no effect: swtrace stores the names in /tmp/perf-PID.map in the trace");
	return NULL;
}

struct nrm_error *command_line_parse(char **words, struct command_line *ret)
{
	g_autoptr(GArray) reports = all_reports();
	g_autoptr(GArray) named = TABLE_NEW(struct chosen_report);
	g_autoptr(GArray) specs = specs_new();

	parsed = (struct command_line){ .input = DEFAULT_INPUT, .settings.count = NRM_ALL };
	for (size_t i = 0; i < reports->len; i++) {
		struct option_spec spec = naming_option(report_at(reports, i));

		g_array_append_val(specs, spec);
	}
	add_ignored_reports(specs, reports);

	struct nrm_error *error = parse(words, common_options, specs);

	*ret = parsed;
	ret->reports = TABLE_NEW(struct chosen_report);
	NRM_TRY(error);
	for (size_t i = 0; i < reports->len; i++)
		if (report_at(reports, i)->given)
			g_array_append_vals(named, report_at(reports, i), 1);
	/* A name that another named report has as an option is that option. */
	for (size_t i = 0; i < named->len; i++)
		if (!any_has_option(named, report_at(named, i)->report->name))
			g_array_append_vals(ret->reports, report_at(named, i), 1);
	if (ret->output && !*ret->output)
		return nrm_error_new("-o names no file; give a name, or - for standard output");
	if (ret->output && ret->reports->len > 1)
		return nrm_error_new(
			"-o names one output, but -%s and -%s each write one; run post once for each",
			report_at(ret->reports, 0)->report->name,
			report_at(ret->reports, 1)->report->name);
	NRM_TRY(resolve_selection(&ret->settings));
	return resolve_symbol_options(&ret->settings);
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

/* Stores the options of `table`, and passes over all others. */
static struct nrm_error *parse_only(char **words, const struct command_line *line,
				    const GArray *reports, const struct option_spec *table)
{
	g_autoptr(GArray) specs = specs_new();

	add_ignored(specs, common_options, NULL);
	for (size_t i = 0; i < reports->len; i++) {
		const struct option_spec naming[] = { naming_option(report_at(reports, i)), { 0 } };

		add_ignored(specs, naming, NULL);
	}
	add_ignored_reports(specs, line->reports);
	add_ignored_reports(specs, reports);
	return parse(words, table, specs);
}

static struct nrm_error *refuse_foreign(char **words, const struct command_line *line,
					const GArray *reports, const struct report *owner,
					const struct option_spec *table)
{
	for (; table && table->name; table++) {
		const struct option_spec single[] = { *table, { 0 } };
		g_autoptr(GArray) probe = specs_new();
		bool given = false;

		for (size_t i = 0; i < line->reports->len; i++)
			given |= !strcmp(report_at(line->reports, i)->report->name, table->name);
		if (given || any_has_option(line->reports, table->name) ||
		    table_has(common_options, table->name))
			continue;
		add_ignored(probe, single, &given);
		NRM_TRY(parse_only(words, line, reports, (struct option_spec *)probe->data));
		if (given)
			return nrm_error_new(
				"-%s is no option of -%s; use it with a report such as -%s",
				table->name, report_at(line->reports, 0)->report->name,
				owner->name);
	}
	return NULL;
}

struct nrm_error *command_line_configure(char **words, const struct command_line *line)
{
	g_autoptr(GArray) reports = all_reports();
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < reports->len; i++) {
		const struct report *report = report_at(reports, i)->report;

		NRM_TRY(refuse_foreign(words, line, reports, report, report->options));
		NRM_TRY(refuse_foreign(words, line, reports, report, report->shared_options));
	}
	for (size_t i = 0; i < line->reports->len; i++) {
		const struct report *report = report_at(line->reports, i)->report;
		const struct option_spec *tables[] = { report->options, report->shared_options };

		for (size_t k = 0; k < G_N_ELEMENTS(tables); k++)
			if (tables[k] && g_hash_table_add(done, (void *)tables[k]))
				NRM_TRY(parse_only(words, line, reports, tables[k]));
	}
	return NULL;
}

void command_line_clear(struct command_line *line)
{
	g_clear_pointer(&line->reports, g_array_unref);
	g_clear_pointer(&line->settings.symbol_paths, g_ptr_array_unref);
	g_clear_pointer(&line->settings.source_maps, g_ptr_array_unref);
}

static void print_table_once(const GArray *reports, const struct option_spec *table,
			     GHashTable *printed)
{
	const char *separator = "";

	if (!table || !g_hash_table_add(printed, (void *)table))
		return;
	printf("\nOptions of");
	for (size_t i = 0; i < reports->len; i++) {
		const struct report *report = report_at(reports, i)->report;

		if (report->options == table || report->shared_options == table) {
			printf("%s -%s", separator, report->name);
			separator = ",";
		}
	}
	puts(":");
	options_print(stdout, table, "-");
}

void command_line_print_help(const struct command_line *line)
{
	g_autoptr(GArray) reports = line->reports->len ? g_array_ref(line->reports) : all_reports();
	g_autoptr(GHashTable) printed = g_hash_table_new(NULL, NULL);

	puts("Usage: post -r FILE REPORT... [OPTION]...\n"
	     "Turns a trace from swtrace into reports. Options take one dash or two.\n\n"
	     "Reports (with the file that each writes unless -o names another):");
	for (size_t i = 0; i < reports->len; i++) {
		struct option_spec naming[] = { naming_option(report_at(reports, i)), { 0 } };
		const char *file = report_at(reports, i)->report->default_output;
		g_autofree char *help = file && strcmp(file, "-") != 0
						? g_strdup_printf("%s (%s)", naming->help, file)
						: g_strdup(naming->help);

		naming->help = help;
		options_print(stdout, naming, "-");
	}
	puts("\nOptions of every report:");
	options_print(stdout, common_options, "-");
	for (size_t i = 0; i < reports->len; i++) {
		print_table_once(reports, report_at(reports, i)->report->options, printed);
		print_table_once(reports, report_at(reports, i)->report->shared_options, printed);
	}
}
