/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/standalone/plugin/spaces.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct mapping {
	uint64_t start, end, file_offset;
	uint32_t protection;
	const char *path; /* Interned. */
	const struct code_region *code; /* NULL until it is needed. */
};

static const char *sysroot = "";
static struct mapping init_code;
/* By a text that describes them. Processes that map a file alike share its blocks. */
static GHashTable *regions;

void spaces_set_sysroot(const char *path)
{
	sysroot = g_intern_string(path);
}

void spaces_add_init(uint64_t start, uint64_t end, const char *path)
{
	init_code = (struct mapping){ start, end, 0, PROT_READ | PROT_EXEC, g_intern_string(path),
				      NULL };
}

static int compare_addresses(const void *a, const void *b, void *data UNUSED)
{
	return (a > b) - (a < b);
}

static void put(struct address_space *space, const struct mapping *mapping)
{
	g_tree_insert(space->mappings, GSIZE_TO_POINTER(mapping->end),
		      g_memdup2(mapping, sizeof(*mapping)));
}

static gboolean inherit(void *end UNUSED, void *mapping, void *space)
{
	put(space, mapping);
	return false;
}

struct address_space *space_new(const struct kernel_task *task, const struct address_space *parent)
{
	struct address_space *space = g_rc_box_new0(struct address_space);

	space->pid = task->pid;
	memcpy(space->name, task->name, sizeof(space->name));
	space->mappings = g_tree_new_full(compare_addresses, NULL, NULL, g_free);
	if (parent)
		g_tree_foreach(parent->mappings, inherit, space);
	return space;
}

static void clear_space(void *space)
{
	g_tree_unref(((struct address_space *)space)->mappings);
}

void space_release(struct address_space *space)
{
	g_rc_box_release_full(space, clear_space);
}

/* The first that ends after the address. They are kept by their ends. */
static struct mapping *mapping_from(struct address_space *space, uint64_t address)
{
	GTreeNode *node = g_tree_upper_bound(space->mappings, GSIZE_TO_POINTER(address));

	return node ? g_tree_node_value(node) : NULL;
}

static void cut_out(struct address_space *space, uint64_t start, uint64_t end)
{
	for (struct mapping *found; (found = mapping_from(space, start)) && found->start < end;) {
		struct mapping below = *found, above = *found;

		g_tree_remove(space->mappings, GSIZE_TO_POINTER(found->end));
		below.end = start;
		above.start = end;
		above.file_offset += above.path[0] == '/' ? end - below.start : 0;
		if (below.start < below.end)
			put(space, &below);
		if (above.start < above.end)
			put(space, &above);
	}
}

static const struct code_region *code_of(struct mapping *mapping, int32_t pid)
{
	struct qemu_region region = { .start = mapping->start,
				      .end = mapping->end,
				      .file_offset = mapping->file_offset,
				      .protection = mapping->protection | PROT_EXEC };
	g_autofree char *key = NULL;
	struct stat file = { 0 };
	struct code_region *code;

	if (mapping->code)
		return mapping->code;
	if (mapping->path[0] == '/')
		stat(mapping->path, &file);
	key = g_strdup_printf("%" PRIx64 " %" PRIx64 " %" PRIx64 " %d %lx %lx.%lx %s", region.start,
			      region.end, region.file_offset, mapping->path[0] ? 0 : pid,
			      (unsigned long)file.st_ino, (unsigned long)file.st_mtim.tv_sec,
			      file.st_mtim.tv_nsec, mapping->path);
	if (!regions)
		regions = g_hash_table_new(g_str_hash, g_str_equal);
	mapping->code = g_hash_table_lookup(regions, key);
	if (mapping->code)
		return mapping->code;
	code = g_new(struct code_region, 1);
	machine.shared->searching_pid = pid;
	if (!link_add_region(&region, mapping->path,
			     mapping->path[0] ? &machine.shared->search : NULL, code)) {
		g_free(code);
		return NULL;
	}
	g_hash_table_insert(regions, g_steal_pointer(&key), code);
	return mapping->code = code;
}

const struct code_region *space_code_at(struct address_space *space, uint64_t address)
{
	struct mapping *mapping = mapping_from(space, address);

	if (!mapping || mapping->start > address)
		mapping = address - init_code.start < init_code.end - init_code.start ? &init_code
										      : NULL;
	return mapping ? code_of(mapping, space->pid) : NULL;
}

const struct code_region *space_unknown_code(uint64_t address)
{
	uint64_t page = address & -(uint64_t)QEMU_PAGE_BYTES;

	return code_of(
		&(struct mapping){ .start = page, .end = page + QEMU_PAGE_BYTES, .path = "" }, 0);
}

static gboolean tell_mapping(void *end UNUSED, void *data, void *context UNUSED)
{
	const struct mapping *mapping = data;

	return !record_event(
		NRM_EVENT_MAP,
		NUMBERS(mapping->start, mapping->end, mapping->file_offset, mapping->protection),
		mapping->path);
}

void space_announce(struct address_space *space)
{
	if (!space->announced)
		g_tree_foreach(space->mappings, tell_mapping, NULL);
	space->announced = true;
}

static void add(struct address_space *space, struct mapping *mapping, bool tell)
{
	/* The collector opens the file now, since it may be gone by the time that its code runs. */
	if ((mapping->protection & PROT_EXEC) && mapping->path[0] == '/')
		code_of(mapping, space->pid);
	cut_out(space, mapping->start, mapping->end);
	put(space, mapping);
	space->announced &= tell;
	if (tell)
		tell_mapping(NULL, mapping, NULL);
}

static const char *host_path(const char *path)
{
	g_autofree char *within = g_strconcat(sysroot, path, NULL);

	return g_intern_string(*path == '/' && access(within, F_OK) == 0 ? within : path);
}

void space_map(struct address_space *space, const struct kernel_mapping *mapping, bool tell)
{
	add(space,
	    &(struct mapping){ mapping->start, mapping->end, mapping->file_offset,
			       mapping->protection, host_path(mapping->path), NULL },
	    tell);
}

static uint64_t whole_pages(uint64_t length)
{
	return (length + layout_page_bytes() - 1) & -layout_page_bytes();
}

void space_unmap(struct address_space *space, uint64_t start, uint64_t length, bool tell)
{
	uint64_t end = start + whole_pages(length);

	if (start >= end || (start & (layout_page_bytes() - 1)) || is_kernel_address(end))
		return;
	cut_out(space, start, end);
	space->announced &= tell;
	if (tell)
		record_event(NRM_EVENT_UNMAP, NUMBERS(start, end), "");
}

void space_remap(struct address_space *space, const uint64_t *arguments, uint64_t start, bool tell)
{
	const struct mapping *old = mapping_from(space, arguments[0]);
	struct mapping moved;

	if (!old || old->start > arguments[0])
		return;
	moved = (struct mapping){
		.start = start,
		.end = start + whole_pages(arguments[2]),
		.file_offset =
			old->path[0] == '/' ? old->file_offset + arguments[0] - old->start : 0,
		.protection = old->protection,
		.path = old->path,
	};
	if (!(arguments[3] & MREMAP_DONTUNMAP))
		space_unmap(space, arguments[0], arguments[1], tell);
	add(space, &moved, tell);
}
