/* SPDX-License-Identifier: MIT */
/* The file or the vdso behind a region. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "swtrace/images/internal.h"
#include "swtrace/images/mapped_file.h"
#include "swtrace/system/proc.h"

#define COMPARED_CODE 256
#define FARTHEST_NEIGHBOUR 4

void module_free(void *data)
{
	struct module *module = data;

	elf_image_free(module->elf);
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
	if (!elf && (fd >= 0 || at->shared || !strcmp(at->path, "/dev/zero") ||
		     !strcmp(at->path, "/anon_hugepage")))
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
		if (images->guest)
			hold_elf(module, images->guest->vdso_size
						 ? elf_image_vdso_at(images->guest->vdso,
								     images->guest->vdso_size)
						 : NULL);
		else
			hold_elf(module, native ? elf_image_vdso() : NULL);
	}
	return module;
}

struct jit *jit_of(struct images *images, struct image_process *process)
{
	if (!process->jit) {
		process->jit = jit_new(images->guest ? 0 : process->pid, process->parent_jit,
				       process->fork_time);
		g_ptr_array_add(images->jits, process->jit);
	}
	return process->jit;
}

/* A compiler maps its jitdump file as code, for a profiler to see. */
static bool is_jitdump(const struct image_region *at)
{
	return (at->protection & PROT_EXEC) && g_str_has_suffix(at->path, ".dump") &&
	       g_str_has_prefix(strrchr(at->path, '/'), "/jit-");
}

struct module *module_of(struct images *images, struct image_process *process,
			 struct region *region)
{
	const struct image_region *at = &region->at;

	if (region->examined)
		return region->module;
	region->examined = true;
	if (*at->path == '/' && is_jitdump(at))
		jit_use_dump(jit_of(images, process), mapped_file_open(process->pid, region));
	else if (*at->path == '/')
		region->module = file_module(images, process, region);
	else if (!strcmp(at->path, "[vdso]"))
		region->module = vdso_module(images, region);
	if (region->module)
		region->bias = region->module->elf
				       ? elf_image_bias(region->module->elf, at->start,
							at->end - at->start, at->file_offset)
				       : at->start - at->file_offset;
	return region->module;
}

/* Whether the region lies where the module's code belongs, and holds that as far as we can see. */
static bool holds_code_of(pid_t pid, const struct image_region *at, const struct module *module,
			  uint64_t bias)
{
	GElf_Phdr segment;

	for (int i = 0; module && module->elf && gelf_getphdr(module->elf->elf, i, &segment); i++) {
		uint64_t start = MAX(at->start, segment.p_vaddr + bias);
		uint64_t end = MIN(at->end, segment.p_vaddr + segment.p_filesz + bias);
		size_t size = MIN(end - start, COMPARED_CODE);
		uint8_t in_file[COMPARED_CODE], in_memory[COMPARED_CODE];

		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && start < end)
			return elf_image_read(module->elf, start - bias, in_file, size) &&
			       !memcmp(in_file, in_memory,
				       proc_memory(pid, start, in_memory, size));
	}
	return false;
}

/* To get huge pages, a program copies its code to other memory and moves that over the file. */
struct module *module_of_code(struct images *images, struct image_process *process,
			      struct region *region)
{
	struct region *near = region;
	pid_t pid = images->guest ? 0 : process->pid;

	if (module_of(images, process, region) || region->place)
		return region->module;
	if (holds_code_of(pid, &region->at, region->replaced, region->bias))
		region->module = region->replaced;
	for (int i = 0; i < FARTHEST_NEIGHBOUR; i++)
		near = nrm_ranges_previous(process->regions, near->at.start) ?: near;
	for (int i = 0; near && !region->module && i < 2 * FARTHEST_NEIGHBOUR;
	     i++, near = nrm_ranges_next(process->regions, near->at.end)) {
		struct module *module = near->at.shared ? NULL : module_of(images, process, near);

		if (holds_code_of(pid, &region->at, module, near->bias)) {
			region->module = module;
			region->bias = near->bias;
		}
	}
	return region->module;
}
