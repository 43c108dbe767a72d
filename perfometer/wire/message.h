/* SPDX-License-Identifier: MIT */
/* What an agent and a server say to each other: one JSON object a frame. */
#ifndef PERFOMETER_WIRE_MESSAGE_H
#define PERFOMETER_WIRE_MESSAGE_H

#include <glib.h>
#include <jansson.h>

#include "libnrm/error.h"

#define WIRE_MAX_TEXT 4096
#define WIRE_MAX_NAME 160
#define WIRE_MAX_METRICS 96
#define WIRE_MAX_ALARMS 32
#define WIRE_MAX_RANKS 4096
#define WIRE_MAX_CAPTURE_BYTES (UINT64_C(1) << 30)
#define WIRE_MAX_CAPTURE_SECONDS 600
/* An agent has at most this many messages on their way that the server has not acknowledged. */
#define WIRE_WINDOW 128

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

enum wire_type {
	/* From the server. */
	WIRE_WATCH,
	WIRE_FROM,
	WIRE_ACK,
	WIRE_PAUSE,
	WIRE_RESUME,
	WIRE_STOP,
	WIRE_SELECT,
	WIRE_ALARMS,
	WIRE_CAPTURE,
	WIRE_CUT, /* From a relay whose server has gone silent. */
	/* From the agent. */
	WIRE_HELLO,
	WIRE_REFUSED,
	WIRE_METRICS,
	WIRE_STATUS,
	WIRE_FILE,
	WIRE_DATA,
	/* From the agent's journal: these have "seq" and "t". */
	WIRE_SAMPLE,
	WIRE_MARK,
	WIRE_NOTE,
	WIRE_GAP,
	WIRE_END,
	WIRE_TYPES,
};

/*
 * On success the message has every field of its type, each within its limits, and the caller owns
 * it. The error's errno is EPROTO.
 */
NRM_MUST_CHECK struct nrm_error *wire_message_parse(const char *text, size_t size,
						    enum wire_type *ret_type, json_t **ret);
NRM_MUST_CHECK struct nrm_error *wire_message_unexpected(enum wire_type type);

/* `format` and what follows are those of json_pack() for an object; NULL for no fields. */
json_t *wire_message(enum wire_type type, const char *format, ...);
/* Any bytes as a JSON string of at most `limit` bytes. */
json_t *wire_string(const char *text, size_t limit);
/* The caller frees it with free(). */
char *wire_message_text(const json_t *message);

/* "" for a field that is absent, as the others give 0 or false. */
const char *wire_text(const json_t *object, const char *field);
double wire_number(const json_t *object, const char *field);
uint64_t wire_count(const json_t *object, const char *field);
bool wire_flag(const json_t *object, const char *field);

#endif
