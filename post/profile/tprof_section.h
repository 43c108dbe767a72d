/* SPDX-License-Identifier: GPL-3.0-or-later */
/* One section of the classic profile: ticks, broken down level by level. */
#ifndef POST_PROFILE_TPROF_SECTION_H
#define POST_PROFILE_TPROF_SECTION_H

#include "post/io/output.h"
#include "post/profile/profile.h"

struct tprof_style {
	bool without_pids;
	bool without_tids;
	bool with_cpus;
	bool disassemble;
	uint64_t least;
};

/* `levels` has the digits 1 (process), 2 (thread), 3 (module), 4 (symbol) and 5 (offset). */
bool tprof_levels_valid(const char *levels);
/* Such as Process_Module. The caller frees it. */
char *tprof_section_name(const char *levels);
void tprof_section(struct output *out, const struct profile *profile, const char *levels,
		   const struct tprof_style *style);
/* Samples may differ in weight; a tick is their mean, so that the total is their number. */
uint64_t tprof_ticks(const struct profile *profile, uint64_t weight);

#endif
