/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/record.h"

#include <string.h>

static struct record *allocate(const struct record *head, size_t extra)
{
	struct record *record = g_malloc(sizeof(*record) + extra);

	*record = *head;
	return record;
}

struct record *record_new(const struct record *head)
{
	return allocate(head, 0);
}

struct record *record_with_text(const struct record *head, const char *text, size_t size,
				const char **copy)
{
	size_t length = strnlen(text, size);
	struct record *record = allocate(head, length + 1);

	*(char *)mempcpy(record + 1, text, length) = 0;
	*copy = (const char *)(record + 1);
	return record;
}

struct record *record_with_snapshot(const struct record *head, const struct snapshot *snapshot)
{
	size_t kernel_size = snapshot->kernel_depth * sizeof(uint64_t);
	struct record *record =
		allocate(head, sizeof(*snapshot) + kernel_size + snapshot->stack_size);
	struct snapshot *copy = (struct snapshot *)(record + 1);

	*copy = *snapshot;
	copy->kernel = (uint64_t *)(copy + 1);
	copy->stack = (uint8_t *)copy->kernel + kernel_size;
	if (kernel_size)
		memcpy(copy->kernel, snapshot->kernel, kernel_size);
	if (snapshot->stack_size)
		memcpy(copy->stack, snapshot->stack, snapshot->stack_size);
	record->snapshot = copy;
	return record;
}

int record_compare_times(const void *left, const void *right)
{
	const struct record *a = *(struct record *const *)left, *b = *(struct record *const *)right;

	return (a->time > b->time) - (a->time < b->time);
}
