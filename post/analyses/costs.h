/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Counts for each instruction, and their tables by function, line and instruction. */
#ifndef POST_ANALYSES_COSTS_H
#define POST_ANALYSES_COSTS_H

#include "post/analyses/results.h"

#define COSTS_MAX_COLUMNS 12

struct cost_column {
	const char *key; /* In JSON. */
	const char *title; /* In text; NULL leaves it out. */
	const char *event; /* In -callgrind and -annotate; NULL leaves it out. */
	bool is_base; /* It counts what the others are a part of, and is no loss. */
};

struct cost_layout {
	unsigned int rank; /* The column that orders a table. A row without it is left out. */
	unsigned int count;
	struct cost_column columns[COSTS_MAX_COLUMNS];
};

struct costs {
	const struct cost_layout *layout;
	GArray *rows; /* By site: a uint64_t for each column. */
};

struct costs costs_new(const struct cost_layout *layout);
void costs_clear(struct costs *costs);
void costs_add(struct costs *costs, const struct costs *more);

/* Valid until the next call. */
static inline uint64_t *costs_at(struct costs *costs, uint32_t site)
{
	return table_slot(costs->rows, costs->layout->count * sizeof(uint64_t), site);
}

/* For a site below costs->rows->len. */
static inline const uint64_t *costs_of(const struct costs *costs, uint32_t site)
{
	return (const uint64_t *)costs->rows->data + (size_t)site * costs->layout->count;
}

/* Sets the key of each column to its sum. */
void costs_totals_to_json(const struct costs *costs, json_t *totals);

/* Adds to the row of a line or an instruction. `site` is the heaviest in it. */
struct cost_details {
	void (*add)(void *context, const struct nrm_site *site, json_t *row);
	void *context;
};

/* Sets "functions", "lines" and "instructions" to the `top` heaviest. `details` may be NULL. */
void costs_to_json(const struct costs *costs, struct replay *replay, uint64_t top,
		   const struct cost_details *details, json_t *results);
/* Prints one of those tables, or any array of rows with these columns, unless it is empty. */
void costs_print_table(const struct cost_layout *layout, const json_t *results, const char *key,
		       const char *title, void (*print_name)(const json_t *row, struct output *out),
		       struct output *out);
void costs_print(const struct cost_layout *layout, const json_t *results, struct output *out);

#endif
