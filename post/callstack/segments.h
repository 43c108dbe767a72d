/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Blocks, cut at each place where the call stack can change. */
#ifndef POST_CALLSTACK_SEGMENTS_H
#define POST_CALLSTACK_SEGMENTS_H

#include "post/code/replay.h"

/* How control leaves a segment. */
enum transfer {
	TRANSFER_NEAR, /* Falls through, or jumps directly: never out of a caller. */
	TRANSFER_FAR, /* An indirect jump, which may be a longjmp or the end of a throw. */
	TRANSFER_CALL,
	TRANSFER_RETURN,
	TRANSFER_THUNK_RETURN, /* A return, or the indirect jump of a retpoline. */
	TRANSFER_UNSEEN, /* An interrupt, or code that is missing from the trace. */
};

struct segment {
	uint64_t address;
	/* A function and its cold parts are one family. The lowest bit is set in kernel mode. */
	uint32_t family;
	uint32_t function;
	uint16_t first, count;
	uint8_t exit; /* enum transfer */
	bool at_entry;
	bool is_thunk;
	bool is_named;
	const struct nrm_site *last;
	/* Where a call stores its return address, or a return finds it; NULL when unknown. */
	const struct nrm_operand *stack_slot;
	/* The node last entered here, and its parent. */
	uint32_t cached_parent, cached_node;
};

struct segmented_block {
	const struct nrm_code *block;
	uint32_t value_count;
	uint32_t count;
	struct segment segments[];
};

struct segmenter {
	struct replay *replay;
	GArray *blocks; /* Of struct segmented_block *. */
	GArray *family_of_function;
	GHashTable *families;
};

#define FAMILY_IS_KERNEL(family) ((family)&1)

void segmenter_init(struct segmenter *segmenter, struct replay *replay);
void segmenter_clear(struct segmenter *segmenter);
struct segmented_block *segmenter_cut(struct segmenter *segmenter, uint32_t id);

static inline struct segmented_block *segmenter_block(struct segmenter *segmenter, uint32_t id)
{
	struct segmented_block **slot = TABLE_AT(segmenter->blocks, struct segmented_block *, id);

	if (G_UNLIKELY(!*slot))
		*slot = segmenter_cut(segmenter, id);
	return *slot;
}

#endif
