/* SPDX-License-Identifier: MIT */
/*
 * A boot takes seconds, so the machine is saved where it waits for its job, by QEMU's migration.
 * It knows nothing yet of the command, the user or their files.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/relay/relay.h"

#define CACHE_BYTES (1L << 30)
#define COPY_BYTES (1 << 20)

static void *feed(void *data)
{
	g_autofree int *ends = data;

	while (sendfile(ends[1], ends[0], NULL, COPY_BYTES) > 0)
		continue;
	close(ends[0]);
	close(ends[1]);
	return NULL;
}

int snapshot_open(const char *path)
{
	int file = open(path, O_RDONLY | O_CLOEXEC), pair[2];

	if (file < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair)) {
		close(file);
		return -1;
	}
	futimens(file, NULL);
	g_thread_unref(
		g_thread_new("snapshot", feed, g_memdup2((int[]){ file, pair[0] }, sizeof(pair))));
	return pair[1];
}

/* Sends a command of QEMU's monitor, with `fd` unless that is -1. Its reply, or NULL after an
 * error. */
static const char *ask(FILE *monitor, const char *command, int fd)
{
	static char reply[4096];
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ (char *)command, strlen(command) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = fd < 0 ? 0 : sizeof(control) };

	*(struct cmsghdr *)control =
		(struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA((struct cmsghdr *)control), &fd, sizeof(fd));
	sendmsg(fileno(monitor), &message, MSG_NOSIGNAL);
	while (fgets(reply, sizeof(reply), monitor) && !g_str_has_prefix(reply, "{\"error\"")) {
		if (g_str_has_prefix(reply, "{\"return\""))
			return reply;
	}
	return NULL;
}

bool snapshot_await(FILE *monitor)
{
	const char *status = ask(monitor, "{'execute':'qmp_capabilities'}", -1);

	while (status && (status = ask(monitor, "{'execute':'query-status'}", -1)) &&
	       strstr(status, "inmigrate"))
		g_usleep(5000);
	return status && strstr(status, "\"running\": true");
}

static bool copy(int from, int to)
{
	g_autofree char *bytes = g_malloc(COPY_BYTES);

	for (ssize_t size; (size = read(from, bytes, COPY_BYTES));) {
		if (size < 0 || write(to, bytes, size) != size)
			return false;
	}
	return true;
}

static bool migrate(FILE *monitor, int file)
{
	const char *status;
	bool copied;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair))
		return false;
	copied = ask(monitor, "{'execute':'getfd','arguments':{'fdname':'file'}}", pair[1]);
	close(pair[1]);
	copied = copied &&
		 ask(monitor, "{'execute':'migrate','arguments':{'uri':'fd:file'}}", -1) &&
		 copy(pair[0], file);
	close(pair[0]);
	while ((status = ask(monitor, "{'execute':'query-migrate'}", -1)) &&
	       strstr(status, "\"active\""))
		g_usleep(1000);
	return copied && status && strstr(status, "\"completed\"");
}

static int by_age(const void *a, const void *b)
{
	struct stat first = { 0 }, second = { 0 };

	stat(*(char *const *)a, &first);
	stat(*(char *const *)b, &second);
	return (first.st_mtime < second.st_mtime) - (first.st_mtime > second.st_mtime);
}

/* Whoever uses a file of the cache touches it. Fetched kernels are folders, and stay. */
static void remove_oldest(const char *folder)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
	off_t total = 0;

	for (const char *name; entries && (name = g_dir_read_name(entries));)
		g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
	g_ptr_array_sort(paths, by_age);
	for (unsigned int i = 0; i < paths->len; i++) {
		struct stat file;

		if (!lstat(paths->pdata[i], &file) && S_ISREG(file.st_mode) &&
		    (total += file.st_size) > CACHE_BYTES)
			unlink(paths->pdata[i]);
	}
}

void snapshot_save(const char *path, FILE *monitor)
{
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *unnamed = NULL;
	int file;

	g_mkdir_with_parents(folder, 0700);
	/* It gets its name only once it is whole. */
	file = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (file < 0)
		return;
	unnamed = g_strdup_printf("/proc/self/fd/%d", file);
	if (ask(monitor, "{'execute':'qmp_capabilities'}", -1) &&
	    ask(monitor,
		"{'execute':'migrate-set-parameters','arguments':{'max-bandwidth':99999999999}}",
		-1) &&
	    migrate(monitor, file) &&
	    linkat(AT_FDCWD, unnamed, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
		remove_oldest(folder);
	close(file);
	ask(monitor, "{'execute':'cont'}", -1);
}
