/* SPDX-License-Identifier: MIT */
/* From an address of the program to its fragment, and from a place in the cache back. */
#ifndef SWTRACE_ENGINES_FAST_TRANSLATE_H
#define SWTRACE_ENGINES_FAST_TRANSLATE_H

#include "swtrace/engines/fast/view.h"

struct wanted {
	uint64_t pc;
	uint64_t sp;
	unsigned int flavour;
	bool looked_up; /* A lookup has failed. */
	unsigned int ahead; /* How many of the fragments that it leads to may be translated too. */
};

/* Translates it if need be. NULL when the instruction has to be stepped, or the cache is full. */
struct fragment *translate(struct view *view, const struct wanted *wanted);
bool is_translated(const struct view *view, unsigned int flavour, uint64_t pc);
/* Puts a hot fragment that is made from the cache's plan in the place of another. */
void translate_again(struct view *view, struct fragment *cold, uint64_t base);
/* Makes the cache's plan that of a fragment. */
void translate_replan(const struct view *view, const struct fragment *fragment, uint64_t base);

/*
 * Turns the registers of a thread that has stopped in the cache into the program's own, as
 * translator.h says. *ret_fragment is NULL or the fragment it was in, whose plan the cache then
 * has.
 */
bool translate_back(const struct view *view, const struct slots *slots, struct cpu *cpu,
		    struct recovery *recovery, struct fragment **ret_fragment);
/* The token for the first `count` instructions of that fragment. */
uint32_t translate_cut_token(const struct view *view, struct fragment *fragment,
			     unsigned int count);

#endif
