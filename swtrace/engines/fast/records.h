/* SPDX-License-Identifier: MIT */
/* Hands what a thread has written in its buffer to its track: the markers become events. */
#ifndef SWTRACE_ENGINES_FAST_RECORDS_H
#define SWTRACE_ENGINES_FAST_RECORDS_H

#include "swtrace/engines/fast/arena.h"
#include "swtrace/engines/fast/clock.h"

struct records {
	const uint8_t *data;
	size_t size;
	uint64_t time; /* When they began; 0 when they follow others. */
	struct clock *clock;
	GArray *outer_frames; /* The events that begin each call of --function, or NULL. */
	struct portion *buffer; /* To release once they are read, or NULL. */
};

void records_send(struct outlet *outlet, const struct records *records);

#endif
