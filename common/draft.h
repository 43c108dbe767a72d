/* SPDX-License-Identifier: MIT */
/*
 * How every command opens an output. A regular file is written as a draft beside its destination,
 * and renamed once it is whole, so a failure loses nothing. A pipe or a device is written directly.
 */
#ifndef COMMON_DRAFT_H
#define COMMON_DRAFT_H

#include <stdbool.h>

enum draft_mode {
	DRAFT_USUAL_MODE, /* That of the file which it replaces, less the umask. */
	DRAFT_PRIVATE,
};

/*
 * Returns a descriptor, or -1 with errno set. *destination is `path` with its links followed, so
 * that a link stays one. *draft is the file to rename to it, or NULL when there is none. The caller
 * frees both with g_free().
 */
int draft_open(const char *path, enum draft_mode mode, char **destination, char **draft);
/* Whether it is a pipe, a device or an open descriptor, which gets no draft. */
bool draft_is_stream(const char *path);
/* Whether an output at `path` would take the place of the regular file `other`. */
bool draft_would_replace(const char *path, const char *other);

#endif
