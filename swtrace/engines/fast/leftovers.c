/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/leftovers.h"

#include <string.h>

#include "swtrace/engines/fast/residence.h"
#include "swtrace/engines/fast/translate.h"
#include "swtrace/engines/fast/visit.h"

static bool is_leftover(const char *path)
{
	return strcmp(path, "/memfd:" REMOTE_NAME) == 0;
}

/* The mappings of this collector's own cache are hidden from the space. */
static bool find_leftover(const struct space *space, uint64_t address, struct image_region *ret)
{
	return space_region(space, address, ret) && is_leftover(ret->path);
}

static bool has_our_runtime(const struct space *space, uint64_t origin)
{
	size_t size;
	const uint8_t *ours = translator_runtime(&size);
	g_autofree uint8_t *theirs = g_malloc(size);

	return space_read(space, origin, theirs, size) && memcmp(ours, theirs, size) == 0;
}

static void take_program_state(struct thread *thread, const struct cpu *cpu)
{
	if (thread->call.sighting.pc == thread->cpu.pc)
		thread->call.sighting.pc = cpu->pc;
	thread->cpu = *cpu;
	thread->cpu_changed = true;
}

static bool move_call(struct thread *thread, uint64_t origin, const struct slots *slots)
{
	uint64_t pc = thread->cpu.pc;
	struct cpu cpu = thread->cpu;
	struct recovery recovery;

	if (pc - origin >= CHUNK_BYTES ||
	    !translator_recover_runtime(pc - origin, slots, &cpu, &recovery) ||
	    !recovery.call_returning)
		return false;
	translator_leave(&cpu, slots->segment, (int64_t)slots->call_number);
	take_program_state(thread, &cpu);
	return true;
}

/* It could leave by itself, but until then a signal's handler would see the cache's addresses. */
void leftovers_rescue(struct thread *thread)
{
	const struct visit *visit = thread->accelerated;
	struct recovery recovery = { 0 };
	struct cpu cpu = thread->cpu;
	struct fragment *fragment;
	struct slots *slots;
	bool in_call;

	if (!visit || !visit->residence)
		return;
	slots = visit->slots;
	signal_block(thread, slots->held, false);
	slots->held = 0;
	if (!translate_back(visit->residence->view, slots, &cpu, &recovery, &fragment))
		return;
	in_call = slots->status & STATUS(CALLING) && !recovery.call_due;
	translator_leave(&cpu, visit->segment, in_call ? (int64_t)slots->call_number : -1);
	take_program_state(thread, &cpu);
}

static void take_call(struct thread *thread)
{
	uint64_t address = translator_slots_of(&thread->cpu);
	struct image_region code;
	struct slots slots;

	if (!find_leftover(thread->space, thread->cpu.pc, &code) ||
	    !has_our_runtime(thread->space, code.start) ||
	    !space_read(thread->space, address, &slots, sizeof(slots)) ||
	    move_call(thread, code.start, &slots))
		return;
	/* Its next test of the progress leads it out. */
	slots.limit = slots.status & STATUS(OUTSIDE) ? 0 : -slots.base;
	space_write(thread->space, address + offsetof(struct slots, limit), &slots.limit,
		    sizeof(slots.limit));
}

/* Returns whether it is in the code. */
static bool note_need(struct thread *thread)
{
	struct image_region region;
	bool in_code = find_leftover(thread->space, thread->cpu.pc, &region);

	/* With its slots still set, it is in a signal's handler that will return to that code. */
	visit_of(thread)->in_leftover =
		in_code || find_leftover(thread->space, translator_slots_of(&thread->cpu), &region);
	return in_code;
}

void leftovers_take_call(struct thread *thread)
{
	take_call(thread);
	note_need(thread);
}

static void note_leftover(void *ranges, const struct nrm_event *event)
{
	if (is_leftover(event->text))
		g_array_append_val(ranges, *event);
}

static bool is_needed(const struct space *space)
{
	for (GList *link = space->threads; link; link = link->next) {
		struct thread *thread = link->data;

		if (thread->unseen || visit_of(thread)->in_leftover)
			return true;
	}
	return false;
}

static void unmap_all(struct thread *thread)
{
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct nrm_event));
	struct space *space = thread->space;

	images_list(space->tracer->images, space->images_key, note_leftover, found);
	for (unsigned int i = 0; i < found->len; i++) {
		const struct nrm_event *event = &g_array_index(found, struct nrm_event, i);

		remote_unmap(space, thread, event->map.start, event->map.end - event->map.start);
		space_unmap(thread, event->map.start, event->map.end);
	}
}

bool leftovers_hold(struct thread *thread)
{
	struct residence *residence = residence_of(thread->space);
	bool in_code;

	if (residence->cleared)
		return false;
	in_code = note_need(thread);
	residence->cleared = !is_needed(thread->space);
	if (residence->cleared)
		unmap_all(thread);
	return in_code;
}
