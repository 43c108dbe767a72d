/* SPDX-License-Identifier: MIT */
/* What the plugin must know of each emulated architecture and of its Linux ABI. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "libnrm/isa/aarch64.h"
#include "libnrm/isa/ppc64.h"
#include "swtrace/engines/qemu/standalone/plugin.h"

static struct ppc64_insn power_decode(const struct guest *guest, const struct qemu_insn *insn)
{
	struct ppc64_insn decoded;

	ppc64_decode(insn->bytes, insn->length, guest->arch == NRM_ARCH_PPC64, &decoded);
	return decoded;
}

/* The emulator reports no access that it makes in bulk, nor a store that has lost its reservation.
 */
static void power_refine(const struct guest *guest, struct qemu_insn *insn)
{
	static const uint64_t zeros[32];
	struct ppc64_insn decoded = power_decode(guest, insn);
	struct nrm_access access;

	if (ppc64_access_is_plain(&decoded))
		return;
	if (ppc64_access(&decoded, 0, zeros, 0, &access))
		insn->access = QEMU_ACCESS_COMPUTED;
	else if (insn->size > 1)
		insn->access = QEMU_ACCESS_RANGE;
	else /* lswx and stswx take their size from XER. */
		insn->access = QEMU_ACCESS_UNKNOWN;
}

static struct nrm_access power_compute(const struct guest *guest, const struct qemu_insn *insn,
				       const uint64_t *general)
{
	struct ppc64_insn decoded = power_decode(guest, insn);
	struct nrm_access access;

	ppc64_access(&decoded, 0, general, 0, &access);
	return access;
}

static uint32_t arm_word(const struct qemu_insn *insn)
{
	uint32_t word;

	memcpy(&word, insn->bytes, sizeof(word));
	return le32toh(word);
}

static bool arm_zeroes_block(uint32_t word)
{
	return a64_matches(word, 0xffffffe0, 0xd50b7420);
}

static void arm_refine(const struct guest *guest UNUSED, struct qemu_insn *insn)
{
	uint32_t word = arm_word(insn);
	const char *model = getenv("QEMU_CPU");

	if (a64_matches(word, 0x3fe00000, 0x08000000) || a64_matches(word, 0xbfe00000, 0x88200000))
		insn->access = QEMU_ACCESS_COMPUTED; /* stxr, stxp */
	if (!arm_zeroes_block(word))
		return;
	insn->access = QEMU_ACCESS_COMPUTED;
	if (!model || strncmp(model, "max", 3) == 0)
		insn->size = 512;
	else if (strncmp(model, "a64fx", 5) == 0)
		insn->size = 256;
}

static struct nrm_access arm_compute(const struct guest *guest UNUSED, const struct qemu_insn *insn,
				     const uint64_t *general)
{
	uint32_t word = arm_word(insn);
	uint64_t base = general[a64_bits(word, arm_zeroes_block(word) ? A64_RD : A64_RN, 5)];

	return (struct nrm_access){ .address = base & -(uint64_t)insn->size, .size = insn->size };
}

#define POWER_GUEST                                                                           \
	.general = 0, .stack_pointer = 1, .link = 64, .first_argument = 3, .signal_frame = 5, \
	.interrupted_offset = 488, .signal_return_code = 0x380000ac, /* li r0,172 */          \
		.calls = { .exit = 1,                                                         \
			   .exit_group = 234,                                                 \
			   .clone = 120,                                                      \
			   .execve = 11,                                                      \
			   .mmap = 90,                                                        \
			   .munmap = 91,                                                      \
			   .mremap = 163,                                                     \
			   .brk = 45,                                                         \
			   .sigaction = 173,                                                  \
			   .sigreturn = 172,                                                  \
			   .prctl = 171 },                                                    \
	.refine = power_refine, .compute = power_compute

static const struct guest guests[] = {
	{ .arch = NRM_ARCH_PPC64LE, POWER_GUEST },
	{ .arch = NRM_ARCH_PPC64, .has_descriptors = true, POWER_GUEST },
	{
		.arch = NRM_ARCH_AARCH64,
		.general = 8,
		.stack_pointer = 8 + 31,
		.link = 8 + 30,
		.first_argument = 8,
		.signal_frame = 8 + 31,
		.interrupted_offset = 568,
		.signal_return_code = 0xd2801168, /* mov x8, #139 */
		.calls = { .exit = 93,
			   .exit_group = 94,
			   .clone = 220,
			   .execve = 221,
			   .mmap = 222,
			   .munmap = 215,
			   .mremap = 216,
			   .brk = 214,
			   .sigaction = 134,
			   .sigreturn = 139,
			   .prctl = 167 },
		.refine = arm_refine,
		.compute = arm_compute,
	},
};

const struct guest *guest_find(uint32_t arch)
{
	for (size_t i = 0; i < sizeof(guests) / sizeof(guests[0]); i++) {
		if (guests[i].arch == arch)
			return &guests[i];
	}
	return NULL;
}

void guest_describe(const uint8_t *bytes, size_t length, struct qemu_insn *ret)
{
	struct nrm_facts facts;

	*ret = (struct qemu_insn){ .length = length };
	memcpy(ret->bytes, bytes, length);
	if (!nrm_decode(plugin.guest->arch, bytes, length, 0, &facts)) {
		ret->access = QEMU_ACCESS_UNKNOWN;
		return;
	}
	ret->flags = facts.flags & (NRM_FACT_LOAD | NRM_FACT_STORE);
	ret->size = facts.access_size;
	if (!ret->flags)
		return;
	ret->access = ret->size ? QEMU_ACCESS_PLAIN : QEMU_ACCESS_UNKNOWN;
	plugin.guest->refine(plugin.guest, ret);
}

/* Through the kernel, since a fault in here would pass for one of the emulator's own. */
static void guest_read(uint64_t address, void *out, size_t size)
{
	struct iovec to = { out, size }, from = { (void *)(address + plugin.guest_base), size };

	memset(out, 0, size);
	process_vm_readv(gettid(), &to, 1, &from, 1, 0);
}

uint32_t guest_read32(uint64_t address)
{
	uint32_t value;

	guest_read(address, &value, sizeof(value));
	return nrm_arch_find(plugin.guest->arch)->big_endian ? be32toh(value) : le32toh(value);
}

uint64_t guest_read64(uint64_t address)
{
	uint64_t value;

	guest_read(address, &value, sizeof(value));
	return nrm_arch_find(plugin.guest->arch)->big_endian ? be64toh(value) : le64toh(value);
}

void guest_read_text(uint64_t address, char *out, size_t size)
{
	guest_read(address, out, size - 1);
	out[size - 1] = '\0';
}
