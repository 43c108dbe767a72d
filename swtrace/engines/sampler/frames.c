/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/frames.h"

static unsigned int frame_hash(const void *key)
{
	const struct frame *frame = key;

	return (frame->address * 31 + GPOINTER_TO_SIZE(frame->caller)) * 0x9e3779b97f4a7c15ULL >>
	       32;
}

static int frame_equal(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;

	return a->caller == b->caller && a->address == b->address && a->place == b->place &&
	       a->flags == b->flags;
}

GHashTable *frames_new(void)
{
	return g_hash_table_new_full(frame_hash, frame_equal, g_free, NULL);
}

struct frame *frames_push(GHashTable *frames, struct frame *caller, uint32_t place, uint32_t flags,
			  uint64_t address)
{
	struct frame key = { caller, address, place, flags, 0, 0 };
	struct frame *frame = g_hash_table_lookup(frames, &key);

	if (frame) {
		frame_unref(frames, caller);
	} else {
		frame = g_memdup2(&key, sizeof(key));
		g_hash_table_add(frames, frame);
	}
	return frame_ref(frame);
}

struct frame *frame_ref(struct frame *frame)
{
	/* A count that reaches its limit stays there. */
	if (frame && frame->references < UINT32_MAX)
		frame->references++;
	return frame;
}

void frame_unref(GHashTable *frames, struct frame *frame)
{
	while (frame && frame->references < UINT32_MAX && !--frame->references) {
		struct frame *caller = frame->caller;

		g_hash_table_remove(frames, frame);
		frame = caller;
	}
}
