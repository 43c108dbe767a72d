// SPDX-License-Identifier: MIT
/* Bad requests, random requests, and requests that are not permitted. */
#include "client.h"

#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/ptrace.h>

#define SMALL PITRACE_MIN_RING_BYTES
#define USER 1000
#define OTHER 1001

static void check_creation(int fd)
{
	struct pitrace_create bad = { PITRACE_ABI_VERSION + 1, 0, SMALL };

	REQUIRE(request(fd, PITRACE_CREATE, &bad) == EPROTO);
	bad.abi_version = PITRACE_ABI_VERSION;
	strcpy(bad.kernel_function, "vfs_write");
	REQUIRE(request(fd, PITRACE_CREATE, &bad) == EINVAL);
	bad.flags = PITRACE_KERNEL;
	memset(bad.kernel_function, 'a', sizeof(bad.kernel_function));
	REQUIRE(request(fd, PITRACE_CREATE, &bad) == EINVAL);
	REQUIRE(request(fd, PITRACE_CREATE, NULL) == EFAULT);
	REQUIRE(create(fd, PITRACE_SESSION_FLAGS + 1, SMALL) == EINVAL);
	REQUIRE(create(fd, PITRACE_INTERRUPTS, SMALL) == EINVAL);
	REQUIRE(create(fd, PITRACE_KERNEL, SMALL) == EPERM);
	REQUIRE(create(fd, 0, 0) == EINVAL && create(fd, 0, SMALL / 2) == EINVAL);
	REQUIRE(create(fd, 0, SMALL * 3) == EINVAL);
	REQUIRE(create(fd, 0, PITRACE_MAX_RING_BYTES * 2) == EINVAL);
	REQUIRE(create(fd, 0, PITRACE_USER_RING_BYTES * 2) == EDQUOT);
	REQUIRE(!create(fd, PITRACE_FUNCTION, SMALL));
	REQUIRE(create(fd, 0, SMALL) == EEXIST);
	REQUIRE(create(open_device(), 0, PITRACE_USER_RING_BYTES) == EDQUOT);
}

static void check_mapping(int fd)
{
	char *ring = mmap(NULL, SMALL, PROT_READ, MAP_SHARED, fd, 0);

	REQUIRE(ring != MAP_FAILED);
	REQUIRE(mprotect(ring, SMALL, PROT_READ | PROT_WRITE) && errno == EACCES);
	REQUIRE(pwrite(open("/proc/self/mem", O_RDWR), "x", 1, (off_t)ring) < 0);
	REQUIRE(mremap(ring, SMALL, 2 * SMALL, MREMAP_MAYMOVE) == MAP_FAILED);
	REQUIRE(mmap(NULL, SMALL, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED);
	REQUIRE(mmap(NULL, 2 * SMALL, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED);
	REQUIRE(mmap(NULL, SMALL, PROT_READ, MAP_SHARED, fd, PAGE) == MAP_FAILED);
}

static void check_session(int fd, pid_t child)
{
	uint64_t entries[] = { 0xffffffff81000000, 8 };
	struct pitrace_function function = { 1, PITRACE_MAX_FUNCTION_ENTRIES + 1,
					     (uintptr_t)entries };
	struct pitrace_consume progress = { .position = 8 };

	REQUIRE(request(fd, PITRACE_CONSUME, &progress) == EINVAL);
	REQUIRE(attach(fd, 0) == EINVAL && attach(fd, -1) == EINVAL && detach(fd, -1) == EINVAL);
	REQUIRE(attach(fd, 0x7fffffff) == ESRCH && attach(fd, getpid()) == EPERM);
	REQUIRE(request(fd, PITRACE_ATTACH, &(struct pitrace_target){ child, 2 }) == EINVAL);
	REQUIRE(request(fd, PITRACE_DETACH, &(struct pitrace_target){ child, 1 }) == EINVAL);
	REQUIRE(!attach(fd, child) && !attach(fd, child));
	REQUIRE(attach(open_session(0), child) == EBUSY);
	progress.position = 4;
	REQUIRE(request(fd, PITRACE_CONSUME, &progress) == EINVAL);
	progress = (struct pitrace_consume){ .reserved = 1 };
	REQUIRE(request(fd, PITRACE_CONSUME, &progress) == EINVAL);
	progress.reserved = 0;
	discard(fd, &progress);
	REQUIRE(progress.tasks == 1 && progress.position > 0);
	progress.position = 0;
	REQUIRE(request(fd, PITRACE_CONSUME, &progress) == EINVAL);
	REQUIRE(request(fd, PITRACE_SET_FUNCTION, &function) == EINVAL);
	function.count = 1;
	REQUIRE(request(fd, PITRACE_SET_FUNCTION, &function) == EINVAL);
	function.entries = entries[0];
	REQUIRE(request(fd, PITRACE_SET_FUNCTION, &function) == EFAULT);
	entries[0] = 16;
	function = (struct pitrace_function){ 1, 2, (uintptr_t)entries };
	REQUIRE(request(fd, PITRACE_SET_FUNCTION, &function) == EINVAL);
	REQUIRE(request(fd, PITRACE_SET_STACK, &(struct pitrace_stack){ 1, 1 }) == EINVAL);
	REQUIRE(request(fd, PITRACE_SET_STACK, &(struct pitrace_stack){ 2 }) == ESRCH);
	function = (struct pitrace_function){ .task = 2 };
	REQUIRE(request(fd, PITRACE_SET_FUNCTION, &function) == ESRCH);
}

/* As an ordinary user. */
static void bad_arguments(void)
{
	pid_t child = start_sleeper(NULL);
	int fd = open_device();

	REQUIRE(request(fd, 0, NULL) == ENOTTY);
	REQUIRE(request(fd, _IOW(PITRACE_IOCTL_TYPE, 0x42, char[4096]), &child) == ENOTTY);
	REQUIRE(request(fd, _IOW(PITRACE_IOCTL_TYPE, 0x42, pid_t), &child) == ENOTTY);
	REQUIRE(request(fd, PITRACE_INFO, (void *)0xffffffff81000000) == EFAULT);
	REQUIRE(attach(fd, child) == ENXIO && detach(fd, 0) == ENXIO);
	REQUIRE(mmap(NULL, SMALL, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED);
	check_creation(fd);
	check_mapping(fd);
	check_session(fd, child);
	end_process(child);
	puts("checked");
}

#define FILES 3
#define CHILDREN 3
#define RANDOM_REQUESTS 1500

static int files[FILES];
static pid_t children[CHILDREN];
static unsigned int accepted;

static uint64_t likely_or_wild(uint64_t likely)
{
	static const uint64_t edges[] = { 0, 1, 8, 0x7fffffff, 0x80000000, -8, -1 };

	if (random() % 8)
		return likely;
	return random() % 2 ? edges[random() % 7] : (uint64_t)random() << 33 ^ random();
}

/* Only our own children, or an id that nothing can have. */
static pid_t some_pid(void)
{
	return random() % 8 ? children[random() % CHILDREN]
			    : (pid_t)(random() | 1U << 30) * (random() % 3 - 1);
}

static void random_request(int *fd)
{
	struct pitrace_create creation = { likely_or_wild(PITRACE_ABI_VERSION),
					   likely_or_wild(random() % 16),
					   likely_or_wild(SMALL << random() % 2), random() % 3 };
	struct pitrace_target target = { some_pid(), likely_or_wild(random() % 4 == 0) };
	uint64_t entries[40];
	struct pitrace_function function = { likely_or_wild(random() % 8),
					     likely_or_wild(random() % 6),
					     likely_or_wild((uintptr_t)entries) };
	struct pitrace_consume progress = { likely_or_wild(random() % 4096 * 8) };
	void *ring;

	for (int i = 0; i < 40; i++)
		entries[i] = likely_or_wild((uintptr_t)usleep + i);
	switch (random() % 24) {
	case 0:
		close(*fd);
		*fd = open_device();
		break;
	case 1:
		ring = mmap(NULL, likely_or_wild(SMALL), random() % 4, MAP_SHARED, *fd, 0);
		accepted += ring != MAP_FAILED && !munmap(ring, SMALL);
		break;
	case 2:
		poll(&(struct pollfd){ *fd, POLLIN }, 1, 1);
		break;
	case 3:
		request(*fd,
			_IOC(random() % 4, PITRACE_IOCTL_TYPE, 0x46 + random() % 8, random() % 300),
			entries);
		break;
	case 4 ... 7:
		accepted += !request(*fd, PITRACE_CREATE, &creation);
		break;
	case 8 ... 11:
		accepted += !request(*fd, PITRACE_ATTACH, &target);
		break;
	case 12 ... 14:
		accepted += !request(*fd, PITRACE_DETACH, &target);
		break;
	case 15 ... 18:
		accepted += !request(*fd, PITRACE_SET_FUNCTION, &function);
		break;
	default:
		accepted += !request(*fd, PITRACE_CONSUME, &progress);
		break;
	}
}

/* Two processes share the open files, so requests race too. */
static void random_requests(void)
{
	long seed = setting("SEED");
	int keeper = open_session(0);
	pid_t twin;

	for (int i = 0; i < CHILDREN; i++)
		children[i] = start_sleeper(NULL);
	for (int i = 0; i < FILES; i++)
		files[i] = open_device();
	twin = fork();
	srandom(2 * seed + !twin);
	for (int i = 0; i < RANDOM_REQUESTS / 2; i++)
		random_request(&files[random() % FILES]);
	if (!twin)
		_exit(0);
	REQUIRE(!wait_status(twin));
	for (int i = 0; i < CHILDREN; i++)
		end_process(children[i]);
	close(keeper);
	printf("%u accepted\n", accepted);
}

static void become(uid_t id)
{
	REQUIRE(!setresgid(id, id, id) && !setresuid(id, id, id) && !prctl(PR_SET_DUMPABLE, 1));
}

static void same_user(void)
{
	become(USER);
}

static void other_user(void)
{
	become(OTHER);
}

static void not_dumpable(void)
{
	become(USER);
	REQUIRE(!prctl(PR_SET_DUMPABLE, 0));
}

static void saved_root(void)
{
	REQUIRE(!setresgid(USER, USER, USER) && !setresuid(USER, USER, 0));
	REQUIRE(!prctl(PR_SET_DUMPABLE, 1));
}

static void with_capabilities(void)
{
	REQUIRE(!prctl(PR_SET_KEEPCAPS, 1));
	become(USER);
}

static void inviting(void)
{
	become(USER);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

/* Prints whether the driver, and then ptrace, let a tracer with this id attach. */
static void compare(const char *name, uid_t id, pid_t pid)
{
	pid_t tracer = fork();
	int fd;

	if (tracer) {
		REQUIRE(!wait_status(tracer));
		return;
	}
	if (id)
		become(id);
	pid = pid ?: start_sleeper(NULL);
	fd = open_session(0);
	printf("%s %d ", name, !attach(fd, pid));
	close(fd);
	printf("%d\n", !ptrace(PTRACE_SEIZE, pid, 0, 0));
	_exit(0);
}

static void compare_with_ptrace(void)
{
	static const struct {
		const char *name;
		uid_t tracer;
		void (*prepare)(void);
	} cases[] = {
		{ "same-user", USER, same_user },
		{ "other-user", USER, other_user },
		{ "root", USER, NULL },
		{ "not-dumpable", USER, not_dumpable },
		{ "saved-root", USER, saved_root },
		{ "with-capabilities", USER, with_capabilities },
		{ "inviting", USER, inviting },
		{ "by-root", 0, not_dumpable },
	};
	int keeper = open_session(0);

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		pid_t pid = start_sleeper(cases[i].prepare);

		compare(cases[i].name, cases[i].tracer, pid);
		end_process(pid);
	}
	compare("child", USER, 0);
	compare("kernel-thread", 0, 2);
	close(keeper);
}

/* A /proc that shows a permitted process under another's id grants nothing. */
static void misleading_proc(void)
{
	pid_t forbidden = start_sleeper(other_user), permitted = start_sleeper(inviting);
	char from[32], to[32];

	sprintf(from, "/proc/%d", permitted);
	sprintf(to, "/proc/%d", forbidden);
	REQUIRE(!unshare(CLONE_NEWNS) && !mount(from, to, NULL, MS_BIND, NULL));
	compare("mounted-over", USER, forbidden);
	compare("original", USER, permitted);
}

/* A session keeps what its creator may see, so a lesser holder must not add targets. */
static void dropped_privileges(void)
{
	int user_only = open_session(0), with_kernel = open_session(PITRACE_KERNEL);
	pid_t child;

	become(USER);
	child = start_sleeper(NULL);
	REQUIRE(attach(user_only, child) == EPERM && attach(with_kernel, child) == EPERM);
	REQUIRE(!attach(open_session(0), child));
	end_process(child);
	puts("refused");
}

/* As an ordinary user, who may not have more by way of a user namespace, even as its root. */
static void quota_in_namespace(void)
{
	REQUIRE(!create(open_device(), 0, PITRACE_USER_RING_BYTES / 2));
	REQUIRE(!unshare(CLONE_NEWUSER));
	REQUIRE(!create(open_device(), 0, PITRACE_USER_RING_BYTES / 2));
	REQUIRE(create(open_device(), 0, SMALL) == EDQUOT);
	REQUIRE(create(open_device(), PITRACE_KERNEL, SMALL) == EPERM);
	puts("refused");
}

static void show_counts(void)
{
	struct pitrace_info info;

	REQUIRE(!request(open_device(), PITRACE_INFO, &info));
	printf("%u sessions %u tasks\n", info.sessions, info.tasks);
}

MODES({ "bad", bad_arguments }, { "random", random_requests }, { "compare", compare_with_ptrace },
      { "proc", misleading_proc }, { "dropped", dropped_privileges },
      { "quota", quota_in_namespace }, { "counts", show_counts })
