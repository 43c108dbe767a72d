/* SPDX-License-Identifier: MIT */
/* Follows the emulated processes and their threads through the memory shared with the plugin. */
#include "swtrace/recording/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "swtrace/recording/missing_function.h"
#include "swtrace/engines/qemu/qemu.h"
#include "swtrace/images/images.h"

/* A fork's child that has not taken its slot by then was killed first. */
#define BIRTH_NANOSECONDS 5000000000

struct process {
	pid_t pid; /* 0 while the slot has none. */
	int pidfd; /* -1 if it was gone when first seen. */
	uint32_t epoch;
	bool ended;
	uint64_t claimed_at; /* Since when the slot has not been free, or 0. */
};

struct qemu_engine {
	struct recording *recording;
	struct qemu_shared *shared;
	struct qemu_code code;
	char *link;
	int memory_fd, event_fd, epoll_fd;
	GThread *listener;
	bool stopping;
	uint32_t last_epoch;
	/* A child born in an epoch up to this one was detached with its parent. */
	uint32_t detached_epoch;
	bool ran, found_function;
	struct process processes[QEMU_MAX_PROCESSES];
	struct qemu_ring *rings[QEMU_MAX_THREADS];
	uint16_t ring_process[QEMU_MAX_THREADS];
};

/* The plugin keeps no file descriptor, so its doorbell is a futex, which cannot be polled. */
static void *listen_to_doorbell(void *data)
{
	struct qemu_engine *engine = data;

	while (!QEMU_LOAD(engine->stopping)) {
		uint32_t rung = QEMU_LOAD(engine->shared->doorbell);

		eventfd_write(engine->event_fd, 1);
		qemu_wait(&engine->shared->doorbell, rung);
	}
	return NULL;
}

static void watch(struct qemu_engine *engine, int fd)
{
	epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

static void set_epoch(struct qemu_engine *engine, unsigned int slot, uint32_t epoch)
{
	engine->processes[slot].epoch = epoch == QEMU_EPOCH_FINISHED ? QEMU_EPOCH_OFF : epoch;
	QEMU_STORE(engine->shared->processes[slot].epoch, epoch);
}

static void find_processes(struct qemu_engine *engine)
{
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		struct qemu_process *shared = &engine->shared->processes[i];
		struct process *process = &engine->processes[i];
		uint32_t state = QEMU_LOAD(shared->state), epoch = QEMU_LOAD(shared->epoch);

		if (state == QEMU_SLOT_FREE)
			process->claimed_at = 0;
		else if (!process->claimed_at)
			process->claimed_at = nrm_now();
		if (!process->pid && state == QEMU_SLOT_LIVE && (process->pid = shared->pid)) {
			process->pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
			process->ended = process->pidfd < 0 && errno != EMFILE;
			watch(engine, process->pidfd);
			set_epoch(engine, i,
				  epoch > engine->detached_epoch ? epoch : QEMU_EPOCH_OFF);
			engine->ran = true;
		}
		if (process->pid && !process->ended)
			process->ended =
				process->pidfd < 0
					? kill(process->pid, 0) && errno == ESRCH
					: poll(&(struct pollfd){ process->pidfd, POLLIN, 0 }, 1,
					       0) > 0;
	}
}

static void answer_search(struct qemu_engine *engine, unsigned int slot)
{
	struct qemu_process *shared = &engine->shared->processes[slot];
	uint32_t region = QEMU_LOAD(shared->searched_region);
	g_autoptr(GArray) entries = NULL;

	if (!region || !recording_options(engine->recording)->function)
		return;
	entries = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	qemu_code_search(&engine->code, engine->processes[slot].pid, region, entries);
	if (entries->len > QEMU_MAX_ENTRIES) {
		recording_notice(engine->recording,
				 "only the first %d functions of that name in a "
				 "module were traced",
				 QEMU_MAX_ENTRIES);
		g_array_set_size(entries, QEMU_MAX_ENTRIES);
	}
	for (unsigned int i = 0; i < entries->len; i++)
		shared->entries[i] = g_array_index(entries, uint64_t, i);
	shared->entry_count = entries->len;
	engine->found_function |= entries->len > 0;
	QEMU_STORE(shared->searched_region, 0);
	qemu_wake(&shared->searched_region);
}

static void find_ring(struct qemu_engine *engine, unsigned int slot)
{
	struct qemu_thread *shared = &engine->shared->threads[slot];
	unsigned int process = QEMU_LOAD(shared->process) % QEMU_MAX_PROCESSES;

	if (!engine->processes[process].pid)
		return;
	engine->ring_process[slot] = process;
	engine->rings[slot] = g_new(struct qemu_ring, 1);
	*engine->rings[slot] = (struct qemu_ring){
		.code = &engine->code,
		.shared = shared,
		.bytes = engine->shared->rings[slot],
		.pid = engine->processes[process].pid,
		.tid = shared->tid,
	};
}

static void end_track(struct qemu_ring *ring, const struct qemu_process *process)
{
	uint32_t ending = QEMU_LOAD(process->ending);
	g_autofree char *path = g_strndup(process->exec_path, sizeof(process->exec_path));

	qemu_ring_read_rest(ring, ending == QEMU_ENDING_NONE);
	if (!ring->track)
		return;
	if (QEMU_LOAD(process->epoch) == QEMU_EPOCH_FINISHED) {
		track_gap(ring->track, ring->time, NRM_GAP_UNSUPPORTED, 0, "the rest ran untraced");
		qemu_ring_close_track(ring, NRM_TASK_DETACH, 0, "");
	} else if (ending == QEMU_ENDING_EXIT) {
		qemu_ring_close_track(ring, NRM_TASK_EXIT, process->exit_status, "");
	} else if (ending == QEMU_ENDING_EXEC) {
		track_gap(ring->track, ring->time, NRM_GAP_UNSUPPORTED, 0,
			  "an exec leaves the emulator");
		qemu_ring_close_track(ring, NRM_TASK_EXEC, 0, path);
	} else {
		track_gap(ring->track, ring->time, NRM_GAP_KILLED, 0, "ended by a signal");
		qemu_ring_close_track(ring, NRM_TASK_DETACH, 0, "");
	}
}

static void serve_ring(struct qemu_engine *engine, unsigned int slot, uint32_t state)
{
	unsigned int owner = engine->ring_process[slot];
	struct process *process = &engine->processes[owner];
	struct qemu_ring *ring = engine->rings[slot];

	qemu_ring_read(ring, process->epoch);
	if (state == QEMU_SLOT_ENDED || process->ended) {
		end_track(ring, &engine->shared->processes[owner]);
		QEMU_STORE(ring->shared->state, QEMU_SLOT_FREE);
		g_clear_pointer(&engine->rings[slot], g_free);
	} else if (ring->corrupt) {
		/* Nobody will empty this ring again, so its writer must not wait for that. */
		QEMU_STORE(engine->shared->processes[owner].epoch, QEMU_EPOCH_FINISHED);
		recording_notice(engine->recording,
				 "process %d wrote over its trace buffer and ran on untraced",
				 process->pid);
	}
}

static void forget_process(struct qemu_engine *engine, unsigned int slot)
{
	struct process *process = &engine->processes[slot];

	images_forget(recording_images(engine->recording), process->pid);
	if (process->pidfd >= 0)
		close(process->pidfd);
	*process = (struct process){ 0 };
	QEMU_STORE(engine->shared->processes[slot].state, QEMU_SLOT_FREE);
}

static void report_troubles(struct qemu_engine *engine)
{
	static const char *const texts[] = {
		"threads beyond " G_STRINGIFY(QEMU_MAX_THREADS) " at a time were not traced",
		"processes beyond " G_STRINGIFY(QEMU_MAX_PROCESSES) " at a time were not traced",
		"tracing stopped early, since the program ran more than 16 million different "
		"instructions",
		"this emulator keeps its registers elsewhere, so signals, --function and some data "
		"addresses are unreliable; use QEMU 7.2",
	};
	uint32_t troubles = __atomic_exchange_n(&engine->shared->troubles, 0, __ATOMIC_RELAXED);

	for (unsigned int i = 0; i < G_N_ELEMENTS(texts); i++) {
		if (troubles >> i & 1)
			recording_notice(engine->recording, "%s", texts[i]);
	}
}

/* Whatever is seen to have ended had written everything before, so states come before contents. */
static void serve(struct qemu_engine *engine)
{
	eventfd_t count;

	eventfd_read(engine->event_fd, &count);
	find_processes(engine);
	for (unsigned int i = 0; i < QEMU_MAX_THREADS; i++) {
		uint32_t state = QEMU_LOAD(engine->shared->threads[i].state);

		if (!engine->rings[i] && state >= QEMU_SLOT_LIVE)
			find_ring(engine, i);
		if (engine->rings[i])
			serve_ring(engine, i, state);
	}
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		if (engine->processes[i].ended)
			forget_process(engine, i);
		else if (engine->processes[i].pid)
			answer_search(engine, i);
	}
	report_troubles(engine);
}

static unsigned int qemu_targets(const struct engine *handle)
{
	const struct qemu_engine *engine = (const struct qemu_engine *)handle;
	unsigned int count = 0;

	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		const struct qemu_process *shared = &engine->shared->processes[i];
		const struct process *process = &engine->processes[i];

		if (process->pid)
			count += process->epoch != QEMU_EPOCH_OFF;
		else if (QEMU_LOAD(shared->state) != QEMU_SLOT_FREE &&
			 QEMU_LOAD(shared->epoch) > engine->detached_epoch)
			count += !process->claimed_at ||
				 nrm_now() - process->claimed_at < BIRTH_NANOSECONDS;
	}
	return count;
}

static struct nrm_error *qemu_drain(struct engine *handle)
{
	struct qemu_engine *engine = (struct qemu_engine *)handle;
	const char *function = recording_options(engine->recording)->function;

	serve(engine);
	if (!function || !engine->ran || engine->found_function || !engine->last_epoch ||
	    qemu_targets(handle))
		return NULL;
	return engine_missing_function(engine->recording);
}

static int slot_of(const struct qemu_engine *engine, pid_t pid)
{
	for (int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		if (engine->processes[i].pid == pid)
			return i;
	}
	return -1;
}

static struct nrm_error *qemu_attach(struct engine *handle, pid_t pid, enum attach_mode mode)
{
	struct qemu_engine *engine = (struct qemu_engine *)handle;
	struct qemu_process *reserved = NULL;
	int slot;

	if (mode == ATTACH_AT_EXEC)
		reserved = qemu_claim_process(engine->shared, QEMU_EPOCH_OFF);
	if (reserved) {
		reserved->pid = pid;
		QEMU_STORE(reserved->state, QEMU_SLOT_LIVE);
	}
	find_processes(engine);
	slot = pid ? slot_of(engine, pid) : -1;
	if (slot < 0)
		return nrm_error_coded(ESRCH,
				       "process %d does not run in this collector's emulator; "
				       "start it with swtrace run --start-off",
				       pid);
	if (engine->processes[slot].epoch == QEMU_EPOCH_OFF && !recording_done(engine->recording))
		set_epoch(engine, slot, ++engine->last_epoch);
	return NULL;
}

static struct nrm_error *qemu_detach(struct engine *handle, pid_t pid)
{
	struct qemu_engine *engine = (struct qemu_engine *)handle;
	uint32_t epoch = recording_done(engine->recording) ? QEMU_EPOCH_FINISHED : QEMU_EPOCH_OFF;

	serve(engine);
	for (unsigned int i = 0; i < QEMU_MAX_THREADS; i++) {
		if (engine->rings[i] && (pid == ENGINE_ALL_PIDS || engine->rings[i]->pid == pid))
			qemu_ring_close_track(engine->rings[i], NRM_TASK_DETACH, 0, "");
	}
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		if (engine->processes[i].pid &&
		    (pid == ENGINE_ALL_PIDS || engine->processes[i].pid == pid))
			set_epoch(engine, i, epoch);
	}
	if (pid == ENGINE_ALL_PIDS)
		engine->detached_epoch = engine->last_epoch;
	return NULL;
}

static void release_program(struct qemu_engine *engine)
{
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		QEMU_STORE(engine->shared->processes[i].epoch, QEMU_EPOCH_FINISHED);
		if (engine->processes[i].pid && engine->processes[i].pidfd >= 0)
			close(engine->processes[i].pidfd);
	}
	for (unsigned int i = 0; i < QEMU_MAX_THREADS; i++)
		g_free(engine->rings[i]);
}

static void qemu_destroy(struct engine *handle)
{
	struct qemu_engine *engine = (struct qemu_engine *)handle;

	if (engine->listener) {
		QEMU_STORE(engine->stopping, true);
		qemu_ring_doorbell(engine->shared);
		g_thread_join(engine->listener);
		release_program(engine);
		qemu_code_deinit(&engine->code);
		unlink(engine->link);
	}
	if (engine->shared != MAP_FAILED)
		munmap(engine->shared, sizeof(*engine->shared));
	close(engine->memory_fd);
	close(engine->event_fd);
	close(engine->epoll_fd);
	g_free(engine->link);
	g_free(engine);
}

/* The memory is sealed, since a program that shrank it would end the collector with SIGBUS. */
static struct nrm_error *share_memory(struct qemu_engine *engine)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", getpid(), engine->memory_fd);

	if (engine->memory_fd < 0 || engine->event_fd < 0 || engine->epoll_fd < 0 ||
	    ftruncate(engine->memory_fd, sizeof(*engine->shared)) ||
	    fcntl(engine->memory_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
	    (engine->shared = mmap(NULL, sizeof(*engine->shared), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_NORESERVE, engine->memory_fd, 0)) == MAP_FAILED)
		return nrm_error_remedy(
			nrm_error_os(errno, "cannot make the emulator's buffers"),
			"they take %zu MiB of address space, so check ulimit -v and -f",
			sizeof(*engine->shared) >> 20);
	if (symlink(path, engine->link))
		return nrm_error_os(errno, "cannot make %s", engine->link);
	return NULL;
}

static struct nrm_error *qemu_create(struct recording *recording, const char *directory,
				     struct engine **ret)
{
	struct qemu_engine *engine = g_new0(struct qemu_engine, 1);
	struct nrm_error *error;

	engine->recording = recording;
	engine->shared = MAP_FAILED;
	engine->link = g_build_filename(directory, QEMU_SHARED_NAME, NULL);
	engine->memory_fd = memfd_create("pitrace-qemu", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	engine->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	engine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	error = share_memory(engine);
	if (error) {
		qemu_destroy((struct engine *)engine);
		return error;
	}
	engine->shared->version = QEMU_SHARED_VERSION;
	engine->shared->collector = getpid();
	engine->shared->has_function = recording_options(recording)->function != NULL;
	engine->shared->arena_used = 1;
	qemu_code_init(&engine->code, recording, engine->shared);
	watch(engine, engine->event_fd);
	engine->listener = g_thread_new("doorbell", listen_to_doorbell, engine);
	*ret = (struct engine *)engine;
	return NULL;
}

static int qemu_poll_fd(const struct engine *handle)
{
	return ((const struct qemu_engine *)handle)->epoll_fd;
}

static const struct engine_ops qemu_ops = {
	.name = "qemu",
	.blind_spot = "kernel code",
	.capabilities = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.features = ENGINE_FUNCTION,
	.priority = 5,
	.probe = qemu_probe,
	.wrap_command = qemu_wrap_command,
	.create = qemu_create,
	.attach = qemu_attach,
	.detach = qemu_detach,
	.poll_fd = qemu_poll_fd,
	.drain = qemu_drain,
	.targets = qemu_targets,
	.destroy = qemu_destroy,
};

ENGINE_REGISTER(qemu_ops);
