// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/filter.h"

#include <string.h>

#include "common/parse.h"
#include "post/io/text.h"

struct profile_filter profile_filter_given;

#define GIVEN profile_filter_given

const struct option_spec profile_filter_options[] = {
	{ "pid", "PID|NAME", "only this process", OPTION_TEXT, &GIVEN.process, NULL },
	{ "thread", "TID|NAME", "only this thread", OPTION_TEXT, &GIVEN.thread, NULL },
	{ "on-cpu", "N", "only what ran on this CPU", OPTION_COUNT, &GIVEN.cpu, &GIVEN.has_cpu },
	{ "from", "SECONDS", "only from this long after the start", OPTION_SECONDS, &GIVEN.from,
	  NULL },
	{ "to", "SECONDS", "only until this long after the start", OPTION_SECONDS, &GIVEN.to,
	  NULL },
	{ "twin", "A B", "only samples A to B", OPTION_COUNT_PAIR, GIVEN.sample_range,
	  &GIVEN.has_sample_range },
	{ "state", "STATE", "only cpu, wait, runnable, lock, io, sleep, blocked or idle time",
	  OPTION_TEXT, &GIVEN.state, NULL },
	{ "focus", "SYM", "only this function and what it calls", OPTION_TEXT, &GIVEN.focus, NULL },
	{ "focus-module", "MODULE", "only this module and what it calls", OPTION_TEXT,
	  &GIVEN.focus_module, NULL },
	{ "charge", "MODULE", "charge this module to its callers; may be repeated", OPTION_TEXTS,
	  &GIVEN.charged_modules, NULL },
	{ "clip", "PCT", "hide rows under this share of the total", OPTION_NUMBER, &GIVEN.clip,
	  &GIVEN.has_clip },
	{ 0 },
};

struct task_view {
	bool judged;
	bool kept;
	bool has_cpu;
	uint64_t cpu;
};

static bool state_matches(const char *wanted, uint64_t state)
{
	if (!g_ascii_strcasecmp(wanted, "cpu"))
		return state == NRM_SAMPLE_RUNNING;
	if (!g_ascii_strcasecmp(wanted, "wait"))
		return state != NRM_SAMPLE_RUNNING && state != NRM_SAMPLE_IDLE;
	return !g_ascii_strcasecmp(wanted, nrm_sample_state_name(state));
}

static bool id_or_name_matches(const char *wanted, int32_t id, const char *name)
{
	uint64_t number = 0;
	struct nrm_error *no_number = wanted ? parse_count("", wanted, &number) : NULL;
	bool matches = !wanted || (!no_number && number == (uint64_t)id) || !strcmp(wanted, name);

	nrm_error_free(no_number);
	return matches;
}

static bool task_matches(const struct profile_filter *filter, const struct nrm_task *task)
{
	return id_or_name_matches(filter->process, task->pid, task->process_name) &&
	       id_or_name_matches(filter->thread, task->tid, task->thread_name);
}

/* "libc" means libc.so.6 too, and "kernel" the kernel with its modules. */
static bool module_matches(const char *wanted, const struct nrm_module *module)
{
	if (!module)
		return false;
	const char *name = path_file_name(module->path);
	size_t length = strlen(wanted);

	if (module->kind == NRM_MODULE_KERNEL || module->kind == NRM_MODULE_KERNEL_MODULE)
		if (!strcmp(wanted, "kernel"))
			return true;
	return !strcmp(wanted, module->path) ||
	       (!strncmp(wanted, name, length) && (!name[length] || name[length] == '.'));
}

static struct nrm_error *check_module(const struct replay *replay, const char *wanted)
{
	const struct nrm_module *module;

	for (uint32_t id = 1; (module = nrm_trace_module(replay->trace, id)); id++)
		if (module_matches(wanted, module))
			return NULL;
	return nrm_error_new("no module named '%s' ran in %s; -functions lists the modules", wanted,
			     replay->path);
}

static struct nrm_error *check_tasks(const struct profile_filter *filter,
				     const struct replay *replay)
{
	const struct nrm_task *task;

	if (!filter->process && !filter->thread)
		return NULL;
	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++)
		if (task_matches(filter, task))
			return NULL;
	return nrm_error_new("%s has no %s '%s'; -utilization lists its processes and threads",
			     replay->path, filter->thread ? "such thread as" : "process",
			     filter->thread ? filter->thread : filter->process);
}

static struct nrm_error *check_state(const char *wanted)
{
	for (uint64_t state = 0; state <= NRM_SAMPLE_IDLE; state++)
		if (!wanted || state_matches(wanted, state))
			return NULL;
	return nrm_error_new(
		"unknown state '%s'; use cpu, wait, runnable, lock, io, sleep, blocked or idle",
		wanted);
}

struct nrm_error *filter_check(const struct profile_filter *filter, const struct replay *replay)
{
	if (filter->to && filter->to < filter->from)
		return nrm_error_new("-to lies before -from; give the earlier time first");
	if (filter->has_sample_range && filter->sample_range[1] < filter->sample_range[0])
		return nrm_error_new("-twin ends before it starts; give the lower number first");
	if (filter->clip > 100)
		return nrm_error_new("-clip is a percentage; give one from 0 to 100");
	NRM_TRY(check_state(filter->state));
	if (filter->has_sample_range)
		NRM_TRY(replay_require(replay, NRM_CAP_SAMPLES, "twin"));
	if (filter->focus_module)
		NRM_TRY(check_module(replay, filter->focus_module));
	for (unsigned int i = 0; filter->charged_modules && i < filter->charged_modules->len; i++)
		NRM_TRY(check_module(replay, filter->charged_modules->pdata[i]));
	return check_tasks(filter, replay);
}

void event_filter_init(struct event_filter *events, const struct profile_filter *filter,
		       const struct replay *replay)
{
	*events = (struct event_filter){ .filter = filter, .start_time = replay->info->start_time };
	events->tasks = TABLE_NEW(struct task_view);
}

void event_filter_clear(struct event_filter *events)
{
	g_array_unref(events->tasks);
}

static bool keeps_sample(struct event_filter *events, const struct nrm_event *event)
{
	const struct profile_filter *filter = events->filter;
	uint64_t number = ++events->samples_seen;

	if (filter->has_sample_range &&
	    (number < filter->sample_range[0] || number > filter->sample_range[1]))
		return false;
	return (!filter->has_cpu || event->sample.cpu == filter->cpu) &&
	       (!filter->state || state_matches(filter->state, event->sample.state));
}

bool event_filter_keeps(struct event_filter *events, const struct nrm_event *event)
{
	const struct profile_filter *filter = events->filter;
	struct task_view *task = TABLE_AT(events->tasks, struct task_view, event->task->id);
	double seconds = (double)(event->time - events->start_time) / 1e9;

	if (!task->judged) {
		task->judged = true;
		task->kept = task_matches(filter, event->task);
	}
	if (event->kind == NRM_EVENT_TRANSITION &&
	    (event->transition.what == NRM_TRANSITION_CPU ||
	     event->transition.what == NRM_TRANSITION_SWITCH_IN)) {
		task->has_cpu = true;
		task->cpu = event->transition.number;
	}
	if (event->kind == NRM_EVENT_SAMPLE && !keeps_sample(events, event))
		return false;
	if (event->kind == NRM_EVENT_RUN &&
	    ((filter->has_cpu && (!task->has_cpu || task->cpu != filter->cpu)) ||
	     (filter->state && !state_matches(filter->state, NRM_SAMPLE_RUNNING))))
		return false;
	return task->kept && seconds >= filter->from && (!filter->to || seconds < filter->to);
}

bool filter_narrows(const struct profile_filter *filter)
{
	return filter->process || filter->thread || filter->has_cpu || filter->from > 0 ||
	       filter->to > 0 || filter->has_sample_range || filter->state || filter->focus ||
	       filter->focus_module || filter->charged_modules;
}

bool filter_focuses_on(const struct profile_filter *filter, const struct nrm_function *function)
{
	return (!filter->focus || function_is_named(function, filter->focus)) &&
	       (!filter->focus_module || module_matches(filter->focus_module, function->module));
}

bool filter_charges(const struct profile_filter *filter, const struct nrm_function *function)
{
	for (unsigned int i = 0; filter->charged_modules && i < filter->charged_modules->len; i++)
		if (module_matches(filter->charged_modules->pdata[i], function->module))
			return true;
	return false;
}
