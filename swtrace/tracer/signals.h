/* SPDX-License-Identifier: MIT */
/* Passes the program's signals on, and keeps the tracer's traps from changing its SIGTRAP. */
#ifndef SWTRACE_TRACER_SIGNALS_H
#define SWTRACE_TRACER_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct thread;

enum mask_state {
	MASK_UNKNOWN,
	MASK_ALLOWS_TRAP,
	MASK_OPENED, /* The program blocks SIGTRAP, and the tracer has unblocked it. */
};

struct signal_state {
	/* Under RUN_SIGNAL: the signal, and the state that it interrupted. */
	siginfo_t info;
	uint64_t pc;
	uint64_t sp;
	uint64_t time;
	uint64_t held_timer; /* A set of signals; see signal_returned(). */
	uint64_t hold_until;
	bool hold_outlasts_calls;
	/* The signal whose handler returned last, and how often in a row since a system call. */
	int repeated;
	unsigned int repeats;
	uint64_t mask; /* The program's, unless MASK_UNKNOWN. */
	enum mask_state mask_state;
	siginfo_t held_trap; /* A SIGTRAP that the program has blocked, if si_signo is set. */
};

/* Changes the mask of a stopped thread, which is the program's own. */
void signal_block(const struct thread *thread, uint64_t signals, bool blocked);
/* The signals of `held_timer` that the program has not blocked itself, while they are held. */
uint64_t signal_timer_to_block(const struct thread *thread);
void signal_deliver(struct thread *thread, const siginfo_t *info);
void signal_delivered(struct thread *thread);
/* Writes the event of the signal that was last passed on. */
void signal_record(struct thread *thread);
/* At the entry of a system call. */
void signal_note_call(struct thread *thread);
/* After the return from a handler. */
void signal_returned(struct thread *thread);
/* Whether signal_open_mask() also blocks a timer's signal. */
bool signal_holds_timer(const struct thread *thread);
/* Whether it has done so, and the mask is not yet restored. */
bool signal_timer_is_blocked(const struct thread *thread);
/* A new task starts with the mask that its parent has at that moment. */
void signal_inherit(struct thread *child, const struct thread *parent);
/* Whether a trap or a fault has happened and is still to be reported. */
bool signal_fault_pending(const struct thread *thread);
/* A trap while SIGTRAP is blocked would reset its handler, so unblock it around the tracer's. */
void signal_open_mask(struct thread *thread);
/* Undoes that. Returns a signal to resume the thread with, or 0. */
int signal_close_mask(struct thread *thread);
/* The same, but a SIGTRAP that was held back stays so. */
void signal_restore_mask(struct thread *thread);
void signal_note_own_trap(struct thread *thread);
void signal_restore_trap_action(struct thread *thread);

#endif
