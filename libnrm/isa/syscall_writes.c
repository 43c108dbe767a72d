// SPDX-License-Identifier: MIT
/* One table of what each system call writes. Sizes are those of all 64-bit architectures. */
#include <errno.h>
#include <string.h>

#include "libnrm/isa/syscalls.h"

#define MOST_VECTORS 1024
#define IOVEC_BYTES 16
#define MSGHDR_BYTES 56
#define MMSGHDR_BYTES 64
#define POLLFD_BYTES 8
#define SIGINFO_BYTES 128
#define RUSAGE_BYTES 144
#define TIME_BYTES 16
#define TIMER_BYTES 32
#define TIMEX_BYTES 208
#define STATFS_BYTES 120
#define PAGE_BYTES 4096
#define FIRST_RESTART_CODE 512

/* How the size follows. `size` is a rule's own number, and `from` names another argument. */
enum shape {
	NOTHING,
	FIXED, /* `size` bytes. */
	FOUND, /* The same, if the result is more than 0. */
	REMAINDER, /* The same, if a signal cut the call short. */
	ALWAYS, /* The same, whether it was cut short or not. */
	RESULT, /* The result times `size`, but no more elements than `from` allows. */
	ARGUMENT, /* `from` times `size`. */
	LENGTH_AT, /* `from` points to the length, an int that is written too. */
	VECTOR, /* The result, spread over `from` iovecs. */
	DESCRIPTORS, /* A set of as many bits as `from` says. */
	STAT,
	EPOLL_EVENTS,
	MESSAGE,
	MESSAGES,
	POLLED,
	RESIDENT,
	IOCTL,
	MAPPED, /* New pages replace what was at the result. */
	BY_COMMAND, /* See `commands`. */
};

#define UNLIMITED NRM_SYSCALL_ARGUMENTS

struct output {
	uint8_t shape, pointer; /* The argument that holds the address. */
	uint16_t size;
	uint8_t from;
};

/* clang-format off */
#define BYTES(pointer, most) { RESULT, pointer, 1, most }
#define SETS { DESCRIPTORS, 1, 0, 0 }, { DESCRIPTORS, 2, 0, 0 }, { DESCRIPTORS, 3, 0, 0 }
#define ONE(pointer, size) { FIXED, pointer, size, 0 }
#define SPECIAL(shape, pointer) { shape, pointer, 0, 0 }
#define ADDRESS(pointer) { LENGTH_AT, pointer, 0, (pointer) + 1 }

static const struct rule {
	const char *names; /* Each is followed by a space. */
	struct output outputs[4];
} rules[] = {
	{ "read pread64 getdents getdents64 readlink recv ", { BYTES(1, 2) } },
	{ "listxattr llistxattr flistxattr mq_timedreceive ", { BYTES(1, 2) } },
	{ "readlinkat getxattr lgetxattr fgetxattr ", { BYTES(2, 3) } },
	{ "getcwd getrandom ", { BYTES(0, 1) } },
	{ "sched_getaffinity ", { BYTES(2, 1) } },
	{ "readv preadv preadv2 process_vm_readv ", { { VECTOR, 1, 0, 2 } } },
	{ "recvfrom ", { BYTES(1, 2), ADDRESS(4) } },
	{ "recvmsg ", { SPECIAL(MESSAGE, 1) } },
	{ "recvmmsg ", { SPECIAL(MESSAGES, 1), ONE(4, TIME_BYTES) } },
	{ "accept accept4 getsockname getpeername ", { ADDRESS(1) } },
	{ "getsockopt ", { ADDRESS(3) } },
	{ "socketpair ", { ONE(3, 8) } },
	{ "pipe pipe2 time ", { ONE(0, 8) } },
	{ "stat lstat fstat ", { SPECIAL(STAT, 1) } },
	{ "newfstatat ", { SPECIAL(STAT, 2) } },
	{ "statx ", { ONE(4, 256) } },
	{ "statfs fstatfs ", { ONE(1, STATFS_BYTES) } },
	{ "sendfile ", { ONE(2, 8) } },
	{ "splice copy_file_range ", { ONE(1, 8), ONE(3, 8) } },
	{ "poll ", { SPECIAL(POLLED, 0) } },
	{ "ppoll ", { SPECIAL(POLLED, 0), { ALWAYS, 2, TIME_BYTES, 0 } } },
	{ "select _newselect pselect6 ", { SETS, { ALWAYS, 4, TIME_BYTES, 0 } } },
	{ "epoll_wait epoll_pwait epoll_pwait2 ", { SPECIAL(EPOLL_EVENTS, 1) } },
	{ "io_setup ", { ONE(1, 8) } },
	{ "io_getevents io_pgetevents ", { { RESULT, 3, 32, 2 } } },
	{ "io_uring_setup ", { ONE(1, 120) } },
	{ "wait4 ", { { FOUND, 1, 4, 0 }, { FOUND, 3, RUSAGE_BYTES, 0 } } },
	{ "waitpid ", { { FOUND, 1, 4, 0 } } },
	{ "waitid ", { ONE(2, 28), ONE(4, RUSAGE_BYTES) } },
	{ "getrusage ", { ONE(1, RUSAGE_BYTES) } },
	{ "rt_sigaction ", { ONE(2, 32) } },
	{ "rt_sigprocmask ", { { ARGUMENT, 2, 1, 3 } } },
	{ "rt_sigpending ", { { ARGUMENT, 0, 1, 1 } } },
	{ "rt_sigtimedwait ", { ONE(1, SIGINFO_BYTES) } },
	{ "sigaltstack ", { ONE(1, 24) } },
	{ "nanosleep ", { { REMAINDER, 1, TIME_BYTES, 0 } } },
	{ "clock_nanosleep ", { { REMAINDER, 3, TIME_BYTES, 0 } } },
	{ "clock_gettime clock_getres sched_rr_get_interval ", { ONE(1, TIME_BYTES) } },
	{ "gettimeofday ", { ONE(0, TIME_BYTES), ONE(1, 8) } },
	{ "getitimer timer_gettime timerfd_gettime ", { ONE(1, TIMER_BYTES) } },
	{ "setitimer ", { ONE(2, TIMER_BYTES) } },
	{ "timer_settime timerfd_settime ", { ONE(3, TIMER_BYTES) } },
	{ "timer_create ", { ONE(2, 4) } },
	{ "adjtimex ", { ONE(0, TIMEX_BYTES) } },
	{ "clock_adjtime ", { ONE(1, TIMEX_BYTES) } },
	{ "times ", { ONE(0, 32) } },
	{ "uname ", { ONE(0, 390) } },
	{ "sysinfo ", { ONE(0, 112) } },
	{ "getrlimit ugetrlimit ", { ONE(1, 16) } },
	{ "prlimit64 ", { ONE(3, 16) } },
	{ "getgroups ", { { RESULT, 1, 4, 0 } } },
	{ "getresuid getresgid ", { ONE(0, 4), ONE(1, 4), ONE(2, 4) } },
	{ "getcpu ", { ONE(0, 4), ONE(1, 4) } },
	{ "capget ", { ONE(1, 24) } },
	{ "sched_getparam ", { ONE(1, 4) } },
	{ "sched_getattr ", { { ARGUMENT, 1, 1, 2 } } },
	{ "get_robust_list ", { ONE(1, 8), ONE(2, 8) } },
	{ "get_mempolicy ", { ONE(0, 4), { DESCRIPTORS, 1, 0, 2 } } },
	{ "move_pages ", { { ARGUMENT, 4, 4, 1 } } },
	{ "mincore ", { SPECIAL(RESIDENT, 2) } },
	{ "mmap ", { SPECIAL(MAPPED, 0) } },
	{ "msgrcv ", { ONE(1, 8), { RESULT, 1, 1, UNLIMITED } } },
	{ "mq_getsetattr ", { ONE(2, 64) } },
	{ "cachestat ", { ONE(2, 40) } },
	{ "ioctl ", { SPECIAL(IOCTL, 2) } },
	{ "fcntl prctl arch_prctl futex madvise clone ", { SPECIAL(BY_COMMAND, 0) } },
};

/* A call writes `output` when one of its arguments, under a mask, has a value. */
static const struct command {
	const char *name;
	uint32_t argument, mask, value;
	struct output output;
} commands[] = {
	{ "fcntl", 1, ~0U, 5, ONE(2, 32) }, /* F_GETLK */
	{ "fcntl", 1, ~0U, 16, ONE(2, 8) }, /* F_GETOWN_EX */
	{ "fcntl", 1, ~0U, 36, ONE(2, 32) }, /* F_OFD_GETLK */
	{ "prctl", 0, ~0U, 2, ONE(1, 4) }, /* PR_GET_PDEATHSIG */
	{ "prctl", 0, ~0U, 16, ONE(1, 16) }, /* PR_GET_NAME */
	{ "prctl", 0, ~0U, 37, ONE(1, 4) }, /* PR_GET_CHILD_SUBREAPER */
	{ "prctl", 0, ~0U, 40, ONE(1, 8) }, /* PR_GET_TID_ADDRESS */
	{ "arch_prctl", 0, ~0U, 0x1003, ONE(1, 8) }, /* ARCH_GET_FS */
	{ "arch_prctl", 0, ~0U, 0x1004, ONE(1, 8) }, /* ARCH_GET_GS */
	{ "futex", 1, 0x7f, 5, ONE(4, 4) }, /* FUTEX_WAKE_OP */
	{ "futex", 1, 0x7e, 6, ONE(0, 4) }, /* FUTEX_LOCK_PI, FUTEX_UNLOCK_PI */
	{ "futex", 1, 0x7f, 8, ONE(0, 4) }, /* FUTEX_TRYLOCK_PI */
	{ "futex", 1, 0x7f, 13, ONE(0, 4) }, /* FUTEX_LOCK_PI2 */
	{ "madvise", 2, ~0U, 4, { ARGUMENT, 0, 1, 1 } }, /* MADV_DONTNEED */
	{ "madvise", 2, ~0U, 9, { ARGUMENT, 0, 1, 1 } }, /* MADV_REMOVE */
	{ "clone", 0, 0x100000, 0x100000, { FOUND, 2, 4, 0 } }, /* CLONE_PARENT_SETTID */
	{ "clone", 0, 0x1000, 0x1000, { FOUND, 2, 4, 0 } }, /* CLONE_PIDFD */
};

/* The ioctls whose numbers do not hold their size. POWER's for terminals do. */
static const struct {
	uint32_t request, size;
} old_ioctls[] = {
	{ 0x5401, 36 }, /* TCGETS */
	{ 0x540f, 4 }, /* TIOCGPGRP */
	{ 0x5411, 4 }, /* TIOCOUTQ */
	{ 0x5413, 8 }, /* TIOCGWINSZ */
	{ 0x541b, 4 }, /* FIONREAD */
	{ 0x5429, 4 }, /* TIOCGSID */
};
/* clang-format on */

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static const struct rule *by_number[NRM_ARCH_AARCH64 + 1][NRM_SYSCALL_LIMIT];

static bool lists(const char *names, const char *name)
{
	size_t length = strlen(name);

	for (; *names; names = strchr(names, ' ') + 1)
		if (!strncmp(names, name, length) && names[length] == ' ')
			return true;
	return false;
}

static const struct rule *rule_of(uint32_t arch, uint64_t number)
{
	static const struct rule no_writes;

	if (arch >= COUNT(by_number) || number >= NRM_SYSCALL_LIMIT)
		return &no_writes;
	const struct rule *rule = __atomic_load_n(&by_number[arch][number], __ATOMIC_RELAXED);

	if (rule)
		return rule;
	const char *name = nrm_syscall_name(arch, number);

	rule = &no_writes;
	for (size_t i = 0; name && i < COUNT(rules); i++)
		if (lists(rules[i].names, name))
			rule = &rules[i];
	__atomic_store_n(&by_number[arch][number], rule, __ATOMIC_RELAXED);
	return rule;
}

static uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static void wrote(const struct nrm_finished_call *call, uint64_t address, uint64_t size)
{
	if (address && size)
		call->wrote(call->context, address, size);
}

/* Says so when the memory cannot be read, since `size` bytes then went to an unknown place. */
static bool fetch(const struct nrm_finished_call *call, uint64_t address, void *to, size_t bytes,
		  uint64_t size)
{
	if (call->read && call->read(call->context, address, to, bytes))
		return true;
	if (size)
		call->wrote(call->context, 0, size);
	return false;
}

static void spread(const struct nrm_finished_call *call, uint64_t vectors, uint64_t count,
		   uint64_t size)
{
	uint64_t vector[2];

	for (uint64_t i = 0; size && i < least(count, MOST_VECTORS); i++) {
		if (!fetch(call, vectors + i * IOVEC_BYTES, vector, sizeof(vector), size))
			return;
		wrote(call, vector[0], least(vector[1], size));
		size -= least(vector[1], size);
	}
}

struct message {
	uint64_t name;
	uint32_t name_length, padding;
	uint64_t vectors, vector_count, control, control_length;
	uint32_t flags;
};

static void receive(const struct nrm_finished_call *call, uint64_t address, uint64_t size)
{
	struct message message;

	wrote(call, address + offsetof(struct message, control_length), 12);
	if (!fetch(call, address, &message, MSGHDR_BYTES, size))
		return;
	spread(call, message.vectors, message.vector_count, size);
	wrote(call, message.control, message.control_length);
	wrote(call, message.name, message.name_length);
	if (message.name)
		wrote(call, address + offsetof(struct message, name_length), 4);
}

static void receive_many(const struct nrm_finished_call *call, uint64_t address)
{
	for (int64_t i = 0; i < call->result && i < MOST_VECTORS; i++, address += MMSGHDR_BYTES) {
		uint32_t size;

		wrote(call, address + MSGHDR_BYTES, sizeof(size));
		if (!fetch(call, address + MSGHDR_BYTES, &size, sizeof(size), 1))
			return;
		receive(call, address, size);
	}
}

/* Without its length, the buffer's first bytes are still certain. */
static void fill_buffer(const struct nrm_finished_call *call, uint64_t address, uint64_t length_at)
{
	uint32_t length = 2;

	wrote(call, length_at, sizeof(length));
	fetch(call, length_at, &length, sizeof(length), 0);
	wrote(call, address, length);
}

static uint64_t ioctl_size(uint32_t arch, uint32_t request)
{
	if (arch == NRM_ARCH_PPC64LE || arch == NRM_ARCH_PPC64)
		return request >> 30 & 1 ? request >> 16 & 0x1fff : 0;
	for (size_t i = 0; i < COUNT(old_ioctls); i++)
		if (old_ioctls[i].request == request)
			return old_ioctls[i].size;
	return request >> 31 ? request >> 16 & 0x3fff : 0;
}

static uint64_t size_of(const struct nrm_finished_call *call, struct output output)
{
	uint64_t from = output.from == UNLIMITED ? UINT64_MAX : call->arguments[output.from];

	switch (output.shape) {
	case FIXED:
	case ALWAYS:
		return output.size;
	case FOUND:
		return call->result ? output.size : 0;
	case RESULT:
		return least(call->result, from) * output.size;
	case ARGUMENT:
		return from * output.size;
	case DESCRIPTORS:
		return ((uint64_t)(uint32_t)from + 63) / 64 * 8;
	case STAT:
		return call->arch == NRM_ARCH_AARCH64 ? 128 : 144;
	case EPOLL_EVENTS:
		return call->result * (call->arch == NRM_ARCH_X86_64 ? 12ULL : 16);
	case RESIDENT:
		return (call->arguments[1] + PAGE_BYTES - 1) / PAGE_BYTES;
	case IOCTL:
		return ioctl_size(call->arch, call->arguments[1]);
	default:
		return 0;
	}
}

static void apply_commands(const struct nrm_finished_call *call)
{
	const char *name = nrm_syscall_name(call->arch, call->number);

	for (const struct command *command = commands; command < commands + COUNT(commands);
	     command++)
		if ((call->arguments[command->argument] & command->mask) == command->value &&
		    !strcmp(command->name, name))
			wrote(call, call->arguments[command->output.pointer],
			      size_of(call, command->output));
}

static void apply(const struct nrm_finished_call *call, struct output output)
{
	uint64_t address = call->arguments[output.pointer];

	if (output.shape == BY_COMMAND)
		apply_commands(call);
	else if (output.shape == MAPPED)
		wrote(call, call->result, call->arguments[1]);
	switch (address ? output.shape : NOTHING) {
	case LENGTH_AT:
		fill_buffer(call, address, call->arguments[output.from]);
		break;
	case VECTOR:
		spread(call, address, call->arguments[output.from], call->result);
		break;
	case MESSAGE:
		receive(call, address, call->result);
		break;
	case MESSAGES:
		receive_many(call, address);
		break;
	case POLLED:
		/* Each has its `revents` last. */
		for (uint64_t i = 1; i <= least((uint32_t)call->arguments[1], MOST_VECTORS); i++)
			wrote(call, address + i * POLLFD_BYTES - 2, 2);
		break;
	case RESULT:
		/* msgrcv's text follows the message's type. */
		wrote(call, address + (output.from == UNLIMITED ? 8 : 0), size_of(call, output));
		break;
	default:
		wrote(call, address, size_of(call, output));
	}
}

void nrm_syscall_writes(const struct nrm_finished_call *call)
{
	const struct rule *rule = rule_of(call->arch, call->number);
	bool failed = nrm_result_is_failure(call->result);
	bool cut_short = failed && (call->result == -EINTR || call->result <= -FIRST_RESTART_CODE);

	for (size_t i = 0; i < COUNT(rule->outputs) && rule->outputs[i].shape; i++) {
		struct output output = rule->outputs[i];

		if (!failed)
			apply(call, output);
		else if (cut_short && (output.shape == REMAINDER || output.shape == ALWAYS))
			wrote(call, call->arguments[output.pointer], output.size);
	}
}
