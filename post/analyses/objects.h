/* SPDX-License-Identifier: GPL-3.0-or-later */
/* What lay at a data address: a global variable, a stack, a heap block, or else a mapping. */
#ifndef POST_ANALYSES_OBJECTS_H
#define POST_ANALYSES_OBJECTS_H

#include "post/analyses/results.h"

struct data_use {
	uint64_t address;
	uint64_t position, time;
	const struct nrm_task *task;
	uint32_t site;
	/* From objects_find(): */
	uint32_t object; /* From 1. The heap blocks of one call stack are one object. */
	uint64_t offset; /* In the variable, block or mapping. */
};

struct objects;

/* It joins the next replay_pass(), which the calls below need to have run. */
struct objects *objects_new(struct replay *replay);
void objects_free(struct objects *objects); /* Accepts NULL. */

/* Takes pointers to struct data_use, and sorts them. It reads the trace again for heap blocks. */
NRM_MUST_CHECK struct nrm_error *objects_find(struct objects *objects, GPtrArray *uses);
/* "kind" and "name"; for a heap block also "allocated_at", a line, and "stack", innermost first. */
json_t *objects_to_json(struct objects *objects, uint32_t object);
/* Such as "counters.hits[1]" in a variable, "offset 8" in a heap block, or else "data". The caller
 * frees it. */
char *objects_field(struct objects *objects, uint32_t object, uint64_t offset);
void object_print(const json_t *object, struct output *out);

#endif
