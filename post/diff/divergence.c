/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/diff/divergence.h"

#include <inttypes.h>

#include "post/code/disasm.h"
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

static bool mnemonic_starts_with(const struct comparison *comparison, const char *const *prefixes)
{
	const char *text = disasm_site(comparison->result->replays[0], comparison->last);

	for (; *prefixes; prefixes++)
		if (g_str_has_prefix(text, *prefixes))
			return true;
	return false;
}

/*
 * AVX-512 compares a whole vector in memory, and the mask picks the results. String functions make
 * that mask from bytes past a string's end too, which may be random parts of old pointers.
 */
static bool compares_under_mask(const struct comparison *comparison)
{
	static const char *const names[] = { "vpcmp", "vptest", NULL };

	return mnemonic_starts_with(comparison, names);
}

/* Where the operand starts. An engine that steps records only its active lanes. */
static unsigned int whole_vector(const struct cursor *cursor, const struct nrm_code *block,
				 struct nrm_access *out)
{
	const struct nrm_insn *insn = &block->raw->insns[cursor->index];
	struct nrm_operand operand;

	if (!insn->operand_count)
		return 0;
	operand = block->raw->operands[insn->first_operand];
	operand.form = NRM_OPERAND_PLAIN;
	operand.size = 1;
	return nrm_insn_accesses_at(&(struct nrm_block){ .operands = &operand },
				    &(struct nrm_insn){ .operand_count = 1 },
				    cursor->blocks->values, cursor->blocks->shift, out);
}

static unsigned int count_matching(struct comparison *comparison, const unsigned int counts[2],
				   struct nrm_access accesses[2][NRM_MAX_INSN_ACCESSES])
{
	unsigned int same;

	for (same = 0; same < MIN(counts[0], counts[1]); same++) {
		const struct nrm_access *a = &accesses[0][same], *b = &accesses[1][same];

		if (a->size != b->size || a->write != b->write ||
		    !layouts_match(&comparison->layouts, comparison->last,
				   (uint64_t[]){ a->address, b->address }))
			break;
	}
	return same;
}

static bool is_known(const struct comparison *comparison, enum difference_kind kind)
{
	return g_hash_table_contains(comparison->result->by_site, key_of(comparison, kind));
}

static bool compare_accesses(struct comparison *comparison, const struct nrm_code *blocks[2])
{
	struct nrm_access accesses[2][NRM_MAX_INSN_ACCESSES];
	struct difference found = { .kind = DIFFERENCE_ADDRESS };
	unsigned int counts[2], same;

	for (int side = 0; side < 2; side++)
		counts[side] =
			cursor_accesses(&comparison->sides[side], blocks[side], accesses[side]);
	same = count_matching(comparison, counts, accesses);
	if (same < MAX(counts[0], counts[1]) && compares_under_mask(comparison)) {
		for (int side = 0; side < 2; side++)
			counts[side] = whole_vector(&comparison->sides[side], blocks[side],
						    accesses[side]);
		same = count_matching(comparison, counts, accesses);
	}
	if (same == MAX(counts[0], counts[1]))
		return true;
	for (int side = 0; side < 2 && !is_known(comparison, found.kind); side++)
		found.accesses[side] =
			same < counts[side]
				? describe_access(&comparison->sides[side], &accesses[side][same])
				: g_strdup(same ? "touches nothing more" : "touches nothing");
	note_difference(comparison, &found);
	return false;
}

static bool compare_hints(struct comparison *comparison, const struct nrm_code *blocks[2])
{
	static const char *const names[] = { "prefetch", "clflush", "clwb",  "prf",
					     "dcbt",	 "dcbf",    "dcbst", NULL };
	const struct nrm_hint hints[2] = { cursor_hint(&comparison->sides[0], blocks[0]),
					   cursor_hint(&comparison->sides[1], blocks[1]) };
	struct difference found = { .kind = DIFFERENCE_ADDRESS };

	if (!hints[0].form || !hints[1].form) {
		comparison->result->lacks_hints |= mnemonic_starts_with(comparison, names);
		return true;
	}
	if (layouts_match(&comparison->layouts, comparison->last,
			  (uint64_t[]){ hints[0].address, hints[1].address }))
		return true;
	for (int side = 0; side < 2 && !is_known(comparison, found.kind); side++) {
		g_autofree char *place =
			cursor_describe_address(&comparison->sides[side], hints[side].address);

		found.accesses[side] = g_strconcat(
			hints[side].form == NRM_OPERAND_FLUSH ? "flushes " : "prefetches ", place,
			NULL);
	}
	note_difference(comparison, &found);
	return false;
}

static bool compare_data(struct comparison *comparison, const struct nrm_code *blocks[2])
{
	const uint8_t category = comparison->last->facts.category;

	/* Where the kernel's own objects lie differs from call to call. */
	if (!comparison->result->data_compared || (blocks[0]->raw->flags & NRM_BLOCK_KERNEL))
		return true;
	return compare_accesses(comparison, blocks) &&
	       ((category != NRM_CATEGORY_NOP && category != NRM_CATEGORY_SYSTEM) ||
		compare_hints(comparison, blocks));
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
	const struct stretch_start starts[2] = {
		{ blocks[0], a->blocks->values, a->blocks->shift, a->index },
		{ blocks[1], b->blocks->values, b->blocks->shift, b->index }
	};
	const uint32_t epoch = comparison->layouts.epoch;
	bool whole = true;

	do {
		const struct nrm_site *site = blocks[0]->sites[a->index];
		bool same;

		if (!sites_match(site, blocks[1]->sites[b->index]))
			return false;
		set_last(comparison, site, 0);
		same = compare_data(comparison, blocks);
		comparison->result->equal += same;
		whole &= same;
		cursor_step(a, blocks[0]);
		cursor_step(b, blocks[1]);
	} while (a->index && b->index && !must_stop(comparison->result));
	if (whole && epoch == comparison->layouts.epoch)
		stretches_remember(comparison->stretches, starts);
	return true;
}

static void note_parting(struct comparison *comparison, const struct nrm_code *blocks[2])
{
	struct difference found = { .kind = DIFFERENCE_BRANCH };

	if (comparison->adrift)
		return;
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
	note_difference(comparison, &found);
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
			comparison->result->passed[side] += cursor_leave_function(cursor);
		comparison->last_restarts[side] = cursor->restarts;
	}
	comparison->adrift = true;
}

static void pass_rest(struct comparison *comparison, int side)
{
	struct cursor *cursor = &comparison->sides[side];

	while (cursor_block(cursor))
		comparison->result->passed[side] += cursor_leave_function(cursor);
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
		note_parting(comparison, blocks);
		if (must_stop(comparison->result))
			return;
		if (blocks[0] && blocks[1])
			resynchronise(comparison);
		else
			pass_rest(comparison, blocks[0] ? 0 : 1);
	}
}

struct run {
	struct replay *replay;
	GArray *tids; /* Of the threads that ran, in the order in which they started. */
	bool threaded; /* Some process has several threads, recorded or not. */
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
		if (result->options.all)
			NRM_TRY(replay_select_stacks(
				runs[side].replay,
				(struct nrm_selection){ .tid = comparison.tids[side],
							.skip = settings->skip,
							.count = settings->count }));
		else
			NRM_TRY(replay_select(runs[side].replay, comparison.tids[side],
					      settings->skip, settings->count));
	}
	for (int side = 0; side < 2; side++)
		cursor_init(&comparison.sides[side], runs[side].replay, runs[side].history,
			    result->options.with_kernel);
	layouts_init(&comparison.layouts, comparison.sides, runs[0].threaded || runs[1].threaded);
	comparison.stretches = stretches_new(&comparison.layouts, result->data_compared);

	compare_sides(&comparison);

	result->stack_pages_differ |= comparison.layouts.stack_shift % PAGE_BYTES != 0;
	result->argument_pages_differ |=
		(comparison.sides[1].arguments[0] - comparison.sides[0].arguments[0]) %
			PAGE_BYTES !=
		0;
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

	for (uint32_t id = 1; (task = nrm_trace_task(run->replay->trace, id)); id++) {
		if (task->instructions && g_hash_table_add(seen, GINT_TO_POINTER(task->tid)))
			g_array_append_val(run->tids, task->tid);
		run->threaded |= task->tid != task->pid;
	}
	if (!run->tids->len)
		return nrm_error_new("%s holds no instructions, so there is nothing to compare; "
				     "check that the traced code ran",
				     run->replay->path);
	if (run->replay->settings.last && run->tids->len > 1)
		return nrm_error_new(
			"%s has several threads, and -last counts over all; select with -skip",
			run->replay->path);
	/* A thread's own events lack what other threads, or its parent, have mapped. */
	if (!with_data || (run->replay->info->tasks == 1 && !run->replay->settings.skip))
		return NULL;
	run->history = nrm_region_history_new(run->replay->core);

	const struct nrm_selection selection = replay_selection(run->replay);

	return nrm_region_history_read(run->history, &selection);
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
