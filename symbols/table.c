/* SPDX-License-Identifier: MIT */
#include "symbols/table.h"

#include <string.h>

GArray *symbols_new(void)
{
	return g_array_new(false, false, sizeof(struct symbol));
}

static int by_start(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static size_t obscurity(const struct symbol *symbol)
{
	if (symbol->rank == SYMBOL_PREFERRED)
		return 0;
	if (symbol->rank >= SYMBOL_LABEL)
		return SIZE_MAX;
	return 1 + strspn(symbol->name, "_.");
}

static bool is_better_name(const struct symbol *a, const struct symbol *b)
{
	if (obscurity(a) != obscurity(b))
		return obscurity(a) < obscurity(b);
	if (a->rank != b->rank)
		return a->rank < b->rank;
	if (strlen(a->name) != strlen(b->name))
		return strlen(a->name) < strlen(b->name);
	return strcmp(a->name, b->name) < 0;
}

/* Leaves one symbol for each start, and no label inside a function. */
static void merge_aliases(GArray *sorted)
{
	size_t kept = 0;

	for (size_t i = 0; i < sorted->len; i++) {
		const struct symbol *next = symbols_get(sorted, i);
		struct symbol *last = kept ? symbols_get(sorted, kept - 1) : NULL;

		if (last && last->start == next->start) {
			uint64_t size = MAX(last->size, next->size);

			if (is_better_name(next, last))
				*last = *next;
			last->size = size;
		} else if (!last || next->size || next->start - last->start >= last->size) {
			*symbols_get(sorted, kept++) = *next;
		}
	}
	g_array_set_size(sorted, kept);
}

GArray *symbols_settle(const GArray *symbols)
{
	GArray *settled = symbols_new();

	g_array_append_vals(settled, symbols->data, symbols->len);
	g_array_sort(settled, by_start);
	merge_aliases(settled);
	for (size_t i = 0; i < settled->len; i++) {
		struct symbol *symbol = symbols_get(settled, i);
		uint64_t next = i + 1 < settled->len ? symbol[1].start : UINT64_MAX;

		if (!symbol->size && symbol->rank != SYMBOL_DATA && symbol->limit > symbol->start)
			symbol->size = symbol->limit - symbol->start;
		symbol->size = MIN(symbol->size, next - symbol->start);
	}
	return settled;
}

size_t symbols_up_to(const GArray *settled, uint64_t address)
{
	size_t low = 0, high = settled->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (symbols_get(settled, middle)->start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct symbol *symbols_at(const GArray *settled, uint64_t address)
{
	size_t count = symbols_up_to(settled, address);
	struct symbol *symbol = count ? symbols_get(settled, count - 1) : NULL;

	return symbol && address - symbol->start < symbol->size ? symbol : NULL;
}
