/* SPDX-License-Identifier: MIT */
/* --function: a breakpoint starts the recording, and the stack pointer tells when it ends. */
#ifndef SWTRACE_TRACER_FUNCTION_H
#define SWTRACE_TRACER_FUNCTION_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct space;
struct thread;

/* The call that is being recorded, under SCOPE_CALL. */
struct function_state {
	uint64_t frame_sp;
	uint64_t frame_return;
	uint64_t stack_end; /* Of the stack that holds its frame. */
	uint64_t goroutine; /* That it belongs to, or 0. */
	bool frames_whole; /* Those below lead to the start of its stack. */
	GArray *outer_frames; /* The events with which the thread's latest window began. */
	uint64_t signal_stack_start; /* The alternate stack that a handler last ran on. */
	uint64_t signal_stack_end;
};

/* Looks for --function in what is mapped now. */
void function_search(struct thread *thread);
bool function_is_entry(const struct space *space, uint64_t pc);
/* For a thread outside the function: enters it if the thread is at an entry. */
void function_check_entry(struct thread *thread);
/* For any thread: follows Go's scheduler if the thread is about to change goroutines. */
void function_check_switch(struct thread *thread);
/* For a thread that has taken an indirect branch: ends the call if its frame is gone. */
void function_check_return(struct thread *thread);
void function_note_handler(struct thread *thread);
void function_arm(struct thread *thread);

#endif
