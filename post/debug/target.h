/* SPDX-License-Identifier: GPL-3.0-or-later */
/* What gdb takes for a process: a moment in a trace, which moves in both directions. */
#ifndef POST_DEBUG_TARGET_H
#define POST_DEBUG_TARGET_H

#include "post/debug/scene.h"

struct target {
	struct scene *scene;
	struct nrm_moment now;
	GArray *breakpoints; /* uint64_t */
	GArray *watches; /* struct nrm_watch */
	bool told_signal; /* Since it last moved. */
};

enum stop_reason {
	STOP_STEP,
	STOP_BREAKPOINT,
	STOP_WATCH,
	STOP_SIGNAL,
	STOP_BEGINNING,
	STOP_END,
};

struct stop {
	enum stop_reason reason;
	struct nrm_watch watch;
};

struct stop target_continue(struct target *target, bool backward);
struct stop target_step(struct target *target, const struct nrm_task *task, bool backward);
/* NULL unless that thread is alive now. */
const struct nrm_task *target_thread(struct target *target, uint64_t tid);

/* describe.c: each appends what gdb asks for, as gdb's manual specifies it. */
void describe_registers(struct target *target, const struct nrm_task *task, GString *out);
void describe_processor(struct target *target, GString *out);
void describe_threads(struct target *target, GString *out);
void describe_libraries(struct target *target, GString *out);
void describe_program(struct target *target, GString *out);
void describe_auxv(struct target *target, GString *out);

#endif
