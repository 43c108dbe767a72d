/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/function.h"

#include <string.h>
#include <ucontext.h>

#include "swtrace/tracer/stops.h"

/* glibc and musl call it, for debuggers, whenever the list of libraries changes. */
#define LOADER_HOOK "_dl_debug_state"

static GArray *watched_addresses(const struct space *space)
{
	GArray *addresses = g_array_copy(space->entries);

	if (space->loader_hook)
		g_array_append_val(addresses, space->loader_hook);
	return addresses;
}

static void plant(struct space *space, bool wanted)
{
	g_autoptr(GArray) addresses = watched_addresses(space);

	for (unsigned int i = 0; space->planted_entries && i < addresses->len; i++)
		breakpoint_set(space, g_array_index(addresses, uint64_t, i), BREAKPOINT_ENTRY,
			       wanted);
}

void function_search(struct thread *thread)
{
	struct tracer *tracer = thread->tracer;
	struct space *space = thread->space;
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(uint64_t));

	if (!tracer->options->function || thread->process->leaving)
		return;
	tracer->function_sought = true;
	if (!space->loader_hook) {
		images_find_function(tracer->images, space->images_key, LOADER_HOOK, entries);
		if (entries->len)
			space->loader_hook = g_array_index(entries, uint64_t, 0);
		g_array_set_size(entries, 0);
	}
	images_find_function(tracer->images, space->images_key, tracer->options->function, entries);
	tracer->function_found |= entries->len > 0;
	if (entries->len == space->entries->len &&
	    (!entries->len ||
	     memcmp(entries->data, space->entries->data, entries->len * sizeof(uint64_t)) == 0))
		return;
	plant(space, false);
	g_array_unref(space->entries);
	space->entries = g_steal_pointer(&entries);
	plant(space, true);
	for (GList *link = space->threads; link; link = link->next) {
		const struct thread *other = link->data;

		if (other != thread && other->run == RUN_FREE)
			thread_interrupt(other);
	}
}

void function_arm(struct thread *thread)
{
	struct space *space = thread->space;
	g_autoptr(GArray) addresses = watched_addresses(space);

	if (space->planted_entries) {
		breakpoints_set_hardware(thread, NULL, 0);
		plant(space, true); /* A child has none until it first stops. */
	} else if (!breakpoints_set_hardware(thread, (uint64_t *)addresses->data, addresses->len)) {
		space->planted_entries = true;
		plant(space, true);
	}
}

void function_check_entry(struct thread *thread)
{
	struct space *space = thread->space;

	if (thread->cpu.pc == space->loader_hook) {
		space_refresh(thread);
		function_search(thread);
	}
	for (unsigned int i = 0; i < space->entries->len; i++) {
		if (g_array_index(space->entries, uint64_t, i) != thread->cpu.pc)
			continue;
		thread->scope = SCOPE_CALL;
		thread->function.frame_sp = thread->cpu.sp;
		thread->function.frame_return = cpu_return_address(&thread->cpu, space->memory);
		thread->function.signal_stack_start = thread->function.signal_stack_end = 0;
		/* Its calls were not watched meanwhile, so anything may have been mapped. */
		space_refresh(thread);
		return;
	}
}

void function_note_handler(struct thread *thread)
{
	uint64_t context = cpu_signal_context(&thread->cpu);
	uint64_t start;
	stack_t stack;

	if (thread->scope != SCOPE_CALL ||
	    !space_read(thread->space, context + offsetof(ucontext_t, uc_stack), &stack,
			sizeof(stack)))
		return;
	start = (uintptr_t)stack.ss_sp;
	if (thread->function.frame_sp - start >= stack.ss_size) {
		thread->function.signal_stack_start = start;
		thread->function.signal_stack_end = start + stack.ss_size;
	}
}

/* A handler's or a coroutine's stack may lie above the call's. */
static bool on_other_stack(const struct thread *thread)
{
	uint64_t sp = thread->cpu.sp;
	struct image_region region;

	if (thread->cpu.pc == thread->function.frame_return)
		return false;
	if (sp >= thread->function.signal_stack_start && sp < thread->function.signal_stack_end)
		return true;
	return space_region(thread->space, thread->function.frame_sp, &region) && sp > region.end;
}

void function_check_return(struct thread *thread)
{
	if (thread->scope != SCOPE_CALL ||
	    !cpu_left_frame(&thread->cpu, thread->function.frame_sp,
			    thread->function.frame_return) ||
	    on_other_stack(thread))
		return;
	thread->scope = SCOPE_OUTSIDE;
	thread->recording = false;
	outlet_gap(thread->outlet, NRM_GAP_OFF, "");
}
