/* SPDX-License-Identifier: GPL-3.0-or-later */
/* How the weight of each function changed between two traces, which may be of two builds. */
#ifndef POST_DIFF_CHANGES_H
#define POST_DIFF_CHANGES_H

#include "post/diff/work.h"
#include "post/io/json.h"
#include "post/io/output.h"
#include "post/profile/profile.h"

/* Index 0 is the first trace, and 1 the other. */
struct change {
	const struct nrm_function *function; /* From either. */
	uint64_t self[2];
	uint64_t total[2];
	uint64_t calls[2];
};

struct changes {
	struct profile *profiles[2];
	struct work work[2];
	GArray *rows; /* struct change */
	GArray *row_of_function[2]; /* By the id in each trace. */
	GPtrArray *shown; /* The rows that changed, the largest change first. */
};

/* Uses the command line's profile filter. Clear the result also on failure. */
NRM_MUST_CHECK struct nrm_error *changes_find(struct replay *replays[2], struct changes *ret);
void changes_clear(struct changes *changes);

/* Of the total, in percent. */
double changes_growth(const struct changes *changes);
void changes_print(const struct changes *changes, uint64_t most_rows, struct output *out);
/* Adds its keys to an object. */
void changes_to_json(const struct changes *changes, json_t *object);
NRM_MUST_CHECK struct nrm_error *changes_write_page(const struct changes *changes,
						    const char *path);

/* Whether a module of one name, or the program itself, has two build ids. */
bool builds_differ(struct replay *replays[2]);

#endif
