/* SPDX-License-Identifier: MIT */
/* A collector's private directory: its socket, its lock and the trace that is not yet saved. */
#ifndef SWTRACE_COLLECTOR_DIRECTORY_H
#define SWTRACE_COLLECTOR_DIRECTORY_H

#include <pitrace_collector.h>

#include "libnrm/error.h"

#define DIRECTORY_LOG "log"
/* Each one-step command has a directory with this prefix inside the user's. */
#define DIRECTORY_PRIVATE_PREFIX "run-"
#define DIRECTORY_REMEDY "set " COLLECTOR_DIRECTORY_VARIABLE " to a directory of your own"

/* Strings are freed with g_free(). */

/* The absolute path of the user's directory, which need not exist. */
char *directory_path(void);
/* The file to which a collector streams when it has no output of its own. */
char *directory_spool(const char *path);
/* Makes it when missing, and refuses one that others could change. */
NRM_MUST_CHECK struct nrm_error *directory_prepare(const char *path);
NRM_MUST_CHECK struct nrm_error *directory_make_private(char **ret);
void directory_remove_private(const char *path);
/* The lock lasts until every copy of *ret is closed. Fails with EBUSY when another holds it. */
NRM_MUST_CHECK struct nrm_error *directory_lock(const char *path, int *ret);
/* The caller holds the lock, or has just made the directory. */
NRM_MUST_CHECK struct nrm_error *directory_listen(const char *path, int *ret);

#endif
