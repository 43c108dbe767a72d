/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Misses by data object. All are kept while they are few; then an even, random share of them. */
#ifndef POST_ANALYSES_MISS_SAMPLES_H
#define POST_ANALYSES_MISS_SAMPLES_H

#include "post/analyses/objects.h"

struct miss_samples {
	GArray *kept; /* struct data_use */
	uint64_t offered;
	uint64_t random;
	uint32_t thinning; /* One in this many is kept: a power of two. */
};

struct miss_samples miss_samples_new(void);
void miss_samples_clear(struct miss_samples *samples);
void miss_samples_keep(struct miss_samples *samples, const struct data_use *miss);
void miss_samples_append(struct miss_samples *samples, struct miss_samples *later);

/* True once in `times`, a power of two. */
static inline bool miss_samples_draw(struct miss_samples *samples, uint32_t times)
{
	samples->random = samples->random * 6364136223846793005 + 1442695040888963407;
	return !(samples->random >> 32 & (times - 1));
}

static inline void miss_samples_offer(struct miss_samples *samples, const struct data_use *miss)
{
	samples->offered++;
	if (miss_samples_draw(samples, samples->thinning))
		miss_samples_keep(samples, miss);
}

/* From the misses of D1 and of LL, sets "objects" and "objects_sampled". */
NRM_MUST_CHECK struct nrm_error *miss_samples_to_json(struct miss_samples samples[2],
						      struct objects *objects, uint64_t top,
						      json_t *results);
/* After that: the object in which a site missed most, or null. */
json_t *miss_samples_object_of(const struct miss_samples *samples, struct objects *objects,
			       const struct nrm_site *site);
void miss_samples_print(const json_t *results, struct output *out);

#endif
