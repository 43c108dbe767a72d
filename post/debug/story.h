/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The parts of what -crash and -who tell: places, stacks, and who wrote some memory. */
#ifndef POST_DEBUG_STORY_H
#define POST_DEBUG_STORY_H

#include "post/debug/scene.h"
#include "post/io/output.h"

/* An instruction, at its run-time address. */
struct spot {
	uint64_t address;
	uint32_t mapping;
	uint8_t length; /* 0 when its bytes are not known. */
	uint8_t bytes[NRM_MAX_INSN_BYTES + 1];
};

/* False when the trace lacks it. */
bool spot_of(struct scene *scene, const struct nrm_task *task, uint64_t index, struct spot *ret);
struct spot spot_of_signal(const struct nrm_event *signal);

/* Such as "main at app.c:12 (app)". */
void tell_place(struct scene *scene, struct output *out, const struct spot *spot);
/* Its address and disassembly. */
void tell_instruction(struct scene *scene, struct output *out, const struct spot *spot);
/* Indented lines: its source, if that is known, and the instruction. */
void tell_code(struct scene *scene, struct output *out, const struct spot *spot);
/*
 * The stack of the last instruction before a moment or, if `next` is not NULL, of that one, which
 * was to follow it.
 */
NRM_MUST_CHECK struct nrm_error *tell_stack(struct scene *scene, struct output *out,
					    struct nrm_moment moment, const struct spot *next);
/* Such as "0x404028 (app: config.port)". */
void tell_address(struct scene *scene, struct output *out, struct nrm_moment moment,
		  uint64_t address);
/* One line: the thread, the position and the place. */
void tell_touch(struct scene *scene, struct output *out, const struct nrm_touch *touch);

struct writers {
	struct nrm_touch oldest; /* Of those that were told; its kind is 0 for none. */
	bool single; /* One write made all the bytes, beyond doubt. */
};

/* The last writers of some bytes before a moment, with their stacks. */
NRM_MUST_CHECK struct nrm_error *tell_writers(struct scene *scene, struct output *out,
					      struct nrm_moment moment, uint64_t address,
					      size_t size, struct writers *ret);

#endif
