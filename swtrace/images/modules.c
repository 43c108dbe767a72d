/* SPDX-License-Identifier: MIT */
/* The file, the vdso or the generated code behind a region. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "swtrace/images/internal.h"
#include "swtrace/images/mapped_file.h"

void module_free(void *data)
{
	struct module *module = data;

	elf_image_free(module->elf);
	jit_map_free(module->jit);
	g_clear_pointer(&module->functions, g_hash_table_unref);
	g_free(module);
}

struct module *module_add(struct images *images, enum nrm_module_kind kind, const char *path,
			  const char *key)
{
	struct module *module = g_new0(struct module, 1);

	module->kind = kind;
	module->path = g_string_chunk_insert_const(images->paths, path);
	module->build_id = "";
	g_ptr_array_add(images->modules, module);
	if (key)
		g_hash_table_insert(images->modules_by_key, g_strdup(key), module);
	return module;
}

static void hold_elf(struct module *module, struct elf_image *elf)
{
	module->elf = elf;
	if (elf)
		module->build_id = elf->build_id;
}

/* The open descriptor keeps the inode from being reused, but not from being written over. */
static bool was_rewritten(const struct module *module)
{
	struct stat status;

	return module->elf && !fstat(module->elf->fd, &status) &&
	       memcmp(&status.st_mtim, &module->modified, sizeof(module->modified)) != 0;
}

/* NULL for a file that only holds generated code. */
static struct module *file_module(struct images *images, const struct image_process *process,
				  const struct region *region)
{
	const struct image_region *at = &region->at;
	g_autofree char *key =
		g_strdup_printf("%" PRIx64 " %" PRIx64 " %s", at->device, at->inode, at->path);
	struct module *module = g_hash_table_lookup(images->modules_by_key, key);
	struct stat status = { 0 };
	struct elf_image *elf;
	int fd;

	if (module && !was_rewritten(module))
		return module;
	fd = mapped_file_open(process->pid, region);
	if (fd >= 0 && !fstat(fd, &status))
		elf = elf_image_from_fd(fd, at->path);
	else
		elf = mapped_file_rebuild(process->pid, process->regions, region);
	if (!elf && (fd >= 0 || at->shared || !strcmp(at->path, "/dev/zero")))
		return NULL;
	/* A file that is out of reach now may be reached through the next process that maps it. */
	module = module_add(images, NRM_MODULE_FILE, at->path, elf ? key : NULL);
	hold_elf(module, elf);
	module->modified = status.st_mtim;
	return module;
}

static struct module *vdso_module(struct images *images, const struct region *region)
{
	bool native = region->at.start > UINT32_MAX;
	const char *key = native ? "vdso" : "vdso32";
	struct module *module = g_hash_table_lookup(images->modules_by_key, key);

	if (!module) {
		module = module_add(images, NRM_MODULE_VDSO, "[vdso]", key);
		hold_elf(module, native ? elf_image_vdso() : NULL);
	}
	return module;
}

struct module *module_of(struct images *images, struct image_process *process,
			 struct region *region)
{
	if (!region->module && *region->at.path == '/')
		region->module = file_module(images, process, region);
	else if (!region->module && !strcmp(region->at.path, "[vdso]"))
		region->module = vdso_module(images, region);
	if (region->module)
		return region->module;
	if (!process->anonymous) {
		process->anonymous = module_add(images, NRM_MODULE_ANONYMOUS, "[anon]", NULL);
		process->anonymous->jit = jit_map_new(process->pid);
	}
	region->module = process->anonymous;
	return region->module;
}

uint64_t region_bias(const struct region *region)
{
	const struct image_region *at = &region->at;

	if (region->module->elf)
		return elf_image_bias(region->module->elf, at->start, at->end - at->start,
				      at->file_offset);
	return region->module->kind == NRM_MODULE_ANONYMOUS ? 0 : at->start - at->file_offset;
}

static const GArray *module_entries(struct module *module, const char *name)
{
	GArray *entries;

	if (!module->functions)
		module->functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							  (GDestroyNotify)g_array_unref);
	entries = g_hash_table_lookup(module->functions, name);
	if (!entries) {
		entries = g_array_new(false, false, sizeof(uint64_t));
		elf_image_find_function(module->elf, name, entries);
		g_hash_table_insert(module->functions, g_strdup(name), entries);
	}
	return entries;
}

void images_find_function(struct images *images, pid_t pid, const char *name, GArray *addresses)
{
	LOCKED(images);
	struct image_process *process = find_process(images, pid);

	for (size_t i = 0; process && i < process->regions->len; i++) {
		struct region *region = regions_get(process->regions, i);
		const GArray *entries;

		if (!(region->at.protection & PROT_EXEC) ||
		    !module_of(images, process, region)->elf)
			continue;
		entries = module_entries(region->module, name);
		for (size_t j = 0; j < entries->len; j++) {
			uint64_t address =
				g_array_index(entries, uint64_t, j) + region_bias(region);

			if (address >= region->at.start && address < region->at.end)
				g_array_append_val(addresses, address);
		}
	}
}
