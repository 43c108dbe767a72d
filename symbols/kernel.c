/* SPDX-License-Identifier: MIT */
#include "symbols/kernel.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* Where kernels are linked. The distance to _text is what address randomisation added. */
#define X86_LINK_ADDRESS 0xffffffff81000000ULL
#define POWER_LINK_ADDRESS 0xc000000000000000ULL
/* The list has no sizes. */
#define LONGEST_FUNCTION 0x20000
#define SPACE " \t\r"

static uint16_t part_index(struct kernel_symbols *kernel, GHashTable *indexes, const char *name)
{
	size_t index = GPOINTER_TO_SIZE(g_hash_table_lookup(indexes, name));
	struct kernel_part part = { .name = name };

	if (index || kernel->parts->len > UINT16_MAX)
		return index;
	g_hash_table_insert(indexes, (void *)name, GSIZE_TO_POINTER(kernel->parts->len));
	g_array_append_val(kernel->parts, part);
	return kernel->parts->len - 1;
}

bool kernel_symbol_starts_text(const struct symbol *symbol)
{
	return !strcmp(symbol->name, "_text") || !strcmp(symbol->name, "_stext");
}

static enum symbol_rank rank_of(const struct symbol *symbol, char type)
{
	if (!strchr("tTwW", type))
		return SYMBOL_DATA;
	if (kernel_symbol_starts_text(symbol) || g_str_has_suffix(symbol->name, "_text_start") ||
	    g_str_has_suffix(symbol->name, "_text_end"))
		return SYMBOL_LABEL;
	/* Calls without arguments have an alias for each ABI. */
	if (g_str_has_prefix(symbol->name, "__x64_sys_"))
		return SYMBOL_PREFERRED;
	return type == 'T' ? SYMBOL_GLOBAL : type == 't' ? SYMBOL_LOCAL : SYMBOL_WEAK;
}

static struct kernel_symbols *kernel_new(GArray *aliases)
{
	struct kernel_symbols *kernel = g_new0(struct kernel_symbols, 1);

	kernel->aliases = aliases;
	kernel->parts = g_array_new(false, false, sizeof(struct kernel_part));
	g_array_append_vals(kernel->parts, &(struct kernel_part){ .name = "" }, 1);
	return kernel;
}

static struct kernel_symbols *settle(struct kernel_symbols *kernel)
{
	struct kernel_part *parts = (struct kernel_part *)kernel->parts->data;
	uint64_t text = 0;

	kernel->symbols = symbols_settle(kernel->aliases);
	for (size_t i = 0; i < kernel->symbols->len; i++) {
		const struct symbol *symbol = symbols_get(kernel->symbols, i);
		struct kernel_part *part = &parts[symbol->owner];

		if (!part->start && symbol->size)
			part->start = part->bias = symbol->start & ~0xfffULL;
		if (symbol->size)
			part->end = symbol->start + symbol->size;
	}
	for (size_t i = 0; i < kernel->aliases->len && !text; i++)
		if (kernel_symbol_starts_text(symbols_get(kernel->aliases, i)))
			text = symbols_get(kernel->aliases, i)->start;
	parts->bias = text >= X86_LINK_ADDRESS		       ? text - X86_LINK_ADDRESS
		      : text >> 60 == POWER_LINK_ADDRESS >> 60 ? text - POWER_LINK_ADDRESS
							       : 0;
	return kernel;
}

static bool parse_line(struct kernel_symbols *kernel, GHashTable *indexes, char *line)
{
	char *rest, *end, *digits = strtok_r(line, SPACE, &rest), *type, *module;
	struct symbol symbol = { 0 };

	/* nm gives an undefined symbol no address. */
	if (!digits || *digits == '#' || !strcmp(digits, "U") || !strcmp(digits, "w"))
		return true;
	symbol.start = strtoull(digits, &end, 16);
	type = strtok_r(NULL, SPACE, &rest);
	symbol.name = strtok_r(NULL, SPACE, &rest);
	module = strtok_r(NULL, SPACE "[]", &rest);
	if (*end || !symbol.name || type[1])
		return false;
	symbol.owner = module ? part_index(kernel, indexes, module) : 0;
	symbol.limit = symbol.start + MIN(LONGEST_FUNCTION, UINT64_MAX - symbol.start);
	symbol.rank = rank_of(&symbol, *type);
	if (symbol.start)
		g_array_append_val(kernel->aliases, symbol);
	return true;
}

struct kernel_symbols *kernel_symbols_parse(char *text)
{
	struct kernel_symbols *kernel = kernel_new(symbols_new());
	g_autoptr(GHashTable) indexes = g_hash_table_new(g_str_hash, g_str_equal);
	const char *line_end = text && strchr(text, '\n') ? "\n" : "\r";
	size_t number = 1;

	kernel->text = text;
	for (char *line; (line = strsep(&text, line_end)); number++)
		if (!parse_line(kernel, indexes, line) && !kernel->bad_line)
			kernel->bad_line = number;
	return settle(kernel);
}

struct kernel_symbols *kernel_symbols_from_image(struct elf_image *image)
{
	struct kernel_symbols *kernel;

	elf_image_load_symbols(image);
	kernel = kernel_new(g_array_ref(image->aliases));
	kernel->image = image;
	return settle(kernel);
}

struct kernel_symbols *kernel_symbols_read(void)
{
	char *text = NULL;

	g_file_get_contents("/proc/kallsyms", &text, NULL, NULL);
	return kernel_symbols_parse(text);
}

void kernel_symbols_free(struct kernel_symbols *kernel)
{
	if (!kernel)
		return;
	g_array_unref(kernel->symbols);
	g_array_unref(kernel->parts);
	g_array_unref(kernel->aliases);
	elf_image_free(kernel->image);
	g_free(kernel->text);
	g_free(kernel);
}

char *kernel_part_path(const struct kernel_part *part)
{
	return g_strdup_printf("[%s]", *part->name ? part->name : "kernel");
}

char *build_id_in_notes(const char *notes, size_t size)
{
	for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
		const Elf64_Nhdr *note = (const void *)(notes + at);
		size_t name = at + sizeof(*note), value = name + (note->n_namesz + 3UL) / 4 * 4;

		at = value + (note->n_descsz + 3UL) / 4 * 4;
		if (at <= size && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
		    !strcmp(notes + name, "GNU"))
			return build_id_text(notes + value, note->n_descsz);
	}
	return g_strdup("");
}

char *kernel_build_id(const struct kernel_part *part)
{
	g_autofree char *path =
		*part->name ? g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", part->name)
			    : g_strdup("/sys/kernel/notes");
	g_autofree char *notes = NULL;
	size_t size = 0;

	g_file_get_contents(path, &notes, &size, NULL);
	return build_id_in_notes(notes, size);
}
