/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/events.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/system/perf_events.h"

#define PMUS "/sys/bus/event_source/devices"
#define TRACEPOINTS "/sys/kernel/tracing/events"

#define GENERIC(kind, perf_type, value)                                              \
	{                                                                            \
		.class = (kind), .type = PERF_TYPE_##perf_type, .config[0] = (value) \
	}
#define SOFTWARE(kind, name) GENERIC(kind, SOFTWARE, PERF_COUNT_SW_##name)
#define HARDWARE(name) GENERIC(EVENT_HARDWARE, HARDWARE, PERF_COUNT_HW_##name)
#define CACHE(cache, operation, result)                                                 \
	GENERIC(EVENT_HARDWARE, HW_CACHE,                                               \
		PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
			PERF_COUNT_HW_CACHE_RESULT_##result << 16)

static const struct {
	const char *name, *alias;
	struct event event;
} generic[] = {
	{ EVENT_TIMER, "timer", SOFTWARE(EVENT_CLOCK, CPU_CLOCK) },
	{ "task-clock", NULL, SOFTWARE(EVENT_CLOCK, TASK_CLOCK) },
	{ "page-faults", "faults", SOFTWARE(EVENT_SOFTWARE, PAGE_FAULTS) },
	{ "minor-faults", NULL, SOFTWARE(EVENT_SOFTWARE, PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, SOFTWARE(EVENT_SOFTWARE, PAGE_FAULTS_MAJ) },
	{ "alignment-faults", NULL, SOFTWARE(EVENT_SOFTWARE, ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, SOFTWARE(EVENT_SOFTWARE, EMULATION_FAULTS) },
	{ "context-switches", "cs", SOFTWARE(EVENT_IN_KERNEL, CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", SOFTWARE(EVENT_IN_KERNEL, CPU_MIGRATIONS) },
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", "instr", HARDWARE(INSTRUCTIONS) },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, HARDWARE(BRANCH_MISSES) },
	{ "cache-references", NULL, HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, HARDWARE(CACHE_MISSES) },
	{ "bus-cycles", NULL, HARDWARE(BUS_CYCLES) },
	{ "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES) },
	{ "stalled-cycles-frontend", NULL, HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", NULL, HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "L1-dcache-loads", NULL, CACHE(L1D, READ, ACCESS) },
	{ "L1-dcache-load-misses", NULL, CACHE(L1D, READ, MISS) },
	{ "L1-dcache-stores", NULL, CACHE(L1D, WRITE, ACCESS) },
	{ "L1-icache-load-misses", NULL, CACHE(L1I, READ, MISS) },
	{ "LLC-loads", NULL, CACHE(LL, READ, ACCESS) },
	{ "LLC-load-misses", NULL, CACHE(LL, READ, MISS) },
	{ "LLC-stores", NULL, CACHE(LL, WRITE, ACCESS) },
	{ "LLC-store-misses", NULL, CACHE(LL, WRITE, MISS) },
	{ "dTLB-load-misses", NULL, CACHE(DTLB, READ, MISS) },
	{ "dTLB-store-misses", NULL, CACHE(DTLB, WRITE, MISS) },
	{ "iTLB-load-misses", NULL, CACHE(ITLB, READ, MISS) },
};

/* The contents of a small file, or NULL. */
static G_GNUC_PRINTF(1, 2) char *read_setting(const char *format, ...)
{
	g_autofree char *path = NULL;
	char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	path = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : NULL;
}

bool event_apply_format(struct event *event, const char *format, uint64_t value)
{
	size_t word = g_str_has_prefix(format, "config1:")   ? 1
		      : g_str_has_prefix(format, "config2:") ? 2
							     : 0;
	char *at = (char *)strchr(format, ':');

	if (!word && !g_str_has_prefix(format, "config:"))
		return false;
	do {
		unsigned long first = strtoul(at + 1, &at, 10);
		unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

		for (unsigned long bit = first; bit <= last && bit < 64; bit++, value >>= 1)
			event->config[word] |= (value & 1) << bit;
	} while (*at == ',');
	return !value;
}

/* Terms as in "event=0x3c,umask=1,edge". */
static bool apply_terms(const char *pmu, const char *text, struct event *event)
{
	g_auto(GStrv) terms = g_strsplit(text, ",", -1);

	for (char **term = terms; *term; term++) {
		char *value = *term, *end = "";
		const char *key = g_strstrip(strsep(&value, "="));
		g_autofree char *format = read_setting(PMUS "/%s/format/%s", pmu, key);

		if (!format ||
		    !event_apply_format(event, format, value ? strtoull(value, &end, 0) : 1) ||
		    *end)
			return false;
	}
	return *terms;
}

/* PMU/NAME/ or PMU/TERMS/ */
static bool find_in_pmu(const char *name, struct event *ret)
{
	g_auto(GStrv) parts = g_strsplit(name, "/", 3);
	g_autofree char *type = read_setting(PMUS "/%s/type", parts[0]);
	g_autofree char *terms = read_setting(PMUS "/%s/events/%s", parts[0], parts[1]);

	if (!type || (parts[2] && *parts[2]))
		return false;
	*ret = (struct event){ EVENT_HARDWARE, strtoul(type, NULL, 10), { 0 }, false };
	return apply_terms(parts[0], terms ?: parts[1], ret);
}

static struct nrm_error *find_tracepoint(const char *name, struct event *ret)
{
	g_autofree char *folder = g_strdelimit(g_strdup(name), ":", '/');
	g_autofree char *id = read_setting(TRACEPOINTS "/%s/id", folder);

	if (!id)
		return nrm_error_coded(EINVAL,
				       "the tracepoint '%s' is not in " TRACEPOINTS
				       "; check its name, mount tracefs there, and run as root",
				       name);
	*ret = (struct event){
		EVENT_IN_KERNEL, PERF_TYPE_TRACEPOINT, { strtoull(id, NULL, 10) }, false
	};
	return NULL;
}

struct nrm_error *event_find(const char *name, struct event *ret)
{
	g_autofree char *bare = g_strstrip(g_strdup(name ?: EVENT_TIMER));

	for (size_t i = 0; i < G_N_ELEMENTS(generic); i++) {
		*ret = generic[i].event;
		if (!g_ascii_strcasecmp(bare, generic[i].name) ||
		    (generic[i].alias && !g_ascii_strcasecmp(bare, generic[i].alias)))
			return NULL;
	}
	*ret = (struct event){ EVENT_HARDWARE, PERF_TYPE_RAW, { 0 }, true };
	if (*bare == 'r' &&
	    g_ascii_string_to_unsigned(bare + 1, 16, 0, UINT64_MAX, &ret->config[0], NULL))
		return NULL;
	if (strchr(bare, '/') && find_in_pmu(bare, ret))
		return NULL;
	if (strchr(bare, ':'))
		return find_tracepoint(bare, ret);
	return nrm_error_coded(EINVAL, "there is no event named '%s'; see `swtrace event list`",
			       bare);
}

struct perf_event_attr event_attributes(const struct event *event)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = event->type,
		.config = event->config[0],
		.config1 = event->config[1],
		.config2 = event->config[2],
	};
}

int event_open(struct perf_event_attr *attributes, pid_t tid, int cpu)
{
	return syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int event_open_on_core(const struct perf_event_attr *attributes, pid_t tid, int cpu, bool is_raw,
		       const uint32_t *kinds, unsigned int kind_count)
{
	struct perf_event_attr chosen = *attributes;
	bool is_generic = chosen.type == PERF_TYPE_HARDWARE || chosen.type == PERF_TYPE_HW_CACHE;
	int fd = -1;

	if (!kind_count || (!is_generic && !is_raw))
		return event_open(&chosen, tid, cpu);
	for (unsigned int i = 0; i < kind_count && fd < 0 && (!i || errno == ENOENT); i++) {
		if (is_generic)
			chosen.config = attributes->config | (uint64_t)kinds[i]
								     << PERF_PMU_TYPE_SHIFT;
		else
			chosen.type = kinds[i];
		fd = event_open(&chosen, tid, cpu);
	}
	return fd;
}

int event_try(const struct event *event, bool kernel)
{
	struct perf_event_attr attributes = event_attributes(event);
	int fd;

	attributes.disabled = 1;
	attributes.sample_period = 1000000;
	attributes.exclude_kernel = attributes.exclude_hv = !kernel;
	fd = event_open(&attributes, 0, -1);
	if (fd < 0)
		return errno;
	close(fd);
	return 0;
}

struct nrm_error *event_refusal(int code, const char *what, int needed_paranoia)
{
	g_autofree char *level = read_setting("/proc/sys/kernel/perf_event_paranoid");
	struct nrm_error *error = nrm_error_os(code, "cannot sample %s", what);
	g_autofree char *remedy = NULL;

	if (code == ENOSYS || !level)
		return nrm_error_remedy(error, "this kernel or container offers no perf events; "
					       "allow them, or load the driver (pi_load.sh)");
	if (code == EMFILE)
		return nrm_error_remedy(error, "each thread takes descriptors on each CPU, so "
					       "raise the hard limit (ulimit -Hn)");
	if (code != EACCES && code != EPERM)
		return error;
	remedy = perf_permission_remedy(needed_paranoia);
	return nrm_error_remedy(error, "%s", remedy);
}

static void print_event(FILE *out, const char *name, const struct event *event)
{
	static const char *const kinds[] = { "timer", "software", "kernel", "hardware" };
	int code = event_try(event, event->class == EVENT_IN_KERNEL);

	fprintf(out, "%-32s %-9s %s\n", name, kinds[event->class],
		!code				  ? "available"
		: code == EACCES || code == EPERM ? "not permitted"
						  : "not available");
}

void event_print_list(FILE *out)
{
	glob_t found;

	for (size_t i = 0; i < G_N_ELEMENTS(generic); i++)
		print_event(out, generic[i].name, &generic[i].event);
	if (glob(PMUS "/*/events/*", 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		g_auto(GStrv) parts = g_strsplit(found.gl_pathv[i] + sizeof(PMUS), "/", 3);
		g_autofree char *name = g_strdup_printf("%s/%s/", parts[0], parts[2]);
		struct event event;

		/* Many of these can only count, or only for a whole socket. */
		if (find_in_pmu(name, &event) && !event_try(&event, false))
			print_event(out, name, &event);
	}
	globfree(&found);
}
