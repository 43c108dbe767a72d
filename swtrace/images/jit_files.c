/* SPDX-License-Identifier: MIT */
#include "swtrace/images/jit_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lines.h"
#include "libnrm/writer.h"
#include "swtrace/system/proc.h"

#define LARGEST_MAP (1L << 30)
#define MAP_TAIL 256
#define DUMP_PIECE (1 << 20)

void jit_files_init(struct jit_files *files, pid_t pid)
{
	g_autofree char *folder = g_strdup_printf("/proc/%d/root/tmp", pid);
	struct proc_status status;
	bool lives = proc_read_status(pid, &status);

	*files = (struct jit_files){
		.names = jit_names_new(),
		.dump = -1,
		.folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC),
		.map_name =
			pid ? g_strdup_printf("perf-%d.map", lives ? status.inner_pid : pid) : NULL,
		.owner = lives ? status.owner : geteuid(),
		.map_tail = g_string_new(NULL),
	};
}

void jit_files_release(struct jit_files *files)
{
	if (files->folder >= 0)
		close(files->folder);
	if (files->dump >= 0)
		close(files->dump);
	files->folder = files->dump = -1;
}

void jit_files_deinit(struct jit_files *files)
{
	jit_files_release(files);
	jit_names_free(files->names);
	g_string_free(files->map_tail, true);
	nrm_error_free(files->map_error);
	g_free(files->map_name);
}

/* Some compilers write the whole file anew. */
static bool map_was_rewritten(const struct jit_files *files, int fd)
{
	const GString *tail = files->map_tail;
	char now[MAP_TAIL];

	return pread(fd, now, tail->len, files->map_offset - tail->len) != (ssize_t)tail->len ||
	       memcmp(now, tail->str, tail->len) != 0;
}

static size_t through_last_line_end(const char *text, size_t size)
{
	while (size && text[size - 1] != '\n' && text[size - 1] != '\r')
		size--;
	return size;
}

/* Lines have no times, so they get that of the file's last change. */
static void take_lines(struct jit_files *files, char *text, size_t size, const struct stat *status)
{
	int64_t age = g_get_real_time() * 1000 + 1000 -
		      (status->st_mtim.tv_sec * 1000000000LL + status->st_mtim.tv_nsec);
	uint64_t now = nrm_now(), changed = age > 0 && (uint64_t)age < now ? now - age : 0;

	g_string_overwrite_len(g_string_truncate(files->map_tail, 0), 0,
			       text + size - MIN(size, MAP_TAIL), MIN(size, MAP_TAIL));
	files->map_offset += size;
	text[size] = 0;
	files->map_entries += jit_names_add_map(files->names, (char *)skip_byte_order_mark(text),
						MAX(files->read_time + 1, changed));
}

/* Anyone can write to /tmp, so a file of another user is not believed. */
static struct nrm_error *read_open_map(struct jit_files *files, int fd, bool to_end)
{
	g_autofree char *text = NULL;
	struct stat status;
	ssize_t size;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		return nrm_error_new("it is not a plain file; remove it");
	if (status.st_uid != files->owner && status.st_uid != geteuid() && status.st_uid)
		return nrm_error_new("it belongs to another user; remove it");
	if (status.st_size > LARGEST_MAP)
		return nrm_error_new("it is larger than 1 GiB; record a shorter run");
	if (map_was_rewritten(files, fd))
		files->map_offset = g_string_truncate(files->map_tail, 0)->len;
	size = MAX(status.st_size - (off_t)files->map_offset, 0);
	text = g_malloc(size + 1);
	size = size ? pread(fd, text, size, files->map_offset) : 0;
	if (size < 0)
		return nrm_error_os(errno, "cannot read it");
	size = to_end ? (size_t)size : through_last_line_end(text, size);
	if (size)
		take_lines(files, text, size, &status);
	if (files->map_offset && !files->map_entries)
		return nrm_error_new(
			"no line reads START SIZE NAME; write those in hex, and in UTF-8, not UTF-16");
	return NULL;
}

static struct nrm_error *read_map(struct jit_files *files, bool to_end)
{
	g_autofree char *path =
		g_strconcat(files->folder < 0 ? "/tmp/" : "", files->map_name, NULL);
	int fd = openat(files->folder, path,
			O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	struct nrm_error *error;

	if (fd < 0 && errno == ELOOP)
		return nrm_error_new("it is a symbolic link; write the file itself there");
	if (fd < 0)
		return errno == ENOENT ? NULL : nrm_error_os(errno, "cannot open it");
	error = read_open_map(files, fd, to_end);
	close(fd);
	return error;
}

static void read_dump(struct jit_files *files)
{
	g_autofree uint8_t *bytes = g_malloc(DUMP_PIECE);
	uint64_t taken = 1;
	ssize_t size;

	while (taken && (size = pread(files->dump, bytes, DUMP_PIECE, files->dump_offset)) > 0) {
		taken = jit_names_add_dump(files->names, bytes, size, files->read_time + 1);
		files->dump_offset += taken;
	}
}

void jit_files_read(struct jit_files *files, bool to_end)
{
	if (files->map_name) {
		nrm_error_free(files->map_error);
		files->map_error = read_map(files, to_end);
	}
	if (files->dump >= 0)
		read_dump(files);
	files->read_time = nrm_now();
}

char *jit_files_notice(const struct jit_files *files)
{
	if (files->map_error)
		return g_strdup_printf("generated code has no names from /tmp/%s: %s",
				       files->map_name, nrm_error_message(files->map_error));
	if (jit_names_dump_is_foreign(files->names))
		return g_strdup(
			"generated code has no names from its jit-PID.dump, which does not "
			"start as a jitdump file of this machine does; have the program write "
			"/tmp/perf-PID.map");
	return NULL;
}
