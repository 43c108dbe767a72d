/* SPDX-License-Identifier: MIT */
/* Call stacks through the code that a process has mapped. */
#include <sys/mman.h>

#include "swtrace/images/internal.h"

struct unwinding {
	struct images *images;
	struct image_process *process;
	uint64_t time;
};

static bool locate(void *context, uint64_t address, struct code_place *ret)
{
	const struct unwinding *unwinding = context;
	struct region *region = regions_at(unwinding->process->regions, address);
	const struct place *place;

	if (!region || !(region->at.protection & PROT_EXEC))
		return false;
	place = place_at(unwinding->images, unwinding->process, region, address, unwinding->time);
	*ret = (struct code_place){ place->module->elf, place->stored.bias, place->number };
	return true;
}

struct unwound images_unwind(struct images *images, pid_t pid, uint64_t time,
			     const struct thread_stack *stack, GArray *frames)
{
	LOCKED(images);
	struct unwinding unwinding = { images, find_process(images, pid), time };
	struct unwound found = { .end = NRM_STACK_CUT_UNWIND };

	if (!images->unwinder)
		images->unwinder = unwinder_new();
	if (unwinding.process)
		found = unwind(images->unwinder, stack, locate, &unwinding);
	g_array_append_vals(frames, found.frames, found.depth);
	found.frames = (struct unwound_frame *)frames->data;
	return found;
}

bool images_outer_frames(struct images *images, pid_t pid, const void *general,
			 read_memory_fn *read, void *context, GArray *events)
{
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct unwound_frame));
	struct registers registers = { 0 };
	const struct thread_stack stack = { &registers, STACK_STOPPED, .read = read,
					    .context = context };
	struct unwound found;

	registers_from_ptrace(&registers, general);
	found = images_unwind(images, pid, 0, &stack, frames);
	for (size_t i = found.depth; i-- > 1;) {
		const struct unwound_frame *frame = &found.frames[i];
		struct nrm_event event = {
			.kind = NRM_EVENT_OUTER_FRAME,
			.outer = { found.depth - 1 - i, frame->address, frame->stack,
				   images_store_place(images, frame->place), frame->flags },
		};

		images_name(images, event.outer.mapping,
			    frame->address - !!(frame->flags & NRM_FRAME_RETURN));
		g_array_append_val(events, event);
	}
	return found.end == NRM_STACK_WHOLE;
}
