/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/standalone/plugin/layout.h"

#include <sys/mman.h>

#define WORD sizeof(uint64_t)
#define LONGEST_TASK 8192
#define LONGEST_AREA 256
#define LONGEST_FILE 256

/* What has not moved since Linux 3.3. Learning the rest puts it to the test. */
#define DENTRY_PARENT 24
#define DENTRY_NAME_LENGTH 36
#define DENTRY_NAME 40
/* From a struct vfsmount, which lies within a struct mount. */
#define MOUNT_ROOT 0
#define MOUNT_PARENT (-16)
#define MOUNT_POINT (-8)
#define MOUNT_WITHIN 32
/* Of vm_flags. The lowest three are the PROT_ bits. */
#define AREA_SHARED_AND_WRITABLE 0xfb
#define AREA_GROWS_DOWN 0x100

/* Offsets; 0 until they are learned. */
static struct {
	size_t task_ids, task_name;
	size_t area_flags, area_offset; /* The file follows the offset. */
	size_t file_path;
	uint64_t page_bytes;
} layout;

bool layout_learn_task(uint64_t task, int32_t pid, const char name[QEMU_NAME_BYTES])
{
	const int32_t ids[] = { pid, pid };
	const char *found_ids, *found_name;
	char bytes[LONGEST_TASK];

	machine.linear_sample = task;
	machine_read(task, bytes, sizeof(bytes));
	found_ids = memmem(bytes, sizeof(bytes), ids, sizeof(ids));
	found_name = memmem(bytes, sizeof(bytes), name, strnlen(name, QEMU_NAME_BYTES));
	if (!found_ids || !found_name)
		return false;
	layout.task_ids = found_ids - bytes;
	layout.task_name = found_name - bytes;
	return true;
}

struct kernel_task layout_read_task(uint64_t task)
{
	struct kernel_task read = { 0 };

	if (!layout.task_ids)
		return read;
	machine_read(task + layout.task_ids, &read, sizeof(read.tid) + sizeof(read.pid));
	machine_read(task + layout.task_name, read.name, sizeof(read.name) - 1);
	if (!read.tid && !read.name[0])
		memcpy(read.name, "swapper", sizeof("swapper"));
	return read;
}

/*
 * `place` is a struct path. The layer of an overlay is a mount with no parent, so the walk goes on
 * to the root of its file system, which is the root of the host.
 */
static void read_path(uint64_t place, char out[PATH_MAX])
{
	uint64_t mount = machine_read64(place), entry = machine_read64(place + WORD);
	size_t start = PATH_MAX - 1;

	out[start] = '\0';
	for (unsigned int steps = 0; steps < PATH_MAX; steps++) {
		uint64_t above = machine_read64(mount + MOUNT_PARENT) + MOUNT_WITHIN;
		uint64_t parent = machine_read64(entry + DENTRY_PARENT);
		uint32_t length = machine_read64(entry + DENTRY_NAME_LENGTH);

		if (entry == machine_read64(mount + MOUNT_ROOT) && above != mount) {
			entry = machine_read64(mount + MOUNT_POINT);
			mount = above;
			continue;
		}
		if (parent == entry || !parent || length >= start)
			break;
		start -= length;
		machine_read(machine_read64(entry + DENTRY_NAME), out + start, length);
		out[--start] = '/';
		entry = parent;
	}
	memmove(out, out + start, PATH_MAX - start);
}

static bool learn_file(uint64_t file, const char *path)
{
	char found[PATH_MAX];

	for (layout.file_path = 0; layout.file_path < LONGEST_FILE; layout.file_path += WORD) {
		read_path(file + layout.file_path, found);
		if (strcmp(found, path) == 0)
			return true;
	}
	return false;
}

bool layout_learn_mapping(uint64_t area, uint64_t pages, uint64_t page_bytes, const char *path)
{
	for (size_t at = 2 * WORD; at < LONGEST_AREA; at += WORD) {
		uint64_t word = machine_read64(area + at);

		if (!layout.area_flags && (word & 0xff) == AREA_SHARED_AND_WRITABLE &&
		    !is_kernel_address(word))
			layout.area_flags = at;
		/* The tree of the file's mappings has the same number, before it or after. */
		if (layout.area_flags && word == pages &&
		    learn_file(machine_read64(area + at + WORD), path)) {
			layout.area_offset = at;
			layout.page_bytes = page_bytes;
			return true;
		}
	}
	return false;
}

bool layout_read_mapping(uint64_t area, struct kernel_mapping *ret)
{
	uint64_t flags = machine_read64(area + layout.area_flags);
	uint64_t file = machine_read64(area + layout.area_offset + WORD);

	if (!layout.page_bytes)
		return false;
	ret->start = machine_read64(area);
	ret->end = machine_read64(area + WORD);
	ret->protection = flags & (PROT_READ | PROT_WRITE | PROT_EXEC);
	ret->is_stack = flags & AREA_GROWS_DOWN;
	ret->path[0] = '\0';
	if (file)
		read_path(file + layout.file_path, ret->path);
	ret->file_offset =
		ret->path[0] ? machine_read64(area + layout.area_offset) * layout.page_bytes : 0;
	return ret->start < ret->end;
}

uint64_t layout_page_bytes(void)
{
	return layout.page_bytes;
}
