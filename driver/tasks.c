// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cpu.h>
#include <linux/hashtable.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/stop_machine.h>
#include <linux/workqueue.h>

#include "arch.h"
#include "compat.h"
#include "record.h"
#include "tasks.h"

DEFINE_PER_CPU(struct pi_task *, pi_running);

/* Guards changes to the table and the sessions' lists. Never taken under a run queue's lock. */
static DEFINE_RAW_SPINLOCK(table_lock);
static DEFINE_HASHTABLE(table, 10);
static atomic_t task_count;
static LLIST_HEAD(released);

unsigned int pi_task_count(void)
{
	return atomic_read(&task_count);
}

/* Needs interrupts off. */
static struct pi_task *find(const struct task_struct *thread)
{
	struct pi_task *task;

	hash_for_each_possible_rcu_notrace(table, task, table_link, (unsigned long)thread)
	{
		if (task->thread == thread && atomic_read(&task->state) != PI_RELEASED)
			return task;
	}
	return NULL;
}

static void destroy_task(struct pi_task *task)
{
	struct pi_session *session = task->session;
	struct pi_entries *entries;

	mutex_lock(&session->lock);
	entries = rcu_dereference_protected(task->entries, lockdep_is_held(&session->lock));
	pi_arch_clear_breakpoints(task);
	if (task->held)
		wake_up_process(task->thread);
	raw_spin_lock_irq(&table_lock);
	hash_del_rcu(&task->table_link);
	list_del_rcu(&task->session_link);
	raw_spin_unlock_irq(&table_lock);
	mutex_unlock(&session->lock);
	put_task_struct(task->thread);
	if (entries)
		kvfree_rcu(entries, rcu);
	kfree_rcu(task, rcu);
	atomic_dec(&task_count);
	atomic_dec_return(&session->task_count);
	wake_up_all(&session->task_gone);
	pi_session_put(session);
}

static void free_released(struct work_struct *work)
{
	struct pi_task *task, *next;

	llist_for_each_entry_safe(task, next, llist_del_all(&released), released_link)
	{
		destroy_task(task);
	}
}

static DECLARE_WORK(free_work, free_released);

static void schedule_free(struct irq_work *work)
{
	queue_work(system_dfl_wq, &free_work);
}

/* Threads are released under the run queue's lock, where nothing can be woken. */
static struct irq_work free_soon = IRQ_WORK_INIT(schedule_free);

void pi_tasks_flush(void)
{
	irq_work_sync(&free_soon);
	flush_work(&free_work);
}

static void finish_release(struct pi_task *task, enum pitrace_kind kind, u64 number)
{
	pi_record(task, kind, 0, number, 0);
	pi_ring_call_reader(&task->session->ring);
	llist_add(&task->released_link, &released);
	irq_work_queue(&free_soon);
}

/* The thread and the one who detaches it may both get here; one wins. */
static void release_if_off_cpu(struct pi_task *task)
{
	if (atomic_cmpxchg(&task->state, PI_OFF_CPU, PI_RELEASED) == PI_OFF_CPU)
		finish_release(task, PITRACE_DETACHED, 0);
}

void pi_task_release_self(struct pi_task *task, enum pitrace_kind kind, u64 number)
{
	this_cpu_write(pi_running, NULL);
	pi_arch_watch_cpu(false);
	atomic_set(&task->state, PI_RELEASED);
	finish_release(task, kind, number);
}

struct pi_task *pi_task_switch_in(struct task_struct *thread)
{
	struct pi_task *task = find(thread);
	int state;

	if (!task)
		return NULL;
	state = atomic_read(&task->state);
	do {
		if (state == PI_RELEASED)
			return NULL;
	} while (!atomic_try_cmpxchg(&task->state, &state, PI_ON_CPU));
	return task;
}

void pi_task_switch_out(struct pi_task *task, bool pinned)
{
	atomic_xchg(&task->state, pinned ? PI_PINNED : PI_OFF_CPU);
	if (READ_ONCE(task->detaching))
		release_if_off_cpu(task);
}

static void publish(struct pi_task *task, const struct pi_task *parent)
{
	struct pi_session *session = task->session;

	task->id = ++session->last_task_id;
	get_task_struct(task->thread);
	kref_get(&session->references);
	atomic_inc(&session->task_count);
	atomic_inc(&task_count);
	pi_record_data(task, PITRACE_START, pi_task_start_flags(task), task->pid,
		       task_pid_nr_ns(task->thread, session->pids), parent ? parent->id : 0, NULL,
		       0);
	pi_record_name(task);
	list_add_tail_rcu(&task->session_link, &session->tasks);
	hash_add_rcu(table, &task->table_link, (unsigned long)task->thread);
}

int pi_task_add(struct pi_session *session, struct task_struct *thread, struct pi_task *parent,
		bool dormant)
{
	struct pi_task *task = kzalloc(sizeof(*task), GFP_ATOMIC | __GFP_NOWARN);
	bool windowed = (session->flags & PITRACE_FUNCTION) || session->kernel_function[0];
	struct pi_task *existing;
	unsigned long flags;
	int result = 0;

	if (!task)
		return -ENOMEM;
	task->thread = thread;
	task->session = session;
	task->pid = task_tgid_nr_ns(thread, session->pids);
	task->dormant = dormant;
	task->maps_changed = true;
	/* What a traced call starts is traced for as long as it lives. */
	if (windowed && (!parent || parent->window == PI_WINDOW_CLOSED))
		task->window = PI_WINDOW_CLOSED;
	if (parent) {
		task->compat = parent->compat;
		pi_arch_fork(task, parent);
	}

	raw_spin_lock_irqsave(&table_lock, flags);
	existing = find(thread);
	if (existing) {
		if (existing->session != session || existing->detaching)
			result = -EBUSY;
	} else if (task->pid && !(parent && parent->detaching)) {
		publish(task, parent);
		result = 1;
	}
	raw_spin_unlock_irqrestore(&table_lock, flags);
	if (result != 1)
		kfree(task);
	return result;
}

struct search {
	struct pi_session *session;
	cpumask_var_t cpus;
	bool real_time;
};

static void note_if_running(void *data)
{
	struct search *search = data;
	struct pi_task *task = find(current);

	if (!task || task->session != search->session)
		return;
	if (current->prio < MAX_RT_PRIO)
		WRITE_ONCE(search->real_time, true);
	else
		cpumask_set_cpu(smp_processor_id(), search->cpus);
}

static long do_nothing(void *unused)
{
	return 0;
}

static int stop_for_nothing(void *unused)
{
	return 0;
}

/*
 * A CPU takes up and drops a thread only at a context switch, which keeps its state free of races.
 * Running some work there forces one; only the stopper thread displaces a real-time thread.
 */
static void switch_running_threads(struct pi_session *session)
{
	struct search search = { .session = session };
	bool searched = zalloc_cpumask_var(&search.cpus, GFP_KERNEL);
	int cpu;

	if (searched) {
		cpus_read_lock();
		on_each_cpu(note_if_running, &search, true);
		for_each_cpu(cpu, search.cpus)
			work_on_cpu(cpu, do_nothing, NULL);
		cpus_read_unlock();
	}
	if (!searched || search.real_time)
		stop_machine(stop_for_nothing, NULL, NULL);
	free_cpumask_var(search.cpus);
}

static void request_release(struct pi_task *task)
{
	WRITE_ONCE(task->detaching, true);
	smp_mb(); /* Pairs with the exchange in pi_task_switch_out(). */
	release_if_off_cpu(task);
}

void pi_tasks_arm(struct pi_session *session)
{
	struct pi_task *task;

	switch_running_threads(session);
	/* One that was exiting may have passed the exit probe before it was armed. */
	raw_spin_lock_irq(&table_lock);
	list_for_each_entry(task, &session->tasks, session_link)
		if (READ_ONCE(task->thread->flags) & PF_EXITING)
			request_release(task);
	raw_spin_unlock_irq(&table_lock);
}

void pi_tasks_detach(struct pi_session *session, pid_t pid)
{
	struct pi_task *task;

	raw_spin_lock_irq(&table_lock);
	list_for_each_entry(task, &session->tasks, session_link)
		if (!pid || task->pid == pid)
			request_release(task);
	raw_spin_unlock_irq(&table_lock);
	switch_running_threads(session);
}
