/* SPDX-License-Identifier: MIT */
/* swtrace profile, and the classic commands that set sampling up in a collector. */
#include <errno.h>
#include <string.h>

#include "common/parse.h"
#include "swtrace/collector/client.h"
#include "swtrace/commands/command.h"
#include "swtrace/engines/sampler/events.h"
#include "swtrace/engines/sampler/sampler.h"
#include "swtrace/commands/session.h"

#define CLASSIC_PERIOD 10000000

static struct sampling_options sampling;
static struct session_plan plan;
static struct {
	bool rate, period, duration, max_size, stack_size, buffer_size;
} given;

static const struct option_spec profile_options[] = {
	{ "o", "FILE", "write the profile to FILE (swtrace.nrm2)", OPTION_TEXT, &plan.output,
	  NULL },
	{ "pid", "PID", "profile a running process; may be repeated", OPTION_TEXTS, &plan.pids,
	  NULL },
	{ "all", NULL, "profile the whole system", OPTION_FLAG, &plan.whole_system, NULL },
	{ "duration", "TIME", "stop sampling after TIME", OPTION_SECONDS, &plan.seconds,
	  &given.duration },
	{ "rate", "HZ", "take HZ samples a second (1000)", OPTION_COUNT, &sampling.rate,
	  &given.rate },
	{ "event", "NAME", "sample on this event, not the timer; see `swtrace event list`",
	  OPTION_TEXT, &sampling.event, NULL },
	{ "period", "N", "sample once in N events, not at a rate", OPTION_COUNT, &sampling.period,
	  &given.period },
	{ "thread-time", NULL, "also record where threads wait, and for how long", OPTION_FLAG,
	  &sampling.thread_time, NULL },
	{ "user-only", NULL, "leave out the kernel", OPTION_FLAG, &plan.options.user_only, NULL },
	{ "max-size", "BYTES", "thin the samples evenly to keep the file this small", OPTION_BYTES,
	  &sampling.max_size, &given.max_size },
	{ "stack-size", "BYTES", "copy this much stack with each sample", OPTION_BYTES,
	  &sampling.stack_size, &given.stack_size },
	{ "buffer-size", "BYTES", "buffer this much for each CPU", OPTION_BYTES,
	  &sampling.buffer_size, &given.buffer_size },
	{ "start-off", NULL, "wait for `swtrace on` or a call from the program", OPTION_FLAG,
	  &plan.start_off, NULL },
	{ "engine", "E", "take samples from: auto, driver, perf or ptrace", OPTION_TEXT,
	  &plan.engine, NULL },
	{ "quiet", NULL, "print no progress and no summary", OPTION_FLAG, &plan.quiet, NULL },
	{ 0 },
};

static struct nrm_error *refuse_zero(const char *what, bool is_zero)
{
	return is_zero ? nrm_error_coded(EINVAL, "%s cannot be 0; give a larger number", what)
		       : NULL;
}

static struct nrm_error *run_profile(char **words, int *status)
{
	NRM_TRY(refuse_zero("--rate", given.rate && !sampling.rate));
	NRM_TRY(refuse_zero("--period", given.period && !sampling.period));
	NRM_TRY(refuse_zero("--duration", given.duration && plan.seconds <= 0));
	NRM_TRY(refuse_zero("--max-size", given.max_size && !sampling.max_size));
	NRM_TRY(refuse_zero("--stack-size", given.stack_size && !sampling.stack_size));
	NRM_TRY(refuse_zero("--buffer-size", given.buffer_size && !sampling.buffer_size));
	if (given.rate && given.period)
		return nrm_error_coded(EINVAL, "--rate and --period both say how often to sample; "
					       "give one of them");
	sampling.whole_system = plan.whole_system;
	plan.options.sampling = &sampling;
	plan.command = words;
	NRM_TRY(sampler_check(&plan.options));
	return session_run(&plan, status);
}

static const struct command profile_command = {
	.name = "profile",
	.arguments = "(-- COMMAND... | --pid PID | --all)",
	.summary = "sample where a program, or the system, spends its time",
	.group = COMMANDS_ONE_STEP,
	.options = { profile_options },
	.order = OPTIONS_FIRST,
	.run = run_profile,
};
COMMAND_REGISTER(profile_command);

static struct nrm_error *run_setrate(char **words, int *status G_GNUC_UNUSED)
{
	if (g_strv_length(words) != 1)
		return nrm_error_coded(EINVAL,
				       "setrate takes one number; try `swtrace setrate 1000`");
	NRM_TRY(parse_count("the rate", words[0], &sampling.rate));
	NRM_TRY(refuse_zero("the rate", !sampling.rate));
	NRM_TRY(sampler_check(&(struct trace_options){ .sampling = &sampling }));
	return CLIENT_COMMAND(.operation = COLLECTOR_SET_RATE, .value = sampling.rate);
}

static const struct command setrate_command = {
	.name = "setrate",
	.arguments = "N",
	.summary = "take N samples a second after `enable tprof`",
	.group = COMMANDS_CLASSIC,
	.run = run_setrate,
};
COMMAND_REGISTER(setrate_command);

static const struct option_spec event_options[] = {
	{ "c", "N", "sample once in N events (10,000,000 of a hardware event)", OPTION_COUNT,
	  &sampling.period, &given.period },
	{ 0 },
};

static struct nrm_error *run_event(char **words, int *status G_GNUC_UNUSED)
{
	struct event event;

	if (g_strv_length(words) != 1)
		return nrm_error_coded(EINVAL, "event takes one name; see `swtrace event list`");
	if (!strcmp(words[0], "list")) {
		event_print_list(stdout);
		return NULL;
	}
	sampling.event = words[0];
	NRM_TRY(refuse_zero("-c", given.period && !sampling.period));
	NRM_TRY(event_find(sampling.event, &event));
	if (!given.period && event.class == EVENT_HARDWARE)
		sampling.period = CLASSIC_PERIOD;
	NRM_TRY(sampler_check(&(struct trace_options){ .sampling = &sampling }));
	return CLIENT_COMMAND(.operation = COLLECTOR_SET_EVENT, .text = sampling.event,
			      .value = sampling.period);
}

static const struct command event_command = {
	.name = "event",
	.arguments = "(NAME | list)",
	.summary = "sample on an event after `enable tprof`, or list the events",
	.group = COMMANDS_CLASSIC,
	.options = { event_options },
	.run = run_event,
};
COMMAND_REGISTER(event_command);
