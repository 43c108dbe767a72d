/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/hot.h"

#include <string.h>

#include "swtrace/engines/fast/path.h"
#include "swtrace/engines/fast/translate.h"
#include "swtrace/tracer/tracer.h"

#define BYTES_BETWEEN_SAMPLES (256 << 10)
#define LEAST_SAMPLE_BYTES (16 << 10)
#define SAMPLED_RECORDS 4096
#define LONGER_TO_TEACH 2
#define HOT_RECORDS 128
#define LEAST_EVIDENCE 16
#define LONGEST_PAUSE 127
#define LEAST_LIKELIHOOD 0.15
/* Past this, a path ends where another hot one begins. */
#define LONG_PATH 32

/* One way out of a fragment, and where it mostly leads, by majority vote. */
struct way {
	uint32_t hits;
	uint32_t lead;
	struct node *next; /* NULL for one in another unit. */
};

static void vote(struct fragment *fragment, unsigned int count, struct node *next)
{
	struct way *way;

	if (next->unit != fragment->node->unit)
		next = NULL;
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
static bool steer(const struct view *view, struct plan *plan, const struct way *way, uint64_t base)
{
	struct planned *last = &plan->steps[plan->count - 1];
	uint64_t next;

	last->taken = false;
	if (!way->next)
		return false;
	next = base + way->next->offset;
	if (last->action == ACTION_BRANCH)
		last->taken = last->target == next;
	/* Under --function, a lookup is what notices that the call has ended. */
	if (action_is_indirect(last->action) && !view->space->tracer->options->function &&
	    way->lead > way->hits / 3) {
		last->taken = true;
		last->target = next;
	}
	return !plan_ends_at(plan, plan->count - 1) && plan_next(plan, plan->count - 1) == next;
}

static bool plan_hot_path(struct view *view, struct fragment *head, uint64_t base)
{
	struct fragment *guide = head;
	struct plan *plan = view->copy->cache->plan;
	unsigned int heat = head->heat, lap = 0, count;
	double likelihood = 1, share;

	path_start(view, FLAVOUR_RECORD, base + head->node->offset);
	while ((count = busiest_way(guide, &share)) && plan->count + count <= MAX_FRAGMENT_INSNS) {
		const struct way *way = &guide->ways[count - 1];

		/* What this path takes over need not make a path of its own. */
		guide->heat -= MIN(guide->heat, (unsigned int)(heat * likelihood));
		if (!fragment_append(guide, base, count) || !steer(view, plan, way, base))
			break;
		likelihood *= share;
		guide = way->next->fragment;
		if (!guide || guide->verifies || guide->mapping != head->mapping ||
		    guide->reach != head->reach || likelihood < LEAST_LIKELIHOOD)
			break;
		if (guide == head)
			lap = lap ? lap : plan->count;
		if (guide == head ? plan->count + lap > MAX_FRAGMENT_INSNS
				  : !lap && (path_contains(plan, base + guide->node->offset) ||
					     (guide->hot && plan->count >= LONG_PATH)))
			break;
	}
	if (plan->count && action_is_indirect(plan->steps[plan->count - 1].action))
		plan->steps[plan->count - 1].taken = false;
	return plan->count > 0;
}

/*
 * A unit learns from one process, and then only from one that has run for much longer. Later runs
 * of a program thus have the same records as earlier ones, and are compressed against those.
 */
static bool teaches(const struct hot_pace *pace, struct unit *unit)
{
	if (pace->bytes > unit->taught_bytes * LONGER_TO_TEACH)
		unit->teacher = pace;
	if (unit->teacher != pace || pace->bytes < unit->taught_bytes)
		return false;
	unit->taught_bytes = pace->bytes;
	return true;
}

static void read_sample(struct view *view, const struct hot_pace *pace, const uint8_t *records,
			size_t size, GPtrArray *heated)
{
	struct nrm_writer *writer = recording_writer(view->space->tracer->recording);
	struct fragment *previous = NULL;
	uint32_t token, previous_token = 0;
	size_t at = 0;

	for (unsigned int i = 0; i < SAMPLED_RECORDS && at + sizeof(token) <= size; i++) {
		struct fragment *fragment;

		memcpy(&token, records + at, sizeof(token));
		at += NRM_RECORD_BYTES(token);
		if (!NRM_TOKEN_ID(token))
			continue; /* A marker. */
		fragment =
			g_hash_table_lookup(view->copy->cache->by_token, GUINT_TO_POINTER(token));
		if (fragment && !teaches(pace, fragment->node->unit))
			fragment = NULL;
		if (previous && fragment)
			vote(previous, nrm_writer_block_insns(writer, previous_token),
			     fragment->node);
		if (fragment && !fragment->hot && !fragment->verifies && !fragment->calls &&
		    ++fragment->heat == HOT_RECORDS)
			g_ptr_array_add(heated, fragment);
		previous = fragment;
		previous_token = token;
	}
}

void hot_learn(struct view *view, struct hot_pace *pace, const uint8_t *records, size_t size)
{
	g_autoptr(GPtrArray) heated = NULL;

	pace->bytes += size;
	pace->unsampled_bytes += size;
	if (size < LEAST_SAMPLE_BYTES || view->retired->len ||
	    pace->unsampled_bytes < (size_t)(pace->pause + 1) * BYTES_BETWEEN_SAMPLES)
		return;
	heated = g_ptr_array_new();
	read_sample(view, pace, records, size, heated);
	/* Adding code may free the units that no process uses. */
	for (unsigned int i = heated->len; i-- > 0;)
		if (!view_base_of(view, ((struct fragment *)heated->pdata[i])->node->unit,
				  &(uint64_t){ 0 }))
			g_ptr_array_remove_index(heated, i);
	for (unsigned int i = 0; i < heated->len; i++) {
		struct fragment *fragment = heated->pdata[i];
		uint64_t base;

		view_base_of(view, fragment->node->unit, &base);
		if (fragment_is_live(fragment) && fragment->heat >= HOT_RECORDS &&
		    plan_hot_path(view, fragment, base))
			translate_again(view, fragment, base);
	}
	pace->unsampled_bytes = 0;
	pace->pause = heated->len ? 0 : MIN(pace->pause + 4, LONGEST_PAUSE);
}
