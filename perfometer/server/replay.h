/* SPDX-License-Identifier: MIT */
#ifndef PERFOMETER_SERVER_REPLAY_H
#define PERFOMETER_SERVER_REPLAY_H

#include "libnrm/error.h"

/* Adds the programs of a recording. Of a damaged one it adds what is whole, with a note. */
NRM_MUST_CHECK struct nrm_error *replay_load(const char *path, bool *ret_damaged);

#endif
