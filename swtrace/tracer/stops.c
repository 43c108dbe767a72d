/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/stops.h"

#include <sys/wait.h>

#include "swtrace/system/first_frame.h"
#include "swtrace/tracer/tasks.h"

void thread_interrupt(const struct thread *thread)
{
	ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
}

void thread_store_cpu(struct thread *thread)
{
	if (thread->cpu_changed)
		cpu_write(thread->tid, &thread->cpu);
	thread->cpu_changed = false;
}

void thread_resume(struct thread *thread, enum run run, enum __ptrace_request request, int signal)
{
	thread_store_cpu(thread);
	/* Any stop cancels an interrupt that was asked for before it. */
	if (thread->process->leaving)
		thread_interrupt(thread);
	thread->run = run;
	if (!thread->ending)
		ptrace(request, thread->tid, NULL, signal);
}

void thread_settle(struct thread *thread)
{
	thread->must_settle = false;
	thread_interrupt(thread);
	thread_resume(thread, RUN_IDLE, PTRACE_CONT, 0);
}

static void check_mode(struct thread *thread)
{
	bool native = cpu_is_native(&thread->cpu);
	bool foreign = !native || thread->space->memory < 0;

	if (foreign && !thread->foreign && thread->outlet) {
		outlet_gap(thread->outlet, NRM_GAP_UNSUPPORTED,
			   native ? "unreadable program" : "32-bit code");
		if (!native)
			recording_notice(thread->tracer->recording, "32-bit code ran untraced");
		thread->recording = false;
	}
	thread->foreign = foreign;
}

static void run_free(struct thread *thread)
{
	bool waiting = thread->scope == SCOPE_OUTSIDE && !thread->foreign, watched;
	int signal;

	if (waiting)
		function_arm(thread);
	if (waiting && !call_will_restart(thread) &&
	    breakpoint_is_planted(thread->space, thread->cpu.pc)) {
		step_start(thread);
		return;
	}
	signal = signal_close_mask(thread);
	thread->signal.held_timer = 0;
	if (waiting && !call_will_restart(thread))
		signal_open_mask(thread);
	/*
	 * Calls are watched so that they see the mask that the program set, and so that a wait's
	 * start is known should an ignored signal interrupt it.
	 */
	watched = waiting || call_will_restart(thread);
	thread->call.unwatched = !watched;
	thread->space->calls_unseen |= !waiting;
	thread_resume(thread, RUN_FREE, watched ? PTRACE_SYSCALL : PTRACE_CONT, signal);
}

static size_t read_for_unwinding(void *space, uint64_t address, void *buffer, size_t size)
{
	return space_read_code(space, address, buffer, size);
}

bool thread_unwind(struct thread *thread, GArray *frames)
{
	struct space *space = thread->space;

	if (thread->run != RUN_ACCELERATED)
		thread_store_cpu(thread); /* Brings `raw` up to date. */
	return images_outer_frames(thread->tracer->images, space->images_key, thread->cpu.raw,
				   read_for_unwinding, space, frames);
}

void thread_begin_window(struct thread *thread)
{
	GArray *frames = g_array_new(FALSE, FALSE, sizeof(struct nrm_event));

	thread->recording = true;
	thread->values.until_state = 0;
	outlet_change(thread->outlet, NRM_TASK_STACK, thread->cpu.sp, "");
	thread->function.frames_whole = thread_unwind(thread, frames);
	for (unsigned int i = 0; i < frames->len; i++)
		outlet_event(thread->outlet, &g_array_index(frames, struct nrm_event, i));
	g_clear_pointer(&thread->function.outer_frames, g_array_unref);
	thread->function.outer_frames = frames;
}

static void run_unaccelerated(struct thread *thread)
{
	if (call_will_restart(thread))
		thread_resume(thread, RUN_TO_CALL, PTRACE_SYSCALL, signal_close_mask(thread));
	else
		step_start(thread);
}

static bool is_in_stale_code(struct thread *thread)
{
	const struct accelerator *accelerator = thread->tracer->accelerator;

	return accelerator && thread->scope != SCOPE_BEFORE_EXEC &&
	       accelerator->is_in_stale_code(thread);
}

/* For a thread in scope, or one that waits for --function while the accelerator will have it. */
static void run_followed(struct thread *thread)
{
	const struct accelerator *accelerator = thread->tracer->accelerator;
	enum admission admission;

	if (!call_will_restart(thread) && sequence_start_prepared(thread))
		return;
	if (call_will_restart(thread))
		admission = ADMISSION_STEP;
	else
		admission = accelerator ? accelerator->enter(thread) : ADMISSION_REFUSED;
	if (admission == ADMISSION_REFUSED && !thread_in_scope(thread))
		run_free(thread);
	else if (admission >= ADMISSION_STEP)
		run_unaccelerated(thread);
}

void thread_advance(struct thread *thread)
{
	if (thread->must_settle ||
	    (thread->process->yields_to == thread->tid && thread->process->threads > 1)) {
		thread_settle(thread);
		return;
	}
	if (thread->process->leaving) {
		thread_release(thread);
		return;
	}
	if (is_in_stale_code(thread)) {
		thread->foreign = true;
		run_unaccelerated(thread);
		return;
	}
	check_mode(thread);
	if (!call_will_restart(thread))
		function_check_switch(thread);
	if (thread->scope == SCOPE_OUTSIDE && !call_will_restart(thread))
		function_check_entry(thread);
	if (thread->scope == SCOPE_BEFORE_EXEC || thread->foreign ||
	    (thread->scope == SCOPE_OUTSIDE && !thread->tracer->accelerator)) {
		run_free(thread);
		return;
	}
	if (!thread->recording)
		sequence_adopt_thread(thread);
	if (!thread->recording && thread_in_scope(thread))
		thread_begin_window(thread);
	if (!call_will_restart(thread))
		values_record_state(thread);
	run_followed(thread);
}

/* Records what the thread did since it was resumed. */
static void conclude(struct thread *thread, bool stepped)
{
	enum run run = thread->run;

	thread->run = RUN_IDLE;
	if (run != RUN_STEP)
		thread->values.until_state = 0;
	if (run == RUN_STEP)
		step_finish(thread, stepped);
	else if (run == RUN_SEQUENCE)
		sequence_finish(thread);
	else if (run == RUN_SIGNAL)
		signal_delivered(thread);
	else if (run == RUN_ACCELERATED)
		thread->tracer->accelerator->leave(thread, false);
	else
		call_undo_interruption(thread);
}

/* Where a signal's details name an instruction, as si_addr or as si_call_addr. */
static bool names_instruction(const siginfo_t *info)
{
	int signal = info->si_signo;

	return info->si_code > 0 &&
	       (signal == SIGILL || signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS);
}

static void signal_stop(struct thread *thread)
{
	uint64_t stopped_at = thread->cpu.pc;
	enum trap_kind trap = TRAP_KIND_OTHER;
	bool stepped, own;
	siginfo_t info;

	if (ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info) < 0)
		return;
	if (info.si_signo == SIGTRAP)
		trap = arch_trap_kind(&info);
	stepped = trap == TRAP_KIND_STEP && thread->run == RUN_STEP;
	own = (stepped && !cpu_steps_itself(&thread->step.execution.before)) ||
	      trap == TRAP_KIND_HARDWARE ||
	      (trap == TRAP_KIND_SOFTWARE && breakpoint_claim(thread));
	if (own)
		signal_note_own_trap(thread);
	conclude(thread, stepped);
	if (own) {
		thread_advance(thread);
		return;
	}
	if (names_instruction(&info) && (uintptr_t)info.si_addr == stopped_at) {
		info.si_addr = GSIZE_TO_POINTER(thread->cpu.pc);
		ptrace(PTRACE_SETSIGINFO, thread->tid, NULL, &info);
	}
	signal_deliver(thread, &info);
}

/* An interrupt, a new task's first stop, or the start or end of a group stop. */
static void event_stop(struct thread *thread, int signal)
{
	bool listen = signal != SIGTRAP && !thread->process->leaving;

	if (thread->run != RUN_SIGNAL && signal_fault_pending(thread)) {
		/* It is reported next, before any instruction runs. */
		ptrace(listen ? PTRACE_LISTEN : PTRACE_CONT, thread->tid, NULL, 0);
		return;
	}
	conclude(thread, false);
	if (listen) {
		thread_store_cpu(thread);
		ptrace(PTRACE_LISTEN, thread->tid, NULL, 0);
	} else {
		thread_advance(thread);
	}
}

static void system_call_stop(struct thread *thread)
{
	if (thread->run == RUN_IN_CALL) {
		call_returned(thread);
	} else {
		if (thread->run == RUN_SEQUENCE)
			sequence_finish(thread);
		call_entered(thread);
	}
}

static void exit_stop(struct thread *thread)
{
	unsigned long status = 0;
	pid_t tid = thread->tid;

	ptrace(PTRACE_GETEVENTMSG, tid, NULL, &status);
	if (thread->run == RUN_SIGNAL && WTERMSIG((int)status) == thread->signal.info.si_signo &&
	    thread->recording) {
		signal_record(thread);
		values_record_stack(thread);
	} else if (thread->run != RUN_SIGNAL) {
		conclude(thread, false);
	}
	thread->values.until_state = 0;
	values_record_state(thread);
	thread_exited(thread, (int)status);
	ptrace(PTRACE_DETACH, tid, NULL, 0);
}

void tracer_handle(struct tracer *tracer, pid_t tid, int status)
{
	int event = status >> 16;
	struct thread *thread =
		event == PTRACE_EVENT_EXEC ? thread_execed(tracer, tid) : thread_find(tracer, tid);

	if (!WIFSTOPPED(status)) {
		g_hash_table_remove(tracer->unclaimed, GINT_TO_POINTER(tid));
		if (thread)
			thread_exited(thread, status);
		return;
	}
	if (!thread && event == PTRACE_EVENT_STOP) {
		g_hash_table_insert(tracer->unclaimed, GINT_TO_POINTER(tid),
				    GINT_TO_POINTER(status));
		return;
	}
	if (!thread) {
		g_hash_table_remove(tracer->unclaimed, GINT_TO_POINTER(tid));
		ptrace(PTRACE_DETACH, tid, NULL, 0);
		return;
	}
	thread->cpu_changed = false;
	if (!cpu_read(tid, &thread->cpu))
		return; /* It was killed, and that is reported next. */
	if (thread->unseen)
		thread_first_stop(thread);
	switch (event) {
	case 0:
		if (WSTOPSIG(status) == SYSCALL_STOP)
			system_call_stop(thread);
		else
			signal_stop(thread);
		break;
	case PTRACE_EVENT_STOP:
		event_stop(thread, WSTOPSIG(status));
		break;
	case PTRACE_EVENT_EXIT:
		exit_stop(thread);
		break;
	case PTRACE_EVENT_EXEC:
		if (cpu_is_native(&thread->cpu)) {
			thread->cpu.sp = first_frame_align(tid, thread->cpu.sp);
			thread->cpu_changed = true;
		}
		thread_settle(thread);
		break;
	default:
		thread_cloned(thread, event);
		if (thread->run == RUN_IN_CALL)
			thread_resume(thread, RUN_IN_CALL, PTRACE_SYSCALL, 0);
		else
			thread_settle(thread);
		break;
	}
}
