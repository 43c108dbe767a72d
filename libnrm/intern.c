// SPDX-License-Identifier: MIT
#include "libnrm/intern.h"

#include <stdlib.h>

#include "libnrm/format.h"

struct nrm_intern_slot {
	uint64_t hash;
	size_t key_offset;
	uint32_t key_size; /* 0 when the slot is free. */
	uint32_t id;
};

static bool grow(struct nrm_intern *table)
{
	size_t capacity = table->capacity ? table->capacity * 2 : 16;
	struct nrm_intern_slot *slots = calloc(capacity, sizeof(*slots));

	if (!slots)
		return false;
	for (size_t i = 0; i < table->capacity; i++) {
		size_t at = table->slots[i].hash;

		if (!table->slots[i].key_size)
			continue;
		while (slots[at & (capacity - 1)].key_size)
			at++;
		slots[at & (capacity - 1)] = table->slots[i];
	}
	free(table->slots);
	table->slots = slots;
	table->capacity = capacity;
	return true;
}

/* The key's slot, or the free one where it belongs. */
static struct nrm_intern_slot *probe(const struct nrm_intern *table, const void *key, size_t size,
				     uint64_t hash)
{
	for (size_t at = hash;; at++) {
		struct nrm_intern_slot *slot = &table->slots[at & (table->capacity - 1)];

		if (!slot->key_size || (slot->hash == hash && slot->key_size == size &&
					!memcmp(table->keys.data + slot->key_offset, key, size)))
			return slot;
	}
}

uint32_t *nrm_intern(struct nrm_intern *table, const void *key, size_t size)
{
	uint64_t hash = nrm_checksum(key, size);

	if (table->used * 4 >= table->capacity * 3 && !grow(table))
		return NULL;
	struct nrm_intern_slot *slot = probe(table, key, size, hash);

	if (!slot->key_size) {
		nrm_bytes_append(&table->keys, key, size);
		if (table->keys.failed)
			return NULL;
		*slot = (struct nrm_intern_slot){ hash, table->keys.size - size, size, 0 };
		table->used++;
	}
	return &slot->id;
}

uint32_t nrm_intern_find(const struct nrm_intern *table, const void *key, size_t size)
{
	return table->used ? probe(table, key, size, nrm_checksum(key, size))->id : 0;
}

bool nrm_intern_copy(const struct nrm_intern *table, struct nrm_intern *ret)
{
	*ret = (struct nrm_intern){ .capacity = table->capacity, .used = table->used };
	if (!table->capacity)
		return true;
	ret->slots = malloc(table->capacity * sizeof(*table->slots));
	if (!ret->slots)
		return false;
	memcpy(ret->slots, table->slots, table->capacity * sizeof(*table->slots));
	nrm_bytes_append(&ret->keys, table->keys.data, table->keys.size);
	return !ret->keys.failed;
}

void nrm_intern_free(struct nrm_intern *table)
{
	free(table->slots);
	nrm_bytes_free(&table->keys);
}
