// SPDX-License-Identifier: GPL-3.0-or-later
/* -tprof: the classic profile. */
#include <inttypes.h>

#include "common/lines.h"
#include "post/profile/table.h"
#include "post/profile/tprof_section.h"

#define OFFSET_SECTION "345"
#define MICRO_FILE "tprof.micro"
#define MOST_EXTRA_SECTIONS 64

static const char *const classic_sections[] = { "1", "13", "134", "12", "123", "1234", "3", "34" };

static struct tprof_style style;
static bool offsets, compatible;
static const char *selection = "11111111", *extra_sections_path;

static const struct option_spec options[] = {
	{ "off", NULL, "add ticks by offset, also in " MICRO_FILE, OPTION_FLAG, &offsets, NULL },
	{ "disasm", NULL, "as -off, with each instruction", OPTION_FLAG, &style.disassemble, NULL },
	{ "pnm", NULL, "merge processes of one name", OPTION_FLAG, &style.without_pids, NULL },
	{ "tnm", NULL, "merge threads of one name", OPTION_FLAG, &style.without_tids, NULL },
	{ "cpu", NULL, "split each process by CPU", OPTION_FLAG, &style.with_cpus, NULL },
	{ "rsel", "DIGITS", "a 1 or 0 for each of the eight sections", OPTION_TEXT, &selection,
	  NULL },
	{ "x", "FILE", "more sections: a line of digits 1 to 5 for each", OPTION_TEXT,
	  &extra_sections_path, NULL },
	{ "compat", NULL, "leave out the sampling mode", OPTION_FLAG, &compatible, NULL },
	{ 0 },
};

static struct nrm_error *add_extra_sections(GPtrArray *sections)
{
	g_auto(GStrv) lines = NULL;

	NRM_TRY(read_short_text(extra_sections_path, &lines));
	for (unsigned int i = 0; lines[i]; i++) {
		if (!lines[i][0] || lines[i][0] == '#')
			continue;
		if (!tprof_levels_valid(lines[i]))
			return nrm_error_new(
				"%s, line %u: '%.40s' is no section; write different digits from 1 (process), 2 (thread), 3 (module), 4 (symbol) and 5 (offset)",
				extra_sections_path, i + 1, lines[i]);
		if (sections->len == MOST_EXTRA_SECTIONS)
			return nrm_error_new("%s asks for more than %d sections; ask for fewer",
					     extra_sections_path, MOST_EXTRA_SECTIONS);
		g_ptr_array_add(sections, g_strdup(lines[i]));
	}
	return NULL;
}

static struct nrm_error *choose_sections(GPtrArray *sections)
{
	if (strlen(selection) != G_N_ELEMENTS(classic_sections) ||
	    selection[strspn(selection, "01")])
		return nrm_error_new(
			"-rsel: '%s' is not eight ones and zeros; write it as 10100111", selection);
	for (unsigned int i = 0; i < G_N_ELEMENTS(classic_sections); i++)
		if (selection[i] == '1')
			g_ptr_array_add(sections, g_strdup(classic_sections[i]));
	return extra_sections_path ? add_extra_sections(sections) : NULL;
}

static void print_mode(struct output *out, const struct profile *profile)
{
	const struct nrm_trace *trace = profile->replay->trace;

	if (profile->unit == PROFILE_INSTRUCTIONS) {
		output_text(out, " Sampling mode    none: a tick is one traced instruction\n");
		return;
	}
	output_text(out, " Sampling mode    ");
	output_printable(out, nrm_trace_property(trace, "sample.event") ?: "timer");
	if (profile->samples)
		output_printf(out, ", %.6g %s a tick",
			      (double)profile->total / (double)profile->samples /
				      (profile->unit == PROFILE_NANOSECONDS ? 1e6 : 1),
			      profile->unit == PROFILE_NANOSECONDS ? "ms" : "events");
	output_char(out, '\n');
}

static void print_preamble(struct output *out, const struct profile *profile,
			   const GPtrArray *sections, double clip)
{
	const struct nrm_info *info = profile->replay->info;

	output_printf(out, "<pre>\n Tprof Reports\n\n Platform : Linux %s ",
		      nrm_arch_name(info->arch));
	output_printable(out, info->kernel);
	output_printf(out,
		      "\n\n Processors       %15u\n ProcessorSpeed   %15" PRIu64
		      "\n TraceTime_ns     %15" PRIu64 "\n TraceTime        %15.3f(sec)\n",
		      info->cpus, info->cpu_hz, trace_nanoseconds(info), trace_seconds(info));
	if (!compatible)
		print_mode(out, profile);
	output_printf(out, "\n TOTAL TICKS      %15" PRIu64 "\n (Clipping Level : %g %%)\n",
		      tprof_ticks(profile, profile->total), clip);
	output_text(out, "\n TPROF Report Summary\n\n");
	for (unsigned int i = 0; i < sections->len; i++) {
		g_autofree char *name = tprof_section_name(sections->pdata[i]);

		output_printf(out, "   %s\n", name);
	}
}

static struct nrm_error *print_offsets(struct report_job *job, const struct profile *profile)
{
	g_autofree char *folder = g_path_get_dirname(job->output_path);
	g_autofree char *path = g_build_filename(folder, MICRO_FILE, NULL);
	struct output *micro;

	output_text(job->out, "\n Offset Report\n");
	tprof_section(job->out, profile, OFFSET_SECTION, &style);
	if (output_is_stream(job->output_path))
		return NULL;
	NRM_TRY(report_check_output(job, path));
	NRM_TRY(output_open(path, &micro));
	tprof_section(micro, profile, OFFSET_SECTION, &style);
	return output_close(micro);
}

static struct nrm_error *print_tprof(struct report_job *job, const struct profile *profile)
{
	g_autoptr(GPtrArray) sections = g_ptr_array_new_with_free_func(g_free);
	bool by_offset = offsets || style.disassemble, needs_addresses = by_offset;

	NRM_TRY(report_spare_input(extra_sections_path, job->output_path));
	NRM_TRY(choose_sections(sections));
	for (unsigned int i = 0; i < sections->len; i++)
		needs_addresses |= !!strchr(sections->pdata[i], '5');
	if (needs_addresses && profile->unit == PROFILE_INSTRUCTIONS)
		return nrm_error_new(
			"ticks by offset need samples; for an instruction trace use -annotate SYM");
	style.least = by_offset ? 1 : profile_least(profile, 0);
	print_preamble(job->out, profile, sections, by_offset ? 0 : profile->filter->clip);
	for (unsigned int i = 0; i < sections->len; i++)
		tprof_section(job->out, profile, sections->pdata[i], &style);
	if (by_offset)
		NRM_TRY(print_offsets(job, profile));
	output_text(job->out, "</pre>\n");
	return NULL;
}

PROFILE_REPORT(tprof_report, print_tprof, PROFILE_BY_TASK, .name = "tprof",
	       .help = "the classic profile", .default_output = "tprof.out",
	       .flags = REPORT_DEFAULT_FOR_SAMPLES, .options = options);
