/* SPDX-License-Identifier: MIT */
/* Run by an ordinary user in a guest: the sampling device refuses what is malformed or not theirs.
 */
#include <errno.h>
#include <fcntl.h>
#include <pitrace_sample_abi.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define RING PITRACE_MIN_RING_BYTES
#define PERIOD 1000000

static int failures;

static void expect(const char *what, long result, int code)
{
	if ((result < 0 ? errno : 0) == code)
		return;
	printf("%s: errno %d, not %d\n", what, result < 0 ? errno : 0, code);
	failures++;
}

static int create(int fd, unsigned int flags, unsigned int ring, unsigned int stack, long period)
{
	return ioctl(
		fd, PITRACE_SAMPLE_CREATE,
		&(struct pitrace_sample_create){ PITRACE_ABI_VERSION, flags, ring, stack, period });
}

static int attach(int fd, pid_t pid)
{
	return ioctl(fd, PITRACE_ATTACH, &(struct pitrace_target){ pid, 0 });
}

static void crowd(void)
{
	pid_t child = fork();

	if (!child)
		_exit(pause());
	for (int i = 0; i <= PITRACE_SAMPLE_SESSIONS_PER_THREAD; i++) {
		int fd = open(PITRACE_SAMPLE_DEVICE, O_RDWR);

		expect("a further session", create(fd, 0, RING, 4096, PERIOD), 0);
		expect("sessions on one thread", attach(fd, child),
		       i < PITRACE_SAMPLE_SESSIONS_PER_THREAD ? 0 : EBUSY);
	}
	kill(child, SIGKILL);
}

int main(void)
{
	int fd = open(PITRACE_SAMPLE_DEVICE, O_RDWR);

	expect("attach without a session", attach(fd, getppid()), ENXIO);
	expect("unknown flag", create(fd, 1U << 9, RING, 4096, PERIOD), EINVAL);
	expect("odd ring", create(fd, 0, RING + 8, 4096, PERIOD), EINVAL);
	expect("stack as large as the ring", create(fd, 0, RING, RING, PERIOD), EINVAL);
	expect("no period", create(fd, 0, RING, 4096, 0), EINVAL);
	expect("root's rate", create(fd, 0, RING, 4096, PITRACE_SAMPLE_MIN_PERIOD), EPERM);
	expect("kernel stacks", create(fd, PITRACE_SAMPLE_WITH_KERNEL, RING, 4096, PERIOD), EPERM);
	expect("ring past the quota", create(fd, 0, PITRACE_MAX_RING_BYTES, 4096, PERIOD), EDQUOT);
	expect("a session", create(fd, 0, RING, 4096, PERIOD), 0);
	expect("a second session", create(fd, 0, RING, 4096, PERIOD), EEXIST);
	expect("writable ring", (long)mmap(NULL, RING, PROT_WRITE, MAP_SHARED, fd, 0), EACCES);
	expect("whole system", attach(fd, 0), EPERM);
	expect("root's process", attach(fd, 1), EPERM);
	expect("reading past the head",
	       ioctl(fd, PITRACE_SAMPLE_CONSUME, &(struct pitrace_sample_consume){ .position = 8 }),
	       EINVAL);
	crowd();
	return failures;
}
