// SPDX-License-Identifier: GPL-2.0-only
#include "hold.h"
#include "record.h"

void pi_task_await_reader(struct pi_task *task)
{
	task->awaited_position = pi_ring_call_reader(&task->session->ring);
}

void pi_task_check_maps(struct pi_task *task)
{
	unsigned long mapped = READ_ONCE(current->mm->total_vm);
	unsigned long code = READ_ONCE(current->mm->exec_vm);

	if (task->dormant)
		return;
	/* Between calls only new code matters: it may hold the function. */
	if (!task->maps_changed && code == task->code_pages &&
	    (mapped == task->mapped_pages || !pi_task_recording(task)))
		return;
	task->maps_changed = false;
	task->mapped_pages = mapped;
	task->code_pages = code;
	pi_record(task, PITRACE_MAPS, 0, 0, 0);
	pi_task_await_reader(task);
}

/* Kernel code cannot wait, so most of the ring is kept for it. */
bool pi_task_must_wait(struct pi_task *task)
{
	struct pi_ring *ring = &task->session->ring;

	return !READ_ONCE(task->detaching) && (READ_ONCE(ring->tail) < task->awaited_position ||
					       pi_ring_used(ring) > ring->size / 4);
}

void pi_task_hold(struct pi_task *task)
{
	if (!pi_task_must_wait(task))
		return;
	WRITE_ONCE(task->held, true);
	set_current_state(TASK_INTERRUPTIBLE);
	if (!pi_task_must_wait(task)) {
		pi_task_end_hold(task);
		return;
	}
	task->flood.waited = true;
	set_tsk_need_resched(current);
	pi_ring_call_reader(&task->session->ring);
}

void pi_task_end_hold(struct pi_task *task)
{
	if (!task->held)
		return;
	__set_current_state(TASK_RUNNING);
	WRITE_ONCE(task->held, false);
}

void pi_tasks_wake(struct pi_session *session)
{
	struct pi_task *task;

	smp_mb(); /* The new tail, then `held`; pairs with set_current_state() in pi_task_hold(). */
	mutex_lock(&session->lock);
	rcu_read_lock();
	list_for_each_entry_rcu(task, &session->tasks, session_link)
		if (READ_ONCE(task->held))
			wake_up_process(task->thread);
	rcu_read_unlock();
	mutex_unlock(&session->lock);
}
