/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/stacks.h"

#include "swtrace/system/proc.h"

#define MOST_KERNEL_FRAMES (NRM_MAX_STACK_DEPTH - MOST_USER_FRAMES)
/* After this long, a thread's memory no longer says where a sample was called from. */
#define LONGEST_LIVE_DELAY_NS 20000000

static size_t read_thread(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct record *record = context;

	return proc_memory(record->tid, address, buffer, size)
		       ?: proc_memory(record->pid, address, buffer, size);
}

static void add_user_frames(struct images *images, GHashTable *frames, const struct record *record,
			    struct found_stack *result)
{
	g_autoptr(GArray) path = g_array_sized_new(false, false, sizeof(struct unwound_frame), 64);
	const struct snapshot *snapshot = record->snapshot;
	const struct thread_stack stack = {
		.registers = &snapshot->registers,
		.age = record->time + LONGEST_LIVE_DELAY_NS > nrm_now() ? STACK_RECENT
									: STACK_STALE,
		.copy = snapshot->stack,
		.copy_size = snapshot->stack_size,
		.copy_filled = snapshot->stack_filled,
		.read = read_thread,
		.context = (void *)record,
	};
	struct unwound found = images_unwind(images, record->pid, record->time, &stack, path);

	if (snapshot->foreign)
		found = (struct unwound){ found.frames, MIN(found.depth, 1), NRM_STACK_CUT_UNWIND,
					  false };
	result->stack.end = found.end;
	result->left_copy = found.left_copy;
	result->unmapped = !found.depth;
	result->last_address =
		found.depth ? found.frames[found.depth - 1].address : snapshot->registers.pc;
	if (!found.depth && !snapshot->kernel_depth)
		result->stack.frame = frames_push(frames, NULL, 0, 0, snapshot->registers.pc);
	for (size_t i = found.depth; i--;)
		result->stack.frame =
			frames_push(frames, result->stack.frame, found.frames[i].place,
				    found.frames[i].flags, found.frames[i].address);
}

struct found_stack stack_of_record(struct images *images, GHashTable *frames,
				   const struct record *record)
{
	const struct snapshot *snapshot = record->snapshot;
	struct found_stack result = { .stack.end = NRM_STACK_WHOLE };

	if (snapshot->registers.known && snapshot->registers.pc)
		add_user_frames(images, frames, record, &result);
	for (size_t i = MIN(snapshot->kernel_depth, MOST_KERNEL_FRAMES); i--;)
		result.stack.frame = frames_push(frames, result.stack.frame, 0,
						 NRM_FRAME_KERNEL | (i ? NRM_FRAME_RETURN : 0),
						 snapshot->kernel[i]);
	if (!result.stack.frame)
		result.stack.end = NRM_STACK_MISSING;
	return result;
}
