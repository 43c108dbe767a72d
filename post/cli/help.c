// SPDX-License-Identifier: GPL-3.0-or-later
/* post --help: the reports, under the question that each answers. */
#include "post/cli/help.h"

/* The most useful report comes first. One that is not named here goes under the last heading. */
static const struct {
	const char *question;
	const char *reports[16];
} outline[] = {
	{ "Why is it slow?",
	  { "explain", "functions", "tree", "leaf", "callers", "annotate", "calls", "cache",
	    "predict", "reuse", "sharing", "utilization", "tprof" } },
	{ "Why did it crash, or behave differently?", { "crash", "origin", "list", "diff" } },
	{ "What ran, and what did the kernel do?", { "stats", "arc", "samples", "show", "showx" } },
	{ "How do I look at it?", { "html", "serve", "folded", "perfetto", "pprof", "callgrind" } },
	{ "How do I feed a simulator?",
	  { "champsim", "qt", "din", "drmemtrace", "gem5", "dram", "phases", "bbv", "simpoints" } },
	{ "Other reports:", { NULL } },
};

#define PLACES_IN_GROUP G_N_ELEMENTS(outline[0].reports)

struct option_spec report_naming_option(const struct report *report)
{
	return (struct option_spec){ .name = report->name,
				     .argument = report->argument,
				     .help = report->help,
				     .type = !report->argument		? OPTION_FLAG
					     : *report->argument == '[' ? OPTION_OPTIONAL_TEXT
									: OPTION_TEXT };
}

static size_t place_of(const struct report *report)
{
	size_t place = 0;

	while (place < (G_N_ELEMENTS(outline) - 1) * PLACES_IN_GROUP &&
	       g_strcmp0(outline[place / PLACES_IN_GROUP].reports[place % PLACES_IN_GROUP],
			 report->name) != 0)
		place++;
	return place;
}

static const char *question_of(const struct report *report)
{
	return outline[place_of(report) / PLACES_IN_GROUP].question;
}

static int compare_places(const void *left, const void *right)
{
	return (int)place_of(*(const struct report *const *)left) -
	       (int)place_of(*(const struct report *const *)right);
}

static void print_report(const struct report *report)
{
	struct option_spec naming[] = { report_naming_option(report), { 0 } };
	const char *file = report->default_output;
	g_autofree char *help = file && strcmp(file, "-") != 0
					? g_strdup_printf("%s (%s)", report->help, file)
					: g_strdup(report->help);

	naming->help = help;
	options_print(stdout, naming, "-");
}

static void print_table_once(const GPtrArray *reports, const struct option_spec *table,
			     GHashTable *printed)
{
	const char *separator = "";

	if (!table || !g_hash_table_add(printed, (void *)table))
		return;
	printf("\nOptions of");
	for (size_t i = 0; i < reports->len; i++) {
		const struct report *report = reports->pdata[i];

		if (report->options == table || report->shared_options == table ||
		    report->model_options == table) {
			printf("%s -%s", separator, report->name);
			separator = ",";
		}
	}
	puts(":");
	options_print(stdout, table, "-");
}

void help_print(GPtrArray *reports, const struct option_spec *common_options)
{
	g_autoptr(GHashTable) printed = g_hash_table_new(NULL, NULL);

	puts("Usage: post -r FILE REPORT... [OPTION]...\n"
	     "Turns a trace from swtrace into reports. Options take one dash or two.\n"
	     "A report writes the file in brackets, or standard output, unless -o names another.");
	g_ptr_array_sort(reports, compare_places);
	for (size_t i = 0; i < reports->len; i++) {
		if (!i || question_of(reports->pdata[i]) != question_of(reports->pdata[i - 1]))
			printf("\n%s\n", question_of(reports->pdata[i]));
		print_report(reports->pdata[i]);
	}
	puts("\nOptions of every report:");
	options_print(stdout, common_options, "-");
	for (size_t i = 0; i < reports->len; i++) {
		const struct report *report = reports->pdata[i];

		print_table_once(reports, report->options, printed);
		print_table_once(reports, report->shared_options, printed);
		print_table_once(reports, report->model_options, printed);
	}
}
