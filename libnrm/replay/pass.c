// SPDX-License-Identifier: MIT
#include "libnrm/replay/flow.h"
#include "libnrm/replay/parallel.h"
#include "libnrm/replay/scout.h"
#include "libnrm/replay/walk.h"

/* Each shard decodes some chunks a second time, and has its results merged. */
#define USUAL_SHARD_SIZE (1ULL << 24)
#define MOST_SHARDS 256
/* A shard is at least this many times as long as its warm-up. */
#define WARM_UP_FACTOR 16

/* Analyses that read the same batches. */
struct lane {
	struct nrm_bytes analyses; /* Of const struct nrm_analysis *. */
	bool with_stacks;
	uint64_t warm_up;
};

struct pass {
	struct nrm_replay *replay;
	const struct nrm_selection *selection;
	/* Where there are several shards, the unsharded analyses run beside them, as a first piece.
	 */
	struct lane sharded, whole;
	size_t shard_count;
	uint64_t bounds[MOST_SHARDS + 1];
	struct survey survey;
};

struct worker {
	struct nrm_walk *walk;
	const struct lane *lane;
	struct nrm_bytes shards; /* One for each analysis of the lane. */
};

static const struct nrm_analysis *analysis_at(const struct lane *lane, size_t index)
{
	return index < NRM_ITEM_COUNT(lane->analyses, void *)
		       ? NRM_ITEMS(lane->analyses, const struct nrm_analysis *)[index]
		       : NULL;
}

/* Batches before `start` only warm up. */
static struct nrm_error *feed(const struct worker *worker, uint64_t start)
{
	const struct nrm_analysis *analysis;

	for (;;) {
		const struct nrm_batch *read;

		NRM_TRY(nrm_walk_next(worker->walk, &read));
		if (!read)
			return NULL;

		struct nrm_batch batch = *read;

		batch.warming = start;
		for (size_t i = 0; (analysis = analysis_at(worker->lane, i)); i++)
			if (!start ||
			    (analysis->warm_up && batch.position + analysis->warm_up >= start))
				analysis->batch(NRM_ITEMS(worker->shards, void *)[i], &batch);
	}
}

static struct nrm_error *read_shard(void *context, void **state, size_t piece)
{
	const struct pass *pass = context;
	const bool has_whole = pass->whole.analyses.size, whole = has_whole && !piece;
	const size_t shard = whole ? 0 : piece - has_whole;
	const uint64_t start = pass->bounds[shard],
		       end = pass->bounds[whole ? pass->shard_count : shard + 1];
	struct worker *worker = *state = *state ?: NEW(struct worker, 1);
	const struct lane *lane = worker->lane = whole ? &pass->whole : &pass->sharded;
	const struct nrm_analysis *analysis;
	struct nrm_selection part;

	worker->walk = worker->walk ?: nrm_walk_new(pass->replay);
	worker->shards.size = 0;
	for (size_t i = 0; (analysis = analysis_at(lane, i)); i++)
		*APPEND(&worker->shards, void *) = analysis->shard_new(analysis->context);
	if (shard && lane->warm_up) {
		part = nrm_flow_part(pass->selection,
				     start - MIN(lane->warm_up, start - pass->bounds[0]), start,
				     true);
		NRM_TRY(nrm_walk_start(worker->walk, &part, NULL));
		NRM_TRY(feed(worker, start));
	}
	part = nrm_flow_part(pass->selection, start, end, !whole);
	NRM_TRY(nrm_walk_start(worker->walk, &part,
			       lane->with_stacks ? &pass->survey.starts[shard] : NULL));
	return feed(worker, 0);
}

static void merge_shard(void *context, void *state, size_t piece)
{
	const struct worker *worker = state;
	const struct nrm_analysis *analysis;

	(void)context, (void)piece;
	for (size_t i = 0; (analysis = analysis_at(worker->lane, i)); i++)
		analysis->merge(analysis->context, NRM_ITEMS(worker->shards, void *)[i]);
}

static void free_worker(void *state)
{
	struct worker *worker = state;

	nrm_walk_free(worker->walk);
	nrm_bytes_free(&worker->shards);
	free(worker);
}

static void plan(struct pass *pass, const struct nrm_analysis *analyses, size_t count,
		 uint64_t shard_size)
{
	const struct extent extent = nrm_flow_extent(pass->replay, pass->selection);
	const uint64_t length = extent.end - extent.start;
	uint64_t size = USUAL_SHARD_SIZE;

	for (size_t i = 0; i < count; i++)
		size = MAX(size,
			   MIN(analyses[i].warm_up, NRM_ALL / WARM_UP_FACTOR) * WARM_UP_FACTOR);
	pass->shard_count = MIN(length / (shard_size ?: size), MOST_SHARDS);
	for (size_t i = 0; i < count; i++) {
		const bool whole =
			pass->shard_count < 2 || analyses[i].flags & NRM_ANALYSIS_UNSHARDED;
		struct lane *lane = whole ? &pass->whole : &pass->sharded;

		*APPEND(&lane->analyses, const struct nrm_analysis *) = &analyses[i];
		lane->with_stacks |= analyses[i].flags & NRM_ANALYSIS_STACKS;
		lane->warm_up = MAX(lane->warm_up, analyses[i].warm_up);
	}
	if (!pass->sharded.analyses.size)
		pass->shard_count = 1;
	for (size_t i = 0; i <= pass->shard_count; i++)
		pass->bounds[i] = extent.start + (unsigned __int128)length * i / pass->shard_count;
}

static struct nrm_error *run(struct pass *pass)
{
	const bool has_whole = pass->whole.analyses.size;

	if (pass->whole.with_stacks || pass->sharded.with_stacks)
		NRM_TRY(nrm_scout(pass->replay, pass->selection, pass->bounds, pass->shard_count,
				  &pass->survey));
	return nrm_work_in_parallel(&(struct parallel_work){
		.context = pass,
		.count = has_whole + (pass->sharded.analyses.size ? pass->shard_count : 0),
		.first_is_apart = has_whole,
		.work = read_shard,
		.hand_in = merge_shard,
		.free_state = free_worker,
	});
}

struct nrm_error *nrm_replay_pass(struct nrm_replay *replay, const struct nrm_selection *selection,
				  const struct nrm_analysis *analyses, size_t count,
				  uint64_t shard_size)
{
	struct pass pass = { .replay = replay, .selection = selection };

	plan(&pass, analyses, count, shard_size);

	struct nrm_error *error = run(&pass);

	nrm_survey_clear(&pass.survey);
	nrm_bytes_free(&pass.whole.analyses);
	nrm_bytes_free(&pass.sharded.analyses);
	return error;
}
