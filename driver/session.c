// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "access.h"
#include "probes.h"

#define DEFAULT_TICK_DIVISOR 50
#define DETACH_PATIENCE (5 * HZ)

static atomic_t session_count;

unsigned int pi_session_count(void)
{
	return atomic_read(&session_count);
}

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
	return pi_arch_can_step_kernel() ? 0 : -EOPNOTSUPP;
}

static void free_session(struct kref *references)
{
	struct pi_session *session = container_of(references, struct pi_session, references);

	pi_probe_set_put(&pi_trace_probes);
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
	error = pi_probe_set_get(&pi_trace_probes);
	if (error)
		pi_ring_destroy(&session->ring);
	return error;
}

struct pi_session *pi_session_create(const struct pitrace_create *request)
{
	struct pi_session *session;
	int error = check_request(request);

	if (error)
		return ERR_PTR(error);
	session = kzalloc(sizeof(*session), GFP_KERNEL_ACCOUNT);
	if (!session)
		return ERR_PTR(-ENOMEM);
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
	error = pi_window_watch_kernel(session);
	if (error) {
		pi_session_put(session);
		return ERR_PTR(error);
	}
	return session;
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
	pi_window_unwatch_kernel(session);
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
		if (thread->flags & (PF_EXITING | PF_IO_WORKER))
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

int pi_session_set_function(struct pi_session *session, const struct pitrace_function *request)
{
	struct pi_task *task, *found = NULL;
	int result;
	u32 i;

	if (!(session->flags & PITRACE_FUNCTION) || request->count > PITRACE_MAX_FUNCTION_ENTRIES)
		return -EINVAL;
	for (i = 0; i < request->count; i++)
		if (request->entries[i] >= TASK_SIZE_MAX)
			return -EINVAL;
	mutex_lock(&session->lock);
	rcu_read_lock();
	list_for_each_entry_rcu(task, &session->tasks, session_link)
		if (task->id == request->task)
			found = task;
	rcu_read_unlock();
	result = found ? pi_window_set_function(found, request) : -ESRCH;
	mutex_unlock(&session->lock);
	return result;
}
