// SPDX-License-Identifier: MIT
#include "libnrm/write/bases.h"

#include <unistd.h>

#include "libnrm/distant.h"
#include "libnrm/threads.h"

#define LEAST_BYTES 2048 /* A smaller chunk has little to gain. */
/* What a chunk takes with its base, as a share of what it would take alone. */
#define POOR_SHARE 0.7
#define GOOD_SHARE 0.25
#define FIRST_REVIEW 4
#define MOST_FAILURES 8
/* Two runs on different input are unlike at every place, and each try costs a second packing. */
#define ALL_PLACES UINT64_MAX
#define FREE_FAILURES_OF_PROGRAM 2

/* The latest chunk of a likeness that stands alone. That of ALL_PLACES only counts failures. */
struct candidate {
	struct nrm_chunk chunk;
	size_t plain_bytes;
	uint32_t failures; /* In a row. Each doubles the pause. */
	uint32_t pause; /* Chunks to pass before the next try. */
	uint32_t fair_uses, reviews; /* A base that is only fair is replaced ever more rarely. */
};

/* NULL when memory has run out. */
static struct candidate *candidate_for(struct nrm_bases *bases, struct nrm_likeness likeness)
{
	uint32_t *number = nrm_intern(&bases->by_likeness, &likeness, sizeof(likeness));

	if (number && !*number) {
		nrm_bytes_append(&bases->candidates, &(struct candidate){ 0 },
				 sizeof(struct candidate));
		if (!bases->candidates.failed)
			*number = NRM_ITEM_COUNT(bases->candidates, struct candidate);
	}
	return number && *number ? &NRM_ITEMS(bases->candidates, struct candidate)[*number - 1]
				 : NULL;
}

static struct candidate *whole_program(struct nrm_bases *bases, struct nrm_likeness likeness)
{
	return candidate_for(bases, (struct nrm_likeness){ likeness.program, ALL_PLACES });
}

static bool is_due(struct candidate *candidate)
{
	if (!candidate || !candidate->pause)
		return candidate != NULL;
	candidate->pause--;
	return false;
}

static bool choose(struct nrm_bases *bases, struct nrm_likeness likeness, struct candidate *ret)
{
	NRM_LOCKED(&bases->lock);
	struct candidate *candidate = candidate_for(bases, likeness);

	if (!candidate || !candidate->chunk.offset || !is_due(candidate))
		return false;
	*ret = *candidate;
	return !likeness.place || is_due(whole_program(bases, likeness));
}

static void count_try(struct candidate *candidate, bool failed, uint32_t free_failures)
{
	if (!candidate)
		return;
	if (!failed) {
		candidate->failures = 0;
		return;
	}
	candidate->pause = ((1U << candidate->failures) - 1) >> free_failures;
	candidate->failures += candidate->failures < MOST_FAILURES;
}

static void judge(struct nrm_bases *bases, struct nrm_likeness likeness, double share)
{
	NRM_LOCKED(&bases->lock);

	count_try(whole_program(bases, likeness), share > POOR_SHARE, FREE_FAILURES_OF_PROGRAM);
	struct candidate *candidate = candidate_for(bases, likeness);

	count_try(candidate, share > POOR_SHARE, 0);
	if (candidate && share > GOOD_SHARE && share <= POOR_SHARE &&
	    ++candidate->fair_uses >> 2 * candidate->reviews >= FIRST_REVIEW) {
		candidate->reviews++;
		candidate->pause = 1;
	}
}

/* Fails, among other things, when the trace goes to a pipe. */
static bool load_base(struct nrm_packer *packer, int fd, const struct nrm_chunk *base)
{
	size_t size = NRM_CHUNK_HEADER_BYTES + base->payload_bytes;

	packer->base_packed.size = 0;
	uint8_t *packed = nrm_bytes_reserve(&packer->base_packed, size);

	if (!packer->base_zstd)
		packer->base_zstd = ZSTD_createDCtx();
	if (!packed || !packer->base_zstd ||
	    pread(fd, packed, size, (off_t)base->offset) != (ssize_t)size)
		return false;
	packer->base_packed.size = size;
	return nrm_chunk_unpack(packer->base_zstd, base, packed + NRM_CHUNK_HEADER_BYTES,
				NRM_ALL_SECTIONS, NULL, packer->base_sections) &&
	       nrm_distant_fold(packer->base_sections, &packer->spare);
}

bool nrm_bases_pack(struct nrm_bases *bases, struct nrm_packer *packer, int fd,
		    struct nrm_likeness likeness, struct nrm_chunk *chunk,
		    struct nrm_bytes sections[NRM_SECTION_COUNT])
{
	struct candidate base;

	packer->base.offset = packer->plain_bytes = 0;
	for (unsigned int i = 0; i < NRM_SECTION_COUNT; i++)
		packer->plain_bytes += sections[i].size;
	if (packer->plain_bytes >= LEAST_BYTES && choose(bases, likeness, &base) &&
	    load_base(packer, fd, &base.chunk)) {
		if (!nrm_distant_fold(sections, &packer->spare) ||
		    !nrm_chunk_pack(packer->zstd, NRM_PACK_FAST, chunk, packer->base_sections,
				    sections, &packer->packed))
			return false;
		double share = (double)chunk->payload_bytes / (double)packer->plain_bytes *
			       (double)base.plain_bytes / base.chunk.payload_bytes;

		judge(bases, likeness, share);
		if (share <= POOR_SHARE) {
			packer->base = base.chunk;
			return true;
		}
		if (!nrm_distant_unfold(sections, &packer->spare))
			return false;
	}
	nrm_sizes_pair(sections);
	return nrm_chunk_pack(packer->zstd, NRM_PACK_FAST, chunk, NULL, sections, &packer->packed);
}

static void offer(struct nrm_bases *bases, struct nrm_likeness likeness,
		  const struct nrm_chunk *chunk, size_t plain_bytes)
{
	NRM_LOCKED(&bases->lock);
	struct candidate *candidate = candidate_for(bases, likeness);

	if (candidate) {
		candidate->chunk = *chunk;
		candidate->plain_bytes = plain_bytes;
	}
}

/* Only the worker whose turn it is appends, so the copies need no lock. */
struct nrm_error *nrm_bases_append(struct nrm_bases *bases, struct nrm_packer *packer,
				   struct nrm_file *file, struct nrm_likeness likeness,
				   struct nrm_chunk chunk)
{
	struct nrm_chunk copy = packer->base;

	if (!copy.offset) {
		chunk.offset = file->size;
		NRM_TRY(nrm_file_append(file, &packer->packed));
		if (packer->plain_bytes >= LEAST_BYTES)
			offer(bases, likeness, &chunk, packer->plain_bytes);
		return NULL;
	}
	uint32_t *number = nrm_intern(&bases->copied, &copy.offset, sizeof(copy.offset));

	if (!number)
		return nrm_error_no_memory();
	/* With a copy, damage to one chunk still costs only that chunk. */
	if (!*number) {
		copy.kind = NRM_CHUNK_BASE;
		copy.sequence = *number = ++bases->copies;
		nrm_chunk_header_store(&copy, packer->base_packed.data);
		NRM_TRY(nrm_file_append(file, &packer->base_packed));
	}
	chunk.sequence = *number;
	nrm_chunk_header_store(&chunk, packer->packed.data);
	return nrm_file_append(file, &packer->packed);
}

void nrm_bases_free(struct nrm_bases *bases)
{
	nrm_intern_free(&bases->by_likeness);
	nrm_bytes_free(&bases->candidates);
	nrm_intern_free(&bases->copied);
}

void nrm_packer_free(struct nrm_packer *packer)
{
	ZSTD_freeCCtx(packer->zstd);
	ZSTD_freeDCtx(packer->base_zstd);
	nrm_bytes_free(&packer->packed);
	nrm_bytes_free(&packer->base_packed);
	nrm_sections_free(packer->base_sections);
	nrm_bytes_free(&packer->spare);
}
