/* SPDX-License-Identifier: GPL-2.0-only */
/* One collector's ring, options and threads. */
#ifndef PITRACE_SESSION_H
#define PITRACE_SESSION_H

#include <linux/kprobes.h>
#include <linux/kref.h>

#include "ring.h"

struct pi_session {
	struct pi_ring ring;
	struct kref references; /* The open file's, and one for each task. */
	u32 flags; /* enum pitrace_session_flag */
	u32 tick_divisor;
	const struct cred *tracer;
	bool traces_everything;
	struct pid_namespace *pids;
	/* Serialises the ioctls, and keeps listed tasks from being freed. */
	struct mutex lock;
	struct list_head tasks; /* Read under RCU. */
	u32 last_task_id;
	atomic_t task_count;
	wait_queue_head_t task_gone;
	atomic64_t lost_events;
	struct kprobe kprobe;
	char kernel_function[PITRACE_SYMBOL_BYTES];
};

struct pi_session *pi_session_create(const struct pitrace_create *request);
/* Detaches everything and drops the file's reference. */
void pi_session_close(struct pi_session *session);
void pi_session_put(struct pi_session *session);
unsigned int pi_session_count(void);

int pi_session_attach(struct pi_session *session, const struct pitrace_target *target);
int pi_session_detach(struct pi_session *session, const struct pitrace_target *target);
int pi_session_consume(struct pi_session *session, struct pitrace_consume *request);
int pi_session_set_function(struct pi_session *session, const struct pitrace_function *request);

#endif
