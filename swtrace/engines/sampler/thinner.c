/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/thinner.h"

#include <stdlib.h>

static void next_stretch(struct thinner *thinner)
{
	uint64_t point = drand48() * thinner->quantum;

	thinner->until_point = thinner->after_point + point;
	thinner->after_point = thinner->quantum - point;
}

uint64_t thinner_take(struct thinner *thinner, uint64_t weight, uint64_t quantum)
{
	uint64_t kept = 0;

	if (weight >= quantum)
		return weight;
	if (thinner->quantum != quantum) {
		*thinner = (struct thinner){ .quantum = quantum };
		next_stretch(thinner);
	}
	for (; weight > thinner->until_point; kept += quantum) {
		weight -= thinner->until_point;
		next_stretch(thinner);
	}
	thinner->until_point -= weight;
	return kept;
}
