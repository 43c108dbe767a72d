/* SPDX-License-Identifier: MIT */
/* The bounds of functions, from .eh_frame, which stripping leaves in place. */
#include <dwarf.h>

#include "symbols/elf_image.h"

/* 0 for the variable-length forms, which no linker uses for these fields. */
static size_t encoded_size(uint8_t encoding)
{
	switch (encoding & 7) {
	case DW_EH_PE_udata2:
		return 2;
	case DW_EH_PE_udata4:
		return 4;
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
		return 8;
	default:
		return 0;
	}
}

static uint8_t address_encoding(const Dwarf_CIE *cie)
{
	size_t at = 0;

	if (*cie->augmentation != 'z')
		return DW_EH_PE_absptr;
	for (const char *letter = cie->augmentation + 1;
	     *letter && at < cie->augmentation_data_size; letter++) {
		if (*letter == 'R')
			return cie->augmentation_data[at];
		if (*letter == 'P')
			at += 1 + encoded_size(cie->augmentation_data[at]);
		else if (*letter == 'L')
			at++;
	}
	return DW_EH_PE_absptr;
}

static void add_range(const struct elf_image *image, const Dwarf_FDE *fde, uint8_t encoding,
		      uint64_t field_address, GArray *ranges)
{
	size_t size = encoded_size(encoding);
	struct symbol range = { .name = "" };

	if (!size || (size_t)(fde->end - fde->start) < 2 * size)
		return;
	range.start = elf_image_number(image, fde->start, size);
	range.size = elf_image_number(image, fde->start + size, size);
	if (encoding & DW_EH_PE_signed)
		range.start = (int64_t)(range.start << (64 - 8 * size)) >> (64 - 8 * size);
	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		range.start += field_address;
	if (range.size)
		g_array_append_val(ranges, range);
}

const GArray *elf_image_ranges(struct elf_image *image)
{
	g_autoptr(GHashTable) encodings = NULL;
	g_autoptr(GArray) ranges = NULL;
	Dwarf_CFI_Entry entry;
	GElf_Shdr header;
	Elf_Data *data;

	if (image->ranges)
		return image->ranges;
	encodings = g_hash_table_new(NULL, NULL);
	ranges = symbols_new();
	data = elf_rawdata(elf_section_named(image->elf, ".eh_frame", &header), NULL);
	for (Dwarf_Off at = 0, next;
	     data && !dwarf_next_cfi(image->header.e_ident, data, true, at, &next, &entry);
	     at = next) {
		if (dwarf_cfi_cie_p(&entry))
			g_hash_table_insert(encodings, GSIZE_TO_POINTER(at),
					    GSIZE_TO_POINTER(address_encoding(&entry.cie)));
		else
			add_range(image, &entry.fde,
				  GPOINTER_TO_SIZE(g_hash_table_lookup(
					  encodings, GSIZE_TO_POINTER(entry.fde.CIE_pointer))),
				  header.sh_addr + (entry.fde.start - (const uint8_t *)data->d_buf),
				  ranges);
	}
	image->ranges = symbols_settle(ranges);
	for (size_t i = 0; i < image->ranges->len; i++)
		symbols_get(image->ranges, i)->name = NULL;
	return image->ranges;
}
