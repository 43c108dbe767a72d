/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/driver_records.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "symbols/unwind/arch.h"

struct stack_pieces {
	uint64_t time;
	GArray *bytes; /* Zero where a page was not in memory. */
};

static void pieces_free(void *data)
{
	g_array_unref(((struct stack_pieces *)data)->bytes);
	g_free(data);
}

GHashTable *driver_stacks_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, pieces_free);
}

static GArray *stack_of(GHashTable *stacks, const struct record *head)
{
	struct stack_pieces *pieces = g_hash_table_lookup(stacks, GUINT_TO_POINTER(head->cpu));

	if (!pieces) {
		pieces = g_new0(struct stack_pieces, 1);
		pieces->bytes = g_array_new(false, true, 1);
		g_hash_table_insert(stacks, GUINT_TO_POINTER(head->cpu), pieces);
	}
	if (pieces->time != head->time)
		g_array_set_size(pieces->bytes, 0);
	pieces->time = head->time;
	return pieces->bytes;
}

static void add_piece(GArray *stack, uint64_t offset, const uint8_t *bytes, size_t size)
{
	if (offset > PITRACE_SAMPLE_MAX_STACK)
		return;
	g_array_set_size(stack, offset);
	g_array_append_vals(stack, bytes, size);
}

static struct record *decode_state(const struct record *head,
				   const struct pitrace_sample_record *stored, size_t size,
				   const GArray *stack)
{
	const struct pitrace_sample_state *state = (const void *)stored->data;
	uint8_t flags = stored->header.flags;
	struct snapshot snapshot = {
		.foreign = flags & PITRACE_SAMPLE_COMPAT,
		.stack_filled = flags & PITRACE_SAMPLE_STACK_FILLED,
		.kernel_depth = (size - sizeof(*state)) / sizeof(*state->kernel),
		.kernel = (uint64_t *)state->kernel,
		.stack_size = stack ? stack->len : 0,
		.stack = stack ? (uint8_t *)stack->data : NULL,
	};

	if (flags & PITRACE_SAMPLE_HAS_USER)
		registers_from_perf(&snapshot.registers, (const uint64_t *)state->registers);
	return record_with_snapshot(head, &snapshot);
}

static struct record *decode_map(struct record *head, const struct pitrace_sample_map *map,
				 size_t size)
{
	struct record *record;
	const char *path;

	head->kind = RECORD_MAP;
	head->map = (struct image_region){ map->start,	     map->end,
					   map->offset,	     makedev(map->major, map->minor),
					   map->inode,	     map->protection,
					   map->shared != 0, NULL };
	record = record_with_text(head, map->path, size - sizeof(*map), &path);
	record->map.path = path;
	return record;
}

static struct record *decode_event(struct record *head, const struct pitrace_sample_record *stored,
				   size_t size)
{
	struct record *record;
	const char *name;

	switch (stored->header.kind) {
	case PITRACE_SAMPLE_SWITCH_IN:
		head->kind = RECORD_SWITCH_IN;
		return record_new(head);
	case PITRACE_SAMPLE_MAP:
		return size < sizeof(struct pitrace_sample_map)
			       ? NULL
			       : decode_map(head, (const void *)stored->data, size);
	case PITRACE_SAMPLE_FORK:
		head->kind = RECORD_FORK;
		head->parent.pid = (uint32_t)stored->number;
		head->parent.tid = stored->number >> 32;
		return record_new(head);
	case PITRACE_SAMPLE_EXEC:
	case PITRACE_SAMPLE_NAME:
		head->kind = stored->header.kind == PITRACE_SAMPLE_EXEC ? RECORD_EXEC : RECORD_NAME;
		record = record_with_text(head, (const char *)stored->data, size, &name);
		record->name = name;
		return record;
	case PITRACE_SAMPLE_EXIT:
		head->kind = RECORD_EXIT;
		return record_new(head);
	default:
		return NULL;
	}
}

void driver_record_decode(GHashTable *stacks, const struct pitrace_sample_record *stored,
			  GPtrArray *records)
{
	uint8_t kind = stored->header.kind;
	struct record head, *record = NULL;
	size_t size;

	if (stored->header.size < sizeof(*stored))
		return;
	size = stored->header.size - sizeof(*stored);
	head = (struct record){ .pid = stored->pid,
				.tid = stored->tid,
				.cpu = stored->header.task,
				.time = stored->time };
	if (kind == PITRACE_SAMPLE_STACK) {
		add_piece(stack_of(stacks, &head), stored->number, stored->data, size);
	} else if (kind == PITRACE_SAMPLE_TICK && size >= sizeof(struct pitrace_sample_state)) {
		head.kind = RECORD_SAMPLE;
		head.weight = stored->number;
		record = decode_state(&head, stored, size, stack_of(stacks, &head));
	} else if (kind == PITRACE_SAMPLE_SWITCH_OUT &&
		   size >= sizeof(struct pitrace_sample_state)) {
		head.kind = RECORD_SWITCH_STATE;
		g_ptr_array_add(records, decode_state(&head, stored, size, NULL));
		head.kind = RECORD_SWITCH_OUT;
		head.out.preempted = stored->header.flags & PITRACE_SAMPLE_PREEMPTED;
		record = record_new(&head);
	} else {
		record = decode_event(&head, stored, size);
	}
	if (record)
		g_ptr_array_add(records, record);
}
