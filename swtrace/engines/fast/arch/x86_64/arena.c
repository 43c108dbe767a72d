/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/arch/x86_64/arena.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/tracer/inject.h"
#include "swtrace/tracer/mappings.h"
#include "swtrace/system/proc.h"

#define NAME "pitrace"
#define PLACES_TRIED 8
#define PLACE_ALIGNMENT (64ULL << 20)
/* Where the kernel puts position-independent programs. */
#define PROGRAMS_START 0x555500000000ULL
#define PROGRAMS_END 0x600000000000ULL

static int64_t call(struct thread *thread, long number, uint64_t a, uint64_t b, uint64_t c)
{
	return inject_call(thread, &(struct system_call){ number, { a, b, c } });
}

/*
 * Just below the program: its data is then within reach of rip-relative operands, and its own
 * mappings land where they would untraced.
 */
static int64_t map_remote(struct thread *thread, int64_t fd)
{
	uint64_t program = proc_auxv(thread->tid, AT_PHDR);
	uint64_t place =
		program >= PROGRAMS_START && program < PROGRAMS_END ? program : PROGRAMS_START;
	struct system_call map = { SYS_mmap,
				   { 0, ARENA_BYTES, PROT_READ | PROT_EXEC,
				     MAP_SHARED | MAP_FIXED_NOREPLACE, fd, 0 } };
	int64_t address = -EEXIST;
	bool claimed = false;

	for (unsigned int i = 0; i < PLACES_TRIED && address == -EEXIST; i++) {
		map.args[0] = place = (place - ARENA_BYTES) & -PLACE_ALIGNMENT;
		if (mappings_are_claimed(thread->space, place, place + ARENA_BYTES))
			claimed = true;
		else
			address = inject_call(thread, &map);
	}
	return address == -EEXIST && claimed ? -EBUSY : address;
}

static int64_t prepare_remote(struct thread *thread, uint64_t address)
{
	int64_t result = call(thread, SYS_madvise, address, ARENA_BYTES, MADV_DONTFORK);

	if (result >= 0)
		result = call(thread, SYS_madvise, address, ARENA_BYTES, MADV_DONTDUMP);
	if (result >= 0)
		result = call(thread, SYS_mprotect, address + CODE_AREA_BYTES,
			      ARENA_BYTES - CODE_AREA_BYTES, PROT_READ | PROT_WRITE);
	return result;
}

/* Another thread may have put any file or device under that number. Returns an fd or -errno. */
static int open_remote(pid_t tid, int64_t remote_fd)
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
static int map_local(pid_t tid, int64_t remote_fd, uint8_t **ret)
{
	int fd = open_remote(tid, remote_fd);
	void *local = MAP_FAILED;
	int code;

	if (fd < 0)
		return fd;
	/* In this order, nothing can shrink it in between. */
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
	    ftruncate(fd, ARENA_BYTES) == 0)
		local = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	code = errno;
	close(fd);
	if (local == MAP_FAILED)
		return -code;
	*ret = local;
	return 0;
}

static struct arena *arena_over(uint8_t *local, uint64_t remote)
{
	struct arena *arena = g_atomic_rc_box_new0(struct arena);

	arena->local = local;
	arena->remote = remote;
	arena->code = local + FLAVOURS * TABLE_BYTES;
	arena->origin = remote + FLAVOURS * TABLE_BYTES;
	g_mutex_init(&arena->lock);
	for (unsigned int i = BUFFER_COUNT; i-- > 0;) {
		uint64_t offset = CODE_AREA_BYTES + (uint64_t)i * BUFFER_BYTES;

		arena->buffers[i] = (struct buffer){
			.arena = arena,
			.slots = (struct slots *)(local + offset),
			.end = local + offset + BUFFER_END,
			.remote_end = remote + offset + BUFFER_END,
			.next_free = arena->free,
		};
		arena->free = &arena->buffers[i];
	}
	return arena;
}

struct arena *arena_new(struct thread *thread)
{
	struct system_call create = { SYS_memfd_create, { 0, MFD_CLOEXEC | MFD_ALLOW_SEALING } };
	int64_t fd = inject_call_with(thread, create, 0, NAME, sizeof(NAME));
	uint8_t *local = NULL;
	int64_t result = fd < 0 ? fd : map_local(thread->tid, fd, &local);
	int64_t remote = result < 0 ? result : map_remote(thread, fd);

	if (fd >= 0)
		call(thread, SYS_close, fd, 0, 0);
	result = remote < 0 ? remote : prepare_remote(thread, remote);
	if (result >= 0) {
		images_hide(thread->tracer->images, thread->space->images_key, remote,
			    remote + ARENA_BYTES);
		return arena_over(local, remote);
	}
	if (remote >= 0)
		call(thread, SYS_munmap, remote, ARENA_BYTES, 0);
	if (local)
		munmap(local, ARENA_BYTES);
	errno = (int)-result;
	return NULL;
}

void arena_unmap(struct arena *arena, struct thread *thread)
{
	call(thread, SYS_munmap, arena->remote, ARENA_BYTES, 0);
}

static void arena_clear(void *data)
{
	struct arena *arena = data;

	munmap(arena->local, ARENA_BYTES);
	g_mutex_clear(&arena->lock);
}

void arena_unref(struct arena *arena)
{
	g_atomic_rc_box_release_full(arena, arena_clear);
}

struct buffer *arena_take_buffer(struct arena *arena)
{
	struct buffer *buffer;

	g_mutex_lock(&arena->lock);
	buffer = arena->free;
	if (buffer)
		arena->free = buffer->next_free;
	g_mutex_unlock(&arena->lock);
	if (buffer)
		g_atomic_rc_box_acquire(arena);
	return buffer;
}

/* The last one released is the next one taken, so that few are ever touched. */
void arena_release_buffer(void *data)
{
	struct buffer *buffer = data;
	struct arena *arena = buffer->arena;

	g_mutex_lock(&arena->lock);
	buffer->next_free = arena->free;
	arena->free = buffer;
	g_mutex_unlock(&arena->lock);
	arena_unref(arena);
}
