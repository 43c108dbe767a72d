/* SPDX-License-Identifier: GPL-3.0-or-later */
/* What post knows of functions, and libnrm's replay cannot: readable names, other files, DWARF. */
#ifndef POST_CODE_FUNCTIONS_H
#define POST_CODE_FUNCTIONS_H

#include "post/code/replay.h"

struct nrm_replay_hooks functions_hooks(struct replay *replay);

#endif
