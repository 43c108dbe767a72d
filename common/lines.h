/* SPDX-License-Identifier: MIT */
/* Text files that people edit. */
#ifndef COMMON_LINES_H
#define COMMON_LINES_H

#include <stddef.h>

#include "libnrm/error.h"

#define SHORT_TEXT_BYTES (4 << 20)

/* Windows starts a text file with one. */
const char *skip_byte_order_mark(const char *text);
/* Without a byte order mark. `limit` is a whole number of MiB. Free with g_free(). */
NRM_MUST_CHECK struct nrm_error *read_text(const char *path, size_t limit, char **ret);
/* The lines, without a byte order mark and the space around each. Free with g_strfreev(). */
NRM_MUST_CHECK struct nrm_error *read_short_text(const char *path, char ***ret);

#endif
