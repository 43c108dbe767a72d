/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * Counts the distinct instructions that ran, with a bit for each. Code is counted in
 * its module's own addresses, so a library that processes share counts once.
 */
#ifndef POST_STATS_CODE_CENSUS_H
#define POST_STATS_CODE_CENSUS_H

#include "post/profile/tally.h"
#include "post/code/replay.h"

struct code_census {
	uint64_t instructions, bytes;
	struct tally lines, pages; /* An item for each. */
	GArray *seen; /* By site. */
};

void code_census_init(struct code_census *census);
void code_census_clear(struct code_census *census);
void code_census_add(struct code_census *census, const struct nrm_site *site);

#endif
