/* SPDX-License-Identifier: MIT */
/*
 * Code that would never finish if it were stepped: restartable sequences, load-reserve sequences
 * and the vdso's retry loops. It runs as a whole, up to a breakpoint at each of its exits.
 */
#ifndef SWTRACE_TRACER_SEQUENCE_H
#define SWTRACE_TRACER_SEQUENCE_H

#include <stdbool.h>
#include <stdint.h>

struct thread;

struct sequence_state {
	struct sequence *current; /* The one that is prepared or running, or NULL. */
	uint64_t rseq_pointer; /* Where the thread announces a restartable sequence, or 0. */
	uint64_t vdso_return;
	unsigned int vdso_steps;
};

/* Each start function returns whether it resumed the thread. */
bool sequence_start_reserved(struct thread *thread);
bool sequence_start_vdso(struct thread *thread, const char *region_name);
/* After a step that wrote thread->rseq_pointer; winds the thread back if it began a sequence. */
bool sequence_prepare_restartable(struct thread *thread);
bool sequence_start_prepared(struct thread *thread);
void sequence_finish(struct thread *thread);
void sequence_discard(struct thread *thread);
/* Finds the thread's rseq area, and aborts a sequence that it is in, as the kernel would. */
void sequence_adopt_thread(struct thread *thread);

#endif
