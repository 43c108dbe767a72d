// SPDX-License-Identifier: GPL-2.0-only
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/proc_fs.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/security.h>

#include "access.h"
#include "compat.h"

static bool has(int capability)
{
	return ns_capable_noaudit(&init_user_ns, capability);
}

enum pitrace_obstacle pi_access_kernel(void)
{
	if (!has(CAP_PERFMON) && !has(CAP_SYS_ADMIN))
		return PITRACE_OBSTACLE_CAPABILITY;
	if (security_locked_down(LOCKDOWN_PERF))
		return PITRACE_OBSTACLE_LOCKDOWN;
	return PITRACE_OBSTACLE_NONE;
}

bool pi_access_everything(void)
{
	return has(CAP_SYS_PTRACE);
}

static struct task_struct *find_live_thread(pid_t pid)
{
	struct task_struct *named, *thread, *found = NULL;

	rcu_read_lock();
	named = pid_task(find_vpid(pid), PIDTYPE_PID);
	if (named) {
		for_each_thread(named, thread) {
			if (!(thread->flags & PF_EXITING)) {
				found = get_task_struct(thread);
				break;
			}
		}
	}
	rcu_read_unlock();
	return found;
}

/* The caller controls its mounts, so the path alone proves nothing. */
static bool is_memory_of(struct file *file, struct task_struct *thread)
{
	struct dentry *dentry = file->f_path.dentry;
	char number[16];

	if (dentry->d_sb->s_magic != PROC_SUPER_MAGIC || strcmp(dentry->d_name.name, "mem"))
		return false;
	snprintf(number, sizeof(number), "%d", task_pid_nr_ns(thread, proc_pid_ns(dentry->d_sb)));
	return !strcmp(dentry->d_parent->d_name.name, number);
}

/*
 * ptrace_may_access() is not exported, but opening /proc/PID/mem makes the very same check, with
 * Yama and every other security module. The open file names the address space that passed it.
 */
static struct file *open_memory(struct task_struct *thread)
{
	struct file *file;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mem", task_pid_vnr(thread));
	file = filp_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0);
	if (IS_ERR(file))
		return PTR_ERR(file) == -EACCES ? ERR_PTR(-EPERM) : file;
	if (is_memory_of(file, thread))
		return file;
	fput(file);
	return ERR_PTR(-ENOENT);
}

static int lock_if_permitted(struct task_struct *thread)
{
	struct file *memory;
	int error;

	/* A collector that waited for its own ring would wait for ever. */
	if (same_thread_group(thread, current) || (thread->flags & PF_KTHREAD))
		return -EPERM;
	/* /proc goes by the file system ids and effective capabilities, ptrace by the real ids. */
	if (!pi_access_everything() &&
	    (!uid_eq(current_uid(), current_fsuid()) || !gid_eq(current_gid(), current_fsgid())))
		return -EPERM;
	memory = open_memory(thread);
	if (IS_ERR(memory))
		return thread->flags & PF_EXITING ? -ESRCH : PTR_ERR(memory);
	error = mutex_lock_killable(&thread->signal->cred_guard_mutex);
	if (!error) {
		task_lock(thread);
		if (!thread->mm || thread->mm != memory->private_data)
			error = -EAGAIN;
		else if (thread->mm == current->mm)
			error = -EPERM; /* /proc checks nothing in this case. */
		task_unlock(thread);
		if (error)
			mutex_unlock(&thread->signal->cred_guard_mutex);
	}
	fput(memory);
	return error;
}

struct task_struct *pi_access_begin(pid_t pid)
{
	struct task_struct *thread = find_live_thread(pid);
	int error;

	if (!thread)
		return ERR_PTR(-ESRCH);
	error = lock_if_permitted(thread);
	if (!error)
		return thread;
	put_task_struct(thread);
	return ERR_PTR(error);
}

void pi_access_end(struct task_struct *thread)
{
	mutex_unlock(&thread->signal->cred_guard_mutex);
	put_task_struct(thread);
}

bool pi_access_covers(const struct cred *tracer, struct task_struct *task)
{
	const struct cred *cred;
	bool covers;

	rcu_read_lock();
	cred = __task_cred(task);
	covers = uid_eq(tracer->uid, cred->uid) && uid_eq(tracer->uid, cred->euid) &&
		 uid_eq(tracer->uid, cred->suid) && gid_eq(tracer->gid, cred->gid) &&
		 gid_eq(tracer->gid, cred->egid) && gid_eq(tracer->gid, cred->sgid) &&
		 tracer->user_ns == cred->user_ns &&
		 cap_issubset(cred->cap_permitted, tracer->cap_permitted);
	rcu_read_unlock();
	return covers;
}

bool pi_access_after_exec(const struct cred *tracer, const struct linux_binprm *binprm)
{
	return !binprm->secureexec && pi_is_dumpable() && pi_access_covers(tracer, current);
}
