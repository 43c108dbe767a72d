/* SPDX-License-Identifier: MIT */
/*
 * Runs the command on a real kernel in qemu-system. The launched process is the relay
 * (standalone/relay/), the guest starts with standalone/init/, and standalone/plugin/ records.
 */
#include "swtrace/recording/engine.h"

#include <errno.h>
#include <sys/wait.h>

#include "swtrace/engines/emulator/link.h"
#include "swtrace/engines/emulator/ring.h"
#include "swtrace/engines/vm/command.h"
#include "swtrace/engines/vm/guest.h"
#include "swtrace/images/images.h"
#include "swtrace/recording/missing_function.h"

struct guest_thread {
	struct track *track;
	pid_t pid, tid;
	char process_name[QEMU_NAME_BYTES];
};

struct vm_engine {
	struct qemu_ring ring; /* First, so that it leads to the rest. */
	struct recording *recording;
	struct qemu_link link;
	struct vm_shared *shared;
	struct qemu_code code;
	struct vm_guest guest;
	struct nrm_error *failure;
	uint32_t epoch;
	bool command_ended;
	GHashTable *threads; /* Those with a track, by their serial number. */
	uint64_t serial; /* Of the one that runs. */
};

static void select_thread(struct vm_engine *engine, uint64_t serial)
{
	const struct guest_thread *thread =
		g_hash_table_lookup(engine->threads, GSIZE_TO_POINTER(serial));

	engine->serial = serial;
	engine->ring.track = thread ? thread->track : NULL;
	engine->ring.pid = thread ? thread->pid : 0;
	/* The reader orders threads by time, so no two turns may start at once. */
	engine->ring.time++;
}

static void free_thread(void *data)
{
	struct guest_thread *thread = data;

	track_close(thread->track);
	g_free(thread);
}

static void start_thread(struct vm_engine *engine, const struct qemu_marker *marker,
			 const char *names)
{
	struct guest_thread *thread;

	if (marker->numbers[0] == engine->epoch) {
		thread = g_new0(struct guest_thread, 1);
		thread->pid = (pid_t)marker->numbers[2];
		thread->tid = (pid_t)marker->numbers[3];
		thread->track = track_open(engine->recording, thread->pid, thread->tid);
		g_strlcpy(thread->process_name, names, QEMU_NAME_BYTES);
		track_name(thread->track, thread->process_name, names + QEMU_NAME_BYTES);
		g_hash_table_insert(engine->threads, GSIZE_TO_POINTER(marker->numbers[1]), thread);
	}
	select_thread(engine, marker->numbers[1]);
}

static void store_event(struct vm_engine *engine, const struct nrm_event *event)
{
	struct guest_thread *thread =
		g_hash_table_lookup(engine->threads, GSIZE_TO_POINTER(engine->serial));

	if (!thread)
		return;
	track_event(thread->track, event);
	if (event->kind != NRM_EVENT_TASK)
		return;
	if (event->change.what == NRM_TASK_NAME) {
		if (thread->tid == thread->pid)
			g_strlcpy(thread->process_name, event->text, QEMU_NAME_BYTES);
		track_name(thread->track, thread->process_name, event->text);
	} else if (event->change.what == NRM_TASK_EXIT || event->change.what == NRM_TASK_EXEC ||
		   event->change.what == NRM_TASK_DETACH) {
		g_hash_table_remove(engine->threads, GSIZE_TO_POINTER(engine->serial));
		select_thread(engine, 0);
	}
}

static void serve_request(struct vm_engine *engine, const struct qemu_marker *marker,
			  const char *text)
{
	const uint64_t *numbers = marker->numbers + 1;

	if (marker->numbers[0] == VM_REQUEST_MARK) {
		const struct nrm_event mark = { .kind = NRM_EVENT_MARK,
						.time = engine->ring.time,
						.text = text,
						.mark.color = ENGINE_MARK_COLOR };

		recording_annotate(engine->recording, (pid_t)numbers[0], (pid_t)numbers[1], &mark);
	} else if (marker->numbers[0] == VM_REQUEST_FILE && numbers[0] < VM_FILE_COUNT) {
		g_string_append_len(engine->guest.files[numbers[0]], text, marker->text_bytes);
	} else if (marker->numbers[0] == VM_REQUEST_SYMBOLS && !engine->guest.known &&
		   !engine->failure) {
		engine->failure = vm_guest_settle(&engine->guest, numbers[0], engine->recording,
						  engine->shared);
		QEMU_STORE(engine->shared->answer, engine->failure	 ? VM_ANSWER_STOP
						   : engine->guest.known ? VM_ANSWER_YES
									 : VM_ANSWER_NO);
		qemu_wake(&engine->shared->answer);
	}
}

static bool take_marker(struct qemu_ring *ring, const struct qemu_marker *marker, const char *text)
{
	struct vm_engine *engine = (struct vm_engine *)ring;
	struct nrm_event event;

	if (marker->kind == VM_MARKER_THREAD)
		select_thread(engine, marker->numbers[0]);
	else if (marker->kind == QEMU_MARKER_START && marker->text_bytes == 2 * QEMU_NAME_BYTES)
		start_thread(engine, marker, text);
	else if (marker->kind == VM_MARKER_REQUEST)
		serve_request(engine, marker, text);
	else if (marker->kind == QEMU_MARKER_EVENT && qemu_ring_event(ring, marker, text, &event))
		store_event(engine, &event);
	else
		return false;
	return true;
}

/* `gap` is NULL, or says why the threads' records stop short. */
static void end_threads(struct vm_engine *engine, enum nrm_gap_reason reason, const char *gap)
{
	GHashTableIter each;
	void *data;

	g_hash_table_iter_init(&each, engine->threads);
	while (g_hash_table_iter_next(&each, NULL, &data)) {
		const struct guest_thread *thread = data;

		if (gap)
			track_gap(thread->track, 0, reason, 0, gap);
		track_change(thread->track, 0, NRM_TASK_DETACH, 0, "");
		g_hash_table_iter_remove(&each);
	}
	select_thread(engine, 0);
}

static void start_epoch(struct vm_engine *engine, uint32_t epoch)
{
	end_threads(engine, 0, NULL);
	if (QEMU_LOAD(engine->shared->epoch) == QEMU_EPOCH_FINISHED)
		epoch = QEMU_EPOCH_FINISHED;
	QEMU_STORE(engine->shared->epoch, engine->epoch = epoch);
}

/* Whatever is seen to have ended had written everything before. */
static void serve(struct vm_engine *engine)
{
	bool withdrawn = QEMU_LOAD(engine->shared->epoch) == QEMU_EPOCH_FINISHED;

	qemu_link_silence(&engine->link);
	qemu_code_answer(&engine->code, QEMU_LOAD(engine->shared->searching_pid),
			 &engine->shared->search);
	qemu_ring_read(&engine->ring);
	qemu_link_report(&engine->link, engine->recording);
	if (engine->ring.corrupt)
		end_threads(engine, NRM_GAP_CORRUPT_BUFFER, "");
	else if (withdrawn)
		end_threads(engine, NRM_GAP_UNSUPPORTED, "the rest ran untraced");
	else if (engine->command_ended)
		end_threads(engine, NRM_GAP_KILLED, "the virtual machine ended");
	if (engine->ring.corrupt || recording_done(engine->recording))
		start_epoch(engine, QEMU_EPOCH_FINISHED);
}

static struct nrm_error *vm_drain(struct engine *handle)
{
	struct vm_engine *engine = (struct vm_engine *)handle;
	const char *function = recording_options(engine->recording)->function;

	serve(engine);
	if (engine->code.refusal)
		return g_steal_pointer(&engine->code.refusal);
	if (!engine->failure && function && engine->guest.known && engine->command_ended &&
	    !engine->code.found_function)
		return engine_missing_function(engine->recording);
	return g_steal_pointer(&engine->failure);
}

/* From outside, only the command as a whole can be chosen. */
static struct nrm_error *vm_attach(struct engine *handle, pid_t pid G_GNUC_UNUSED,
				   enum attach_mode mode G_GNUC_UNUSED)
{
	struct vm_engine *engine = (struct vm_engine *)handle;

	serve(engine);
	if (engine->epoch % 2 == 0)
		start_epoch(engine, engine->epoch + 1);
	return NULL;
}

static struct nrm_error *vm_detach(struct engine *handle, pid_t pid G_GNUC_UNUSED)
{
	struct vm_engine *engine = (struct vm_engine *)handle;

	serve(engine);
	start_epoch(engine,
		    engine->epoch == QEMU_EPOCH_FINISHED ? engine->epoch : (engine->epoch | 1) + 1);
	return NULL;
}

static unsigned int vm_targets(const struct engine *handle)
{
	const struct vm_engine *engine = (const struct vm_engine *)handle;
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	GHashTableIter each;
	void *thread;

	g_hash_table_iter_init(&each, engine->threads);
	while (g_hash_table_iter_next(&each, NULL, &thread))
		g_hash_table_add(pids, GINT_TO_POINTER(((struct guest_thread *)thread)->pid));
	return g_hash_table_size(pids);
}

/* The relay has the command's pid, so a SIGKILL for the command takes it, and the machine with it.
 */
static void vm_reaped(struct engine *handle, pid_t pid, int status)
{
	struct vm_engine *engine = (struct vm_engine *)handle;
	GHashTableIter each;
	void *data;

	serve(engine);
	engine->command_ended = true;
	g_hash_table_iter_init(&each, engine->threads);
	while (WIFSIGNALED(status) && g_hash_table_iter_next(&each, NULL, &data)) {
		const struct guest_thread *thread = data;

		if (thread->pid != pid)
			continue;
		track_change(thread->track, 0, NRM_TASK_EXIT, status, "");
		g_hash_table_iter_remove(&each);
	}
	select_thread(engine, engine->serial);
}

static void vm_destroy(struct engine *handle)
{
	struct vm_engine *engine = (struct vm_engine *)handle;

	if (engine->shared) {
		start_epoch(engine, QEMU_EPOCH_FINISHED);
		qemu_wake(&engine->shared->ends.consumed_segments);
		g_hash_table_unref(engine->threads);
		qemu_code_deinit(&engine->code);
		vm_guest_deinit(&engine->guest);
	}
	nrm_error_free(engine->failure);
	qemu_link_close(&engine->link);
	g_free(engine);
}

static struct nrm_error *vm_create(struct recording *recording, const char *directory,
				   struct engine **ret)
{
	const struct trace_options *options = recording_options(recording);
	struct vm_engine *engine = g_new0(struct vm_engine, 1);
	struct nrm_error *error =
		qemu_link_open(&engine->link, directory, sizeof(*engine->shared), options);
	struct vm_shared *shared = (struct vm_shared *)engine->link.common;

	if (error) {
		vm_destroy((struct engine *)engine);
		return error;
	}
	shared->memory_bytes = vm_memory_bytes(options);
	shared->user_only = options->user_only;
	shared->interrupts = options->interrupts;
	shared->keeps_last = options->last > 0;
	shared->whole_system = options->vm.whole_system;
	engine->shared = shared;
	engine->recording = recording;
	engine->threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread);
	engine->ring = (struct qemu_ring){ .code = &engine->code,
					   .ends = &shared->ends,
					   .bytes = shared->ring,
					   .take_marker = take_marker };
	qemu_code_init(&engine->code, recording, &shared->common.arena);
	vm_guest_init(&engine->guest);
	recording_use_guest(recording);
	*ret = (struct engine *)engine;
	return NULL;
}

static int vm_poll_fd(const struct engine *handle)
{
	return ((const struct vm_engine *)handle)->link.poll_fd;
}

static const struct engine_ops vm_ops = {
	.name = "vm",
	.capabilities = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA | NRM_CAP_KERNEL | NRM_CAP_PHYSICAL,
	.features = ENGINE_FUNCTION | ENGINE_KERNEL_FUNCTION | ENGINE_INTERRUPTS | ENGINE_MACHINE,
	.priority = 1,
	.probe = vm_probe,
	.wrap_command = vm_wrap_command,
	.create = vm_create,
	.attach = vm_attach,
	.detach = vm_detach,
	.poll_fd = vm_poll_fd,
	.drain = vm_drain,
	.targets = vm_targets,
	.reaped = vm_reaped,
	.destroy = vm_destroy,
};

ENGINE_REGISTER(vm_ops);
