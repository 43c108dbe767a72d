/* SPDX-License-Identifier: MIT */
/* Names each stub of a procedure linkage table after the relocation of the slot that it reads. */
#include <string.h>

#include "symbols/elf_image.h"

struct slots {
	GHashTable *by_address;
	GPtrArray *by_index; /* Of .rela.plt */
};

static const char *indirect_name(const GArray *indirect, uint64_t resolver)
{
	const struct symbol *symbol = symbols_at(indirect, resolver);

	return symbol ? symbol->name : NULL;
}

static void read_relocations(struct elf_image *image, const char *section_name,
			     const GArray *indirect, struct slots *slots)
{
	Elf *elf = image->elf;
	bool lazy = !strcmp(section_name, ".rela.plt");
	GElf_Shdr header, table = { 0 };
	Elf_Data *data = elf_getdata(elf_section_named(elf, section_name, &header), NULL);
	Elf_Scn *linked = data ? elf_getscn(elf, header.sh_link) : NULL;
	Elf_Data *symbols = gelf_getshdr(linked, &table) ? elf_getdata(linked, NULL) : NULL;
	GElf_Rela entry;

	for (int i = 0; gelf_getrela(data, i, &entry); i++) {
		uint32_t type = GELF_R_TYPE(entry.r_info);
		const char *name = NULL;
		GElf_Sym symbol;

		if (!lazy && type != R_X86_64_GLOB_DAT && type != R_X86_64_IRELATIVE)
			continue;
		if (!GELF_R_SYM(entry.r_info))
			name = indirect_name(indirect, entry.r_addend);
		else if (gelf_getsym(symbols, GELF_R_SYM(entry.r_info), &symbol))
			name = elf_strptr(elf, table.sh_link, symbol.st_name);
		g_hash_table_insert(slots->by_address, GSIZE_TO_POINTER(entry.r_offset),
				    (void *)name);
		if (lazy)
			g_ptr_array_add(slots->by_index, (void *)name);
	}
}

static const char *slot_name(const struct slots *slots, uint64_t address)
{
	return g_hash_table_lookup(slots->by_address, GSIZE_TO_POINTER(address));
}

/* Each decoder gives the name and the size of the stub that starts `code`. */
static const char *x86_stub(const struct elf_image *image, const struct slots *slots,
			    const uint8_t *code, size_t left, uint64_t address, size_t *size)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	enum {
		BND = 0xf2,
		PUSH = 0x68
	};
	size_t at = left >= 16 && !memcmp(code, endbr64, 4) ? 4 : 0;

	at += code[at] == BND;
	*size = left >= 16 && (at >= 4 || code[6] == PUSH || code[1] == 0x35) ? 16 : 8;
	if (code[at] == 0xff && code[at + 1] == 0x25)
		return slot_name(slots, address + at + 6 +
						(int32_t)elf_image_number(image, code + at + 2, 4));
	if (code[at] == PUSH) {
		uint64_t index = elf_image_number(image, code + at + 1, 4);

		return index < slots->by_index->len ? slots->by_index->pdata[index] : NULL;
	}
	return NULL;
}

static const char *arm_stub(const struct elf_image *image, const struct slots *slots,
			    const uint8_t *code, size_t left, uint64_t address, size_t *size)
{
	uint32_t adrp = elf_image_number(image, code, 4),
		 ldr = elf_image_number(image, code + 4, 4);

	*size = 4;
	if (left < 16 || !arm_is_adrp(adrp) || (ldr & 0xffc003ff) != 0xf9400211)
		return NULL;
	*size = 16;
	return slot_name(slots, arm_adrp_page(adrp, address) + (ldr >> 10 & 0xfff) * 8);
}

static void add_section_stubs(struct elf_image *image, const char *section_name,
			      const struct slots *slots)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(elf_section_named(image->elf, section_name, &header), NULL);
	bool named = true;
	size_t size;

	for (size_t at = 0; data && at + 8 <= data->d_size; at += size) {
		struct symbol symbol = { .start = header.sh_addr + at, .rank = SYMBOL_PREFERRED };
		const char *name = (image->header.e_machine == EM_X86_64 ? x86_stub : arm_stub)(
			image, slots, (const uint8_t *)data->d_buf + at, data->d_size - at,
			symbol.start, &size);
		g_autofree char *text = name ? g_strconcat(name, "@plt", NULL) : NULL;

		/* What lies between stubs, such as the call of the lazy binder, is ".plt". */
		if (name || named) {
			symbol.size = name ? size : 0;
			symbol.limit = header.sh_addr + data->d_size;
			symbol.name = name ? g_string_chunk_insert(image->names, text) : ".plt";
			g_array_append_val(image->aliases, symbol);
		}
		named = name;
	}
}

static GArray *indirect_functions(const struct elf_image *image)
{
	g_autoptr(GArray) found = symbols_new();

	for (size_t i = 0; i < image->aliases->len; i++)
		if (symbols_get(image->aliases, i)->indirect)
			g_array_append_vals(found, symbols_get(image->aliases, i), 1);
	return symbols_settle(found);
}

void elf_image_add_stubs(struct elf_image *image)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	g_autoptr(GArray) indirect = NULL;
	struct slots slots;
	GElf_Shdr header;

	/* POWER's stubs lie among the functions, and have symbols. */
	if (image->header.e_machine != EM_X86_64 && image->header.e_machine != EM_AARCH64)
		return;
	indirect = indirect_functions(image);
	slots = (struct slots){ g_hash_table_new(NULL, NULL), g_ptr_array_new() };
	read_relocations(image, ".rela.plt", indirect, &slots);
	if (elf_section_named(image->elf, ".plt.got", &header) ||
	    elf_section_named(image->elf, ".iplt", &header))
		read_relocations(image, ".rela.dyn", indirect, &slots);
	for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
		add_section_stubs(image, sections[i], &slots);
	g_hash_table_unref(slots.by_address);
	g_ptr_array_unref(slots.by_index);
}
