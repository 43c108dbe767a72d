// SPDX-License-Identifier: MIT
/* What a program reports while it runs. Nothing here locks, waits or allocates. */
#include <errno.h>
#include <perfometer.h>
#include <string.h>

#include "libperfutil/perfometer/monitoring.h"

/* One system call for each sample that the agent takes, however often the program asks. */
void perfometer_wake_agent(struct perfometer_shared *shared, enum perfometer_request why)
{
	int saved_errno = errno;

	if (!(shared->sample_wanted & why) && !atomic_fetch_or(&shared->sample_wanted, why))
		perfometer_futex_wake(&shared->sample_wanted);
	errno = saved_errno;
}

void perfometer_update(void)
{
	struct perfometer_shared *shared = perfometer_memory;

	if (shared)
		perfometer_wake_agent(shared, PERFOMETER_WANTS_SAMPLE);
}

/* The bytes of `text` that fit in `size` with a terminator, in whole UTF-8 characters. */
static size_t fitting_length(const char *text, size_t size)
{
	size_t length = strnlen(text, size - 1);

	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return length;
}

static void copy_text(char *to, size_t size, const char *text)
{
	size_t length = fitting_length(text, size);

	memcpy(to, text, length);
	to[length] = '\0';
}

void mark_perfometer(int color, const char *label)
{
	struct perfometer_shared *shared = perfometer_memory;
	struct perfometer_mark *mark;
	struct timespec now;
	uint64_t number;

	if (!shared)
		return;
	/* In this order, a mark that the agent has yet to see is later than its last sample. */
	number = atomic_fetch_add(&shared->mark_count, 1);
	clock_gettime(CLOCK_MONOTONIC, &now);
	mark = &shared->marks[number % PERFOMETER_MARKS];
	atomic_store_explicit(&mark->sequence, 0, memory_order_relaxed);
	atomic_thread_fence(memory_order_release);
	mark->time = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
	mark->color = color;
	copy_text(mark->label, sizeof(mark->label), label ? label : "");
	perfometer_take_snapshot(shared, &shared->snapshots[number % PERFOMETER_MARKS]);
	atomic_store_explicit(&mark->sequence, number + 1, memory_order_release);
	perfometer_wake_agent(shared, PERFOMETER_HAS_MARKED);
}

static struct perfometer_counter *find_counter(const char *name, uint32_t kind)
{
	struct perfometer_shared *shared = perfometer_memory;
	size_t length;

	if (!shared || !name || !*name)
		return NULL;
	length = fitting_length(name, PERFOMETER_NAME_BYTES);
	for (int i = 0; i < PERFOMETER_COUNTERS; i++) {
		struct perfometer_counter *counter = &shared->counters[i];
		uint32_t found = counter->kind;

		if (found == PERFOMETER_UNUSED &&
		    atomic_compare_exchange_strong(&counter->kind, &found, PERFOMETER_CLAIMED)) {
			copy_text(counter->name, sizeof(counter->name), name);
			counter->kind = kind;
			return counter;
		}
		if (found == kind && !counter->name[length] && !memcmp(counter->name, name, length))
			return counter;
	}
	shared->counters_full = 1;
	return NULL;
}

void perfometer_count(const char *name, double amount)
{
	struct perfometer_counter *counter = find_counter(name, PERFOMETER_COUNT);
	double total;

	if (!counter || !__builtin_isfinite(amount))
		return;
	total = counter->value;
	while (!atomic_compare_exchange_weak(&counter->value, &total, total + amount))
		;
}

void perfometer_gauge(const char *name, double value)
{
	struct perfometer_counter *counter = find_counter(name, PERFOMETER_GAUGE);

	if (counter)
		atomic_store_explicit(&counter->value, value, memory_order_relaxed);
}
