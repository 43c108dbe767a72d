/* SPDX-License-Identifier: MIT */
/* The processes that perf_server shows, live or recorded, and what has been said about them. */
#ifndef PERFOMETER_SERVER_PROGRAM_H
#define PERFOMETER_SERVER_PROGRAM_H

#include "perfometer/wire/socket.h"
#include "perfometer/server/history.h"

enum program_state {
	PROGRAM_CONNECTING,
	PROGRAM_LIVE,
	PROGRAM_RECONNECTING,
	PROGRAM_ENDED,
	PROGRAM_LOST, /* Never reached, or given up. */
};

struct program {
	unsigned int id;
	enum program_state state;
	char *remark; /* Why it is in that state, or NULL. */
	json_t *details; /* Its "hello" message, or NULL. */
	json_t *metrics; /* The list of its "metrics" message, or NULL. */
	json_t *status; /* Its "status" message, or NULL. */
	unsigned int version; /* Rises when details or metrics change. */
	struct history *history;
	double start, last; /* Of what it has reported. */
	uint64_t journal_cursor;
	uint64_t skipped_marks;

	struct wire_address address; /* With port 0 when it dials us. */
	uint32_t relayed_rank; /* Not 0 when rank 0 at that address leads to it. */
	struct connection *connection;
	double failing_since, refused_since;
	guint retry;

	struct recorded_program *recorded; /* NULL without a recording. */
};

/* Of struct program, in order of arrival. */
extern GPtrArray *programs;

double seconds_now(void);

struct program *program_new(void);
/* It must have no connection. */
void program_remove(struct program *program);
struct program *program_find(unsigned int id);
bool program_is_over(const struct program *program);
void program_set_state(struct program *program, enum program_state state, const char *remark);
/* "name 1234", with the rank when it has one, or its address. The caller frees it. */
char *program_title(const struct program *program);
/* What the page shows of every program. */
json_t *program_summary(const struct program *program);

/* `level` is "info", "alarm" or "error". `program` may be NULL. */
void program_note(const struct program *program, const char *level, const char *format, ...)
	NRM_PRINTF(3, 4);
/* The newest notes, borrowed. */
json_t *program_notes(void);
/* Gets each note as one line that is safe on a terminal. */
void program_on_note(void (*listener)(const char *line));

#endif
