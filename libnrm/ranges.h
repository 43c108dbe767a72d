/* SPDX-License-Identifier: MIT */
/* Ranges of addresses that do not overlap. Each is the start of an item of the user's own type. */
#ifndef LIBNRM_RANGES_H
#define LIBNRM_RANGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct nrm_range {
	uint64_t start;
	uint64_t end;
};

struct nrm_ranges {
	size_t item_size;
	/* May be NULL. Adjusts an item whose start has moved up by `by`. */
	void (*trimmed)(void *item, uint64_t by);
	void *root;
};

/* Copies the item, which replaces what it overlaps. These two are false when memory ran out. */
bool nrm_ranges_put(struct nrm_ranges *ranges, const void *item);
bool nrm_ranges_remove(struct nrm_ranges *ranges, uint64_t start, uint64_t end);
void nrm_ranges_clear(struct nrm_ranges *ranges);

/* Each gives an item, which is valid until the next change, or NULL. */
void *nrm_ranges_find(const struct nrm_ranges *ranges, uint64_t address);
/* The first that ends after the address. */
void *nrm_ranges_next(const struct nrm_ranges *ranges, uint64_t address);
/* The last that starts before the address. */
void *nrm_ranges_previous(const struct nrm_ranges *ranges, uint64_t address);

#endif
