// SPDX-License-Identifier: MIT
#include "perfometer/wire/key.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY_FILE_REMEDY "set PERFOMETER_KEY_FILE to a path that you can use"

bool wire_key_parse(const char *text, size_t size, struct wire_key *ret)
{
	size_t length;

	return !sodium_hex2bin(ret->bytes, sizeof(ret->bytes), text, size, " \t\r\n", &length,
			       NULL) &&
	       length == sizeof(ret->bytes);
}

/* The file appears whole or not at all, so programs that start together agree on one key. */
static struct nrm_error *create_key_file(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
	struct nrm_error *error = NULL;
	struct wire_key key;
	char hex[2 * sizeof(key.bytes) + 1];
	int fd = g_mkdir_with_parents(folder, 0700) ? -1 : g_mkstemp_full(draft, O_WRONLY, 0600);

	if (fd < 0)
		return nrm_error_os(errno, "cannot make the key file %s", path);
	randombytes_buf(key.bytes, sizeof(key.bytes));
	sodium_bin2hex(hex, sizeof(hex), key.bytes, sizeof(key.bytes));
	if (dprintf(fd, "%s\n", hex) < 0 || fsync(fd) || (link(draft, path) && errno != EEXIST))
		error = nrm_error_os(errno, "cannot make the key file %s", path);
	close(fd);
	unlink(draft);
	return error;
}

static struct nrm_error *read_key_file(int fd, const char *path, struct wire_key *ret)
{
	struct stat status;
	char text[512];
	ssize_t size;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		return nrm_error_new("the key file %s is not a regular file; " KEY_FILE_REMEDY,
				     path);
	if (status.st_uid != geteuid())
		return nrm_error_new("the key file %s belongs to another user; " KEY_FILE_REMEDY,
				     path);
	if (status.st_mode & 077)
		return nrm_error_new("other users can use the key file %s; run chmod 600 on it",
				     path);
	size = read(fd, text, sizeof(text));
	if (size < 0 || !wire_key_parse(text, size, ret))
		return nrm_error_new("the key file %s does not hold 64 hexadecimal digits; copy it "
				     "again, or delete it to get a new key",
				     path);
	return NULL;
}

struct nrm_error *wire_key_load(struct wire_key *ret)
{
	const char *named = g_getenv("PERFOMETER_KEY_FILE");
	g_autofree char *path = named && *named
					? g_strdup(named)
					: g_build_filename(g_get_user_config_dir(), "pitrace",
							   "perfometer.key", NULL);
	struct nrm_error *error;
	int fd;

	if (sodium_init() < 0)
		return nrm_error_new("cannot start libsodium; check that /dev/urandom is readable");
	error = access(path, F_OK) ? create_key_file(path) : NULL;
	if (error)
		return nrm_error_remedy(error, KEY_FILE_REMEDY);
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return nrm_error_remedy(nrm_error_os(errno, "cannot read the key file %s", path),
					KEY_FILE_REMEDY);
	error = read_key_file(fd, path, ret);
	close(fd);
	return error;
}
