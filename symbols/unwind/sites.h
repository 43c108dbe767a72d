/* SPDX-License-Identifier: MIT */
/* What unwinding needs to know about each code address, worked out once for all processes. */
#ifndef SYMBOLS_UNWIND_SITES_H
#define SYMBOLS_UNWIND_SITES_H

#include "symbols/elf_image.h"
#include "symbols/unwind/rules.h"

struct sites;

/* Code as one process has it mapped. */
struct code_place {
	struct elf_image *image; /* NULL for generated code, which is read from the process. */
	uint64_t bias; /* Run-time address minus own address. */
	uint32_t number; /* Tells apart the places that have no image. */
};

struct site {
	uint64_t address; /* The image's own */
	uintptr_t owner; /* The image, or else the place's number */
	bool is_return;
	bool outermost; /* Threads start here, though no rule says so. */
	struct rules *rules; /* Or NULL. */
	bool derived;
	struct rules *derived_rules;
	bool call_examined;
	bool follows_call;
	uint64_t call_target; /* 0 for an indirect call. */
	const struct symbol *reached; /* The function that the target was last found to jump to. */
	bool frame_measured;
	uint64_t frame_size;
};

/* A site in one process, whose memory `read` reads. */
struct placed_site {
	struct site *site;
	struct code_place place;
	read_memory_fn *read;
	void *context;
};

struct sites *sites_new(void);
void sites_free(struct sites *sites);
/* Takes a run-time address. */
struct site *sites_get(struct sites *sites, const struct code_place *place, uint64_t address,
		       bool is_return);

enum call_match {
	CALL_IMPOSSIBLE,
	CALL_UNKNOWN, /* The code is out of reach. */
	CALL_POSSIBLE, /* It is indirect, or leads to a jump that is. */
	CALL_MATCHES,
};

/* Whether a call is seen to end at a return address. */
bool site_follows_call(const struct placed_site *at);
/* Whether the instruction before a return address can have led to the function of `callee`. */
enum call_match site_match_call(const struct placed_site *caller, const struct placed_site *callee);
/* For code without rules: those that follow from its way to a return, or NULL. */
const struct rules *site_derived_rules(const struct placed_site *at);
/* The least that the site's function has taken from the stack once its prologue is done. */
uint64_t site_frame_size(const struct placed_site *at);

/* The code that a signal handler returns to. Its caller was interrupted, and made no call. */
static inline bool site_is_signal(const struct site *site)
{
	return site->rules && rules_are_for_signal(site->rules);
}

#endif
