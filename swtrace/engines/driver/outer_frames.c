// SPDX-License-Identifier: MIT
#include "swtrace/engines/driver/outer_frames.h"

#include "common/stacks.h"
#include "swtrace/engines/driver/arch.h"
#include "swtrace/images/images.h"
#include "swtrace/system/proc.h"

static size_t read_memory(void *tid, uint64_t address, void *buffer, size_t size)
{
	return proc_memory(GPOINTER_TO_INT(tid), address, buffer, size);
}

uint64_t outer_frames_store(struct images *images, struct track *track, uint64_t time,
			    const struct waiting_thread *thread)
{
	g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct nrm_event));
	uint64_t pointer = thread->registers[driver_stack_register], outermost = pointer;
	elf_gregset_t general = { 0 };
	struct image_region region;
	bool whole;

	driver_arch_general_registers(thread->registers, thread->address, general);
	whole = images_outer_frames(images, thread->pid, general, read_memory,
				    GINT_TO_POINTER(thread->tid), events);
	for (guint i = 0; i < events->len; i++) {
		struct nrm_event *event = &g_array_index(events, struct nrm_event, i);

		event->time = time;
		outermost = MAX(outermost, event->outer.stack_pointer);
		track_event(track, event);
	}
	if (!whole && images_region(images, thread->pid, pointer, &region) &&
	    !strcmp(region.path, "[stack]"))
		return region.end;
	return outermost + LEAST_STACK_BYTES;
}
