// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/debug/target.h"

static bool is_hit(const struct nrm_watch *watch, uint64_t address, uint64_t size, bool store)
{
	return (store ? watch->stores : watch->loads) &&
	       (address - watch->address < watch->size || watch->address - address < size);
}

static bool find_watch(const struct target *target, uint64_t address, uint64_t size, bool store,
		       struct stop *ret)
{
	for (size_t i = 0; i < target->watches->len; i++) {
		const struct nrm_watch *watch =
			&g_array_index(target->watches, struct nrm_watch, i);

		if (is_hit(watch, address, size, store)) {
			*ret = (struct stop){ STOP_WATCH, *watch };
			return true;
		}
	}
	return false;
}

static void move(struct target *target, struct nrm_moment to)
{
	target->told_signal &= to.task == target->now.task && to.index == target->now.index;
	target->now = to;
}

/* The fatal signal stops it once, as it would a live program. */
static struct stop reach_edge(struct target *target, bool backward)
{
	move(target, backward ? target->scene->first : target->scene->last);
	if (backward || !target->scene->ending.signal.kind || target->told_signal)
		return (struct stop){ .reason = backward ? STOP_BEGINNING : STOP_END };
	target->told_signal = true;
	return (struct stop){ .reason = STOP_SIGNAL };
}

/* A watchpoint stops it on the far side of the instruction, in the direction that it goes. */
struct stop target_continue(struct target *target, bool backward)
{
	const struct nrm_search search = {
		backward,
		(const uint64_t *)target->breakpoints->data,
		target->breakpoints->len,
		(const struct nrm_watch *)target->watches->data,
		target->watches->len,
	};
	struct stop stop = { .reason = STOP_BREAKPOINT };
	struct nrm_touch hit = { 0 };

	if (search.breakpoint_count || search.watch_count)
		hit = nrm_inspect_search(target->scene->inspector, target->now, &search);
	if (!hit.kind || !hit.after.index)
		return reach_edge(target, backward);
	if (hit.kind != NRM_TOUCH_EXECUTION)
		find_watch(target, hit.address, hit.size, hit.kind != NRM_TOUCH_LOAD, &stop);
	hit.after.index -= backward || hit.kind == NRM_TOUCH_EXECUTION;
	move(target, hit.after);
	return stop;
}

struct stop target_step(struct target *target, const struct nrm_task *task, bool backward)
{
	struct nrm_inspector *inspector = target->scene->inspector;
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct stop stop = { .reason = STOP_STEP };
	struct nrm_inspected at;
	struct nrm_moment from;

	nrm_moment_beside(inspector, target->now, task, &from);
	if (backward && !from.index)
		return (struct stop){ .reason = STOP_BEGINNING };
	if (!backward && from.index == task->instructions)
		return target_continue(target, false);
	/* The other threads stay where they were when the instruction ran. */
	struct nrm_moment to = nrm_moment_of(inspector, task, from.index - backward);

	if (nrm_inspect_instruction(inspector, task, to.index, &at)) {
		unsigned int count = nrm_insn_accesses_at(at.block, at.insn, at.values,
							  at.placement.shift, accesses);

		for (unsigned int i = 0; i < count; i++)
			find_watch(target, accesses[i].address, accesses[i].size, accesses[i].write,
				   &stop);
	}
	to.index += !backward;
	move(target, to);
	return stop;
}

const struct nrm_task *target_thread(struct target *target, uint64_t tid)
{
	for (size_t i = 0; i < target->scene->tasks->len; i++) {
		const struct nrm_task *task = target->scene->tasks->pdata[i];
		struct nrm_moment moment;

		if ((uint64_t)task->tid == tid &&
		    nrm_moment_beside(target->scene->inspector, target->now, task, &moment))
			return task;
	}
	return NULL;
}
