/* SPDX-License-Identifier: MIT */
/*
 * Turns the processor's clock, which translated code reads, into the time of events. All threads
 * share one scale that never runs backward, so their order is that of their readings.
 */
#ifndef SWTRACE_ENGINES_FAST_CLOCK_H
#define SWTRACE_ENGINES_FAST_CLOCK_H

#include <stdint.h>

struct clock;

/* A part of the scale, which a reader keeps between calls. Zeros are an empty one. */
struct clock_span {
	uint64_t first_tick;
	uint64_t ticks;
	uint64_t first_time;
	double time_a_tick;
};

struct clock *clock_new(void);
void clock_free(struct clock *clock);
/* Extends the scale to now. Later readings count as now. */
void clock_extend(struct clock *clock);
uint64_t clock_ticks_in(struct clock *clock, uint64_t nanoseconds);
/* From any thread. */
void clock_find_span(struct clock *clock, uint64_t tick, struct clock_span *ret);

/* A reading of 0 stands for no new time, and gives 0. */
static inline uint64_t clock_time(struct clock *clock, struct clock_span *span, uint64_t tick)
{
	if (!tick)
		return 0;
	if (tick - span->first_tick >= span->ticks)
		clock_find_span(clock, tick, span);
	return span->first_time + (uint64_t)((double)(tick - span->first_tick) * span->time_a_tick);
}

#endif
