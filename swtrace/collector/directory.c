// SPDX-License-Identifier: MIT
#include "swtrace/collector/directory.h"

#include <glib.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

char *directory_path(void)
{
	char fallback[32];

	return g_canonicalize_filename(collector_directory(fallback), NULL);
}

char *directory_spool(const char *path)
{
	return g_build_filename(path, "trace.nrm2", NULL);
}

struct nrm_error *directory_prepare(const char *path)
{
	struct stat name, folder;

	if (g_mkdir_with_parents(path, 0700) || lstat(path, &name) || stat(path, &folder))
		return nrm_error_remedy(nrm_error_os(errno,
						     "cannot make the collector's "
						     "directory %s",
						     path),
					DIRECTORY_REMEDY);
	if (folder.st_uid != geteuid() || (name.st_uid != geteuid() && name.st_uid != 0))
		return nrm_error_coded(EACCES,
				       "the collector's directory %s belongs to another "
				       "user; " DIRECTORY_REMEDY,
				       path);
	if (folder.st_mode & S_IWOTH)
		return nrm_error_coded(EACCES,
				       "anyone may write to the collector's directory %s; "
				       "chmod 700 it, or " DIRECTORY_REMEDY,
				       path);
	return NULL;
}

struct nrm_error *directory_make_private(char **ret)
{
	g_autofree char *base = directory_path();
	g_autofree char *path = g_build_filename(base, DIRECTORY_PRIVATE_PREFIX "XXXXXX", NULL);

	NRM_TRY(directory_prepare(base));
	if (!mkdtemp(path))
		return nrm_error_remedy(nrm_error_os(errno, "cannot make a directory in %s", base),
					DIRECTORY_REMEDY);
	*ret = g_steal_pointer(&path);
	return NULL;
}

void directory_remove_private(const char *path)
{
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
	const char *name;

	while (folder && (name = g_dir_read_name(folder))) {
		g_autofree char *file = g_build_filename(path, name, NULL);

		unlink(file);
	}
	rmdir(path);
}

struct nrm_error *directory_lock(const char *path, int *ret)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int code;

	if (fd < 0)
		return nrm_error_remedy(nrm_error_os(errno, "cannot open %s", path),
					DIRECTORY_REMEDY);
	if (!flock(fd, LOCK_EX | LOCK_NB)) {
		*ret = fd;
		return NULL;
	}
	code = errno;
	close(fd);
	if (code == EWOULDBLOCK)
		return nrm_error_coded(EBUSY,
				       "a collector is already running in %s; end it with "
				       "it_teardown, or set " COLLECTOR_DIRECTORY_VARIABLE
				       " to start a second one",
				       path);
	return nrm_error_remedy(nrm_error_os(code, "cannot lock %s", path), DIRECTORY_REMEDY);
}

static int listen_in(int folder)
{
	struct sockaddr_un address = collector_address(folder);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int code;

	if (fd < 0)
		return -errno;
	unlinkat(folder, COLLECTOR_SOCKET, 0);
	if (!bind(fd, (struct sockaddr *)&address, sizeof(address)) &&
	    !fchmodat(folder, COLLECTOR_SOCKET, 0600, 0) && !listen(fd, SOMAXCONN))
		return fd;
	code = errno;
	close(fd);
	return -code;
}

struct nrm_error *directory_listen(const char *path, int *ret)
{
	int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	*ret = folder < 0 ? -errno : listen_in(folder);
	if (folder >= 0)
		close(folder);
	if (*ret < 0)
		return nrm_error_remedy(nrm_error_os(-*ret, "cannot make a socket in %s", path),
					"check that /proc is mounted, or " DIRECTORY_REMEDY);
	return NULL;
}
