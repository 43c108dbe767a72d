/* SPDX-License-Identifier: MIT */
/* An open trace file: where its chunks are, and what is wrong with it. */
#ifndef LIBNRM_READ_SOURCE_H
#define LIBNRM_READ_SOURCE_H

#include "libnrm/error.h"
#include "libnrm/format.h"

/* The fault that is earliest in the file. */
struct nrm_damage {
	uint64_t offset;
	char text[160]; /* Empty while the file is whole. */
};

struct nrm_source {
	int fd;
	char *path;
	uint64_t size;
	struct nrm_bytes chunks; /* struct nrm_chunk, in file order */
	struct nrm_bytes bases; /* The same of the bases, by their numbers. */
	struct nrm_damage damage;
};

/* Buffers for reading chunks, one set for each thread. */
struct nrm_unpacker {
	unsigned int unwanted; /* A bit for each section to leave empty. */
	ZSTD_DCtx *zstd;
	struct nrm_bytes stored;
	struct nrm_bytes sections[NRM_SECTION_COUNT];
	uint32_t base; /* The number of the whole base that base_sections holds, or 0. */
	unsigned int base_unwanted;
	struct nrm_bytes base_sections[NRM_SECTION_COUNT];
	struct nrm_bytes spare;
};

enum nrm_chunk_state {
	NRM_CHUNK_WHOLE,
	NRM_CHUNK_MENDED, /* Its header is damaged, but the index has a copy. */
	NRM_CHUNK_DAMAGED,
	NRM_CHUNK_NO_MEMORY,
};

static inline bool nrm_chunk_is_usable(enum nrm_chunk_state state)
{
	return state == NRM_CHUNK_WHOLE || state == NRM_CHUNK_MENDED;
}

/* Call nrm_source_close() after a failure too. */
struct nrm_error *nrm_source_open(struct nrm_source *source, const char *path);
void nrm_source_close(struct nrm_source *source);

void nrm_damage_note(struct nrm_damage *damage, uint64_t offset, const char *fault);
/* Notes what is wrong with a chunk, and returns whether its contents can be used. */
bool nrm_damage_judge(struct nrm_damage *damage, const struct nrm_chunk *chunk,
		      enum nrm_chunk_state state);

/* Fills unpacker->sections. Threads may call it at the same time. */
enum nrm_chunk_state nrm_source_unpack(const struct nrm_source *source,
				       const struct nrm_chunk *chunk,
				       struct nrm_unpacker *unpacker);
void nrm_unpacker_free(struct nrm_unpacker *unpacker);

#endif
