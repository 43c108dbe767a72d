/* SPDX-License-Identifier: MIT */
/*
 * The newest samples, marks and notes, numbered from 1, so that a server that comes late or comes
 * back misses nothing. Times are seconds since journal_start_clock().
 */
#ifndef PERFOMETER_AGENT_JOURNAL_H
#define PERFOMETER_AGENT_JOURNAL_H

#include "perfometer/wire/message.h"

void journal_open(uint64_t max_bytes);
/* Before the first entry. */
void journal_start_clock(void);
double journal_time(uint64_t monotonic_nanoseconds);
double journal_now(void);

/* Consumes the message, and gives it "seq" and "t". Time never runs backward. */
void journal_add(json_t *message, double time);
/* `level` is "info", "alarm" or "error". It gets the time of the entry before it. */
void journal_note(const char *level, const char *format, ...) NRM_PRINTF(2, 3);
/*
 * The text of the first entry after number *cursor, which it advances; NULL when there is none.
 * For entries that are gone it gives their last mark and a gap. Borrowed until the next call.
 */
const char *journal_next(uint64_t *cursor);
uint64_t journal_last(void);

#endif
