// SPDX-License-Identifier: MIT
#include "swtrace/tracer/mappings.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/system/proc.h"
#include "swtrace/tracer/stops.h"

#define STACK_ROOM (8 << 20)
#define LARGEST_ORDINARY_BLOCK (1 << 20) /* Files of huge pages have larger ones. */
#define LARGEST_LIKELY_SEGMENT (64ULL << 30)
#define ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

struct claim mappings_claim(const struct system_call *call)
{
	const uint64_t *args = call->args;

	switch (call->number) {
	case SYS_mmap:
		return (struct claim){ args[0],
				       args[0] || args[3] & MAP_FIXED ? args[0] + args[1] : 0 };
	case SYS_munmap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
	case SYS_madvise:
		return (struct claim){ args[0], args[0] + args[1] };
	case SYS_mremap:
		if (args[3] & MREMAP_FIXED)
			return (struct claim){ args[4], args[4] + args[2] };
		return (struct claim){ args[0],
				       args[0] + (args[3] & MREMAP_MAYMOVE ? args[1] : args[2]) };
	case SYS_shmat:
		/* The segment's size is not at hand. */
		return (struct claim){ args[1], args[1] ? args[1] + LARGEST_LIKELY_SEGMENT : 0 };
	default:
		return (struct claim){ 0 };
	}
}

void mappings_before_call(struct thread *thread)
{
	thread->mapping_calls_before = thread->space->mapping_calls;
	if (thread->space->accelerated && !thread->call.foreign)
		thread->tracer->accelerator->before_call(thread);
}

bool mappings_are_claimed(const struct space *space, uint64_t start, uint64_t end)
{
	for (const GList *link = space->threads; link; link = link->next) {
		const struct thread *thread = link->data;
		struct claim claim = mappings_claim(&thread->call.made);
		bool under_way = thread->run == RUN_IN_CALL || thread->run == RUN_ACCELERATED ||
				 thread->call.restarts;

		if (under_way && !thread->call.foreign && claim.start < end && start < claim.end)
			return true;
	}
	return false;
}

static void code_changed(struct thread *thread, uint64_t start, uint64_t size, bool unseen)
{
	struct space *space = thread->space;

	if (space->accelerated)
		space->tracer->accelerator->code_changed(space, start, start + size, unseen);
}

static char *descriptor_link(const struct thread *thread, uint64_t fd)
{
	return g_strdup_printf("/proc/%d/fd/%d", thread->tid, (int)fd);
}

/* The call's file may be /proc/self/mem, whose offsets are addresses. */
static void written_at(struct thread *thread, uint64_t offset, uint64_t size)
{
	g_autofree char *link = NULL, *path = NULL;
	struct image_region region;

	if (!space_region(thread->space, offset, &region) || !(region.protection & PROT_EXEC))
		return;
	link = descriptor_link(thread, thread->call.made.args[0]);
	path = g_file_read_link(link, NULL);
	if (path && g_str_has_suffix(path, "/mem"))
		code_changed(thread, offset, size, true);
}

static uint64_t page_up(uint64_t address)
{
	uint64_t page = getpagesize();

	return (address + page - 1) & -page;
}

static bool change_heap(struct thread *thread, uint64_t end)
{
	uint64_t before = thread->space->heap_end;
	struct image_region heap;

	thread->space->heap_end = end;
	if (!before || !space_region(thread->space, before - 1, &heap) || heap.inode ||
	    end <= heap.start)
		return false;
	heap.end = end;
	if (end < before)
		space_unmap(thread, end, before);
	else if (end > before)
		space_map(thread, &heap);
	return true;
}

/*
 * Some file systems show another device or path among the mappings than for an open file. So the
 * first file of each device is looked up there too.
 */
static bool apply_file_mapping(struct thread *thread, struct image_region region)
{
	g_autofree char *link = descriptor_link(thread, thread->call.made.args[4]);
	g_autofree char *path = g_file_read_link(link, NULL);
	GHashTable *devices = thread->tracer->plain_devices;
	struct image_region listed;
	struct stat file;

	if (!path || stat(link, &file) < 0 || !S_ISREG(file.st_mode) ||
	    file.st_blksize > LARGEST_ORDINARY_BLOCK)
		return false;
	region.path = path;
	region.device = file.st_dev;
	region.inode = file.st_ino;
	region.file_offset = thread->call.made.args[5];
	if (g_hash_table_contains(devices, GSIZE_TO_POINTER(file.st_dev))) {
		space_map(thread, &region);
		return true;
	}
	space_refresh(thread);
	if (space_region(thread->space, region.start, &listed) && listed.device == region.device &&
	    listed.inode == region.inode && strcmp(listed.path, path) == 0)
		g_hash_table_add(devices, GSIZE_TO_POINTER(file.st_dev));
	return true;
}

/* Applies a successful call, which is far cheaper than rereading all mappings. False if it cannot.
 */
static bool apply_call(struct thread *thread, uint64_t result)
{
	const uint64_t *args = thread->call.made.args;
	struct image_region region = { .protection = args[2] & ACCESS, .path = "" };
	uint64_t size = page_up(args[1]);

	switch (thread->call.made.number) {
	case SYS_mmap:
		if ((args[3] & (MAP_TYPE | MAP_HUGETLB | MAP_GROWSDOWN)) != MAP_PRIVATE)
			return false;
		region.start = result;
		region.end = result + size;
		if (!(args[3] & MAP_ANONYMOUS))
			return apply_file_mapping(thread, region);
		break;
	case SYS_mprotect:
		if (args[2] & ~ACCESS || !space_region(thread->space, args[0], &region) ||
		    args[0] + size > region.end || (region.protection | args[2]) & PROT_EXEC)
			return false;
		region.file_offset += region.inode ? args[0] - region.start : 0;
		region.start = args[0];
		region.protection = args[2];
		break;
	case SYS_munmap:
		space_unmap(thread, args[0], args[0] + size);
		return true;
	case SYS_brk:
		return change_heap(thread, page_up(result));
	default:
		return false;
	}
	region.end = region.start + size;
	space_map(thread, &region);
	return true;
}

void mappings_after_call(struct thread *thread, uint64_t result, bool failed)
{
	const uint64_t *args = thread->call.made.args;
	bool new_code = false;

	if (thread->call.foreign) {
		code_changed(thread, 0, UINT64_MAX, false);
		space_refresh(thread);
		return;
	}
	switch (thread->call.made.number) {
	case SYS_mmap:
		code_changed(thread, failed ? args[0] : result, args[1], false);
		new_code = args[2] & PROT_EXEC && !(args[3] & MAP_ANONYMOUS);
		break;
	case SYS_mremap:
		code_changed(thread, args[0], args[1], false);
		if (!failed)
			code_changed(thread, result, args[2], false);
		break;
	case SYS_munmap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
	case SYS_remap_file_pages:
		code_changed(thread, args[0], args[1], false);
		break;
	case SYS_shmat:
	case SYS_shmdt:
	case SYS_brk:
		break;
	case SYS_madvise:
		code_changed(thread, args[0], args[1], false);
		return;
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_pwritev2:
		written_at(thread, args[3], failed ? 0 : result);
		return;
	case SYS_rseq:
		if (!failed)
			thread->space->rseq_signature = args[3];
		return;
	case SYS_lseek:
		written_at(thread, result, !failed);
		return;
	default:
		return;
	}
	/* The kernel may have run two threads' calls in the other order. */
	if (failed || thread->space->mapping_calls != thread->mapping_calls_before ||
	    !apply_call(thread, result))
		space_refresh(thread);
	thread->space->mapping_calls++;
	if (new_code)
		function_search(thread);
}

/* Whether the accelerator's memory may be what a limit of the process has run into. */
static bool is_cramped(const struct thread *thread, int64_t result)
{
	int64_t number = thread->call.made.number;
	bool sets_limit =
		number == SYS_setrlimit || (number == SYS_prlimit64 && thread->call.made.args[2]);
	bool refused = result == -ENOMEM &&
		       (number == SYS_mmap || number == SYS_mremap || number == SYS_shmat);
	struct proc_status status;
	struct rlimit limit;

	if ((!sets_limit && !refused) || prlimit(thread->tid, RLIMIT_AS, NULL, &limit) < 0 ||
	    limit.rlim_cur == RLIM_INFINITY)
		return false;
	/* A stack that cannot grow gets no second try. */
	return refused || (proc_read_status(thread->tid, &status) &&
			   (status.size_kib << 10) + STACK_ROOM > limit.rlim_cur);
}

bool mappings_make_room(struct thread *thread, int64_t result)
{
	struct space *space = thread->space;

	if (!space->accelerated || thread->call.foreign || !is_cramped(thread, result) ||
	    !thread->tracer->accelerator->withdraw(thread) || result != -ENOMEM)
		return false;
	thread->cpu.pc = thread->step.execution.insn.address;
	cpu_prepare_call(&thread->cpu, &thread->call.made);
	thread->call.restarts = thread->cpu_changed = true;
	thread_resume(thread, RUN_TO_CALL, PTRACE_SYSCALL, 0);
	return true;
}
