// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/kernel_symbols.h"

#include <stdio.h>
#include <string.h>

#include "common/lines.h"
#include "post/code/binary.h"
#include "post/code/binutils.h"

#define MAX_LINE 1024
#define MAX_MAP_BYTES (128 << 20)
#define MAX_FUNCTION_BYTES (1 << 20)
/* KASLR moves a kernel by a multiple of this. */
#define SLIDE_ALIGNMENT 0x10000

struct entry {
	uint64_t address;
	const char *name; /* NULL for data, which only ends the function before it. */
	const char *module; /* As [name]; NULL in the kernel proper. */
};

struct kernel_symbols {
	GArray *entries;
	GStringChunk *strings;
	uint64_t slide;
};

static struct kernel_symbols *symbols_new(void)
{
	struct kernel_symbols *symbols = g_new0(struct kernel_symbols, 1);

	symbols->entries = TABLE_NEW(struct entry);
	symbols->strings = g_string_chunk_new(65536);
	return symbols;
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
	if (!symbols)
		return;
	g_array_unref(symbols->entries);
	g_string_chunk_free(symbols->strings);
	g_free(symbols);
}

static void add(struct kernel_symbols *symbols, uint64_t address, char type, const char *name,
		const char *module)
{
	const struct entry entry = {
		.address = address,
		.name = strchr("tTwW", type) ? g_string_chunk_insert(symbols->strings, name) : NULL,
		.module = *module ? g_string_chunk_insert_const(symbols->strings, module) : NULL,
	};

	if (address)
		g_array_append_val(symbols->entries, entry);
}

/* Of the names for one address, the one with the fewest leading underscores comes last. */
static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (!a->name || !b->name)
		return !b->name - !a->name;
	return (int)strspn(b->name, "_") - (int)strspn(a->name, "_");
}

static struct nrm_error *finish(struct kernel_symbols *symbols, const char *name,
				struct kernel_symbols **ret)
{
	if (!symbols->entries->len) {
		kernel_symbols_free(symbols);
		return nrm_error_new(
			"%s gives no symbol addresses; use an unstripped vmlinux, a System.map, or /proc/kallsyms as root reads it",
			name);
	}
	g_array_sort(symbols->entries, compare_entries);
	*ret = symbols;
	return NULL;
}

static bool parse_line(struct kernel_symbols *symbols, char *line)
{
	static const char space[] = " \t\r";
	char *rest, *end;
	const char *digits = strtok_r(line, space, &rest);

	if (!digits || *digits == '#' || !strcmp(digits, "U") || !strcmp(digits, "w"))
		return true;

	const char *type = strtok_r(NULL, space, &rest);
	const char *name = strtok_r(NULL, space, &rest);
	const char *module = strtok_r(NULL, space, &rest);
	uint64_t address = g_ascii_strtoull(digits, &end, 16);

	if (*end || !name || type[1])
		return false;
	add(symbols, address, *type, name, module ? module : "");
	return true;
}

struct nrm_error *kernel_symbols_parse(const char *name, const char *text, size_t size,
				       struct kernel_symbols **ret)
{
	struct kernel_symbols *symbols = symbols_new();
	const char line_end = memchr(text, '\n', size) ? '\n' : '\r';

	for (size_t at = 0, number = 1; at < size; number++) {
		const char *end = memchr(text + at, line_end, size - at);
		size_t length = end ? (size_t)(end - text) - at : size - at;
		g_autofree char *line = g_strndup(text + at, MIN(length, MAX_LINE));

		if (length > MAX_LINE || !parse_line(symbols, line)) {
			kernel_symbols_free(symbols);
			return nrm_error_new(
				"line %zu of %s is not 'ADDRESS TYPE NAME'; give -kmap a System.map or a copy of /proc/kallsyms, or -k an image",
				number, name);
		}
		at += length + 1;
	}
	return finish(symbols, name, ret);
}

static struct nrm_error *read_map(const char *path, struct kernel_symbols **ret)
{
	g_autofree char *text = NULL;
	struct nrm_error *error = read_text(path, MAX_MAP_BYTES, &text);

	if (error)
		return nrm_error_remedy(error,
					"-kmap takes a System.map or a copy of /proc/kallsyms");
	return kernel_symbols_parse(path, text, strlen(text), ret);
}

static const struct nrm_mapping *kernel_mapping(const struct replay *replay)
{
	const struct nrm_mapping *mapping;

	for (uint32_t id = 1; (mapping = nrm_reader_mapping(replay->reader, id)); id++) {
		const struct nrm_module *module =
			nrm_reader_module(replay->reader, mapping->module);

		if (module && module->kind == NRM_MODULE_KERNEL)
			break;
	}
	return mapping;
}

static bool is_other_build(const bfd *image, const struct replay *replay)
{
	const struct nrm_mapping *mapping = kernel_mapping(replay);
	const char *wanted =
		mapping ? nrm_reader_module(replay->reader, mapping->module)->build_id : "";
	const struct bfd_build_id *id = image->build_id;
	g_autofree char *found = id ? build_id_text(id->data, (ssize_t)id->size) : NULL;

	return *wanted && g_strcmp0(wanted, found) != 0 && !replay->settings.no_validation;
}

static struct nrm_error *read_symbol_table(bfd *image, const char *path,
					   struct kernel_symbols **ret)
{
	struct kernel_symbols *symbols = symbols_new();
	long bytes = bfd_get_symtab_upper_bound(image);
	g_autofree asymbol **table = bytes > 0 ? g_try_malloc(bytes) : NULL;
	long count = table ? bfd_canonicalize_symtab(image, table) : 0;

	for (long i = 0; i < count; i++)
		if (!(table[i]->flags & (BSF_SECTION_SYM | BSF_FILE)))
			add(symbols, bfd_asymbol_value(table[i]), bfd_decode_symclass(table[i]),
			    table[i]->name, "");
	return finish(symbols, path, ret);
}

static struct nrm_error *read_image(const struct replay *replay, struct kernel_symbols **ret)
{
	const char *path = replay->settings.kernel_image;
	struct nrm_error *error;

	bfd_init();

	bfd *image = bfd_openr(path, NULL);

	if (!image || !bfd_check_format(image, bfd_object))
		error = nrm_error_new("cannot read %s: %s; give -k an uncompressed vmlinux", path,
				      bfd_errmsg(bfd_get_error()));
	else if (is_other_build(image, replay))
		error = nrm_error_new(
			"%s is not the traced kernel, since its build id differs; give that of %s, or add -nv",
			path, replay->info->kernel);
	else
		error = read_symbol_table(image, path, ret);
	if (image)
		bfd_close(image);
	return error;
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
	for (uint32_t id = 1; (symbol = nrm_reader_symbol(replay->reader, id)); id++)
		if (symbol->module == mapping->module)
			g_hash_table_insert(recorded, (char *)symbol->name, (void *)symbol);
	for (size_t i = 0; i < symbols->entries->len; i++) {
		const struct entry *entry = &g_array_index(symbols->entries, struct entry, i);

		if (!entry->name || entry->module)
			continue;
		symbol = g_hash_table_lookup(recorded, entry->name);

		uint64_t distance =
			(symbol ? symbol->start + mapping->bias : mapping->start) - entry->address;

		if (distance % SLIDE_ALIGNMENT)
			continue;
		if (symbol)
			return distance;
		if (!strcmp(entry->name, "_text") || !strcmp(entry->name, "_stext"))
			slide = distance;
	}
	if (g_hash_table_size(recorded))
		notice("the given kernel symbols fit none of the trace's own, so they may be of another kernel than %s",
		       replay->info->kernel);
	return slide;
}

struct nrm_error *kernel_symbols_load(const struct replay *replay, struct kernel_symbols **ret)
{
	*ret = NULL;
	if (replay->settings.kernel_map)
		NRM_TRY(read_map(replay->settings.kernel_map, ret));
	else if (replay->settings.kernel_image)
		NRM_TRY(read_image(replay, ret));
	if (*ret)
		(*ret)->slide = find_slide(*ret, replay);
	return NULL;
}

bool kernel_symbols_find(const struct kernel_symbols *symbols, const struct nrm_module *module,
			 uint64_t address, struct nrm_symbol *ret)
{
	const struct entry *entries = (const struct entry *)symbols->entries->data;
	bool proper = module->kind == NRM_MODULE_KERNEL;
	size_t low = 0, high = symbols->entries->len;

	/* Modules move on their own, so only a list from the same boot can name them. */
	if (!proper && symbols->slide)
		return false;
	address -= symbols->slide;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (entries[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;

	const struct entry *entry = &entries[low - 1];
	uint64_t size = low < symbols->entries->len ? entries[low].address - entry->address
						    : MAX_FUNCTION_BYTES;

	*ret = (struct nrm_symbol){
		.module = module->id,
		.start = entry->address + symbols->slide,
		.size = MIN(size, MAX_FUNCTION_BYTES),
		.name = entry->name,
	};
	return entry->name && address - entry->address < ret->size &&
	       (proper ? !entry->module : !g_strcmp0(entry->module, module->path));
}
