// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/tally.h"

#include <string.h>

#include "libnrm/format.h"

static void *item(const struct tally *tally, uint32_t index)
{
	return tally->items->data + (size_t)index * g_array_get_element_size(tally->items);
}

static uint32_t *find_slot(const struct tally *tally, const void *key)
{
	for (size_t at = nrm_checksum(key, tally->key_size);; at++) {
		uint32_t *slot = &tally->slots[at & (tally->capacity - 1)];

		if (!*slot || !memcmp(item(tally, *slot - 1), key, tally->key_size))
			return slot;
	}
}

static void grow(struct tally *tally)
{
	g_free(tally->slots);
	tally->capacity = tally->capacity ? tally->capacity * 2 : 64;
	tally->slots = g_new0(uint32_t, tally->capacity);
	for (uint32_t i = 0; i < tally->items->len; i++)
		*find_slot(tally, item(tally, i)) = i + 1;
}

uint32_t tally_index(struct tally *tally, const void *key)
{
	if (tally->items->len >= tally->capacity / 2)
		grow(tally);
	uint32_t *slot = find_slot(tally, key);

	if (!*slot) {
		*slot = tally->items->len + 1;
		g_array_set_size(tally->items, *slot);
		memcpy(item(tally, *slot - 1), key, tally->key_size);
	}
	return *slot - 1;
}

void *tally_at(struct tally *tally, const void *key)
{
	return item(tally, tally_index(tally, key));
}

void *tally_find(const struct tally *tally, const void *key)
{
	uint32_t found = tally->capacity ? *find_slot(tally, key) : 0;

	return found ? item(tally, found - 1) : NULL;
}

GArray *tally_finish(struct tally *tally)
{
	g_clear_pointer(&tally->slots, g_free);
	tally->capacity = 0;
	return g_steal_pointer(&tally->items);
}

void tally_clear(struct tally *tally)
{
	g_array_unref(tally_finish(tally));
}
