/* SPDX-License-Identifier: MIT */
/* Turns the driver's states before instructions into the instructions that completed. */
#ifndef SWTRACE_ENGINES_DRIVER_STEPS_H
#define SWTRACE_ENGINES_DRIVER_STEPS_H

#include <glib.h>

#include "swtrace/engines/driver/arch.h"

struct steps; /* Of one thread. */

/* The decoded instructions, which all threads share. Free it with g_hash_table_unref(). */
GHashTable *steps_cache_new(void);

struct steps *steps_new(struct recording *recording, GHashTable *cache, pid_t pid);
void steps_free(struct steps *steps);
/* Where instructions go from now on; NULL drops them. */
void steps_set_track(struct steps *steps, struct track *track);
void steps_set_time(struct steps *steps, uint64_t time);

/* The record must have a value for each of its changed registers. */
void steps_add(struct steps *steps, const struct pitrace_step *step);
void steps_vectors(struct steps *steps, const void *data, size_t size);
void steps_late_code(struct steps *steps, const uint8_t *code, size_t size);
void steps_syscall(struct steps *steps, const struct pitrace_event *call);
void steps_result(struct steps *steps, uint64_t number, int64_t value);
void steps_exception(struct steps *steps, enum nrm_transition_kind what,
		     const struct pitrace_event *exception);
void steps_signal(struct steps *steps, const struct pitrace_event *signal);
/* As of the last step, in the order of the driver's records. */
const uint64_t *steps_registers(const struct steps *steps);
/* The pending kernel instruction does not come next. */
void steps_divert(struct steps *steps);
/* Records are missing, so neither pending instruction can be followed up. */
void steps_forget(struct steps *steps);
/* Takes back the instructions that led into the driver's own code. */
void steps_own_call(struct steps *steps, uint64_t return_address);
/* Stores what is held back for steps_own_call(). Call it before storing an event. */
void steps_flush(struct steps *steps);

#endif
