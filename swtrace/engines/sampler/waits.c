/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/waits.h"

/* In periods: a wait that should have been seen, and the most that may wait for a stack. */
#define LONG_WAIT 4
#define MOST_UNSEEN 100
#define USUAL_UNSEEN 4
#define RECENT_WAITS 2

static const struct stack no_stack = { NULL, NRM_STACK_MISSING };

static void emit(struct waits *waits, uint64_t time, uint64_t weight, enum nrm_sample_state state,
		 struct stack stack)
{
	struct sample sample = { time, 0, stack, state, waits->cpu };

	sample.weight = thinner_take(&waits->thinners[state], weight, waits->context->period);
	if (sample.weight)
		store_sample(waits->context->store, waits->task, &sample);
}

static void forget_wait(struct waits *waits)
{
	frame_unref(waits->context->frames, waits->stack.frame);
	waits->stack = no_stack;
	waits->since = waits->seen_at = 0;
}

void waits_begin(struct waits *waits, uint64_t time, uint32_t cpu, bool preempted)
{
	forget_wait(waits);
	waits->since = waits->counted_to = time;
	waits->cpu = cpu;
	waits->preempted = preempted;
}

bool waits_wants(const struct waits *waits, const struct record *look)
{
	return waits->since == look->wait.since && !waits->seen_at;
}

static void remember(struct waits *waits, struct stack *place, struct stack stack)
{
	frame_ref(stack.frame);
	frame_unref(waits->context->frames, place->frame);
	*place = stack;
}

void waits_seen(struct waits *waits, const struct record *look, struct stack stack)
{
	waits->seen_at = look->time;
	waits->look_interval = look->wait.interval;
	waits->state = look->wait.state;
	waits->stack = stack;
	if (!waits->preempted) {
		remember(waits, &waits->last_wait, stack);
		waits->waits_since_running++;
	}
}

/*
 * Preemption strikes where the thread spends its time, so its last sample is a fair stand-in,
 * unless it has done little but wait since.
 */
static struct stack preempted_stack(const struct waits *waits)
{
	if (waits->seen_at)
		return waits->stack;
	return waits->waits_since_running > RECENT_WAITS ? waits->last_wait : waits->last_running;
}

static void count_runnable(struct waits *waits, uint64_t time, uint64_t length, struct stack stack)
{

	waits->unplaced += length;
	if (!stack.frame)
		return;
	emit(waits, time, waits->unplaced, NRM_SAMPLE_RUNNABLE, stack);
	waits->unplaced = 0;
}

static void count_unseen(struct waits *waits, uint64_t time, uint64_t length)
{
	if (length > LONG_WAIT * waits->context->period) {
		emit(waits, time, length, NRM_SAMPLE_BLOCKED, no_stack);
		return;
	}
	waits->unseen += length;
	if (waits->unseen > MOST_UNSEEN * waits->context->period) {
		emit(waits, time, waits->unseen / 2, NRM_SAMPLE_BLOCKED, no_stack);
		waits->unseen -= waits->unseen / 2;
	}
}

/*
 * A wait shorter than the time between two looks is seen only now and then, in proportion to its
 * length. One that is seen therefore stands for that whole time, as far as unseen waits cover it.
 * When those pile up, looks succeed less often than that, and each stands for more.
 */
static void count_seen(struct waits *waits, uint64_t time, uint64_t length, uint64_t latency)
{
	uint64_t whole = time - waits->since;
	uint64_t claim = waits->look_interval - MIN(waits->look_interval, whole);
	double pressure = (double)waits->unseen / (USUAL_UNSEEN * waits->context->period);
	uint64_t borrowed = MIN(waits->unseen, (uint64_t)(claim * MAX(pressure, 1)));
	uint64_t queued = length ? (double)latency / length * (length + borrowed) : 0;

	waits->unseen -= borrowed;
	emit(waits, time - latency, length + borrowed - queued, waits->state, waits->stack);
	emit(waits, time, queued, NRM_SAMPLE_RUNNABLE, waits->stack);
}

static void count(struct waits *waits, uint64_t time, uint64_t latency)
{
	uint64_t length = time - MIN(time, waits->counted_to);

	latency = MIN(latency, length);
	waits->counted_to += length;
	if (waits->preempted) {
		count_runnable(waits, time, length, preempted_stack(waits));
	} else if (waits->seen_at) {
		count_seen(waits, time, length, latency);
	} else {
		count_unseen(waits, time - latency, length - latency);
		count_runnable(waits, time, latency, waits->last_wait);
	}
}

void waits_end(struct waits *waits, uint64_t time, uint64_t latency)
{
	if (waits->since)
		count(waits, time, latency);
	forget_wait(waits);
}

void waits_add_untold(struct waits *waits, struct untold untold)
{
	waits->unplaced += untold.queued;
	waits->unseen += untold.slept;
}

void waits_running(struct waits *waits, uint64_t time, struct stack stack)
{
	/* Its switch was lost, and with it the end of the wait. */
	forget_wait(waits);
	remember(waits, &waits->last_running, stack);
	waits->waits_since_running = 0;
	count_runnable(waits, time, 0, stack);
}

void waits_advance(struct waits *waits, uint64_t time, uint64_t slice)
{
	if (waits->since && time >= waits->counted_to + slice)
		count(waits, time, 0);
}

void waits_finish(struct waits *waits, uint64_t time)
{
	waits_end(waits, time, 0);
	emit(waits, time, waits->unseen, NRM_SAMPLE_BLOCKED, no_stack);
	emit(waits, time, waits->unplaced, NRM_SAMPLE_RUNNABLE, no_stack);
	frame_unref(waits->context->frames, waits->last_running.frame);
	frame_unref(waits->context->frames, waits->last_wait.frame);
}
