/* SPDX-License-Identifier: MIT */
#ifndef LIBPERFUTIL_REQUEST_H
#define LIBPERFUTIL_REQUEST_H

#include <perfutil.h>
#include <pitrace_collector.h>

struct perfutil_request {
	enum collector_operation operation;
	uint32_t flags;
	uint64_t value;
	uint64_t extra;
	const uint32_t *pids;
	uint32_t pid_count; /* At most ITRACE_MAX_PIDS. */
	const char *text;
	uint64_t *answer; /* Optional: receives the reply's value. */
};

/* Returns a PU_ code, and keeps errno. */
int perfutil_ask(const struct perfutil_request *request);

#define PERFUTIL_ASK(...) perfutil_ask(&(struct perfutil_request){ __VA_ARGS__ })

#endif
