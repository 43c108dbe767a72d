/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The parts that the JSON of every analysis has, and their text. */
#ifndef POST_ANALYSES_RESULTS_H
#define POST_ANALYSES_RESULTS_H

#include "post/code/replay.h"
#include "post/io/json.h"
#include "post/io/output.h"

/* Each gives 0, or NULL, for a key that is missing. */
static inline uint64_t result_count(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline const char *result_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline void result_set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer(json_count(count)));
}

/* Runs over the array under a key, which may be missing. */
#define RESULT_FOR_EACH(item, object, key)                                          \
	for (size_t item##_index = 0;                                               \
	     ((item) = json_array_get(json_object_get(object, key), item##_index)); \
	     item##_index++)

/* How much a place says. Each level has the keys of those before it. */
enum place_detail {
	PLACE_FUNCTION, /* function, module */
	PLACE_LINE, /* file, line, source; null where unknown */
	PLACE_INSTRUCTION, /* offset, instruction */
};

json_t *place_to_json(struct replay *replay, const struct nrm_site *site, enum place_detail detail);
/* Such as "work+0x1a at main.c:12". The caller frees it. */
char *place_text(const json_t *place);
void place_print(const json_t *place, struct output *out);
/* What follows that in a table: the instruction, or else the source line. */
void place_print_code(const json_t *place, struct output *out);

struct size_text {
	char text[32];
};

/* Such as "48 KiB". */
struct size_text size_text(uint64_t bytes);

#endif
