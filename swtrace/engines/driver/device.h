/* SPDX-License-Identifier: MIT */
/* A session of /dev/pitrace, and the reading of its ring. */
#ifndef SWTRACE_ENGINES_DRIVER_DEVICE_H
#define SWTRACE_ENGINES_DRIVER_DEVICE_H

#include <glib.h>
#include <pitrace_abi.h>

#include "swtrace/recording/recording.h"

struct device {
	int fd;
	const uint8_t *ring;
	uint32_t ring_bytes;
	struct pitrace_consume progress;
};

typedef void device_record_fn(void *context, const union pitrace_header *record);

NRM_MUST_CHECK struct nrm_error *device_probe(const struct trace_options *options);
NRM_MUST_CHECK struct nrm_error *device_open(const struct trace_options *options,
					     struct device *ret);
void device_close(struct device *device);

NRM_MUST_CHECK struct nrm_error *device_attach(struct device *device, pid_t pid, bool at_exec);
NRM_MUST_CHECK struct nrm_error *device_detach(struct device *device, pid_t pid);
/* `entries` holds sorted uint64_t. *stepped_ret: the thread is stepped between calls too. */
NRM_MUST_CHECK struct nrm_error *device_set_function(struct device *device, uint32_t task,
						     const GArray *entries, bool *stepped_ret);
/* See struct pitrace_stack. The thread may have gone. */
void device_set_stack(struct device *device, uint32_t task, uint64_t pointer, uint64_t end);

/*
 * Hands over the records that have been started by now, each checked for its size. With `all` false
 * it may leave some, so as to return promptly.
 */
NRM_MUST_CHECK struct nrm_error *device_read(struct device *device, bool all,
					     device_record_fn *take, void *context);

#endif
