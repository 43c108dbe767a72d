// SPDX-License-Identifier: MIT
#include "libnrm/write/symbols.h"

#include <stdlib.h>

struct entry {
	uint64_t start;
	uint64_t size;
	size_t name; /* Its offset in the batch's names. */
	uint32_t module;
};

bool nrm_symbol_batch_add(struct nrm_symbol_batch *batch, const struct nrm_symbol *symbol)
{
	struct entry entry = { symbol->start, symbol->size, batch->names.size, symbol->module };

	nrm_bytes_text(&batch->names, symbol->name);
	if (!batch->names.failed)
		nrm_bytes_append(&batch->entries, &entry, sizeof(entry));
	return !batch->names.failed && !batch->entries.failed;
}

/* At one address they keep their order, since a reader prefers the last. */
static int by_address(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->module != b->module)
		return a->module < b->module ? -1 : 1;
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->name > b->name) - (a->name < b->name);
}

void nrm_symbol_batch_store(struct nrm_symbol_batch *batch, struct nrm_bytes *record,
			    struct nrm_bytes *names)
{
	struct entry *entries = NRM_ITEMS(batch->entries, struct entry);
	size_t count = NRM_ITEM_COUNT(batch->entries, struct entry);
	uint64_t previous = 0;

	qsort(entries, count, sizeof(*entries), by_address);
	nrm_bytes_number(record, count);
	for (const struct entry *entry = entries; entry < entries + count; entry++) {
		nrm_bytes_number(record, entry->module);
		nrm_bytes_number(record, entry->start - previous);
		nrm_bytes_number(record, entry->size);
		nrm_bytes_text(names, (const char *)batch->names.data + entry->name);
		previous = entry->start;
	}
	batch->entries.size = batch->names.size = 0;
}

void nrm_symbol_batch_free(struct nrm_symbol_batch *batch)
{
	nrm_bytes_free(&batch->entries);
	nrm_bytes_free(&batch->names);
}
