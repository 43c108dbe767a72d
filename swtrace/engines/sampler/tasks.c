/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/tasks.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/system/pids.h"

/* In a whole system, samples of an exiting thread still come after the record of its exit. */
#define LINGER_NS 100000000

void tasks_init(struct tasks *tasks, struct images *images, const struct wait_context *context)
{
	*tasks = (struct tasks){ .images = images,
				 .context = context,
				 .processes = g_hash_table_new(NULL, NULL),
				 .threads = g_hash_table_new(NULL, NULL) };
}

void tasks_deinit(struct tasks *tasks)
{
	g_hash_table_unref(tasks->processes);
	g_hash_table_unref(tasks->threads);
}

struct sampled_process *tasks_process(const struct tasks *tasks, pid_t pid)
{
	return g_hash_table_lookup(tasks->processes, GINT_TO_POINTER(pid));
}

static struct sampled_thread *find_thread(const struct tasks *tasks, pid_t tid)
{
	return g_hash_table_lookup(tasks->threads, GINT_TO_POINTER(tid));
}

static struct sampled_process *add_process(struct tasks *tasks, pid_t pid)
{
	struct sampled_process *process = g_new0(struct sampled_process, 1);

	process->pid = pid;
	process->handle = syscall(SYS_pidfd_open, pid, 0);
	process->recorded = true;
	process->threads = g_hash_table_new(NULL, NULL);
	g_hash_table_insert(tasks->processes, GINT_TO_POINTER(pid), process);
	return process;
}

static struct sampled_thread *add_thread(struct tasks *tasks, struct sampled_process *process,
					 pid_t tid, const char *name)
{
	struct sampled_thread *thread = g_new0(struct sampled_thread, 1);

	thread->tid = tid;
	thread->process = process;
	g_strlcpy(thread->name, name, sizeof(thread->name));
	g_hash_table_insert(tasks->threads, GINT_TO_POINTER(tid), thread);
	g_hash_table_add(process->threads, thread);
	return thread;
}

/* The start of struct pidfd_info, which Linux 6.15 gave the status. */
struct ended_process {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t status;
};

#define ASK_PROCESS _IOWR(0xff, 11, struct ended_process)
#define WITH_STATUS 8

/* Sampling sees no status. /proc has it until the parent takes it, and then a pidfd does. */
static uint64_t exit_status(const struct sampled_process *process)
{
	struct ended_process ended = { .mask = WITH_STATUS };
	struct proc_stat stat;

	if (proc_read_stat(process->pid, &stat))
		return stat.exit_status;
	if (!ioctl(process->handle, ASK_PROCESS, &ended) && (ended.mask & WITH_STATUS))
		return ended.status;
	return NRM_STATUS_UNKNOWN;
}

static void end_task(struct tasks *tasks, struct sampled_thread *thread, uint64_t time,
		     enum nrm_task_change why)
{
	if (!thread->waits.task)
		return;
	waits_finish(&thread->waits, time);
	store_change(tasks->context->store, thread->waits.task, time, why,
		     why == NRM_TASK_EXIT ? exit_status(thread->process) : 0);
	thread->waits = (struct waits){ 0 };
}

static void remove_thread(struct tasks *tasks, struct sampled_thread *thread, uint64_t time,
			  enum nrm_task_change why)
{
	end_task(tasks, thread, thread->exited_at ?: time, thread->exited_at ? NRM_TASK_EXIT : why);
	g_hash_table_remove(thread->process->threads, thread);
	g_hash_table_remove(tasks->threads, GINT_TO_POINTER(thread->tid));
	g_free(thread);
}

static void remove_threads(struct tasks *tasks, struct sampled_process *process, uint64_t time,
			   enum nrm_task_change why)
{
	g_autoptr(GList) threads = g_hash_table_get_keys(process->threads);

	for (GList *each = threads; each; each = each->next)
		remove_thread(tasks, each->data, time, why);
}

static void remove_process(struct tasks *tasks, struct sampled_process *process, uint64_t time,
			   enum nrm_task_change why)
{
	remove_threads(tasks, process, time, why);
	images_forget(tasks->images, process->pid);
	g_hash_table_remove(tasks->processes, GINT_TO_POINTER(process->pid));
	if (process->handle >= 0)
		close(process->handle);
	g_hash_table_unref(process->threads);
	g_free(process);
}

static void thread_exited(struct tasks *tasks, struct sampled_thread *thread, uint64_t time)
{
	struct sampled_process *process = thread->process;

	remove_thread(tasks, thread, time, NRM_TASK_EXIT);
	if (!g_hash_table_size(process->threads))
		remove_process(tasks, process, time, NRM_TASK_EXIT);
}

static struct sampled_thread *adopt_thread(struct tasks *tasks, struct sampled_process *process,
					   pid_t tid)
{
	struct sampled_thread *thread = add_thread(tasks, process, tid, process->name);

	proc_state(process->pid, tid, thread->name);
	return thread;
}

struct sampled_process *tasks_adopt(struct tasks *tasks, pid_t pid, bool with_maps)
{
	struct sampled_process *process = tasks_process(tasks, pid) ?: add_process(tasks, pid);
	g_autoptr(GArray) tids = pids_of_threads(pid);

	if (!proc_state(pid, pid, process->name))
		g_strlcpy(process->name, pid ? "unknown" : "idle", PROC_NAME_SIZE);
	for (size_t i = 0; i < tids->len; i++) {
		pid_t tid = g_array_index(tids, pid_t, i);

		if (!find_thread(tasks, tid) && !proc_state_is_dead(proc_state(pid, tid, NULL)))
			adopt_thread(tasks, process, tid);
	}
	if (with_maps)
		images_refresh(tasks->images, pid, NULL, NULL);
	return process;
}

struct sampled_thread *tasks_thread(struct tasks *tasks, pid_t pid, pid_t tid)
{
	struct sampled_thread *thread = find_thread(tasks, tid < 0 ? tasks->last_exited : tid);
	struct sampled_process *process;

	if (thread)
		return thread;
	if (pid < 0 || tid < 0)
		pid = tid = 0;
	process = tasks_process(tasks, pid) ?: tasks_adopt(tasks, pid, true);
	return find_thread(tasks, tid) ?: adopt_thread(tasks, process, tid);
}

static struct store_task *begin_task(struct tasks *tasks, struct sampled_thread *thread,
				     uint64_t time, pid_t creator)
{
	if (thread->waits.task || !thread->process->recorded)
		return thread->waits.task;
	thread->waits = (struct waits){ .context = tasks->context,
					.task = store_task_new(thread->process->pid, thread->tid) };
	store_task_name(thread->waits.task, thread->process->name, thread->name);
	store_change(tasks->context->store, thread->waits.task, time, NRM_TASK_START, creator);
	return thread->waits.task;
}

struct store_task *tasks_stored(struct tasks *tasks, struct sampled_thread *thread, uint64_t time)
{
	if (thread->exited_at)
		thread->exited_at = time;
	return begin_task(tasks, thread, time, 0);
}

static void apply_fork(struct tasks *tasks, const struct record *record)
{
	struct sampled_thread *old = find_thread(tasks, record->tid), *parent, *child;
	bool new_process = record->pid != record->parent.pid;
	struct sampled_process *process;

	/* It was met in /proc before this record was read; or its id is in use again. */
	if (old && !old->exited_at)
		return;
	if (old)
		thread_exited(tasks, old, record->time);
	parent = tasks_thread(tasks, record->parent.pid, record->parent.tid);
	process = tasks_process(tasks, record->pid);
	if (!process) {
		process = add_process(tasks, record->pid);
		process->recorded = parent->process->recorded;
		g_strlcpy(process->name, parent->name, PROC_NAME_SIZE);
		images_fork(tasks->images, record->parent.pid, record->pid);
	}
	child = add_thread(tasks, process, record->tid, parent->name);
	if (tasks_stored(tasks, parent, record->time))
		store_change(tasks->context->store, parent->waits.task, record->time,
			     new_process ? NRM_TASK_FORK : NRM_TASK_THREAD, record->tid);
	if (begin_task(tasks, child, record->time, parent->tid) && tasks->context->period)
		waits_begin(&child->waits, record->time, record->cpu, true);
}

static void apply_exec(struct tasks *tasks, const struct record *record)
{
	struct sampled_process *process =
		tasks_process(tasks, record->pid) ?: add_process(tasks, record->pid);

	remove_threads(tasks, process, record->time, NRM_TASK_EXEC);
	images_forget(tasks->images, process->pid);
	process->in_exec = true;
	g_strlcpy(process->name, record->name, sizeof(process->name));
	begin_task(tasks, add_thread(tasks, process, record->tid, record->name), record->time, 0);
}

static void apply_name(struct tasks *tasks, const struct record *record)
{
	struct sampled_thread *thread = tasks_thread(tasks, record->pid, record->tid);

	g_strlcpy(thread->name, record->name, sizeof(thread->name));
	if (thread->tid == thread->process->pid)
		g_strlcpy(thread->process->name, thread->name, PROC_NAME_SIZE);
	if (thread->waits.task)
		store_task_name(thread->waits.task, thread->process->name, thread->name);
}

void tasks_apply(struct tasks *tasks, const struct record *record)
{
	struct sampled_thread *thread = find_thread(tasks, record->tid);

	if (record->tid <= 0)
		return;
	if (record->kind == RECORD_FORK) {
		apply_fork(tasks, record);
	} else if (record->kind == RECORD_EXEC) {
		apply_exec(tasks, record);
	} else if (record->kind == RECORD_NAME) {
		apply_name(tasks, record);
	} else if (thread && tasks->whole_system) {
		thread->exited_at = record->time;
		tasks->last_exited = thread->tid;
	} else if (thread) {
		thread_exited(tasks, thread, record->time);
	}
}

void tasks_pause(struct tasks *tasks, struct sampled_process *process, uint64_t time)
{
	g_autoptr(GList) threads = g_hash_table_get_keys(process->threads);

	process->recorded = false;
	for (GList *each = threads; each; each = each->next)
		end_task(tasks, each->data, time, NRM_TASK_DETACH);
}

void tasks_remove_all(struct tasks *tasks, uint64_t time)
{
	g_autoptr(GList) processes = g_hash_table_get_values(tasks->processes);

	for (GList *each = processes; each; each = each->next)
		remove_process(tasks, each->data, time, NRM_TASK_DETACH);
}

static bool has_ended(pid_t pid)
{
	g_autoptr(GArray) tids = NULL;

	if (!pid || !proc_state_is_dead(proc_state(pid, pid, NULL)))
		return false;
	tids = pids_of_threads(pid);
	return tids->len <= 1;
}

void tasks_sweep(struct tasks *tasks, uint64_t horizon)
{
	g_autoptr(GList) threads = g_hash_table_get_values(tasks->threads);
	g_autoptr(GList) processes = NULL;

	for (GList *each = threads; each; each = each->next) {
		struct sampled_thread *thread = each->data;

		if (thread->exited_at && thread->exited_at + LINGER_NS < horizon)
			thread_exited(tasks, thread, horizon);
	}
	processes = g_hash_table_get_values(tasks->processes);
	for (GList *each = processes; each; each = each->next) {
		struct sampled_process *process = each->data;

		if (process->found_dead_at && process->found_dead_at < horizon)
			remove_process(tasks, process, horizon, NRM_TASK_EXIT);
		else if (!process->found_dead_at && has_ended(process->pid))
			process->found_dead_at = nrm_now();
	}
}

unsigned int tasks_recorded(const struct tasks *tasks)
{
	unsigned int count = 0;
	GHashTableIter each;
	void *process;

	g_hash_table_iter_init(&each, tasks->processes);
	while (g_hash_table_iter_next(&each, NULL, &process))
		count += ((struct sampled_process *)process)->recorded;
	return count;
}
