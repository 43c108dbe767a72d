/* SPDX-License-Identifier: MIT */
/*
 * --function in a Go program. A call belongs to its goroutine, whose stack the runtime moves, and
 * which it runs on any thread. Every switch to a goroutine goes through runtime.gogo, so a thread
 * takes up or leaves a call there.
 */
#ifndef SWTRACE_TRACER_GOROUTINES_H
#define SWTRACE_TRACER_GOROUTINES_H

#include <stdbool.h>
#include <stdint.h>

struct space;
struct thread;

/* The address of runtime.gogo, or 0. */
uint64_t goroutines_find_switch(const struct space *space);
/* thread->function is a call that has just begun, or ended. */
void goroutine_call_began(struct thread *thread);
void goroutine_call_ended(struct thread *thread);
/* At runtime.gogo: whether the next goroutine is in a call, which thread->function then is. */
bool goroutine_resumes_call(struct thread *thread);

#endif
