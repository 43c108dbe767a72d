// SPDX-License-Identifier: MIT
#include "libperfutil/request.h"

#include <endian.h>
#include <string.h>
#include <sys/prctl.h>

static int code_of_errno(int number)
{
	switch (number) {
	case EACCES:
	case EPERM:
		return PU_ERROR_ACCESS_DENIED;
	case ENOENT:
	case ENOTDIR:
	case ECONNREFUSED:
	case ECONNRESET:
	case EPIPE:
		return PU_ERROR_DRIVER_NOT_LOADED;
	case ENOMEM:
	case ENOBUFS:
		return PU_ERROR_NOT_ENOUGH_MEMORY;
	default:
		return PU_FAILURE;
	}
}

static int send_request(int fd, const struct perfutil_request *request)
{
	struct collector_request header = {
		.magic = htole32(COLLECTOR_MAGIC),
		.operation = htole32(request->operation),
		.flags = htole32(request->flags),
		.pid_count = htole32(request->pid_count),
		.value = htole64(request->value),
		.extra = htole64(request->extra),
	};
	uint32_t pids[ITRACE_MAX_PIDS];
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ pids, request->pid_count * sizeof(pids[0]) },
		{ (char *)request->text, request->text ? strlen(request->text) : 0 },
	};
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 3 };

	for (uint32_t i = 0; i < request->pid_count; i++)
		pids[i] = htole32(request->pids[i]);
	return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)) < 0 ? code_of_errno(errno)
									   : PU_SUCCESS;
}

static int receive_reply(int fd, uint64_t *answer)
{
	struct collector_reply reply;
	ssize_t size = TEMP_FAILURE_RETRY(recv(fd, &reply, sizeof(reply), 0));

	if (size <= 0)
		return code_of_errno(size ? errno : ECONNRESET);
	if (size != sizeof(reply) || le32toh(reply.magic) != COLLECTOR_MAGIC)
		return PU_FAILURE;
	if (answer)
		*answer = le64toh(reply.value);
	return (int32_t)le32toh(reply.code);
}

static int may_select_caller(const struct perfutil_request *request)
{
	if (request->operation == COLLECTOR_SELECT_RANGE)
		return request->value <= (uint64_t)getpid() && (uint64_t)getpid() <= request->extra;
	if (request->operation != COLLECTOR_SELECT)
		return 0;
	for (uint32_t i = 0; i < request->pid_count; i++)
		if (request->pids[i] == (uint32_t)getpid())
			return 1;
	return !request->pid_count;
}

static int ask(const struct perfutil_request *request)
{
	char fallback[32];
	pid_t collector = 0;
	int code, fd;

	if (request->text && strlen(request->text) >= COLLECTOR_MAX_TEXT)
		return PU_ERROR_INVALID_PARAMETER;
	fd = collector_connect(collector_directory(fallback), &collector);
	if (fd < 0)
		return code_of_errno(-fd);
	/* Fails with EINVAL where there is no Yama, and then nothing is needed. */
	if (may_select_caller(request))
		prctl(PR_SET_PTRACER, (unsigned long)collector, 0, 0, 0);
	code = send_request(fd, request);
	if (code == PU_SUCCESS)
		code = receive_reply(fd, request->answer);
	close(fd);
	return code;
}

int perfutil_ask(const struct perfutil_request *request)
{
	int saved = errno;
	int code = ask(request);

	errno = saved;
	return code;
}
