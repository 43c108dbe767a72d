// SPDX-License-Identifier: MIT
/* A track's life, and its events. */
#include <sys/wait.h>

#include "common/crash.h"
#include "libnrm/isa/syscalls.h"
#include "swtrace/recording/internal.h"
#include "swtrace/system/process.h"

void track_free(void *argument)
{
	struct track *track = argument;

	nrm_stream_close(track->stream);
	g_free(track->program);
	g_free(track);
}

static void name_from_proc(struct nrm_stream *stream, pid_t pid, pid_t tid)
{
	g_autofree char *process_name = process_thread_name(pid, pid);
	g_autofree char *thread_name = process_thread_name(pid, tid);

	if (process_name)
		nrm_stream_name(stream, process_name, thread_name);
}

/* Where argv's strings lie depends on the environment's size, which post -diff must discount. */
static void store_arguments(struct recording *recording, pid_t pid)
{
	g_autofree char *key = g_strdup_printf("arguments.%d", pid);
	g_autofree char *range = process_argument_range(pid);

	if (range)
		nrm_define_property(recording->writer, key, range);
}

void recording_annotate(struct recording *recording, pid_t pid, pid_t tid,
			const struct nrm_event *event)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	struct nrm_stream *stream =
		g_hash_table_lookup(recording->annotations, GINT_TO_POINTER(tid));

	/* Not the thread's own stream, whose engine may still be adding earlier events. */
	if (!stream) {
		stream = nrm_stream_open(recording->writer, pid, tid);
		if (!recording->guest)
			name_from_proc(stream, pid, tid);
		g_hash_table_insert(recording->annotations, GINT_TO_POINTER(tid), stream);
	}
	nrm_stream_event(stream, event);
}

/* Returns how many the process has now. */
static int count_open_tracks(struct recording *recording, pid_t pid, int change)
{
	void *key = GINT_TO_POINTER(pid);
	int count = GPOINTER_TO_INT(g_hash_table_lookup(recording->open_tracks, key)) + change;

	if (count)
		g_hash_table_insert(recording->open_tracks, key, GINT_TO_POINTER(count));
	else
		g_hash_table_remove(recording->open_tracks, key);
	return count;
}

struct track *track_open(struct recording *recording, pid_t pid, pid_t tid)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/task/%d/exe", pid, tid);
	g_autofree char *program = recording->guest ? NULL : g_file_read_link(link, NULL);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	struct track *track = g_hash_table_lookup(recording->tracks, GINT_TO_POINTER(tid));

	count_open_tracks(recording, pid, 1);
	if (track && track->resting && track->pid == pid &&
	    track->space == space_of(recording, pid) &&
	    (!program || !g_strcmp0(program, track->program))) {
		track->resting = false;
		track_gap(track, 0, NRM_GAP_OFF, 0, NULL);
		return track;
	}
	if (track && track->resting)
		track_free(track);
	track = g_new(struct track, 1);
	*track = (struct track){
		.recording = recording,
		.stream = nrm_stream_open_in(recording->writer, pid, tid, space_of(recording, pid)),
		.space = space_of(recording, pid),
		.pid = pid,
		.tid = tid,
		.program = g_steal_pointer(&program),
		.outside = recording_to_skip(recording),
	};
	if (!recording->guest)
		name_from_proc(track->stream, pid, tid);
	if (pid == tid && !recording->guest)
		store_arguments(recording, pid);
	g_hash_table_insert(recording->tracks, GINT_TO_POINTER(tid), track);
	recording->thread_count += g_hash_table_add(recording->seen_tids, GINT_TO_POINTER(tid));
	return track;
}

void track_state_skipped(struct track *track, uint64_t time)
{
	const struct nrm_event gap = {
		.kind = NRM_EVENT_GAP,
		.time = time,
		.gap = { NRM_GAP_SKIPPED, track->skipped },
	};

	if (track->skipped)
		nrm_stream_event(track->stream, &gap);
	track->skipped = 0;
}

void track_close(struct track *track)
{
	struct recording *recording = track->recording;

	track_state_skipped(track, 0);
	if (!track->ended && recording_is_full(recording))
		track_gap(track, 0, NRM_GAP_BUFFER_FULL, 0, "the trace reached its size limit");

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	bool latest = g_hash_table_lookup(recording->tracks, GINT_TO_POINTER(track->tid)) == track;

	if (!count_open_tracks(recording, track->pid, -1) && track->exited)
		g_hash_table_remove(recording->spaces, GINT_TO_POINTER(track->pid));
	track->resting = latest && !track->ended;
	if (track->resting)
		return;
	if (latest)
		g_hash_table_remove(recording->tracks, GINT_TO_POINTER(track->tid));
	track_free(track);
}

void track_name(struct track *track, const char *process_name, const char *thread_name)
{
	nrm_stream_name(track->stream, process_name, thread_name);
}

static bool was_asked_for(uint64_t reason)
{
	return reason == NRM_GAP_OFF || reason == NRM_GAP_SKIPPED || reason == NRM_GAP_OVERWRITTEN;
}

static void store_written(void *context, uint64_t address, uint64_t size)
{
	struct track *track = context;
	struct nrm_event event = event_written(track->call.time, address, size);

	nrm_stream_event(track->stream, &event);
}

/* Registers that a call does not take are noise, which would not compress. */
static void store_call(struct track *track, const struct nrm_event *event)
{
	track->call = *event;
	track->in_call = true;
	for (unsigned int i =
		     nrm_syscall_argument_count(track->recording->arch, event->syscall.number);
	     i < NRM_SYSCALL_ARGUMENTS; i++)
		track->call.syscall.arguments[i] = 0;
	nrm_stream_event(track->stream, &track->call);
}

static void store_result(struct track *track, const struct nrm_event *event)
{
	struct nrm_event result =
		event_result(event->time ?: nrm_now(), event->result.number, event->result.value);

	nrm_stream_event(track->stream, &result);
	track->call.time = result.time;
	if (track->in_call && track->call.syscall.number == result.result.number &&
	    !event_lists_writes(event))
		nrm_syscall_writes(&(struct nrm_finished_call){
			.arch = track->recording->arch,
			.number = result.result.number,
			.arguments = track->call.syscall.arguments,
			.result = result.result.value,
			.wrote = store_written,
			.context = track,
		});
	track->in_call = false;
}

static void add_to_instruction(struct track *track, const struct nrm_event *event)
{
	bool is_transition = event->kind == NRM_EVENT_TRANSITION;

	if (is_transition && event->signal.what == NRM_TRANSITION_SIGNAL)
		track->signal = (int)event->signal.number;
	if (is_transition && event->signal.what == NRM_TRANSITION_SIGNAL && event->signal.mapping)
		images_name(track->recording->images, event->signal.mapping, event->signal.address);
	if (is_transition && event->syscall.what == NRM_TRANSITION_SYSCALL)
		store_call(track, event);
	else if (event->kind == NRM_EVENT_RESULT)
		store_result(track, event);
	else
		nrm_stream_event(track->stream, event);
}

/* All threads die of the signal, but only one took it. */
static void note_crash(struct track *track, uint64_t status)
{
	struct recording *recording = track->recording;

	if (!WIFSIGNALED((int)status) || WTERMSIG((int)status) != track->signal ||
	    !signal_is_crash(track->signal) || recording->crashes++)
		return;
	recording->crashed_pid = track->pid;
	recording->crash_signal = track->signal;
}

void track_event(struct track *track, const struct nrm_event *event)
{
	switch (event->kind) {
	case NRM_EVENT_TRANSITION:
	case NRM_EVENT_REGISTER:
	case NRM_EVENT_RESULT:
	case NRM_EVENT_WRITTEN:
	case NRM_EVENT_MEMORY:
	case NRM_EVENT_STATE:
		if (track->outside)
			nrm_stream_pass_event(track->stream, event);
		else
			add_to_instruction(track, event);
		return;
	case NRM_EVENT_OUTER_FRAME:
		if (event->outer.mapping)
			images_name(track->recording->images, event->outer.mapping,
				    event->outer.return_address - 1);
		if (track->outside) {
			nrm_stream_pass_event(track->stream, event);
			return;
		}
		break;
	case NRM_EVENT_GAP:
		if (track->outside && event->gap.reason != NRM_GAP_KILLED) {
			nrm_stream_pass_event(track->stream, event);
			return;
		}
		track->recording->gaps += !was_asked_for(event->gap.reason);
		break;
	case NRM_EVENT_SAMPLE:
		track->recording->samples++;
		break;
	case NRM_EVENT_TASK:
		if (event->change.what == NRM_TASK_EXIT || event->change.what == NRM_TASK_EXEC ||
		    event->change.what == NRM_TASK_DETACH)
			track_state_skipped(track, event->time);
		track->exited = event->change.what == NRM_TASK_EXIT;
		if (track->exited && !track->outside)
			note_crash(track, event->change.value);
		track->ended = track->exited || event->change.what == NRM_TASK_EXEC;
		break;
	default:
		break;
	}
	nrm_stream_event(track->stream, event);
}

void track_change(struct track *track, uint64_t time, enum nrm_task_change what, uint64_t value,
		  const char *text)
{
	track_event(track, &(struct nrm_event){ .kind = NRM_EVENT_TASK,
						.time = time,
						.text = text,
						.change = { what, value } });
}

void track_transition(struct track *track, uint64_t time, enum nrm_transition_kind what,
		      uint64_t number, uint64_t address)
{
	track_event(track, &(struct nrm_event){ .kind = NRM_EVENT_TRANSITION,
						.time = time,
						.transition = { what, number, address } });
}

void track_gap(struct track *track, uint64_t time, enum nrm_gap_reason reason, uint64_t count,
	       const char *text)
{
	track_event(track, &(struct nrm_event){ .kind = NRM_EVENT_GAP,
						.time = time,
						.text = text,
						.gap = { reason, count } });
}
