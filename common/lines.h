/* SPDX-License-Identifier: MIT */
/* Short text files that people edit. */
#ifndef COMMON_LINES_H
#define COMMON_LINES_H

#include "libnrm/error.h"

#define SHORT_TEXT_BYTES (4 << 20)

/* The lines, without a byte order mark and the space around each. Free with g_strfreev(). */
NRM_MUST_CHECK struct nrm_error *read_short_text(const char *path, char ***ret);

#endif
