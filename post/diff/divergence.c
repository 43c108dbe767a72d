/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/diff/divergence.h"

#include <inttypes.h>

#include "post/diff/alignment.h"
#include "post/diff/layouts.h"
#include "post/diff/stretches.h"

struct comparison {
	struct divergence *result;
	unsigned int thread;
	int32_t tids[2];
	struct cursor sides[2];
	struct layouts layouts;
	struct stretches *stretches;
	const struct nrm_site *last; /* The last instruction in common. */
	uint64_t last_positions[2];
	uint64_t last_restarts[2];
	bool adrift; /* No instruction was in common since the last difference. */
};

static void free_difference(void *data)
{
	struct difference *difference = data;

	g_free(difference->accesses[0]);
	g_free(difference->accesses[1]);
	g_ptr_array_unref(difference->callers);
	g_ptr_array_unref(difference->before);
	g_free(difference);
}

static void *key_of(const struct comparison *comparison, enum difference_kind kind)
{
	const size_t site = comparison->last ? comparison->last->id : 0;

	return GSIZE_TO_POINTER(site * (DIFFERENCE_END + 1) + kind);
}

/* Counts a difference at the last common instruction, and takes over its strings. */
static void note_difference(struct comparison *comparison, struct difference *found)
{
	const enum difference_kind kind = found->kind;
	struct divergence *result = comparison->result;
	void *key = key_of(comparison, kind);
	struct difference *difference = g_hash_table_lookup(result->by_site, key);

	if (difference) {
		difference->count++;
		return;
	}
	difference = g_new(struct difference, 1);
	*difference = (struct difference){
		.kind = kind,
		.site = comparison->last,
		.count = 1,
		.next = { found->next[0], found->next[1] },
		.accesses = { g_steal_pointer(&found->accesses[0]),
			      g_steal_pointer(&found->accesses[1]) },
		.thread = comparison->thread,
		.callers = g_ptr_array_new(),
		.before = g_ptr_array_new(),
	};
	for (int side = 0; side < 2; side++) {
		difference->tids[side] = comparison->tids[side];
		difference->positions[side] =
			result->replays[side]->settings.skip + comparison->last_positions[side];
	}
	g_hash_table_insert(result->by_site, key, difference);
	g_ptr_array_add(result->differences, difference);
}

static char *describe_access(struct cursor *cursor, const struct nrm_access *access)
{
	g_autofree char *place = cursor_describe_address(cursor, access->address);

	return g_strdup_printf("%s %" PRIu64 " byte%s at %s", access->write ? "writes" : "reads",
			       access->size, access->size == 1 ? "" : "s", place);
}

/* Makes the instruction that lies `back` before the cursors the last in common. */
static void set_last(struct comparison *comparison, const struct nrm_site *site, uint64_t back)
{
	comparison->last = site;
	comparison->adrift = false;
	for (int side = 0; side < 2; side++) {
		comparison->last_positions[side] = comparison->sides[side].position - back;
		comparison->last_restarts[side] = comparison->sides[side].restarts;
	}
}

/*
 * Notes a difference, unless it is only a string function's answer to the alignment of the stack.
 * To learn that, both runs may have to leave the function. Returns whether they did.
 */
static bool judge(struct comparison *comparison, struct difference *found, bool may_be_alignment)
{
	struct detour detour = { .touches_stack = found->kind == DIFFERENCE_ADDRESS };
	uint64_t passed[2];
	struct origins origins;

	if (!may_be_alignment || !comparison->result->data_compared ||
	    comparison->layouts.stack_shift % PAGE_BYTES == 0 ||
	    !alignment_decides(&comparison->sides[0], comparison->last, &origins)) {
		note_difference(comparison, found);
		return false;
	}
	for (int side = 0; side < 2; side++)
		passed[side] = alignment_follow(&comparison->sides[side], origins, &detour);
	/* A check of one function must not pass over a branch that may depend on a secret. */
	if (detour.touches_stack && !detour.calls &&
	    !(detour.branches_on_data && comparison->sides[0].has_windows)) {
		comparison->result->aligned_calls++;
		return true;
	}
	note_difference(comparison, found);
	for (int side = 0; side < 2 && comparison->result->options.all; side++)
		comparison->result->passed[side] += passed[side];
	comparison->adrift = true;
	return true;
}

/* A string function masks a load by bytes past the string's end, where old pointers may lie. */
static bool is_masked_by_litter(const struct comparison *comparison, const struct nrm_code *block)
{
	const struct cursor *cursor = &comparison->sides[0];
	const struct nrm_insn *insn = &block->raw->insns[cursor->index];

	return comparison->layouts.stack_shift && !cursor->has_windows &&
	       insn->operand_count == 1 &&
	       block->raw->operands[insn->first_operand].form == NRM_OPERAND_MASKED &&
	       !(comparison->last->facts.flags & NRM_FACT_STORE) &&
	       is_string_function(comparison->last->function);
}

enum outcome {
	SAME,
	DIFFERENT,
	LEFT_FUNCTION,
};

static enum outcome compare_accesses(struct comparison *comparison,
				     const struct nrm_code *blocks[2])
{
	struct nrm_access accesses[2][NRM_MAX_INSN_ACCESSES];
	unsigned int counts[2], same;
	struct difference found = { .kind = DIFFERENCE_ADDRESS };
	bool on_stack = true, left;

	/* Where the kernel's own objects lie differs from call to call. */
	if (blocks[0]->raw->flags & NRM_BLOCK_KERNEL)
		return SAME;
	for (int side = 0; side < 2; side++)
		counts[side] =
			cursor_accesses(&comparison->sides[side], blocks[side], accesses[side]);
	same = layouts_match_accesses(&comparison->layouts, comparison->last,
				      (const struct nrm_access *[]){ accesses[0], accesses[1] },
				      MIN(counts[0], counts[1]));
	if (same == MAX(counts[0], counts[1]) || is_masked_by_litter(comparison, blocks[0]))
		return SAME;
	for (int side = 0; side < 2; side++) {
		struct cursor *cursor = &comparison->sides[side];

		on_stack &= same < counts[side] &&
			    cursor_is_on_stack(cursor, accesses[side][same].address);
		if (g_hash_table_contains(comparison->result->by_site,
					  key_of(comparison, found.kind)))
			continue;
		found.accesses[side] =
			same < counts[side]
				? describe_access(cursor, &accesses[side][same])
				: g_strdup(same ? "touches nothing more" : "touches nothing");
	}
	left = judge(comparison, &found, on_stack);
	g_free(found.accesses[0]);
	g_free(found.accesses[1]);
	return left ? LEFT_FUNCTION : DIFFERENT;
}

/* Returns whether anything was known to be equal. */
static bool pass_known(struct comparison *comparison)
{
	const uint64_t start = comparison->sides[0].position;
	const struct nrm_site *last = stretches_pass(comparison->stretches);

	if (!last)
		return false;
	comparison->result->equal += comparison->sides[0].position - start;
	set_last(comparison, last, 1);
	return true;
}

static bool must_stop(const struct divergence *result)
{
	return result->differences->len && !result->options.all;
}

/* Compares up to the end of either block. False at an instruction that is not in common. */
static bool compare_blocks(struct comparison *comparison, const struct nrm_code *blocks[2])
{
	struct cursor *a = &comparison->sides[0], *b = &comparison->sides[1];
	const struct stretch_start starts[2] = { { blocks[0], a->values, a->index },
						 { blocks[1], b->values, b->index } };
	const uint32_t epoch = comparison->layouts.epoch;
	bool whole = true;

	do {
		const struct nrm_site *site = blocks[0]->sites[a->index];
		enum outcome outcome = SAME;

		if (!sites_match(site, blocks[1]->sites[b->index]))
			return false;
		set_last(comparison, site, 0);
		if (comparison->result->data_compared)
			outcome = compare_accesses(comparison, blocks);
		if (outcome == LEFT_FUNCTION)
			return true;
		comparison->result->equal += outcome == SAME;
		whole &= outcome == SAME;
		cursor_step(a, blocks[0]);
		cursor_step(b, blocks[1]);
	} while (a->index && b->index && !must_stop(comparison->result));
	if (whole && epoch == comparison->layouts.epoch)
		stretches_remember(comparison->stretches, starts);
	return true;
}

/* Returns whether both runs have left the function in which they parted. */
static bool note_parting(struct comparison *comparison, const struct nrm_code *blocks[2])
{
	struct difference found = { .kind = DIFFERENCE_BRANCH };

	if (comparison->adrift)
		return false;
	for (int side = 0; side < 2; side++)
		if (blocks[side])
			found.next[side] = blocks[side]->sites[comparison->sides[side].index];
	if (!blocks[0] || !blocks[1]) {
		found.kind = DIFFERENCE_END;
	} else if (!comparison->last) {
		found.kind = DIFFERENCE_START;
		set_last(comparison, found.next[0], 0);
	} else if (comparison->last->facts.flow == NRM_FLOW_NONE) {
		found.kind = DIFFERENCE_CODE;
	}
	return judge(comparison, &found, found.kind == DIFFERENCE_BRANCH);
}

/* Takes both runs out of the function in which they parted. */
static void resynchronise(struct comparison *comparison)
{
	bool restarted[2];

	for (int side = 0; side < 2; side++)
		restarted[side] =
			comparison->sides[side].restarts != comparison->last_restarts[side];
	for (int side = 0; side < 2; side++) {
		struct cursor *cursor = &comparison->sides[side];

		/* A run that is already at its next traced call waits there for the other. */
		if (!restarted[side] || restarted[!side])
			comparison->result->passed[side] +=
				cursor_leave_function(cursor, NULL, NULL);
		comparison->last_restarts[side] = cursor->restarts;
	}
	comparison->adrift = true;
}

static void pass_rest(struct comparison *comparison, int side)
{
	struct cursor *cursor = &comparison->sides[side];

	while (cursor_block(cursor))
		comparison->result->passed[side] += cursor_leave_function(cursor, NULL, NULL);
}

static void compare_sides(struct comparison *comparison)
{
	struct cursor *a = &comparison->sides[0], *b = &comparison->sides[1];

	while (!must_stop(comparison->result)) {
		const struct nrm_code *blocks[2] = { cursor_block(a), cursor_block(b) };

		if (!blocks[0] && !blocks[1])
			return;
		if (blocks[0] && blocks[1]) {
			layouts_follow_stack(&comparison->layouts);
			if (pass_known(comparison) || compare_blocks(comparison, blocks))
				continue;
		}
		if (note_parting(comparison, blocks) || must_stop(comparison->result))
			continue;
		if (blocks[0] && blocks[1])
			resynchronise(comparison);
		else
			pass_rest(comparison, blocks[0] ? 0 : 1);
	}
}

struct run {
	struct replay *replay;
	GArray *tids; /* Of the threads that ran, in the order in which they started. */
	struct nrm_region_history *history;
};

static struct nrm_error *compare_thread(struct divergence *result, const struct run runs[2],
					unsigned int index)
{
	struct comparison comparison = { .result = result, .thread = index + 1 };
	struct nrm_error *errors[2];

	for (int side = 0; side < 2; side++) {
		const struct replay_settings *settings = &runs[side].replay->settings;

		comparison.tids[side] = g_array_index(runs[side].tids, int32_t, index);
		NRM_TRY(replay_select(runs[side].replay, comparison.tids[side], settings->skip,
				      settings->count));
	}
	for (int side = 0; side < 2; side++)
		cursor_init(&comparison.sides[side], runs[side].replay, runs[side].history,
			    result->options.with_kernel);
	layouts_init(&comparison.layouts, comparison.sides, runs[0].tids->len > 1);
	comparison.stretches = stretches_new(&comparison.layouts, result->data_compared);

	compare_sides(&comparison);

	result->stack_pages_differ |= comparison.layouts.stack_shift % PAGE_BYTES != 0;
	result->guessed_areas += comparison.layouts.guessed;
	stretches_free(comparison.stretches);
	layouts_clear(&comparison.layouts);
	for (int side = 0; side < 2; side++) {
		result->gaps += comparison.sides[side].gaps;
		result->kernel_passed += comparison.sides[side].kernel_passed;
		errors[side] = cursor_finish(&comparison.sides[side]);
	}
	if (!errors[0])
		return errors[1];
	nrm_error_free(errors[1]);
	return errors[0];
}

static struct nrm_error *survey(struct run *run, bool with_data)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	const struct nrm_task *task;

	for (uint32_t id = 1; (task = nrm_reader_task(run->replay->reader, id)); id++) {
		if (task->instructions && g_hash_table_add(seen, GINT_TO_POINTER(task->tid)))
			g_array_append_val(run->tids, task->tid);
	}
	if (!run->tids->len)
		return nrm_error_new("%s holds no instructions, so there is nothing to compare; "
				     "check that the traced code ran",
				     run->replay->path);
	if (!with_data || (run->tids->len == 1 && !run->replay->settings.skip))
		return NULL;
	run->history = nrm_region_history_new();
	return region_history_read(run->history, run->replay);
}

static struct nrm_error *compare_runs(struct divergence *result, struct run runs[2])
{
	const int32_t only = runs[0].replay->settings.tid;

	for (int side = 0; side < 2; side++) {
		NRM_TRY(survey(&runs[side], result->data_compared));
		result->threads[side] = only ? 0 : runs[side].tids->len;
	}
	for (guint i = 0; i < runs[0].tids->len && !must_stop(result); i++) {
		if (only && only != g_array_index(runs[0].tids, int32_t, i))
			continue;
		if (only) {
			result->threads[0] = 1;
			result->threads[1] = i < runs[1].tids->len;
		}
		if (i < runs[1].tids->len)
			NRM_TRY(compare_thread(result, runs, i));
	}
	/* Else a check in CI would pass without having looked. */
	if (!result->equal && divergence_is_empty(result))
		return nrm_error_new("no instruction was left to compare; %s",
				     result->kernel_passed ? "add -kernel to compare kernel code"
							   : "check -tid, -skip and -count");
	return NULL;
}

struct nrm_error *divergence_find(struct replay *replays[2],
				  const struct divergence_options *options, struct divergence *ret)
{
	const uint32_t shared = replays[0]->info->capabilities & replays[1]->info->capabilities;
	struct run runs[2];
	struct nrm_error *error;

	*ret = (struct divergence){
		.replays = { replays[0], replays[1] },
		.options = *options,
		.differences = g_ptr_array_new_with_free_func(free_difference),
		.by_site = g_hash_table_new(NULL, NULL),
		.data_compared = (shared & NRM_CAP_DATA) && !options->branches_only,
	};
	for (int side = 0; side < 2; side++)
		runs[side] = (struct run){ .replay = replays[side], .tids = TABLE_NEW(int32_t) };
	error = compare_runs(ret, runs);
	for (int side = 0; side < 2; side++) {
		g_array_unref(runs[side].tids);
		nrm_region_history_free(runs[side].history);
	}
	return error;
}

void divergence_clear(struct divergence *divergence)
{
	g_ptr_array_unref(divergence->differences);
	g_hash_table_destroy(divergence->by_site);
}
