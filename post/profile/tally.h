/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A growing array whose elements are found by the bytes at their start. */
#ifndef POST_PROFILE_TALLY_H
#define POST_PROFILE_TALLY_H

#include <glib.h>
#include <stdint.h>

struct tally {
	GArray *items;
	size_t key_size;
	uint32_t *slots; /* An item's index plus 1, or 0. */
	size_t capacity;
};

/* The key is the fields of `type` before `first_value`, which must have no padding. */
#define TALLY_NEW(type, first_value)                                                          \
	((struct tally){ g_array_new(false, true, sizeof(type)), offsetof(type, first_value), \
			 NULL, 0 })
/* The item with the key of the given initialiser; a new one is otherwise zero. */
#define TALLY_AT(tally, type, ...) ((type *)tally_at(tally, &(type){ __VA_ARGS__ }))
/* The same item's index. */
#define TALLY_INDEX(tally, type, ...) tally_index(tally, &(type){ __VA_ARGS__ })
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` make a declaration. */
#define TALLY_FOR_EACH(tally, type, item)           \
	for (type *item = TALLY_ITEMS(tally, type); \
	     item && item < TALLY_ITEMS(tally, type) + (tally).items->len; item++)
/* NOLINTEND(bugprone-macro-parentheses) */
#define TALLY_ITEMS(tally, type) ((type *)(void *)(tally).items->data)

/* The result is valid until the next item is added. */
void *tally_at(struct tally *tally, const void *key);
uint32_t tally_index(struct tally *tally, const void *key);
/* NULL when there is none. */
void *tally_find(const struct tally *tally, const void *key);
/* Frees the index and hands over the items. */
GArray *tally_finish(struct tally *tally);
void tally_clear(struct tally *tally);

#endif
