// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>

#include "access.h"
#include "session.h"

#define DEFAULT_TICK_DIVISOR 50

static atomic_t session_count;

unsigned int pi_session_count(void)
{
	return atomic_read(&session_count);
}

static void free_session(struct kref *references)
{
	struct pi_session *session = container_of(references, struct pi_session, references);

	pi_probe_set_put(session->probes);
	/* A task that released itself may still be on its way out of the probe that did it. */
	synchronize_rcu();
	pi_ring_destroy(&session->ring);
	put_pid_ns(session->pids);
	put_cred(session->tracer);
	kfree(session);
	atomic_dec(&session_count);
	module_put(THIS_MODULE);
}

void pi_session_put(struct pi_session *session)
{
	kref_put(&session->references, free_session);
}

static int acquire_ring_and_probes(struct pi_session *session, u32 ring_bytes)
{
	int error = pi_ring_init(&session->ring, ring_bytes);

	if (error)
		return error;
	error = pi_probe_set_get(session->probes);
	if (error)
		pi_ring_destroy(&session->ring);
	return error;
}

struct pi_session *pi_session_create(const struct pitrace_create *request,
				     struct pi_probe_set *probes)
{
	struct pi_session *session = kzalloc(sizeof(*session), GFP_KERNEL_ACCOUNT);
	int error;

	if (!session)
		return ERR_PTR(-ENOMEM);
	session->probes = probes;
	error = acquire_ring_and_probes(session, request->ring_bytes);
	if (error) {
		kfree(session);
		return ERR_PTR(error);
	}
	__module_get(THIS_MODULE);
	atomic_inc(&session_count);
	kref_init(&session->references);
	mutex_init(&session->lock);
	INIT_LIST_HEAD(&session->tasks);
	init_waitqueue_head(&session->task_gone);
	session->flags = request->flags;
	session->tick_divisor = request->tick_divisor ?: DEFAULT_TICK_DIVISOR;
	session->tracer = get_current_cred();
	session->traces_everything = pi_access_everything();
	session->pids = get_pid_ns(task_active_pid_ns(current));
	strscpy(session->kernel_function, request->kernel_function, PITRACE_SYMBOL_BYTES);
	return session;
}
