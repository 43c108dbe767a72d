/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/function.h"

#include <string.h>
#include <ucontext.h>

#include "common/stacks.h"
#include "swtrace/tracer/goroutines.h"
#include "swtrace/tracer/stops.h"

/* glibc and musl call it, for debuggers, whenever the list of libraries changes. */
#define LOADER_HOOK "_dl_debug_state"

static GArray *watched_addresses(const struct space *space)
{
	GArray *addresses = g_array_copy(space->entries);

	if (space->loader_hook)
		g_array_append_val(addresses, space->loader_hook);
	if (space->goroutine_switch)
		g_array_append_val(addresses, space->goroutine_switch);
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
	space->goroutine_switch = goroutines_find_switch(space);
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

bool function_is_entry(const struct space *space, uint64_t pc)
{
	for (unsigned int i = 0; i < space->entries->len; i++)
		if (g_array_index(space->entries, uint64_t, i) == pc)
			return true;
	return false;
}

void function_check_entry(struct thread *thread)
{
	struct function_state *call = &thread->function;
	struct space *space = thread->space;
	struct image_region stack;

	if (thread->cpu.pc == space->loader_hook && space->calls_unseen) {
		space_refresh(thread);
		function_search(thread);
	}
	if (!function_is_entry(space, thread->cpu.pc))
		return;
	if (space->calls_unseen || !space_region(space, thread->cpu.sp, &stack))
		space_refresh(thread);
	thread->scope = SCOPE_CALL;
	call->frame_sp = thread->cpu.sp;
	call->frame_return = cpu_return_address(&thread->cpu, space->memory);
	call->stack_end = space_region(space, thread->cpu.sp, &stack) ? stack.end : UINT64_MAX;
	call->signal_stack_start = call->signal_stack_end = 0;
	goroutine_call_began(thread);
}

static void stop_recording(struct thread *thread)
{
	thread->scope = SCOPE_OUTSIDE;
	thread->recording = false;
	outlet_gap(thread->outlet, NRM_GAP_OFF, "");
}

void function_check_switch(struct thread *thread)
{
	if (thread->cpu.pc != thread->space->goroutine_switch || !thread->cpu.pc ||
	    thread->scope == SCOPE_ALL)
		return;
	if (goroutine_resumes_call(thread))
		thread->scope = SCOPE_CALL;
	else if (thread->scope == SCOPE_CALL && thread->function.goroutine)
		stop_recording(thread);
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

/*
 * Coroutines' stacks may be parts of one mapping. Above all the frames that the call is in, the
 * thread is on another. If those are not all known, it may have come back to one of the rest.
 */
static bool on_neighbouring_stack(struct thread *thread)
{
	struct function_state *call = &thread->function;
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct nrm_event));
	uint64_t outermost = call->frame_sp;

	if (call->outer_frames && call->outer_frames->len)
		outermost = MAX(
			outermost,
			g_array_index(call->outer_frames, struct nrm_event, 0).outer.stack_pointer);
	if (call->goroutine || thread->cpu.sp < outermost + LEAST_STACK_BYTES ||
	    (!call->frames_whole && thread_unwind(thread, frames)))
		return false;
	call->stack_end = outermost + LEAST_STACK_BYTES;
	return true;
}

/* A handler's or a coroutine's stack may lie above the call's. */
static bool on_other_stack(struct thread *thread)
{
	const struct function_state *call = &thread->function;
	uint64_t sp = thread->cpu.sp;

	if (sp > call->stack_end)
		return true;
	if (thread->cpu.pc == call->frame_return && sp < call->frame_sp + LEAST_STACK_BYTES)
		return false;
	return (sp >= call->signal_stack_start && sp < call->signal_stack_end) ||
	       on_neighbouring_stack(thread);
}

void function_check_return(struct thread *thread)
{
	if (thread->scope != SCOPE_CALL ||
	    !cpu_left_frame(&thread->cpu, thread->function.frame_sp,
			    thread->function.frame_return) ||
	    on_other_stack(thread))
		return;
	goroutine_call_ended(thread);
	stop_recording(thread);
}
