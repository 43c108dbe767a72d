/* SPDX-License-Identifier: GPL-2.0-only */
/* One collector's ring, options and threads. */
#ifndef PITRACE_SESSION_H
#define PITRACE_SESSION_H

#include <linux/kprobes.h>
#include <linux/kref.h>

#include "hooks.h"
#include "ring.h"

struct pi_session {
	struct pi_ring ring;
	struct kref references; /* The open file's, and one for each task. */
	struct pi_probe_set *probes;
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

/* The request has been checked. `probes` stay installed for as long as the session lives. */
struct pi_session *pi_session_create(const struct pitrace_create *request,
				     struct pi_probe_set *probes);
void pi_session_put(struct pi_session *session);
unsigned int pi_session_count(void);

#endif
