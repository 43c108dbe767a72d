/* SPDX-License-Identifier: MIT */
/*
 * Takes address randomisation out of a chunk's deltas. A distant delta, one of 4 to 6 bytes, is a
 * first address or a jump between regions, so it differs from run to run. Stated as its difference
 * from an earlier one that lies near it, it is the same in every run.
 */
#ifndef LIBNRM_DISTANT_H
#define LIBNRM_DISTANT_H

#include "libnrm/format.h"

/* Each rewrites the sizes and deltas. `spare` is a buffer to swap with. False: no memory. */
bool nrm_distant_fold(struct nrm_bytes sections[NRM_SECTION_COUNT], struct nrm_bytes *spare);
/* Also false when they are malformed. */
bool nrm_distant_unfold(struct nrm_bytes sections[NRM_SECTION_COUNT], struct nrm_bytes *spare);

#endif
