// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * -sharing: cache lines that move between threads. A *turn* is what one thread does to a line until
 * another touches it. The line moves when a turn writes what another thread holds, or reads what
 * another has written. That is false sharing when the two turns have no such byte in common.
 *
 * Recording makes threads take longer turns than they do untraced. So beside the moves in the
 * trace, it counts those that the two turns would cause if they ran side by side.
 */
#include "post/analyses/analysis.h"
#include "post/analyses/models/line_map.h"
#include "post/analyses/objects.h"
#include "post/analyses/references.h"
#include "post/io/numbers.h"
#include "post/profile/tally.h"

#define MASK_BITS 64
#define MOST_SIDES 4

enum column {
	TRUE_MOVES,
	FALSE_MOVES,
	POSSIBLE_TRUE,
	POSSIBLE_FALSE,
	POSSIBLE,
	COLUMN_COUNT,
};

static const struct cost_layout layout = {
	.rank = POSSIBLE,
	.count = COLUMN_COUNT,
	.columns = {
		[TRUE_MOVES] = { "true_moves", "True", "TrueShare" },
		[FALSE_MOVES] = { "false_moves", "False", "FalseShare" },
		[POSSIBLE_TRUE] = { "possible_true_moves", "Could: true", NULL },
		[POSSIBLE_FALSE] = { "possible_false_moves", "false", NULL },
		[POSSIBLE] = { "possible_moves", NULL, NULL },
	},
};

struct turn {
	uint32_t task; /* 0 for none. */
	uint32_t site; /* Its latest write, or else its latest read. */
	uint64_t read, written; /* A bit for each byte, or for each 64th of a longer line. */
	uint64_t accesses, writes;
	uint64_t position; /* Of its latest access. */
};

/* A line that a second thread has touched. */
struct shared_line {
	struct data_use place;
	struct turn previous, last_write;
	uint64_t holders; /* A bit for each task, modulo 64. */
	uint64_t sums[COLUMN_COUNT];
};

struct line {
	struct turn turn;
	uint32_t shared; /* Its index among the shared lines, or 0. */
};

/* One thread's instruction, as a party to the moves of one line. */
struct side {
	uint32_t shared, task;
	uint64_t site;
	uint64_t read, written, weight;
};

struct thread {
	bool seen, has_siblings;
	uint64_t first_position;
};

struct sharing {
	struct study *study;
	unsigned int line_bits, grain_bits;
	struct line_map indexes;
	GArray *lines, *shared, *threads;
	struct tally sides;
	struct costs costs;
	GPtrArray *plans;
	struct data_use now;
	bool follows_user_data;
};

static struct shared_line *shared_at(const struct sharing *sharing, uint32_t index)
{
	return &g_array_index(sharing->shared, struct shared_line, index);
}

static void add_side(struct sharing *sharing, uint32_t shared, const struct turn *turn,
		     uint64_t weight)
{
	struct side *side =
		TALLY_AT(&sharing->sides, struct side, shared, turn->task, turn->site, 0, 0, 0);

	side->read |= turn->read;
	side->written |= turn->written;
	side->weight += weight;
}

static void count_move(struct sharing *sharing, uint32_t index, const struct turn *from,
		       const struct turn *to, bool is_true)
{
	const bool lived_together =
		TABLE_AT(sharing->threads, struct thread, to->task)->first_position <=
		from->position;
	const uint64_t possible =
		lived_together ? MIN(MIN(from->accesses, to->accesses), from->writes + to->writes)
			       : 1;
	uint64_t *all[] = { shared_at(sharing, index)->sums, costs_at(&sharing->costs, to->site) };

	for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
		all[i][is_true ? TRUE_MOVES : FALSE_MOVES]++;
		all[i][is_true ? POSSIBLE_TRUE : POSSIBLE_FALSE] += possible;
		all[i][POSSIBLE] += possible;
	}
	add_side(sharing, index, from, possible);
	add_side(sharing, index, to, possible);
}

static void end_turn(struct sharing *sharing, const struct line *line)
{
	struct shared_line *shared = shared_at(sharing, line->shared);
	const struct turn *turn = &line->turn, *previous = &shared->previous,
			  *writer = &shared->last_write;
	const uint64_t own = 1ULL << turn->task % MASK_BITS;
	const bool fetches = !(shared->holders & own) && writer->task && writer->task != turn->task;
	const bool needs_news = fetches && ((turn->read | turn->written) & writer->written);

	if (turn->writes && previous->task)
		count_move(sharing, line->shared, previous, turn,
			   needs_news || (turn->written & (previous->read | previous->written)));
	else if (fetches)
		count_move(sharing, line->shared, writer, turn, needs_news);
	shared->holders = turn->writes ? own : shared->holders | own;
	shared->previous = *turn;
	if (turn->writes)
		shared->last_write = *turn;
}

static void change_thread(struct sharing *sharing, struct line *line, uint64_t address)
{
	if (line->turn.task && !line->shared) {
		line->shared = sharing->shared->len;
		TABLE_AT(sharing->shared, struct shared_line, line->shared);
	}
	if (line->shared) {
		shared_at(sharing, line->shared)->place = sharing->now;
		shared_at(sharing, line->shared)->place.address = address;
		end_turn(sharing, line);
	}
	line->turn = (struct turn){ .task = sharing->now.task->id };
}

static inline void touch(struct sharing *sharing, uint32_t site, uint64_t address, uint64_t size,
			 unsigned int use)
{
	const uint64_t offset = address % (1ULL << sharing->line_bits);
	const unsigned int first = offset >> sharing->grain_bits,
			   last = (offset + size - 1) >> sharing->grain_bits;
	const uint64_t mask = UINT64_MAX >> (MASK_BITS - 1 - (last - first)) << first;
	uint32_t *index =
		line_map_at(&sharing->indexes,
			    address_in_process(address, sharing->now.task) >> sharing->line_bits);
	struct line *line;

	if (G_UNLIKELY(!*index))
		*index = sharing->lines->len;
	line = TABLE_AT(sharing->lines, struct line, *index);
	if (G_UNLIKELY(line->turn.task != sharing->now.task->id))
		change_thread(sharing, line, address - offset);
	line->turn.accesses++;
	line->turn.position = sharing->now.position;
	line->turn.read |= use & REFERENCE_READ ? mask : 0;
	if (use & REFERENCE_WRITE) {
		line->turn.written |= mask;
		line->turn.writes++;
	}
	if ((use & REFERENCE_WRITE) || !line->turn.writes)
		line->turn.site = site;
}

static inline void refer(void *state, uint32_t site, uint64_t address, uint64_t size,
			 unsigned int use)
{
	struct sharing *sharing = state;
	const uint64_t line_size = 1ULL << sharing->line_bits,
		       room = line_size - address % line_size;

	if (!sharing->follows_user_data && (int64_t)address >= 0)
		return;
	touch(sharing, site, address, MIN(size, room), use);
	if (G_UNLIKELY(size > room))
		touch(sharing, site, address + room, size - room, use);
}

static void take_batch(void *state, const struct nrm_batch *batch)
{
	struct sharing *sharing = state;
	const uint64_t line_size = 1ULL << sharing->line_bits;
	struct thread *thread;

	if (!batch->event || batch->warming)
		return;
	thread = TABLE_AT(sharing->threads, struct thread, batch->event->task->id);
	if (!thread->seen)
		thread->first_position = batch->position;
	thread->seen = true;
	sharing->follows_user_data = thread->has_siblings;
	sharing->now = (struct data_use){ .task = batch->event->task,
					  .position = batch->position,
					  .time = batch->event->time };
	for (const struct nrm_executed_block *block = batch->blocks;
	     block < batch->blocks + batch->block_count; block++) {
		void **plan = code_slot(sharing->plans, block->code);

		references_each(*plan ?: (*plan = references_new(block->code, line_size)), block,
				line_size, refer, sharing);
		sharing->now.position += block->code->insn_count;
	}
}

static void *only_shard(void *sharing)
{
	return sharing;
}

static void end_all_turns(void *state, G_GNUC_UNUSED void *shard)
{
	struct sharing *sharing = state;

	for (guint i = 0; i < sharing->lines->len; i++)
		if (g_array_index(sharing->lines, struct line, i).shared)
			end_turn(sharing, &g_array_index(sharing->lines, struct line, i));
}

/* Returns whether any two threads can share a line. */
static bool find_siblings(struct sharing *sharing)
{
	const struct replay *replay = sharing->study->replay;
	g_autoptr(GHashTable) with_threads = g_hash_table_new(NULL, NULL);
	const struct nrm_task *task;

	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++)
		if (task->tid != task->pid && task->instructions)
			g_hash_table_add(with_threads, GINT_TO_POINTER(task->pid));
	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++)
		TABLE_AT(sharing->threads, struct thread, id)->has_siblings =
			g_hash_table_contains(with_threads, GINT_TO_POINTER(task->pid));
	return g_hash_table_size(with_threads) ||
	       ((replay->info->capabilities & NRM_CAP_KERNEL) && nrm_trace_task(replay->trace, 2));
}

static void *start(struct study *study)
{
	struct sharing *sharing = g_new0(struct sharing, 1);

	sharing->study = study;
	sharing->line_bits = __builtin_ctzll(study->shapes.of[SHAPE_D1].line);
	sharing->grain_bits = __builtin_ctzll(MAX(study->shapes.of[SHAPE_D1].line / MASK_BITS, 1));
	sharing->lines = g_array_set_size(TABLE_NEW(struct line), 1);
	sharing->shared = g_array_set_size(TABLE_NEW(struct shared_line), 1);
	sharing->threads = TABLE_NEW(struct thread);
	sharing->sides = TALLY_NEW(struct side, read);
	sharing->costs = costs_new(&layout);
	sharing->plans = g_ptr_array_new_with_free_func(g_free);
	if (find_siblings(sharing))
		replay_add(study->replay, &(struct nrm_analysis){ .context = sharing,
								  .flags = NRM_ANALYSIS_UNSHARDED,
								  .shard_new = only_shard,
								  .batch = take_batch,
								  .merge = end_all_turns });
	return sharing;
}

static int most_moves_first(const void *left, const void *right)
{
	const struct shared_line *a = *(void *const *)left, *b = *(void *const *)right;

	return order_of(b->sums[POSSIBLE], a->sums[POSSIBLE]);
}

static int heaviest_side_first(const void *left, const void *right)
{
	return order_of(((const struct side *)right)->weight, ((const struct side *)left)->weight);
}

/* A side that is shown, and the first byte that it wrote or else read. */
struct party {
	const struct side *side;
	struct data_use use;
};

static GArray *choose_parties(struct sharing *sharing, const GPtrArray *lines)
{
	g_autoptr(GArray) room = TABLE_NEW(uint8_t);
	GArray *parties = TABLE_NEW(struct party);

	for (guint i = 0; i < lines->len; i++)
		*TABLE_AT(room, uint8_t,
			  (struct shared_line *)lines->pdata[i] - shared_at(sharing, 0)) =
			MOST_SIDES;
	g_array_sort(sharing->sides.items, heaviest_side_first);
	for (guint i = 0; i < sharing->sides.items->len; i++) {
		const struct side *side = &TALLY_ITEMS(sharing->sides, struct side)[i];
		struct party party = { side, shared_at(sharing, side->shared)->place };
		uint8_t *left = TABLE_AT(room, uint8_t, side->shared);

		if (!*left)
			continue;
		--*left;
		party.use.address += (uint64_t)__builtin_ctzll(side->written ?: side->read)
				     << sharing->grain_bits;
		g_array_append_val(parties, party);
	}
	return parties;
}

static json_t *party_to_json(struct sharing *sharing, const struct party *party)
{
	const struct side *side = party->side;
	const uint64_t bytes = side->written ?: side->read;
	struct replay *replay = sharing->study->replay;
	struct objects *objects = sharing->study->objects;
	json_t *result =
		place_to_json(replay, nrm_replay_site(replay->core, side->site), PLACE_LINE);

	json_object_update_new(
		result, json_pack("{si sb si si so so}", "tid",
				  nrm_trace_task(replay->trace, side->task)->tid, "writes",
				  side->written != 0, "first_byte",
				  __builtin_ctzll(bytes) << sharing->grain_bits, "last_byte",
				  ((MASK_BITS - __builtin_clzll(bytes)) << sharing->grain_bits) - 1,
				  "object", objects_to_json(objects, party->use.object), "field",
				  json_take_text(objects_field(objects, party->use.object,
							       party->use.offset))));
	return result;
}

static json_t *line_to_json(struct sharing *sharing, const struct shared_line *line,
			    const GArray *parties)
{
	json_t *sides = json_array();
	json_t *result = json_pack(
		"{so ss so}", "address",
		json_take_text(g_strdup_printf("0x%" PRIx64, line->place.address)), "kind",
		line->sums[POSSIBLE_FALSE] > line->sums[POSSIBLE_TRUE] ? "false" : "true", "sides",
		sides);

	for (int i = 0; i < COLUMN_COUNT; i++)
		result_set_count(result, layout.columns[i].key, line->sums[i]);
	for (guint i = 0; i < parties->len; i++)
		if (shared_at(sharing, g_array_index(parties, struct party, i).side->shared) ==
		    line)
			json_array_append_new(
				sides,
				party_to_json(sharing, &g_array_index(parties, struct party, i)));
	return result;
}

static struct nrm_error *describe(void *state, json_t *totals, json_t *results)
{
	struct sharing *sharing = state;
	const struct study *study = sharing->study;
	g_autoptr(GPtrArray) lines = g_ptr_array_new();
	g_autoptr(GPtrArray) uses = g_ptr_array_new();
	g_autoptr(GArray) parties = NULL;
	json_t *list = json_array();

	json_object_set_new(results, "cache_lines", list);
	for (guint i = 1; i < sharing->shared->len; i++)
		if (shared_at(sharing, i)->sums[POSSIBLE])
			g_ptr_array_add(lines, shared_at(sharing, i));
	result_set_count(totals, "moved_lines", lines->len);
	g_ptr_array_sort(lines, most_moves_first);
	g_ptr_array_set_size(lines, (int)MIN(lines->len, study->request.top));
	parties = choose_parties(sharing, lines);
	for (guint i = 0; i < parties->len; i++)
		g_ptr_array_add(uses, &g_array_index(parties, struct party, i).use);
	NRM_TRY(objects_find(study->objects, uses));
	for (guint i = 0; i < lines->len; i++)
		json_array_append_new(list, line_to_json(sharing, lines->pdata[i], parties));
	costs_totals_to_json(&sharing->costs, totals);
	costs_to_json(&sharing->costs, study->replay, study->request.top, NULL, results);
	return NULL;
}

static void print_line(const json_t *line, struct output *out)
{
	const json_t *side;

	output_printf(out, "%s, %s sharing in ", result_text(line, "address"),
		      result_text(line, "kind"));
	object_print(json_object_get(json_array_get(json_object_get(line, "sides"), 0), "object"),
		     out);
	RESULT_FOR_EACH(side, line, "sides")
	{
		output_printf(out, "\n    thread %" PRIu64 " %s ", result_count(side, "tid"),
			      json_is_true(json_object_get(side, "writes")) ? "writes" : "reads");
		output_printable(out, result_text(side, "field"));
		output_printf(out, " (bytes %" PRIu64 " to %" PRIu64 ") in ",
			      result_count(side, "first_byte"), result_count(side, "last_byte"));
		place_print(side, out);
	}
}

static void print(const json_t *totals, const json_t *results, struct output *out)
{
	if (!result_count(totals, "moved_lines")) {
		output_text(out, "Sharing: no cache line moves between threads.\n");
		return;
	}
	output_printf(
		out,
		"Sharing: %" PRIu64 " cache lines move between threads, %" PRIu64
		" times for bytes that both use (true)\nand %" PRIu64
		" times for other bytes (false). \"Could\" is how often they would move if the\nthreads ran side by side, which recording hinders.\n",
		result_count(totals, "moved_lines"), result_count(totals, "true_moves"),
		result_count(totals, "false_moves"));
	costs_print_table(&layout, results, "cache_lines", "Cache line", print_line, out);
	costs_print(&layout, results, out);
}

static const struct costs *costs_by_site(const void *state)
{
	return &((const struct sharing *)state)->costs;
}

static void sharing_free(void *state)
{
	struct sharing *sharing = state;

	line_map_clear(&sharing->indexes);
	g_array_unref(sharing->lines);
	g_array_unref(sharing->shared);
	g_array_unref(sharing->threads);
	tally_clear(&sharing->sides);
	costs_clear(&sharing->costs);
	g_ptr_array_unref(sharing->plans);
	g_free(sharing);
}

const struct analysis_type sharing_analysis = {
	.name = "sharing",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.names_data = true,
	.start = start,
	.describe = describe,
	.print = print,
	.costs = costs_by_site,
	.free = sharing_free,
};
