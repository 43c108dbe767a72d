/* SPDX-License-Identifier: MIT */
/* The program's mappings, which are some of those of the emulator's process. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <glib.h>

#include "swtrace/engines/qemu/standalone/plugin.h"

/* The host puts the emulator itself, its heap and its libraries above this. QEMU 7.2 keeps the
 * program below it, and later ones mix the two. */
#define EMULATOR_START (UINT64_C(0x55) << 40)

struct maps_line {
	struct qemu_region *region;
	bool shared;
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
static GTree *mapped; /* The ends of what the program has mapped, by start. Under plugin.lock. */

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
	line->shared = rights[3] == 's';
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

static const struct code_region *known_code_at(uint64_t address)
{
	for (const struct known_region *known = known_regions; known; known = known->next) {
		if (known->code.start <= address && address < known->code.end)
			return &known->code;
	}
	return NULL;
}

const struct code_region *regions_code_at(void *context UNUSED, uint64_t address)
{
	const struct code_region *code;

	pthread_mutex_lock(&plugin.lock);
	code = known_code_at(address);
	pthread_mutex_unlock(&plugin.lock);
	return code;
}

const struct code_region *plugin_locate(const struct qemu_plugin_insn *insn, uint64_t *physical)
{
	uint64_t address = qemu_plugin_insn_vaddr(insn);
	const struct code_region *code = known_code_at(address);
	struct known_region *known;
	struct maps_line line;

	*physical = 0;
	if (qemu_plugin_insn_haddr(insn))
		plugin.guest_base = (uintptr_t)qemu_plugin_insn_haddr(insn) - address;
	if (code)
		return code;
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

static int compare_addresses(const void *left, const void *right)
{
	return (left > right) - (left < right);
}

/* The last range that starts below `end`, if it reaches above `start`. */
static GTreeNode *find_mapped(uint64_t start, uint64_t end)
{
	GTreeNode *node;

	mapped = mapped ?: g_tree_new(compare_addresses);
	node = g_tree_lower_bound(mapped, (void *)end);
	node = node ? g_tree_node_previous(node) : g_tree_node_last(mapped);
	return node && (uintptr_t)g_tree_node_value(node) > start ? node : NULL;
}

static void set_mapped(uint64_t start, uint64_t end, bool is_mapped)
{
	for (GTreeNode *node; (node = find_mapped(start, end));) {
		const uintptr_t from = (uintptr_t)g_tree_node_key(node),
				to = (uintptr_t)g_tree_node_value(node);

		g_tree_remove(mapped, (void *)from);
		if (from < start)
			g_tree_insert(mapped, (void *)from, (void *)start);
		if (to > end)
			g_tree_insert(mapped, (void *)end, (void *)to);
	}
	if (is_mapped && start < end)
		g_tree_insert(mapped, (void *)start, (void *)end);
}

/* The emulator maps the program's file and its loader itself, but the host's loader does not. */
static bool is_the_programs(const struct maps_line *line)
{
	const struct qemu_region *region = line->region;
	Dl_info library;
	bool found;

	pthread_mutex_lock(&plugin.lock);
	found = find_mapped(region->start, region->end);
	pthread_mutex_unlock(&plugin.lock);
	return found || region->end <= EMULATOR_START ||
	       (region->inode && !line->shared &&
		!dladdr((void *)(region->start + plugin.guest_base), &library));
}

static void record_change(enum nrm_event_kind kind, uint64_t start, uint64_t length,
			  uint64_t offset, uint64_t protection, const char *path)
{
	uint64_t end = (start + length + QEMU_PAGE_BYTES - 1) & -QEMU_PAGE_BYTES;

	pthread_mutex_lock(&plugin.lock);
	set_mapped(start, end, kind == NRM_EVENT_MAP);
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

		if (region->start < region->end && (is_stack || is_the_programs(&line)))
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
