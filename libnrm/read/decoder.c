// SPDX-License-Identifier: MIT
#include "libnrm/read/decoder.h"

#include <stdlib.h>

#include "libnrm/read/blocks.h"

#define MOST_AHEAD (NRM_MAX_WORKERS + 1)
/* Below this many blocks, undoing the predictor's few changes beats clearing all of it. */
#define SMALL_CHUNK_BLOCKS 16384

struct slot {
	struct nrm_decoded decoded;
	bool ready;
};

struct workspace {
	struct nrm_unpacker unpacker;
	struct nrm_predictor *predictor;
};

struct nrm_decoder {
	const struct nrm_source *source;
	const struct nrm_dictionary *dictionary;
	struct workspace own; /* For a plan that is not decoded ahead. */

	pthread_mutex_t lock;
	pthread_cond_t has_work;
	pthread_cond_t finished_one;
	const struct nrm_chunk *const *plan;
	size_t planned, started, taken;
	unsigned int working;
	bool ahead, skips_runs, closing;
	struct slot slots[MOST_AHEAD];
	struct nrm_workers workers;
};

void nrm_decoded_free(struct nrm_decoded *decoded)
{
	nrm_bytes_free(&decoded->events);
	nrm_bytes_free(&decoded->blocks);
	nrm_bytes_free(&decoded->values);
	nrm_bytes_free(&decoded->times);
	nrm_bytes_free(&decoded->run_values);
}

static const struct nrm_block_summary *summaries_of(const struct nrm_decoder *decoder)
{
	return NRM_ITEMS(decoder->dictionary->summaries, struct nrm_block_summary);
}

/* Moves *next_block past the run. */
static bool check_run(const struct nrm_decoder *decoder, struct nrm_decoded *decoded,
		      const struct nrm_event *event, size_t *next_block)
{
	const struct nrm_block_summary *summaries = summaries_of(decoder);
	const uint32_t *blocks = NRM_ITEMS(decoded->blocks, uint32_t) + *next_block;
	uint64_t instructions = 0;
	uint32_t values = 0;

	if (event->run.block_count - 1 >= NRM_ITEM_COUNT(decoded->blocks, uint32_t) - *next_block)
		return false;
	for (size_t i = 0; i < event->run.block_count; i++) {
		instructions += summaries[blocks[i]].insns;
		values += NRM_TOKEN_VALUES(summaries[blocks[i]].token);
	}
	*next_block += event->run.block_count;
	if (nrm_bytes_reserve(&decoded->run_values, sizeof(values))) {
		memcpy(decoded->run_values.data + decoded->run_values.size, &values,
		       sizeof(values));
		decoded->run_values.size += sizeof(values);
	}
	return instructions == event->run.instructions;
}

bool nrm_event_in_range(const struct nrm_info *info, const struct nrm_event *event)
{
	switch (event->kind) {
	case NRM_EVENT_SAMPLE:
		return event->sample.frame <= info->frames;
	case NRM_EVENT_REGISTER:
		return event->reg.size <= sizeof(event->reg.value);
	case NRM_EVENT_TRANSITION:
		return event->transition.what != NRM_TRANSITION_SIGNAL ||
		       (event->signal.mapping <= info->mappings &&
			event->signal.length <= NRM_MAX_INSN_BYTES);
	case NRM_EVENT_OUTER_FRAME:
		return event->outer.mapping <= info->mappings;
	default:
		return true;
	}
}

static bool check_events(const struct nrm_decoder *decoder, struct nrm_decoded *decoded)
{
	struct nrm_event_input in = nrm_events_over(&decoded->events, &decoded->times);
	struct nrm_event event = { .time = decoded->chunk->first_time };
	uint64_t instructions = 0;
	size_t next_block = 0;

	decoded->run_values.size = 0;
	do {
		nrm_event_load(&in, &event);
		if (event.kind == NRM_EVENT_RUN) {
			if (!decoder->skips_runs &&
			    !check_run(decoder, decoded, &event, &next_block))
				return false;
			instructions += event.run.instructions;
		}
		if (!nrm_event_in_range(&decoder->dictionary->info, &event))
			return false;
	} while (nrm_input_more(&in.events));
	return !in.events.failed && event.time == decoded->chunk->last_time &&
	       instructions == decoded->chunk->instructions &&
	       next_block == NRM_ITEM_COUNT(decoded->blocks, uint32_t);
}

static void undo_predictions(const struct nrm_decoder *decoder, struct nrm_predictor *predictor,
			     const uint32_t *blocks, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct nrm_block_summary summary = summaries_of(decoder)[blocks[i]];
		uint32_t line = summary.line;

		predictor->successors[nrm_successor_slot(i ? blocks[i - 1] : 0,
							 blocks[i] % NRM_FLOW_MISS)] = 0;
		for (uint32_t at = 0; at < NRM_TOKEN_VALUES(summary.token); at += NRM_LINE_VALUES) {
			memset(predictor->history[line], 0, sizeof(predictor->history[line]));
			line = (line + NRM_LINE_STEP) % NRM_HISTORY_LINES;
		}
	}
}

static void *resize(struct nrm_bytes *bytes, size_t size)
{
	/* Growing in place would copy what is of no use. */
	if (bytes->capacity < size)
		nrm_bytes_free(bytes);
	bytes->size = 0;
	void *data = nrm_bytes_reserve(bytes, size);

	bytes->size = data ? size : 0;
	return data;
}

/* So that no later look-up of a block that ran can fail. */
static bool expand_blocks(const struct nrm_dictionary *dictionary, const struct nrm_bytes *ids)
{
	for (size_t at = 0; at < ids->size; at += sizeof(uint32_t))
		if (!nrm_blocks_get(dictionary, nrm_load32(ids->data + at)))
			return false;
	return true;
}

static enum nrm_chunk_state decode(const struct nrm_decoder *decoder, struct workspace *space,
				   struct nrm_decoded *decoded)
{
	space->unpacker.unwanted =
		decoder->skips_runs ? ~(1U << NRM_SECTION_MAIN | 1U << NRM_SECTION_TIMES) : 0;
	enum nrm_chunk_state state =
		nrm_source_unpack(decoder->source, decoded->chunk, &space->unpacker);
	struct nrm_bytes *sections = space->unpacker.sections;
	size_t block_count = sections[NRM_SECTION_FLOW].size;
	size_t value_count = sections[NRM_SECTION_SIZES].size;

	if (!nrm_chunk_is_usable(state))
		return state;
	if (block_count > NRM_MAX_CHUNK_BLOCKS || value_count > NRM_MAX_CHUNK_VALUES)
		return NRM_CHUNK_DAMAGED;
	uint32_t *blocks = resize(&decoded->blocks, block_count * sizeof(*blocks));
	uint64_t *values =
		resize(&decoded->values, (value_count + NRM_LINE_VALUES) * sizeof(*values));

	if (!space->predictor)
		space->predictor = nrm_predictor_new();
	if (!blocks || !values || !space->predictor)
		return NRM_CHUNK_NO_MEMORY;
	const struct nrm_codebook book = { summaries_of(decoder),
					   decoder->dictionary->info.blocks + 1,
					   decoder->dictionary->info.version >= 2,
					   nrm_vector_restorer() ?: nrm_restore_portable };
	bool sound = nrm_decode_records(&book, space->predictor, sections, blocks, values);

	if (sound && block_count < SMALL_CHUNK_BLOCKS)
		undo_predictions(decoder, space->predictor, blocks, block_count);
	else
		memset(space->predictor, 0, sizeof(*space->predictor));

	nrm_bytes_swap(&decoded->events, &sections[NRM_SECTION_MAIN]);
	nrm_bytes_swap(&decoded->times, &sections[NRM_SECTION_TIMES]);
	sound = sound && check_events(decoder, decoded) &&
		expand_blocks(decoder->dictionary, &sections[NRM_SECTION_MISSES]);
	if (decoded->run_values.failed || decoder->dictionary->arena.failed)
		return NRM_CHUNK_NO_MEMORY;
	return sound ? state : NRM_CHUNK_DAMAGED;
}

static struct slot *slot_of(struct nrm_decoder *decoder, size_t number)
{
	return &decoder->slots[number % (decoder->workers.count + 1)];
}

static void workspace_free(struct workspace *space)
{
	nrm_unpacker_free(&space->unpacker);
	nrm_predictor_free(space->predictor);
}

static void *work(void *argument)
{
	struct nrm_decoder *decoder = argument;
	struct workspace space = { 0 };

	pthread_mutex_lock(&decoder->lock);
	while (!decoder->closing) {
		if (!decoder->ahead || decoder->started == decoder->planned ||
		    decoder->started - decoder->taken > decoder->workers.count) {
			pthread_cond_wait(&decoder->has_work, &decoder->lock);
			continue;
		}
		struct slot *slot = slot_of(decoder, decoder->started);

		slot->decoded.chunk = decoder->plan[decoder->started++];
		decoder->working++;
		pthread_mutex_unlock(&decoder->lock);
		slot->decoded.state = decode(decoder, &space, &slot->decoded);
		pthread_mutex_lock(&decoder->lock);
		slot->ready = true;
		decoder->working--;
		pthread_cond_signal(&decoder->finished_one);
	}
	pthread_mutex_unlock(&decoder->lock);
	workspace_free(&space);
	return NULL;
}

struct nrm_decoder *nrm_decoder_new(const struct nrm_source *source,
				    const struct nrm_dictionary *dictionary)
{
	struct nrm_decoder *decoder = calloc(1, sizeof(*decoder));

	if (!decoder)
		return NULL;
	decoder->source = source;
	decoder->dictionary = dictionary;
	pthread_mutex_init(&decoder->lock, NULL);
	pthread_cond_init(&decoder->has_work, NULL);
	pthread_cond_init(&decoder->finished_one, NULL);
	return decoder;
}

void nrm_decoder_free(struct nrm_decoder *decoder)
{
	if (!decoder)
		return;
	pthread_mutex_lock(&decoder->lock);
	decoder->closing = true;
	pthread_cond_broadcast(&decoder->has_work);
	pthread_mutex_unlock(&decoder->lock);
	nrm_workers_join(&decoder->workers);
	for (unsigned int i = 0; i < MOST_AHEAD; i++)
		nrm_decoded_free(&decoder->slots[i].decoded);
	workspace_free(&decoder->own);
	free(decoder);
}

void nrm_decoder_plan(struct nrm_decoder *decoder, const struct nrm_chunk *const *chunks,
		      size_t count, bool ahead)
{
	NRM_LOCKED(&decoder->lock);

	decoder->planned = decoder->started;
	while (decoder->working)
		pthread_cond_wait(&decoder->finished_one, &decoder->lock);
	for (unsigned int i = 0; i < MOST_AHEAD; i++)
		decoder->slots[i].ready = false;
	/* One chunk is not worth a thread, and a plan can be followed without any. */
	if (ahead && count > 1 && !decoder->workers.count)
		nrm_workers_start(&decoder->workers, work, decoder);
	decoder->ahead = ahead && count > 1 && decoder->workers.count;
	decoder->plan = chunks;
	decoder->planned = count;
	decoder->started = decoder->taken = 0;
	pthread_cond_broadcast(&decoder->has_work);
}

void nrm_decoder_skip_runs(struct nrm_decoder *decoder, bool skips)
{
	NRM_LOCKED(&decoder->lock);

	decoder->skips_runs = skips;
}

/* Keeps a small chunk from holding on to the buffers of a large one. */
static void trim(struct nrm_bytes *bytes)
{
	uint8_t *data = bytes->capacity / 4 > bytes->size + 4096 ? malloc(bytes->size + 1) : NULL;

	if (!data)
		return;
	memcpy(data, bytes->data, bytes->size);
	free(bytes->data);
	bytes->data = data;
	bytes->capacity = bytes->size + 1;
}

static void take_from_workers(struct nrm_decoder *decoder, struct nrm_decoded *decoded)
{
	NRM_LOCKED(&decoder->lock);
	struct slot *slot = slot_of(decoder, decoder->taken);
	struct nrm_decoded spare = *decoded;

	while (!slot->ready)
		pthread_cond_wait(&decoder->finished_one, &decoder->lock);
	*decoded = slot->decoded;
	*slot = (struct slot){ .decoded = spare };
	decoder->taken++;
	pthread_cond_signal(&decoder->has_work);
}

void nrm_decoder_take(struct nrm_decoder *decoder, struct nrm_decoded *decoded)
{
	if (decoder->ahead) {
		take_from_workers(decoder, decoded);
	} else {
		decoded->chunk = decoder->plan[decoder->taken++];
		decoded->state = decode(decoder, &decoder->own, decoded);
	}
	trim(&decoded->events);
	trim(&decoded->times);
	trim(&decoded->blocks);
	trim(&decoded->values);
}
