// SPDX-License-Identifier: GPL-2.0-only
/* Which threads each sampling session follows, and the probes that keep up with them. */
#include <linux/hashtable.h>
#include <linux/kprobes.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include <trace/events/sched.h>
#include <trace/events/task.h>

#include "compat.h"
#include "access.h"
#include "sample.h"

/* It needs no reference to the thread, whose exit removes it. */
struct target {
	struct hlist_node link;
	struct task_struct *thread; /* NULL stands for every thread. */
	struct pi_sampler *sampler;
	bool dormant; /* Until its next exec. */
	u64 exec_id; /* Of the program that the session was found to have the right to see. */
	struct rcu_head rcu;
};

/* Read under RCU. Every fork and exit takes the lock, so that an attach can miss neither. */
static DEFINE_HASHTABLE(targets, 10);
static DEFINE_SPINLOCK(targets_lock);

/* Needs preemption off, which also holds off RCU. */
#define for_each_target_of(target, key)                                                         \
	hash_for_each_possible_rcu(targets, target, link, (unsigned long)(key), !preemptible()) \
		if (target->thread != (key)) {                                                  \
		} else

static struct target *find(struct pi_sampler *sampler, struct task_struct *thread)
{
	struct target *target;

	for_each_target_of(target, thread) if (target->sampler == sampler) return target;
	return NULL;
}

bool pi_sample_is_target(struct pi_sampler *sampler, struct task_struct *thread)
{
	struct target *target = find(sampler, NULL) ?: find(sampler, thread);

	if (!target || READ_ONCE(target->dormant))
		return false;
	/* An exec that fails late leaves the new program's memory, and never reaches on_exec(). */
	return !target->thread || thread->in_execve ||
	       READ_ONCE(target->exec_id) == READ_ONCE(thread->self_exec_id);
}

static int add(struct pi_sampler *sampler, struct task_struct *thread, bool dormant)
{
	unsigned int sessions = 0;
	struct target *target;

	if (find(sampler, thread) || (thread && (thread->flags & PF_EXITING)))
		return 0;
	for_each_target_of(target, thread) sessions++;
	if (sessions >= PITRACE_SAMPLE_SESSIONS_PER_THREAD)
		return -EBUSY;
	target = kmalloc(sizeof(*target), GFP_ATOMIC | __GFP_NOWARN);
	if (!target)
		return -ENOMEM;
	*target = (struct target){ .thread = thread, .sampler = sampler, .dormant = dormant };
	if (thread)
		target->exec_id = READ_ONCE(thread->self_exec_id);
	hash_add_rcu(targets, &target->link, (unsigned long)thread);
	return 0;
}

static void drop(struct target *target)
{
	hash_del_rcu(&target->link);
	kfree_rcu(target, rcu);
}

typedef void visit_fn(struct pi_sampler *sampler, struct task_struct *thread, const void *detail);

/* Calls `visit` for each session that is recording the thread. */
static __always_inline void tell(struct task_struct *thread, visit_fn *visit, const void *detail)
{
	struct target *target;

	preempt_disable();
	for_each_target_of(target, NULL) visit(target->sampler, thread, detail);
	for_each_target_of(target, thread) if (!READ_ONCE(target->dormant))
		visit(target->sampler, thread, detail);
	preempt_enable();
}

static bool wants_switch(struct pi_sampler *sampler, struct task_struct *thread)
{
	return (sampler->flags & PITRACE_SAMPLE_WITH_SWITCHES) && !is_idle_task(thread);
}

static void switch_out(struct pi_sampler *sampler, struct task_struct *thread,
		       const void *preempted)
{
	if (wants_switch(sampler, thread))
		pi_sample_switch_out(sampler, *(const bool *)preempted);
}

static void switch_in(struct pi_sampler *sampler, struct task_struct *thread, const void *unused)
{
	pi_sample_arm(sampler);
	if (wants_switch(sampler, thread))
		pi_sample_event(sampler, thread, PITRACE_SAMPLE_SWITCH_IN, 0, NULL);
}

static void on_switch(void *unused, bool preempt, struct task_struct *previous,
		      struct task_struct *next, unsigned int previous_state)
{
	bool preempted = preempt || previous_state == TASK_RUNNING;

	tell(previous, switch_out, &preempted);
	tell(next, switch_in, NULL);
}

static void forked(struct pi_sampler *sampler, struct task_struct *parent, const void *child)
{
	u64 ids = (u32)task_tgid_nr_ns(parent, sampler->pids) |
		  (u64)task_pid_nr_ns(parent, sampler->pids) << 32;

	pi_sample_event(sampler, (struct task_struct *)child, PITRACE_SAMPLE_FORK, ids, NULL);
}

static void on_fork(void *unused, struct task_struct *parent, struct task_struct *child)
{
	struct target *target;

	spin_lock(&targets_lock);
	for_each_target_of(target, parent) if (add(target->sampler, child, target->dormant))
		atomic64_inc(&target->sampler->lost_events);
	spin_unlock(&targets_lock);
	tell(parent, forked, child);
}

static void exited(struct pi_sampler *sampler, struct task_struct *thread, const void *unused)
{
	pi_sample_event(sampler, thread, PITRACE_SAMPLE_EXIT, 0, NULL);
}

static void on_exit(void *unused, PI_EXIT_EVENT_PARAMETERS(thread))
{
	struct target *target;

	spin_lock(&targets_lock);
	tell(thread, exited, NULL);
	for_each_target_of(target, thread) drop(target);
	spin_unlock(&targets_lock);
}

static void executed(struct pi_sampler *sampler, struct task_struct *thread, const void *unused)
{
	struct vm_area_struct *vma;
	unsigned long flags;
	VMA_ITERATOR(each, thread->mm, 0);

	pi_sample_event(sampler, thread, PITRACE_SAMPLE_EXEC, 0, thread->comm);
	if (mmap_read_trylock(thread->mm)) {
		for_each_vma(each, vma) pi_sample_map(sampler, vma);
		mmap_read_unlock(thread->mm);
	}
	local_irq_save(flags);
	pi_sample_arm(sampler);
	local_irq_restore(flags);
}

static void on_exec(void *unused, struct task_struct *thread, pid_t old_tid,
		    struct linux_binprm *binprm)
{
	struct target *target;

	spin_lock(&targets_lock);
	for_each_target_of(target, thread)
	{
		struct pi_sampler *sampler = target->sampler;

		WRITE_ONCE(target->dormant, false);
		WRITE_ONCE(target->exec_id, thread->self_exec_id);
		if (sampler->sees_everything || pi_access_after_exec(sampler->owner, binprm))
			continue;
		pi_sample_event(sampler, thread, PITRACE_SAMPLE_EXIT, PITRACE_GAP_PRIVILEGED_EXEC,
				NULL);
		drop(target);
	}
	spin_unlock(&targets_lock);
	tell(thread, executed, NULL);
}

static void renamed(struct pi_sampler *sampler, struct task_struct *thread, const void *name)
{
	pi_sample_event(sampler, thread, PITRACE_SAMPLE_NAME, 0, name);
}

static void on_rename(void *unused, struct task_struct *thread, const char *name)
{
	if (!current->in_execve)
		tell(thread, renamed, name);
}

static void mapped(struct pi_sampler *sampler, struct task_struct *thread, const void *vma)
{
	pi_sample_map(sampler, (struct vm_area_struct *)vma);
}

/* What an exec maps is told once it is known that the session may see it. */
static int on_map(struct kprobe *probe, struct pt_regs *regs)
{
	struct vm_area_struct *vma = (struct vm_area_struct *)regs_get_kernel_argument(regs, 0);

	if (!current->in_execve && vma->vm_mm == current->mm)
		tell(current, mapped, vma);
	return 0;
}

static struct pi_hook hooks[] = {
	{ PI_HOOK(sched_switch, on_switch) },	  { PI_HOOK(sched_process_fork, on_fork) },
	{ PI_HOOK(sched_process_exec, on_exec) }, { PI_HOOK(sched_process_exit, on_exit) },
	{ PI_HOOK(task_rename, on_rename) },	  {},
};

/* No tracepoint sees a new mapping, and one on system calls would slow every call down. */
static struct kprobe map_probe;

static int install_map_probe(void)
{
	map_probe = (struct kprobe){ .symbol_name = "perf_event_mmap", .pre_handler = on_map };
	return register_kprobe(&map_probe) ? -EOPNOTSUPP : 0;
}

static void remove_map_probe(void)
{
	unregister_kprobe(&map_probe);
}

struct pi_probe_set pi_sample_probes = { hooks, install_map_probe, remove_map_probe };

static void arm_if_running(void *sampler)
{
	if (pi_sample_is_target(sampler, current))
		pi_sample_arm(sampler);
}

static int add_process(struct pi_sampler *sampler, const struct pitrace_target *request)
{
	struct task_struct *named = pi_access_begin(request->pid), *thread;
	int error = 0;

	if (IS_ERR(named))
		return PTR_ERR(named);
	rcu_read_lock();
	spin_lock(&targets_lock);
	for_each_thread(named, thread) {
		/* Each thread has credentials of its own. */
		if (!sampler->sees_everything && !pi_access_covers(__task_cred(named), thread))
			error = -EPERM;
		error = error ?: add(sampler, thread, request->flags & PITRACE_AT_EXEC);
	}
	spin_unlock(&targets_lock);
	rcu_read_unlock();
	pi_access_end(named);
	return error;
}

static int add_system(struct pi_sampler *sampler)
{
	int error;

	if (!sampler->sees_everything || pi_access_kernel())
		return -EPERM;
	pi_sample_stop(sampler);
	spin_lock(&targets_lock);
	error = add(sampler, NULL, false);
	spin_unlock(&targets_lock);
	sampler->whole_system = !error;
	return error;
}

/* The descriptor may have been passed on to someone with fewer rights than its maker. */
static bool caller_has_rights_of(const struct pi_sampler *sampler)
{
	return uid_eq(sampler->owner->uid, current_uid()) &&
	       (!sampler->sees_everything || pi_access_everything()) &&
	       (!(sampler->flags & PITRACE_SAMPLE_WITH_KERNEL) || !pi_access_kernel());
}

int pi_sample_attach(struct pi_sampler *sampler, const struct pitrace_target *target)
{
	int error;

	if ((target->flags & ~PITRACE_AT_EXEC) || target->pid < 0)
		return -EINVAL;
	if (!caller_has_rights_of(sampler))
		return -EPERM;
	if (sampler->whole_system)
		return 0;
	error = target->pid ? add_process(sampler, target) : add_system(sampler);
	if (!error)
		on_each_cpu(arm_if_running, sampler, true);
	return error;
}

void pi_sample_stop(struct pi_sampler *sampler)
{
	struct hlist_node *next;
	struct target *target;
	unsigned int bucket;

	spin_lock(&targets_lock);
	hash_for_each_safe(targets, bucket, next, target, link)
		if (target->sampler == sampler)
			drop(target);
	spin_unlock(&targets_lock);
	synchronize_rcu();
	pi_sample_timers_cancel(sampler);
	sampler->whole_system = false;
}
