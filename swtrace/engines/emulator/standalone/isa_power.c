/* SPDX-License-Identifier: MIT */
#include "libnrm/isa/ppc64.h"
#include "swtrace/engines/emulator/standalone/api.h"

static uint16_t word_of(unsigned int id)
{
	static const uint16_t words[REGISTER_COUNT] = {
		[REGISTER_LINK] = 64,
		[REGISTER_CONDITION] = 66, /* Only its first field. */
		[REGISTER_XER] = 71,
	};

	return id < REGISTER_LINK ? id : words[id];
}

static struct ppc64_insn decode(const struct qemu_insn *insn)
{
	struct ppc64_insn decoded;

	ppc64_decode(insn->bytes, insn->length, isa->arch == NRM_ARCH_PPC64, &decoded);
	return decoded;
}

/* The emulator reports no access that it makes in bulk, nor a store that lost its reservation. */
static bool describe(struct qemu_insn *insn)
{
	static const uint64_t zeros[32];
	struct ppc64_insn decoded = decode(insn);
	struct nrm_access access;

	if (!isa_describe_plainly(insn))
		return false;
	if (!insn->places[0] || ppc64_access_is_plain(&decoded))
		return true;
	/* With no bytes for registers of 0, the size depends on them. */
	insn->access = ppc64_access(&decoded, 0, zeros, 0, &access) ? QEMU_ACCESS_COMPUTED
								    : QEMU_ACCESS_RANGE;
	return true;
}

/* tlbie, tlbiel, slbia, and a call to the hypervisor. */
static bool remaps(const struct qemu_insn *insn)
{
	uint32_t word = isa_first_word(insn), form = word & 0xfc0007fe;

	return form == 0x7c000264 || form == 0x7c000224 || form == 0x7c0003e4 || word == 0x44000022;
}

static struct nrm_access compute(const struct qemu_insn *insn)
{
	struct ppc64_insn decoded = decode(insn);
	uint32_t needed = ppc64_address_gprs(&decoded);
	uint64_t general[32] = { 0 };
	struct nrm_access access;

	for (; needed; needed &= needed - 1)
		general[__builtin_ctz(needed)] = api_register(__builtin_ctz(needed));
	ppc64_access(&decoded, 0, general,
		     insn->access == QEMU_ACCESS_RANGE ? api_register(REGISTER_XER) : 0, &access);
	return access;
}

#define POWER(id)                                                                                 \
	{                                                                                         \
		.arch = (id),                                                                     \
		.names = { "r0",  "r1",	 "r2",	"r3",  "r4",  "r5",   "r6",  "r7",  "r8",  "r9",  \
			   "r10", "r11", "r12", "r13", "r14", "r15",  "r16", "r17", "r18", "r19", \
			   "r20", "r21", "r22", "r23", "r24", "r25",  "r26", "r27", "r28", "r29", \
			   "r30", "r31", "lr",	"xer", "cr",  "srr0", "dar" },                    \
		.word_of = word_of, .stack_pointer = 1, .has_link_register = true,                \
		.arguments = { 3, 4, 5, 6, 7, 8 },                                                \
		.calls = { .number = 0,                                                           \
			   .result = 3,                                                           \
			   .arguments = { 3, 4, 5, 6, 7, 8 },                                     \
			   .exit = 1,                                                             \
			   .exit_group = 234,                                                     \
			   .clone = 120,                                                          \
			   .execve = 11,                                                          \
			   .mmap = 90,                                                            \
			   .munmap = 91,                                                          \
			   .mremap = 163,                                                         \
			   .brk = 45,                                                             \
			   .sigaction = 173,                                                      \
			   .sigreturn = 172,                                                      \
			   .prctl = 171,                                                          \
			   .wait4 = 114,                                                          \
			   .waitid = 272 },                                                       \
		.describe = describe, .remaps = remaps, .compute = compute,                       \
	}

const struct isa isa_ppc64le = POWER(NRM_ARCH_PPC64LE);
const struct isa isa_ppc64 = POWER(NRM_ARCH_PPC64);
