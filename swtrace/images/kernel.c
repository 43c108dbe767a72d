/* SPDX-License-Identifier: MIT */
#include "swtrace/images/kernel.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* Where kernels are linked. The distance to _text is what address randomisation added. */
#define X86_LINK_ADDRESS 0xffffffff81000000ULL
#define POWER_LINK_ADDRESS 0xc000000000000000ULL
/* The list has no sizes. */
#define LONGEST_FUNCTION 0x20000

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

static enum symbol_rank rank_of(const char *name, char type)
{
	if (!strcmp(name, "_text") || !strcmp(name, "_stext") ||
	    g_str_has_suffix(name, "_text_start") || g_str_has_suffix(name, "_text_end"))
		return SYMBOL_LABEL;
	/* Calls without arguments have an alias for each ABI. */
	if (g_str_has_prefix(name, "__x64_sys_"))
		return SYMBOL_PREFERRED;
	return type == 'T' ? SYMBOL_GLOBAL : type == 't' ? SYMBOL_LOCAL : SYMBOL_WEAK;
}

static void measure_parts(struct kernel_symbols *kernel, uint64_t text)
{
	for (size_t i = 0; i < kernel->symbols->len; i++) {
		const struct symbol *symbol = symbols_get(kernel->symbols, i);
		struct kernel_part *part =
			&g_array_index(kernel->parts, struct kernel_part, symbol->owner);

		if (!part->start)
			part->start = part->bias = symbol->start & ~0xfffULL;
		part->end = symbol->start + symbol->size;
	}
	g_array_index(kernel->parts, struct kernel_part, 0).bias =
		text >= X86_LINK_ADDRESS		 ? text - X86_LINK_ADDRESS
		: text >> 60 == POWER_LINK_ADDRESS >> 60 ? text - POWER_LINK_ADDRESS
							 : 0;
}

struct kernel_symbols *kernel_symbols_parse(char *text)
{
	struct kernel_symbols *kernel = g_new0(struct kernel_symbols, 1);
	g_autoptr(GHashTable) indexes = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GArray) aliases = symbols_new();
	struct kernel_part core = { .name = "" };
	uint64_t text_start = 0;

	kernel->text = text;
	kernel->parts = g_array_new(false, false, sizeof(core));
	g_array_append_val(kernel->parts, core);
	for (char *line; (line = strsep(&text, "\n"));) {
		struct symbol symbol = { .start = strtoull(line, &line, 16) };
		char type, *module;

		if (!symbol.start || strnlen(line, 4) < 4 || !strchr("tTwW", line[1]))
			continue;
		type = line[1];
		symbol.name = line + 3;
		module = strchr(line + 3, '\t');
		if (module) {
			*module++ = 0;
			module += *module == '[';
			*strchrnul(module, ']') = 0;
			symbol.owner = part_index(kernel, indexes, module);
		}
		if (!text_start &&
		    (!strcmp(symbol.name, "_text") || !strcmp(symbol.name, "_stext")))
			text_start = symbol.start;
		symbol.limit = symbol.start + MIN(LONGEST_FUNCTION, UINT64_MAX - symbol.start);
		symbol.rank = rank_of(symbol.name, type);
		g_array_append_val(aliases, symbol);
	}
	kernel->symbols = symbols_settle(aliases);
	measure_parts(kernel, text_start);
	return kernel;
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
	g_free(kernel->text);
	g_free(kernel);
}

char *kernel_build_id(const struct kernel_part *part)
{
	g_autofree char *path =
		*part->name ? g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", part->name)
			    : g_strdup("/sys/kernel/notes");
	g_autofree char *notes = NULL;
	GString *text = g_string_new(NULL);
	size_t size = 0;

	g_file_get_contents(path, &notes, &size, NULL);
	for (size_t at = 0; !text->len && at + sizeof(Elf64_Nhdr) <= size;) {
		const Elf64_Nhdr *note = (const void *)(notes + at);
		size_t name = at + sizeof(*note), value = name + (note->n_namesz + 3UL) / 4 * 4;

		at = value + (note->n_descsz + 3UL) / 4 * 4;
		if (at > size || note->n_type != NT_GNU_BUILD_ID || note->n_namesz != 4 ||
		    strcmp(notes + name, "GNU") != 0)
			continue;
		for (size_t i = 0; i < note->n_descsz; i++)
			g_string_append_printf(text, "%02x", (uint8_t)notes[value + i]);
	}
	return g_string_free(text, false);
}
