/* SPDX-License-Identifier: MIT */
/*
 * The kernel protects a restartable sequence only at its own address, so the store that announces
 * one is stepped; the tracer then runs the sequence there. Two signs mark such stores: code nearby
 * names the sequence's descriptor, or holds the signature that precedes every abort handler. In the
 * second case each store is stepped until it has once been seen to announce nothing.
 */
#ifndef SWTRACE_ENGINES_FAST_ANNOUNCERS_H
#define SWTRACE_ENGINES_FAST_ANNOUNCERS_H

#include "swtrace/engines/fast/view.h"

/*
 * For a constant in the code of a region. Returns whether it is a descriptor that was not known;
 * the fragments that may announce it are then gone.
 */
bool announcers_note_address(const struct view *view, const struct binding *binding,
			     const struct image_region *region, uint64_t address);
/* For an instruction that stores a word. */
bool announcers_suspect(const struct view *view, const struct binding *binding,
			const struct image_region *region, uint64_t pc);
/* The instruction has been stepped, and has started no sequence. */
void announcers_acquit(const struct view *view, uint64_t pc);

#endif
