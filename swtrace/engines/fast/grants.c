/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/grants.h"

#include "swtrace/engines/fast/records.h"
#include "swtrace/engines/fast/residence.h"

/* Counting needs a translation of its own, which a short skip does not repay. */
#define LEAST_SHARE_TO_START (2 << 20)
#define LEAST_SHARE 1024
#define MOST_SHARE (64 << 20)

/* A short process touches little memory: the room doubles each time that this many have filled. */
#define LEAST_ROOM (128 << 10)
#define FILLS_TO_DOUBLE 4
/* What all of a process's threads fill at once, as far as each has the least room. */
#define ROOM_OF_PROCESS (64 << 20)

static int64_t next_share(const struct fast *fast)
{
	uint64_t left = recording_to_skip(fast->tracer->recording);
	uint64_t share = (left - MIN(left, fast->promised)) / (2 + 2 * fast->grants);

	return (int64_t)MIN(share, MOST_SHARE) - MAX_OVERRUN_INSNS;
}

static uint64_t most_progress(const struct visit *visit)
{
	return visit->room + (visit->buffer ? MAX_OVERRUN_BYTES : MAX_OVERRUN_INSNS);
}

static void send(struct visit *visit, uint64_t progress, bool last)
{
	struct thread *thread = visit->thread;
	struct records records = {
		.data = visit->buffer->local + visit->collected,
		.size = progress - visit->collected,
		.time = visit->since,
		.clock = visit->residence->fast->clock,
		.outer_frames = thread->function.outer_frames,
		.buffer = last ? g_steal_pointer(&visit->buffer) : NULL,
	};

	if (!visit->residence->abandoned)
		hot_learn(visit->residence->view, &visit->residence->hot, records.data,
			  records.size);
	if (records.size)
		visit->since = 0;
	if (records.size || last)
		records_send(thread->outlet, &records);
}

static void collect(struct visit *visit, uint64_t progress, bool last)
{
	if (progress < visit->collected || progress > most_progress(visit)) {
		outlet_gap(visit->thread->outlet, NRM_GAP_CORRUPT_BUFFER, "");
		progress = visit->collected;
	}
	if (visit->buffer)
		send(visit, progress, last);
	else if (progress > visit->collected)
		track_counted(outlet_track(visit->thread->outlet), progress - visit->collected);
	visit->collected = progress;
}

void grant_collect(struct visit *visit, uint64_t progress)
{
	collect(visit, progress, false);
}

static void give_up(struct visit *visit)
{
	struct fast *fast = visit->residence->fast;

	if (!visit->granted)
		return;
	visit->granted = false;
	fast->grants--;
	if (visit->flavour == FLAVOUR_COUNT)
		fast->promised -= visit->room + MAX_OVERRUN_INSNS;
}

void grant_end(struct visit *visit, uint64_t progress)
{
	collect(visit, progress, true);
	give_up(visit);
}

/* A thread that runs will soon ask for room. One in a system call may take long, and need not. */
static void recall(struct visit *visit)
{
	uint64_t status;

	__atomic_store_n(&visit->slots->room, 0, __ATOMIC_SEQ_CST);
	status = __atomic_load_n(&visit->slots->status, __ATOMIC_SEQ_CST);
	if (!(status & STATUS(CALLING)))
		return;
	grant_collect(visit, STATUS_PROGRESS(status));
	give_up(visit);
}

bool grants_choose_flavour(struct fast *fast)
{
	/* Under --regs the other way is slow. */
	bool is_cheap = fast->flavour == FLAVOUR_COUNT || fast->tracer->options->registers;
	bool should_count = next_share(fast) >= (is_cheap ? LEAST_SHARE : LEAST_SHARE_TO_START);

	if (should_count == (fast->flavour == FLAVOUR_COUNT))
		return true;
	for (const GList *link = fast->visits.head; link; link = link->next)
		if (((struct visit *)link->data)->granted)
			recall(link->data);
	if (fast->grants)
		return false;
	outlet_workers_wait(fast->tracer->workers);
	fast->flavour = next_share(fast) >= LEAST_SHARE ? FLAVOUR_COUNT : FLAVOUR_RECORD;
	return true;
}

static uint32_t buffer_room(const struct residence *residence)
{
	uint64_t earned = (uint64_t)LEAST_ROOM
			  << MIN(residence->filled_buffers / FILLS_TO_DOUBLE, 8);
	uint64_t fair = MAX(ROOM_OF_PROCESS / residence->visits.length, LEAST_ROOM);

	return MIN(MIN(earned, fair), residence->arena->buffer_bytes - MAX_OVERRUN_BYTES);
}

static bool take_buffer(struct visit *visit)
{
	struct residence *residence = visit->residence;

	visit->buffer = arena_take_buffer(residence->arena);
	if (!visit->buffer) {
		outlet_workers_wait(residence->fast->tracer->workers);
		visit->buffer = arena_take_buffer(residence->arena);
	}
	return visit->buffer;
}

bool grant_begin(struct visit *visit)
{
	struct residence *residence = visit->residence;
	struct fast *fast = residence->fast;
	struct slots *slots = visit->slots;
	bool records = fast->flavour == FLAVOUR_RECORD;

	if (records && !take_buffer(visit))
		return false;
	visit->flavour = fast->flavour;
	visit->room = records ? buffer_room(residence) : next_share(fast);
	visit->base = records ? visit->buffer->address - visit->seat->address : 0;
	visit->collected = 0;
	visit->since = nrm_now();
	visit->granted = true;
	fast->grants++;
	if (!records)
		fast->promised += visit->room + MAX_OVERRUN_INSNS;
	slots->status = visit->thread->scope == SCOPE_OUTSIDE ? STATUS(OUTSIDE) : 0;
	slots->base = visit->base;
	slots->room = visit->room;
	slots->records = records;
	slots->interval = residence_interval(residence, visit->flavour);
	slots->inside_table = residence->view->copy->origin + TABLE_OFFSET((int64_t)visit->flavour);
	if (fast->tracer->options->registers)
		slots->known_stack = 0;
	return true;
}
