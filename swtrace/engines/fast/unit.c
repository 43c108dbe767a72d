/* SPDX-License-Identifier: MIT */
/* Adds fragments, links them and takes them out again, all while threads run them. */
#include "swtrace/engines/fast/unit.h"

#include <string.h>

#define MAX_STUB_BYTES 32
/* Past this, the code of programs that have ended makes way for new code. */
#define KEPT_BYTES (128 << 20)

struct link {
	struct fragment *from;
	uint32_t site;
	uint32_t next;
	bool unchecked;
};

static int compare_pages(const void *a, const void *b, void *unused)
{
	(void)unused;
	return (a > b) - (a < b);
}

static void fragment_free(void *data, void *unused)
{
	struct fragment *fragment = data;

	(void)unused;
	g_free(fragment->tokens);
	g_free(fragment->ways);
	g_free(fragment);
}

struct unit *unit_new(struct cache *cache, GBytes *key, uint64_t size)
{
	struct unit *unit = g_new0(struct unit, 1);

	unit->cache = cache;
	unit->key = key;
	unit->size = size;
	chunks_init(&unit->chunks);
	for (unsigned int flavour = 0; flavour < FLAVOURS; flavour++)
		unit->nodes[flavour] = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	unit->targets = g_array_new(FALSE, TRUE, sizeof(struct target));
	unit->links = g_array_new(FALSE, TRUE, sizeof(struct link));
	g_array_set_size(unit->links, 1);
	unit->tokens = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	unit->pages = g_tree_new_full(compare_pages, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	unit->stores = g_hash_table_new(NULL, NULL);
	if (key) {
		unit->source = g_ptr_array_new_with_free_func(g_free);
		g_ptr_array_set_size(unit->source, (int)(size / CODE_PAGE_BYTES));
		g_hash_table_insert(cache->units, key, unit);
	}
	return unit;
}

static bool is_known(const struct unit *unit)
{
	return unit->key && g_hash_table_lookup(unit->cache->units, unit->key) == unit;
}

static void set_idle(struct unit *unit, bool idle)
{
	if (unit->idle.data)
		g_queue_unlink(&unit->cache->idle_units, &unit->idle);
	unit->idle.data = idle ? unit : NULL;
	if (idle)
		g_queue_push_tail_link(&unit->cache->idle_units, &unit->idle);
}

static void free_if_unused(struct unit *unit)
{
	GHashTable *by_token = unit->cache->by_token;

	set_idle(unit, !unit->chunks.holders->len && is_known(unit));
	if (unit->chunks.holders->len || is_known(unit))
		return;
	for (unsigned int i = 0; i < unit->tokens->len; i++) {
		void *token = GUINT_TO_POINTER(g_array_index(unit->tokens, uint32_t, i));
		const struct fragment *fragment = g_hash_table_lookup(by_token, token);

		if (fragment && fragment->node->unit == unit)
			g_hash_table_remove(by_token, token);
	}
	for (unsigned int i = 0; i < unit->chunks.list->len; i++)
		g_ptr_array_foreach(((struct chunk *)unit->chunks.list->pdata[i])->fragments,
				    fragment_free, NULL);
	chunks_clear(&unit->chunks, unit->cache);
	for (unsigned int flavour = 0; flavour < FLAVOURS; flavour++)
		g_hash_table_unref(unit->nodes[flavour]);
	g_array_unref(unit->targets);
	g_array_unref(unit->links);
	g_array_unref(unit->tokens);
	g_tree_unref(unit->pages);
	g_hash_table_unref(unit->stores);
	g_clear_pointer(&unit->source, g_ptr_array_unref);
	g_bytes_unref(unit->key);
	g_free(unit);
}

void unit_forget(struct unit *unit)
{
	if (is_known(unit))
		g_hash_table_remove(unit->cache->units, unit->key);
	free_if_unused(unit);
}

bool unit_hold(struct unit *unit, struct copy *copy, uint64_t base)
{
	set_idle(unit, false);
	return chunks_hold(&unit->chunks, copy, base);
}

void unit_release(struct unit *unit, const struct copy *copy)
{
	chunks_release(&unit->chunks, copy);
	free_if_unused(unit);
}

void unit_forget_shared(struct cache *cache)
{
	g_autoptr(GList) units = g_hash_table_get_values(cache->units);

	for (const GList *link = units; link; link = link->next)
		unit_forget(link->data);
}

struct node *unit_find_node(const struct unit *unit, unsigned int flavour, uint64_t offset)
{
	return g_hash_table_lookup(unit->nodes[flavour], GSIZE_TO_POINTER(offset));
}

struct node *unit_node(struct unit *unit, unsigned int flavour, uint64_t offset)
{
	struct node *node = unit_find_node(unit, flavour, offset);

	if (node)
		return node;
	node = g_new(struct node, 1);
	*node = (struct node){ .unit = unit, .offset = offset, .flavour = flavour };
	g_hash_table_insert(unit->nodes[flavour], GSIZE_TO_POINTER(offset), node);
	return node;
}

static struct target *target_of(const struct node *node)
{
	return &g_array_index(node->unit->targets, struct target, node->target - 1);
}

static void set_fragment(struct node *node, struct fragment *fragment)
{
	node->fragment = fragment;
	if (node->target)
		*target_of(node) =
			(struct target){ fragment ? fragment->start : 0, node->offset % TABLE_SLOTS,
					 fragment ? fragment->entries.indirect : 0, node->flavour };
}

const struct target *unit_add_target(struct node *node)
{
	if (!node->target) {
		node->target = node->unit->targets->len + 1;
		g_array_set_size(node->unit->targets, node->target);
		set_fragment(node, node->fragment);
	}
	return target_of(node);
}

bool node_is_foreign(const struct node *node)
{
	return !node->unit->key || node->offset >= node->unit->size;
}

static struct chunk *last_chunk(const struct unit *unit)
{
	const GPtrArray *list = unit->chunks.list;

	return list->len ? list->pdata[list->len - 1] : NULL;
}

/* Every node that a jump leads to gets one at once, as there may be no room when it is needed. */
static void add_stub(struct node *node, uint64_t base, uint64_t origin)
{
	struct chunk *chunk = last_chunk(node->unit);
	struct code *code = &node->unit->cache->code;

	code->origin = origin;
	code->start = node->stub = chunk->end;
	translator_emit_stub(code, base + node->offset, node_is_foreign(node));
	chunks_add(&node->unit->chunks, code, base);
	g_ptr_array_add(chunk->stubs, node);
}

static void point_link(const struct link *link, const struct node *to)
{
	const struct fragment *fragment = to->fragment;
	uint32_t destination = to->stub;

	if (fragment && fragment_is_live(link->from))
		destination = fragment->start + (link->unchecked ? fragment->entries.unchecked
								 : fragment->entries.checked);
	chunks_patch(&to->unit->chunks, to->unit->cache,
		     translator_point_exit(link->site, destination));
}

/* The jumps of dead fragments are sent to the stub for good. */
static void relink(struct node *node)
{
	for (uint32_t *index = &node->links; *index;) {
		struct link *link = &g_array_index(node->unit->links, struct link, *index);

		point_link(link, node);
		if (fragment_is_live(link->from))
			index = &link->next;
		else
			*index = link->next;
	}
}

static void retire(struct fragment *fragment)
{
	struct unit *unit = fragment->node->unit;

	chunks_patch(&unit->chunks, unit->cache, translator_retire(fragment->start));
	unit->retired_targets += fragment->node->target != 0;
}

void unit_kill(struct fragment *fragment)
{
	retire(fragment);
	set_fragment(fragment->node, NULL);
	relink(fragment->node);
}

static size_t guess_bytes(const struct planned *step)
{
	return step->taken && action_is_indirect(step->action) ? sizeof(step->target) : 0;
}

struct fragment *fragment_new(struct node *node, uint64_t base)
{
	const struct plan *plan = node->unit->cache->plan;
	struct fragment *fragment;
	size_t size = 0;

	for (unsigned int i = 0; i < plan->count; i++)
		size += plan->insns[i].length + guess_bytes(&plan->steps[i]);
	fragment = g_malloc0(sizeof(*fragment) + size);
	fragment->node = node;
	fragment->count = plan->count;
	fragment->calls = plan->count && plan->steps[0].action == ACTION_SYSTEM_CALL;
	for (unsigned int i = 0; i < plan->count; i++) {
		const struct planned *step = &plan->steps[i];
		uint64_t guess = step->target - base;

		memcpy(fragment->bytes + fragment->size, plan->insns[i].bytes,
		       plan->insns[i].length);
		fragment->size += plan->insns[i].length;
		memcpy(fragment->bytes + fragment->size, &guess, guess_bytes(step));
		fragment->size += guess_bytes(step);
		fragment->taken |= (uint64_t)step->taken << i;
	}
	return fragment;
}

bool fragment_append(const struct fragment *fragment, uint64_t base, unsigned int count)
{
	const uint8_t *bytes = fragment->bytes, *end = bytes + fragment->size;
	struct plan *plan = fragment->node->unit->cache->plan;
	uint64_t pc = base + fragment->node->offset;

	for (unsigned int i = 0; i < count; i++) {
		struct planned *step = &plan->steps[plan->count];

		if (!plan_append(plan, bytes, end - bytes, pc))
			return false;
		bytes += plan->insns[plan->count - 1].length;
		step->taken = fragment->taken >> i & 1;
		if (guess_bytes(step)) {
			memcpy(&step->target, bytes, sizeof(step->target));
			step->target += base;
			bytes += sizeof(step->target);
		}
		pc = plan_next(plan, plan->count - 1);
	}
	return true;
}

static void note_page(struct fragment *fragment, uint64_t page)
{
	GTree *pages = fragment->node->unit->pages;
	GPtrArray *fragments = g_tree_lookup(pages, GSIZE_TO_POINTER(page));

	if (!fragments)
		g_tree_insert(pages, GSIZE_TO_POINTER(page), fragments = g_ptr_array_new());
	if (!fragments->len || fragments->pdata[fragments->len - 1] != fragment)
		g_ptr_array_add(fragments, fragment);
}

static void note_pages(struct fragment *fragment, const struct plan *plan, uint64_t base)
{
	uint64_t noted = fragment->node->offset / CODE_PAGE_BYTES;

	note_page(fragment, noted);
	for (unsigned int i = 0; i < plan->count; i++) {
		uint64_t first = plan->insns[i].address - base;
		uint64_t ends[] = { first, first + plan->insns[i].length - 1 };

		for (unsigned int j = 0; j < G_N_ELEMENTS(ends); j++)
			if (ends[j] / CODE_PAGE_BYTES != noted)
				note_page(fragment, noted = ends[j] / CODE_PAGE_BYTES);
	}
}

static void note_tokens(struct fragment *fragment, const struct emission *emission)
{
	struct unit *unit = fragment->node->unit;

	for (unsigned int count = 1; count <= fragment->count; count++) {
		if (!emission->tokens[count])
			continue;
		g_hash_table_insert(unit->cache->by_token,
				    GUINT_TO_POINTER(emission->tokens[count]), fragment);
		g_array_append_val(unit->tokens, emission->tokens[count]);
	}
}

/* Writes cache->code for the end of a chunk, and says whether its stubs fit there too. */
static bool emit_into(const struct chunk *chunk, struct emission *emission)
{
	struct code *code = &chunk->unit->cache->code;

	code->start = translator_fragment_start(chunk->end, emission->hot);
	translator_emit_fragment(code, emission);
	return code->start + code->size + emission->exit_count * MAX_STUB_BYTES <=
	       chunk->start + CHUNK_BYTES;
}

static struct chunk *emit(struct unit *unit, struct emission *emission)
{
	struct chunk *chunk = last_chunk(unit);
	struct cache *cache = unit->cache;

	if (chunk && emit_into(chunk, emission))
		return chunk;
	while (cache->idle_units.length &&
	       (cache->chunk_count + 1) * CHUNK_BYTES >= MIN(cache->bytes, KEPT_BYTES))
		unit_forget(g_queue_peek_head(&cache->idle_units));
	chunk = chunks_grow(&unit->chunks, cache, unit);
	cache->full |= !chunk;
	return chunk && emit_into(chunk, emission) ? chunk : NULL;
}

static bool may_skip_check(const struct plan *plan, uint64_t from, uint64_t to)
{
	unsigned int most = plan->records ? UNCHECKED_BYTES_A_BYTE : UNCHECKED_INSNS_A_BYTE;

	return to > from && to / UNCHECKED_WINDOW == from / UNCHECKED_WINDOW &&
	       plan_progress(plan, plan->count) <= (to - from) * most;
}

bool unit_install(struct fragment *fragment, struct emission *emission, uint64_t base,
		  uint64_t origin, GQueue *successors)
{
	struct node *node = fragment->node;
	struct fragment *former = node->fragment;
	struct unit *unit = node->unit;
	struct code *code = &unit->cache->code;
	struct chunk *chunk;

	code->origin = origin;
	chunk = emit(unit, emission);
	if (!chunk) {
		fragment_free(fragment, NULL);
		return false;
	}
	fragment->start = code->start;
	fragment->entries = emission->entries;
	chunks_add(&unit->chunks, code, base);
	g_ptr_array_add(chunk->fragments, fragment);
	note_pages(fragment, emission->plan, base);
	note_tokens(fragment, emission);
	set_fragment(node, fragment);
	for (unsigned int i = 0; i < emission->exit_count; i++) {
		struct node *to = unit_node(unit, node->flavour, emission->exits[i].target - base);
		struct link link = { fragment, emission->exits[i].site, to->links,
				     may_skip_check(emission->plan, node->offset, to->offset) };

		if (!to->stub)
			add_stub(to, base, origin);
		point_link(&link, to);
		to->links = unit->links->len;
		g_array_append_val(unit->links, link);
		if (successors && !to->fragment)
			g_queue_push_tail(successors, to);
	}
	if (former)
		retire(former);
	relink(node);
	return true;
}

bool unit_invalidate(struct unit *unit, uint64_t start, uint64_t end)
{
	void *first = GSIZE_TO_POINTER(start / CODE_PAGE_BYTES);
	bool found = false;
	GTreeNode *page;

	while (start < end && (page = g_tree_lower_bound(unit->pages, first)) &&
	       GPOINTER_TO_SIZE(g_tree_node_key(page)) <= (end - 1) / CODE_PAGE_BYTES) {
		GPtrArray *fragments = g_tree_node_value(page);

		for (unsigned int i = 0; i < fragments->len; i++)
			if (fragment_is_live(fragments->pdata[i]))
				unit_kill(fragments->pdata[i]);
		g_tree_remove(unit->pages, g_tree_node_key(page));
		found = true;
	}
	return found;
}
