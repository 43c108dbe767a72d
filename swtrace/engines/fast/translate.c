/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/translate.h"

#include <string.h>
#include <sys/mman.h>

#include "swtrace/engines/fast/path.h"
#include "swtrace/tracer/tracer.h"

static struct plan *plan_of(const struct view *view)
{
	return view->copy->cache->plan;
}

static struct emission emission_for(const struct view *view, const struct fragment *fragment)
{
	unsigned int flavour = fragment->node->flavour;

	return (struct emission){
		.plan = plan_of(view),
		.flavour = flavour,
		.reach = fragment->reach,
		.verifies = fragment->verifies,
		.hot = fragment->hot,
		.watches_frame =
			view->space->tracer->options->function && flavour != FLAVOUR_OUTSIDE,
	};
}

static uint32_t define_prefix(const struct view *view, uint32_t token, unsigned int count)
{
	return nrm_define_block_prefix(recording_writer(view->space->tracer->recording), token,
				       count, plan_of(view)->steps[count - 1].value_count);
}

static bool define_blocks(const struct view *view, struct fragment *fragment, uint32_t *tokens)
{
	const struct plan *plan = plan_of(view);
	struct nrm_block block = plan_block(plan);
	struct space *space = view->space;

	block.mapping = space_mapping(space, plan->start);
	block.generation = fragment->node->unit == view->own ? space->generation : 0;
	fragment->token =
		recording_define_block(space->tracer->recording, space_pid(space), &block);
	tokens[plan->count] = fragment->token;
	for (unsigned int count = 1; fragment->token && count < plan->count; count++) {
		enum action action = plan->steps[count - 1].action;

		if (action == ACTION_COPY || action == ACTION_JUMP || action == ACTION_CALL)
			continue;
		tokens[count] = define_prefix(view, fragment->token, count);
		if (!tokens[count])
			return false;
	}
	return fragment->token;
}

/* Takes the fragment over. */
static bool install(struct view *view, struct fragment *fragment, uint64_t base, GQueue *successors)
{
	struct emission emission = emission_for(view, fragment);

	if (plan_of(view)->records && !define_blocks(view, fragment, emission.tokens)) {
		g_free(fragment);
		return false;
	}
	if (!unit_install(fragment, &emission, base, view->copy->origin, successors))
		return false;
	if (fragment->node->target)
		view_enter(view, fragment, base);
	return true;
}

void translate_again(struct view *view, struct fragment *cold, uint64_t base)
{
	struct fragment *fragment = fragment_new(cold->node, base);

	fragment->hot = true;
	fragment->reach = cold->reach;
	fragment->mapping = cold->mapping;
	install(view, fragment, base, NULL);
}

/* Calls and system calls are likely to return, and come back through a lookup. */
static void expect_returns(const struct path *path, GQueue *likely)
{
	const struct plan *plan = plan_of(path->view);

	for (unsigned int i = 0; i < plan->count; i++) {
		enum action action = plan->steps[i].action;
		struct node *after;

		if (action != ACTION_CALL && action != ACTION_INDIRECT_CALL &&
		    action != ACTION_SYSTEM_CALL)
			continue;
		after = unit_node(path->binding.unit, path->flavour,
				  plan->insns[i].address + plan->insns[i].length -
					  path->binding.base);
		unit_add_target(after);
		if (after->fragment)
			view_enter(path->view, after->fragment, path->binding.base);
		else if (likely)
			g_queue_push_head(likely, after);
	}
}

/* Adds to `likely`, unless that is NULL, the nodes that will probably be reached from it. */
static struct fragment *add_fragment(struct path *path, uint64_t pc, GQueue *likely)
{
	struct view *view = path->view;
	uint64_t base = path->binding.base;
	struct fragment *fragment;

	if (view->copy->cache->full || !path_choose(path, pc))
		return NULL;
	fragment = fragment_new(unit_node(path->binding.unit, path->flavour, pc - base), base);
	fragment->verifies = path->verifies;
	fragment->reach =
		translator_reach(path->region.start, path->region.end, view->copy->origin);
	if (path->binding.unit == view->own)
		fragment->mapping = space_mapping(view->space, pc);
	if (!install(view, fragment, base, likely))
		return NULL;
	expect_returns(path, likely);
	return fragment;
}

static bool is_stale(const struct view *view, const struct fragment *fragment)
{
	uint8_t now[MAX_FRAGMENT_INSNS * NRM_MAX_INSN_BYTES];
	size_t size = fragment->size;

	return fragment->verifies &&
	       (space_read_code(view->space, fragment->node->offset, now, size) != size ||
		memcmp(now, fragment->bytes, size) != 0);
}

static struct fragment *find_fragment(const struct binding *binding, unsigned int flavour,
				      uint64_t pc)
{
	const struct node *node = unit_find_node(binding->unit, flavour, pc - binding->base);

	return node ? node->fragment : NULL;
}

bool is_translated(const struct view *view, unsigned int flavour, uint64_t pc)
{
	struct binding binding = view_binding_at(view, pc);

	return find_fragment(&binding, flavour, pc);
}

static struct fragment *add_with_successors(struct path *path, const struct wanted *wanted)
{
	GQueue likely = G_QUEUE_INIT;
	struct fragment *fragment = add_fragment(path, wanted->pc, wanted->ahead ? &likely : NULL);

	for (unsigned int count = 0; count < wanted->ahead && likely.length;) {
		const struct node *node = g_queue_pop_head(&likely);
		uint64_t pc = path->binding.base + node->offset;

		if (!node->fragment && pc >= path->region.start && pc < path->region.end &&
		    view_binding_at(path->view, pc).unit == node->unit &&
		    add_fragment(path, pc, &likely))
			count++;
	}
	g_queue_clear(&likely);
	/* Translating ahead may have found a restartable sequence in it. */
	return fragment && fragment_is_live(fragment) ? fragment : NULL;
}

/* Finds the path's region and binding. */
static bool find_code(struct path *path, const struct wanted *wanted)
{
	struct image_region *region = &path->region;

	if (!space_region(path->view->space, wanted->pc, region) ||
	    !(region->protection & PROT_EXEC))
		return false;
	if (!path->binding.end)
		path->binding = view_bind(path->view, region);
	region->start = MAX(region->start, path->binding.start);
	region->end = MIN(region->end, path->binding.end);
	path->on_stack = wanted->sp >= region->start && wanted->sp < region->end;
	return true;
}

struct fragment *translate(struct view *view, const struct wanted *wanted)
{
	struct path path = {
		.view = view,
		.binding = view_binding_at(view, wanted->pc),
		.flavour = wanted->flavour,
	};
	struct fragment *fragment = find_fragment(&path.binding, wanted->flavour, wanted->pc);

	if (fragment && is_stale(view, fragment)) {
		unit_kill(g_steal_pointer(&fragment));
		view->space->generation++;
	}
	if (!fragment && find_code(&path, wanted))
		fragment = find_fragment(&path.binding, wanted->flavour, wanted->pc)
				   ?: add_with_successors(&path, wanted);
	if (fragment && wanted->looked_up)
		view_enter(view, fragment, path.binding.base);
	return fragment;
}

void translate_replan(const struct view *view, const struct fragment *fragment, uint64_t base)
{
	path_start(view, fragment->node->flavour, base + fragment->node->offset);
	fragment_append(fragment, base, fragment->count);
}

/* The last of a chunk's fragments or stubs that starts at or before `offset`, or NULL. */
static void *piece_before(const GPtrArray *pieces, size_t start_field, uint32_t offset)
{
	unsigned int low = 0, high = pieces->len;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (G_STRUCT_MEMBER(uint32_t, pieces->pdata[middle], start_field) <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? pieces->pdata[low - 1] : NULL;
}

bool translate_back(const struct view *view, const struct slots *slots, struct cpu *cpu,
		    struct recovery *recovery, struct fragment **ret_fragment)
{
	uint64_t offset = cpu->pc - view->copy->origin, base;
	const struct chunk *chunk = cache_chunk_at(view->copy->cache, offset);
	struct code *code = &view->copy->cache->code;
	struct fragment *fragment;
	struct emission emission;
	const struct node *node;

	*ret_fragment = NULL;
	if (offset < CHUNK_BYTES)
		return translator_recover_runtime(offset, slots, cpu, recovery);
	if (!chunk || !view_base_of(view, chunk->unit, &base))
		return false;
	fragment = piece_before(chunk->fragments, offsetof(struct fragment, start), offset);
	node = piece_before(chunk->stubs, offsetof(struct node, stub), offset);
	if (!fragment)
		return false;
	code->origin = view->copy->origin;
	code->start = MAX(fragment->start, node ? node->stub : 0);
	if (node && code->start == node->stub)
		return translator_recover_stub(code, base + node->offset, node_is_foreign(node),
					       offset, slots, cpu, recovery);
	*ret_fragment = fragment;
	translate_replan(view, fragment, base);
	emission = emission_for(view, fragment);
	return translator_recover_fragment(code, &emission, offset, slots, cpu, recovery);
}

uint32_t translate_cut_token(const struct view *view, struct fragment *fragment, unsigned int count)
{
	if (count == fragment->count)
		return fragment->token;
	if (!fragment->tokens)
		fragment->tokens = g_new0(uint32_t, fragment->count);
	if (!fragment->tokens[count])
		fragment->tokens[count] = define_prefix(view, fragment->token, count);
	return fragment->tokens[count];
}
