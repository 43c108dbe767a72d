// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * While reading, only executions of blocks are counted and data addresses touched. Everything that
 * follows from a block's instructions is multiplied out at the end.
 */
#include "post/stats/totals.h"

#include "post/branch.h"
#include "post/stats/code_census.h"
#include "post/stats/footprint.h"

/* An access at value[base] + value[index] * scale + displacement. */
struct simple_access {
	int32_t displacement;
	uint8_t size, base, index, scale;
};

struct block_tally {
	uint64_t executions;
	uint64_t taken; /* By its last instruction, if that is conditional. */
	uint64_t start;
	uint64_t taken_to; /* NRM_NO_ADDRESS unless it ends in a conditional branch to a known
			      place. */
	const struct nrm_block *block;
	struct nrm_site *indirect_conditional; /* Its last instruction, if it is one. */
	uint32_t space; /* Where its fixed addresses were last touched. */
	uint8_t value_count;
	bool has_irregular;
	uint32_t simple_count;
	struct simple_access simple[];
};

struct thread_tally {
	struct block_tally *last; /* Its outcome is still open. */
	uint64_t instructions, samples;
	bool seen;
};

struct counting {
	struct replay *replay;
	struct totals *totals;
	GArray *blocks; /* Of struct block_tally *. */
	GArray *tasks; /* Of struct thread_tally. */
	GArray *frame_samples; /* Of uint64_t. */
	GHashTable *space_of_pid;
	uint32_t spaces;
	struct footprint *data;
	struct code_census code;
	struct block_tally no_block;
};

static bool is_fixed(const struct nrm_operand *operand)
{
	return operand->base == NRM_NO_VALUE && operand->index == NRM_NO_VALUE;
}

static bool is_simple(const struct nrm_operand *operand)
{
	return operand->base != NRM_NO_VALUE && operand->shift < 8 && operand->size <= UINT8_MAX &&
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

static struct block_tally *tally_new(struct counting *counting, uint32_t id)
{
	const struct nrm_block *raw = nrm_reader_block(counting->replay->reader, id);
	const struct nrm_site *last = code_census_add(&counting->code, raw, raw->insn_count - 1);
	size_t operands = 0;

	for (uint32_t i = 0; i < raw->insn_count; i++)
		operands += raw->insns[i].operand_count;

	struct block_tally *tally = g_malloc0(sizeof(*tally) + operands * sizeof(tally->simple[0]));

	tally->block = raw;
	tally->start = raw->insns[0].address;
	tally->value_count = raw->value_count;
	if (nrm_site_is_conditional(last) && !(last->facts.flags & NRM_FACT_TARGET))
		tally->indirect_conditional = g_memdup2(last, sizeof(*last));
	tally->taken_to = branch_taken_to(last);
	for (const struct nrm_insn *insn = raw->insns; insn < raw->insns + raw->insn_count;
	     insn++) {
		if (!is_regular(raw, insn)) {
			tally->has_irregular = true;
			continue;
		}
		for (unsigned int i = 0; i < insn->operand_count; i++) {
			const struct nrm_operand *operand = &raw->operands[insn->first_operand + i];
			bool indexed = operand->index != NRM_NO_VALUE;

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
static void touch_generally(struct counting *counting, const struct nrm_block *raw,
			    const uint64_t *values, bool regular)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];

	for (const struct nrm_insn *insn = raw->insns; insn < raw->insns + raw->insn_count;
	     insn++) {
		if (!insn->operand_count || is_regular(raw, insn) != regular)
			continue;

		unsigned int count = nrm_insn_accesses(raw, insn, values, accesses);

		for (unsigned int i = 0; i < count; i++) {
			if (accesses[i].size)
				footprint_touch(counting->data, accesses[i].address,
						accesses[i].size);
			if (!regular)
				count_accesses(counting->totals, accesses[i].write,
					       accesses[i].size, 1);
		}
	}
}

static inline void settle_outcome(struct block_tally *tally, uint64_t next)
{
	tally->taken += next == tally->taken_to;
	if (G_UNLIKELY(tally->indirect_conditional))
		tally->taken += nrm_branch_is_taken(tally->indirect_conditional, next);
}

static uint32_t space_of(struct counting *counting, const struct nrm_task *task)
{
	void *pid = GINT_TO_POINTER(task->pid);
	uint32_t space = GPOINTER_TO_UINT(g_hash_table_lookup(counting->space_of_pid, pid));

	if (!space) {
		space = ++counting->spaces;
		g_hash_table_insert(counting->space_of_pid, pid, GUINT_TO_POINTER(space));
	}
	return space;
}

static void count_run(struct counting *counting, struct thread_tally *thread,
		      const struct nrm_event *event)
{
	struct footprint *data = counting->data;
	struct block_tally *last = thread->last ? thread->last : &counting->no_block;
	const uint64_t *values = event->run.values;
	const uint32_t *end = event->run.blocks + event->run.block_count;
	uint32_t space = space_of(counting, event->task);

	footprint_enter(data, space);
	for (const uint32_t *id = event->run.blocks; id < end; id++) {
		struct block_tally **slot = TABLE_AT(counting->blocks, struct block_tally *, *id);

		if (G_UNLIKELY(!*slot))
			*slot = tally_new(counting, *id);

		struct block_tally *tally = *slot;

		settle_outcome(last, tally->start);
		last = tally;
		tally->executions++;
		if (G_UNLIKELY(tally->space != space)) {
			tally->space = space;
			touch_generally(counting, tally->block, values, true);
		}
		if (G_UNLIKELY(tally->has_irregular))
			touch_generally(counting, tally->block, values, false);
		for (const struct simple_access *access = tally->simple,
						*stop = access + tally->simple_count;
		     access < stop; access++)
			footprint_touch(data,
					values[access->base] +
						values[access->index] * access->scale +
						access->displacement,
					access->size);
		values += tally->value_count;
	}
	thread->last = last;
	thread->instructions += event->run.instructions;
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
	counting->totals->samples++;
	counting->totals->cut_stacks += event->sample.stack_end != NRM_STACK_WHOLE;
	if (nrm_reader_frame(counting->replay->reader, MIN(event->sample.frame, UINT32_MAX)))
		++*TABLE_AT(counting->frame_samples, uint64_t, event->sample.frame);
}

static void count_event(void *context, const struct nrm_event *event)
{
	struct counting *counting = context;
	struct totals *totals = counting->totals;
	struct thread_tally *thread =
		TABLE_AT(counting->tasks, struct thread_tally, event->task->id);

	thread->seen = true;
	if (thread->last && nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL))
		settle_outcome(g_steal_pointer(&thread->last), event->transition.address);
	if (nrm_event_breaks_flow(event))
		thread->last = NULL;
	switch (event->kind) {
	case NRM_EVENT_RUN:
		count_run(counting, thread, event);
		break;
	case NRM_EVENT_TASK:
		if (event->change.what == NRM_TASK_EXEC)
			g_hash_table_remove(counting->space_of_pid,
					    GINT_TO_POINTER(event->task->pid));
		break;
	case NRM_EVENT_TRANSITION:
		count_transition(totals, event->transition.what);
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

static struct weighed *function_weight(struct totals *totals, const struct nrm_function *function)
{
	struct weighed *weight = TABLE_AT(totals->functions, struct weighed, function->id);

	weight->id = function->id;
	return weight;
}

static void add_block(struct counting *counting, const struct block_tally *tally)
{
	struct totals *totals = counting->totals;
	const struct nrm_block *raw = tally->block;
	bool has_data = counting->replay->info->capabilities & NRM_CAP_DATA;
	uint64_t times = tally->executions;

	*(raw->flags & NRM_BLOCK_KERNEL ? &totals->kernel_instructions
					: &totals->user_instructions) += times * raw->insn_count;
	for (uint32_t i = 0; i < raw->insn_count; i++) {
		const struct nrm_site *site = code_census_add(&counting->code, raw, i);
		const struct nrm_insn *insn = &raw->insns[i];

		totals->categories[site->facts.category] += times;
		function_weight(totals, site->function)->instructions += times;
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
	GArray *threads = counting->totals->threads;
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);

	for (uint32_t id = 1; id < counting->tasks->len; id++) {
		const struct thread_tally *tally =
			TABLE_AT(counting->tasks, struct thread_tally, id);
		const struct nrm_task *task = nrm_reader_task(counting->replay->reader, id);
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
	counting->totals->processes = g_hash_table_size(pids);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct weighed *a = left, *b = right;

	if (a->instructions != b->instructions)
		return a->instructions < b->instructions ? 1 : -1;
	if (a->samples != b->samples)
		return a->samples < b->samples ? 1 : -1;
	return !a->id - !b->id;
}

static void multiply_out(struct counting *counting)
{
	struct totals *totals = counting->totals;
	struct replay *replay = counting->replay;

	for (size_t id = 0; id < counting->blocks->len; id++) {
		g_autofree struct block_tally *tally =
			g_array_index(counting->blocks, struct block_tally *, id);

		if (!tally)
			continue;
		add_block(counting, tally);
		g_free(tally->indirect_conditional);
	}
	for (uint32_t id = 1; id < counting->frame_samples->len; id++) {
		uint64_t samples = g_array_index(counting->frame_samples, uint64_t, id);
		const struct nrm_frame *frame = nrm_reader_frame(replay->reader, id);

		if (samples)
			function_weight(totals, replay_frame_function(replay, frame))->samples +=
				samples;
	}
	add_threads(counting);
	totals->static_instructions = counting->code.instructions;
	totals->code_bytes = counting->code.bytes;
	totals->code_lines = counting->code.lines.items->len;
	totals->code_pages = counting->code.pages.items->len;
	totals->data_lines = counting->data->lines;
	totals->data_pages = counting->data->pages;
	g_array_sort(totals->threads, heaviest_first);
	g_array_sort(totals->functions, heaviest_first);
	while (totals->functions->len &&
	       !g_array_index(totals->functions, struct weighed, totals->functions->len - 1).id)
		g_array_set_size(totals->functions, totals->functions->len - 1);
}

struct nrm_error *totals_count(struct replay *replay, struct totals *ret)
{
	struct counting counting = {
		.replay = replay,
		.totals = ret,
		.blocks = TABLE_NEW(struct block_tally *),
		.tasks = TABLE_NEW(struct thread_tally),
		.frame_samples = TABLE_NEW(uint64_t),
		.space_of_pid = g_hash_table_new(NULL, NULL),
		.data = footprint_new(),
	};

	*ret = (struct totals){
		.functions = TABLE_NEW(struct weighed),
		.threads = TABLE_NEW(struct weighed),
	};
	code_census_init(&counting.code, replay);

	struct nrm_error *error = replay_each(replay, count_event, &counting);

	multiply_out(&counting);
	code_census_clear(&counting.code);
	footprint_free(counting.data);
	g_hash_table_unref(counting.space_of_pid);
	g_array_unref(counting.frame_samples);
	g_array_unref(counting.tasks);
	g_array_unref(counting.blocks);
	return error;
}

void totals_clear(struct totals *totals)
{
	g_array_unref(totals->functions);
	g_array_unref(totals->threads);
}
