/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/tasks.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/system/pids.h"
#include "swtrace/system/proc.h"
#include "swtrace/tracer/holder.h"
#include "swtrace/tracer/stops.h"

#define POLL_NS 150000
#define WAITS_AFTER_FAILED_POLL 64
#define LOOK_AGAIN_NS 1000000

struct thread *thread_find(struct tracer *tracer, pid_t tid)
{
	return g_hash_table_lookup(tracer->threads, GINT_TO_POINTER(tid));
}

void tracer_defer(struct tracer *tracer, pid_t tid, int status)
{
	g_queue_push_tail(&tracer->deferred, GINT_TO_POINTER(tid));
	g_queue_push_tail(&tracer->deferred, GINT_TO_POINTER(status));
}

pid_t tracer_poll_for_stop(struct tracer *tracer, pid_t tid, int *status)
{
	pid_t found = 0;

	if (tracer->waits_without_polling) {
		tracer->waits_without_polling--;
		return 0;
	}
	for (uint64_t end = nrm_now() + POLL_NS; !found && nrm_now() < end;)
		found = waitpid(tid, status, __WALL | WNOHANG);
	if (!found)
		tracer->waits_without_polling = WAITS_AFTER_FAILED_POLL;
	return found;
}

/* A leader that has died is reported only after the other threads, which wait for the tracer. */
bool thread_await(const struct thread *thread, int *status)
{
	bool may_hang = thread->tid == thread->process->pid && thread->process->threads > 1;
	pid_t found = tracer_poll_for_stop(thread->tracer, thread->tid, status);

	while (!found) {
		found = TEMP_FAILURE_RETRY(
			waitpid(thread->tid, status, __WALL | (may_hang ? WNOHANG : 0)));
		if (!found && !holder_await_child(LOOK_AGAIN_NS) &&
		    proc_thread_has_ended(thread->tid))
			return false;
	}
	return found > 0;
}

/* A thread that sleeps in the kernel stops before it comes back. */
void thread_await_halt(const struct thread *thread)
{
	while (proc_state(thread->tid, thread->tid, NULL) == 'R')
		holder_await_child(LOOK_AGAIN_NS);
}

static struct process *process_new(struct tracer *tracer, const struct process *model, pid_t pid)
{
	struct process *process = g_memdup2(model, sizeof(*model));

	process->pid = pid;
	process->attached = false;
	process->yields_to = 0;
	process->threads = 0;
	process->unseen_threads = 0;
	g_hash_table_insert(tracer->processes, GINT_TO_POINTER(pid), process);
	return process;
}

static enum scope first_scope(const struct tracer *tracer)
{
	return tracer->options->function ? SCOPE_OUTSIDE : SCOPE_ALL;
}

static struct thread *thread_new(struct process *process, struct space *space, pid_t tid,
				 enum scope scope, pid_t maker)
{
	struct thread *thread = g_new0(struct thread, 1);
	struct tracer *tracer = space->tracer;

	thread->tracer = tracer;
	thread->process = process;
	thread->tid = tid;
	thread->scope = scope;
	process->threads++;
	space_join(space, thread);
	g_hash_table_insert(tracer->threads, GINT_TO_POINTER(tid), thread);
	if (scope != SCOPE_BEFORE_EXEC)
		thread->outlet = outlet_open(tracer->workers,
					     track_open(tracer->recording, process->pid, tid));
	outlet_change(thread->outlet, NRM_TASK_START, maker, "");
	if (scope == SCOPE_OUTSIDE)
		outlet_gap(thread->outlet, NRM_GAP_OFF, "");
	return thread;
}

static void thread_free(struct thread *thread)
{
	struct tracer *tracer = thread->tracer;
	struct process *process = thread->process;

	if (thread->outlet)
		outlet_close(thread->outlet);
	if (tracer->focus == thread)
		tracer->focus = NULL;
	if (tracer->accelerator)
		tracer->accelerator->forget_thread(thread);
	g_clear_pointer(&thread->function.outer_frames, g_array_unref);
	sequence_discard(thread);
	breakpoint_lower(thread);
	space_part(thread);
	g_hash_table_remove(tracer->threads, GINT_TO_POINTER(thread->tid));
	process->unseen_threads -= thread->unseen;
	if (--process->threads == 0)
		g_hash_table_remove(tracer->processes, GINT_TO_POINTER(process->pid));
	g_queue_clear_full(&thread->step.unfinished, g_free);
	g_free(thread->accelerated);
	g_free(thread);
}

static struct nrm_error *explain_refusal(pid_t pid, pid_t tracer, int code)
{
	g_autofree char *name = tracer ? proc_thread_name(tracer) : NULL;

	if (code == ESRCH)
		return nrm_error_coded(ESRCH, "no process %d is running; look its pid up with ps",
				       pid);
	if (tracer)
		return nrm_error_coded(EBUSY,
				       "process %d is already traced by %s (thread %d); detach "
				       "that tracer first",
				       pid, name ? name : "another program", tracer);
	/* The collector adds which setting or capability is behind an EPERM. */
	return nrm_error_os(code, "cannot trace process %d", pid);
}

/* Seizes the threads that are not yet traced. Returns how many, or -1 with *error set. */
static int seize_threads(struct tracer *tracer, struct process *process, struct space **space,
			 enum scope scope, struct nrm_error **error)
{
	g_autoptr(GArray) tids = pids_of_threads(process->pid);
	int seized = 0;

	for (guint i = 0; i < tids->len; i++) {
		pid_t tid = g_array_index(tids, pid_t, i);
		struct thread *thread;

		if (thread_find(tracer, tid) || proc_is_kernel_worker(tid))
			continue;
		if (ptrace(PTRACE_SEIZE, tid, NULL, SEIZE_OPTIONS) < 0) {
			int code = errno;
			struct proc_status status;

			/* It has just ended, or a thread that is already traced made it. */
			proc_read_status(tid, &status);
			if (proc_state_is_dead(status.state) || status.tracer == gettid())
				continue;
			*error = explain_refusal(process->pid, status.tracer, code);
			return -1;
		}
		if (!*space)
			*space = space_new(tracer, tid);
		thread = thread_new(process, *space, tid, scope, 0);
		thread->unseen = true;
		process->unseen_threads++;
		call_sight(thread);
		thread_interrupt(thread);
		seized++;
	}
	return seized;
}

struct nrm_error *process_attach(struct tracer *tracer, pid_t pid, enum attach_mode mode)
{
	enum scope scope = mode == ATTACH_AT_EXEC ? SCOPE_BEFORE_EXEC : first_scope(tracer);
	struct nrm_error *error = NULL;
	struct space *space = NULL;
	struct process *process;
	struct proc_status status;
	struct process model = { 0 };

	if (!proc_read_status(pid, &status))
		return explain_refusal(pid, 0, ESRCH);
	model.ignores_trap = status.ignored >> (SIGTRAP - 1) & 1;
	pid = status.pid;
	if (g_hash_table_contains(tracer->processes, GINT_TO_POINTER(pid)))
		return NULL;
	process = process_new(tracer, &model, pid);
	process->attached = true;
	while (seize_threads(tracer, process, &space, scope, &error) > 0)
		continue;
	if (!space) {
		g_hash_table_remove(tracer->processes, GINT_TO_POINTER(pid));
		return error ? error : explain_refusal(pid, 0, ESRCH);
	}
	if (error) {
		process_detach(tracer, pid);
	} else if (mode == ATTACH_NOW) {
		space->may_lock = true;
		space_refresh(g_list_last(space->threads)->data);
		function_search(space->threads->data);
	}
	return error;
}

void thread_first_stop(struct thread *thread)
{
	struct nrm_error *error = NULL;

	thread->unseen = false;
	if (thread->tracer->accelerator)
		thread->tracer->accelerator->first_stop(thread);
	if (--thread->process->unseen_threads || thread->process->leaving)
		return;
	/* A clone that was under way during the attach has made a thread that nobody reports. */
	seize_threads(thread->tracer, thread->process, &thread->space, thread->scope, &error);
	nrm_error_free(error);
}

void process_detach(struct tracer *tracer, pid_t pid)
{
	GHashTableIter threads;
	void *value;

	g_hash_table_iter_init(&threads, tracer->threads);
	while (g_hash_table_iter_next(&threads, NULL, &value)) {
		struct thread *thread = value;

		if (pid == ENGINE_ALL_PIDS || thread->process->pid == pid) {
			thread->process->leaving = true;
			thread_interrupt(thread);
		}
	}
}

static bool clone_shares_memory(const struct thread *parent, int event)
{
	struct system_call call;
	uint64_t flags = event == PTRACE_EVENT_VFORK ? CLONE_VM : 0;

	cpu_system_call(&parent->cpu, &call);
	if (!parent->foreign && call.number == SYS_clone)
		flags = call.args[0];
	if (!parent->foreign && call.number == SYS_clone3)
		space_read(parent->space, call.args[0], &flags, sizeof(flags));
	return flags & CLONE_VM;
}

void thread_cloned(struct thread *parent, int event)
{
	struct tracer *tracer = parent->tracer;
	struct process *process = parent->process;
	struct space *space = parent->space;
	enum scope scope = parent->scope == SCOPE_CALL ? SCOPE_ALL : parent->scope;
	unsigned long message;
	bool is_thread;
	siginfo_t stop;
	void *status;
	pid_t tid;

	/* A parent that is killed meanwhile moves on to its exit stop, with another message. */
	if (ptrace(PTRACE_GETEVENTMSG, parent->tid, NULL, &message) < 0 ||
	    ptrace(PTRACE_GETSIGINFO, parent->tid, NULL, &stop) < 0 || stop.si_code >> 8 != event)
		return;
	tid = (pid_t)message;
	is_thread = tgkill(process->pid, tid, 0) == 0 || errno == EPERM;
	if (!is_thread) {
		process = process_new(tracer, process, tid);
		if (!clone_shares_memory(parent, event))
			space = space_fork(space, tid);
		recording_fork(tracer->recording, parent->process->pid, tid,
			       space == parent->space);
	}
	outlet_change(parent->outlet, is_thread ? NRM_TASK_THREAD : NRM_TASK_FORK, tid, "");
	signal_inherit(thread_new(process, space, tid, scope, parent->tid), parent);
	if (g_hash_table_steal_extended(tracer->unclaimed, GINT_TO_POINTER(tid), NULL, &status))
		tracer_defer(tracer, tid, GPOINTER_TO_INT(status));
	else if (waitid(P_PID, tid, &stop, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) < 0)
		tracer_defer(tracer, tid, SIGKILL); /* It was killed, and has been reaped. */
}

struct thread *thread_execed(struct tracer *tracer, pid_t pid)
{
	g_autofree char *path = proc_executable(pid);
	struct thread *leader = thread_find(tracer, pid);
	unsigned long former = pid;
	struct process *process;
	struct thread *thread;
	enum scope scope;

	ptrace(PTRACE_GETEVENTMSG, pid, NULL, &former);
	thread = thread_find(tracer, (pid_t)former);
	if (!thread)
		return NULL;
	if (leader && leader != thread)
		thread_exited(leader, 0);
	process = thread->process;
	scope = thread->scope >= SCOPE_CALL ? SCOPE_ALL : first_scope(tracer);
	outlet_change(thread->outlet, NRM_TASK_EXEC, 0, path ? path : "");
	process->threads++; /* Keeps the process while it has no thread. */
	thread_free(thread);
	recording_exec(tracer->recording, pid);
	thread = thread_new(process, space_new(tracer, pid), pid, scope, 0);
	process->threads--;
	if (thread->space->memory < 0)
		recording_notice(tracer->recording,
				 "the code of %s cannot be read, so it ran untraced; make the file "
				 "readable",
				 path ? path : "a program");
	space_refresh(thread);
	function_search(thread);
	return thread;
}

void thread_store_names(struct thread *thread)
{
	g_autofree char *process_name = proc_thread_name(thread->process->pid);
	g_autofree char *thread_name = proc_thread_name(thread->tid);

	if (thread->outlet && process_name && thread_name)
		track_name(outlet_track(thread->outlet), process_name, thread_name);
}

void thread_exited(struct thread *thread, int status)
{
	/*
	 * It can still be running if it was killed just before it was resumed, and so was resumed
	 * from its exit stop, or if a second fatal signal made the kernel skip that stop.
	 */
	if (thread->run == RUN_ACCELERATED)
		thread->tracer->accelerator->leave(thread, true);
	else if ((thread->run == RUN_STEP || thread->run == RUN_SEQUENCE) && WIFSIGNALED(status))
		outlet_gap(thread->outlet, NRM_GAP_KILLED, "");
	thread_store_names(thread);
	outlet_change(thread->outlet, NRM_TASK_EXIT, status, "");
	thread_free(thread);
}

void thread_release(struct thread *thread)
{
	struct space *space = thread->space;
	int signal;

	breakpoints_set_hardware(thread, NULL, 0);
	breakpoints_remove_all(space);
	signal_restore_trap_action(thread);
	if (space->accelerated && !space->threads->next)
		thread->tracer->accelerator->withdraw(thread);
	signal = signal_close_mask(thread);
	thread_store_cpu(thread);
	thread_store_names(thread);
	/* A thread that was killed meanwhile is still traced, and its exit will be reported. */
	if (thread->ending || ptrace(PTRACE_DETACH, thread->tid, NULL, signal) < 0) {
		thread->run = RUN_IDLE;
		return;
	}
	if (thread->process->yields_to)
		outlet_gap(thread->outlet, NRM_GAP_UNSUPPORTED, thread->process->yield_reason);
	outlet_change(thread->outlet, NRM_TASK_DETACH, 0, "");
	thread_free(thread);
}

/* Their parents were killed in the middle of a fork. */
void tracer_release_unclaimed(struct tracer *tracer)
{
	GHashTableIter tasks;
	void *tid;

	g_hash_table_iter_init(&tasks, tracer->unclaimed);
	while (g_hash_table_iter_next(&tasks, &tid, NULL))
		ptrace(PTRACE_DETACH, GPOINTER_TO_INT(tid), NULL, 0);
	g_hash_table_remove_all(tracer->unclaimed);
}
