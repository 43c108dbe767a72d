/* SPDX-License-Identifier: MIT */
/* What the files behind images.h share. Its functions expect the lock to be held. */
#ifndef SWTRACE_IMAGES_INTERNAL_H
#define SWTRACE_IMAGES_INTERNAL_H

#include "symbols/elf_image.h"
#include "symbols/kernel.h"
#include "swtrace/images/jit.h"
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
	struct jit_edition *edition; /* Of generated code */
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
	struct nrm_ranges *regions;
	struct nrm_ranges *hidden;
	struct jit *jit; /* NULL until it runs generated code. */
	struct module *generated; /* Of the jit's latest edition */
	struct jit *parent_jit;
	uint64_t fork_time;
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
	GPtrArray *jits;
	GHashTable *sought; /* From each name given to images_find_function() to whether it was
			       found. */
	const struct guest_system *guest; /* NULL for this machine. */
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
/* Of a file or the vdso; NULL for other memory. It also sets the region's bias. */
struct module *module_of(struct images *images, struct image_process *process,
			 struct region *region);
/* The same for a region that is about to run, which may hold a copy of a file's code. */
struct module *module_of_code(struct images *images, struct image_process *process,
			      struct region *region);
struct jit *jit_of(struct images *images, struct image_process *process);

GHashTable *places_new_set(void);
struct place *place_add(struct images *images, struct module *module, struct nrm_mapping range);
/* Of an address in the region, at a time as for jit_edition_at(). */
struct place *place_at(struct images *images, struct image_process *process, struct region *region,
		       uint64_t address, uint64_t time);
/* Defines it in the trace, once, and returns its id there. */
uint32_t place_store(struct images *images, struct place *place);

#endif
