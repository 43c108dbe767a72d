/* SPDX-License-Identifier: GPL-3.0-or-later */
/* qtrace files as input: each becomes a temporary trace of one big-endian POWER thread. */
#ifndef POST_QTRACE_IMPORT_H
#define POST_QTRACE_IMPORT_H

#include "libnrm/error.h"

/* Whether it is a regular file that starts with a qtrace header, plain or gzipped. */
bool qtrace_is_file(const char *path);
/* *damage, which the caller frees, is set when the file is cut short or malformed. */
NRM_MUST_CHECK struct nrm_error *qtrace_import(const char *path, struct nrm_trace **ret,
					       char **damage);

#endif
