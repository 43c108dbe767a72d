// SPDX-License-Identifier: MIT
/* Says what works on this machine and, for what does not, why and what to do. */
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "swtrace/collector/client.h"
#include "swtrace/collector/directory.h"
#include "swtrace/collector/engine_choice.h"
#include "swtrace/commands/command.h"
#include "swtrace/commands/self_test.h"
#include "swtrace/engines/sampler/options.h"
#include "swtrace/system/perf_events.h"
#include "swtrace/system/process.h"
#include "swtrace/system/program.h"

/* Consumes the error, and returns whether there was none. */
static bool print_verdict(const char *what, struct nrm_error *error, const char *remark)
{
	if (error)
		printf("  %-18s no: %s\n", what, nrm_error_message(error));
	else
		printf("  %-18s ok%s%s\n", what, *remark ? ": " : "", remark);
	nrm_error_free(error);
	return !error;
}

/* A probe cannot foresee everything, such as a seccomp filter or a security module. */
static struct nrm_error *trace_ourselves(const struct engine_ops *engine)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	const char *argv[] = { self,   "run",	    "--engine", engine->name, "--count",
			       "1000", "--quiet",   "-o",	"/dev/null",  "--",
			       self,   "--version", NULL };
	g_autofree char *complaint = NULL;
	g_autoptr(GError) failure = NULL;
	int status;

	if (!self)
		return nrm_error_new("/proc is not mounted; mount it");
	if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
			  &complaint, &status, &failure))
		return nrm_error_new("%s", failure->message);
	if (status)
		return nrm_error_new("a trial run failed: %s",
				     g_strdelimit(g_strchomp(complaint), "\n", ' '));
	return NULL;
}

static bool examine_engine(const struct engine_ops *engine, uint32_t arch)
{
	static const struct sampling_options sampling;
	bool instructions = engine->capabilities & NRM_CAP_INSTRUCTIONS;
	const struct trace_options options = { .arch = arch,
					       .sampling = instructions ? NULL : &sampling };
	bool native = arch == program_native_arch();
	g_autofree char *what =
		native && instructions
			? g_strdup(engine->name)
			: g_strdup_printf("%s (%s)", engine->name,
					  instructions ? nrm_arch_name(arch) : "samples");
	g_autofree char *remark = engine->blind_spot && native
					  ? g_strconcat("does not see ", engine->blind_spot, NULL)
					  : g_strdup("");
	struct nrm_error *error = engine_check(engine, &options);

	if (!error && instructions && native)
		error = trace_ourselves(engine);
	return print_verdict(what, error, remark) && instructions && native;
}

/* Returns whether programs of this machine can be traced. */
static bool examine_engines(void)
{
	g_autoptr(GPtrArray) engines = engine_list();
	const struct trace_options options = { .arch = program_native_arch() };
	const struct engine_ops *chosen = NULL;
	struct nrm_error *error;
	bool works = false;

	puts("Engines:");
	for (unsigned int i = 0; i < engines->len; i++) {
		const struct engine_ops *engine = engines->pdata[i];

		if (!engine->wrap_command) {
			works |= examine_engine(engine, options.arch);
			continue;
		}
		for (uint32_t arch = NRM_ARCH_X86_64; arch <= NRM_ARCH_AARCH64; arch++)
			if (arch != options.arch || (engine->features & ENGINE_MACHINE))
				examine_engine(engine, arch);
	}
	error = engine_choose(NULL, &options, true, &chosen);
	if (!error)
		printf("  --engine auto takes %s\n", chosen->name);
	nrm_error_free(error);
	return works;
}

static struct nrm_error *try_counter(uint32_t type, uint64_t config, bool kernel, pid_t pid)
{
	struct perf_event_attr event = {
		.size = sizeof(event),
		.type = type,
		.config = config,
		.disabled = true,
		.exclude_kernel = !kernel,
		.exclude_hv = true,
	};
	int fd = syscall(SYS_perf_event_open, &event, pid, pid < 0 ? 0 : -1, -1,
			 PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0) {
		close(fd);
		return NULL;
	}
	if (errno == EACCES || errno == EPERM) {
		g_autofree char *remedy = perf_permission_remedy(pid < 0 ? 0 : kernel ? 1 : 2);

		return nrm_error_new("permission is refused; %s", remedy);
	}
	if (errno == ENOSYS)
		return nrm_error_new(
			"perf events are missing; use a kernel with CONFIG_PERF_EVENTS, "
			"or let the container call perf_event_open");
	if (type == PERF_TYPE_HARDWARE)
		return nrm_error_new(
			"this machine does not offer the counter; use the timer, or give "
			"the virtual machine a PMU");
	return nrm_error_os(errno, "perf_event_open fails");
}

static void examine_counters(void)
{
	static const struct {
		const char *name;
		uint32_t type;
		uint64_t config;
		bool kernel;
		pid_t pid;
	} counters[] = {
		{ "timer", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, false, 0 },
		{ "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, false, 0 },
		{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, false, 0 },
		{ "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, false, 0 },
		{ "cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, false, 0 },
		{ "branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, false, 0 },
		{ "in kernel code", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, true, 0 },
		{ "in all processes", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, false, -1 },
	};

	puts("Counters:");
	for (size_t i = 0; i < G_N_ELEMENTS(counters); i++)
		print_verdict(counters[i].name,
			      try_counter(counters[i].type, counters[i].config, counters[i].kernel,
					  counters[i].pid),
			      "");
}

static void examine_access(void)
{
	g_autofree char *directory = directory_path();
	g_autofree char *spool = directory_spool(directory);
	g_autofree char *state = g_strconcat(
		client_reaches(directory) ? "running in "
		: access(spool, F_OK)	  ? "not running; it would use "
					  : "not running; it_teardown saves the trace left in ",
		directory, NULL);
	const char *obstacle = process_yama_obstacle();

	puts("Access:");
	print_verdict("attach by pid", obstacle ? nrm_error_new("%s", obstacle) : NULL, "");
	print_verdict("collector", directory_prepare(directory), state);
}

/* An engine that cannot run here counts neither as tested nor as wrong. */
static void test_engine(struct self_test *test, const struct engine_ops *engine, bool with_kernel,
			unsigned int *tested, unsigned int *wrong)
{
	const struct trace_options options = { .arch = program_native_arch(),
					       .user_only = !with_kernel };
	g_autofree char *what = g_strconcat(engine->name, with_kernel ? " (kernel)" : "", NULL);
	struct nrm_error *error = engine_check(engine, &options);
	g_autofree char *summary = NULL;

	if (error) {
		printf("  %-18s not tested: %s\n", what, nrm_error_message(error));
		nrm_error_free(error);
		return;
	}
	error = self_test_run(test, engine->name, with_kernel, &summary);
	*wrong += !print_verdict(what, error, summary ?: "");
	++*tested;
}

/* The simplest engine goes first. Those that emulate do not depend on this processor. */
static struct nrm_error *test_engines(int *status)
{
	g_autoptr(GPtrArray) engines = engine_list();
	unsigned int tested = 0, wrong = 0;
	struct self_test *test;

	NRM_TRY(self_test_new(&test));
	puts("Self-test:");
	for (unsigned int i = engines->len; i--;) {
		const struct engine_ops *engine = engines->pdata[i];

		if (!(engine->capabilities & NRM_CAP_INSTRUCTIONS) || engine->wrap_command)
			continue;
		test_engine(test, engine, false, &tested, &wrong);
		if (engine->capabilities & NRM_CAP_KERNEL)
			test_engine(test, engine, true, &tested, &wrong);
	}
	self_test_free(test);
	*status = W_EXITCODE(tested && !wrong ? 0 : 1, 0);
	return NULL;
}

static bool wants_self_test;

static const struct option_spec doctor_options[] = {
	{ "self-test", NULL, "trace a known program with each engine, and compare the traces",
	  OPTION_FLAG, &wants_self_test, NULL },
	{ 0 },
};

static struct nrm_error *run_doctor(char **words G_GNUC_UNUSED, int *status)
{
	struct utsname system = { 0 };

	uname(&system);
	printf("pitrace " PITRACE_VERSION " on %s %s %s, as user %u\n", system.sysname,
	       system.release, system.machine, geteuid());
	if (wants_self_test)
		return test_engines(status);
	*status = W_EXITCODE(examine_engines() ? 0 : 1, 0);
	examine_counters();
	examine_access();
	return NULL;
}

static const struct command doctor_command = {
	.name = "doctor",
	.summary = "say which engines and counters work here, and what to do about the rest",
	.group = COMMANDS_OTHER,
	.options = { doctor_options },
	.run = run_doctor,
};
COMMAND_REGISTER(doctor_command);
