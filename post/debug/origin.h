/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Follows the bad address of a fault back through registers and memory. For x86-64. */
#ifndef POST_DEBUG_ORIGIN_H
#define POST_DEBUG_ORIGIN_H

#include "post/debug/story.h"

/* `moment` is that of the fault. */
NRM_MUST_CHECK struct nrm_error *tell_origin(struct scene *scene, struct output *out,
					     struct nrm_moment moment,
					     const struct nrm_event *fault);

#endif
