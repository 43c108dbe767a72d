// SPDX-License-Identifier: MIT
#include "swtrace/tracer/descriptor.h"

#include <fcntl.h>
#include <linux/major.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#include "swtrace/system/proc.h"

#define PATH_SIZE 48
#define OPEN_THREAD O_EXCL /* PIDFD_THREAD, since Linux 6.9 */
#define PTY_MASTER makedev(TTYAUX_MAJOR, 2)
#define NS_PER_SECOND 1000000000ULL
#define NS_PER_US 1000
#define NS_PER_VTIME 100000000ULL

static bool locate(pid_t tid, int fd, char path[PATH_SIZE], struct stat *ret)
{
	snprintf(path, PATH_SIZE, "/proc/%d/fd/%d", tid, fd);
	return stat(path, ret) == 0;
}

static bool is_endless(const struct stat *file)
{
	enum {
		ZERO = 5,
		FULL = 7,
		RANDOM,
		URANDOM
	};
	unsigned int device = minor(file->st_rdev);

	return S_ISCHR(file->st_mode) && major(file->st_rdev) == MEM_MAJOR &&
	       (device == ZERO || device == FULL || device == RANDOM || device == URANDOM);
}

bool descriptor_is_endless(pid_t tid, int fd)
{
	char path[PATH_SIZE];
	struct stat file;

	return locate(tid, fd, path, &file) && is_endless(&file);
}

/* A descriptor of ours for the same open file, or -1. */
static int borrow(pid_t tid, int fd)
{
	int task = (int)syscall(SYS_pidfd_open, tid, OPEN_THREAD), copy;
	struct proc_status status;

	if (task < 0 && proc_read_status(tid, &status))
		task = (int)syscall(SYS_pidfd_open, status.pid, 0);
	if (task < 0)
		return -1;
	copy = (int)syscall(SYS_pidfd_getfd, task, fd, 0);
	close(task);
	return copy;
}

static int socket_number(int socket, int option)
{
	int value = 0;

	getsockopt(socket, SOL_SOCKET, option, &value, &(socklen_t){ sizeof(value) });
	return value;
}

static uint64_t socket_timeout(int socket, int option)
{
	struct timeval time = { 0 };

	getsockopt(socket, SOL_SOCKET, option, &time, &(socklen_t){ sizeof(time) });
	return MIN(time.tv_sec, INT32_MAX) * NS_PER_SECOND + time.tv_usec * NS_PER_US;
}

static void inspect_socket(int socket, const char *path, struct descriptor *ret)
{
	char protocol[32] = "";

	(void)!getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
	ret->local = g_str_has_prefix(protocol, "UNIX");
	ret->kind = strstr(protocol, "TCP") || strstr(protocol, "STREAM") ? DESCRIPTOR_STREAM
									  : DESCRIPTOR_MESSAGES;
	if (socket < 0)
		return;
	/* SCTP's streams keep the bounds of messages. */
	if (socket_number(socket, SO_TYPE) == SOCK_STREAM && !strstr(protocol, "SCTP"))
		ret->kind = DESCRIPTOR_STREAM;
	ret->send_timeout = socket_timeout(socket, SO_SNDTIMEO);
	ret->receive_timeout = socket_timeout(socket, SO_RCVTIMEO);
	ret->least_read = socket_number(socket, SO_RCVLOWAT);
	ret->at_urgent_data = sockatmark(socket) == 1;
	if (ret->local)
		ioctl(socket, SIOCOUTQ, &ret->unsent);
}

static void inspect_device(int device, dev_t number, struct descriptor *ret)
{
	struct termios modes;
	bool has_modes = tcgetattr(device, &modes) == 0;

	if (has_modes || major(number) == TTY_MAJOR || major(number) == TTYAUX_MAJOR ||
	    major(number) == UNIX98_PTY_SLAVE_MAJOR)
		ret->kind = DESCRIPTOR_TERMINAL;
	/* A master answers with the modes of its other end. */
	if (!has_modes || modes.c_lflag & ICANON || number == PTY_MASTER)
		return;
	ret->least_read = modes.c_cc[VMIN];
	ret->receive_timeout = modes.c_cc[VTIME] * NS_PER_VTIME;
}

static void read_position_and_flags(pid_t tid, int fd, struct descriptor *ret)
{
	char name[PATH_SIZE], text[128];
	const char *flags;

	snprintf(name, sizeof(name), "fdinfo/%d", fd);
	flags = proc_read(tid, tid, name, text, sizeof(text)) ? strstr(text, "flags:") : NULL;
	if (!flags)
		return;
	ret->position = proc_number(text, "pos");
	ret->blocks = !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

void descriptor_read(pid_t tid, int fd, struct descriptor *ret)
{
	char path[PATH_SIZE];
	struct stat file;
	int copy;

	*ret = (struct descriptor){ 0 };
	if (!locate(tid, fd, path, &file))
		return;
	read_position_and_flags(tid, fd, ret);
	if (S_ISREG(file.st_mode) || S_ISBLK(file.st_mode) || is_endless(&file)) {
		ret->kind = is_endless(&file) ? DESCRIPTOR_ENDLESS : DESCRIPTOR_FILE;
		ret->size = S_ISREG(file.st_mode) ? file.st_size : INT64_MAX;
		ret->blocks = true;
		return;
	}
	copy = borrow(tid, fd);
	ret->inspected = copy >= 0;
	if (S_ISSOCK(file.st_mode)) {
		inspect_socket(copy, path, ret);
	} else if (S_ISCHR(file.st_mode)) {
		inspect_device(copy, file.st_rdev, ret);
	} else if (S_ISFIFO(file.st_mode)) {
		ret->kind = DESCRIPTOR_PIPE;
		ioctl(copy, FIONREAD, &ret->unread);
	}
	if (copy >= 0)
		close(copy);
}

int descriptor_take_error(pid_t tid, int fd)
{
	int socket = borrow(tid, fd), code;

	if (socket < 0)
		return 0;
	code = socket_number(socket, SO_ERROR);
	close(socket);
	return code;
}
