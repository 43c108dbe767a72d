/* SPDX-License-Identifier: MIT */
/* What unwinding needs to know about each code address, worked out once. */
#ifndef SWTRACE_ENGINES_SAMPLER_SITES_H
#define SWTRACE_ENGINES_SAMPLER_SITES_H

#include "swtrace/engines/sampler/rules.h"
#include "swtrace/images/images.h"

struct sites;

struct site {
	uint64_t address;
	uint32_t place;
	bool is_return;
	bool outermost; /* Threads start here, though no rule says so. */
	struct rules *rules; /* Or NULL. */
	bool call_examined;
	bool follows_call;
	uint64_t call_target; /* 0 for an indirect call. */
	uint64_t reached; /* The function that the target was last found to jump to. */
	bool frame_measured;
	uint64_t frame_size;
};

struct sites *sites_new(struct images *images);
void sites_free(struct sites *sites);
/* NULL when nothing is mapped there. */
struct site *sites_get(struct sites *sites, pid_t pid, uint64_t address, bool is_return);

enum call_match {
	CALL_IMPOSSIBLE,
	CALL_POSSIBLE, /* It is indirect, or the code is out of reach. */
	CALL_MATCHES,
};

/* Whether the instruction before a return address can have led to the function of `callee`. */
enum call_match sites_match_call(struct sites *sites, struct site *caller,
				 const struct site *callee);
/* The least that the site's function has taken from the stack once its prologue is done. */
uint64_t sites_frame_size(struct sites *sites, struct site *site);

#endif
