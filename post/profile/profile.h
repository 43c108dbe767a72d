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

/* What a profile of instructions tells apart, beside the call stacks. Each costs time and memory.
 */
enum profile_detail {
	PROFILE_BY_TASK = 1 << 0, /* Else the task of its stacks is 0. */
	PROFILE_BY_ADDRESS = 1 << 1, /* Else it has no spots, pieces or calls. */
	PROFILE_INLINED = 1 << 2, /* Inlined calls are nodes of its tree, also with samples. */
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

/* Instructions of one block that always ran together. */
struct profile_piece {
	const struct nrm_code *code;
	uint32_t first, count;
	uint64_t runs;
	uint64_t taken, undecided; /* By its last instruction, if that is conditional. */
};

/* Whether an instruction of a piece, other than its last, is a branch that it takes. */
static inline bool piece_passes_taken(const struct profile_piece *piece, uint32_t index)
{
	return nrm_branch_is_taken(piece->code->sites[index],
				   piece->code->sites[index + 1]->address);
}

/* The calls from one address to one function. Recursion counts at each level. */
struct profile_call {
	uint32_t caller;
	uint32_t callee;
	uint64_t address; /* In the caller's module. */
	uint64_t weight;
	uint64_t calls; /* Or samples. */
};

enum profile_cell_kind {
	PROFILE_CELL_STACK, /* Its key is a node of the tree, */
	PROFILE_CELL_SPOT, /* the index of a sampled spot, */
	PROFILE_CELL_RUNS, /* or that of a piece. */
	PROFILE_CELL_TAKEN,
};

/* A weight within one slice of an axis. */
struct profile_cell {
	enum profile_cell_kind kind;
	uint32_t key, slice, task;
	uint64_t weight;
	const struct nrm_event *sample; /* NULL for instructions. */
};

/* Positions, or with samples the nanoseconds since the start, cut into at most 1,024 slices. */
struct profile_axis {
	uint64_t from, to, slice_width;
	uint32_t slice_count;
	bool is_time; /* The profile is of the samples, even if the trace has instructions too. */
	void (*add)(void *context, const struct profile_cell *cell); /* One at a time. */
	void *context;
};

static inline uint32_t profile_slice(const struct profile_axis *axis, uint64_t at)
{
	return at < axis->from ? 0
			       : MIN((at - axis->from) / axis->slice_width, axis->slice_count - 1);
}

struct profile {
	struct replay *replay;
	const struct profile_filter *filter;
	unsigned int details; /* enum profile_detail */
	const struct profile_axis *axis; /* May be NULL. With one, pieces do not become spots. */
	enum profile_unit unit;
	uint64_t total; /* Of what the filter keeps. */
	uint64_t samples;
	uint64_t samples_by_stack_end[NRM_STACK_MISSING + 1];
	uint64_t lost_samples;
	struct tree tree; /* Top-down, with all threads merged. */
	struct tally stacks; /* struct profile_stack */
	struct tally spots; /* struct profile_spot */
	struct tally pieces; /* struct profile_piece */
	struct tally calls; /* struct profile_call */
	GArray *placements; /* Private. */
};

/* The replay's next pass fills it; then call profile_finish(). The arguments must outlive it. */
NRM_MUST_CHECK struct nrm_error *
profile_prepare(struct replay *replay, const struct profile_filter *filter, unsigned int details,
		const struct profile_axis *axis, struct profile **ret);
void profile_finish(struct profile *profile);
void profile_free(struct profile *profile); /* Accepts NULL. */

/* The same two with the command line's filter, and a notice for each thing that is missing. */
NRM_MUST_CHECK struct nrm_error *profile_prepare_report(struct replay *replay, unsigned int details,
							struct profile **ret);
NRM_MUST_CHECK struct nrm_error *profile_finish_report(struct profile *profile);

/* Gets each event that the filter keeps. `node` is a sample's place in the profile's tree. */
typedef void profile_event_fn(void *context, const struct nrm_event *event, uint32_t node);
/* Reads a profile of samples again, in time order. */
NRM_MUST_CHECK struct nrm_error *profile_each_event(struct profile *profile,
						    profile_event_fn *visit, void *context);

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
