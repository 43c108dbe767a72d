// SPDX-License-Identifier: GPL-2.0-only
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "access.h"
#include "compat.h"
#include "control.h"
#include "kernel_function.h"
#include "probes.h"
#include "window.h"

#define DETACH_PATIENCE (5 * HZ)

static int check_request(const struct pitrace_create *request)
{
	if (request->abi_version != PITRACE_ABI_VERSION)
		return -EPROTO;
	if ((request->flags & ~PITRACE_SESSION_FLAGS) ||
	    !memchr(request->kernel_function, 0, sizeof(request->kernel_function)))
		return -EINVAL;
	if (!(request->flags & PITRACE_KERNEL))
		return (request->flags & PITRACE_INTERRUPTS) || request->kernel_function[0]
			       ? -EINVAL
			       : 0;
	if (pi_access_kernel() != PITRACE_OBSTACLE_NONE)
		return -EPERM;
	if (!PI_ARCH_STEPS_HANDLERS &&
	    ((request->flags & PITRACE_INTERRUPTS) || request->kernel_function[0]))
		return -EOPNOTSUPP;
	return pi_arch_kernel_obstacle() ? -EOPNOTSUPP : 0;
}

struct pi_session *pi_session_open(const struct pitrace_create *request)
{
	struct pi_session *session;
	int error = check_request(request);

	if (error)
		return ERR_PTR(error);
	session = pi_session_create(request, &pi_trace_probes);
	if (IS_ERR(session))
		return session;
	error = pi_kernel_function_watch(session);
	if (!error)
		return session;
	pi_session_put(session);
	return ERR_PTR(error);
}

static bool is_detaching(struct pi_session *session)
{
	struct pi_task *task;
	bool found = false;

	rcu_read_lock();
	list_for_each_entry_rcu(task, &session->tasks, session_link)
		found |= READ_ONCE(task->detaching);
	rcu_read_unlock();
	return found;
}

/* A thread that sleeps inside a stepped page fault lets go later, when it next runs. */
static int detach_and_wait(struct pi_session *session, pid_t pid)
{
	long left;

	pi_tasks_detach(session, pid);
	left = wait_event_killable_timeout(session->task_gone, !is_detaching(session),
					   DETACH_PATIENCE);
	return left > 0 ? 0 : left ?: -EINPROGRESS;
}

void pi_session_close(struct pi_session *session)
{
	pi_kernel_function_unwatch(session);
	detach_and_wait(session, 0);
	pi_tasks_flush();
	pi_session_put(session);
}

/* Returns how many threads were not attached before. */
static int add_threads(struct pi_session *session, struct task_struct *checked, bool dormant)
{
	struct task_struct *thread;
	int result = 0, added = 0;

	rcu_read_lock();
	for_each_thread(checked, thread) {
		if (thread->flags & (PF_EXITING | PF_USER_WORKER))
			continue;
		if (thread != checked && !pi_access_everything() &&
		    !pi_access_covers(__task_cred(checked), thread))
			result = -EPERM;
		else
			result = pi_task_add(session, thread, NULL, dormant);
		if (result < 0)
			break;
		added += result;
	}
	rcu_read_unlock();
	return result < 0 ? result : added;
}

/* The file may have been passed on, or its holder may have dropped privileges. */
static bool has_creators_rights(const struct pi_session *session)
{
	if ((session->flags & PITRACE_KERNEL) && pi_access_kernel() != PITRACE_OBSTACLE_NONE)
		return false;
	return (!session->traces_everything || pi_access_everything()) &&
	       uid_eq(session->tracer->uid, current_uid());
}

int pi_session_attach(struct pi_session *session, const struct pitrace_target *target)
{
	struct task_struct *thread;
	int added;
	pid_t pid;

	if (target->pid <= 0 || (target->flags & ~PITRACE_AT_EXEC))
		return -EINVAL;
	if (task_active_pid_ns(current) != session->pids)
		return -EXDEV;
	if (!has_creators_rights(session))
		return -EPERM;
	thread = pi_access_begin(target->pid);
	if (IS_ERR(thread))
		return PTR_ERR(thread);
	pid = task_tgid_vnr(thread);
	/* A thread that was not armed yet may have started another. */
	do {
		added = add_threads(session, thread, target->flags & PITRACE_AT_EXEC);
		pi_tasks_arm(session);
	} while (added > 0);
	pi_access_end(thread);
	if (added && pid)
		detach_and_wait(session, pid);
	return added;
}

int pi_session_detach(struct pi_session *session, const struct pitrace_target *target)
{
	if (target->pid < 0 || target->flags)
		return -EINVAL;
	return detach_and_wait(session, target->pid);
}

int pi_session_consume(struct pi_session *session, struct pitrace_consume *request)
{
	int error;

	if (request->reserved)
		return -EINVAL;
	mutex_lock(&session->lock);
	error = pi_ring_consume(&session->ring, request->position);
	mutex_unlock(&session->lock);
	if (error)
		return error;
	pi_tasks_wake(session);
	/* In this order, no tasks means that their last records lie before the head. */
	request->tasks = atomic_read_acquire(&session->task_count);
	request->head = atomic64_read(&session->ring.head);
	request->lost_events = atomic64_read(&session->lost_events);
	return 0;
}

/* The session's lock keeps the result alive. */
static struct pi_task *find_task(struct pi_session *session, u32 id)
{
	struct pi_task *task, *found = NULL;

	rcu_read_lock();
	list_for_each_entry_rcu(task, &session->tasks, session_link)
		if (task->id == id)
			found = task;
	rcu_read_unlock();
	return found;
}

int pi_session_set_function(struct pi_session *session, const struct pitrace_function *request)
{
	struct pi_task *found;
	struct pi_entries *entries;
	int result = -ESRCH;

	if (!(session->flags & PITRACE_FUNCTION))
		return -EINVAL;
	entries = pi_window_read_entries(request);
	if (IS_ERR(entries))
		return PTR_ERR(entries);
	mutex_lock(&session->lock);
	found = find_task(session, request->task);
	if (found)
		result = pi_window_set_entries(found, entries);
	else
		kvfree(entries);
	mutex_unlock(&session->lock);
	return result;
}

int pi_session_set_stack(struct pi_session *session, const struct pitrace_stack *request)
{
	struct pi_task *found;

	if (request->reserved)
		return -EINVAL;
	mutex_lock(&session->lock);
	found = find_task(session, request->task);
	/* A signal ends the thread's wait, so it may be in a later call by now. */
	if (found && READ_ONCE(found->window_stack.pointer) == request->pointer)
		WRITE_ONCE(found->window_stack_end, request->end);
	mutex_unlock(&session->lock);
	return found ? 0 : -ESRCH;
}
