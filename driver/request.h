/* SPDX-License-Identifier: GPL-2.0-only */
/* What both devices do with an open file: keep its session, and copy ioctl arguments in and out. */
#ifndef PITRACE_REQUEST_H
#define PITRACE_REQUEST_H

#include <linux/fs.h>

#include "pitrace_sample_abi.h"

union pi_request {
	struct pitrace_info info;
	struct pitrace_create create;
	struct pitrace_target target;
	struct pitrace_consume consume;
	struct pitrace_function function;
	struct pitrace_stack stack;
	struct pitrace_sample_create sample_create;
	struct pitrace_sample_consume sample_consume;
};

/* Returns a negative errno value for a failure, after which nothing is copied out. */
typedef int pi_dispatch_fn(struct file *file, unsigned int command, union pi_request *request);

long pi_request_serve(struct file *file, unsigned int command, unsigned long argument,
		      pi_dispatch_fn *dispatch);
/* A file starts without a session. */
int pi_request_open(struct inode *inode, struct file *file);

#endif
