/* SPDX-License-Identifier: MIT */
/* What the files behind images.h share. Its functions expect the lock to be held. */
#ifndef SWTRACE_IMAGES_INTERNAL_H
#define SWTRACE_IMAGES_INTERNAL_H

#include "symbols/elf_image.h"
#include "swtrace/images/jit_map.h"
#include "symbols/kernel.h"
#include "swtrace/images/regions.h"

#define LOCKED(images) \
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(images)->lock)

struct module {
	uint32_t id; /* 0 until code in it runs. */
	enum nrm_module_kind kind;
	const char *path;
	const char *build_id;
	struct elf_image *elf;
	struct timespec modified;
	struct jit_map *jit;
	GHashTable *functions; /* From a name to a GArray of entries. */
};

struct place {
	uint32_t number;
	struct nrm_mapping stored; /* Its id is 0 until the trace holds it. */
	struct module *module;
	uint64_t named_start, named_size; /* The symbol stored last, at its run-time address. */
};

struct image_process {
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
	GPtrArray *places; /* By number */
	GHashTable *known_places;
	GPtrArray *mappings; /* The places that the trace holds, by their id there. */
	struct kernel_symbols *kernel;
	uint32_t *kernel_mappings; /* By part */
	uint64_t kernel_read_time;
	GHashTable *kernel_named;
	struct unwinder *unwinder; /* NULL until needed. */
	char *notice;
};

static inline struct image_process *find_process(struct images *images, pid_t pid)
{
	return g_hash_table_lookup(images->processes, GINT_TO_POINTER(pid));
}

/* A module with a key is shared by all processes. */
struct module *module_add(struct images *images, enum nrm_module_kind kind, const char *path,
			  const char *key);
void module_free(void *module);
struct module *module_of(struct images *images, struct image_process *process,
			 struct region *region);
/* What turns an address in the region's file into a run-time address. It needs its module. */
uint64_t region_bias(const struct region *region);

GHashTable *places_new_set(void);
struct place *place_add(struct images *images, struct module *module, struct nrm_mapping range);
/* Accepts a NULL region. */
struct place *place_at(struct images *images, struct image_process *process, struct region *region);
/* Defines it in the trace, once, and returns its id there. */
uint32_t place_store(struct images *images, struct place *place);

#endif
