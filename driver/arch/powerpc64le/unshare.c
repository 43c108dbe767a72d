// SPDX-License-Identifier: GPL-2.0-only
/*
 * A failing stcx. takes no fault, so a worker makes the one that it would have taken untraced. That
 * can sleep for as long as a file system likes, so nothing but unloading waits for it.
 */
#include <linux/kref.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "power.h"

struct pi_unshare {
	struct work_struct work;
	struct kref references; /* The traced thread's and the worker's. */
	struct task_struct *thread;
	unsigned long address;
};

static struct workqueue_struct *workers;

static void free_request(struct kref *references)
{
	kfree(container_of(references, struct pi_unshare, references));
}

static void unshare_page(struct work_struct *work)
{
	struct pi_unshare *request = container_of(work, struct pi_unshare, work);
	struct mm_struct *mm = get_task_mm(request->thread);
	struct kernel_siginfo info;
	bool unlocked = false;
	int error = 0;

	if (mm) {
		mmap_read_lock(mm);
		error = fixup_user_fault(mm, request->address, FAULT_FLAG_WRITE | FAULT_FLAG_REMOTE,
					 &unlocked);
		mmap_read_unlock(mm);
		mmput(mm);
	}
	if (error == -EFAULT && kref_read(&request->references) > 1) {
		clear_siginfo(&info);
		info.si_signo = SIGSEGV;
		info.si_code = SEGV_ACCERR;
		info.si_addr = (void __user *)request->address;
		send_sig_info(SIGSEGV, &info, request->thread);
	}
	put_task_struct(request->thread);
	kref_put(&request->references, free_request);
}

void pi_unshare_forget(struct pi_arch_task *arch)
{
	struct pi_unshare *request = xchg(&arch->unshare, NULL);

	if (request)
		kref_put(&request->references, free_request);
}

void pi_unshare_ask(struct pi_arch_task *arch, unsigned long address)
{
	struct pi_unshare *request = arch->unshare;

	set_tsk_need_resched(current);
	if (request && kref_read(&request->references) > 1)
		return;
	smp_rmb(); /* The worker sends its signal before it lets go. */
	pi_unshare_forget(arch);
	request = signal_pending(current) ? NULL
					  : kmalloc(sizeof(*request), GFP_ATOMIC | __GFP_NOWARN);
	if (!request)
		return;
	INIT_WORK(&request->work, unshare_page);
	kref_init(&request->references);
	kref_get(&request->references);
	request->thread = get_task_struct(current);
	request->address = address;
	arch->unshare = request;
	queue_work(workers, &request->work);
}

int pi_unshare_prepare(void)
{
	if (!workers)
		workers = alloc_workqueue("pitrace", WQ_HIGHPRI, 0);
	return workers ? 0 : -ENOMEM;
}

void pi_arch_unload(void)
{
	if (workers)
		destroy_workqueue(workers);
}
