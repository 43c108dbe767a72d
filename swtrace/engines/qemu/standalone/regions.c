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
#define EMULATOR_START (UINT64_C(0x55) << 40)

struct maps_line {
	struct qemu_region *region;
	union {
		uint64_t alignment;
		char storage[sizeof(struct qemu_region) + PATH_MAX];
	};
};

struct known_region {
	struct code_region code;
	struct known_region *next;
};

static struct known_region *known_regions;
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
		line->region->start = address & -QEMU_PAGE_BYTES;
		line->region->end = line->region->start + QEMU_PAGE_BYTES;
	}
	/* The host never runs the program's code, so it does not map it for that. */
	line->region->protection |= PROT_EXEC;
}

const struct code_region *plugin_locate(const struct qemu_plugin_insn *insn, uint64_t *physical)
{
	uint64_t address = qemu_plugin_insn_vaddr(insn);
	struct known_region *known;
	struct maps_line line;

	*physical = 0;
	if (qemu_plugin_insn_haddr(insn))
		plugin.guest_base = (uintptr_t)qemu_plugin_insn_haddr(insn) - address;
	for (known = known_regions; known; known = known->next) {
		if (known->code.start <= address && address < known->code.end)
			return &known->code;
	}
	describe_code(address, &line);
	known = malloc(sizeof(*known));
	if (!known || !link_add_region(line.region, line.region->path,
				       collector.has_function ? &plugin.process->search : NULL,
				       &known->code)) {
		free(known);
		return NULL;
	}
	known->next = known_regions;
	known_regions = known;
	return &known->code;
}

static void record_change(enum nrm_event_kind kind, uint64_t start, uint64_t length,
			  uint64_t offset, uint64_t protection, const char *path)
{
	uint64_t end = (start + length + QEMU_PAGE_BYTES - 1) & -QEMU_PAGE_BYTES;

	pthread_mutex_lock(&plugin.lock);
	for (struct known_region **link = &known_regions; *link;) {
		struct known_region *known = *link;

		if (known->code.start < end && start < known->code.end) {
			*link = known->next;
			free(known);
		} else {
			link = &known->next;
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

	if (call == isa->calls.mmap) {
		record_mmap(arguments, result);
	} else if (call == isa->calls.munmap) {
		record_change(NRM_EVENT_UNMAP, arguments[0], arguments[1], 0, 0, "");
	} else if (call == isa->calls.mremap) {
		record_change(NRM_EVENT_UNMAP, arguments[0], arguments[1], 0, 0, "");
		record_change(NRM_EVENT_MAP, result, arguments[2], 0, data, "");
	} else if (call == isa->calls.brk) {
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
			     NUMBERS(heap_start,
				     (heap_end + QEMU_PAGE_BYTES - 1) & -QEMU_PAGE_BYTES, 0,
				     PROT_READ | PROT_WRITE),
			     "[heap]");
}

void regions_after_fork(void)
{
	announced_epoch = QEMU_EPOCH_OFF;
}
