/* SPDX-License-Identifier: MIT */
#include "swtrace/images/images.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "swtrace/images/jit_map.h"
#include "swtrace/images/kernel.h"
#include "swtrace/images/mapped_file.h"

#define KERNEL_REREAD_NS 5000000000ULL
#define LOCKED(images) \
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(images)->lock)

struct module {
	uint32_t id; /* 0 until code in it runs. */
	enum nrm_module_kind kind;
	const char *path;
	struct elf_image *elf;
	struct timespec modified;
	struct jit_map *jit;
	GHashTable *functions; /* From a name to a GArray of entries. */
};

struct mapping {
	struct nrm_mapping stored;
	struct module *module;
	uint64_t named_start, named_size; /* The symbol stored last, at its run-time address. */
};

struct process {
	pid_t pid;
	GArray *regions;
	GArray *hidden;
	struct module *anonymous;
};

struct images {
	GMutex lock;
	struct nrm_writer *writer;
	GStringChunk *paths;
	GHashTable *processes;
	GPtrArray *modules;
	GHashTable *modules_by_key;
	GPtrArray *mappings; /* By id */
	GHashTable *mappings_by_place;
	struct kernel_symbols *kernel;
	uint32_t *kernel_mappings; /* By part */
	uint64_t kernel_read_time;
	GHashTable *kernel_named;
};

static void process_free(void *data)
{
	struct process *process = data;

	g_array_unref(process->regions);
	g_array_unref(process->hidden);
	g_free(process);
}

static void module_free(void *data)
{
	struct module *module = data;

	elf_image_free(module->elf);
	jit_map_free(module->jit);
	g_clear_pointer(&module->functions, g_hash_table_unref);
	g_free(module);
}

static unsigned int place_hash(const void *key)
{
	const struct nrm_mapping *mapping = key;

	return (mapping->start >> 12) * 31 + (mapping->end >> 12) * 7 + mapping->module;
}

static int place_equal(const void *left, const void *right)
{
	const struct nrm_mapping *a = left, *b = right;

	return a->module == b->module && a->start == b->start && a->end == b->end &&
	       a->bias == b->bias;
}

struct images *images_new(struct nrm_writer *writer)
{
	struct images *images = g_new0(struct images, 1);

	g_mutex_init(&images->lock);
	images->writer = writer;
	images->paths = g_string_chunk_new(4096);
	images->processes = g_hash_table_new_full(NULL, NULL, NULL, process_free);
	images->modules = g_ptr_array_new_with_free_func(module_free);
	images->modules_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	images->mappings = g_ptr_array_new_with_free_func(g_free);
	images->mappings_by_place = g_hash_table_new(place_hash, place_equal);
	images->kernel_named = g_hash_table_new(NULL, NULL);
	return images;
}

void images_flush(struct images *images)
{
	LOCKED(images);

	for (size_t i = 0; i < images->modules->len; i++) {
		struct module *module = images->modules->pdata[i];

		if (module->jit)
			jit_map_store(module->jit, images->writer, module->id);
	}
}

void images_free(struct images *images)
{
	if (!images)
		return;
	g_hash_table_unref(images->processes);
	g_hash_table_unref(images->modules_by_key);
	g_hash_table_unref(images->mappings_by_place);
	g_hash_table_unref(images->kernel_named);
	g_ptr_array_unref(images->modules);
	g_ptr_array_unref(images->mappings);
	g_string_chunk_free(images->paths);
	kernel_symbols_free(images->kernel);
	g_free(images->kernel_mappings);
	g_mutex_clear(&images->lock);
	g_free(images);
}

static struct process *find_process(struct images *images, pid_t pid)
{
	return g_hash_table_lookup(images->processes, GINT_TO_POINTER(pid));
}

static struct process *need_process(struct images *images, pid_t pid)
{
	struct process *process = find_process(images, pid);

	if (process)
		return process;
	process = g_new(struct process, 1);
	*process = (struct process){ pid, regions_new(), regions_new(), NULL };
	g_hash_table_insert(images->processes, GINT_TO_POINTER(pid), process);
	return process;
}

/* A module with a key is shared by all processes. */
static struct module *add_module(struct images *images, enum nrm_module_kind kind, const char *path,
				 const char *key)
{
	struct module *module = g_new0(struct module, 1);

	module->kind = kind;
	module->path = g_string_chunk_insert_const(images->paths, path);
	g_ptr_array_add(images->modules, module);
	if (key)
		g_hash_table_insert(images->modules_by_key, g_strdup(key), module);
	return module;
}

/* The open descriptor keeps the inode from being reused, but not from being written over. */
static bool was_rewritten(const struct module *module)
{
	struct stat status;

	return module->elf && !fstat(module->elf->main.fd, &status) &&
	       memcmp(&status.st_mtim, &module->modified, sizeof(module->modified)) != 0;
}

/* NULL for a file that only holds generated code. */
static struct module *file_module(struct images *images, const struct process *process,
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
	module = add_module(images, NRM_MODULE_FILE, at->path, elf ? key : NULL);
	module->elf = elf;
	module->modified = status.st_mtim;
	return module;
}

static struct module *vdso_module(struct images *images, const struct region *region)
{
	bool native = region->at.start > UINT32_MAX;
	const char *key = native ? "vdso" : "vdso32";
	struct module *module = g_hash_table_lookup(images->modules_by_key, key);

	if (!module) {
		module = add_module(images, NRM_MODULE_VDSO, "[vdso]", key);
		module->elf = native ? mapped_file_vdso() : NULL;
	}
	return module;
}

static struct module *need_module(struct images *images, struct process *process,
				  struct region *region)
{
	if (!region->module && *region->at.path == '/')
		region->module = file_module(images, process, region);
	else if (!region->module && !strcmp(region->at.path, "[vdso]"))
		region->module = vdso_module(images, region);
	if (region->module)
		return region->module;
	if (!process->anonymous) {
		process->anonymous = add_module(images, NRM_MODULE_ANONYMOUS, "[anon]", NULL);
		process->anonymous->jit = jit_map_new(process->pid);
	}
	region->module = process->anonymous;
	return region->module;
}

/* Opens a file of code at once, since it may be gone by the time that its code has run. */
static void hold_file(struct images *images, struct process *process, struct region *region)
{
	if ((region->at.protection & PROT_EXEC) && *region->at.path == '/')
		need_module(images, process, region);
}

static void define_module(struct images *images, struct module *module, const char *build_id)
{
	struct nrm_module stored = { .kind = module->kind,
				     .path = module->path,
				     .build_id = build_id };

	if (!module->id)
		module->id = nrm_define_module(images->writer, &stored);
}

static uint32_t define_mapping(struct images *images, struct module *module,
			       struct nrm_mapping place)
{
	struct mapping *mapping;

	place.module = module->id;
	mapping = g_hash_table_lookup(images->mappings_by_place, &place);
	if (mapping)
		return mapping->stored.id;
	place.id = nrm_define_mapping(images->writer, &place);
	if (!place.id)
		return 0;
	mapping = g_new(struct mapping, 1);
	*mapping = (struct mapping){ .stored = place, .module = module };
	if (images->mappings->len <= place.id)
		g_ptr_array_set_size(images->mappings, place.id + 1);
	images->mappings->pdata[place.id] = mapping;
	g_hash_table_add(images->mappings_by_place, mapping);
	return place.id;
}

static uint64_t region_bias(const struct region *region)
{
	const struct image_region *at = &region->at;

	if (region->module->elf)
		return elf_image_bias(region->module->elf, at->start, at->end - at->start,
				      at->file_offset);
	return region->module->kind == NRM_MODULE_ANONYMOUS ? 0 : at->start - at->file_offset;
}

/* When the first thread has exited, only the others show the address space. */
static char *read_maps(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid), *tasks = NULL;
	g_autoptr(GDir) threads = NULL;
	char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL) || *text)
		return text;
	g_clear_pointer(&text, g_free);
	tasks = g_strdup_printf("/proc/%d/task", pid);
	threads = g_dir_open(tasks, 0, NULL);
	for (const char *tid; threads && (tid = g_dir_read_name(threads));) {
		g_autofree char *other = g_build_filename(tasks, tid, "maps", NULL);

		if (g_file_get_contents(other, &text, NULL, NULL) && *text)
			return text;
		g_clear_pointer(&text, g_free);
	}
	return NULL;
}

static void reread(struct images *images, pid_t pid, GArray *events)
{
	LOCKED(images);
	g_autofree char *text = read_maps(pid);
	g_autoptr(GArray) before = NULL;
	struct process *process;

	if (!text)
		return;
	process = need_process(images, pid);
	before = process->regions;
	process->regions = regions_parse(text, images->paths);
	for (size_t i = 0; i < process->hidden->len; i++)
		regions_remove(process->regions, regions_get(process->hidden, i)->at.start,
			       regions_get(process->hidden, i)->at.end);
	regions_inherit(process->regions, before);
	for (size_t i = 0; i < process->regions->len; i++)
		hold_file(images, process, regions_get(process->regions, i));
	regions_compare(before, process->regions, events);
}

/* Without the lock, so that the receiver may call back. */
static void report(const GArray *events, images_change_fn *receiver, void *context)
{
	for (size_t i = 0; receiver && i < events->len; i++)
		receiver(context, &g_array_index(events, struct nrm_event, i));
}

void images_refresh(struct images *images, pid_t pid, images_change_fn *changed, void *context)
{
	g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct nrm_event));

	reread(images, pid, events);
	report(events, changed, context);
}

void images_list(struct images *images, pid_t pid, images_change_fn *each, void *context)
{
	g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct nrm_event));
	g_autoptr(GArray) nothing = regions_new();

	g_mutex_lock(&images->lock);
	regions_compare(nothing, need_process(images, pid)->regions, events);
	g_mutex_unlock(&images->lock);
	report(events, each, context);
}

void images_map(struct images *images, pid_t pid, const struct image_region *region)
{
	LOCKED(images);
	struct process *process = need_process(images, pid);
	struct region added = { .at = *region };

	if (region->start >= region->end)
		return;
	region_keep_path(&added, images->paths);
	hold_file(images, process, regions_put(process->regions, &added));
}

void images_unmap(struct images *images, pid_t pid, uint64_t start, uint64_t end)
{
	LOCKED(images);
	struct process *process = find_process(images, pid);

	if (!process)
		return;
	regions_remove(process->regions, start, end);
	regions_remove(process->hidden, start, end);
}

void images_hide(struct images *images, pid_t pid, uint64_t start, uint64_t end)
{
	LOCKED(images);
	struct process *process = need_process(images, pid);

	if (start >= end)
		return;
	regions_put(process->hidden, &(struct region){ .at = { start, end, .path = "" } });
	regions_remove(process->regions, start, end);
}

static void forget(struct images *images, pid_t pid)
{
	struct process *process = find_process(images, pid);
	struct module *module = process ? process->anonymous : NULL;

	if (module) {
		jit_map_store(module->jit, images->writer, module->id);
		jit_map_end(module->jit);
	}
	g_hash_table_remove(images->processes, GINT_TO_POINTER(pid));
}

void images_fork(struct images *images, pid_t parent, pid_t child)
{
	LOCKED(images);
	struct process *from = find_process(images, parent), *to;

	if (!from || parent == child)
		return;
	forget(images, child);
	to = need_process(images, child);
	g_array_append_vals(to->regions, from->regions->data, from->regions->len);
	g_array_append_vals(to->hidden, from->hidden->data, from->hidden->len);
}

void images_forget(struct images *images, pid_t pid)
{
	LOCKED(images);

	forget(images, pid);
}

bool images_region(struct images *images, pid_t pid, uint64_t address, struct image_region *ret)
{
	LOCKED(images);
	struct process *process = find_process(images, pid);
	const struct region *region = process ? regions_at(process->regions, address) : NULL;

	if (region)
		*ret = region->at;
	return region;
}

uint32_t images_mapping(struct images *images, pid_t pid, uint64_t address)
{
	LOCKED(images);
	struct process *process = find_process(images, pid);
	struct region *region = process ? regions_at(process->regions, address) : NULL;
	struct module *module;

	if (!region || region->mapping)
		return region ? region->mapping : 0;
	module = need_module(images, process, region);
	define_module(images, module, module->elf ? module->elf->build_id : "");
	region->mapping =
		define_mapping(images, module,
			       (struct nrm_mapping){ .start = region->at.start,
						     .end = region->at.end,
						     .file_offset = region->at.file_offset,
						     .bias = region_bias(region) });
	return region->mapping;
}

static void set_kernel(struct images *images, struct kernel_symbols *kernel)
{
	kernel_symbols_free(images->kernel);
	g_free(images->kernel_mappings);
	images->kernel = kernel;
	images->kernel_mappings = g_new0(uint32_t, images->kernel->parts->len);
	images->kernel_read_time = nrm_now();
}

void images_load_kernel(struct images *images)
{
	struct kernel_symbols *kernel = kernel_symbols_read();
	LOCKED(images);

	set_kernel(images, kernel);
}

static const struct symbol *kernel_symbol(struct images *images, uint64_t address)
{
	if (!images->kernel)
		set_kernel(images, kernel_symbols_read());
	/* An address without a name may be in a module that was loaded since. */
	if (images->kernel->symbols->len && !symbols_at(images->kernel->symbols, address) &&
	    nrm_now() - images->kernel_read_time > KERNEL_REREAD_NS)
		set_kernel(images, kernel_symbols_read());
	return symbols_at(images->kernel->symbols, address);
}

static uint32_t define_kernel_part(struct images *images, const struct kernel_part *part)
{
	g_autofree char *path = g_strdup_printf("[%s]", *part->name ? part->name : "kernel");
	g_autofree char *build_id = kernel_build_id(part);
	g_autofree char *key = g_strdup_printf("%s %s", path, build_id);
	struct module *module = g_hash_table_lookup(images->modules_by_key, key);
	struct nrm_mapping place = { .start = part->start, .end = part->end, .bias = part->bias };

	if (!module)
		module = add_module(images,
				    *part->name ? NRM_MODULE_KERNEL_MODULE : NRM_MODULE_KERNEL,
				    path, key);
	define_module(images, module, build_id);
	/* The kernel itself also stands for the addresses that have no name. */
	if (!*part->name) {
		place.start = 1ULL << 63;
		place.end = UINT64_MAX;
	}
	return define_mapping(images, module, place);
}

uint32_t images_kernel_mapping(struct images *images, uint64_t address)
{
	LOCKED(images);
	const struct symbol *symbol = kernel_symbol(images, address);
	size_t part = symbol ? symbol->owner : 0;

	if (!images->kernel_mappings[part])
		images->kernel_mappings[part] = define_kernel_part(
			images, &g_array_index(images->kernel->parts, struct kernel_part, part));
	return images->kernel_mappings[part];
}

static struct mapping *find_mapping(struct images *images, uint32_t id)
{
	return id < images->mappings->len ? images->mappings->pdata[id] : NULL;
}

/* `bias` turns the symbol's start into a run-time address. */
static void store_symbol(struct images *images, struct mapping *mapping,
			 const struct symbol *symbol, uint64_t bias, bool is_new)
{
	struct nrm_symbol stored = { .module = mapping->module->id,
				     .start = symbol->start + bias - mapping->stored.bias,
				     .size = symbol->size,
				     .name = symbol->name };

	if (is_new)
		nrm_define_symbol(images->writer, &stored);
	mapping->named_start = symbol->start + bias;
	mapping->named_size = symbol->size;
}

void images_name(struct images *images, uint32_t id, uint64_t address)
{
	LOCKED(images);
	struct mapping *mapping = find_mapping(images, id);
	struct module *module;

	if (!mapping || address - mapping->named_start < mapping->named_size)
		return;
	module = mapping->module;
	if (module->jit) {
		jit_map_want(module->jit, address);
	} else if (module->elf) {
		struct symbol *symbol =
			elf_image_symbol(module->elf, address - mapping->stored.bias);

		if (symbol) {
			store_symbol(images, mapping, symbol, mapping->stored.bias,
				     !symbol->stored);
			symbol->stored = true;
		}
	} else if (module->kind == NRM_MODULE_KERNEL || module->kind == NRM_MODULE_KERNEL_MODULE) {
		const struct symbol *symbol = symbols_at(images->kernel->symbols, address);

		if (symbol)
			store_symbol(images, mapping, symbol, 0,
				     g_hash_table_add(images->kernel_named,
						      GSIZE_TO_POINTER(symbol->start)));
	}
}

/* Turns a run-time address into the file's own. NULL for a mapping without an ELF file. */
static struct elf_image *locate(struct images *images, uint32_t id, uint64_t *address)
{
	const struct mapping *mapping = find_mapping(images, id);

	if (!mapping)
		return NULL;
	*address -= mapping->stored.bias;
	return mapping->module->elf;
}

struct image_function images_function(struct images *images, uint32_t mapping, uint64_t address)
{
	LOCKED(images);
	uint64_t own = address;
	struct elf_image *elf = locate(images, mapping, &own);
	const struct symbol *symbol = elf ? elf_image_symbol(elf, own) : NULL;

	if (!elf && images->kernel) {
		own = address;
		symbol = symbols_at(images->kernel->symbols, address);
	}
	if (!symbol)
		return (struct image_function){ .name = "" };
	return (struct image_function){ address - (own - symbol->start), symbol->size,
					symbol->name };
}

uint64_t images_entry(struct images *images, uint32_t id)
{
	LOCKED(images);
	const struct mapping *mapping = find_mapping(images, id);
	const struct elf_image *elf = mapping ? mapping->module->elf : NULL;

	return elf && elf->header.e_entry ? elf->header.e_entry + mapping->stored.bias : 0;
}

Dwarf_Frame *images_frame(struct images *images, uint32_t mapping, uint64_t address)
{
	LOCKED(images);
	struct elf_image *elf = locate(images, mapping, &address);

	return elf ? elf_image_frame(elf, address) : NULL;
}

bool images_read(struct images *images, uint32_t mapping, uint64_t address, void *buffer,
		 size_t size)
{
	LOCKED(images);
	struct elf_image *elf = locate(images, mapping, &address);

	return elf && elf_image_read(elf, address, buffer, size);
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
	struct process *process = find_process(images, pid);

	for (size_t i = 0; process && i < process->regions->len; i++) {
		struct region *region = regions_get(process->regions, i);
		const GArray *entries;

		if (!(region->at.protection & PROT_EXEC) ||
		    !need_module(images, process, region)->elf)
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

void images_find_kernel_function(struct images *images, const char *name, GArray *addresses)
{
	LOCKED(images);

	if (!images->kernel)
		set_kernel(images, kernel_symbols_read());
	for (size_t i = 0; i < images->kernel->aliases->len; i++) {
		const struct symbol *symbol = symbols_get(images->kernel->aliases, i);

		if (!strcmp(symbol->name, name))
			g_array_append_vals(addresses, &symbol->start, 1);
	}
}
