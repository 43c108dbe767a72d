// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/disasm.h"

#include "post/code/binutils.h"

struct disasm {
	disassemble_info info;
	disassembler_ftype print_insn;
	GString *text;
	/* Set while a site is formatted, to name the addresses in its operands. */
	struct replay *replay;
	uint32_t mapping;
	GArray *site_texts; /* Of const char *. */
	bool names_address; /* The last text depends on where its instruction lies. */
	GStringChunk *strings;
};

static const struct target {
	uint32_t arch;
	enum bfd_architecture architecture;
	unsigned long machine;
	enum bfd_endian endian;
	const char *options;
} targets[] = {
	{ NRM_ARCH_X86_64, bfd_arch_i386, bfd_mach_x86_64, BFD_ENDIAN_LITTLE, NULL },
	{ NRM_ARCH_PPC64LE, bfd_arch_powerpc, bfd_mach_ppc64, BFD_ENDIAN_LITTLE, "power10" },
	{ NRM_ARCH_PPC64, bfd_arch_powerpc, bfd_mach_ppc64, BFD_ENDIAN_BIG, "power10" },
	{ NRM_ARCH_AARCH64, bfd_arch_aarch64, bfd_mach_aarch64, BFD_ENDIAN_LITTLE, NULL },
};

NRM_PRINTF(2, 3) static int print_plain(void *text, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_string_append_vprintf(text, format, args);
	va_end(args);
	return 0;
}

#ifdef UNSTYLED_LIBOPCODES
#define init_info(info, text) init_disassemble_info(info, text, print_plain)
#else
#define init_info(info, text) init_disassemble_info(info, text, print_plain, print_styled)

NRM_PRINTF(3, 4)
static int print_styled(void *text, G_GNUC_UNUSED enum disassembler_style style, const char *format,
			...)
{
	va_list args;

	va_start(args, format);
	g_string_append_vprintf(text, format, args);
	va_end(args);
	return 0;
}
#endif

static void print_address(bfd_vma address, disassemble_info *info)
{
	struct disasm *disasm = info->application_data;
	struct replay *replay = disasm->replay;
	const struct nrm_mapping *mapping =
		replay ? nrm_trace_mapping(replay->trace, disasm->mapping) : NULL;

	disasm->names_address = true;
	g_string_append_printf(disasm->text, "0x%" PRIx64, (uint64_t)address);
	if (!mapping || address < mapping->start || address >= mapping->end)
		return;

	const struct nrm_function *function =
		nrm_replay_function_at(replay->core, mapping->id, address);
	uint64_t offset = address - mapping->bias - function->start;

	if (function->flags & NRM_FUNCTION_UNNAMED)
		return;
	g_string_append_printf(disasm->text, offset ? " <%s+0x%" PRIx64 ">" : " <%s>",
			       function->bare_name, offset);
}

static void ignore_memory_error(G_GNUC_UNUSED int status, G_GNUC_UNUSED bfd_vma address,
				G_GNUC_UNUSED disassemble_info *info)
{
}

static struct disasm *disasm_create(uint32_t arch)
{
	struct disasm *disasm = g_new0(struct disasm, 1);
	disassemble_info *info = &disasm->info;

	disasm->text = g_string_new("");
	disasm->site_texts = TABLE_NEW(const char *);
	disasm->strings = g_string_chunk_new(65536);
	for (const struct target *target = targets; target < targets + G_N_ELEMENTS(targets);
	     target++) {
		if (target->arch != arch)
			continue;
		init_info(info, disasm->text);
		info->arch = target->architecture;
		info->mach = target->machine;
		info->endian = info->endian_code = target->endian;
		info->disassembler_options = target->options;
		info->application_data = disasm;
		info->print_address_func = print_address;
		info->memory_error_func = ignore_memory_error;
		disassemble_init_for_target(info);
		disasm->print_insn =
			disassembler(info->arch, info->endian == BFD_ENDIAN_BIG, info->mach, NULL);
	}
	return disasm;
}

struct disasm *disasm_new(uint32_t arch)
{
	struct disasm *disasm = disasm_create(arch);

	if (disasm->print_insn)
		return disasm;
	disasm_free(disasm);
	return NULL;
}

void disasm_free(struct disasm *disasm)
{
	if (!disasm)
		return;
	if (disasm->print_insn)
		disassemble_free_target(&disasm->info);
	g_string_free(disasm->text, true);
	g_array_unref(disasm->site_texts);
	g_string_chunk_free(disasm->strings);
	g_free(disasm);
}

static char *squeeze_spaces(char *text)
{
	char *kept = text;

	for (const char *at = text; *at; at++) {
		if (!g_ascii_isspace(*at))
			*kept++ = *at;
		else if (kept != text && at[1] && !g_ascii_isspace(at[1]))
			*kept++ = ' ';
	}
	*kept = '\0';
	return text;
}

const char *disasm_bytes(struct disasm *disasm, const uint8_t *bytes, size_t size, uint64_t address,
			 unsigned int *length)
{
	disasm->info.buffer = (bfd_byte *)bytes;
	disasm->info.buffer_length = size;
	disasm->info.buffer_vma = address;
	g_string_truncate(disasm->text, 0);

	int used = disasm->print_insn ? disasm->print_insn(address, &disasm->info) : 0;

	if (length)
		*length = MAX(used, 1);
	return used > 0 ? squeeze_spaces(disasm->text->str) : "(bad)";
}

const char *disasm_site(struct replay *replay, const struct nrm_site *site)
{
	if (!replay->disasm) {
		replay->disasm = disasm_create(replay->info->arch);
		replay->disasm->replay = replay;
		if (!replay->disasm->print_insn)
			notice("this libopcodes cannot disassemble %s; build post with binutils-multiarch-dev",
			       nrm_arch_name(replay->info->arch));
	}

	struct disasm *disasm = replay->disasm;
	const char **text = TABLE_AT(disasm->site_texts, const char *, site->id);

	if (*text)
		return *text;
	disasm->mapping = site->mapping;
	disasm->names_address = false;

	const char *fresh =
		disasm_bytes(disasm, site->bytes, site->facts.length, site->address, NULL);

	if (!disasm->names_address && site->id)
		*text = g_string_chunk_insert(disasm->strings, fresh);
	return fresh;
}
