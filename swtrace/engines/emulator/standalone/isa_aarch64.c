/* SPDX-License-Identifier: MIT */
#include <stdlib.h>
#include <string.h>

#include "libnrm/isa/aarch64.h"
#include "swtrace/engines/emulator/standalone/api.h"
#include "swtrace/engines/emulator/standalone/sve.h"

#define X0_WORD 8

static uint16_t word_of(unsigned int id)
{
	if (id == REGISTER_LINK)
		return X0_WORD + 30;
	return id < REGISTER_LINK ? X0_WORD + id : 0;
}

static bool zeroes_block(uint32_t word)
{
	return a64_matches(word, 0xffffffe0, 0xd50b7420);
}

static bool describe(struct qemu_insn *insn)
{
	uint32_t word = isa_first_word(insn);
	const char *model = getenv("QEMU_CPU");

	if (!isa_describe_plainly(insn))
		return false;
	if (a64_matches(word, 0x9e000000, 0x84000000))
		insn->access = a64_scalable_only_prefetches(word) ? QEMU_ACCESS_NONE
								  : QEMU_ACCESS_SCALABLE;
	if (a64_is_block_operation(word) && insn->places[0])
		insn->access = QEMU_ACCESS_SCALABLE;
	if (a64_matches(word, 0x3fe00000, 0x08000000) || a64_matches(word, 0xbfe00000, 0x88200000))
		insn->access = QEMU_ACCESS_COMPUTED; /* stxr, stxp */
	if (!zeroes_block(word))
		return true;
	insn->access = QEMU_ACCESS_COMPUTED;
	if (!model || strncmp(model, "max", 3) == 0)
		insn->size = 512;
	else if (strncmp(model, "a64fx", 5) == 0)
		insn->size = 256;
	return true;
}

/* tlbi, and a write to a translation table's base. */
static bool remaps(const struct qemu_insn *insn)
{
	uint32_t word = isa_first_word(insn);

	return a64_matches(word, 0xfff8e000, 0xd5088000) ||
	       a64_matches(word, 0xffffffc0, 0xd5182000);
}

static struct nrm_access compute(const struct qemu_insn *insn)
{
	uint32_t word = isa_first_word(insn);
	uint64_t base = api_register(a64_bits(word, zeroes_block(word) ? A64_RD : A64_RN, 5));

	return (struct nrm_access){ .address = base & -(uint64_t)insn->size, .size = insn->size };
}

static void save_scalable(const struct qemu_insn *insn, union scalable_inputs *ret)
{
	uint32_t word = isa_first_word(insn);

	if (!a64_is_block_operation(word))
		return sve_save(insn, &ret->vectors);
	ret->block.to = api_register(a64_bits(word, A64_RD, 5));
	ret->block.from = api_register(a64_bits(word, A64_RM, 5));
	ret->block.size = api_register(a64_bits(word, A64_RN, 5));
}

static int list_scalable(const struct qemu_insn *insn, const union scalable_inputs *before,
			 struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	uint32_t word = isa_first_word(insn);

	if (!a64_is_block_operation(word))
		return sve_list(insn, &before->vectors, out);
	return a64_block_accesses(word, before->block.to, before->block.from, before->block.size,
				  out);
}

const struct isa isa_aarch64 = {
	.arch = NRM_ARCH_AARCH64,
	.names = { "x0",      "x1",
		   "x2",      "x3",
		   "x4",      "x5",
		   "x6",      "x7",
		   "x8",      "x9",
		   "x10",     "x11",
		   "x12",     "x13",
		   "x14",     "x15",
		   "x16",     "x17",
		   "x18",     "x19",
		   "x20",     "x21",
		   "x22",     "x23",
		   "x24",     "x25",
		   "x26",     "x27",
		   "x28",     "x29",
		   "x30",     "sp",
		   "x30",     [REGISTER_INTERRUPTED] = "ELR_EL1",
		   "FAR_EL1", "ESR_EL1" },
	.word_of = word_of,
	.stack_pointer = 31,
	.has_link_register = true,
	.arguments = { 0, 1, 2, 3, 4, 5 },
	.calls = { .number = 8,
		   .result = 0,
		   .arguments = { 0, 1, 2, 3, 4, 5 },
		   .exit = 93,
		   .exit_group = 94,
		   .clone = 220,
		   .execve = 221,
		   .mmap = 222,
		   .munmap = 215,
		   .mremap = 216,
		   .brk = 214,
		   .sigaction = 134,
		   .sigreturn = 139,
		   .prctl = 167,
		   .wait4 = 260,
		   .waitid = 95 },
	.describe = describe,
	.remaps = remaps,
	.compute = compute,
	.save_scalable = save_scalable,
	.list_scalable = list_scalable,
};
