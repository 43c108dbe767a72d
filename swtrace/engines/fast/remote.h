/* SPDX-License-Identifier: MIT */
/* Memory that the collector shares with a process, one of whose stopped threads makes the calls. */
#ifndef SWTRACE_ENGINES_FAST_REMOTE_H
#define SWTRACE_ENGINES_FAST_REMOTE_H

#include "swtrace/tracer/thread.h"

#define REMOTE_NAME "pitrace"

struct remote {
	uint8_t *local;
	uint64_t address; /* In the process. */
	uint64_t size;
};

enum remote_use {
	REMOTE_CODE, /* No process can write it, so forked children may inherit it. */
	REMOTE_DATA,
};

/* Gives the next address to try, or 0 when there is none. */
typedef uint64_t remote_place_fn(void *context);

/* Returns 0 or -errno: -EEXIST when every place is taken. ret->size is the caller's to set. */
int remote_map(struct thread *thread, enum remote_use use, remote_place_fn *next_place,
	       void *context, struct remote *ret);
/* Only in the process. Without a thread the addresses just stop counting as ours. */
void remote_unmap(const struct space *space, struct thread *thread, uint64_t address,
		  uint64_t size);

#endif
