/* SPDX-License-Identifier: MIT */
/* Follows the threads and processes that the driver's records speak of, and fills their tracks. */
#ifndef SWTRACE_ENGINES_DRIVER_THREADS_H
#define SWTRACE_ENGINES_DRIVER_THREADS_H

#include "swtrace/engines/driver/device.h"

struct threads;

/* Both arguments outlive the result. */
struct threads *threads_new(struct recording *recording, struct device *device);
void threads_free(struct threads *threads);

device_record_fn threads_take; /* The context is a struct threads. */
/* Hands over the first error that taking records met, or NULL. */
NRM_MUST_CHECK struct nrm_error *threads_failure(struct threads *threads);
/* Ends the tracks of a process, or of all for 0, whose last records will not be read. */
void threads_abandon(struct threads *threads, pid_t pid);
unsigned int threads_process_count(const struct threads *threads);
/* Whether --function was looked for in some process, and found in none. */
bool threads_miss_function(const struct threads *threads);

#endif
