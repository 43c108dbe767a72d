// SPDX-License-Identifier: MIT
#include "swtrace/commands/tracing.h"

#include <glib.h>

#include "common/intervals.h"
#include "common/lines.h"
#include "swtrace/system/program.h"

static const char *engine_name, *intervals_path;
static struct trace_options parsed;
static GPtrArray *functions;
static bool count_given, every_given, last_given;

const struct option_spec tracing_option_table[] = {
	{ "engine", "E", "auto (the default), driver, fast, ptrace, qemu or vm", OPTION_TEXT,
	  &engine_name, NULL },
	{ "function", "SYM", "record only each call of SYM, with its callees; may be repeated",
	  OPTION_TEXTS, &functions, NULL },
	{ "kernel-function", "SYM", "record only the kernel's function SYM (driver, vm)",
	  OPTION_TEXT, &parsed.kernel_function, NULL },
	{ "skip", "N", "pass over the first N instructions", OPTION_COUNT, &parsed.skip, NULL },
	{ "count", "N", "record N instructions, then let the program run on", OPTION_COUNT,
	  &parsed.count, &count_given },
	{ "every", "M", "with --count: start a window every M instructions", OPTION_COUNT,
	  &parsed.every, &every_given },
	{ "intervals", "FILE", "record only the intervals that post -phases chose", OPTION_TEXT,
	  &intervals_path, NULL },
	{ "last", "N", "keep only the last N instructions of each thread", OPTION_COUNT,
	  &parsed.last, &last_given },
	{ "no-data", NULL, "leave out data addresses", OPTION_FLAG, &parsed.no_data, NULL },
	{ "regs", NULL, "record the registers that each instruction writes", OPTION_FLAG,
	  &parsed.registers, NULL },
	{ "values", NULL, "record those, and the data of loads, stores and system calls",
	  OPTION_FLAG, &parsed.values, NULL },
	{ "user-only", NULL, "leave out kernel instructions", OPTION_FLAG, &parsed.user_only,
	  NULL },
	{ "interrupts", NULL, "trace inside interrupts too (driver, vm)", OPTION_FLAG,
	  &parsed.interrupts, NULL },
	{ "sysroot", "DIR", "where a foreign program's libraries are (qemu, vm)", OPTION_TEXT,
	  &parsed.sysroot, NULL },
	{ 0 },
};

static struct nrm_error *check_window(void)
{
	parsed.registers |= parsed.values;
	if (parsed.values && parsed.no_data)
		return nrm_error_new("--values needs the data addresses; leave out --no-data");
	if (count_given && !parsed.count)
		return nrm_error_new("--count 0 would record nothing; leave it out to record all");
	if (last_given && !parsed.last)
		return nrm_error_new("--last 0 would keep nothing; leave it out to keep all");
	if (every_given && !count_given)
		return nrm_error_new("--every needs the length of a window; add --count N");
	if (every_given && parsed.every < parsed.count)
		return nrm_error_new(
			"windows of --count would overlap; make --every at least as large");
	return NULL;
}

static struct nrm_error *read_intervals(void)
{
	g_auto(GStrv) lines = NULL;
	GArray *intervals;

	if (parsed.skip || count_given || last_given)
		return nrm_error_new(
			"--intervals says what to record; leave out --skip, --count and --last");
	NRM_TRY(read_short_text(intervals_path, &lines));
	NRM_TRY(intervals_parse(intervals_path, lines, &intervals));
	parsed.intervals = intervals;
	return NULL;
}

static struct nrm_error *join_functions(void)
{
	g_autoptr(GString) names = g_string_new(NULL);

	for (unsigned int i = 0; functions && i < functions->len; i++) {
		g_autofree char *name = g_strstrip(g_strdup(functions->pdata[i]));

		if (!*name)
			return nrm_error_new(
				"the function's name is empty; give a symbol, such as main");
		g_string_append_printf(names, "%s%s", i ? "\n" : "", name);
	}
	parsed.function = functions ? g_intern_string(names->str) : NULL;
	return NULL;
}

struct nrm_error *tracing_options(const char **engine, struct trace_options *ret)
{
	NRM_TRY(check_window());
	if (intervals_path)
		NRM_TRY(read_intervals());
	NRM_TRY(join_functions());
	if (parsed.kernel_function && !*parsed.kernel_function)
		return nrm_error_new(
			"the function's name is empty; give a symbol, such as vfs_read");
	if (parsed.user_only && (parsed.kernel_function || parsed.interrupts))
		return nrm_error_new("--user-only excludes %s; leave out one of them",
				     parsed.interrupts ? "--interrupts" : "--kernel-function");
	if (parsed.sysroot && !g_file_test(parsed.sysroot, G_FILE_TEST_IS_DIR))
		return nrm_error_new("--sysroot %s is not a directory; name the one that holds the "
				     "program's lib/",
				     parsed.sysroot);
	*engine = engine_name;
	*ret = parsed;
	ret->arch = program_native_arch();
	ret->tick_divisor = DEFAULT_TICK_DIVISOR;
	return NULL;
}
