/* SPDX-License-Identifier: MIT */
/*
 * How libperfutil and swtrace talk to a collector: one request and one reply on a SOCK_SEQPACKET
 * connection. Programs link libperfutil statically, so numbers and layouts here never change.
 * Integers are little-endian. Not a public interface.
 */
#ifndef PITRACE_COLLECTOR_H
#define PITRACE_COLLECTOR_H

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define COLLECTOR_MAGIC 0x31544950 /* "PIT1" */
#define COLLECTOR_DIRECTORY_VARIABLE "PITRACE_DIR"
#define COLLECTOR_SOCKET "collector"
#define COLLECTOR_MAX_PIDS 1024
#define COLLECTOR_NOTICE_PREFIX "notice: " /* Of lines in the reply to COLLECTOR_INFO. */
#define COLLECTOR_MAX_TEXT 4096

enum collector_operation {
	COLLECTOR_INFO = 1, /* reply: a description, and enum collector_state_flag */
	COLLECTOR_SELECT = 2, /* pids, or none for the caller; flags: _ON, _BRACKET */
	COLLECTOR_SELECT_RANGE = 3, /* value: the first pid; extra: the last; flags as above */
	COLLECTOR_SELECT_ALL = 4,
	COLLECTOR_DESELECT = 5,
	COLLECTOR_ON = 6,
	COLLECTOR_OFF = 7, /* flags: _BRACKET, _SAVE */
	COLLECTOR_MARK = 8, /* text: the label; extra: the thread, or 0 */
	COLLECTOR_INIT = 9, /* value: bytes; extra: enum collector_buffer; text: a file, or empty */
	COLLECTOR_GET = 10, /* text: a path, as the caller would open it */
	COLLECTOR_DISCARD = 11,
	COLLECTOR_FREE = 12,
	COLLECTOR_ENABLE = 13, /* value: a bit for each major code, or 0 for all */
	COLLECTOR_DISABLE = 14,
	COLLECTOR_MAJORS = 15, /* reply: the enabled codes, as a list and as bits */
	COLLECTOR_INSTALL = 16, /* value: ITRACE_ flags */
	COLLECTOR_REMOVE = 17,
	COLLECTOR_SET_TICKS = 18, /* value: trace one timer tick in this many */
	COLLECTOR_SET_RATE = 19, /* value: samples a second */
	COLLECTOR_SET_EVENT = 20, /* text: its name; value: events a sample, or 0 */
	COLLECTOR_FINISH = 21, /* reply: the summary, and its state. The collector exits. */
};

enum collector_request_flag {
	COLLECTOR_FLAG_ON = 1 << 0, /* Trace these processes at once. */
	/* Part of an ITrace_On...() and ITrace_Off() pair, which leaves other programs' pairs be.
	 */
	COLLECTOR_FLAG_BRACKET = 1 << 1,
	COLLECTOR_FLAG_SAVE = 1 << 2, /* Bring the collector's output file up to date. */
};

enum collector_buffer {
	COLLECTOR_BUFFER_CONTINUOUS = 0,
	COLLECTOR_BUFFER_STOP = 1,
	COLLECTOR_BUFFER_WRAP = 2,
};

enum collector_state_flag {
	COLLECTOR_STATE_ON = 1 << 0,
	COLLECTOR_STATE_HAS_OUTPUT = 1 << 1,
	COLLECTOR_STATE_EMPTY = 1 << 2,
};

struct collector_request {
	uint32_t magic;
	uint32_t operation;
	uint32_t flags;
	uint32_t pid_count;
	uint64_t value;
	uint64_t extra;
	/* Then pid_count uint32_t, then text without a terminator. */
};

struct collector_reply {
	uint32_t magic;
	int32_t code; /* PU_ */
	uint64_t value;
	/* Then text: the answer, or the cause and the remedy. */
};

/* snprintf() would put some thousand instructions into every traced region. Returns the end. */
static inline char *collector_put_number(char *to, unsigned int number)
{
	char *end = to + 1;

	for (unsigned int rest = number / 10; rest; rest /= 10)
		end++;
	*end = '\0';
	for (char *digit = end; digit != to; number /= 10)
		*--digit = (char)('0' + number % 10);
	return end;
}

/* The directory of this user's collector, or of the one that started this program. */
static inline const char *collector_directory(char fallback[static 32])
{
	const char *chosen = secure_getenv(COLLECTOR_DIRECTORY_VARIABLE);

	if (chosen && *chosen)
		return chosen;
	collector_put_number(stpcpy(fallback, "/tmp/pitrace-"), geteuid());
	return fallback;
}

/* Goes through a descriptor, since a directory's path may not fit into a socket address. */
static inline struct sockaddr_un collector_address(int directory_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char *end = collector_put_number(stpcpy(address.sun_path, "/proc/thread-self/fd/"),
					 directory_fd);

	memcpy(end, "/" COLLECTOR_SOCKET, sizeof("/" COLLECTOR_SOCKET));
	return address;
}

static inline int collector_dial(int fd, int directory_fd, pid_t *collector)
{
	struct sockaddr_un address = collector_address(directory_fd);
	socklen_t size = sizeof(struct ucred);
	struct stat folder;
	struct ucred peer;

	/* A socket that a stranger put there could keep us waiting for ever. */
	if (fstat(directory_fd, &folder) || (folder.st_uid != geteuid() && folder.st_uid != 0) ||
	    (folder.st_mode & S_IWOTH))
		return -EACCES;
	if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return -errno;
	/* A stranger's socket must not gain the right to trace us. Root has it already. */
	if (peer.uid != geteuid() && peer.uid != 0)
		return -EACCES;
	*collector = peer.pid;
	return 0;
}

/* Returns a connection or -errno. */
static inline int collector_connect(const char *directory, pid_t *collector)
{
	int directory_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int fd, result;

	if (directory_fd < 0)
		return -errno;
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	result = fd < 0 ? -errno : collector_dial(fd, directory_fd, collector);
	close(directory_fd);
	if (result && fd >= 0)
		close(fd);
	return result ? result : fd;
}

#endif
