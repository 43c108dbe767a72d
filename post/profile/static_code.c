// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/static_code.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libnrm/isa/arch.h"
#include "post/code/binary.h"
#include "post/code/disasm.h"
#include "post/io/text.h"

struct search {
	const char *name;
	const struct replay_settings *settings;
	static_function_fn *found;
	void *context;
	unsigned int matches;
};

/* One ELF file that holds a match. */
struct object {
	const char *title;
	const struct nrm_module *module;
	struct binary *binary;
	struct sources *sources;
	Elf *elf;
	const struct nrm_arch *arch;
};

/* An ELF file or an archive of them. Pass both results to close_elf() in any case. */
static Elf *open_elf(const char *path, int *fd)
{
	elf_version(EV_CURRENT);
	*fd = regular_file_open(path);
	return *fd < 0 ? NULL : elf_begin(*fd, ELF_C_READ_MMAP, NULL);
}

static void close_elf(Elf *elf, int fd)
{
	elf_end(elf);
	if (fd >= 0)
		close(fd);
}

bool is_code_file(const char *path)
{
	int fd;
	Elf *elf = open_elf(path, &fd);
	bool known = elf_kind(elf) == ELF_K_ELF || elf_kind(elf) == ELF_K_AR;

	close_elf(elf, fd);
	return known;
}

static bool symbol_is_named(const char *symbol, const char *name)
{
	g_autofree char *without_version = g_strndup(symbol, strcspn(symbol, "@"));

	return name_matches(without_version, name);
}

static const char *relocated_symbol(Elf *elf, const GElf_Shdr *relocations,
				    const GElf_Rela *relocation)
{
	Elf_Scn *symbols = elf_getscn(elf, relocations->sh_link);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!gelf_getshdr(symbols, &header) ||
	    !gelf_getsym(elf_getdata(symbols, NULL), GELF_R_SYM(relocation->r_info), &symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol.st_name);
}

/* In an object file, an operand that names a symbol of another file is not filled in yet. */
static void name_relocations(const struct object *object, struct annotation *annotation)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
		GElf_Shdr header, code;
		GElf_Rela relocation;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    (header.sh_flags & SHF_ALLOC) ||
		    !gelf_getshdr(elf_getscn(object->elf, header.sh_info), &code) ||
		    !(code.sh_flags & SHF_EXECINSTR))
			continue;
		for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &relocation); i++) {
			struct annotated_insn *insn =
				annotation_find(annotation, code.sh_addr + relocation.r_offset);
			const char *symbol =
				insn ? relocated_symbol(object->elf, &header, &relocation) : NULL;

			if (!symbol || !*symbol)
				continue;
			g_autofree char *name = name_demangle(symbol, false);

			insn->text = annotation_keep(annotation,
						     g_strdup_printf("%s <%s>", insn->text, name));
			insn->facts.flags &= ~NRM_FACT_TARGET;
		}
	}
}

static void annotate_symbol(struct search *search, const struct object *object, const char *symbol,
			    uint64_t start, uint64_t size)
{
	g_autofree char *name = name_demangle(symbol, true);
	struct annotation *annotation =
		annotation_new(name, object->title, object->arch->id, start);
	struct disasm *disasm = disasm_new(object->arch->id);
	const uint8_t *code;
	size_t left;

	for (uint64_t address = start;
	     address - start < size &&
	     (code = source_code(object->sources, object->module, address, &left));)
		address += annotation_add(annotation, disasm, code, left, address);
	disasm_free(disasm);
	name_relocations(object, annotation);
	annotation_finish(annotation, object->sources, object->module);
	search->found(search->context, annotation, object->sources);
	search->matches++;
	annotation_free(annotation);
}

static void search_symbols(struct search *search, const struct object *object)
{
	g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
	int count = dwfl_module_getsymtab(object->binary->module);

	for (int i = 0; i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr address;
		GElf_Word section;
		const char *name = dwfl_module_getsym_info(object->binary->module, i, &symbol,
							   &address, &section, NULL, NULL);

		if (name && section != SHN_UNDEF && symbol.st_size &&
		    (GELF_ST_TYPE(symbol.st_info) == STT_FUNC ||
		     GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC) &&
		    symbol_is_named(name, search->name) &&
		    g_hash_table_add(shown, GSIZE_TO_POINTER(address + 1)))
			annotate_symbol(search, object, name, address - object->binary->bias,
					symbol.st_size);
	}
}

static struct nrm_error *search_file(struct search *search, const char *path, const char *title)
{
	const struct nrm_module module = { .path = path, .build_id = "" };
	struct object object = { title,
				 &module,
				 binary_open(&module, search->settings, NULL),
				 sources_new(search->settings, NULL),
				 NULL,
				 NULL };
	struct nrm_error *error = NULL;
	GElf_Ehdr header;
	Dwarf_Addr bias;

	if (object.binary->module)
		object.elf = dwfl_module_getelf(object.binary->module, &bias);
	if (gelf_getehdr(object.elf, &header))
		object.arch =
			nrm_arch_from_elf(header.e_machine, header.e_ident[EI_DATA] == ELFDATA2MSB);
	if (object.arch)
		search_symbols(search, &object);
	else
		error = nrm_error_new(
			"%s holds no x86-64, 64-bit POWER or AArch64 code; name a file that does",
			title);
	sources_free(object.sources);
	binary_close(object.binary);
	return error;
}

/* The source layer opens files by name, so the member becomes one. */
static struct nrm_error *search_member(struct search *search, const char *archive, Elf *member)
{
	g_autofree char *title = g_strdup_printf("%s(%s)", archive, elf_getarhdr(member)->ar_name);
	size_t size;
	const char *bytes = elf_rawfile(member, &size);
	int fd = memfd_create("member", MFD_CLOEXEC);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	struct nrm_error *error = fd >= 0 && write(fd, bytes, size) == (ssize_t)size
					  ? search_file(search, path, text_make_printable(title))
					  : nrm_error_os(errno, "cannot unpack %s", title);

	close_elf(NULL, fd);
	return error;
}

static struct nrm_error *search_archive(struct search *search, const char *path, Elf *archive,
					int fd)
{
	struct nrm_error *error = NULL;
	Elf_Cmd command = ELF_C_READ_MMAP;

	for (Elf *member; !error && (member = elf_begin(fd, command, archive)); elf_end(member)) {
		if (elf_kind(member) == ELF_K_ELF)
			error = search_member(search, path, member);
		command = elf_next(member);
	}
	return error;
}

struct nrm_error *static_code_find(const char *path, const char *name,
				   const struct replay_settings *settings,
				   static_function_fn *found, void *context)
{
	struct search search = { name, settings, found, context, 0 };
	int fd;
	Elf *elf = open_elf(path, &fd);
	struct nrm_error *error = elf_kind(elf) == ELF_K_AR ? search_archive(&search, path, elf, fd)
							    : search_file(&search, path, path);

	close_elf(elf, fd);
	if (!error && !search.matches)
		return nrm_error_new("%s defines no function named '%s'; nm -C lists its names",
				     path, name);
	return error;
}
