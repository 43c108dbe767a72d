/* SPDX-License-Identifier: MIT */
/*
 * A stop costs several times what a translation does. So while a program keeps reaching new code,
 * the tracer listens for requests in the buffers' slots, and answers them with no stop at all.
 */
#ifndef SWTRACE_ENGINES_FAST_LISTENER_H
#define SWTRACE_ENGINES_FAST_LISTENER_H

#include "swtrace/engines/fast/arch/x86_64/recover.h"

struct listener {
	uint64_t until; /* 0 when it is not listening. */
	uint64_t last_answer;
	unsigned int answers;
	/* After listening in vain, as on a busy machine, it lets this many misses pass. */
	unsigned int rest;
	unsigned int rested;
};

/* A thread has stopped for want of a fragment. Returns how many to translate ahead. */
unsigned int listener_missed(struct listener *listener, GQueue *visits);
void listener_welcome(struct listener *listener, struct visit *visit);
/* Answers what has been asked. Returns whether it is still listening. */
bool listener_poll(struct listener *listener, GQueue *visits);

#endif
