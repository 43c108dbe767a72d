/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Where the weight of a trace lies: its samples, or its instructions, by stack and by address. */
#ifndef POST_PROFILE_PROFILE_H
#define POST_PROFILE_PROFILE_H

#include "post/profile/filter.h"
#include "post/profile/tree.h"

enum profile_unit {
	PROFILE_NANOSECONDS,
	PROFILE_EVENTS,
	PROFILE_INSTRUCTIONS,
};

/* The weight that ends in one node of the tree, for one thread. */
struct profile_stack {
	uint32_t task;
	uint32_t node;
	uint32_t state; /* enum nrm_sample_state; this and the next two are 0 for instructions */
	uint32_t cpu;
	uint64_t address; /* In the module of the node's function. */
	uint64_t weight;
	uint64_t samples;
};

/* One address of one function. A sampled return address stands as the byte before it. */
struct profile_spot {
	uint64_t function;
	uint64_t address; /* In its module. */
	uint64_t weight;
	/* Instruction traces: */
	const struct nrm_site *site;
	uint64_t executions;
	uint64_t taken; /* Of a conditional branch. */
	uint64_t not_taken;
};

/* The calls from one address to one function. Recursion counts at each level. */
struct profile_call {
	uint32_t caller;
	uint32_t callee;
	uint64_t address; /* In the caller's module. */
	uint64_t weight;
	uint64_t calls; /* Or samples. */
};

struct profile {
	struct replay *replay;
	const struct profile_filter *filter;
	enum profile_unit unit;
	uint64_t total; /* Of what the filter keeps. */
	uint64_t samples;
	uint64_t samples_by_stack_end[NRM_STACK_MISSING + 1];
	uint64_t lost_samples;
	struct tree tree; /* Top-down, with all threads merged. */
	struct tally stacks; /* struct profile_stack */
	struct tally spots; /* struct profile_spot */
	struct tally calls; /* struct profile_call */
};

/* Reads the selection from its start. Both arguments must outlive the result. */
NRM_MUST_CHECK struct nrm_error *
profile_build(struct replay *replay, const struct profile_filter *filter, struct profile **ret);
void profile_free(struct profile *profile); /* Accepts NULL. */
typedef struct profile profile_t; /* For g_autoptr(). */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, profile_free)

/* profile_build() with the command line's filter, and a notice for each thing that is missing. */
NRM_MUST_CHECK struct nrm_error *profile_for_report(struct replay *replay, struct profile **ret);

/* The least weight that -clip, or else `default_percent`, lets through; at least 1. */
uint64_t profile_least(const struct profile *profile, double default_percent);
double profile_percent(const struct profile *profile, uint64_t weight);
/* What the weights of a trace's samples count: "nanoseconds", or the event's name. */
const char *sample_weight_unit(const struct replay *replay);
/* The same for a profile of the trace, which may also count "instructions". */
const char *profile_weight_unit(const struct replay *replay);
/* The same as text reports show it, with "ms" for time. */
const char *profile_unit_name(const struct profile *profile);

struct weight_text {
	char text[32];
};

/* In the unit of profile_unit_name(). */
struct weight_text profile_weight_text(const struct profile *profile, uint64_t weight);

#endif
