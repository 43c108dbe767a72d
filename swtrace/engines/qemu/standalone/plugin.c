/* SPDX-License-Identifier: MIT */
/* The plugin's start, and what it does at system calls and forks. */
#include "swtrace/engines/qemu/standalone/plugin.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define LAST_ERRNO 4095

const int qemu_plugin_version = QEMU_API_VERSION;

struct plugin plugin = { .trusts_registers = true, .lock = PTHREAD_MUTEX_INITIALIZER };

/* Stands in for a slot in the shared memory once nothing more is recorded. */
static struct qemu_process withdrawn = { .epoch = QEMU_EPOCH_FINISHED };

/* The system call that this thread is in. */
static __thread struct {
	uint64_t arguments[6];
	bool forked;
	struct qemu_process *child;
	pid_t tid;
} call;

static bool collector_lives(void)
{
	struct pollfd ended = { (int)syscall(SYS_pidfd_open, plugin.collector, 0), POLLIN, 0 };
	bool lives = ended.fd < 0 ? errno != ESRCH : poll(&ended, 1, 0) <= 0;

	if (ended.fd >= 0)
		close(ended.fd);
	return lives;
}

bool plugin_wait(uint32_t *word, uint32_t value)
{
	if (QEMU_LOAD(plugin.process->epoch) != QEMU_EPOCH_FINISHED) {
		qemu_wait(word, value);
		if (QEMU_LOAD(*word) != value || collector_lives())
			return true;
	}
	plugin_withdraw();
	return false;
}

void plugin_report(enum qemu_trouble trouble)
{
	__atomic_or_fetch(&plugin.shared->troubles, trouble, __ATOMIC_RELAXED);
}

void plugin_withdraw(void)
{
	static bool done;

	QEMU_STORE(plugin.process->epoch, QEMU_EPOCH_FINISHED);
	if (!__atomic_exchange_n(&done, true, __ATOMIC_RELAXED))
		qemu_plugin_reset(plugin.id, NULL);
}

static struct qemu_process *new_process(uint32_t epoch)
{
	struct qemu_process *process;

	if (epoch == QEMU_EPOCH_FINISHED)
		return &withdrawn;
	process = qemu_claim_process(plugin.shared, epoch);
	if (!process)
		plugin_report(QEMU_TROUBLE_PROCESSES);
	return process ? process : &withdrawn;
}

static void become(struct qemu_process *process)
{
	plugin.process = process;
	process->pid = getpid();
	QEMU_STORE(process->state, QEMU_SLOT_LIVE);
	qemu_ring_doorbell(plugin.shared);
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
	uint64_t handler = guest_read64(action);

	blocks_set_handler(signal, plugin.guest->has_descriptors ? guest_read64(handler) : handler);
}

static void enter_syscall(uint64_t id UNUSED, unsigned int cpu UNUSED, int64_t number, uint64_t a1,
			  uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6,
			  uint64_t a7 UNUSED, uint64_t a8 UNUSED)
{
	const uint64_t arguments[] = { a1, a2, a3, a4, a5, a6 };
	struct qemu_process *process = plugin.process;

	memcpy(call.arguments, arguments, sizeof(arguments));
	call.forked = false;
	thread_enter_syscall(number, arguments);
	if (number == plugin.guest->calls.exit || number == plugin.guest->calls.exit_group) {
		process->exit_status = (a1 & 0xff) << 8;
		if (number == plugin.guest->calls.exit_group)
			QEMU_STORE(process->ending, QEMU_ENDING_EXIT);
		else
			thread_exit(process->exit_status);
	} else if (number == plugin.guest->calls.execve) {
		guest_read_text(a1, process->exec_path, sizeof(process->exec_path));
		QEMU_STORE(process->ending, QEMU_ENDING_EXEC);
	} else if (number == plugin.guest->calls.sigaction && a2) {
		note_handler(a1, a2);
	}
}

static void leave_syscall(uint64_t id UNUSED, unsigned int cpu UNUSED, int64_t number,
			  int64_t result)
{
	char name[QEMU_NAME_BYTES];

	if (result < 0 && result >= -LAST_ERRNO) {
		if (call.forked)
			QEMU_STORE(call.child->state, QEMU_SLOT_FREE);
		if (number == plugin.guest->calls.execve)
			QEMU_STORE(plugin.process->ending, QEMU_ENDING_NONE);
	} else if (call.forked || number == plugin.guest->calls.clone) {
		thread_event(NRM_EVENT_TASK,
			     NUMBERS(call.forked ? NRM_TASK_FORK : NRM_TASK_THREAD, result), "");
	} else if (number == plugin.guest->calls.prctl && call.arguments[0] == PR_SET_NAME) {
		guest_read_text(call.arguments[1], name, sizeof(name));
		thread_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_NAME), name);
	} else {
		regions_update(number, call.arguments, result);
	}
}

static const char *argument(int argc, char **argv, const char *prefix)
{
	for (int i = 0; i < argc; i++) {
		if (strncmp(argv[i], prefix, strlen(prefix)) == 0)
			return argv[i] + strlen(prefix);
	}
	return "";
}

static bool map_shared(const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return false;
	plugin.shared = mmap(NULL, sizeof(*plugin.shared), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_NORESERVE, fd, 0);
	close(fd);
	if (plugin.shared == MAP_FAILED)
		return false;
	madvise(plugin.shared, sizeof(*plugin.shared), MADV_DONTDUMP);
	errno = EPROTO;
	return plugin.shared->version == QEMU_SHARED_VERSION;
}

/* The collector has made a slot already if it is to record from the first instruction. */
static struct qemu_process *own_process(void)
{
	for (unsigned int i = 0; i < QEMU_MAX_PROCESSES; i++) {
		struct qemu_process *process = &plugin.shared->processes[i];

		if (QEMU_LOAD(process->state) == QEMU_SLOT_LIVE && process->pid == getpid())
			return process;
	}
	return new_process(QEMU_EPOCH_OFF);
}

int qemu_plugin_install(uint64_t id, const struct qemu_api_info *info, int argc, char **argv)
{
	const struct nrm_arch *arch = nrm_arch_from_name(argument(argc, argv, "arch="));
	const char *path = argument(argc, argv, "shared=");

	if (info->version != QEMU_API_VERSION) {
		fprintf(stderr, "its plugin interface has version %d, and only %d is known\n",
			info->version, QEMU_API_VERSION);
		return -1;
	}
	plugin.guest = arch ? guest_find(arch->id) : NULL;
	if (!plugin.guest) {
		fprintf(stderr, "the plugin needs arch=ppc64le, ppc64 or aarch64\n");
		return -1;
	}
	if (!*path) {
		fprintf(stderr, QEMU_PROBE_PASSED "\n");
		return -1;
	}
	if (!map_shared(path)) {
		fprintf(stderr,
			"swtrace: cannot map the collector's memory at %s: %s; it takes %zu MiB "
			"of address space, so check ulimit -v\n",
			path, strerror(errno), sizeof(*plugin.shared) >> 20);
		return -1;
	}
	plugin.id = id;
	plugin.collector = plugin.shared->collector;
	plugin.has_function = plugin.shared->has_function;
	snprintf(plugin.name, sizeof(plugin.name), "%s", argument(argc, argv, "name="));
	prctl(PR_GET_NAME, plugin.emulator_name);
	become(own_process());
	pthread_atfork(before_fork, after_fork, in_forked_child);
	qemu_plugin_register_vcpu_init_cb(id, thread_announce_child);
	qemu_plugin_register_vcpu_tb_trans_cb(id, blocks_translate);
	qemu_plugin_register_vcpu_syscall_cb(id, enter_syscall);
	qemu_plugin_register_vcpu_syscall_ret_cb(id, leave_syscall);
	return 0;
}
