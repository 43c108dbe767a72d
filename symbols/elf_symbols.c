/* SPDX-License-Identifier: MIT */
/* Gathers the names of an image's functions from every table that has some. */
#include <inttypes.h>
#include <lzma.h>
#include <string.h>

#include "symbols/elf_image.h"

#define VERSION_HIDDEN 0x8000
#define MINI_DEBUG_LIMIT (256 << 20)

struct table {
	Elf *elf;
	Elf_Data *symbols;
	Elf_Data *names;
	Elf_Data *versions;
	bool dynamic;
};

/* Without its version, and with the POWER linker's name for a stub in the usual form. */
static const char *plain_name(struct elf_image *image, const char *name)
{
	const char *stub = *name >= '0' && *name <= '9' ? strstr(name, ".plt_call.") : NULL;
	g_autofree char *text = NULL;

	if (stub) {
		stub += strlen(".plt_call.");
		text = g_strdup_printf("%.*s@plt", (int)strcspn(stub, "@+"), stub);
		return g_string_chunk_insert(image->names, text);
	}
	if (!strchr(name, '@'))
		return name;
	return g_string_chunk_insert_len(image->names, name, strcspn(name, "@"));
}

static enum symbol_rank rank_of(const struct elf_image *image, const struct table *table, int index,
				const GElf_Sym *entry, const char *name)
{
	int binding = GELF_ST_BIND(entry->st_info);
	GElf_Versym version = 0;

	if (GELF_ST_TYPE(entry->st_info) == STT_NOTYPE)
		return SYMBOL_LABEL;
	/* The prefixed names tell the vdso's functions from the C library's. */
	if (image->vdso && binding == STB_GLOBAL)
		return SYMBOL_PREFERRED;
	gelf_getversym(table->versions, index, &version);
	if (binding == STB_LOCAL || (version & VERSION_HIDDEN) || strchr(name, '@'))
		return SYMBOL_LOCAL;
	if (table->dynamic)
		return SYMBOL_EXPORTED;
	return binding == STB_WEAK ? SYMBOL_WEAK : SYMBOL_GLOBAL;
}

/* In POWER's first ABI a function's symbol names a descriptor, whose first word is the entry. */
static bool follow_descriptor(struct elf_image *image, const Elf_Data *descriptors, uint64_t base,
			      struct symbol *symbol)
{
	uint64_t inside = symbol->start - base;

	if (!descriptors || descriptors->d_size < 8 || inside > descriptors->d_size - 8)
		return false;
	symbol->start = elf_image_number(image, (const uint8_t *)descriptors->d_buf + inside, 8);
	return true;
}

static void add_table(struct elf_image *image, const struct table *table)
{
	bool power = image->header.e_machine == EM_PPC64;
	GElf_Shdr opd = { 0 }, section;
	Elf_Data *descriptors =
		power ? elf_getdata(elf_section_named(image->elf, ".opd", &opd), NULL) : NULL;
	GElf_Sym entry;

	if (!table->names || !table->names->d_buf || !table->names->d_size ||
	    ((const char *)table->names->d_buf)[table->names->d_size - 1])
		return;
	for (int i = 1; gelf_getsym(table->symbols, i, &entry); i++) {
		int type = GELF_ST_TYPE(entry.st_info);
		struct symbol symbol = { .start = entry.st_value, .size = entry.st_size };
		bool placed;
		const char *name;

		if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
		    entry.st_shndx == SHN_UNDEF || entry.st_name >= table->names->d_size)
			continue;
		name = (const char *)table->names->d_buf + entry.st_name;
		/* Arm marks code and data with $x and $d. */
		if (!*name || (type == STT_NOTYPE && (*name == '$' || *name == '.')))
			continue;
		placed = gelf_getshdr(elf_getscn(table->elf, entry.st_shndx), &section);
		if (placed && (section.sh_flags & SHF_EXECINSTR))
			symbol.limit = section.sh_addr + section.sh_size;
		else if (type == STT_NOTYPE ||
			 (placed && !follow_descriptor(image, descriptors, opd.sh_addr, &symbol)))
			continue;
		if (!symbol.size && symbol.limit <= symbol.start)
			continue;
		if (power)
			symbol.local_entry = PPC64_LOCAL_ENTRY_OFFSET(entry.st_other);
		symbol.indirect = type == STT_GNU_IFUNC;
		symbol.rank = rank_of(image, table, i, &entry, name);
		symbol.name = plain_name(image, name);
		g_array_append_val(image->aliases, symbol);
	}
}

static Elf_Scn *section_of_type(Elf *elf, uint32_t type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return section;
	return NULL;
}

static bool add_section(struct elf_image *image, const struct elf_image *holder, uint32_t type)
{
	Elf *elf = holder ? holder->elf : NULL;
	GElf_Shdr header = { 0 };
	struct table table = { .elf = elf, .dynamic = type == SHT_DYNSYM };

	table.symbols = elf_getdata(section_of_type(elf, type, &header), NULL);
	if (!table.symbols)
		return false;
	table.names = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
	if (table.dynamic)
		table.versions = elf_getdata(section_of_type(elf, SHT_GNU_versym, &header), NULL);
	add_table(image, &table);
	return true;
}

/* The address of the dynamic segment's entries of one kind, or 0. */
static uint64_t dynamic_value(Elf *elf, int64_t tag)
{
	GElf_Phdr segment;
	GElf_Dyn entry;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		Elf_Data *data;

		if (segment.p_type != PT_DYNAMIC)
			continue;
		data = elf_getdata_rawchunk(elf, segment.p_offset, segment.p_filesz, ELF_T_DYN);
		for (int j = 0; gelf_getdyn(data, j, &entry) && entry.d_tag != DT_NULL; j++)
			if (entry.d_tag == tag)
				return entry.d_un.d_val;
	}
	return 0;
}

/* For a file without section headers. Linkers put the names right after the symbols. */
static void add_dynamic_segment(struct elf_image *image)
{
	Elf *elf = image->elf;
	uint64_t symbols = dynamic_value(elf, DT_SYMTAB), names = dynamic_value(elf, DT_STRTAB);
	uint64_t base = -elf_image_bias(image, 0, 1, 0);
	struct table table = { .elf = elf, .dynamic = true };

	if (!symbols || names <= symbols)
		return;
	table.symbols = elf_getdata_rawchunk(elf, symbols - base, names - symbols, ELF_T_SYM);
	table.names =
		elf_getdata_rawchunk(elf, names - base, dynamic_value(elf, DT_STRSZ), ELF_T_BYTE);
	add_table(image, &table);
}

/* Fedora and its relatives keep the local functions' names in a compressed inner file. */
static struct elf_image *open_mini_debug(struct elf_image *image)
{
	GElf_Shdr header;
	Elf_Data *packed =
		elf_getdata(elf_section_named(image->elf, ".gnu_debugdata", &header), NULL);
	lzma_ret result = LZMA_BUF_ERROR;
	g_autofree uint8_t *bytes = NULL;
	size_t size = 0;

	for (size_t room = 1 << 20; packed && result == LZMA_BUF_ERROR && room <= MINI_DEBUG_LIMIT;
	     room *= 4) {
		uint64_t limit = MINI_DEBUG_LIMIT;
		size_t taken = 0;

		size = 0;
		bytes = g_realloc(bytes, room);
		result = lzma_stream_buffer_decode(&limit, 0, NULL, packed->d_buf, &taken,
						   packed->d_size, bytes, &size, room);
	}
	if (result == LZMA_OK)
		image->mini_debug =
			elf_image_from_memory(g_steal_pointer(&bytes), size, image->path);
	return image->mini_debug;
}

/* An exported function of the x86 vdso may be just a jump to its body, which has no symbol. */
static void add_vdso_bodies(struct elf_image *image)
{
	enum {
		JUMP = 0xe9,
		JUMP_BYTES = 5,
		LONGEST_WRAPPER = 16
	};

	for (size_t i = 0, count = image->aliases->len; i < count; i++) {
		struct symbol symbol = *symbols_get(image->aliases, i);
		uint64_t end = symbol.start + symbol.size;
		uint8_t jump[JUMP_BYTES];
		const struct symbol *body;

		if (symbol.size > LONGEST_WRAPPER ||
		    !elf_image_read(image, end - JUMP_BYTES, jump, JUMP_BYTES) || *jump != JUMP)
			continue;
		body = symbols_at(elf_image_ranges(image),
				  end + (int32_t)elf_image_number(image, jump + 1, 4));
		if (!body)
			continue;
		symbol.start = body->start;
		symbol.size = body->size;
		g_array_append_val(image->aliases, symbol);
	}
}

/* A symbol without a size must not swallow the stripped functions after it. */
static void bound_unsized(struct elf_image *image)
{
	for (size_t i = 0; i < image->aliases->len; i++) {
		struct symbol *symbol = symbols_get(image->aliases, i);
		const GArray *ranges;
		size_t next;

		if (symbol->size)
			continue;
		ranges = elf_image_ranges(image);
		next = symbols_up_to(ranges, symbol->start);
		if (next < ranges->len)
			symbol->limit = MIN(symbol->limit, symbols_get(ranges, next)->start);
	}
}

void elf_image_load_symbols(struct elf_image *image)
{
	bool complete;

	if (image->symbols)
		return;
	image->aliases = symbols_new();
	if (!add_section(image, image, SHT_DYNSYM))
		add_dynamic_segment(image);
	complete = add_section(image, image, SHT_SYMTAB) ||
		   add_section(image, elf_image_debug(image), SHT_SYMTAB) ||
		   add_section(image, open_mini_debug(image), SHT_SYMTAB);
	if (!complete && elf_image_go_table(image))
		go_table_list(&image->go, image->aliases);
	if (!complete)
		bound_unsized(image);
	if (!complete && image->vdso && image->header.e_machine == EM_X86_64)
		add_vdso_bodies(image);
	elf_image_add_stubs(image);
	image->symbols = symbols_settle(image->aliases);
}

/* The part of an unwind table's range that no symbol holds. */
static struct symbol *stripped_function(struct elf_image *image, uint64_t address)
{
	struct symbol *range = symbols_at(elf_image_ranges(image), address);
	size_t next = symbols_up_to(image->symbols, address);
	g_autofree char *file = NULL, *name = NULL;
	uint64_t end;

	if (!range || range->name)
		return range;
	end = range->start + range->size;
	if (next) {
		const struct symbol *before = symbols_get(image->symbols, next - 1);

		range->start = MAX(range->start, before->start + before->size);
	}
	if (next < image->symbols->len)
		end = MIN(end, symbols_get(image->symbols, next)->start);
	range->size = end - range->start;
	file = g_path_get_basename(image->path);
	name = g_strdup_printf("sub_%" PRIx64 "@%s", range->start, image->vdso ? "vdso" : file);
	range->name = g_string_chunk_insert(image->names, name);
	return range;
}

struct symbol *elf_image_symbol(struct elf_image *image, uint64_t address)
{
	elf_image_load_symbols(image);
	return symbols_at(image->symbols, address) ?: stripped_function(image, address);
}
