/* SPDX-License-Identifier: MIT */
/* What decides how a transfer on another process's file descriptor ends. */
#ifndef SWTRACE_TRACER_DESCRIPTOR_H
#define SWTRACE_TRACER_DESCRIPTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum descriptor_kind {
	DESCRIPTOR_OTHER,
	DESCRIPTOR_FILE,
	DESCRIPTOR_ENDLESS, /* /dev/zero, /dev/urandom and their like */
	DESCRIPTOR_PIPE,
	DESCRIPTOR_TERMINAL,
	DESCRIPTOR_STREAM, /* A socket that carries bytes. */
	DESCRIPTOR_MESSAGES, /* Any other socket. */
};

struct descriptor {
	enum descriptor_kind kind;
	bool blocks;
	bool local; /* A Unix socket. */
	uint64_t size; /* Of a file. */
	uint64_t position;
	/* The rest is 0 unless `inspected`, which a container's rules may prevent. */
	bool inspected;
	bool at_urgent_data;
	uint64_t send_timeout; /* In nanoseconds; 0 for none. */
	uint64_t receive_timeout;
	int least_read; /* The bytes that a read waits for. */
	int unread; /* In a pipe. */
	int unsent; /* In a Unix socket, with the kernel's overhead. */
};

/* Cheaper than descriptor_read(). */
bool descriptor_is_endless(pid_t tid, int fd);
void descriptor_read(pid_t tid, int fd, struct descriptor *ret);
/* Takes a socket's pending error away, and returns it. */
int descriptor_take_error(pid_t tid, int fd);

#endif
