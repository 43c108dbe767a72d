/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

bool proc_read(pid_t pid, pid_t tid, const char *file, char *text, size_t size)
{
	char path[80];
	ssize_t length;
	int fd, code;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, file);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	length = read(fd, text, size - 1);
	code = errno;
	close(fd);
	errno = code;
	text[MAX(length, 0)] = 0;
	return length >= 0;
}

char proc_state(pid_t pid, pid_t tid, char name[PROC_NAME_SIZE])
{
	char text[128], *start, *end;

	if (!proc_read(pid, tid, "stat", text, sizeof(text)))
		return 0;
	start = strchr(text, '(');
	end = strrchr(text, ')');
	if (!start || !end || !end[1])
		return 0;
	*end = 0;
	if (name)
		g_strlcpy(name, start + 1, PROC_NAME_SIZE);
	return end[2];
}

size_t proc_memory(pid_t tid, uint64_t address, void *buffer, size_t size)
{
	ssize_t got = process_vm_readv(tid, &(struct iovec){ buffer, size }, 1,
				       &(struct iovec){ GSIZE_TO_POINTER(address), size }, 1, 0);

	return MAX(got, 0);
}
