/* SPDX-License-Identifier: MIT */
/* The flight recorder: each task's newest events chunks, and a summary of what came before them. */
#ifndef LIBNRM_WRITE_BACKLOG_H
#define LIBNRM_WRITE_BACKLOG_H

#include "libnrm/write/file.h"
#include "libnrm/writer.h"

enum nrm_role {
	NRM_ROLE_PLAIN,
	NRM_ROLE_SUMMARY, /* Follows each plain chunk, and stands for it and all earlier ones. */
	NRM_ROLE_NEW_START, /* A summary that replaces them at once. */
	NRM_ROLE_TASK_END, /* Holds nothing. */
};

struct nrm_backlog {
	struct nrm_retention retention;
	struct nrm_bytes tasks; /* By id. */
	uint64_t bytes;
	/* A task id for each chunk that may be dropped to save memory, the oldest first. */
	struct nrm_bytes spare;
	size_t first_spare;
	uint64_t spare_bytes;
};

static inline bool nrm_retains(const struct nrm_retention *retention)
{
	return retention->last_bytes || retention->last_instructions;
}

struct nrm_error *nrm_backlog_add(struct nrm_backlog *backlog, const struct nrm_chunk *chunk,
				  enum nrm_role role, const struct nrm_bytes *packed);
struct nrm_error *nrm_backlog_write(const struct nrm_backlog *backlog, struct nrm_file *file);
void nrm_backlog_free(struct nrm_backlog *backlog);

#endif
