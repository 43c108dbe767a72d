/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/tracer/inject.h"

static int64_t call(struct thread *thread, long number, uint64_t a, uint64_t b, uint64_t c)
{
	return inject_call(thread, &(struct system_call){ number, { a, b, c } });
}

/* Another thread may have put any file or device under that number. Returns an fd or -errno. */
static int open_file(pid_t tid, int64_t remote_fd)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", tid, (int)remote_fd);
	int handle = open(path, O_PATH | O_CLOEXEC), fd = -EBADF;
	struct stat file;

	if (handle < 0)
		return -errno;
	if (fstat(handle, &file) == 0 && S_ISREG(file.st_mode) && !file.st_nlink && !file.st_size) {
		g_autofree char *held = g_strdup_printf("/proc/thread-self/fd/%d", handle);

		fd = open(held, O_RDWR | O_CLOEXEC);
		if (fd < 0)
			fd = -errno;
	}
	close(handle);
	return fd;
}

/* Sealed, so that the process cannot take pages away from under the collector. */
static int map_here(pid_t tid, int64_t remote_fd, enum remote_use use, struct remote *remote)
{
	int seals = F_SEAL_SEAL | (use == REMOTE_CODE ? F_SEAL_FUTURE_WRITE : 0);
	int fd = open_file(tid, remote_fd), result = 0;
	void *local = MAP_FAILED;

	if (fd < 0)
		return fd;
	/* In this order, nothing can shrink it in between. */
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0 && ftruncate(fd, (off_t)remote->size) == 0)
		local = mmap(NULL, remote->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (local == MAP_FAILED || fcntl(fd, F_ADD_SEALS, seals) < 0)
		result = -errno;
	if (local != MAP_FAILED)
		remote->local = local;
	close(fd);
	return result;
}

/*
 * After mlockall() a new mapping is locked, filled and counted against the program's limit. One
 * that has been unlocked stays so when it grows.
 */
static int64_t map_unlocked(struct thread *thread, struct system_call map)
{
	uint64_t address = map.args[0], size = map.args[1], page = getpagesize();
	int64_t result;

	map.args[1] = page;
	result = inject_call(thread, &map);
	if (result < 0)
		return result;
	call(thread, SYS_munlock, address, page, 0);
	result = call(thread, SYS_mremap, address, page, size);
	if (result < 0)
		call(thread, SYS_munmap, address, page, 0);
	return result == -ENOMEM ? -EEXIST : result;
}

static int64_t map_there(struct thread *thread, int64_t fd, enum remote_use use, uint64_t address,
			 uint64_t size)
{
	struct system_call map = {
		SYS_mmap,
		{ address, size, PROT_READ | (use == REMOTE_CODE ? PROT_EXEC : PROT_WRITE),
		  MAP_SHARED | MAP_FIXED_NOREPLACE, fd, 0 },
	};

	return thread->space->may_lock ? map_unlocked(thread, map) : inject_call(thread, &map);
}

static int64_t keep_private(struct thread *thread, enum remote_use use, const struct remote *remote)
{
	int64_t result = call(thread, SYS_madvise, remote->address, remote->size, MADV_DONTDUMP);

	if (result >= 0 && use == REMOTE_DATA)
		result = call(thread, SYS_madvise, remote->address, remote->size, MADV_DONTFORK);
	if (result < 0)
		call(thread, SYS_munmap, remote->address, remote->size, 0);
	return result;
}

int remote_map(struct thread *thread, enum remote_use use, remote_place_fn *next_place,
	       void *context, struct remote *ret)
{
	struct system_call create = { SYS_memfd_create, { 0, MFD_CLOEXEC | MFD_ALLOW_SEALING } };
	int64_t fd = inject_call_with(thread, create, 0, REMOTE_NAME, sizeof(REMOTE_NAME)), result;

	if (fd < 0)
		return (int)fd;
	ret->local = NULL;
	result = map_here(thread->tid, fd, use, ret) ?: -EEXIST;
	while (result == -EEXIST && (ret->address = next_place(context)))
		result = map_there(thread, fd, use, ret->address, ret->size);
	call(thread, SYS_close, fd, 0, 0);
	if (result >= 0)
		result = keep_private(thread, use, ret);
	if (result >= 0) {
		images_hide(thread->tracer->images, thread->space->images_key, ret->address,
			    ret->address + ret->size);
		return 0;
	}
	if (ret->local)
		munmap(ret->local, ret->size);
	return (int)result;
}

void remote_unmap(const struct space *space, struct thread *thread, uint64_t address, uint64_t size)
{
	if (thread)
		call(thread, SYS_munmap, address, size, 0);
	images_unmap(space->tracer->images, space->images_key, address, address + size);
}
