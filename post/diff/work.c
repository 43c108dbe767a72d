// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * A round of a loop runs from one execution of some code to its next. A round waits when it stores
 * nothing and either tells the processor or the kernel that it waits, or computes no register from
 * its own earlier value: only another thread can end such a loop.
 */
#include "post/diff/work.h"

#include "libnrm/isa/x86_64.h"
#include "post/profile/weigh.h"

/* The most spans in a round that waits. */
#define LONGEST_ROUND 32
/* A value that is merely passed on is gone after this many rounds. */
#define SETTLING_ROUNDS 3
#define VERDICT_BITS 10

enum trait {
	TRAIT_KNOWN = 1 << 0,
	TRAIT_WORKS = 1 << 1, /* It stores, or does what we cannot see. */
	TRAIT_YIELDS = 1 << 2,
	TRAIT_LOADS = 1 << 3,
	TRAIT_SPILLS = 1 << 4, /* It stores to the stack, as the count of a patient wait may. */
	TRAIT_STRING = 1 << 5,
};

typedef unsigned __int128 register_set;
G_STATIC_ASSERT(NRM_REG_LIMIT <= 128);

struct traits {
	const struct nrm_site *const *sites;
	unsigned int count;
	unsigned int flags;
};

struct step {
	uint32_t span, node;
	uint32_t counted; /* Its instructions, until they are found to wait. */
	bool yields;
};

/* What a thread has run since it last worked. */
struct idle_steps {
	uint64_t count;
	struct step ring[2 * LONGEST_ROUND];
};

struct correction {
	uint64_t strings, waiting;
};

struct shard {
	uint32_t arch;
	struct event_filter filter;
	GArray *traits, *corrections; /* By span, and by node. */
	GHashTable *threads;
	struct verdict {
		uint64_t round; /* A digest of its spans. */
		bool progresses;
	} verdicts[1 << VERDICT_BITS];
};

static bool says_it_waits(uint32_t arch, const struct nrm_site *site)
{
	enum {
		X86_PAUSE = 0x90f3,
		ARM_YIELD = 0xd503203f,
		ARM_WFE = 0xd503205f,
		ARM_ISB = 0xd5033fdf,
		POWER_LOW_PRIORITY = 0x7c210b78,
		POWER_YIELD = 0x7f7bdb78,
	};
	uint32_t word = 0;

	memcpy(&word, site->bytes, MIN(site->facts.length, sizeof(word)));
	word = arch == NRM_ARCH_PPC64 ? GUINT32_FROM_BE(word) : GUINT32_FROM_LE(word);
	if (arch == NRM_ARCH_X86_64)
		return word == X86_PAUSE;
	if (arch == NRM_ARCH_AARCH64)
		return word == ARM_YIELD || word == ARM_WFE || word == ARM_ISB;
	return word == POWER_LOW_PRIORITY || word == POWER_YIELD;
}

static uint64_t sched_yield_number(uint32_t arch)
{
	return arch == NRM_ARCH_X86_64 ? 24 : arch == NRM_ARCH_AARCH64 ? 124 : 158;
}

/* Such a store fails, or changes nothing, while a lock is taken. */
static bool tries_a_lock(uint32_t arch, const struct nrm_site *site)
{
	struct x86_decoded decoded;

	return arch == NRM_ARCH_X86_64 && site->facts.category == NRM_CATEGORY_ATOMIC &&
	       x86_decode(site->bytes, site->facts.length, &decoded) &&
	       (decoded.insn.mnemonic == ZYDIS_MNEMONIC_XCHG ||
		decoded.insn.mnemonic == ZYDIS_MNEMONIC_CMPXCHG);
}

static register_set set_of(const uint8_t ids[NRM_MAX_FACT_REGS])
{
	register_set set = 0;

	for (int i = 0; i < NRM_MAX_FACT_REGS && ids[i]; i++)
		set |= (register_set)(ids[i] != NRM_REG_STACK) << ids[i];
	return set;
}

static unsigned int flags_of(uint32_t arch, const struct nrm_site *site)
{
	const struct nrm_facts *facts = &site->facts;
	const bool calls = facts->flow == NRM_FLOW_CALL || facts->flow == NRM_FLOW_INDIRECT_CALL;

	if (says_it_waits(arch, site))
		return TRAIT_YIELDS;
	if (facts->category == NRM_CATEGORY_STRING)
		return TRAIT_STRING | TRAIT_WORKS;
	if (!facts->category ||
	    (facts->category == NRM_CATEGORY_SYSTEM && facts->flow != NRM_FLOW_SYSCALL))
		return TRAIT_WORKS;
	if ((facts->flags & NRM_FACT_STORE) && !calls && !tries_a_lock(arch, site))
		return memchr(facts->reads, NRM_REG_STACK, sizeof(facts->reads)) ? TRAIT_SPILLS
										 : TRAIT_WORKS;
	return (facts->flags & NRM_FACT_LOAD) && facts->flow != NRM_FLOW_RETURN ? TRAIT_LOADS : 0;
}

static const struct traits *traits_of(struct shard *shard, const struct nrm_code *code,
				      const struct nrm_span *span)
{
	struct traits *traits = TABLE_AT(shard->traits, struct traits, span->id);

	if (G_LIKELY(traits->flags))
		return traits;
	*traits = (struct traits){ code->sites + span->first, span->count, TRAIT_KNOWN };
	for (unsigned int i = 0; i < traits->count; i++)
		traits->flags |= flags_of(shard->arch, traits->sites[i]);
	return traits;
}

static uint64_t string_work(const struct nrm_executed_block *block, const struct nrm_span *span)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	uint64_t work = 0;

	for (uint32_t i = span->first; i < span->first + span->count; i++)
		if (block->code->sites[i]->facts.category == NRM_CATEGORY_STRING &&
		    nrm_executed_accesses(block, i, accesses))
			work += accesses[0].size / WORK_BYTES_PER_INSTRUCTION;
	return work;
}

static struct step *step_at(struct idle_steps *steps, uint64_t index)
{
	return &steps->ring[index % G_N_ELEMENTS(steps->ring)];
}

static const struct traits *traits_at(const struct shard *shard, struct idle_steps *steps,
				      uint64_t index)
{
	return &g_array_index(shard->traits, struct traits, step_at(steps, index)->span);
}

/* Whether a register that the round writes depends for ever on what such a one held at first. */
static bool round_progresses(const struct shard *shard, struct idle_steps *steps, uint64_t first)
{
	register_set old = 0;

	for (int round = 0; round <= SETTLING_ROUNDS; round++) {
		for (uint64_t i = first; i < steps->count; i++) {
			const struct traits *traits = traits_at(shard, steps, i);

			for (unsigned int k = 0; k < traits->count; k++) {
				const struct nrm_facts *facts = &traits->sites[k]->facts;

				if (!round || (old & set_of(facts->reads)))
					old |= set_of(facts->writes);
				else
					old &= ~set_of(facts->writes);
			}
		}
	}
	return old != 0;
}

/* Code also runs twice when two places call it. */
static bool round_repeats(struct idle_steps *steps, uint64_t first)
{
	const uint64_t length = steps->count - first;
	bool same = first >= length;

	for (uint64_t i = first; same && i < steps->count; i++)
		same = step_at(steps, i)->span == step_at(steps, i - length)->span;
	return same;
}

static bool round_waits(struct shard *shard, struct idle_steps *steps, uint64_t first)
{
	struct verdict *verdict;
	unsigned int flags = 0;
	uint64_t digest = 1;

	for (uint64_t i = first; i < steps->count; i++) {
		flags |= traits_at(shard, steps, i)->flags |
			 (step_at(steps, i)->yields ? TRAIT_YIELDS : 0);
		digest = (digest + step_at(steps, i)->span) * 0x9e3779b97f4a7c15;
	}
	if ((flags & (TRAIT_YIELDS | TRAIT_LOADS | TRAIT_SPILLS)) != TRAIT_LOADS)
		return flags & TRAIT_YIELDS;
	verdict = &shard->verdicts[digest >> (64 - VERDICT_BITS)];
	if (verdict->round != digest)
		*verdict = (struct verdict){ digest, round_progresses(shard, steps, first) };
	return !verdict->progresses && round_repeats(steps, first);
}

static void take_idle_span(struct shard *shard, struct idle_steps *steps,
			   const struct nrm_span *span)
{
	const uint64_t oldest = steps->count - MIN(steps->count, LONGEST_ROUND);
	uint64_t after = steps->count;

	while (after > oldest && step_at(steps, after - 1)->span != span->id)
		after--;
	if (after > oldest && round_waits(shard, steps, after - 1)) {
		for (uint64_t i = after - 1; i < steps->count; i++) {
			struct step *step = step_at(steps, i);

			TABLE_AT(shard->corrections, struct correction, step->node)->waiting +=
				step->counted;
			step->counted = 0;
		}
	}
	*step_at(steps, steps->count++) = (struct step){ span->id, span->node, span->count, false };
}

static void take_batch(void *state, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct shard *shard = state;
	struct idle_steps *steps;

	if (!event || !event_filter_keeps(&shard->filter, event))
		return;
	if (!g_hash_table_contains(shard->threads, event->task))
		g_hash_table_insert(shard->threads, (void *)event->task,
				    g_new0(struct idle_steps, 1));
	steps = g_hash_table_lookup(shard->threads, event->task);
	if (nrm_event_is_transition(event, NRM_TRANSITION_SYSCALL) && steps->count &&
	    event->transition.number == sched_yield_number(shard->arch))
		step_at(steps, steps->count - 1)->yields = true;
	else if (nrm_event_is_transition(event, NRM_TRANSITION_SYSCALL) ||
		 nrm_event_breaks_flow(event))
		steps->count = 0;
	for (const struct nrm_span *span = batch->spans; span < batch->spans + batch->span_count;
	     span++) {
		const struct nrm_executed_block *block = &batch->blocks[span->block];
		const unsigned int flags = traits_of(shard, block->code, span)->flags;

		if (flags & TRAIT_STRING)
			TABLE_AT(shard->corrections, struct correction, span->node)->strings +=
				string_work(block, span);
		if (flags & TRAIT_WORKS)
			steps->count = 0;
		else
			take_idle_span(shard, steps, span);
	}
}

static void *shard_new(void *context)
{
	const struct profile *profile = ((struct work *)context)->profile;
	struct shard *shard = g_new(struct shard, 1);

	*shard = (struct shard){ .arch = profile->replay->info->arch,
				 .traits = TABLE_NEW(struct traits),
				 .corrections = TABLE_NEW(struct correction),
				 .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	event_filter_init(&shard->filter, profile->filter, profile->replay);
	return shard;
}

static void merge(void *context, void *state)
{
	g_autofree struct shard *shard = state;
	struct work *work = context;

	for (uint32_t id = 1; id < shard->corrections->len; id++) {
		const struct correction *correction =
			&g_array_index(shard->corrections, struct correction, id);

		if ((correction->strings || correction->waiting) &&
		    weigh_correct(work->profile, id,
				  (int64_t)(correction->strings - correction->waiting))) {
			work->strings += correction->strings;
			work->waiting += correction->waiting;
		}
	}
	event_filter_clear(&shard->filter);
	g_array_unref(shard->traits);
	g_array_unref(shard->corrections);
	g_hash_table_unref(shard->threads);
}

void work_prepare(struct work *work, struct profile *profile)
{
	const uint32_t order = profile->filter->has_cpu ? NRM_ANALYSIS_UNSHARDED : 0;

	*work = (struct work){ .profile = profile };
	if (profile->unit == PROFILE_INSTRUCTIONS)
		replay_add(profile->replay,
			   &(struct nrm_analysis){ .context = work,
						   .flags = NRM_ANALYSIS_STACKS | order,
						   .shard_new = shard_new,
						   .batch = take_batch,
						   .merge = merge });
}
