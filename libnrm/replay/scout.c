// SPDX-License-Identifier: MIT
#include "libnrm/replay/scout.h"

#include "libnrm/replay/flow.h"
#include "libnrm/replay/parallel.h"

/* Bounds the memory of a piece in which little can be struck out. */
#define LONGEST_PIECE (1ULL << 25)
/* A return may pass over a few calls that never return, such as a call to the next instruction. */
#define OPEN_CALLS_SEARCHED 4
/* A switch of stacks ends within this many instructions, all of which matter. */
#define LONGEST_SWITCH 64

/* A segment that ran, or an event. */
struct note {
	struct pending exit; /* Its segment is NULL for an event. */
	struct log *log;
	uint64_t position;
	uint32_t order;
	uint32_t instructions; /* Of the thread in this piece, before it. */
	uint32_t event; /* An index. */
	bool quiet; /* Arriving at it changed nothing. */
};

struct open_call {
	uint64_t return_address, slot;
	size_t notes_size; /* Just after the note of the call. */
};

/* Of one thread in one piece. */
struct log {
	const struct nrm_task *task;
	struct nrm_bytes notes, open_calls;
	uint32_t instructions;
	uint32_t careful_until; /* Its instructions up to here may be part of a switch. */
	struct thread *thread;
	uint64_t instructions_before;
};

struct scout {
	struct flow flow;
	struct nrm_catalog logs; /* By task. */
	struct nrm_bytes events;
	uint32_t order;
};

struct piece {
	uint64_t start, end;
	size_t shard; /* From 1, when one starts here. */
};

struct scouting {
	struct nrm_replay *replay;
	const struct nrm_selection *selection;
	struct nrm_bytes pieces;
	struct stacks stacks;
	struct survey *survey;
};

static struct log *log_of(struct scout *scout, const struct nrm_task *task)
{
	uint32_t *id = INTERN(&scout->logs.ids, task->id);

	if (!*id) {
		struct log *log = NEW(struct log, 1);

		log->task = task;
		log->careful_until = LONGEST_SWITCH;
		*id = nrm_catalog_add(&scout->logs, log);
	}
	return nrm_catalog_item(&scout->logs, *id);
}

static struct note *last_note(const struct log *log)
{
	return (struct note *)(void *)(log->notes.data + log->notes.size) - 1;
}

/* Strikes out all since the call that this return ends. Returns the last note that is left. */
static inline struct note *close_call(struct log *log, struct note *last, uint64_t address)
{
	const struct open_call *calls = NRM_ITEMS(log->open_calls, struct open_call);
	const size_t count = NRM_ITEM_COUNT(log->open_calls, struct open_call);

	for (size_t i = count; i-- > 0 && count - i <= OPEN_CALLS_SEARCHED;) {
		if (calls[i].return_address == address && calls[i].slot == last->exit.slot) {
			log->open_calls.size = i * sizeof(*calls);
			log->notes.size = calls[i].notes_size;
			last = last_note(log);
			last->exit.transfer = TRANSFER_NEAR;
			break;
		}
	}
	return last;
}

/* `last` may be NULL. Returns the new last note. */
static inline struct note *note_segment(struct scout *scout, struct log *log, struct note *last,
					const struct pending next, uint64_t done)
{
	const struct segment *segment = next.segment;

	if (last && last->exit.transfer == TRANSFER_RETURN)
		last = close_call(log, last, segment->address + next.shift);

	const bool quiet = last && last->exit.transfer < TRANSFER_CALL &&
			   last->exit.segment->family == segment->family &&
			   !(last->exit.segment->traits | segment->traits) &&
			   log->instructions + done >= log->careful_until;

	if (quiet && last->quiet) {
		last->exit = next;
	} else {
		last = APPEND(&log->notes, struct note);
		*last = (struct note){ next,
				       log,
				       scout->flow.batch.position + done,
				       scout->order++,
				       log->instructions + done,
				       0,
				       quiet };
	}
	if (UNLIKELY(segment->traits & (SEGMENT_SETS_STACK | SEGMENT_SETS_JUMP))) {
		log->open_calls.size = 0;
		log->careful_until = log->instructions + done + segment->count + LONGEST_SWITCH;
	} else if (next.transfer == TRANSFER_CALL && !(segment->traits & SEGMENT_THUNK)) {
		*APPEND(&log->open_calls, struct open_call) =
			(struct open_call){ nrm_site_end(segment->last) + next.shift, next.slot,
					    log->notes.size };
	}
	return last;
}

static void note_blocks(struct scout *scout, struct log *log, const struct nrm_batch *batch)
{
	struct note *last = log->notes.size && last_note(log)->exit.segment ? last_note(log) : NULL;
	uint64_t done = 0;

	for (size_t i = 0; i < batch->block_count; i++) {
		const struct nrm_executed_block *block = &batch->blocks[i];
		const struct segment *segment = executed_code(block)->segments;

		for (uint32_t left = executed_code(block)->segment_count; left--; segment++) {
			last = note_segment(scout, log, last,
					    pending_of(segment, block->shift, block->values), done);
			done += segment->count;
		}
	}
	log->instructions += done;
}

static void note_event(struct scout *scout, struct log *log, const struct nrm_event *event)
{
	*APPEND(&log->notes, struct note) = (struct note){
		.log = log,
		.order = scout->order++,
		.instructions = log->instructions,
		.event = NRM_ITEM_COUNT(scout->events, struct nrm_event),
	};
	*APPEND(&scout->events, struct nrm_event) = *event;
	log->open_calls.size = 0;
}

static struct nrm_error *read_piece(void *context, void **state, size_t index)
{
	const struct scouting *scouting = context;
	const struct piece *piece = &NRM_ITEMS(scouting->pieces, struct piece)[index];
	const struct nrm_selection part =
		nrm_flow_part(scouting->selection, piece->start, piece->end, true);
	struct scout *scout = *state = *state ?: NEW(struct scout, 1);
	const struct nrm_batch *batch = &scout->flow.batch;
	struct log *log = NULL;

	scout->flow.replay = scouting->replay;
	if (piece->start == piece->end)
		return NULL;
	NRM_TRY(nrm_flow_select(&scout->flow, &part));
	for (;;) {
		NRM_TRY(nrm_flow_next(&scout->flow));
		if (!batch->event)
			return NULL;
		if (!batch->block_count && !nrm_stacks_heed(batch->event))
			continue;
		if (!log || log->task != batch->event->task)
			log = log_of(scout, batch->event->task);
		if (batch->block_count)
			note_blocks(scout, log, batch);
		else
			note_event(scout, log, batch->event);
	}
}

static int compare_notes(const void *left, const void *right)
{
	const struct note *a = *(const struct note *const *)left,
			  *b = *(const struct note *const *)right;

	return (a->order > b->order) - (a->order < b->order);
}

/* Threads hand each other stacks, so their notes must be replayed in the true order. */
static struct nrm_bytes sort_notes(const struct scout *scout, struct stacks *stacks)
{
	struct nrm_bytes notes = { 0 };
	struct log *log;

	for (uint32_t id = 1; (log = nrm_catalog_item(&scout->logs, id)); id++) {
		log->thread = nrm_stacks_thread(stacks, log->task);
		log->instructions_before = log->thread->instructions;
		for (size_t i = 0; i < NRM_ITEM_COUNT(log->notes, struct note); i++)
			*APPEND(&notes, struct note *) = &NRM_ITEMS(log->notes, struct note)[i];
	}
	if (notes.data && nrm_catalog_count(&scout->logs) > 1)
		qsort(notes.data, NRM_ITEM_COUNT(notes, void *), sizeof(void *), compare_notes);
	return notes;
}

static void replay_notes(void *context, void *state, size_t index)
{
	struct scouting *scouting = context;
	struct scout *scout = state;
	struct stacks *stacks = &scouting->stacks;
	const struct piece *piece = &NRM_ITEMS(scouting->pieces, struct piece)[index];
	struct log *log;

	stacks->position = piece->start;
	if (piece->shard == 1)
		nrm_stacks_begin_selection(stacks);
	if (piece->shard)
		nrm_stacks_copy(stacks, &scouting->survey->starts[piece->shard - 1]);

	struct nrm_bytes notes = sort_notes(scout, stacks);

	for (size_t i = 0; i < NRM_ITEM_COUNT(notes, void *); i++) {
		const struct note *note = NRM_ITEMS(notes, struct note *)[i];

		stacks->position = note->position;
		note->log->thread->instructions =
			note->log->instructions_before + note->instructions;
		if (note->exit.segment)
			stacks_step(stacks, note->log->thread, note->exit);
		else
			nrm_stacks_feed(stacks,
					&NRM_ITEMS(scout->events, struct nrm_event)[note->event]);
	}
	for (uint32_t id = 1; (log = nrm_catalog_item(&scout->logs, id)); id++) {
		log->thread->instructions = log->instructions_before + log->instructions;
		nrm_bytes_free(&log->notes);
		nrm_bytes_free(&log->open_calls);
		free(log);
	}
	nrm_bytes_free(&notes);
	nrm_bytes_free(&scout->events);
	nrm_catalog_free(&scout->logs);
	scout->logs = (struct nrm_catalog){ 0 };
	scout->order = 0;
}

static void free_scout(void *state)
{
	struct scout *scout = state;

	nrm_flow_clear(&scout->flow);
	free(scout);
}

static void add_pieces(struct scouting *scouting, uint64_t start, uint64_t end, size_t shard)
{
	/* A damaged index may claim any number of instructions. */
	const uint64_t length = MAX(LONGEST_PIECE, (end - start) >> 18);

	do {
		const uint64_t stop = start + MIN(length, end - start);

		*APPEND(&scouting->pieces, struct piece) = (struct piece){ start, stop, shard };
		start = stop;
		shard = 0;
	} while (start < end);
}

struct nrm_error *nrm_scout(struct nrm_replay *replay, const struct nrm_selection *selection,
			    const uint64_t *bounds, size_t count, struct survey *ret)
{
	struct scouting scouting = {
		.replay = replay,
		.selection = selection,
		.stacks = { .replay = replay, .found = &ret->found },
		.survey = ret,
	};

	*ret = (struct survey){ .starts = NEW(struct stacks, count), .count = count };
	if (bounds[0])
		add_pieces(&scouting, 0, bounds[0], 0);
	for (size_t i = 0; i < count; i++)
		add_pieces(&scouting, bounds[i], bounds[i + 1], i + 1);

	struct nrm_error *error = nrm_work_in_parallel(&(struct parallel_work){
		.context = &scouting,
		.count = NRM_ITEM_COUNT(scouting.pieces, struct piece),
		.work = read_piece,
		.hand_in = replay_notes,
		.free_state = free_scout,
	});

	nrm_stacks_clear(&scouting.stacks);
	nrm_bytes_free(&scouting.pieces);
	return error;
}

void nrm_survey_clear(struct survey *survey)
{
	for (size_t i = 0; i < survey->count; i++)
		nrm_stacks_clear(&survey->starts[i]);
	free(survey->starts);
	nrm_intern_free(&survey->found.ids);
	nrm_bytes_free(&survey->found.callers);
	*survey = (struct survey){ 0 };
}
