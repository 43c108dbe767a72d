/* SPDX-License-Identifier: MIT */
/*
 * Waking the tracer, and being woken by it, costs several times what most requests do. So for a
 * moment after each one the tracer watches that thread's slots, and the thread waits without
 * sleeping.
 */
#ifndef SWTRACE_ENGINES_FAST_LISTENER_H
#define SWTRACE_ENGINES_FAST_LISTENER_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_LISTENED 8

struct visit;

struct listener {
	struct visit *visits[MAX_LISTENED];
	unsigned int count;
	uint64_t until; /* 0 before the time has started. */
	unsigned int heard; /* Requests that needed no bell, since it began to listen. */
	/* After listening in vain, as on a busy machine, it lets this many occasions pass. */
	unsigned int rest;
	unsigned int rested;
};

/* The thread is about to go on, and may soon ask again. */
void listener_add(struct listener *listener, struct visit *visit);
void listener_forget(struct listener *listener, const struct visit *visit);
/* Tells a thread that its request is being worked on. */
void listener_acknowledge(struct visit *visit);
/* A visit with a request, or NULL. */
struct visit *listener_next(struct listener *listener);
/* Stops when nothing has been heard for a while. Returns whether it still listens. */
bool listener_goes_on(struct listener *listener);
/* How many fragments are worth translating before they are asked for. */
unsigned int listener_fragments_ahead(const struct listener *listener);

#endif
