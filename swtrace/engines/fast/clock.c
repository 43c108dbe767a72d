/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/clock.h"

#include <glib.h>

#include "libnrm/writer.h"
#include "swtrace/engines/fast/translator.h"

/* Records are read long before this many more have been collected. The first point stays. */
#define RECENT_POINTS (1 << 15)
/* A pair of readings that takes longer was interrupted. */
#define MOST_READING_TICKS 4000
#define READING_TRIES 8

struct point {
	uint64_t tick;
	uint64_t time;
};

struct clock {
	GMutex lock;
	uint64_t count;
	struct point first;
	struct point recent[RECENT_POINTS];
};

static struct point read_both(void)
{
	struct point point;

	for (unsigned int tries = 1;; tries++) {
		uint64_t before = translator_clock();

		point.time = nrm_now();
		point.tick = translator_clock();
		if (point.tick - before < MOST_READING_TICKS || tries == READING_TRIES)
			return point;
	}
}

struct clock *clock_new(void)
{
	struct clock *clock = g_new0(struct clock, 1);

	g_mutex_init(&clock->lock);
	clock->first = clock->recent[clock->count++] = read_both();
	return clock;
}

void clock_free(struct clock *clock)
{
	g_mutex_clear(&clock->lock);
	g_free(clock);
}

static struct point point_number(const struct clock *clock, uint64_t number)
{
	return number + RECENT_POINTS < clock->count ? clock->first
						     : clock->recent[number % RECENT_POINTS];
}

void clock_extend(struct clock *clock)
{
	struct point now = read_both(), last = point_number(clock, clock->count - 1);

	g_mutex_lock(&clock->lock);
	if (now.tick > last.tick && now.time > last.time)
		clock->recent[clock->count++ % RECENT_POINTS] = now;
	g_mutex_unlock(&clock->lock);
}

uint64_t clock_ticks_in(struct clock *clock, uint64_t nanoseconds)
{
	struct point now = read_both();

	return (uint64_t)((double)nanoseconds * (double)(now.tick - clock->first.tick) /
			  (double)(now.time - clock->first.time + 1));
}

void clock_find_span(struct clock *clock, uint64_t tick, struct clock_span *ret)
{
	uint64_t low = 0, high;
	struct point from, to;

	g_mutex_lock(&clock->lock);
	for (high = clock->count - 1; high - low > 1;) {
		uint64_t middle = (low + high) / 2;

		if (point_number(clock, middle).tick <= tick)
			low = middle;
		else
			high = middle;
	}
	from = point_number(clock, low);
	to = point_number(clock, high);
	g_mutex_unlock(&clock->lock);
	if (tick < from.tick || tick >= to.tick)
		*ret = (struct clock_span){ tick, 0, tick < from.tick ? from.time : to.time, 0 };
	else
		*ret = (struct clock_span){ from.tick, to.tick - from.tick, from.time,
					    (double)(to.time - from.time) /
						    (double)(to.tick - from.tick) };
}
