/* SPDX-License-Identifier: MIT */
/* The kernel and its modules as mappings of the trace. */
#include "swtrace/images/internal.h"

#define KERNEL_REREAD_NS 5000000000ULL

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

void images_use_guest(struct images *images, const struct guest_system *guest)
{
	LOCKED(images);

	images->guest = guest;
	set_kernel(images, kernel_symbols_parse(g_strdup(guest->kallsyms)));
}

static const struct symbol *kernel_symbol(struct images *images, uint64_t address)
{
	if (!images->kernel)
		set_kernel(images, kernel_symbols_read());
	/* An address without a name may be in a module that was loaded since. */
	if (!images->guest && images->kernel->symbols->len &&
	    !symbols_at(images->kernel->symbols, address) &&
	    nrm_now() - images->kernel_read_time > KERNEL_REREAD_NS)
		set_kernel(images, kernel_symbols_read());
	return symbols_at(images->kernel->symbols, address);
}

static uint32_t define_kernel_part(struct images *images, const struct kernel_part *part)
{
	g_autofree char *path = kernel_part_path(part);
	g_autofree char *build_id =
		!images->guest
			? kernel_build_id(part)
			: build_id_in_notes(images->guest->kernel_notes,
					    *part->name ? 0 : images->guest->kernel_notes_size);
	g_autofree char *key = g_strdup_printf("%s %s", path, build_id);
	struct module *module = g_hash_table_lookup(images->modules_by_key, key);
	struct nrm_mapping range = { .start = part->start, .end = part->end, .bias = part->bias };

	if (!module) {
		module = module_add(images,
				    *part->name ? NRM_MODULE_KERNEL_MODULE : NRM_MODULE_KERNEL,
				    path, key);
		module->build_id = g_string_chunk_insert_const(images->paths, build_id);
	}
	/* The kernel itself also stands for the addresses that have no name. */
	if (!*part->name) {
		range.start = 1ULL << 63;
		range.end = UINT64_MAX;
	}
	return place_store(images, place_add(images, module, range));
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
