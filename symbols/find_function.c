/* SPDX-License-Identifier: MIT */
/* Finds functions by the names that people type. */
#include <string.h>

#include "symbols/elf_image.h"

#define LONGEST_RESOLVER 4096

static void add_entry(GArray *entries, uint64_t address)
{
	for (size_t i = 0; i < entries->len; i++)
		if (g_array_index(entries, uint64_t, i) == address)
			return;
	g_array_append_val(entries, address);
}

static void add_function(GArray *entries, const struct symbol *symbol)
{
	add_entry(entries, symbol->start);
	add_entry(entries, symbol->start + symbol->local_entry);
}

static void add_if_function(struct elf_image *image, uint64_t address, GArray *entries)
{
	const struct symbol *symbol = elf_image_symbol(image, address);

	if (symbol && symbol->start == address && !symbol->indirect)
		add_function(entries, symbol);
}

static void x86_choices(struct elf_image *image, const uint8_t *code, const struct symbol *resolver,
			GArray *entries)
{
	for (size_t at = 1; at + 4 <= resolver->size; at++) {
		int32_t field = elf_image_number(image, code + at, 4);

		if (at >= 2 && code[at - 2] == 0x8d && (code[at - 1] & 0xc7) == 5) /* lea X(%rip) */
			add_if_function(image, resolver->start + at + 4 + field, entries);
		else if ((code[at - 1] & 0xf8) == 0xb8 && image->header.e_type == ET_EXEC) /* mov */
			add_if_function(image, field, entries);
	}
}

/* Addresses are built by addis and addi from the TOC pointer, itself built from r12 or from 0. */
static void power_choices(struct elf_image *image, const uint8_t *code,
			  const struct symbol *resolver, GArray *entries)
{
	enum {
		ADDI = 14,
		ADDIS = 15
	};
	uint64_t values[32] = { [12] = resolver->start };

	for (size_t at = 0; at + 4 <= resolver->size; at += 4) {
		uint32_t insn = elf_image_number(image, code + at, 4);
		unsigned int target = insn >> 21 & 31, source = insn >> 16 & 31;
		uint64_t base = source ? values[source] : 0;

		if (insn >> 26 == ADDIS)
			values[target] = base + (int64_t)(int16_t)insn * 65536;
		else if (insn >> 26 == ADDI && target == 2)
			values[target] = base + (int16_t)insn;
		else if (insn >> 26 == ADDI)
			add_if_function(image, base + (int16_t)insn, entries);
	}
}

static void arm_choices(struct elf_image *image, const uint8_t *code, const struct symbol *resolver,
			GArray *entries)
{
	uint64_t pages[32] = { 0 };

	for (size_t at = 0; at + 4 <= resolver->size; at += 4) {
		uint32_t insn = elf_image_number(image, code + at, 4);

		if (arm_is_adrp(insn))
			pages[insn & 31] = arm_adrp_page(insn, resolver->start + at);
		else if ((insn & 0xffc00000) == 0x91000000) /* add */
			add_if_function(image, pages[insn >> 5 & 31] + (insn >> 10 & 0xfff),
					entries);
	}
}

/*
 * Every function whose address a resolver takes. Only the one that it picks will run, and this
 * needs no look at the process, which may not have been relocated yet.
 */
static void add_choices(struct elf_image *image, const struct symbol *resolver, GArray *entries)
{
	uint8_t code[LONGEST_RESOLVER];

	if (resolver->size > sizeof(code) ||
	    !elf_image_read(image, resolver->start, code, resolver->size))
		return;
	if (image->header.e_machine == EM_X86_64)
		x86_choices(image, code, resolver, entries);
	else if (image->header.e_machine == EM_PPC64)
		power_choices(image, code, resolver, entries);
	else if (image->header.e_machine == EM_AARCH64)
		arm_choices(image, code, resolver, entries);
}

/* By the name that a stripped function has in reports. */
static bool find_stripped(struct elf_image *image, const char *name, GArray *entries)
{
	const struct symbol *symbol;

	if (!g_str_has_prefix(name, "sub_"))
		return false;
	symbol = elf_image_symbol(image, g_ascii_strtoull(name + strlen("sub_"), NULL, 16));
	if (!symbol || !name_matches(symbol->name, name))
		return false;
	add_function(entries, symbol);
	return true;
}

bool elf_image_find_function(struct elf_image *image, const char *name, GArray *entries)
{
	g_autofree char *word = name_telling_word(name);
	bool found = find_stripped(image, name, entries);

	elf_image_load_symbols(image);
	for (size_t i = 0; i < image->aliases->len; i++) {
		const struct symbol *symbol = symbols_get(image->aliases, i);

		if (!strstr(symbol->name, word) || !name_matches(symbol->name, name))
			continue;
		if (symbol->indirect)
			add_choices(image, symbol, entries);
		else
			add_function(entries, symbol);
		found = true;
	}
	return found;
}

void elf_image_suggest(struct elf_image *image, struct suggestions *suggestions)
{
	elf_image_load_symbols(image);
	for (size_t i = 0; i < image->aliases->len; i++)
		suggestions_offer(suggestions, symbols_get(image->aliases, i)->name);
}
