// SPDX-License-Identifier: GPL-3.0-or-later
/* -perfetto: calls over time, in the JSON trace event format that Perfetto opens. */
#include <inttypes.h>
#include <math.h>

#include "post/io/json.h"
#include "post/profile/table.h"

/* Of all instructions: Perfetto slows down past a few million slices. */
#define DEFAULT_CLIP 0.001
/* A pause this many times a sample's weight ends the thread's slices. */
#define PAUSE_FACTOR 2

struct open_slice {
	uint32_t node;
	uint64_t start;
};

struct slice {
	uint32_t function; /* 0 for one that is not shown. */
	uint64_t start, end;
};

struct thread {
	GArray *open; /* struct open_slice, outermost first */
	GArray *held; /* struct slice: ended, and waiting for a caller with the same start */
	uint64_t time; /* At which it started, or its last sample ended. */
	uint64_t instructions; /* Those that the filter keeps. */
	uint64_t before; /* The instructions of its thread's earlier tasks, up to an exec. */
	bool named;
};

/* A thread has a new task after an exec, and its marks may have one of their own. */
struct clock {
	int64_t tid;
	uint64_t instructions;
};

struct export
{
	struct output *out;
	struct profile *profile;
	GArray *threads;
	bool started;

	/* For instruction traces. */
	struct event_filter filter;
	struct tally clocks;
	uint64_t least, short_calls;
};

/* Perfetto truncates to nanoseconds, and would lose one where the quotient was rounded down. */
static double microseconds(uint64_t nanoseconds)
{
	double nearest = (double)nanoseconds / 1e3;

	return (uint64_t)(nearest * 1e3) < nanoseconds ? nearest + 1e-4 : nearest;
}

/* Takes `extra`, an object with the members that depend on the phase. */
static void put_event(struct export *export, const struct nrm_task *task, const char *phase,
		      const char *name, uint64_t nanoseconds, json_t *extra)
{
	json_auto_t *event =
		json_pack("{s:s,s:o,s:i,s:i,s:f}", "ph", phase, "name", json_text(name), "pid",
			  task->pid, "tid", task->tid, "ts", microseconds(nanoseconds));

	json_object_update_new(event, extra);
	g_autofree char *line = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(15));

	output_printf(export->out, "%s\n%s", export->started ? "," : "", line);
	export->started = true;
}

static void put_slice(struct export *export, const struct nrm_task *task, const struct slice *slice)
{
	if (!slice->function)
		return;
	const struct nrm_function *named =
		replay_function(export->profile->replay, slice->function);
	uint64_t before = TABLE_AT(export->threads, struct thread, task->id)->before;

	put_event(export, task, "X", named->bare_name, before + slice->start,
		  json_pack("{s:f,s:o}", "dur", microseconds(slice->end - slice->start), "cat",
			    json_text(named->module_name)));
}

static void put_names(struct export *export, const struct nrm_task *task)
{
	put_event(export, task, "M", "process_name", 0,
		  json_pack("{s:{s:o}}", "args", "name", json_text(task->process_name)));
	put_event(export, task, "M", "thread_name", 0,
		  json_pack("{s:{s:o}}", "args", "name", json_text(task->thread_name)));
}

static void put_annotation(struct export *export, const struct nrm_event *event, uint64_t time)
{
	if (event->kind == NRM_EVENT_MARK)
		put_event(export, event->task, "i", event->text, time,
			  json_pack("{s:s}", "s", "p"));
	if (event->kind == NRM_EVENT_COUNTER && isfinite(event->counter.value))
		put_event(export, event->task, "C", event->text, time,
			  json_pack("{s:{s:f}}", "args", "value", event->counter.value));
}

static struct thread *thread_of(struct export *export, const struct nrm_task *task)
{
	struct thread *thread = TABLE_AT(export->threads, struct thread, task->id);

	if (!thread->open) {
		thread->open = TABLE_NEW(struct open_slice);
		thread->held = TABLE_NEW(struct slice);
	}
	return thread;
}

static struct thread *shown_thread(struct export *export, const struct nrm_task *task)
{
	struct thread *thread = thread_of(export, task);

	if (!thread->named)
		put_names(export, task);
	thread->named = true;
	return thread;
}

static void open_slice(struct thread *thread, uint32_t node, uint64_t start)
{
	g_array_append_vals(thread->open, &(struct open_slice){ node, start }, 1);
}

static const struct open_slice *innermost(const struct thread *thread)
{
	const GArray *open = thread->open;

	return open->len ? &g_array_index(open, struct open_slice, open->len - 1) : NULL;
}

/* Perfetto nests slices that start together in the file's order, so callers must come first. */
static void close_slice(struct export *export, const struct nrm_task *task, uint32_t function,
			uint64_t end)
{
	struct thread *thread = thread_of(export, task);
	const struct slice ended = { function, innermost(thread)->start, end };
	GArray *held = thread->held;

	g_array_set_size(thread->open, thread->open->len - 1);
	if (innermost(thread) && innermost(thread)->start == ended.start) {
		g_array_append_vals(held, &ended, 1);
		return;
	}
	put_slice(export, task, &ended);
	for (; held->len; g_array_set_size(held, held->len - 1)) {
		const struct slice *slice = &g_array_index(held, struct slice, held->len - 1);

		if (slice->start != ended.start)
			break;
		put_slice(export, task, slice);
	}
}

static void close_slices(struct export *export, const struct nrm_task *task, unsigned int kept)
{
	const struct thread *thread = thread_of(export, task);

	while (thread->open->len > kept)
		close_slice(export, task,
			    tree_node(&export->profile->tree, innermost(thread)->node)->function,
			    thread->time);
}

/* Neighbouring samples that share a caller extend its slice. */
static void add_sample(void *context, const struct nrm_event *event, uint32_t node)
{
	struct export *export = context;
	const struct profile *profile = export->profile;
	uint64_t end = event->time - profile->replay->info->start_time;
	uint32_t path[NRM_MAX_STACK_DEPTH];
	unsigned int depth = 0, shared = 0;

	put_annotation(export, event, end);
	if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_START &&
	    event->time > profile->replay->info->start_time)
		thread_of(export, event->task)->time = end;
	if (event->kind != NRM_EVENT_SAMPLE)
		return;
	struct thread *thread = shown_thread(export, event->task);
	uint64_t span =
		profile->unit == PROFILE_NANOSECONDS ? event->sample.weight : end - thread->time;

	for (; node; node = tree_node(&profile->tree, node)->parent)
		path[depth++] = node;
	if (end - thread->time > PAUSE_FACTOR * span) {
		close_slices(export, event->task, 0);
		thread->time = end - span;
	}
	while (shared < MIN(depth, thread->open->len) &&
	       g_array_index(thread->open, struct open_slice, shared).node ==
		       path[depth - 1 - shared])
		shared++;
	close_slices(export, event->task, shared);
	for (; shared < depth; shared++)
		open_slice(thread, path[depth - 1 - shared], thread->time);
	thread->time = end;
}

static void close_call(struct export *export, const struct nrm_task *task, uint64_t end)
{
	const struct thread *thread = thread_of(export, task);
	const struct nrm_function *function =
		nrm_replay_node(export->profile->replay->core, innermost(thread)->node)->function;
	const bool shown = end > innermost(thread)->start &&
			   !filter_charges(export->profile->filter, function);
	const bool too_short = end - innermost(thread)->start < export->least;

	export->short_calls += shown && too_short && !(function->flags & NRM_FUNCTION_INLINED);
	close_slice(export, task, shown && !too_short ? function->id : 0, end);
}

/* Makes a node the innermost open slice. Inlined calls have no edges, so they open and close here.
 */
static void move_to(struct export *export, const struct nrm_task *task, uint32_t id)
{
	struct thread *thread = thread_of(export, task);

	if (id == (thread->open->len ? innermost(thread)->node : 0))
		return;

	const struct nrm_call_node *node = nrm_replay_node(export->profile->replay->core, id);

	if (node->depth > thread->open->len ||
	    (id && g_array_index(thread->open, struct open_slice, node->depth - 1).node != id)) {
		move_to(export, task, node->parent);
		open_slice(thread, id, thread->instructions);
	}
	while (thread->open->len > node->depth)
		close_call(export, task, thread->instructions);
}

static void add_edge(struct export *export, const struct nrm_call_edge *edge)
{
	move_to(export, edge->task, edge->node);
	if (edge->flags & NRM_EDGE_LEAVE)
		close_call(export, edge->task, thread_of(export, edge->task)->instructions);
}

static void feed_calls(void *context, const struct nrm_batch *batch)
{
	struct export *export = context;
	const struct nrm_event *event = batch->event;
	const bool kept = event && event_filter_keeps(&export->filter, event);
	struct thread *thread = NULL;
	size_t edge = 0;

	if (kept) {
		struct clock *clock =
			TALLY_AT(&export->clocks, struct clock, .tid = event->task->tid);

		put_annotation(export, event, clock->instructions);
		if (batch->block_count &&
		    !(thread = shown_thread(export, event->task))->instructions)
			thread->before = clock->instructions;
		clock->instructions += batch->instructions;
	}
	for (size_t span = 0; span <= batch->span_count; span++) {
		for (; edge < batch->edge_count && batch->edges[edge].span == span; edge++)
			add_edge(export, &batch->edges[edge]);
		if (thread && span < batch->span_count) {
			move_to(export, event->task, batch->spans[span].node);
			thread_of(export, event->task)->instructions += batch->spans[span].count;
		}
	}
}

static struct nrm_error *export_calls(struct export *export)
{
	struct replay *replay = export->profile->replay;
	const struct profile_filter *filter = export->profile->filter;

	if (filter->focus || filter->focus_module)
		return nrm_error_new(
			"-perfetto cannot focus an instruction trace; record with --function instead");
	NRM_TRY(replay_select_stacks(replay, replay_selection(replay)));
	export->least = profile_least(export->profile, DEFAULT_CLIP);
	export->clocks = TALLY_NEW(struct clock, instructions);
	event_filter_init(&export->filter, filter, replay);
	struct nrm_error *error = replay_each(replay, feed_calls, export);

	event_filter_clear(&export->filter);
	tally_clear(&export->clocks);
	notice("a nanosecond on the time axis is one instruction of the thread");
	if (export->short_calls)
		notice("%" PRIu64 " calls of under %" PRIu64
		       " instructions are left out; -clip 0 keeps all",
		       export->short_calls, export->least);
	return error;
}

static struct nrm_error *print_perfetto(struct report_job *job, struct profile *profile)
{
	g_autoptr(GArray) threads = TABLE_NEW(struct thread);
	struct export export = { .out = job->out, .profile = profile, .threads = threads };

	output_text(job->out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
	struct nrm_error *error = profile->unit == PROFILE_INSTRUCTIONS
					  ? export_calls(&export)
					  : profile_each_event(profile, add_sample, &export);

	for (uint32_t id = 1; id < threads->len; id++) {
		const struct thread *thread = TABLE_AT(threads, struct thread, id);

		if (!thread->open)
			continue;
		close_slices(&export, nrm_trace_task(job->replay->trace, id), 0);
		g_array_unref(thread->open);
		g_array_unref(thread->held);
	}
	output_text(job->out, "\n]}\n");
	return error;
}

PROFILE_REPORT(perfetto_report, print_perfetto, PROFILE_INLINED, .name = "perfetto",
	       .help = "calls over time, for Perfetto", .default_output = "output.perfetto.json");
