// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * While reading, only executions of blocks are counted and data addresses touched. Everything that
 * follows from a block's instructions is multiplied out at the end.
 */
#include "post/stats/totals.h"

#include "post/stats/code_census.h"
#include "post/stats/footprint.h"

/* An access at value[base] + value[index] * scale + displacement. */
struct simple_access {
	int32_t displacement;
	uint8_t size, base, index, scale;
};

struct block_count {
	const struct nrm_code *code;
	uint64_t executions;
	uint64_t taken; /* By its last instruction, if that is conditional. */
};

struct block_tally {
	struct block_count count;
	const struct nrm_site *branch; /* That instruction, or NULL. */
	uint32_t space; /* Where its fixed addresses were last touched. */
	bool has_irregular, has_fixed;
	uint32_t simple_count;
	struct simple_access simple[];
};

struct thread_tally {
	uint64_t instructions, samples;
	bool seen;
};

/* Of one shard, or the sum of all. */
struct counting {
	struct replay *replay;
	struct totals totals;
	const uint32_t *space_of_task;
	GArray *tallies; /* Of a shard: struct block_tally *, by code. */
	GPtrArray *first_used; /* The same, in order. */
	struct tally blocks; /* Of the sum: struct block_count. */
	GArray *tasks; /* Of struct thread_tally. */
	GArray *frame_samples; /* Of uint64_t. */
	struct footprint *data;
	struct tally functions; /* Of struct weighed. */
};

static bool is_fixed(const struct nrm_operand *operand)
{
	return operand->base == NRM_NO_VALUE && operand->index == NRM_NO_VALUE;
}

static bool is_simple(const struct nrm_operand *operand)
{
	return operand->base != NRM_NO_VALUE && !(operand->flags & NRM_OPERAND_RELATIVE) &&
	       operand->shift < 8 && operand->size <= UINT8_MAX &&
	       operand->displacement == (int32_t)operand->displacement;
}

/* Whether all that an instruction accesses is at simple or fixed addresses. */
static bool is_regular(const struct nrm_block *block, const struct nrm_insn *insn)
{
	for (unsigned int i = 0; i < insn->operand_count; i++) {
		const struct nrm_operand *operand = &block->operands[insn->first_operand + i];

		if (operand->form != NRM_OPERAND_PLAIN || operand->flags & NRM_OPERAND_ADDRESS32 ||
		    operand->segment != NRM_NO_VALUE || !operand->size ||
		    !(is_fixed(operand) || is_simple(operand)))
			return false;
	}
	return true;
}

static struct block_tally *tally_new(const struct nrm_code *code)
{
	const struct nrm_block *raw = code->raw;
	const struct nrm_site *last = code->sites[raw->insn_count - 1];
	size_t operands = 0;

	for (uint32_t i = 0; i < raw->insn_count; i++)
		operands += raw->insns[i].operand_count;

	struct block_tally *tally = g_malloc0(sizeof(*tally) + operands * sizeof(tally->simple[0]));

	tally->count.code = code;
	tally->branch = nrm_site_is_conditional(last) ? last : NULL;
	for (const struct nrm_insn *insn = raw->insns; insn < raw->insns + raw->insn_count;
	     insn++) {
		if (!is_regular(raw, insn)) {
			tally->has_irregular = true;
			continue;
		}
		for (unsigned int i = 0; i < insn->operand_count; i++) {
			const struct nrm_operand *operand = &raw->operands[insn->first_operand + i];
			bool indexed = operand->index != NRM_NO_VALUE;

			tally->has_fixed |= is_fixed(operand);
			if (!is_fixed(operand))
				tally->simple[tally->simple_count++] = (struct simple_access){
					.displacement = operand->displacement,
					.size = operand->size,
					.base = operand->base,
					.index = indexed ? operand->index : operand->base,
					.scale = indexed ? 1U << operand->shift : 0,
				};
		}
	}
	return tally;
}

static void count_accesses(struct totals *totals, bool write, uint64_t size, uint64_t times)
{
	*(write ? &totals->stores : &totals->loads) += times;
	*(write ? &totals->bytes_stored : &totals->bytes_loaded) += times * size;
}

/* Regular instructions are counted at the end, so here they only touch. */
static void touch_generally(struct counting *counting, const struct nrm_executed_block *block,
			    bool regular)
{
	const struct nrm_block *raw = block->code->raw;
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];

	for (const struct nrm_insn *insn = raw->insns; insn < raw->insns + raw->insn_count;
	     insn++) {
		if (!insn->operand_count || is_regular(raw, insn) != regular)
			continue;

		unsigned int count = nrm_executed_accesses(block, insn - raw->insns, accesses);

		for (unsigned int i = 0; i < count; i++) {
			if (accesses[i].size)
				footprint_touch(counting->data, accesses[i].address,
						accesses[i].size);
			if (!regular)
				count_accesses(&counting->totals, accesses[i].write,
					       accesses[i].size, 1);
		}
	}
}

static void count_blocks(struct counting *counting, const struct nrm_batch *batch)
{
	struct footprint *data = counting->data;
	const uint32_t space = counting->space_of_task[batch->event->task->id];

	footprint_enter(data, space);
	for (size_t i = 0; i < batch->block_count; i++) {
		const struct nrm_executed_block *block = &batch->blocks[i];
		const uint64_t *values = block->values;
		struct block_tally **slot =
			TABLE_AT(counting->tallies, struct block_tally *, block->code->raw->id);

		if (G_UNLIKELY(!*slot))
			g_ptr_array_add(counting->first_used, *slot = tally_new(block->code));

		struct block_tally *tally = *slot;

		tally->count.executions++;
		if (tally->branch)
			tally->count.taken += nrm_branch_is_taken(
				tally->branch,
				nrm_executed_successor(block, block->code->insn_count - 1));
		if (G_UNLIKELY(tally->space != space) && tally->has_fixed)
			touch_generally(counting, block, true);
		tally->space = space;
		if (G_UNLIKELY(tally->has_irregular))
			touch_generally(counting, block, false);
		for (const struct simple_access *access = tally->simple,
						*stop = access + tally->simple_count;
		     access < stop; access++)
			footprint_touch(data,
					values[access->base] +
						values[access->index] * access->scale +
						access->displacement,
					access->size);
	}
}

static void count_transition(struct totals *totals, uint64_t what)
{
	totals->syscalls += what == NRM_TRANSITION_SYSCALL;
	totals->signals += what == NRM_TRANSITION_SIGNAL;
	totals->faults += what == NRM_TRANSITION_FAULT;
	totals->interrupts += what == NRM_TRANSITION_INTERRUPT;
	totals->switches += what == NRM_TRANSITION_SWITCH_OUT;
}

static void count_sample(struct counting *counting, const struct nrm_event *event)
{
	counting->totals.samples++;
	counting->totals.cut_stacks += event->sample.stack_end != NRM_STACK_WHOLE;
	if (nrm_trace_frame(counting->replay->trace, MIN(event->sample.frame, UINT32_MAX)))
		++*TABLE_AT(counting->frame_samples, uint64_t, event->sample.frame);
}

static void count_batch(void *shard, const struct nrm_batch *batch)
{
	struct counting *counting = shard;
	struct totals *totals = &counting->totals;
	const struct nrm_event *event = batch->event;

	if (!event)
		return;

	struct thread_tally *thread =
		TABLE_AT(counting->tasks, struct thread_tally, event->task->id);

	thread->seen = true;
	switch (event->kind) {
	case NRM_EVENT_RUN:
		count_blocks(counting, batch);
		thread->instructions += batch->instructions;
		break;
	case NRM_EVENT_TRANSITION:
		count_transition(totals, event->transition.what);
		if (event->syscall.what == NRM_TRANSITION_SYSCALL &&
		    event->syscall.number < NRM_SYSCALL_LIMIT)
			totals->calls[event->syscall.number]++;
		break;
	case NRM_EVENT_RESULT:
		if (event->result.number < NRM_SYSCALL_LIMIT)
			totals->failed_calls[event->result.number] +=
				nrm_result_is_failure(event->result.value);
		break;
	case NRM_EVENT_SAMPLE:
		thread->samples++;
		count_sample(counting, event);
		break;
	case NRM_EVENT_GAP:
		totals->gaps++;
		totals->gap_events[MIN(event->gap.reason, TOTALS_GAP_REASONS - 1)]++;
		totals->gap_missing[MIN(event->gap.reason, TOTALS_GAP_REASONS - 1)] +=
			event->gap.count;
		break;
	default:
		totals->counter_values += event->kind == NRM_EVENT_COUNTER;
		totals->marks += event->kind == NRM_EVENT_MARK;
		break;
	}
}

static void count_branches(struct totals *totals, const struct nrm_site *site, uint64_t times,
			   uint64_t taken)
{
	totals->branches[nrm_branch_kind(site, false)] += times - taken;
	totals->branches[nrm_branch_kind(site, true)] += taken;
	totals->taken[nrm_branch_kind(site, true)] += taken;
}

static struct weighed *function_weight(struct counting *counting,
				       const struct nrm_function *function)
{
	return TALLY_AT(&counting->functions, struct weighed, .id = function->id);
}

static void add_block(struct counting *counting, struct code_census *census,
		      const struct block_count *tally)
{
	struct totals *totals = &counting->totals;
	const struct nrm_block *raw = tally->code->raw;
	const struct nrm_function *function = NULL;
	struct weighed *weight = NULL;
	bool has_data = counting->replay->info->capabilities & NRM_CAP_DATA;
	uint64_t times = tally->executions;

	*(raw->flags & NRM_BLOCK_KERNEL ? &totals->kernel_instructions
					: &totals->user_instructions) += times * raw->insn_count;
	for (uint32_t i = 0; i < raw->insn_count; i++) {
		const struct nrm_site *site = tally->code->sites[i];
		const struct nrm_insn *insn = &raw->insns[i];

		totals->categories[site->facts.category] += times;
		code_census_add(census, site);
		if (!weight || site->function != function)
			weight = function_weight(counting, function = site->function);
		weight->instructions += times;
		if (nrm_site_is_conditional(site) && i + 1 == raw->insn_count)
			count_branches(totals, site, times, tally->taken);
		else if (nrm_site_is_conditional(site))
			count_branches(totals, site, times,
				       times * nrm_branch_is_taken(site, insn[1].address));
		else if (nrm_site_is_branch(site))
			count_branches(totals, site, times, times);
		if (!has_data || !is_regular(raw, insn))
			continue;
		for (unsigned int k = 0; k < insn->operand_count; k++) {
			const struct nrm_operand *operand = &raw->operands[insn->first_operand + k];

			count_accesses(totals, operand->flags & NRM_OPERAND_WRITE, operand->size,
				       times);
		}
	}
}

/* An exec starts a new task, but not a new thread. */
static void add_threads(struct counting *counting)
{
	GArray *threads = counting->totals.threads;
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);

	for (uint32_t id = 1; id < counting->tasks->len; id++) {
		const struct thread_tally *tally =
			TABLE_AT(counting->tasks, struct thread_tally, id);
		const struct nrm_task *task = nrm_trace_task(counting->replay->trace, id);
		void *place;

		if (!tally->seen)
			continue;
		g_hash_table_add(pids, GINT_TO_POINTER(task->pid));
		if (!g_hash_table_lookup_extended(places, GINT_TO_POINTER(task->tid), NULL,
						  &place)) {
			place = GUINT_TO_POINTER(threads->len);
			g_hash_table_insert(places, GINT_TO_POINTER(task->tid), place);
		}

		struct weighed *thread = TABLE_AT(threads, struct weighed, GPOINTER_TO_UINT(place));

		if (!thread->id || tally->instructions || tally->samples)
			thread->id = id;
		thread->instructions += tally->instructions;
		thread->samples += tally->samples;
	}
	counting->totals.processes = g_hash_table_size(pids);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct weighed *a = left, *b = right;

	if (a->instructions != b->instructions)
		return a->instructions < b->instructions ? 1 : -1;
	if (a->samples != b->samples)
		return a->samples < b->samples ? 1 : -1;
	return 0;
}

static void *counting_new(void *context)
{
	const struct counting *sum = context;
	struct counting *counting = g_new(struct counting, 1);

	*counting = (struct counting){
		.replay = sum->replay,
		.space_of_task = sum->space_of_task,
		.tallies = TABLE_NEW(struct block_tally *),
		.first_used = g_ptr_array_new_with_free_func(g_free),
		.blocks = TALLY_NEW(struct block_count, executions),
		.tasks = TABLE_NEW(struct thread_tally),
		.frame_samples = TABLE_NEW(uint64_t),
		.data = footprint_new(),
		.functions = TALLY_NEW(struct weighed, instructions),
	};
	return counting;
}

static void counting_free(struct counting *counting)
{
	g_array_unref(counting->tallies);
	g_ptr_array_unref(counting->first_used);
	tally_clear(&counting->blocks);
	g_array_unref(counting->tasks);
	g_array_unref(counting->frame_samples);
	footprint_free(counting->data);
	tally_clear(&counting->functions);
	g_free(counting);
}

static void merge(void *context, void *argument)
{
	struct counting *sum = context, *shard = argument;

	for (size_t i = 0; i < offsetof(struct totals, functions) / sizeof(uint64_t); i++)
		((uint64_t *)&sum->totals)[i] += ((const uint64_t *)&shard->totals)[i];
	for (guint i = 0; i < shard->first_used->len; i++) {
		const struct block_tally *tally = shard->first_used->pdata[i];
		struct block_count *count = tally_at(&sum->blocks, &tally->count);

		count->executions += tally->count.executions;
		count->taken += tally->count.taken;
	}
	for (guint id = 0; id < shard->tasks->len; id++) {
		const struct thread_tally *own = TABLE_AT(shard->tasks, struct thread_tally, id);
		struct thread_tally *thread = TABLE_AT(sum->tasks, struct thread_tally, id);

		thread->instructions += own->instructions;
		thread->samples += own->samples;
		thread->seen |= own->seen;
	}
	for (guint id = 0; id < shard->frame_samples->len; id++)
		*TABLE_AT(sum->frame_samples, uint64_t, id) +=
			*TABLE_AT(shard->frame_samples, uint64_t, id);
	footprint_merge(sum->data, shard->data);
	counting_free(shard);
}

/* A process has a new address space after an exec, which gives its first thread a new task. */
static uint32_t *number_spaces(const struct replay *replay)
{
	g_autoptr(GHashTable) space_of_pid = g_hash_table_new(NULL, NULL);
	uint32_t *spaces = g_new0(uint32_t, replay->info->tasks + 1);
	const struct nrm_task *task;

	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++) {
		void *pid = GINT_TO_POINTER(task->pid);
		const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(space_of_pid, pid));
		const bool execs = known && task->tid == task->pid &&
				   nrm_trace_task(replay->trace, known)->tid == task->pid;

		spaces[id] = known && !execs ? known : id;
		if (task->instructions)
			g_hash_table_insert(space_of_pid, pid, GUINT_TO_POINTER(spaces[id]));
	}
	return spaces;
}

struct totals *totals_prepare(struct replay *replay)
{
	struct counting *sum = counting_new(
		&(struct counting){ .replay = replay, .space_of_task = number_spaces(replay) });

	sum->totals.counting = sum;
	sum->totals.functions = sum->functions.items;
	sum->totals.threads = TABLE_NEW(struct weighed);
	replay_add(replay, &(struct nrm_analysis){ .context = sum,
						   .shard_new = counting_new,
						   .batch = count_batch,
						   .merge = merge });
	return &sum->totals;
}

void totals_finish(struct totals *totals)
{
	struct counting *counting = totals->counting;
	struct replay *replay = counting->replay;
	struct code_census census;

	code_census_init(&census);
	TALLY_FOR_EACH(counting->blocks, struct block_count, count)
		add_block(counting, &census, count);
	for (uint32_t id = 1; id < counting->frame_samples->len; id++) {
		uint64_t samples = g_array_index(counting->frame_samples, uint64_t, id);
		const struct nrm_frame *frame = nrm_trace_frame(replay->trace, id);

		if (samples)
			function_weight(counting, replay_frame_function(replay, frame))->samples +=
				samples;
	}
	add_threads(counting);
	totals->static_instructions = census.instructions;
	totals->code_bytes = census.bytes;
	totals->code_lines = census.lines.items->len;
	totals->code_pages = census.pages.items->len;
	totals->data_lines = counting->data->lines;
	totals->data_pages = counting->data->pages;
	code_census_clear(&census);
	g_array_sort(totals->threads, heaviest_first);
	g_array_sort(totals->functions, heaviest_first);
}

void totals_free(struct totals *totals)
{
	g_array_unref(totals->threads);
	g_free((void *)totals->counting->space_of_task);
	counting_free(totals->counting);
}
