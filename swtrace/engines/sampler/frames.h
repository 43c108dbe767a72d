/* SPDX-License-Identifier: MIT */
/* Call stacks in memory. Equal stacks are one object, and share their outer frames. */
#ifndef SWTRACE_ENGINES_SAMPLER_FRAMES_H
#define SWTRACE_ENGINES_SAMPLER_FRAMES_H

#include <glib.h>
#include <nrm.h>

struct frame {
	struct frame *caller;
	uint64_t address;
	uint32_t place; /* 0 in the kernel. */
	uint32_t flags; /* enum nrm_frame_flag */
	uint32_t id; /* In the trace, or 0. */
	uint32_t references;
};

struct stack {
	struct frame *frame; /* The innermost, or NULL. */
	enum nrm_stack_end end;
};

GHashTable *frames_new(void);
/* Takes over the caller's reference, and returns one. */
struct frame *frames_push(GHashTable *frames, struct frame *caller, uint32_t place, uint32_t flags,
			  uint64_t address);
/* Both accept NULL. */
struct frame *frame_ref(struct frame *frame);
void frame_unref(GHashTable *frames, struct frame *frame);

/* An address inside the frame's current instruction. */
static inline uint64_t frame_lookup_address(const struct frame *frame)
{
	return frame->address - (frame->flags & NRM_FRAME_RETURN ? 1 : 0);
}

#endif
