/* SPDX-License-Identifier: MIT */
/* Finds functions by the names that people type. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "swtrace/images/elf_image.h"

#define LONGEST_RESOLVER 4096

typedef char *demangle_fn(const char *name, char *buffer, size_t *size, int *status);

/* Loaded on first use, so that tracing a C program needs no C++ library. */
static void *load_demangler(void *unused G_GNUC_UNUSED)
{
	void *library = dlopen("libstdc++.so.6", RTLD_LAZY);

	return library ? dlsym(library, "__cxa_demangle") : NULL;
}

static char *demangle(const char *name)
{
	static GOnce once = G_ONCE_INIT;
	demangle_fn *function = g_once(&once, load_demangler, NULL);
	int status;

	return function ? function(name, NULL, NULL, &status) : NULL;
}

/* Without the suffix of a compiler's copy; NULL for a piece that is not the function's start. */
static char *without_clone_suffix(const char *name)
{
	static const char *const copies[] = { ".constprop.", ".isra.", ".lto_priv.", ".llvm." };
	size_t length = strlen(name);

	if (strstr(name, ".cold") || strstr(name, ".part."))
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(copies); i++) {
		const char *suffix = strstr(name, copies[i]);

		if (suffix)
			length = MIN(length, (size_t)(suffix - name));
	}
	return g_strndup(name, length);
}

/* Skips template arguments and ABI tags. */
static const char *after_decorations(const char *text)
{
	while (*text == '<' || *text == '[') {
		int depth = 0;

		do {
			depth += (*text == '<' || *text == '[') - (*text == '>' || *text == ']');
		} while (*++text && depth);
	}
	return text;
}

/* The return type, the template arguments, the parameters and Rust's hash may be left out. */
static bool demangled_matches(const char *full, const char *wanted)
{
	int depth = 0;

	for (const char *at = full; *at; at++) {
		bool starts_name = at == full || (!depth && at[-1] == ' ') ||
				   (at - full == strlen("(anonymous namespace)::") &&
				    g_str_has_prefix(full, "(anonymous namespace)::"));

		if (starts_name && g_str_has_prefix(at, wanted)) {
			const char *end = at + strlen(wanted);
			const char *rest =
				g_str_has_suffix(wanted, "<") ? end : after_decorations(end);

			if (!*rest || !strcmp(rest, " const") ||
			    (*rest == '(' && !strstr(rest, ")::")) ||
			    (g_str_has_prefix(rest, "::h") && strlen(rest) == 19))
				return true;
		}
		depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
	}
	return false;
}

/* A word that any mangled form of the name contains; demangling every symbol would be slow. */
static char *telling_word(const char *wanted)
{
	g_autofree char *head = g_strndup(wanted, strcspn(wanted, "<(["));
	const char *word = head;

	for (const char *at = head; *at; at++)
		if (!g_ascii_isalnum(*at) && *at != '_')
			word = at + 1;
	return g_strdup(strstr(head, "operator") ? "" : word);
}

static bool name_matches(const char *name, const char *wanted, const char *word)
{
	g_autofree char *plain = NULL;
	char *full;
	bool same;

	if (!strstr(name, word))
		return false;
	if (!strcmp(name, wanted))
		return true;
	plain = without_clone_suffix(name);
	if (!plain || !g_str_has_prefix(plain, "_Z"))
		return !g_strcmp0(plain, wanted);
	full = demangle(plain);
	same = !strcmp(plain, wanted) || (full && demangled_matches(full, wanted));
	free(full);
	return same;
}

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

/* The name that a stripped function has in reports. */
static void find_stripped(struct elf_image *image, const char *name, GArray *entries)
{
	const struct symbol *symbol;

	if (!g_str_has_prefix(name, "sub_"))
		return;
	symbol = elf_image_symbol(image, g_ascii_strtoull(name + strlen("sub_"), NULL, 16));
	if (symbol && !strcmp(symbol->name, name))
		add_function(entries, symbol);
}

void elf_image_find_function(struct elf_image *image, const char *name, GArray *entries)
{
	g_autofree char *word = telling_word(name);

	elf_image_load_symbols(image);
	for (size_t i = 0; i < image->aliases->len; i++) {
		const struct symbol *symbol = symbols_get(image->aliases, i);

		if (!name_matches(symbol->name, name, word))
			continue;
		if (symbol->indirect)
			add_choices(image, symbol, entries);
		else
			add_function(entries, symbol);
	}
	find_stripped(image, name, entries);
}
