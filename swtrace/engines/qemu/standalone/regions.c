/* SPDX-License-Identifier: MIT */
/* The program's mappings, which are the lower ones of the emulator's process. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "swtrace/engines/qemu/standalone/plugin.h"

/* The host puts the emulator itself, its heap and its libraries above this. */
#define EMULATOR_START (UINT64_C(1) << 46)
#define PAGE_BYTES 4096

struct maps_line {
	struct qemu_region *region;
	union {
		uint64_t alignment;
		char storage[sizeof(struct qemu_region) + PATH_MAX];
	};
};

static struct code_region *code_regions;
static uint32_t announced_epoch;
static uint64_t heap_start, heap_end;

static bool read_region(FILE *maps, struct maps_line *line)
{
	struct qemu_region *region = (struct qemu_region *)line->storage;
	char text[PATH_MAX + 128], rights[5];
	unsigned int major, minor;
	int path;

	if (!maps || !fgets(text, sizeof(text), maps) ||
	    sscanf(text, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &region->start, &region->end, rights, &region->file_offset, &major, &minor,
		   &region->inode, &path) != 7)
		return false;
	region->start -= plugin.guest_base;
	region->end -= plugin.guest_base;
	region->device = makedev(major, minor);
	region->protection =
		(rights[0] == 'r' ? PROT_READ : 0) | (rights[1] == 'w' ? PROT_WRITE : 0);
	text[strcspn(text, "\n")] = '\0';
	snprintf(region->path, PATH_MAX, "%s", region->inode ? text + path : "");
	line->region = region;
	return true;
}

static void describe_code(uint64_t address, struct maps_line *line)
{
	FILE *maps = fopen("/proc/thread-self/maps", "re");
	bool found = false;

	while (!found && read_region(maps, line))
		found = line->region->start <= address && address < line->region->end;
	if (maps)
		fclose(maps);
	if (!found) {
		memset(line->storage, 0, sizeof(line->storage));
		line->region = (struct qemu_region *)line->storage;
		line->region->start = address & -PAGE_BYTES;
		line->region->end = line->region->start + PAGE_BYTES;
	}
	/* The host never runs the program's code, so it does not map it for that. */
	line->region->protection |= PROT_EXEC;
}

static void ask_for_entries(struct code_region *code)
{
	struct qemu_process *process = plugin.process;

	QEMU_STORE(process->searched_region, code->id);
	qemu_ring_doorbell(plugin.shared);
	while (QEMU_LOAD(process->searched_region)) {
		if (!plugin_wait(&process->searched_region, code->id))
			return;
	}
	code->entry_count = process->entry_count % (QEMU_MAX_ENTRIES + 1);
	memcpy(code->entries, process->entries, sizeof(code->entries));
}

const struct code_region *regions_find_code(uint64_t address)
{
	struct code_region *code;
	struct maps_line line;
	size_t bytes;
	uint32_t id;

	for (code = code_regions; code; code = code->next) {
		if (code->start <= address && address < code->end)
			return code;
	}
	describe_code(address, &line);
	bytes = sizeof(*line.region) + strlen(line.region->path) + 1;
	id = arena_allocate(bytes);
	code = id ? malloc(sizeof(*code)) : NULL;
	if (!code)
		return NULL;
	memcpy(&plugin.shared->arena[id], line.region, bytes);
	*code = (struct code_region){
		.id = id,
		.start = line.region->start,
		.end = line.region->end,
		.next = code_regions,
	};
	code_regions = code;
	if (plugin.has_function)
		ask_for_entries(code);
	return code;
}

static void record_change(enum nrm_event_kind kind, uint64_t start, uint64_t length,
			  uint64_t offset, uint64_t protection, const char *path)
{
	uint64_t end = (start + length + PAGE_BYTES - 1) & -PAGE_BYTES;

	pthread_mutex_lock(&plugin.lock);
	for (struct code_region **link = &code_regions; *link;) {
		struct code_region *code = *link;

		if (code->start < end && start < code->end) {
			*link = code->next;
			free(code);
		} else {
			link = &code->next;
		}
	}
	pthread_mutex_unlock(&plugin.lock);
	if (thread_is_recording())
		thread_event(kind, NUMBERS(start, end, offset, protection), path);
	else
		QEMU_STORE(announced_epoch, QEMU_EPOCH_OFF);
}

static void record_mmap(const uint64_t *arguments, uint64_t start)
{
	char link[64], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", (int)arguments[4]);
	if ((arguments[3] & MAP_ANONYMOUS) || readlink(link, path, sizeof(path) - 1) < 0)
		path[0] = '\0';
	record_change(NRM_EVENT_MAP, start, arguments[1], path[0] ? arguments[5] : 0, arguments[2],
		      path);
}

void regions_update(int64_t call, const uint64_t *arguments, uint64_t result)
{
	const int data = PROT_READ | PROT_WRITE;

	if (call == plugin.guest->calls.mmap) {
		record_mmap(arguments, result);
	} else if (call == plugin.guest->calls.munmap) {
		record_change(NRM_EVENT_UNMAP, arguments[0], arguments[1], 0, 0, "");
	} else if (call == plugin.guest->calls.mremap) {
		record_change(NRM_EVENT_UNMAP, arguments[0], arguments[1], 0, 0, "");
		record_change(NRM_EVENT_MAP, result, arguments[2], 0, data, "");
	} else if (call == plugin.guest->calls.brk) {
		heap_start = heap_start ? heap_start : result;
		heap_end = result;
		if (heap_end > heap_start)
			record_change(NRM_EVENT_MAP, heap_start, heap_end - heap_start, 0, data,
				      "[heap]");
	}
}

void regions_announce(uint32_t epoch, uint64_t stack_pointer)
{
	static uint64_t first_stack;
	struct maps_line line;
	FILE *maps;

	if (__atomic_exchange_n(&announced_epoch, epoch, __ATOMIC_ACQ_REL) == epoch)
		return;
	if (!first_stack && gettid() == getpid())
		first_stack = stack_pointer;
	maps = fopen("/proc/thread-self/maps", "re");
	while (read_region(maps, &line)) {
		const struct qemu_region *region = line.region;
		bool is_stack = region->start <= first_stack && first_stack < region->end;

		if (region->end <= EMULATOR_START && region->start < region->end)
			thread_event(NRM_EVENT_MAP,
				     NUMBERS(region->start, region->end, region->file_offset,
					     region->protection),
				     is_stack ? "[stack]" : region->path);
	}
	if (maps)
		fclose(maps);
	if (heap_end > heap_start)
		thread_event(NRM_EVENT_MAP,
			     NUMBERS(heap_start, (heap_end + PAGE_BYTES - 1) & -PAGE_BYTES, 0,
				     PROT_READ | PROT_WRITE),
			     "[heap]");
}

void regions_after_fork(void)
{
	announced_epoch = QEMU_EPOCH_OFF;
}
