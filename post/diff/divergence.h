/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Where two instruction traces differ. Index 0 of a pair is the first trace, and 1 the other. */
#ifndef POST_DIFF_DIVERGENCE_H
#define POST_DIFF_DIVERGENCE_H

#include <jansson.h>

#include "post/io/output.h"
#include "post/code/replay.h"

struct divergence_options {
	bool all; /* Go on after a difference. */
	bool with_kernel;
	bool branches_only;
	uint64_t context; /* Instructions to show before a difference. */
};

enum difference_kind {
	DIFFERENCE_BRANCH, /* The site went to another instruction. */
	DIFFERENCE_ADDRESS, /* The site touched other memory. */
	DIFFERENCE_CODE, /* The site, which is no branch, was followed by other code. */
	DIFFERENCE_START, /* The site is the first instruction, and the other run's is another. */
	DIFFERENCE_END, /* One run ends after the site. */
};

struct difference {
	enum difference_kind kind;
	const struct nrm_site *site; /* In the first trace; NULL when a thread of it ran nothing. */
	uint64_t count; /* The rest is about the first time. */
	unsigned int thread; /* From 1, in the order in which threads started. */
	int32_t tids[2];
	uint64_t positions[2]; /* The thread's instructions before the site, as -skip counts. */
	const struct nrm_site *next[2]; /* NULL at the end, and for DIFFERENCE_ADDRESS. */
	char *accesses[2]; /* For DIFFERENCE_ADDRESS. */
	/* From divergence_explain(). */
	GPtrArray *callers; /* Each one's call instruction, innermost first. */
	GPtrArray *before; /* The sites that led up to it, and itself. */
};

struct divergence {
	struct replay *replays[2];
	struct divergence_options options;
	GPtrArray *differences; /* One for each site and kind, in the order found. */
	GHashTable *by_site;
	unsigned int threads[2];
	bool data_compared;
	bool stack_pages_differ; /* The stacks start at different offsets in their pages. */
	bool argument_pages_differ; /* So do the strings of argv. */
	uint64_t equal; /* Instructions. */
	uint64_t passed[2]; /* Instructions between a difference and the next common return. */
	bool lacks_hints; /* A prefetch or a flush ran, and a trace lacks its address. */
	uint64_t kernel_passed;
	uint64_t gaps;
	uint64_t guessed_areas;
};

/* The replays are borrowed. Clear the result also on failure. */
NRM_MUST_CHECK struct nrm_error *divergence_find(struct replay *replays[2],
						 const struct divergence_options *options,
						 struct divergence *ret);
NRM_MUST_CHECK struct nrm_error *divergence_explain(struct divergence *divergence);
void divergence_clear(struct divergence *divergence);

static inline bool divergence_is_empty(const struct divergence *divergence)
{
	return !divergence->differences->len && divergence->threads[0] == divergence->threads[1];
}

void divergence_print(const struct divergence *divergence, struct output *out);
/* Adds its keys to an object. */
void divergence_to_json(const struct divergence *divergence, json_t *object);

#endif
