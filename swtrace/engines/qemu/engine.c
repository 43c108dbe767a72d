/* SPDX-License-Identifier: MIT */
/* Follows the emulated processes and their threads through the memory shared with the plugin. */
#include "swtrace/recording/engine.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>

#include "swtrace/recording/missing_function.h"
#include "swtrace/engines/emulator/link.h"
#include "swtrace/engines/qemu/command.h"
#include "swtrace/engines/qemu/threads.h"
#include "swtrace/images/images.h"
#include "swtrace/system/proc.h"

/* A fork's child that has not taken its slot by then was killed first. */
#define BIRTH_NANOSECONDS 5000000000
/* How long the parent of a killed process may take to tell us its status. */
#define REPORT_NANOSECONDS 1000000000

struct emulated_process {
	pid_t pid; /* 0 while the slot has none. */
	int pidfd; /* -1 if it was gone when first seen. */
	uint32_t epoch;
	bool ended;
	uint64_t gone_at; /* When it was first missed, or 0. */
	uint64_t claimed_at; /* Since when the slot has not been free, or 0. */
};

struct qemu_engine {
	struct recording *recording;
	struct qemu_shared *shared;
	struct qemu_code code;
	struct qemu_link link;
	uint32_t last_epoch;
	/* A child born in an epoch up to this one was detached with its parent. */
	uint32_t detached_epoch;
	bool ran;
	struct emulated_process processes[QEMU_MAX_PROCESSES];
	struct emulated_thread *threads[QEMU_MAX_THREADS];
};

static void set_epoch(struct qemu_engine *engine, unsigned int slot, uint32_t epoch)
{
	engine->processes[slot].epoch = epoch == QEMU_EPOCH_FINISHED ? QEMU_EPOCH_OFF : epoch;
	QEMU_STORE(engine->shared->processes[slot].epoch, epoch);
}

static bool is_gone(const struct emulated_process *process)
{
	if (process->pidfd < 0)
		return kill(process->pid, 0) && errno == ESRCH;
	return poll(&(struct pollfd){ process->pidfd, POLLIN, 0 }, 1, 0) > 0;
}

/* A process that a signal killed has ended once its status is known, or never will be. */
static void look_for_end(struct qemu_engine *engine, unsigned int slot)
{
	struct emulated_process *process = &engine->processes[slot];
	struct proc_stat remains;

	if (!process->gone_at && is_gone(process)) {
		process->gone_at = nrm_now();
		if (process->pidfd >= 0)
			close(process->pidfd);
		process->pidfd = -1;
		if (proc_read_stat(process->pid, &remains) && remains.ended && remains.exit_status)
			qemu_report_status(engine->shared, process->pid, remains.exit_status);
	}
	process->ended = process->gone_at &&
			 (QEMU_LOAD(engine->shared->processes[slot].ending) != QEMU_ENDING_NONE ||
			  process->epoch == QEMU_EPOCH_OFF ||
			  nrm_now() - process->gone_at > REPORT_NANOSECONDS);
}

static void find_processes(struct qemu_engine *engine)
{
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		struct qemu_process *shared = &engine->shared->processes[i];
		struct emulated_process *process = &engine->processes[i];
		uint32_t state = QEMU_LOAD(shared->state), epoch = QEMU_LOAD(shared->epoch);

		if (state == QEMU_SLOT_FREE)
			process->claimed_at = 0;
		else if (!process->claimed_at)
			process->claimed_at = nrm_now();
		if (!process->pid && state == QEMU_SLOT_LIVE && (process->pid = shared->pid)) {
			process->pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
			if (process->pidfd < 0 && errno != EMFILE)
				process->gone_at = nrm_now();
			qemu_link_watch(&engine->link, process->pidfd);
			set_epoch(engine, i,
				  epoch > engine->detached_epoch ? epoch : QEMU_EPOCH_OFF);
			engine->ran = true;
		}
		if (process->pid)
			look_for_end(engine, i);
	}
}

static void find_thread(struct qemu_engine *engine, unsigned int slot)
{
	unsigned int process =
		QEMU_LOAD(engine->shared->threads[slot].process) % QEMU_MAX_PROCESSES;

	if (engine->processes[process].pid)
		engine->threads[slot] =
			emulated_thread_new(&engine->code, engine->shared, slot, process,
					    engine->processes[process].pid);
}

static void read_thread(struct qemu_engine *engine, struct emulated_thread *thread,
			unsigned int running[QEMU_MAX_PROCESSES])
{
	emulated_thread_read(thread, engine->processes[thread->process].epoch);
	running[thread->process] += emulated_thread_is_running(thread);
}

/* `running` counts such threads of its process. */
static void serve_thread(struct qemu_engine *engine, unsigned int slot, uint32_t state,
			 unsigned int running)
{
	struct emulated_thread *thread = engine->threads[slot];
	struct emulated_process *process = &engine->processes[thread->process];
	struct qemu_process *shared = &engine->shared->processes[thread->process];

	if (state == QEMU_SLOT_ENDED || process->ended) {
		emulated_thread_end(thread, shared, running == 1);
		QEMU_STORE(engine->shared->threads[slot].state, QEMU_SLOT_FREE);
		qemu_wake(&engine->shared->threads[slot].state);
		g_clear_pointer(&engine->threads[slot], g_free);
	} else if (thread->ring.corrupt) {
		/* Nobody will empty this ring again, so its writer must not wait for that. */
		QEMU_STORE(shared->epoch, QEMU_EPOCH_FINISHED);
		recording_notice(engine->recording,
				 "process %d wrote over its trace buffer and ran on untraced",
				 process->pid);
	}
}

static void forget_process(struct qemu_engine *engine, unsigned int slot)
{
	struct emulated_process *process = &engine->processes[slot];

	images_forget(recording_images(engine->recording), process->pid);
	if (process->pidfd >= 0)
		close(process->pidfd);
	*process = (struct emulated_process){ 0 };
	QEMU_STORE(engine->shared->processes[slot].state, QEMU_SLOT_FREE);
}

/* Whatever is seen to have ended had written everything before, so states come before contents. */
static void serve(struct qemu_engine *engine)
{
	unsigned int running[QEMU_MAX_PROCESSES] = { 0 };
	uint32_t states[QEMU_MAX_THREADS];

	qemu_link_silence(&engine->link);
	find_processes(engine);
	for (unsigned int i = 0; i < QEMU_MAX_THREADS; i++) {
		states[i] = QEMU_LOAD(engine->shared->threads[i].state);
		if (!engine->threads[i] && states[i] >= QEMU_SLOT_LIVE)
			find_thread(engine, i);
		if (engine->threads[i])
			read_thread(engine, engine->threads[i], running);
	}
	for (unsigned int i = 0; i < QEMU_MAX_THREADS; i++) {
		if (engine->threads[i])
			serve_thread(engine, i, states[i], running[engine->threads[i]->process]);
	}
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		if (engine->processes[i].ended)
			forget_process(engine, i);
		else if (engine->processes[i].pid)
			qemu_code_answer(&engine->code, engine->processes[i].pid,
					 &engine->shared->processes[i].search);
	}
	qemu_link_report(&engine->link, engine->recording);
}

static unsigned int qemu_targets(const struct engine *handle)
{
	const struct qemu_engine *engine = (const struct qemu_engine *)handle;
	unsigned int count = 0;

	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		const struct qemu_process *shared = &engine->shared->processes[i];
		const struct emulated_process *process = &engine->processes[i];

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
	if (engine->code.refusal)
		return g_steal_pointer(&engine->code.refusal);
	if (!function || !engine->ran || engine->code.found_function || !engine->last_epoch ||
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
		if (engine->threads[i] &&
		    (pid == ENGINE_ALL_PIDS || engine->threads[i]->ring.pid == pid))
			emulated_thread_detach(engine->threads[i]);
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
		g_free(engine->threads[i]);
}

static void qemu_reaped(struct engine *handle, pid_t pid, int status)
{
	qemu_report_status(((struct qemu_engine *)handle)->shared, pid, status);
}

static void qemu_destroy(struct engine *handle)
{
	struct qemu_engine *engine = (struct qemu_engine *)handle;

	if (engine->shared) {
		release_program(engine);
		qemu_code_deinit(&engine->code);
	}
	qemu_link_close(&engine->link);
	g_free(engine);
}

static struct nrm_error *qemu_create(struct recording *recording, const char *directory,
				     struct engine **ret)
{
	struct qemu_engine *engine = g_new0(struct qemu_engine, 1);
	struct nrm_error *error = qemu_link_open(&engine->link, directory, sizeof(*engine->shared),
						 recording_options(recording));

	if (error) {
		qemu_destroy((struct engine *)engine);
		return error;
	}
	engine->recording = recording;
	engine->shared = (struct qemu_shared *)engine->link.common;
	qemu_code_init(&engine->code, recording, &engine->shared->common.arena);
	*ret = (struct engine *)engine;
	return NULL;
}

static int qemu_poll_fd(const struct engine *handle)
{
	return ((const struct qemu_engine *)handle)->link.poll_fd;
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
	.reaped = qemu_reaped,
	.destroy = qemu_destroy,
};

ENGINE_REGISTER(qemu_ops);
