/* SPDX-License-Identifier: GPL-3.0-or-later */
#ifndef POST_CLI_SELECTION_H
#define POST_CLI_SELECTION_H

#include "post/code/replay.h"

/* Refuses a range of instructions that is empty, before any output is touched. */
NRM_MUST_CHECK struct nrm_error *selection_check(const struct replay *replay);

#endif
