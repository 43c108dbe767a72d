/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/qemu/threads.h"

#include <sys/wait.h>

#include "common/crash.h"

static void close_track(struct qemu_ring *ring, enum nrm_task_change why, uint64_t value,
			const char *text)
{
	if (!ring->track)
		return;
	track_change(ring->track, why == NRM_TASK_DETACH ? 0 : ring->time, why, value, text);
	track_close(ring->track);
	ring->track = NULL;
}

static void start_track(struct emulated_thread *thread, const char *names)
{
	struct qemu_ring *ring = &thread->ring;
	char thread_name[QEMU_NAME_BYTES];

	g_strlcpy(thread->process_name, names, QEMU_NAME_BYTES);
	g_strlcpy(thread_name, names + QEMU_NAME_BYTES, QEMU_NAME_BYTES);
	ring->track = track_open(ring->code->recording, ring->pid, thread->tid);
	track_name(ring->track, thread->process_name, thread_name);
}

static void store_event(struct emulated_thread *thread, const struct nrm_event *event)
{
	struct qemu_ring *ring = &thread->ring;

	thread->in_call = event->kind == NRM_EVENT_TRANSITION &&
			  event->transition.what == NRM_TRANSITION_SYSCALL;
	if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_EXIT)
		return close_track(ring, NRM_TASK_EXIT, event->change.value, "");
	if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_NAME) {
		if (thread->tid == ring->pid)
			g_strlcpy(thread->process_name, event->text, QEMU_NAME_BYTES);
		track_name(ring->track, thread->process_name, event->text);
	}
	track_event(ring->track, event);
}

static bool take_marker(struct qemu_ring *ring, const struct qemu_marker *marker, const char *text)
{
	struct emulated_thread *thread = (struct emulated_thread *)ring;
	struct nrm_event event;

	if (marker->kind == QEMU_MARKER_START && marker->text_bytes == 2 * QEMU_NAME_BYTES) {
		if (!ring->track && thread->epoch != QEMU_EPOCH_OFF &&
		    marker->numbers[0] == thread->epoch)
			start_track(thread, text);
		return true;
	}
	if (marker->kind != QEMU_MARKER_EVENT || !qemu_ring_event(ring, marker, text, &event))
		return false;
	if (ring->track)
		store_event(thread, &event);
	return true;
}

struct emulated_thread *emulated_thread_new(struct qemu_code *code, struct qemu_shared *shared,
					    unsigned int slot, unsigned int process, pid_t pid)
{
	struct emulated_thread *thread = g_new(struct emulated_thread, 1);

	*thread = (struct emulated_thread){
		.ring = { .code = code,
			  .ends = &shared->threads[slot].ends,
			  .bytes = shared->rings[slot],
			  .take_marker = take_marker,
			  .pid = pid },
		.tid = shared->threads[slot].tid,
		.process = process,
	};
	return thread;
}

void emulated_thread_read(struct emulated_thread *thread, uint32_t epoch)
{
	struct qemu_ring *ring = &thread->ring;

	thread->epoch = epoch;
	qemu_ring_read(ring);
	if (ring->corrupt && ring->track) {
		track_gap(ring->track, 0, NRM_GAP_CORRUPT_BUFFER, 0, "");
		emulated_thread_detach(thread);
	}
}

bool emulated_thread_is_running(const struct emulated_thread *thread)
{
	return thread->ring.track && !thread->in_call;
}

/* The emulator does not say who took a fatal signal, nor its code or the address touched. */
static void store_crash(struct emulated_thread *thread, int status, struct nrm_event *signal)
{
	if (!WIFSIGNALED(status) || !signal_is_crash(WTERMSIG(status)))
		return;
	signal->time = thread->ring.time;
	signal->signal.number = WTERMSIG(status);
	if (WTERMSIG(status) == SIGABRT)
		signal->signal.length = 0;
	track_event(thread->ring.track, signal);
}

void emulated_thread_end(struct emulated_thread *thread, const struct qemu_process *process,
			 bool ran_alone)
{
	g_autofree char *path = g_strndup(process->exec_path, sizeof(process->exec_path));
	uint32_t ending = QEMU_LOAD(process->ending);
	struct qemu_ring *ring = &thread->ring;
	struct nrm_event signal = { .kind = NRM_EVENT_TRANSITION,
				    .signal.what = NRM_TRANSITION_SIGNAL };

	qemu_ring_read_rest(
		ring, ending == QEMU_ENDING_NONE || ending == QEMU_ENDING_KILLED ? &signal : NULL);
	if (!ring->track)
		return;
	if (ending == QEMU_ENDING_KILLED && ran_alone && emulated_thread_is_running(thread))
		store_crash(thread, (int)process->exit_status, &signal);
	if (QEMU_LOAD(process->epoch) == QEMU_EPOCH_FINISHED) {
		track_gap(ring->track, ring->time, NRM_GAP_UNSUPPORTED, 0, "the rest ran untraced");
		emulated_thread_detach(thread);
	} else if (ending == QEMU_ENDING_EXIT || ending == QEMU_ENDING_KILLED) {
		close_track(ring, NRM_TASK_EXIT, process->exit_status, "");
	} else if (ending == QEMU_ENDING_NONE) {
		track_gap(ring->track, ring->time, NRM_GAP_KILLED, 0, "ended by a signal");
		emulated_thread_detach(thread);
	} else if (thread->tid != process->exec_tid) {
		close_track(ring, NRM_TASK_EXIT, 0, "");
	} else {
		if (ending == QEMU_ENDING_EXEC)
			track_gap(ring->track, ring->time, NRM_GAP_UNSUPPORTED, 0,
				  "a program of another architecture runs untraced");
		close_track(ring, NRM_TASK_EXEC, 0, path);
	}
}

void emulated_thread_detach(struct emulated_thread *thread)
{
	close_track(&thread->ring, NRM_TASK_DETACH, 0, "");
}
