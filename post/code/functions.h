/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The replay's table of functions. replay.h declares the calls that read it. */
#ifndef POST_CODE_FUNCTIONS_H
#define POST_CODE_FUNCTIONS_H

#include "post/code/replay.h"

NRM_MUST_CHECK struct nrm_error *functions_new(const struct replay *replay, struct functions **ret);
void functions_free(struct functions *functions); /* Accepts NULL. */

#endif
