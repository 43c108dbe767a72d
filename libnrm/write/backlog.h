/* SPDX-License-Identifier: MIT */
/* The flight recorder: the newest events chunks, and how much each task lost before them. */
#ifndef LIBNRM_WRITE_BACKLOG_H
#define LIBNRM_WRITE_BACKLOG_H

#include "libnrm/write/file.h"
#include "libnrm/writer.h"

struct nrm_backlog {
	struct nrm_retention retention;
	struct nrm_kept_chunk *oldest;
	struct nrm_kept_chunk *newest;
	uint64_t bytes;
	uint64_t instructions;
	struct nrm_bytes losses; /* By task id. */
};

struct nrm_error *nrm_backlog_add(struct nrm_backlog *backlog, const struct nrm_chunk *chunk,
				  const struct nrm_bytes *packed);
struct nrm_error *nrm_backlog_write(const struct nrm_backlog *backlog, struct nrm_file *file);
void nrm_backlog_free(struct nrm_backlog *backlog);

#endif
