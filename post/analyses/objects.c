// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/objects.h"

#include "post/analyses/allocations.h"
#include "post/code/selection.h"
#include "post/code/variables.h"
#include "post/io/numbers.h"
#include "post/io/text.h"
#include "post/profile/tally.h"

#define PRINTED_CALLERS 4
/* A smaller share of the uses is not worth another reading of the trace. */
#define LEAST_HEAP_PERCENT 1

enum object_kind {
	OBJECT_NONE,
	OBJECT_GLOBAL,
	OBJECT_STACK,
	OBJECT_HEAP,
	OBJECT_MAPPING,
};

struct object {
	uint32_t kind;
	uint32_t node; /* The stack that allocated it. */
	const struct nrm_site *site;
	const struct nrm_module *module;
	uint64_t start; /* Of a variable, in its module. */
	const char *name; /* Interned. */
	uint64_t unused;
};

struct loaded_module {
	uint64_t origin;
	const char *name;
	const struct nrm_module *module; /* NULL for a file of which no code ran. */
	bool sought;
};

struct thread_stack {
	const struct nrm_task *task;
	uint64_t pointer;
};

struct objects {
	struct replay *replay;
	struct tally all;
	struct variables *variables;
	struct tally modules; /* struct loaded_module */
	struct nrm_region_history *history;
	bool sees_all_events;
	GHashTable *stacks; /* By pid: a GArray of struct thread_stack. */
	GHashTable *threads_with_stacks;
	struct allocations *allocations;
};

static void *events_new(G_GNUC_UNUSED void *objects)
{
	return TABLE_NEW(struct nrm_event);
}

static void keep_event(void *events, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;

	if (!batch->warming && event &&
	    (event->kind == NRM_EVENT_MAP || event->kind == NRM_EVENT_UNMAP ||
	     event->kind == NRM_EVENT_TASK)) {
		struct nrm_event copy = *event;

		copy.text = g_intern_string(event->text);
		g_array_append_val(events, copy);
	}
}

static void note_stack(struct objects *objects, const struct nrm_event *event)
{
	const struct thread_stack stack = { event->task, event->change.value };
	void *pid = GINT_TO_POINTER(event->task->pid);

	if (!g_hash_table_add(objects->threads_with_stacks, (void *)event->task))
		return;
	if (!g_hash_table_contains(objects->stacks, pid))
		g_hash_table_insert(objects->stacks, pid, TABLE_NEW(struct thread_stack));
	g_array_append_val(g_hash_table_lookup(objects->stacks, pid), stack);
}

static void merge_events(void *context, void *shard)
{
	struct objects *objects = context;
	g_autoptr(GArray) events = shard;

	for (guint i = 0; i < events->len; i++) {
		const struct nrm_event *event = &g_array_index(events, struct nrm_event, i);

		if (objects->sees_all_events)
			nrm_region_history_feed(objects->history, event);
		if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_STACK)
			note_stack(objects, event);
	}
}

struct objects *objects_new(struct replay *replay)
{
	struct objects *objects = g_new0(struct objects, 1);

	objects->replay = replay;
	objects->all = TALLY_NEW(struct object, unused);
	TALLY_AT(&objects->all, struct object, .kind = OBJECT_NONE);
	objects->variables = variables_new(replay_sources(replay));
	objects->modules = TALLY_NEW(struct loaded_module, module);
	objects->history = nrm_region_history_new(replay->core);
	objects->sees_all_events = !replay->settings.tid && !selection_range(replay).first;
	objects->stacks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	objects->threads_with_stacks = g_hash_table_new(NULL, NULL);
	replay_add(replay, &(struct nrm_analysis){ .context = objects,
						   .shard_new = events_new,
						   .batch = keep_event,
						   .merge = merge_events });
	return objects;
}

void objects_free(struct objects *objects)
{
	if (!objects)
		return;
	tally_clear(&objects->all);
	variables_free(objects->variables);
	tally_clear(&objects->modules);
	nrm_region_history_free(objects->history);
	g_hash_table_unref(objects->stacks);
	g_hash_table_unref(objects->threads_with_stacks);
	allocations_free(objects->allocations);
	g_free(objects);
}

static const struct object *object_at(const struct objects *objects, uint32_t id)
{
	return &TALLY_ITEMS(objects->all, struct object)[id];
}

static void assign(struct objects *objects, struct data_use *use, struct object key, uint64_t start)
{
	const struct object *object;

	key.name = g_intern_string(key.name);
	object = tally_at(&objects->all, &key);
	use->object = object - object_at(objects, 0);
	use->offset = use->address - start;
}

static bool find_stack(struct objects *objects, struct data_use *use,
		       const struct nrm_region *region)
{
	const GArray *stacks =
		g_hash_table_lookup(objects->stacks, GINT_TO_POINTER(use->task->pid));
	int32_t tid = region->kind == NRM_REGION_STACK ? use->task->pid : 0;
	char name[32];

	/* Threads that come one after another are given one stack, and then it is the user's own.
	 */
	for (guint i = 0; stacks && i < stacks->len && tid != use->task->tid; i++) {
		const struct thread_stack *stack = &g_array_index(stacks, struct thread_stack, i);

		if (region->kind == NRM_REGION_ANONYMOUS && !region->name &&
		    stack->pointer > region->start && stack->pointer <= region->end)
			tid = stack->task->tid;
	}
	if (!tid)
		return false;
	snprintf(name, sizeof(name), "stack of thread %d", tid);
	assign(objects, use, (struct object){ .kind = OBJECT_STACK, .name = name }, region->start);
	return true;
}

/* A region has only its file's name. Its module is that of the next code of that name above it. */
static const struct nrm_module *module_of(struct objects *objects, const struct nrm_region *region)
{
	struct loaded_module *loaded = TALLY_AT(&objects->modules, struct loaded_module,
						.origin = region->origin, .name = region->name);
	const struct nrm_mapping *mapping;
	uint64_t nearest = UINT64_MAX;

	for (uint32_t id = 1;
	     !loaded->sought && (mapping = nrm_trace_mapping(objects->replay->trace, id)); id++) {
		const struct nrm_module *module =
			nrm_trace_module(objects->replay->trace, mapping->module);

		if (module && module->kind == NRM_MODULE_FILE &&
		    mapping->start - region->origin < nearest &&
		    !strcmp(path_file_name(module->path), region->name)) {
			nearest = mapping->start - region->origin;
			loaded->module = module;
		}
	}
	loaded->sought = true;
	return loaded->module;
}

static bool find_variable(struct objects *objects, struct data_use *use,
			  const struct nrm_region *region)
{
	const struct nrm_module *module = region->name ? module_of(objects, region) : NULL;
	struct variable variable;

	if (!module ||
	    !variables_find(objects->variables, module, use->address - region->origin, &variable))
		return false;
	assign(objects, use,
	       (struct object){ .kind = OBJECT_GLOBAL,
				.module = module,
				.start = variable.start,
				.name = variable.name },
	       use->address - variable.offset);
	return true;
}

/* Returns whether it may lie in a heap block, which cannot start before its mapping. */
static bool find_by_region(struct objects *objects, struct data_use *use)
{
	const struct nrm_region *region = nrm_regions_find(
		nrm_region_history_at(objects->history, use->task, use->time), use->address);
	struct object mapping = { .kind = OBJECT_MAPPING,
				  .name = (int64_t)use->address < 0 ? "[kernel]" : "[unknown]" };

	if (region && (find_stack(objects, use, region) || find_variable(objects, use, region)))
		return false;
	if (region)
		mapping.name = region->name ?: "[anonymous]";
	assign(objects, use, mapping, region ? region->start : 0);
	return region && (!region->name || !strcmp(region->name, "[heap]"));
}

static struct nrm_error *find_heap_blocks(struct objects *objects, const GPtrArray *uses)
{
	const struct data_use *last = uses->pdata[uses->len - 1];

	if (!objects->allocations)
		objects->allocations = allocations_new(objects->replay);
	NRM_TRY(allocations_read(objects->allocations, last->position));
	for (guint i = 0; i < uses->len; i++) {
		struct data_use *use = uses->pdata[i];
		const struct allocation *block = allocations_below(objects->allocations, use->task,
								   use->position, use->address);

		if (block && use->address - block->address <= use->offset)
			assign(objects, use,
			       (struct object){ .kind = OBJECT_HEAP,
						.node = block->node,
						.site = block->site,
						.name = "heap block" },
			       block->address);
	}
	return NULL;
}

static int earliest_first(const void *left, const void *right)
{
	const struct data_use *a = *(void *const *)left, *b = *(void *const *)right;

	return order_of(a->position, b->position);
}

struct nrm_error *objects_find(struct objects *objects, GPtrArray *uses)
{
	g_autoptr(GPtrArray) in_heap = g_ptr_array_new();

	if (uses->len && !objects->sees_all_events) {
		const struct nrm_selection selection = replay_selection(objects->replay);

		NRM_TRY(nrm_region_history_read(objects->history, &selection));
		objects->sees_all_events = true;
	}
	g_ptr_array_sort(uses, earliest_first);
	for (guint i = 0; i < uses->len; i++)
		if (find_by_region(objects, uses->pdata[i]))
			g_ptr_array_add(in_heap, uses->pdata[i]);
	if (percent_of(in_heap->len, uses->len) < LEAST_HEAP_PERCENT)
		return NULL;
	return find_heap_blocks(objects, in_heap);
}

json_t *objects_to_json(struct objects *objects, uint32_t id)
{
	static const char *const kinds[] = { [OBJECT_GLOBAL] = "global",
					     [OBJECT_STACK] = "stack",
					     [OBJECT_HEAP] = "heap",
					     [OBJECT_MAPPING] = "mapping" };
	const struct object *object = object_at(objects, id);
	json_t *result =
		json_pack("{ss so}", "kind", kinds[object->kind], "name", json_text(object->name));
	const struct nrm_call_node *node;
	json_t *stack;

	if (object->module)
		json_object_set_new(result, "module", json_text(object->module->path));
	if (object->kind != OBJECT_HEAP)
		return result;
	stack = json_array();
	for (uint32_t at = object->node;
	     (node = nrm_replay_node(objects->replay->core, at))->function; at = node->parent)
		json_array_append_new(stack, json_text(node->function->bare_name));
	json_object_update_new(
		result,
		json_pack("{so so}", "allocated_at",
			  object->site ? place_to_json(objects->replay, object->site, PLACE_LINE)
				       : json_null(),
			  "stack", stack));
	return result;
}

char *objects_field(struct objects *objects, uint32_t id, uint64_t offset)
{
	const struct object *object = object_at(objects, id);
	g_autofree char *field = NULL;

	if (object->kind != OBJECT_GLOBAL)
		return object->kind == OBJECT_HEAP ? g_strdup_printf("offset %" PRIu64, offset)
						   : g_strdup("data");
	field = variables_field(objects->variables, object->module, object->start, offset);
	return g_strconcat(object->name, field, NULL);
}

void object_print(const json_t *object, struct output *out)
{
	const json_t *place = json_object_get(object, "allocated_at"), *name;
	int printed = 0;

	output_printable(out, result_text(object, "name"));
	if (result_text(object, "module")) {
		output_text(out, " (");
		output_printable(out, path_file_name(result_text(object, "module")));
		output_char(out, ')');
	}
	if (json_is_object(place)) {
		output_text(out, " allocated in ");
		place_print(place, out);
	}
	RESULT_FOR_EACH(name, object, "stack")
	{
		if (printed++ == PRINTED_CALLERS)
			break;
		output_text(out, printed == 1 ? ": " : " < ");
		output_printable(out, json_string_value(name));
	}
}
