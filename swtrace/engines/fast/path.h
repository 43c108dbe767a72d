/* SPDX-License-Identifier: MIT */
/*
 * Chooses the path that a fragment takes: past conditional branches, through direct jumps and
 * calls, and several times round a short loop. Longer records mean fewer for the collector to code.
 */
#ifndef SWTRACE_ENGINES_FAST_PATH_H
#define SWTRACE_ENGINES_FAST_PATH_H

#include "swtrace/engines/fast/view.h"

struct path {
	struct view *view;
	struct binding binding;
	struct image_region region; /* It is executable, and holds the path's start. */
	unsigned int flavour;
	bool on_stack;
	bool verifies; /* A result: the code may change with no system call that the tracer sees. */
};

/* Empties the cache's plan. */
void path_start(const struct view *view, unsigned int flavour, uint64_t pc);
/* Makes the cache's plan for the fragment at `pc`. False when that instruction needs a step. */
bool path_choose(struct path *path, uint64_t pc);
bool path_contains(const struct plan *plan, uint64_t address);

#endif
