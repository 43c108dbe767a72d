/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/breakpoints.h"

#include <string.h>

#include "swtrace/system/proc.h"
#include "swtrace/tracer/poke.h"
#include "swtrace/tracer/stops.h"
#include "swtrace/tracer/tasks.h"

/* It is kept after its removal, since a thread may have hit it just before. */
struct breakpoint {
	uint8_t original[sizeof(host_arch.breakpoint)];
	bool wanted[BREAKPOINT_SEQUENCE + 1];
	bool planted;
	unsigned int lifts;
};

GHashTable *breakpoints_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

bool breakpoints_set_hardware(struct thread *thread, const uint64_t *addresses, unsigned int count)
{
	struct hardware_breakpoints wanted = { 0 };
	bool fits = count <= ARCH_MAX_HARDWARE_BREAKPOINTS;

	while (fits && wanted.count < count) {
		wanted.addresses[wanted.count] = addresses[wanted.count];
		wanted.count++;
	}
	return arch_set_breakpoints(thread->tid, &thread->breakpoints.hardware, &wanted) && fits;
}

static struct breakpoint *find(const struct space *space, uint64_t address)
{
	return g_hash_table_lookup(space->breakpoints, GSIZE_TO_POINTER(address));
}

/* A breakpoint that cannot be removed now stays known, and the next update tries again. */
static void update(struct space *space, uint64_t address, struct breakpoint *breakpoint)
{
	size_t size = host_arch.breakpoint_length;
	bool wanted = breakpoint->wanted[BREAKPOINT_SEQUENCE] ||
		      (breakpoint->wanted[BREAKPOINT_ENTRY] && !breakpoint->lifts);

	if (wanted == breakpoint->planted)
		return;
	if (wanted)
		breakpoint->planted = space_read(space, address, breakpoint->original, size) &&
				      space_write(space, address, host_arch.breakpoint, size);
	else
		breakpoint->planted = !space_write(space, address, breakpoint->original, size);
}

void breakpoint_set(struct space *space, uint64_t address, enum breakpoint_use use, bool wanted)
{
	struct breakpoint *breakpoint = find(space, address);

	if (!breakpoint) {
		breakpoint = g_new0(struct breakpoint, 1);
		g_hash_table_insert(space->breakpoints, GSIZE_TO_POINTER(address), breakpoint);
	}
	breakpoint->wanted[use] = wanted;
	update(space, address, breakpoint);
}

bool breakpoint_is_planted(const struct space *space, uint64_t address)
{
	const struct breakpoint *breakpoint = find(space, address);

	return breakpoint && breakpoint->wanted[BREAKPOINT_ENTRY];
}

bool breakpoint_exists(const struct space *space, uint64_t address)
{
	return find(space, address);
}

bool breakpoint_claim(struct thread *thread)
{
	uint64_t address = thread->cpu.pc - host_arch.breakpoint_advance;
	uint8_t code[sizeof(host_arch.breakpoint)];

	if (!find(thread->space, address) ||
	    !space_read_code(thread->space, address, code, host_arch.breakpoint_length) ||
	    memcmp(code, host_arch.breakpoint, host_arch.breakpoint_length) == 0)
		return false;
	update(thread->space, address, find(thread->space, address));
	thread->cpu.pc = address;
	thread->cpu_changed = true;
	return true;
}

/* Another thread could pass a lifted breakpoint unseen, so those that run freely are stopped. */
static void hold_others(struct thread *thread)
{
	for (const GList *link = thread->space->threads; link; link = link->next)
		if (link->data != thread && ((const struct thread *)link->data)->run == RUN_FREE)
			thread_interrupt(link->data);
	for (const GList *link = thread->space->threads; link; link = link->next)
		if (link->data != thread && ((const struct thread *)link->data)->run == RUN_FREE)
			thread_await_halt(link->data);
	thread->tracer->focus = thread;
}

void breakpoint_lift(struct thread *thread)
{
	struct breakpoint *breakpoint = find(thread->space, thread->cpu.pc);

	breakpoint_lower(thread);
	if (!breakpoint)
		return;
	if (breakpoint->wanted[BREAKPOINT_ENTRY])
		hold_others(thread);
	thread->breakpoints.lifted = thread->cpu.pc;
	breakpoint->lifts++;
	update(thread->space, thread->breakpoints.lifted, breakpoint);
}

void breakpoint_lower(struct thread *thread)
{
	struct breakpoint *breakpoint =
		thread->breakpoints.lifted ? find(thread->space, thread->breakpoints.lifted) : NULL;

	if (breakpoint && breakpoint->lifts) {
		breakpoint->lifts--;
		update(thread->space, thread->breakpoints.lifted, breakpoint);
	}
	thread->breakpoints.lifted = 0;
}

void breakpoints_mask(const struct space *space, uint64_t address, uint8_t *bytes, size_t size)
{
	if (!g_hash_table_size(space->breakpoints))
		return;
	for (size_t at = 0; at + host_arch.breakpoint_length <= size; at++) {
		const struct breakpoint *breakpoint =
			bytes[at] == host_arch.breakpoint[0] ? find(space, address + at) : NULL;

		if (breakpoint && breakpoint->planted)
			memcpy(bytes + at, breakpoint->original, host_arch.breakpoint_length);
	}
}

void breakpoints_inherit(struct space *child, const struct space *parent)
{
	size_t size = host_arch.breakpoint_length;
	GHashTableIter breakpoints;
	void *key, *value;

	g_hash_table_iter_init(&breakpoints, parent->breakpoints);
	while (g_hash_table_iter_next(&breakpoints, &key, &value)) {
		const struct breakpoint *breakpoint = value;
		uint8_t code[sizeof(host_arch.breakpoint)];
		uint64_t address = GPOINTER_TO_SIZE(key);

		/* The copy was made at some moment when it may or may not have been planted. */
		if (space_read(child, address, code, size) &&
		    memcmp(code, host_arch.breakpoint, size) == 0) {
			struct breakpoint *copy = g_new0(struct breakpoint, 1);

			memcpy(copy->original, breakpoint->original, size);
			copy->planted = true;
			g_hash_table_insert(child->breakpoints, key, copy);
		}
	}
}

void breakpoints_forget(struct space *space, uint64_t start, uint64_t end)
{
	GHashTableIter breakpoints;
	void *key;

	g_hash_table_iter_init(&breakpoints, space->breakpoints);
	while (g_hash_table_iter_next(&breakpoints, &key, NULL))
		if (GPOINTER_TO_SIZE(key) >= start && GPOINTER_TO_SIZE(key) < end)
			g_hash_table_iter_remove(&breakpoints);
}

void breakpoints_remove_all(struct space *space)
{
	GHashTableIter breakpoints;
	void *key;

	g_hash_table_iter_init(&breakpoints, space->breakpoints);
	while (g_hash_table_iter_next(&breakpoints, &key, NULL))
		breakpoint_set(space, GPOINTER_TO_SIZE(key), BREAKPOINT_ENTRY, false);
}

void breakpoints_erase(const struct space *space, pid_t tid)
{
	size_t size = host_arch.breakpoint_length;
	GHashTableIter breakpoints;
	void *key, *value;

	g_hash_table_iter_init(&breakpoints, space->breakpoints);
	while (g_hash_table_iter_next(&breakpoints, &key, &value)) {
		struct breakpoint *breakpoint = value;
		uint64_t address = GPOINTER_TO_SIZE(key), code = 0;

		breakpoint->wanted[BREAKPOINT_ENTRY] = breakpoint->wanted[BREAKPOINT_SEQUENCE] =
			false;
		proc_memory(tid, address, &code, size);
		if (memcmp(&code, host_arch.breakpoint, size) == 0)
			poke(tid, address, breakpoint->original, size);
	}
}
