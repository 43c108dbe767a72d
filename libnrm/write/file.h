/* SPDX-License-Identifier: MIT */
/* A trace file that is being written, and its index. */
#ifndef LIBNRM_WRITE_FILE_H
#define LIBNRM_WRITE_FILE_H

#include "libnrm/error.h"
#include "libnrm/format.h"

struct nrm_file {
	int fd;
	uint64_t size;
	struct nrm_bytes index;
};

struct nrm_error *nrm_file_start(struct nrm_file *file, int fd);
/* Starts `file` as a copy of another. */
struct nrm_error *nrm_file_start_copy(struct nrm_file *file, int fd, const struct nrm_file *other);
/* `packed` is from nrm_chunk_pack(). */
struct nrm_error *nrm_file_append(struct nrm_file *file, const struct nrm_bytes *packed);
/* Packs a chunk, and appends it. */
struct nrm_error *nrm_file_append_sections(struct nrm_file *file, struct nrm_chunk chunk,
					   const struct nrm_bytes sections[NRM_SECTION_COUNT]);
/* Writes the index and the end chunk. */
struct nrm_error *nrm_file_end(struct nrm_file *file);

#endif
