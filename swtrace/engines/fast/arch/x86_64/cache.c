/* SPDX-License-Identifier: MIT */
/* Adds fragments, links them and takes them out again, all while other threads run them. */
#include "swtrace/engines/fast/arch/x86_64/cache.h"

#include <string.h>

struct link {
	struct fragment *from;
	uint32_t site;
	uint32_t next;
};

static int compare_pages(const void *a, const void *b, void *unused)
{
	(void)unused;
	return (a > b) - (a < b);
}

static void fragment_free(void *data)
{
	struct fragment *fragment = data;

	g_free(fragment->tokens);
	g_free(fragment->ways);
	g_free(fragment);
}

static struct assembler assembler_at(const struct cache *cache, uint8_t *code, uint32_t start)
{
	return (struct assembler){
		.code = code,
		.start = start,
		.offset = start,
		.origin = cache->arena->origin,
		.probe = NO_PROBE,
	};
}

struct cache *cache_new(struct space *space, struct arena *arena)
{
	struct cache *cache = g_new0(struct cache, 1);
	struct assembler as;

	cache->space = space;
	cache->arena = arena;
	cache->used = FRAGMENTS_START;
	for (unsigned int flavour = 0; flavour < FLAVOURS; flavour++) {
		cache->nodes[flavour] = g_hash_table_new(NULL, NULL);
		cache->slots[flavour] = g_new0(struct fragment *, TABLE_SLOTS);
	}
	cache->stubs = g_ptr_array_new_with_free_func(g_free);
	cache->fragments = g_ptr_array_new_with_free_func(fragment_free);
	cache->by_token = g_hash_table_new(NULL, NULL);
	cache->links = g_array_new(FALSE, TRUE, sizeof(struct link));
	g_array_set_size(cache->links, 1);
	cache->pages =
		g_tree_new_full(compare_pages, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	cache->unsteady_pages = g_hash_table_new(NULL, NULL);
	cache->announcers = g_hash_table_new(NULL, NULL);
	as = assembler_at(cache, arena->code, 0);
	emit_runtime(&as);
	return cache;
}

void cache_clear(struct cache *cache)
{
	for (unsigned int flavour = 0; flavour < FLAVOURS; flavour++) {
		g_hash_table_remove_all(cache->nodes[flavour]);
		memset(cache->slots[flavour], 0, TABLE_SLOTS * sizeof(struct fragment *));
		memset(cache->arena->code + TABLE_OFFSET(flavour), 0, TABLE_BYTES);
	}
	g_ptr_array_set_size(cache->stubs, 0);
	g_ptr_array_set_size(cache->fragments, 0);
	g_array_set_size(cache->links, 1);
	g_hash_table_remove_all(cache->by_token);
	g_tree_remove_all(cache->pages);
	cache->used = FRAGMENTS_START;
	cache->full = false;
	cache->space->generation++;
}

void cache_free(struct cache *cache)
{
	for (unsigned int flavour = 0; flavour < FLAVOURS; flavour++) {
		g_hash_table_unref(cache->nodes[flavour]);
		g_free(cache->slots[flavour]);
	}
	g_ptr_array_unref(cache->stubs);
	g_ptr_array_unref(cache->fragments);
	g_array_unref(cache->links);
	g_hash_table_unref(cache->by_token);
	g_tree_unref(cache->pages);
	g_hash_table_unref(cache->unsteady_pages);
	g_hash_table_unref(cache->announcers);
	arena_unref(cache->arena);
	g_free(cache);
}

static struct node *find_node(const struct cache *cache, enum flavour flavour, uint64_t pc)
{
	return g_hash_table_lookup(cache->nodes[flavour], GSIZE_TO_POINTER(pc));
}

static struct node *node_at(struct cache *cache, enum flavour flavour, uint64_t pc)
{
	struct node *node = find_node(cache, flavour, pc);
	struct assembler as;

	if (node)
		return node;
	node = g_new0(struct node, 1);
	node->pc = pc;
	node->flavour = flavour;
	node->stub = STUBS_START + cache->stubs->len * STUB_BYTES;
	as = assembler_at(cache, cache->arena->code + node->stub, node->stub);
	emit_stub(&as, pc);
	g_ptr_array_add(cache->stubs, node);
	g_hash_table_insert(cache->nodes[flavour], GSIZE_TO_POINTER(pc), node);
	return node;
}

/* One store, which comes after those of the code that it leads to. */
static void publish(const struct cache *cache, int32_t offset, uint32_t word)
{
	__asm__ volatile("movl %1, (%0)"
			 :
			 : "r"(cache->arena->code + offset), "r"(word)
			 : "memory");
}

static void point_jump(const struct cache *cache, uint32_t site, uint32_t to)
{
	publish(cache, (int32_t)site, to - (site + 4));
}

static bool is_live(const struct fragment *fragment)
{
	return fragment->node->fragment == fragment;
}

static void point_link(const struct cache *cache, const struct link *link, const struct node *to)
{
	uint64_t from = link->from->node->pc;

	if (!to->fragment)
		point_jump(cache, link->site, to->stub);
	else if (to->pc > from && to->pc / UNCHECKED_WINDOW == from / UNCHECKED_WINDOW)
		point_jump(cache, link->site, to->fragment->unchecked_entry);
	else
		point_jump(cache, link->site, to->fragment->start + CHECKED_ENTRY);
}

/* The jumps of dead fragments are sent to the stub for good. */
static void relink(struct cache *cache, struct node *node)
{
	for (uint32_t *index = &node->links; *index;) {
		struct link *link = &g_array_index(cache->links, struct link, *index);

		if (is_live(link->from)) {
			point_link(cache, link, node);
			index = &link->next;
		} else {
			point_jump(cache, link->site, node->stub);
			*index = link->next;
		}
	}
}

/* Sends lookups that have got past `previous`, or that are just starting, to `next`. */
static void point_chain(struct cache *cache, const struct node *node, struct fragment *previous,
			struct fragment *next)
{
	uint32_t entry = next ? next->start + INDIRECT_ENTRY : RUNTIME_INDIRECT;
	uint32_t slot = node->pc % TABLE_SLOTS;

	if (previous) {
		previous->next_in_slot = next;
		point_jump(cache, previous->start + CHAIN_SITE, entry);
	} else {
		cache->slots[node->flavour][slot] = next;
		publish(cache, TABLE_OFFSET(node->flavour) + 4 * (int32_t)slot, entry);
	}
}

static void add_to_table(struct cache *cache, struct node *node)
{
	struct fragment *fragment = node->fragment;

	node->indirect = true;
	if (!fragment || fragment->in_table)
		return;
	fragment->in_table = true;
	point_chain(cache, node, fragment, cache->slots[node->flavour][node->pc % TABLE_SLOTS]);
	point_chain(cache, node, NULL, fragment);
}

static void kill_fragment(struct cache *cache, struct fragment *fragment)
{
	struct node *node = fragment->node;
	struct fragment *previous = NULL;

	node->fragment = NULL;
	relink(cache, node);
	if (!fragment->in_table)
		return;
	for (struct fragment *other = cache->slots[node->flavour][node->pc % TABLE_SLOTS];
	     other != fragment; other = other->next_in_slot)
		previous = other;
	point_chain(cache, node, previous, fragment->next_in_slot);
}

static void note_page(struct cache *cache, struct fragment *fragment, uint64_t address)
{
	void *key = GSIZE_TO_POINTER(address >> PAGE_SHIFT_4K);
	GPtrArray *fragments = g_tree_lookup(cache->pages, key);

	if (!fragments)
		g_tree_insert(cache->pages, key, fragments = g_ptr_array_new());
	if (!fragments->len || fragments->pdata[fragments->len - 1] != fragment)
		g_ptr_array_add(fragments, fragment);
}

static size_t guess_bytes(const struct planned *step)
{
	return step->taken && action_is_indirect(step->action) ? sizeof(step->target) : 0;
}

static struct fragment *fragment_new(struct cache *cache, struct node *node, bool verifies)
{
	const struct plan *plan = &cache->plan;
	uint64_t page = UINT64_MAX;
	struct fragment *fragment;
	size_t size = 0;

	for (unsigned int i = 0; i < plan->count; i++)
		size += plan->insns[i].length + guess_bytes(&plan->steps[i]);
	fragment = g_malloc0(sizeof(*fragment) + size);
	fragment->node = node;
	fragment->start = cache->used;
	fragment->count = plan->count;
	fragment->verifies = verifies;
	fragment->mapping = space_mapping(cache->space, node->pc);
	for (unsigned int i = 0; i < plan->count; i++) {
		const struct nrm_insn *insn = &plan->insns[i];
		uint64_t last = insn->address + insn->length - 1;

		memcpy(fragment->bytes + fragment->size, insn->bytes, insn->length);
		fragment->size += insn->length;
		memcpy(fragment->bytes + fragment->size, &plan->steps[i].target,
		       guess_bytes(&plan->steps[i]));
		fragment->size += guess_bytes(&plan->steps[i]);
		fragment->taken |= (uint64_t)plan->steps[i].taken << i;
		if (insn->address >> PAGE_SHIFT_4K != page)
			note_page(cache, fragment, insn->address);
		if (last >> PAGE_SHIFT_4K != insn->address >> PAGE_SHIFT_4K)
			note_page(cache, fragment, last);
		page = last >> PAGE_SHIFT_4K;
	}
	g_ptr_array_add(cache->fragments, fragment);
	return fragment;
}

static struct emission emission_for(const struct cache *cache, const struct fragment *fragment)
{
	return (struct emission){
		.plan = &cache->plan,
		.flavour = fragment->node->flavour,
		.verifies = fragment->verifies,
		.hot = fragment->hot,
		.watches_frame = cache->space->tracer->options->function,
		.stub = fragment->node->stub,
	};
}

static uint32_t define_prefix(const struct cache *cache, uint32_t token, unsigned int count)
{
	return nrm_define_block_prefix(recording_writer(cache->space->tracer->recording), token,
				       count, cache->plan.steps[count - 1].value_count);
}

static bool define_blocks(struct cache *cache, struct fragment *fragment, uint32_t *tokens)
{
	const struct plan *plan = &cache->plan;
	struct nrm_block block = plan_block(plan);

	block.mapping = fragment->mapping;
	block.generation = cache->space->generation;
	fragment->token = recording_define_block(cache->space->tracer->recording,
						 space_pid(cache->space), &block);
	for (unsigned int count = plan->count; fragment->token && count; count--) {
		enum action action = plan->steps[count - 1].action;

		if (count == plan->count)
			tokens[count] = fragment->token;
		else if (action != ACTION_COPY && action != ACTION_JUMP && action != ACTION_CALL)
			tokens[count] = define_prefix(cache, fragment->token, count);
		else
			continue;
		if (!tokens[count])
			return false;
		g_hash_table_insert(cache->by_token, GUINT_TO_POINTER(tokens[count]), fragment);
	}
	return fragment->token;
}

static bool has_room(struct cache *cache)
{
	size_t stubs = cache->stubs->len + 2 * (MAX_FRAGMENT_INSNS + 1);

	cache->full |= cache->used + MAX_FRAGMENT_BYTES > FRAGMENTS_END ||
		       STUBS_START + stubs * STUB_BYTES > FRAGMENTS_START;
	return !cache->full;
}

/* Writes the code of cache->plan, and makes it the node's. */
static bool install(struct cache *cache, struct fragment *fragment, GQueue *successors)
{
	struct assembler as = assembler_at(cache, cache->arena->code + cache->used, cache->used);
	struct emission emission = emission_for(cache, fragment);
	struct node *node = fragment->node;

	if (node->flavour == FLAVOUR_RECORD && !define_blocks(cache, fragment, emission.tokens))
		return false;
	emit_fragment(&as, &emission);
	cache->used = (as.offset + FRAGMENT_ALIGNMENT - 1) & -FRAGMENT_ALIGNMENT;
	fragment->unchecked_entry = emission.unchecked_entry;
	if (node->fragment)
		kill_fragment(cache, node->fragment);
	node->fragment = fragment;
	for (unsigned int i = 0; i < emission.exit_count; i++) {
		struct node *to = node_at(cache, node->flavour, emission.exits[i].target);
		struct link link = { fragment, emission.exits[i].site, to->links };

		point_link(cache, &link, to);
		to->links = cache->links->len;
		g_array_append_val(cache->links, link);
		if (successors && !to->fragment)
			g_queue_push_tail(successors, to);
	}
	relink(cache, node);
	if (node->indirect)
		add_to_table(cache, node);
	return true;
}

void cache_replace(struct cache *cache, struct fragment *cold)
{
	struct fragment *fragment;

	if (!has_room(cache))
		return;
	fragment = fragment_new(cache, cold->node, false);
	fragment->hot = true;
	install(cache, fragment, NULL);
}

/* Adds to `likely`, unless that is NULL, the nodes that will probably be reached from it. */
static struct fragment *translate(struct cache *cache, const struct request *request, uint64_t pc,
				  GQueue *likely)
{
	const struct plan *plan = &cache->plan;
	struct fragment *fragment;
	bool verifies;

	if (!has_room(cache) || !path_choose(cache, request, pc, &verifies))
		return NULL;
	fragment = fragment_new(cache, node_at(cache, request->flavour, pc), verifies);
	if (!install(cache, fragment, likely))
		return NULL;
	for (unsigned int i = 0; likely && i < plan->count; i++) {
		enum action action = plan->steps[i].action;
		struct node *after;

		if (action != ACTION_CALL && action != ACTION_INDIRECT_CALL)
			continue;
		after = node_at(cache, request->flavour,
				plan->insns[i].address + plan->insns[i].length);
		add_to_table(cache, after);
		g_queue_push_head(likely, after);
	}
	return fragment;
}

static bool is_stale(const struct cache *cache, const struct fragment *fragment)
{
	uint8_t now[MAX_FRAGMENT_INSNS * NRM_MAX_INSN_BYTES];
	size_t size = fragment->size;

	return fragment->verifies &&
	       (space_read_code(cache->space, fragment->node->pc, now, size) != size ||
		memcmp(now, fragment->bytes, size) != 0);
}

bool cache_has(const struct cache *cache, enum flavour flavour, uint64_t pc)
{
	const struct node *node = find_node(cache, flavour, pc);

	return node && node->fragment;
}

struct fragment *cache_fragment(struct cache *cache, const struct request *request)
{
	struct node *node = find_node(cache, request->flavour, request->pc);
	struct fragment *fragment = node ? node->fragment : NULL;
	GQueue likely = G_QUEUE_INIT;

	if (fragment && is_stale(cache, fragment)) {
		kill_fragment(cache, g_steal_pointer(&fragment));
		cache->space->generation++;
	}
	if (!fragment)
		fragment = translate(cache, request, request->pc, request->ahead ? &likely : NULL);
	for (unsigned int count = 0; count < request->ahead && likely.length;) {
		node = g_queue_pop_head(&likely);
		if (!node->fragment && translate(cache, request, node->pc, &likely))
			count++;
	}
	g_queue_clear(&likely);
	/* Translating ahead may have found a restartable sequence in it. */
	if (!fragment || !is_live(fragment))
		return NULL;
	if (request->indirect)
		add_to_table(cache, fragment->node);
	return fragment;
}

bool cache_invalidate(struct cache *cache, uint64_t start, uint64_t end, bool unsteady)
{
	void *first = GSIZE_TO_POINTER(start >> PAGE_SHIFT_4K);
	bool found = false;
	GTreeNode *page;

	while (start < end && (page = g_tree_lower_bound(cache->pages, first)) &&
	       GPOINTER_TO_SIZE(g_tree_node_key(page)) <= (end - 1) >> PAGE_SHIFT_4K) {
		GPtrArray *fragments = g_tree_node_value(page);

		for (unsigned int i = 0; i < fragments->len; i++)
			if (is_live(fragments->pdata[i]))
				kill_fragment(cache, fragments->pdata[i]);
		if (unsteady)
			g_hash_table_add(cache->unsteady_pages, g_tree_node_key(page));
		g_tree_remove(cache->pages, g_tree_node_key(page));
		found = true;
	}
	return found;
}

static struct fragment *fragment_around(const struct cache *cache, uint32_t offset)
{
	unsigned int low = 0, high = cache->fragments->len;

	while (high - low > 1) {
		unsigned int middle = (low + high) / 2;
		const struct fragment *fragment = cache->fragments->pdata[middle];

		if (fragment->start <= offset)
			low = middle;
		else
			high = middle;
	}
	return cache->fragments->pdata[low];
}

bool cache_locate(struct cache *cache, uint64_t offset, struct position *ret)
{
	uint64_t stub = (offset - STUBS_START) / STUB_BYTES;
	uint8_t code[MAX_FRAGMENT_BYTES];
	struct assembler as = assembler_at(cache, code, 0);

	as.probe = offset;
	ret->fragment = NULL;
	if (offset < STUBS_START) {
		emit_runtime(&as);
	} else if (stub < cache->stubs->len) {
		const struct node *node = cache->stubs->pdata[stub];

		as.start = as.offset = node->stub;
		emit_stub(&as, node->pc);
	} else if (offset >= FRAGMENTS_START && offset < cache->used) {
		struct emission emission;

		ret->fragment = fragment_around(cache, offset);
		path_start(cache, ret->fragment->node->flavour);
		path_append(&cache->plan, ret->fragment, ret->fragment->count);
		emission = emission_for(cache, ret->fragment);
		as.start = as.offset = ret->fragment->start;
		emit_fragment(&as, &emission);
	}
	ret->recipe = as.probed;
	return as.probe_found;
}

uint32_t cache_cut_token(struct cache *cache, struct fragment *fragment, unsigned int count)
{
	if (count == fragment->count)
		return fragment->token;
	if (!fragment->tokens)
		fragment->tokens = g_new0(uint32_t, fragment->count);
	if (!fragment->tokens[count])
		fragment->tokens[count] = define_prefix(cache, fragment->token, count);
	return fragment->tokens[count];
}
