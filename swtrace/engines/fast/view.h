/* SPDX-License-Identifier: MIT */
/* The cache as one address space sees it: which unit lies where, and its lookup tables. */
#ifndef SWTRACE_ENGINES_FAST_VIEW_H
#define SWTRACE_ENGINES_FAST_VIEW_H

#include "swtrace/engines/fast/tampering.h"
#include "swtrace/engines/fast/unit.h"
#include "swtrace/tracer/space.h"

/* The code from `start` to `end` is that unit's. */
struct binding {
	struct unit *unit;
	uint64_t base;
	uint64_t start;
	uint64_t end;
};

struct view {
	struct space *space;
	struct tampering *tampering;
	struct copy *copy;
	struct unit *own;
	GArray *bindings; /* Of the files' code that has run. */
	GArray *retired; /* Former bindings, whose code a thread may still be in. */
	GHashTable *unsteady_pages; /* Read-only, and written all the same; by number. */
	uint8_t *origin; /* In the collector: the end of the tables and the header. */
	GArray *entered; /* A bit for each fragment that is in a table. */
	unsigned int flavours; /* A bit for each table that is in use. */
};

/* Takes over a reference to the copy. */
struct view *view_new(struct space *space, struct tampering *tampering, struct copy *copy);
/* For a child that has inherited the copy. */
struct view *view_fork(const struct view *parent, struct space *child);
void view_free(struct view *view);
/* Starts to fill these tables, which are empty. */
void view_open(struct view *view, uint8_t *origin);

/* The unit of an executable region's code; it is bound now if need be. */
struct binding view_bind(struct view *view, const struct image_region *region);
/* As far as it is bound; else the own unit. */
struct binding view_binding_at(const struct view *view, uint64_t pc);
/* False if this space cannot be running the unit's code. */
bool view_base_of(const struct view *view, const struct unit *unit, uint64_t *ret);
/* Reads code of a binding, as much of it as is mapped. */
size_t view_read(const struct view *view, const struct binding *binding, uint64_t pc, uint8_t *out,
		 size_t size);
bool view_is_unsteady(const struct view *view, uint64_t start, uint64_t end);

/* Lets lookups find the fragment. */
void view_enter(struct view *view, const struct fragment *fragment, uint64_t base);

/*
 * The code in this range may be other than it was; if `unseen`, also later, with no warning.
 * Returns whether a binding was retired: threads must then be taken out of its code.
 */
bool view_invalidate(struct view *view, uint64_t start, uint64_t end, bool unseen);
/* Finds code that is no longer as it was translated, as when another process has written it. */
bool view_find_changed(const struct view *view, uint64_t *ret_start, uint64_t *ret_end);
void view_release_retired(struct view *view);

#endif
