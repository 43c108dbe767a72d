/* SPDX-License-Identifier: MIT */
/*
 * Code is first translated in short pieces, which is cheap. The records then show which pieces are
 * hot and where they lead, and those are translated again along the way that they mostly take.
 */
#include <string.h>

#include "swtrace/engines/fast/arch/x86_64/cache.h"

#define LEAST_BYTES (256 << 10)
#define SAMPLED_RECORDS 4096
#define HOT_RECORDS 128
#define LEAST_EVIDENCE 16
#define MOST_SAMPLES_SKIPPED 15
#define LEAST_LIKELIHOOD 0.15
/* Past this, a path ends where another hot one begins. */
#define LONG_PATH 32

/* One way out of a fragment, and where it mostly leads, by majority vote. */
struct way {
	uint32_t hits;
	uint32_t lead;
	struct node *next;
};

static void vote(struct fragment *fragment, unsigned int count, struct node *next)
{
	struct way *way;

	if (!fragment->ways)
		fragment->ways = g_new0(struct way, fragment->count);
	way = &fragment->ways[count - 1];
	way->hits++;
	if (!way->lead)
		way->next = next;
	way->lead += way->next == next ? 1 : -1;
}

/* Returns the count of instructions at the busiest exit, or 0 when too little is known. */
static unsigned int busiest_way(const struct fragment *fragment, double *share)
{
	unsigned int best = 0;
	uint64_t total = 0;

	for (unsigned int i = 0; fragment->ways && i < fragment->count; i++) {
		total += fragment->ways[i].hits;
		if (fragment->ways[i].hits > fragment->ways[best].hits)
			best = i;
	}
	if (total < LEAST_EVIDENCE)
		return 0;
	*share = (fragment->ways[best].hits + fragment->ways[best].lead) / 2.0 / (double)total;
	return best + 1;
}

/* Makes the path's last instruction lead where `way` mostly does. */
static bool steer(const struct cache *cache, struct plan *plan, const struct way *way)
{
	struct planned *last = &plan->steps[plan->count - 1];

	last->taken = false;
	if (last->action == ACTION_BRANCH)
		last->taken = last->target == way->next->pc;
	/* Under --function, a lookup is what notices that the call has ended. */
	if (action_is_indirect(last->action) && !cache->space->tracer->options->function &&
	    way->lead > way->hits / 3) {
		last->taken = true;
		last->target = way->next->pc;
	}
	return !plan_ends_at(plan, plan->count - 1) &&
	       plan_next(plan, plan->count - 1) == way->next->pc;
}

static bool plan_hot_path(struct cache *cache, struct fragment *head)
{
	struct fragment *guide = head;
	struct plan *plan = &cache->plan;
	unsigned int heat = head->heat, lap = 0, count;
	double likelihood = 1, share;

	path_start(cache, FLAVOUR_RECORD);
	while ((count = busiest_way(guide, &share)) && plan->count + count <= MAX_FRAGMENT_INSNS) {
		const struct way *way = &guide->ways[count - 1];

		/* What this path takes over need not make a path of its own. */
		guide->heat -= MIN(guide->heat, (unsigned int)(heat * likelihood));
		if (!path_append(plan, guide, count) || !steer(cache, plan, way))
			break;
		likelihood *= share;
		guide = way->next->fragment;
		if (!guide || guide->verifies || guide->mapping != head->mapping ||
		    likelihood < LEAST_LIKELIHOOD)
			break;
		if (guide == head)
			lap = lap ? lap : plan->count;
		if (guide == head ? plan->count + lap > MAX_FRAGMENT_INSNS
				  : !lap && (path_contains(plan, guide->node->pc) ||
					     (guide->hot && plan->count >= LONG_PATH)))
			break;
	}
	if (plan->count && action_is_indirect(plan->steps[plan->count - 1].action))
		plan->steps[plan->count - 1].taken = false;
	return plan->count > 0;
}

static void read_sample(struct cache *cache, const uint8_t *records, size_t size, GPtrArray *heated)
{
	struct nrm_writer *writer = recording_writer(cache->space->tracer->recording);
	struct fragment *previous = NULL;
	uint32_t token, previous_token = 0;
	size_t at = 0;

	for (unsigned int i = 0; i < SAMPLED_RECORDS && at + sizeof(token) <= size; i++) {
		struct fragment *fragment;

		memcpy(&token, records + at, sizeof(token));
		fragment = g_hash_table_lookup(cache->by_token, GUINT_TO_POINTER(token));
		if (!fragment)
			return;
		if (previous)
			vote(previous, nrm_writer_block_insns(writer, previous_token),
			     fragment->node);
		if (!fragment->hot && !fragment->verifies && ++fragment->heat == HOT_RECORDS)
			g_ptr_array_add(heated, fragment);
		previous = fragment;
		previous_token = token;
		at += NRM_RECORD_BYTES(token);
	}
}

void hot_learn(struct cache *cache, const uint8_t *records, size_t size)
{
	g_autoptr(GPtrArray) heated = NULL;

	if (size < LEAST_BYTES || cache->samples_skipped++ < cache->samples_to_skip)
		return;
	heated = g_ptr_array_new();
	read_sample(cache, records, size, heated);
	for (unsigned int i = 0; i < heated->len; i++) {
		struct fragment *fragment = heated->pdata[i];

		if (fragment->node->fragment == fragment && fragment->heat >= HOT_RECORDS &&
		    plan_hot_path(cache, fragment))
			cache_replace(cache, fragment);
	}
	cache->samples_skipped = 0;
	cache->samples_to_skip =
		heated->len ? 0 : MIN(cache->samples_to_skip + 1, MOST_SAMPLES_SKIPPED);
}
