// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/kernel_symbols.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/lines.h"

#define MAX_MAP_BYTES (128 << 20)
/* KASLR moves a kernel by a multiple of this. */
#define SLIDE_ALIGNMENT 0x10000

static struct nrm_error *read_map(const char *path, struct kernel_symbols **ret)
{
	char *text = NULL;
	struct nrm_error *error = read_text(path, MAX_MAP_BYTES, &text);

	if (error)
		return nrm_error_remedy(error,
					"-kmap takes a System.map or a copy of /proc/kallsyms");
	*ret = kernel_symbols_parse(text);
	if ((*ret)->bad_line)
		return nrm_error_new(
			"line %zu of %s is not 'ADDRESS TYPE NAME'; give -kmap a System.map or a copy of /proc/kallsyms, or -k an image",
			(*ret)->bad_line, path);
	return NULL;
}

static const struct nrm_mapping *kernel_mapping(const struct replay *replay)
{
	const struct nrm_mapping *mapping;

	for (uint32_t id = 1; (mapping = nrm_trace_mapping(replay->trace, id)); id++) {
		const struct nrm_module *module = nrm_trace_module(replay->trace, mapping->module);

		if (module && module->kind == NRM_MODULE_KERNEL)
			break;
	}
	return mapping;
}

static struct nrm_error *read_image(const struct replay *replay, struct kernel_symbols **ret)
{
	const char *path = replay->settings.kernel_image;
	const struct nrm_mapping *mapping = kernel_mapping(replay);
	const char *wanted =
		mapping ? nrm_trace_module(replay->trace, mapping->module)->build_id : "";
	struct elf_image *image = elf_image_open(path);

	if (!image)
		return nrm_error_new("cannot read %s: %s; give -k an uncompressed vmlinux", path,
				     access(path, R_OK) ? strerror(errno) : "it is no ELF file");
	*ret = kernel_symbols_from_image(image);
	if (*wanted && strcmp(wanted, image->build_id) != 0 && !replay->settings.no_validation)
		return nrm_error_new(
			"%s is not the traced kernel, since its build id differs; give that of %s, or add -nv",
			path, replay->info->kernel);
	return NULL;
}

/* A function that the trace names too gives the distance; else the start of the text does. */
static uint64_t find_slide(const struct kernel_symbols *symbols, const struct replay *replay)
{
	const struct nrm_mapping *mapping = kernel_mapping(replay);
	g_autoptr(GHashTable) recorded = g_hash_table_new(g_str_hash, g_str_equal);
	const struct nrm_symbol *symbol;
	uint64_t slide = 0;

	if (!mapping)
		return 0;
	for (uint32_t id = 1; (symbol = nrm_trace_symbol(replay->trace, id)); id++)
		if (symbol->module == mapping->module)
			g_hash_table_insert(recorded, (char *)symbol->name, (void *)symbol);
	for (size_t i = 0; i < symbols->aliases->len; i++) {
		const struct symbol *entry = symbols_get(symbols->aliases, i);

		if (entry->rank == SYMBOL_DATA || entry->owner)
			continue;
		symbol = g_hash_table_lookup(recorded, entry->name);

		uint64_t distance =
			(symbol ? symbol->start + mapping->bias : mapping->start) - entry->start;

		if (distance % SLIDE_ALIGNMENT)
			continue;
		if (symbol)
			return distance;
		if (kernel_symbol_starts_text(entry))
			slide = distance;
	}
	if (g_hash_table_size(recorded))
		notice("the given kernel symbols fit none of the trace's own, so they may be of another kernel than %s",
		       replay->info->kernel);
	return slide;
}

/* Modules move on their own, so only a list from the same boot can name them. */
static void apply_slide(struct kernel_symbols *symbols, uint64_t slide)
{
	size_t kept = 0;

	for (size_t i = 0; i < symbols->symbols->len; i++) {
		struct symbol symbol = *symbols_get(symbols->symbols, i);

		symbol.start += slide;
		if (!slide || !symbol.owner)
			*symbols_get(symbols->symbols, kept++) = symbol;
	}
	g_array_set_size(symbols->symbols, kept);
}

struct nrm_error *kernel_symbols_load(const struct replay *replay, struct kernel_symbols **ret)
{
	const char *path = replay->settings.kernel_map ?: replay->settings.kernel_image;
	struct nrm_error *error;

	*ret = NULL;
	if (!path)
		return NULL;
	error = replay->settings.kernel_map ? read_map(path, ret) : read_image(replay, ret);
	if (!*ret)
		return error;
	if (!error && !(*ret)->symbols->len)
		error = nrm_error_new(
			"%s gives no symbol addresses; use an unstripped vmlinux, a System.map, or /proc/kallsyms as root reads it",
			path);
	if (error)
		kernel_symbols_free(g_steal_pointer(ret));
	else
		apply_slide(*ret, find_slide(*ret, replay));
	return error;
}

bool kernel_symbols_find(const struct kernel_symbols *symbols, const struct nrm_module *module,
			 uint64_t address, struct nrm_symbol *ret)
{
	const struct symbol *symbol = symbols_at(symbols->symbols, address);
	g_autofree char *path = NULL;

	if (!symbol)
		return false;
	*ret = (struct nrm_symbol){ 0, module->id, symbol->start, symbol->size, symbol->name };
	path = kernel_part_path(&g_array_index(symbols->parts, struct kernel_part, symbol->owner));
	return module->kind == NRM_MODULE_KERNEL ? !symbol->owner : !strcmp(path, module->path);
}
