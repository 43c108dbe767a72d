// SPDX-License-Identifier: MIT
#include "swtrace/commands/command.h"
#include "swtrace/commands/tracing.h"
#include "swtrace/commands/session.h"

static struct session_plan plan;
static struct vm_options vm;
static bool with_kernel;

static const struct option_spec run_options[] = {
	{ "o", "FILE", "the trace (swtrace.nrm2); %p is the pid, %r the MPI rank", OPTION_TEXT,
	  &plan.output, NULL },
	{ "output", "FILE", "the same as -o", OPTION_TEXT, &plan.output, NULL },
	{ "pid", "PID", "trace a running process; may be a list, or repeated", OPTION_TEXTS,
	  &plan.pids, NULL },
	{ "with-kernel", NULL,
	  "record kernel code too: with the driver, or else in a virtual machine", OPTION_FLAG,
	  &with_kernel, NULL },
	{ "start-off", NULL, "wait for ITrace_On_CurPID() or 'swtrace on'", OPTION_FLAG,
	  &plan.start_off, NULL },
	{ "duration", "S", "detach after S seconds", OPTION_SECONDS, &plan.seconds, NULL },
	{ "quiet", NULL, "no progress; a summary only if something is missing", OPTION_FLAG,
	  &plan.quiet, NULL },
	{ 0 },
};

static const struct option_spec vm_option_table[] = {
	{ "vm-kernel", "FILE", "the guest's kernel (vm; the default is in /boot)", OPTION_TEXT,
	  &vm.kernel, NULL },
	{ "vm-append", "TEXT", "more for that kernel's command line (vm)", OPTION_TEXT, &vm.append,
	  NULL },
	{ "vm-cpus", "N", "the guest's CPUs (vm; 1)", OPTION_COUNT, &vm.cpus, NULL },
	{ "vm-memory", "SIZE", "the guest's memory (vm; 2G)", OPTION_BYTES, &vm.memory_bytes,
	  NULL },
	{ "vm-share", "DIR", "let the guest write there too; may be repeated (vm)", OPTION_TEXTS,
	  &vm.shares, NULL },
	{ "vm-disk", "IMAGE[:DIR]", "mount a file system's image in the guest, on /mnt or DIR (vm)",
	  OPTION_TEXT, &vm.disk, NULL },
	{ "all", NULL, "record all that the guest runs while the command does (vm)", OPTION_FLAG,
	  &vm.whole_system, NULL },
	{ 0 },
};

static struct nrm_error *run_trace(char **words, int *status)
{
	NRM_TRY(tracing_options(&plan.engine, &plan.options));
	if (with_kernel && plan.options.user_only)
		return nrm_error_new("--user-only excludes --with-kernel; leave out one of them");
	plan.options.with_kernel = with_kernel;
	plan.options.vm = vm;
	plan.options.vm.start_off = plan.start_off;
	plan.command = words;
	return session_run(&plan, status);
}

static const struct command run_command = {
	.name = "run",
	.arguments = "(-- COMMAND... | --pid PID)",
	.summary = "record every instruction of a command or a running process",
	.group = COMMANDS_ONE_STEP,
	.options = { run_options, tracing_option_table, vm_option_table },
	.order = OPTIONS_FIRST,
	.run = run_trace,
};
COMMAND_REGISTER(run_command);
