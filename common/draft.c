// SPDX-License-Identifier: MIT
#include "common/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVATE_MODE 0600
/* Leaves room for the draft's suffix in a file name. */
#define MAX_STEM 200

/*
 * The file that writing to `path` would reach, or `path` itself when there is none yet. NULL sets
 * errno. Unlike realpath(), it refuses a link that the kernel would not follow, such as another
 * user's in /tmp.
 */
static char *follow_links(const char *path)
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

bool draft_is_stream(const char *path)
{
	struct stat file;

	return g_str_has_prefix(path, "/dev/std") || g_str_has_prefix(path, "/dev/fd/") ||
	       (!stat(path, &file) && !S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode));
}

bool draft_would_replace(const char *path, const char *other)
{
	struct stat a, b;

	return !stat(path, &a) && !stat(other, &b) && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/* The kernel's own rule, which holds only where fs.protected_fifos is set. */
static bool is_planted(int fd, const char *folder)
{
	const mode_t shared = S_ISVTX | S_IWOTH;
	struct stat file, parent;

	return !fstat(fd, &file) && file.st_uid != geteuid() && !stat(folder, &parent) &&
	       (parent.st_mode & shared) == shared && file.st_uid != parent.st_uid;
}

static int open_stream(const char *path, const char *folder)
{
	/* O_CREAT has the kernel refuse a planted pipe before it waits for a reader. */
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, PRIVATE_MODE);

	if (fd < 0 || !is_planted(fd, folder))
		return fd;
	close(fd);
	errno = EACCES;
	return -1;
}

int draft_open(const char *path, enum draft_mode mode, char **destination, char **draft)
{
	struct stat old = { .st_mode = 0666 };

	*draft = NULL;
	*destination = follow_links(path);
	if (!*destination)
		return -1;

	g_autofree char *folder = g_path_get_dirname(*destination);
	g_autofree char *stem = g_path_get_basename(*destination);

	if (draft_is_stream(path))
		return open_stream(path, folder);
	if (!stat(*destination, &old) && access(*destination, W_OK))
		return -1;
	if (S_ISDIR(old.st_mode)) {
		errno = EISDIR;
		return -1;
	}

	g_autofree char *name = g_strdup_printf("%s/%.*s.XXXXXX.partial", folder, MAX_STEM, stem);
	int fd = g_mkstemp_full(name, O_RDWR | O_CLOEXEC,
				mode == DRAFT_PRIVATE ? PRIVATE_MODE : (int)(old.st_mode & 0777));

	if (fd >= 0)
		*draft = g_steal_pointer(&name);
	return fd;
}
