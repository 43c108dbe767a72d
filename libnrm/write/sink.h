/* SPDX-License-Identifier: MIT */
/* Compresses chunks on worker threads and writes them in the order given. Thread-safe. */
#ifndef LIBNRM_WRITE_SINK_H
#define LIBNRM_WRITE_SINK_H

#include "libnrm/write/backlog.h"
#include "libnrm/write/bases.h"

struct nrm_sink;

struct nrm_job {
	struct nrm_chunk chunk;
	struct nrm_likeness likeness;
	enum nrm_role role;
};

struct nrm_error *nrm_sink_open(int fd, int level, const struct nrm_retention *retention,
				struct nrm_sink **ret);
/* Takes the sections' contents and leaves them empty. Waits while the workers are behind. */
void nrm_sink_submit(struct nrm_sink *sink, const struct nrm_job *what,
		     struct nrm_bytes sections[NRM_SECTION_COUNT]);
/* Keeps the first error, and frees any other. */
void nrm_sink_fail(struct nrm_sink *sink, struct nrm_error *error);
bool nrm_sink_failed(const struct nrm_sink *sink);
uint64_t nrm_sink_bytes(const struct nrm_sink *sink);
struct nrm_error *nrm_sink_snapshot(struct nrm_sink *sink, int fd);
struct nrm_error *nrm_sink_finish(struct nrm_sink *sink);

#endif
