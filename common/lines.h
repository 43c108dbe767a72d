/* SPDX-License-Identifier: MIT */
/* Short text files that people edit. */
#ifndef COMMON_LINES_H
#define COMMON_LINES_H

#include "libnrm/error.h"

#define SHORT_TEXT_BYTES (4 << 20)

/* Windows starts a text file with one, and $(cat FILE) passes it on. */
const char *skip_byte_order_mark(const char *text);
/* The lines, without a byte order mark and the space around each. Free with g_strfreev(). */
NRM_MUST_CHECK struct nrm_error *read_short_text(const char *path, char ***ret);

#endif
