/* SPDX-License-Identifier: MIT */
/* Modules at their run-time addresses: what is there, and its entry in the trace. */
#include "swtrace/images/internal.h"

static unsigned int place_hash(const void *key)
{
	const struct place *place = key;

	return (place->stored.start >> 12) * 31 + (place->stored.end >> 12) * 7 +
	       g_direct_hash(place->module);
}

static int place_equal(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return a->module == b->module && a->stored.start == b->stored.start &&
	       a->stored.end == b->stored.end && a->stored.bias == b->stored.bias;
}

GHashTable *places_new_set(void)
{
	return g_hash_table_new_full(place_hash, place_equal, g_free, NULL);
}

static void put_at(GPtrArray *places, uint32_t index, struct place *place)
{
	if (places->len <= index)
		g_ptr_array_set_size(places, index + 1);
	places->pdata[index] = place;
}

static struct place *place_in(const GPtrArray *places, uint32_t index)
{
	return index < places->len ? places->pdata[index] : NULL;
}

struct place *place_add(struct images *images, struct module *module, struct nrm_mapping range)
{
	struct place wanted = { .stored = range, .module = module };
	struct place *place = g_hash_table_lookup(images->known_places, &wanted);

	if (place)
		return place;
	place = g_memdup2(&wanted, sizeof(wanted));
	g_hash_table_add(images->known_places, place);
	place->number = g_hash_table_size(images->known_places);
	put_at(images->places, place->number, place);
	return place;
}

static struct nrm_module stored_module(const struct module *module)
{
	return (struct nrm_module){ .kind = module->kind,
				    .path = module->path,
				    .build_id = module->build_id };
}

static void store_checksum(struct images *images, const struct module *module)
{
	g_autofree char *key = NULL, *value = NULL;

	if (!module->elf || *module->build_id || module->elf->fd < 0)
		return;
	key = g_strdup_printf(CHECKSUM_PROPERTY, module->id);
	value = g_strdup_printf("%08x", elf_image_checksum(module->elf));
	nrm_define_property(images->writer, key, value);
}

uint32_t place_store(struct images *images, struct place *place)
{
	struct nrm_module module;

	if (!place || place->stored.id)
		return place ? place->stored.id : 0;
	module = stored_module(place->module);
	if (!place->module->id) {
		place->module->id = nrm_define_module(images->writer, &module);
		store_checksum(images, place->module);
	}
	place->stored.module = place->module->id;
	place->stored.id = nrm_define_mapping(images->writer, &place->stored);
	put_at(images->mappings, place->stored.id, place);
	return place->stored.id;
}

static struct module *generated_module(struct images *images, struct image_process *process,
				       uint64_t address, uint64_t time)
{
	struct jit_edition *edition = jit_edition_at(jit_of(images, process), address, time);

	if (!process->generated || process->generated->edition != edition) {
		process->generated = module_add(images, NRM_MODULE_ANONYMOUS, "[anon]", NULL);
		process->generated->edition = edition;
	}
	return process->generated;
}

struct place *place_at(struct images *images, struct image_process *process, struct region *region,
		       uint64_t address, uint64_t time)
{
	struct module *module = module_of_code(images, process, region)
					?: generated_module(images, process, address, time);
	struct nrm_mapping range = { .start = region->at.start,
				     .end = region->at.end,
				     .file_offset = region->at.file_offset,
				     .bias = region->module ? region->bias : 0 };

	if (!region->place || region->place->module != module)
		region->place = place_add(images, module, range);
	return region->place;
}

uint32_t images_store_place(struct images *images, uint32_t place)
{
	LOCKED(images);

	return place_store(images, place_in(images->places, place));
}

uint32_t images_mapping(struct images *images, pid_t pid, uint64_t address)
{
	LOCKED(images);
	struct image_process *process = find_process(images, pid);
	struct region *region = process ? regions_at(process->regions, address) : NULL;

	return region ? place_store(images, place_at(images, process, region, address, 0)) : 0;
}

void images_describe_place(struct images *images, uint32_t number, struct nrm_mapping *mapping,
			   struct nrm_module *module)
{
	LOCKED(images);
	const struct place *place = place_in(images->places, number);

	*mapping = place->stored;
	*module = stored_module(place->module);
}

/* `bias` turns the symbol's start into a run-time address. */
static void store_symbol(struct images *images, struct place *place, const struct symbol *symbol,
			 uint64_t bias, bool is_new)
{
	struct nrm_symbol stored = { .module = place->module->id,
				     .start = symbol->start + bias - place->stored.bias,
				     .size = symbol->size,
				     .name = symbol->name };

	if (is_new)
		nrm_define_symbol(images->writer, &stored);
	place->named_start = symbol->start + bias;
	place->named_size = symbol->size;
}

void images_name(struct images *images, uint32_t id, uint64_t address)
{
	LOCKED(images);
	struct place *place = place_in(images->mappings, id);
	struct module *module;

	if (!place || address - place->named_start < place->named_size)
		return;
	module = place->module;
	if (module->edition) {
		jit_edition_want(module->edition, module->id, address);
	} else if (module->elf) {
		struct symbol *symbol = elf_image_symbol(module->elf, address - place->stored.bias);

		if (symbol) {
			store_symbol(images, place, symbol, place->stored.bias, !symbol->stored);
			symbol->stored = true;
		}
	} else if (module->kind == NRM_MODULE_KERNEL || module->kind == NRM_MODULE_KERNEL_MODULE) {
		const struct symbol *symbol = symbols_at(images->kernel->symbols, address);

		if (symbol)
			store_symbol(images, place, symbol, 0,
				     g_hash_table_add(images->kernel_named,
						      GSIZE_TO_POINTER(symbol->start)));
	}
}

struct image_function images_function(struct images *images, uint32_t number, uint64_t address)
{
	LOCKED(images);
	const struct place *place = place_in(images->places, number);
	struct elf_image *elf = place ? place->module->elf : NULL;
	uint64_t bias = elf ? place->stored.bias : 0;
	const struct symbol *symbol = elf ? elf_image_symbol(elf, address - bias)
				      : images->kernel
					      ? symbols_at(images->kernel->symbols, address)
					      : NULL;

	if (!symbol)
		return (struct image_function){ .name = "" };
	return (struct image_function){ symbol->start + bias, symbol->size, symbol->name };
}
