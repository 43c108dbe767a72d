// SPDX-License-Identifier: MIT
#include "swtrace/collector/message.h"

static struct nrm_error *malformed(const char *why)
{
	return nrm_error_coded(EINVAL, "the request %s; use swtrace or libperfutil to send one",
			       why);
}

struct nrm_error *message_parse(const void *bytes, size_t size, struct message *ret)
{
	const char *rest = bytes;
	size_t pid_bytes;

	if (size < sizeof(ret->header))
		return malformed("is cut short");
	memcpy(&ret->header, rest, sizeof(ret->header));
	rest += sizeof(ret->header);
	size -= sizeof(ret->header);
	if (ret->header.magic != COLLECTOR_MAGIC)
		return malformed("is not in the collector's protocol");
	pid_bytes = ret->header.pid_count * sizeof(pid_t);
	if (ret->header.pid_count > COLLECTOR_MAX_PIDS || pid_bytes > size)
		return malformed("has a wrong number of pids");
	memcpy(ret->pids, rest, pid_bytes);
	rest += pid_bytes;
	size -= pid_bytes;
	for (uint32_t i = 0; i < ret->header.pid_count; i++)
		if (ret->pids[i] <= 0)
			return malformed("has a pid that is not positive");
	if (size >= sizeof(ret->text) || memchr(rest, '\0', size))
		return malformed("has a text that is too long or holds a zero byte");
	memcpy(ret->text, rest, size);
	ret->text[size] = '\0';
	return NULL;
}
