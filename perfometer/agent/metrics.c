// SPDX-License-Identifier: MIT
#include "perfometer/agent/metrics.h"

#include <linux/perf_event.h>
#include <math.h>
#include <string.h>

#include "perfometer/agent/event_counter.h"
#include "perfometer/agent/family.h"
#include "perfometer/agent/papi_presets.h"
#include "swtrace/system/proc.h"

#define FAMILY_SCAN_SECONDS 0.5
#define MAX_PROBLEM_BYTES 300
#define OWN_PREFIX "app."
#define PAPI_PREFIX "PAPI_"

enum source {
	FROM_EVENT,
	FROM_PROC,
	FROM_RATIO,
	FROM_PAPI,
	FROM_PROGRAM
};

struct metric {
	const char *name, *title, *unit;
	enum source source;
	enum family_total total; /* For an event: what stands in when it cannot be opened. */
	double scale; /* 0 is 1. */
	struct counted_event event;
	const char *numerator, *denominator;
	bool usual;
	bool is_level; /* Shown as it is, not as a rate. */

	bool wanted;
	bool active; /* Wanted, or needed by a ratio that is. */
	bool reported; /* By the program, since the last sample. */
	char *problem;
	struct event_counter *counter;
	double last_total, own_total;
	double amount; /* Measured and not yet taken, or NAN. */
};

#define SOFTWARE(name) \
	.source = FROM_EVENT, .event.type = PERF_TYPE_SOFTWARE, .event.config = PERF_COUNT_SW_##name
#define HARDWARE(name) \
	.source = FROM_EVENT, .event.type = PERF_TYPE_HARDWARE, .event.config = PERF_COUNT_HW_##name
#define PROC(name) .source = FROM_PROC, .total = TOTAL_##name
#define RATIO(above, below) .source = FROM_RATIO, .numerator = (above), .denominator = (below)

static const struct metric built_in[] = {
	{ "cpu", "CPU time", "%", SOFTWARE(TASK_CLOCK), .total = TOTAL_CPU_NANOSECONDS,
	  .scale = 1e-7, .usual = true },
	{ "instructions", "Instructions", "/s", HARDWARE(INSTRUCTIONS), .usual = true },
	{ "cycles", "Cycles", "/s", HARDWARE(CPU_CYCLES), .usual = true },
	{ "ipc", "Instructions per cycle", "", RATIO("instructions", "cycles"), .usual = true },
	{ "cache-references", "Cache references", "/s", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", "Cache misses", "/s", HARDWARE(CACHE_MISSES) },
	{ "branches", "Branches", "/s", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", "Branch misses", "/s", HARDWARE(BRANCH_MISSES) },
	{ "faults", "Page faults", "/s", SOFTWARE(PAGE_FAULTS), .total = TOTAL_FAULTS,
	  .usual = true },
	{ "major-faults", "Major page faults", "/s", PROC(MAJOR_FAULTS) },
	{ "switches", "Context switches", "/s", SOFTWARE(CONTEXT_SWITCHES), .event.in_kernel = true,
	  .total = TOTAL_SWITCHES, .usual = true },
	{ "migrations", "CPU migrations", "/s", SOFTWARE(CPU_MIGRATIONS), .event.in_kernel = true },
	{ "memory", "Resident memory", "B", PROC(RESIDENT_BYTES), .is_level = true, .usual = true },
	{ "threads", "Threads", "", PROC(THREADS), .is_level = true },
	{ "read", "Bytes read", "B/s", PROC(READ), .usual = true },
	{ "write", "Bytes written", "B/s", PROC(WRITTEN), .usual = true },
	{ "disk-read", "Bytes read from storage", "B/s", PROC(DISK_READ) },
	{ "disk-write", "Bytes written to storage", "B/s", PROC(DISK_WRITTEN) },
	{ "PAPI_FP_OPS", "Floating-point operations", "/s", .source = FROM_PAPI },
	{ "PAPI_DP_OPS", "Double-precision operations", "/s", .source = FROM_PAPI },
	{ "PAPI_SP_OPS", "Single-precision operations", "/s", .source = FROM_PAPI },
	{ "PAPI_L1_DCM", "Level 1 data cache misses", "/s", .source = FROM_PAPI },
	{ "PAPI_TLB_DM", "Data TLB misses", "/s", .source = FROM_PAPI },
};

static struct metric metrics[WIRE_MAX_METRICS];
static unsigned int metric_count, version;
static pid_t root;
static GArray *family;
static double family_age;
static bool could_inspect;

#define FOR_EACH_METRIC(each) \
	for (struct metric * (each) = metrics; (each) < metrics + metric_count; (each)++)

static struct metric *find(const char *name)
{
	FOR_EACH_METRIC(metric)
		if (!strcmp(metric->name, name))
			return metric;
	return NULL;
}

static struct metric *add(const char *name, const char *title, enum source source)
{
	if (metric_count == G_N_ELEMENTS(metrics))
		return NULL;
	version++;
	metrics[metric_count] = (struct metric){ g_intern_string(name), g_intern_string(title),
						 "/s", .source = source };
	return &metrics[metric_count++];
}

static void set_problem(struct metric *metric, const char *text)
{
	if (!g_strcmp0(metric->problem, text))
		return;
	g_free(metric->problem);
	metric->problem = g_strdup(text);
	version++;
}

/* Consumes the error, and returns whether there was none. */
static bool note_outcome(struct metric *metric, struct nrm_error *error)
{
	set_problem(metric, error ? nrm_error_message(error) : NULL);
	nrm_error_free(error);
	return !error;
}

static GArray *current_threads(void)
{
	g_autoptr(GArray) processes = family_processes(root);

	return family_threads(processes);
}

static struct nrm_error *count_presets(void)
{
	g_autoptr(GArray) threads = current_threads();
	const char *names[WIRE_MAX_METRICS];
	unsigned int count = 0;

	FOR_EACH_METRIC(metric)
		if (metric->source == FROM_PAPI && metric->active)
			names[count++] = metric->name;
	if (count > PAPI_PRESETS_MAX)
		return nrm_error_new("too many PAPI events are on; switch one off");
	return papi_presets_count(names, count, threads);
}

static struct nrm_error *open_event(struct metric *metric)
{
	g_autoptr(GArray) threads = current_threads();
	struct nrm_error *error = event_counter_open(&metric->event, threads, &metric->counter);

	if (!metric->total)
		return error;
	nrm_error_free(error);
	return NULL;
}

static void set_active(struct metric *metric, bool active)
{
	if (metric->active == active)
		return;
	metric->active = active;
	metric->last_total = NAN;
	g_clear_pointer(&metric->counter, event_counter_close);
	if (metric->source == FROM_EVENT && active)
		metric->active = note_outcome(metric, open_event(metric));
	if (metric->source != FROM_PAPI)
		return;
	if (active && note_outcome(metric, count_presets()))
		return;
	/* The others go on without it. */
	metric->active = false;
	nrm_error_free(count_presets());
}

static bool is_needed(const struct metric *part)
{
	FOR_EACH_METRIC(metric)
		if (metric->source == FROM_RATIO && metric->wanted &&
		    (find(metric->numerator) == part || find(metric->denominator) == part))
			return true;
	return part->wanted;
}

static void apply_selection(void)
{
	FOR_EACH_METRIC(metric)
		set_active(metric, is_needed(metric));
	FOR_EACH_METRIC(metric) {
		if (metric->source == FROM_RATIO) {
			const char *problem = find(metric->numerator)->problem;

			set_problem(metric, problem ? problem : find(metric->denominator)->problem);
			metric->active = metric->wanted && !metric->problem;
		}
		metric->wanted = metric->wanted && metric->active;
	}
	version++;
}

static struct nrm_error *want(const char *name, bool on)
{
	struct metric *metric = find(name);
	g_autoptr(GString) known = g_string_new(NULL);

	if (!metric && g_str_has_prefix(name, PAPI_PREFIX) && strlen(name) < 40)
		metric = add(name, name, FROM_PAPI);
	if (metric)
		metric->wanted = on;
	/* The program may not have reported it yet; it is then on from the start. */
	if (metric || g_str_has_prefix(name, OWN_PREFIX))
		return NULL;
	FOR_EACH_METRIC(other)
		if (other->source != FROM_PAPI)
			g_string_append_printf(known, "%s, ", other->name);
	return nrm_error_new("there is no metric \"%s\"; choose among %sor a PAPI preset such as "
			     "PAPI_FP_OPS",
			     name, known->str);
}

struct nrm_error *metrics_select(const char *name, bool on)
{
	NRM_TRY(want(name, on));
	apply_selection();
	return NULL;
}

/* So that the catalogue can say why an event is unavailable before anybody asks for it. */
static void probe(struct metric *metric)
{
	g_autoptr(GArray) one_thread = current_threads();

	if (metric->source != FROM_EVENT || metric->total || !one_thread->len)
		return;
	g_array_remove_range(one_thread, 0, one_thread->len - 1);
	note_outcome(metric, event_counter_open(&metric->event, one_thread, &metric->counter));
	g_clear_pointer(&metric->counter, event_counter_close);
}

char **metrics_split_names(const char *names)
{
	return g_strsplit_set(names ? names : "", ", \t\r\n", -1);
}

struct nrm_error *metrics_start(pid_t pid, const char *names)
{
	g_auto(GStrv) chosen = metrics_split_names(names);

	root = pid;
	family = family_processes(root);
	metric_count = G_N_ELEMENTS(built_in);
	memcpy(metrics, built_in, sizeof(built_in));
	FOR_EACH_METRIC(metric) {
		metric->wanted = !names && metric->usual;
		probe(metric);
	}
	for (char **name = chosen; *name; name++)
		if (**name)
			NRM_TRY(want(*name, true));
	apply_selection();
	return NULL;
}

void metrics_stop(void)
{
	FOR_EACH_METRIC(metric)
		set_active(metric, false);
}

const char *metrics_problem(const char *name)
{
	const struct metric *metric = find(name);

	return metric ? metric->problem : NULL;
}

bool metrics_is_level(const char *name)
{
	const struct metric *metric = find(name);

	return metric && metric->is_level;
}

void metrics_report_own(const char *name, bool is_rate, double value)
{
	g_autofree char *title = g_utf8_make_valid(name, -1);
	g_autofree char *full_name = g_strconcat(OWN_PREFIX, title, NULL);
	struct metric *metric = find(full_name);

	if (!metric && (metric = add(full_name, title, FROM_PROGRAM))) {
		metric->is_level = !is_rate;
		metric->unit = is_rate ? "/s" : "";
		metric->wanted = metric->active = true;
	}
	if (!metric || metric->is_level == is_rate)
		return;
	/* Of a gauge that took several slots, the program goes on to set only the first. */
	if (is_rate || !metric->reported)
		metric->own_total += value;
	metric->reported = true;
}

/* The kernel takes the counters off a process that gains privileges; they would read zero. */
static void check_access(bool can_inspect)
{
	bool lost = could_inspect && !can_inspect;

	could_inspect = can_inspect;
	FOR_EACH_METRIC(metric) {
		if (lost && metric->source == FROM_EVENT)
			set_active(metric, false);
		if (metric->total >= TOTAL_READ)
			set_problem(metric, can_inspect
						    ? NULL
						    : "the process's /proc/PID/io cannot be read; "
						      "watch it as its owner or as root");
	}
	if (lost)
		apply_selection();
}

static void read_totals(double seconds, double totals[FAMILY_TOTALS])
{
	unsigned int wanted = 1U << TOTAL_READ | 1U << TOTAL_RESIDENT_BYTES;
	struct proc_status status;

	family_age += seconds;
	if (family_age >= FAMILY_SCAN_SECONDS) {
		g_array_unref(family);
		family = family_processes(root);
		family_age = 0;
	}
	FOR_EACH_METRIC(metric)
		if (metric->active && metric->total && !metric->counter)
			wanted |= 1U << metric->total;
	family_read(family, wanted, totals);
	/* An ending process loses its memory first, and with it its owner in /proc. */
	if (!isnan(totals[TOTAL_READ]) || (proc_read_status(root, &status) && status.resident_kib))
		check_access(!isnan(totals[TOTAL_READ]));
}

static double amount_from_total(struct metric *metric, double total)
{
	double amount = metric->is_level ? total : total - metric->last_total;

	metric->last_total = total;
	/* A sum over the family falls when a member leaves it; the true amount is then unknown. */
	return amount < 0 && metric->source != FROM_PROGRAM ? NAN : amount;
}

void metrics_measure(double seconds)
{
	double totals[FAMILY_TOTALS], presets[PAPI_PRESETS_MAX], *preset = presets;
	double amounts[WIRE_MAX_METRICS] = { 0 };

	papi_presets_take(presets);
	FOR_EACH_METRIC(metric)
		amounts[metric - metrics] =
			metric->counter ? event_counter_take(metric->counter) : NAN;
	read_totals(seconds, totals);
	FOR_EACH_METRIC(metric) {
		double amount = amounts[metric - metrics];

		if (metric->active && metric->source == FROM_PAPI)
			amount = *preset++;
		else if (metric->active && metric->total && !metric->counter)
			amount = amount_from_total(metric, totals[metric->total]);
		metric->amount = metric->is_level || isnan(metric->amount)
					 ? amount
					 : metric->amount + amount;
	}
}

static double value_of(struct metric *metric, double seconds, double share)
{
	double amount = metric->amount * (metric->is_level ? 1 : share);

	if (metric->source == FROM_RATIO)
		return find(metric->numerator)->amount / find(metric->denominator)->amount;
	if (metric->source == FROM_PROGRAM)
		amount = metric->reported ? amount_from_total(metric, metric->own_total) : NAN;
	return amount * (metric->scale ? metric->scale : 1) / (metric->is_level ? 1 : seconds);
}

json_t *metrics_take(double seconds, double share)
{
	json_t *values = seconds > 0 ? json_object() : NULL;

	FOR_EACH_METRIC(metric) {
		double value = values && metric->wanted ? value_of(metric, seconds, share) : NAN;

		if (isfinite(value))
			json_object_set_new(values, metric->name, json_real(value));
	}
	FOR_EACH_METRIC(metric) {
		if (values && !metric->is_level)
			metric->amount *= 1 - share;
		metric->own_total = 0;
		metric->reported = false;
	}
	return values;
}

json_t *metrics_catalogue(void)
{
	json_t *list = json_array();

	FOR_EACH_METRIC(metric)
		json_array_append_new(list,
				      json_pack("{ss ss ss sb so}", "name", metric->name, "title",
						metric->title, "unit", metric->unit, "on",
						metric->wanted && !metric->problem, "problem",
						wire_string(metric->problem ? metric->problem : "",
							    MAX_PROBLEM_BYTES)));
	return list;
}

unsigned int metrics_version(void)
{
	return version;
}

char *metrics_format(const char *name, double value)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T" };
	const struct metric *metric = find(name);
	unsigned int prefix = 0;

	for (; fabs(value) >= 1000 && prefix + 1 < G_N_ELEMENTS(prefixes); prefix++)
		value /= 1000;
	return g_strchomp(
		g_strdup_printf("%.4g %s%s", value, prefixes[prefix], metric ? metric->unit : ""));
}
