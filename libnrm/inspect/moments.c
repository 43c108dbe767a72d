// SPDX-License-Identifier: MIT
#include <nrm_replay.h>
#include <sys/wait.h>

#include "libnrm/inspect/inspector.h"

/* How far before a task's end a fault is looked for, which a handler then turned into its end. */
#define HANDLER_INSTRUCTIONS (20U << 20)

static bool note_time(void *context, const struct nrm_event *event)
{
	struct nrm_moment *moment = context;

	moment->time = event->time;
	return event->kind != NRM_EVENT_RUN;
}

struct nrm_moment nrm_moment_of(struct nrm_inspector *inspector, const struct nrm_task *task,
				uint64_t index)
{
	struct nrm_moment moment = { task, MIN(index, task->instructions), 0 };
	size_t count;
	const struct page *pages = nrm_pages_of(inspector, task, &count);

	if (count)
		moment.time = pages[count - 1].chunk->last_time;
	if (index < task->instructions)
		nrm_inspect_walk(inspector, task, index, index,
				 &(struct walker){ .event = note_time, .context = &moment });
	return moment;
}

static bool is_before(uint64_t time, const struct nrm_task *task, struct nrm_moment moment)
{
	return time != moment.time ? time < moment.time : task->id < moment.task->id;
}

bool nrm_moment_beside(struct nrm_inspector *inspector, struct nrm_moment moment,
		       const struct nrm_task *task, struct nrm_moment *ret)
{
	size_t count, events;
	struct page *pages = nrm_pages_of(inspector, task, &count), *page = pages;

	*ret = moment;
	if (task == moment.task)
		return true;
	while (page < pages + count && is_before(page->chunk->last_time, task, moment))
		page++;
	ret->task = task;
	ret->index = page < pages + count ? page->start : task->instructions;
	if (page == pages + count || !is_before(page->chunk->first_time, task, moment))
		return page != pages && page < pages + count;
	const struct nrm_event *event = nrm_events_of(nrm_page_load(inspector, page), &events);

	while (--events && is_before(event->time, task, moment))
		event++;
	ret->index = event->position;
	return true;
}

/* The instructions that the other tasks have run. */
static uint64_t count_others(struct nrm_inspector *inspector, struct nrm_moment moment)
{
	uint64_t count = 0;

	for (uint32_t id = 1; id <= inspector->info->tasks; id++) {
		struct nrm_moment other;

		nrm_moment_beside(inspector, moment, nrm_trace_task(inspector->trace, id), &other);
		count += id == moment.task->id ? 0 : other.index;
	}
	return count;
}

uint64_t nrm_moment_position(struct nrm_inspector *inspector, struct nrm_moment moment)
{
	return moment.index + count_others(inspector, moment);
}

bool nrm_moment_at(struct nrm_inspector *inspector, uint64_t position, struct nrm_moment *ret)
{
	const struct nrm_selection selection = { .skip = position, .count = 1, .no_threads = true };
	const struct nrm_event *event = NULL;
	struct nrm_cursor *cursor = NULL;
	struct nrm_error *error = nrm_cursor_open(inspector->trace, &selection, &cursor);

	while (!error && !(error = nrm_cursor_next(cursor, &event)) && event &&
	       event->kind != NRM_EVENT_RUN)
		;
	bool found = !error && event;

	if (found) {
		*ret = (struct nrm_moment){ event->task, 0, event->time };
		ret->index = position - count_others(inspector, *ret);
	}
	nrm_error_free(error);
	nrm_cursor_close(cursor);
	return found;
}

static bool keep_insn(void *context, uint64_t index, const struct nrm_inspected *insn)
{
	(void)index;
	*(struct nrm_inspected *)context = *insn;
	return false;
}

bool nrm_inspect_instruction(struct nrm_inspector *inspector, const struct nrm_task *task,
			     uint64_t index, struct nrm_inspected *ret)
{
	*ret = (struct nrm_inspected){ 0 };
	if (index < task->instructions)
		nrm_inspect_walk(inspector, task, index, index + 1,
				 &(struct walker){ .insn = keep_insn, .context = ret });
	return ret->block;
}

static void keep(struct nrm_event *to, const struct nrm_event *event)
{
	*to = *event;
	to->text = "";
}

static bool note_ending(void *context, const struct nrm_event *event)
{
	struct nrm_ending *ending = context;

	if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_EXIT)
		keep(&ending->exit, event);
	else if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL))
		keep(&ending->signal, event);
	else if (nrm_event_is_transition(event, NRM_TRANSITION_SYSCALL))
		keep(&ending->call, event);
	else if (event->kind == NRM_EVENT_RESULT)
		ending->call.kind = 0;
	return true;
}

static bool is_fault(const struct nrm_event *event)
{
	uint64_t number = event->signal.number;

	return (event->signal.code > 0 || event->signal.length) &&
	       (number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE);
}

/* A fault from which the handler returned was survived, unless it came again. */
static bool note_fault(void *context, const struct nrm_event *event)
{
	struct nrm_event *fault = context;

	if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL) && is_fault(event))
		keep(fault, event);
	else if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL_RETURN) &&
		 event->transition.address == fault->signal.address)
		fault->kind = 0;
	return true;
}

static bool note_user_code(void *context, uint64_t index, const struct nrm_inspected *insn)
{
	if (!(insn->block->flags & NRM_BLOCK_KERNEL))
		*(uint64_t *)context = index + 1;
	return true;
}

/* Where the kernel code before `index` began; `index` itself if no user code went before it. */
static uint64_t end_of_user_code(struct nrm_inspector *inspector, const struct nrm_task *task,
				 uint64_t index)
{
	uint64_t found = 0;

	for (uint64_t end = index, step = 1; end && !found; end -= MIN(end, step), step *= 2)
		nrm_inspect_walk(inspector, task, end - MIN(end, step), end,
				 &(struct walker){ .insn = note_user_code, .context = &found });
	return found ?: index;
}

struct nrm_ending nrm_inspect_ending(struct nrm_inspector *inspector, const struct nrm_task *task)
{
	struct nrm_ending ending = { .index = task->instructions };
	const struct walker walker = { .event = note_ending, .context = &ending };

	nrm_inspect_walk(inspector, task, ending.index, ending.index, &walker);
	int status = (int)ending.exit.change.value;

	if (!ending.exit.kind || !WIFSIGNALED(status)) {
		ending.signal.kind = 0;
		return ending;
	}
	ending.index = end_of_user_code(inspector, task, ending.index);
	nrm_inspect_walk(inspector, task, ending.index, task->instructions, &walker);
	if (ending.signal.signal.number != (uint64_t)WTERMSIG(status))
		ending.signal.kind = 0;
	if (!ending.signal.kind)
		return ending;
	ending.signal.position = ending.index;
	nrm_inspect_walk(inspector, task, ending.index - MIN(ending.index, HANDLER_INSTRUCTIONS),
			 task->instructions,
			 &(struct walker){ .event = note_fault, .context = &ending.fault });
	if (ending.fault.kind)
		ending.fault.position = end_of_user_code(inspector, task, ending.fault.position);
	return ending;
}
