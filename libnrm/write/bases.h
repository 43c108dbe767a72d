/* SPDX-License-Identifier: MIT */
/*
 * A program that runs again does much the same, so its chunks are compressed against those of an
 * earlier run, their bases. Thread-safe.
 */
#ifndef LIBNRM_WRITE_BASES_H
#define LIBNRM_WRITE_BASES_H

#include <pthread.h>

#include "libnrm/intern.h"
#include "libnrm/write/file.h"

/* Chunks of equal likeness are expected to be much the same. */
struct nrm_likeness {
	uint64_t program; /* 0 for a chunk that is to stand alone. */
	uint64_t place; /* In a run of that program, from 0. */
};

struct nrm_bases {
	pthread_mutex_t lock;
	struct nrm_intern by_likeness;
	struct nrm_bytes candidates;
	struct nrm_intern copied; /* From a base's offset to the number of its copy. */
	uint32_t copies;
};

/* One worker's chunk on its way to the file, and its buffers. */
struct nrm_packer {
	ZSTD_CCtx *zstd;
	struct nrm_bytes packed;
	size_t plain_bytes;
	struct nrm_chunk base; /* Its offset is 0 when the chunk stands alone. */
	struct nrm_bytes base_packed;
	ZSTD_DCtx *base_zstd;
	struct nrm_bytes base_sections[NRM_SECTION_COUNT];
	struct nrm_bytes spare;
};

/* Packs an events chunk, against a base in `fd` if that pays. False: no memory. */
bool nrm_bases_pack(struct nrm_bases *bases, struct nrm_packer *packer, int fd,
		    struct nrm_likeness likeness, struct nrm_chunk *chunk,
		    struct nrm_bytes sections[NRM_SECTION_COUNT]);
/* Appends what was packed, after a copy of its base if that is the first use. */
struct nrm_error *nrm_bases_append(struct nrm_bases *bases, struct nrm_packer *packer,
				   struct nrm_file *file, struct nrm_likeness likeness,
				   struct nrm_chunk chunk);
void nrm_bases_free(struct nrm_bases *bases);
void nrm_packer_free(struct nrm_packer *packer);

#endif
