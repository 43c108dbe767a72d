// SPDX-License-Identifier: MIT
#include "common/links.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/stat.h>

char *links_follow(const char *path)
{
	struct stat reached, named;
	char resolved[PATH_MAX];

	if (stat(path, &reached))
		return errno == ENOENT ? g_strdup(path) : NULL;
	/* A link may have been swapped in between, and a pipe behind /dev/stdout has no name. */
	if (!realpath(path, resolved) || lstat(resolved, &named) ||
	    named.st_dev != reached.st_dev || named.st_ino != reached.st_ino)
		return g_strdup(path);
	return g_strdup(resolved);
}
