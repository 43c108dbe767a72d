/* SPDX-License-Identifier: MIT */
/* swtrace ai ("above idle"): how busy each CPU is, from the kernel's own accounts. */
#include <errno.h>
#include <glib.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/parse.h"
#include "libnrm/writer.h"
#include "swtrace/commands/command.h"

#define SHORTEST_INTERVAL 0.01
#define LONGEST_INTERVAL 86400
#define ALL_CPUS (-1)

enum use {
	USE_IDLE,
	USE_BUSY,
	USE_INTERRUPTS,
	USE_STOLEN,
	USES
};

struct cpu_times {
	int cpu;
	uint64_t ticks[USES];
};

static double run_time;
static bool run_time_given, timestamps, summary_only, summary_by_cpu;
static const char *log_path;

static const struct option_spec options[] = {
	{ "r", "TIME", "stop after TIME (s, m, h or d)", OPTION_SECONDS, &run_time,
	  &run_time_given },
	{ "t", NULL, "start each line with the date and time", OPTION_FLAG, &timestamps, NULL },
	{ "s", NULL, "print only a summary of the system, at the end", OPTION_FLAG, &summary_only,
	  NULL },
	{ "sp", NULL, "print only a summary of each processor, at the end", OPTION_FLAG,
	  &summary_by_cpu, NULL },
	{ "l", "FILE", "also append the lines to FILE", OPTION_TEXT, &log_path, NULL },
	{ 0 },
};

static struct nrm_error *read_times(GArray **ret)
{
	/* user, nice, system, idle, iowait, irq, softirq, steal */
	static const enum use columns[] = { USE_BUSY, USE_BUSY,	      USE_BUSY,	      USE_IDLE,
					    USE_IDLE, USE_INTERRUPTS, USE_INTERRUPTS, USE_STOLEN };
	g_autofree char *text = NULL;
	char *rest;

	*ret = g_array_new(false, false, sizeof(struct cpu_times));
	if (!g_file_get_contents("/proc/stat", &text, NULL, NULL))
		return nrm_error_coded(ENOENT, "cannot read /proc/stat; mount /proc");
	rest = text;
	for (char *line; (line = strsep(&rest, "\n")) && g_str_has_prefix(line, "cpu");) {
		struct cpu_times times = { .cpu = ALL_CPUS };

		line += strlen("cpu");
		if (*line != ' ')
			times.cpu = strtol(line, &line, 10);
		for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
			times.ticks[columns[i]] += strtoull(line, &line, 10);
		g_array_append_val(*ret, times);
	}
	return NULL;
}

static void add_row(GString *text, const char *label, const struct cpu_times *before,
		    const struct cpu_times *after)
{
	uint64_t passed[USES], total = 0;

	for (int use = 0; use < USES; use++) {
		passed[use] = after->ticks[use] - MIN(after->ticks[use], before->ticks[use]);
		total += passed[use];
	}
	if (timestamps) {
		g_autoptr(GDateTime) now = g_date_time_new_now_local();
		g_autofree char *stamp = g_date_time_format(now, "%FT%T ");

		g_string_append(text, stamp);
	}
	if (after->cpu == ALL_CPUS)
		g_string_append_printf(text, "%8s %4s", label, "all");
	else
		g_string_append_printf(text, "%8s %4d", label, after->cpu);
	for (int use = 0; use < USES; use++)
		g_string_append_printf(text, " %7.2f", total ? 100.0 * passed[use] / total : 0);
	g_string_append_c(text, '\n');
}

static struct nrm_error *put(const char *text, FILE *log)
{
	if (fputs(text, stdout) < 0 || fflush(stdout))
		return nrm_error_os(errno, "cannot write to standard output");
	if (log && (fputs(text, log) < 0 || fflush(log)))
		return nrm_error_os(errno, "cannot write to %s", log_path);
	return NULL;
}

static struct nrm_error *put_rows(const char *label, const GArray *before, const GArray *after,
				  bool each_cpu, FILE *log)
{
	g_autoptr(GString) text = g_string_new(NULL);

	/* Both are sorted, but a CPU may have come or gone between them. */
	for (size_t i = 0, j = 0; i < before->len && j < after->len;) {
		const struct cpu_times *old = &g_array_index(before, struct cpu_times, i);
		const struct cpu_times *now = &g_array_index(after, struct cpu_times, j);

		if (old->cpu == now->cpu && (each_cpu || now->cpu == ALL_CPUS))
			add_row(text, label, old, now);
		i += old->cpu <= now->cpu;
		j += now->cpu <= old->cpu;
	}
	return put(text->str, log);
}

/* False when the user has interrupted. */
static bool wait_until(uint64_t time, const sigset_t *interrupts)
{
	for (uint64_t now; (now = nrm_now()) < time;) {
		struct timespec left = { (time - now) / 1000000000, (time - now) % 1000000000 };

		if (sigtimedwait(interrupts, NULL, &left) > 0)
			return false;
	}
	return true;
}

static struct nrm_error *watch(double interval, double length, FILE *log)
{
	g_autofree char *heading = g_strdup_printf(
		"%-*s%8s %4s %7s %7s %7s %7s\n", timestamps ? 20 : 0, timestamps ? "TIME" : "",
		"INTERVAL", "CPU", "IDLE", "BUSY", "INTR", "STEAL");
	g_autoptr(GArray) first = NULL, last = NULL;
	uint64_t start = nrm_now();
	bool go_on = true;
	sigset_t interrupts;

	sigemptyset(&interrupts);
	sigaddset(&interrupts, SIGINT);
	sigaddset(&interrupts, SIGTERM);
	sigprocmask(SIG_BLOCK, &interrupts, NULL);
	NRM_TRY(read_times(&first));
	NRM_TRY(put(heading, log));
	last = g_array_ref(first);
	for (unsigned long i = 1; go_on; i++) {
		g_autofree char *label = g_strdup_printf("%lu", i);
		g_autoptr(GArray) before = g_steal_pointer(&last);

		go_on = wait_until(start + 1e9 * MIN(i * interval, length), &interrupts) &&
			i * interval < length;
		NRM_TRY(read_times(&last));
		if (!summary_only && !summary_by_cpu)
			NRM_TRY(put_rows(label, before, last, true, log));
	}
	return put_rows("total", first, last, !summary_only || summary_by_cpu, log);
}

static struct nrm_error *run_ai(char **words, int *status G_GNUC_UNUSED)
{
	double interval = 1, length = run_time_given ? run_time : INFINITY;
	struct nrm_error *error;
	FILE *log = NULL;
	uint64_t count;

	if (g_strv_length(words) > 2)
		return nrm_error_coded(EINVAL,
				       "ai takes an interval and a count, not '%s' too; try "
				       "`swtrace ai 1 10`",
				       words[2]);
	if (words[0])
		NRM_TRY(parse_seconds("the interval", words[0], &interval));
	if (interval < SHORTEST_INTERVAL || interval > LONGEST_INTERVAL)
		return nrm_error_coded(
			EINVAL, "an interval of %g s is out of range; give 10ms to 1d", interval);
	if (words[0] && words[1]) {
		NRM_TRY(parse_count("the count", words[1], &count));
		length = MIN(length, count * interval);
	}
	if (length <= 0)
		return nrm_error_coded(EINVAL,
				       "there is nothing to measure in no time; give a count "
				       "and a time above 0");
	if (log_path) {
		log = fopen(log_path, "ae");
		if (!log)
			return nrm_error_os(errno, "cannot open %s", log_path);
	}
	error = watch(interval, length, log);
	if (log)
		fclose(log);
	return error;
}

static const struct command ai_command = {
	.name = "ai",
	.arguments = "[SECONDS [COUNT]]",
	.summary = "show how busy each CPU is",
	.group = COMMANDS_CLASSIC,
	.options = { options },
	.run = run_ai,
};
COMMAND_REGISTER(ai_command);
