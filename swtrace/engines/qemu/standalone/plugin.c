/* SPDX-License-Identifier: MIT */
/* The plugin's start, and what it does at system calls and forks. */
#include "swtrace/engines/qemu/standalone/plugin.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define LAST_ERRNO 4095
/* In a siginfo_t. */
#define CHILD_CODE_OFFSET 8
#define CHILD_PID_OFFSET 16
#define CHILD_STATUS_OFFSET 24

struct plugin plugin = { .lock = PTHREAD_MUTEX_INITIALIZER };

static uint64_t handlers[NSIG];

/* Stands in for a slot in the shared memory once nothing more is recorded. */
static struct qemu_process withdrawn = { .epoch = QEMU_EPOCH_FINISHED };

/* The system call that this thread is in. */
static __thread struct {
	uint64_t arguments[6];
	bool forked;
	struct qemu_process *child;
	pid_t tid;
} call;

static void enter_untraced_syscall(int64_t number, const uint64_t *arguments)
{
	if (number == isa->calls.execve)
		exec_follow(arguments, false, false);
}

static const struct api_callbacks untraced = { .enter_syscall = enter_untraced_syscall };

void plugin_withdraw(void)
{
	static bool done;

	QEMU_STORE(plugin.process->epoch, QEMU_EPOCH_FINISHED);
	if (!__atomic_exchange_n(&done, true, __ATOMIC_RELAXED))
		api_start_over(&untraced);
}

static struct qemu_process *new_process(uint32_t epoch)
{
	struct qemu_process *process;

	if (epoch == QEMU_EPOCH_FINISHED)
		return &withdrawn;
	process = qemu_claim_process(plugin.shared, epoch);
	if (!process)
		link_report(QEMU_TROUBLE_PROCESSES);
	return process ? process : &withdrawn;
}

static void become(struct qemu_process *process)
{
	plugin.process = process;
	collector.epoch = &process->epoch;
	process->pid = getpid();
	QEMU_STORE(process->state, QEMU_SLOT_LIVE);
	qemu_ring_doorbell(collector.common);
}

/* The parent claims the child's slot, so that the collector waits even if the parent ends first. */
static void before_fork(void)
{
	pthread_mutex_lock(&plugin.lock);
	call.forked = true;
	call.tid = gettid();
	call.child = new_process(QEMU_LOAD(plugin.process->epoch));
}

static void after_fork(void)
{
	pthread_mutex_unlock(&plugin.lock);
}

static void in_forked_child(void)
{
	after_fork();
	become(call.child);
	regions_after_fork();
	thread_after_fork(call.tid);
}

static void note_handler(uint64_t signal, uint64_t action)
{
	uint64_t handler = guest_read_function(action);

	if (signal >= NSIG)
		return;
	pthread_mutex_lock(&plugin.lock);
	handlers[signal] = handler;
	blocks_add_role(handler, BLOCK_HANDLER);
	pthread_mutex_unlock(&plugin.lock);
}

unsigned int plugin_roles(const struct block *block)
{
	for (unsigned int i = 0; i < NSIG; i++) {
		if (handlers[i] == block->address)
			return BLOCK_HANDLER;
	}
	return 0;
}

bool plugin_starts_block(uint64_t address UNUSED)
{
	return false;
}

static void translate(struct qemu_plugin_tb *tb)
{
	pthread_mutex_lock(&plugin.lock);
	blocks_translate(tb);
	pthread_mutex_unlock(&plugin.lock);
}

static void enter_exec(const uint64_t *arguments)
{
	struct qemu_process *process = plugin.process;

	guest_read_text(arguments[0], process->exec_path, sizeof(process->exec_path));
	process->exec_tid = gettid();
	QEMU_STORE(process->ending, QEMU_ENDING_EMULATED_EXEC);
	exec_follow(arguments, QEMU_LOAD(process->epoch) != QEMU_EPOCH_FINISHED,
		    thread_is_in_scope());
	QEMU_STORE(process->ending, QEMU_ENDING_EXEC);
}

static void enter_syscall(int64_t number, const uint64_t *arguments)
{
	struct qemu_process *process = plugin.process;

	memcpy(call.arguments, arguments, sizeof(call.arguments));
	call.forked = false;
	thread_enter_syscall(number, arguments);
	if (number == isa->calls.exit || number == isa->calls.exit_group) {
		process->exit_status = W_EXITCODE(arguments[0] & 0xff, 0);
		if (number == isa->calls.exit_group)
			QEMU_STORE(process->ending, QEMU_ENDING_EXIT);
		else
			thread_exit(process->exit_status);
	} else if (number == isa->calls.execve) {
		enter_exec(arguments);
	} else if (number == isa->calls.sigaction && arguments[1]) {
		note_handler(arguments[0], arguments[1]);
	}
}

static void report_killed_child(int64_t number, int64_t result)
{
	uint64_t information = call.arguments[2];
	uint32_t status = 0, code;
	pid_t child = (pid_t)result;

	if (number == isa->calls.wait4) {
		status = guest_read32(call.arguments[1]);
	} else if (information) {
		code = guest_read32(information + CHILD_CODE_OFFSET);
		child = (pid_t)guest_read32(information + CHILD_PID_OFFSET);
		if (code == CLD_KILLED || code == CLD_DUMPED)
			status = guest_read32(information + CHILD_STATUS_OFFSET) |
				 (code == CLD_DUMPED ? WCOREFLAG : 0);
	}
	if (child && WIFSIGNALED(status))
		qemu_report_status(plugin.shared, child, status);
}

static void follow_success(int64_t number, int64_t result)
{
	char name[QEMU_NAME_BYTES];

	if (call.forked || number == isa->calls.clone) {
		thread_event(NRM_EVENT_TASK,
			     NUMBERS(call.forked ? NRM_TASK_FORK : NRM_TASK_THREAD, result), "");
	} else if (number == isa->calls.prctl && call.arguments[0] == PR_SET_NAME) {
		guest_read_text(call.arguments[1], name, sizeof(name));
		thread_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_NAME), name);
	} else if (number == isa->calls.wait4 || number == isa->calls.waitid) {
		report_killed_child(number, result);
	} else {
		regions_update(number, call.arguments, result);
	}
}

static void leave_syscall(int64_t number, int64_t result)
{
	/* The emulator's own codes, from 512, mean that the call starts over or has no result. */
	if (result > -512 || result < -LAST_ERRNO)
		thread_event(NRM_EVENT_RESULT, NUMBERS(number, result), "");
	if (result >= 0 || result < -LAST_ERRNO)
		return follow_success(number, result);
	if (call.forked)
		QEMU_STORE(call.child->state, QEMU_SLOT_FREE);
	if (number == isa->calls.execve)
		QEMU_STORE(plugin.process->ending, QEMU_ENDING_NONE);
}

/* The threads of the program before the exec are gone, and the collector must end their tracks. */
static void bury_threads(struct qemu_process *process)
{
	for (unsigned int i = 0; i < QEMU_MAX_THREADS; i++) {
		struct qemu_thread *thread = &plugin.shared->threads[i];

		if (QEMU_LOAD(thread->state) != QEMU_SLOT_LIVE ||
		    thread->process != process - plugin.shared->processes)
			continue;
		QEMU_STORE(thread->state, QEMU_SLOT_ENDED);
		qemu_ring_doorbell(collector.common);
		while (QEMU_LOAD(thread->state) == QEMU_SLOT_ENDED &&
		       link_wait(&thread->state, QEMU_SLOT_ENDED))
			continue;
	}
	QEMU_STORE(process->ending, QEMU_ENDING_NONE);
}

int qemu_plugin_install(uint64_t id, const struct qemu_api_info *info, int argc, char **argv)
{
	static const struct api_callbacks traced = { translate, enter_syscall, leave_syscall };
	const char *path = api_argument(argc, argv, "shared"),
		   *exec = api_argument(argc, argv, "exec");
	struct qemu_process *process;

	if (!api_start(id, info, argc, argv))
		return -1;
	exec_prepare();
	/* A program that outlives the recording must still get its exec. */
	if (*exec && (strcmp(exec, "untraced") == 0 || access(path, W_OK))) {
		api_listen(&untraced);
		return 0;
	}
	plugin.shared = link_open(path, sizeof(*plugin.shared));
	if (!plugin.shared)
		return -1;
	plugin.starts_in_scope = strcmp(exec, "inside") == 0;
	snprintf(plugin.name, sizeof(plugin.name), "%s", api_argument(argc, argv, "name"));
	prctl(PR_GET_NAME, plugin.emulator_name);
	/* The collector has made a slot already if it is to record from the first instruction. */
	process = qemu_find_process(plugin.shared, getpid());
	become(process ? process : new_process(QEMU_EPOCH_OFF));
	pthread_atfork(before_fork, after_fork, in_forked_child);
	api_listen(&traced);
	if (process)
		bury_threads(process);
	return 0;
}
