/* SPDX-License-Identifier: MIT */
#include "libnrm/isa/arch.h"

#include <elf.h>
#include <string.h>

/* Every decoder numbers the general registers from here. */
#define GENERAL_REGISTER(number) (NRM_REG_FLAGS + 1 + (number))

static const struct nrm_arch architectures[] = {
	{
		.id = NRM_ARCH_X86_64,
		.frame_pointer = GENERAL_REGISTER(5),
		.name = "x86_64",
		.triplet = "x86_64-linux-gnu",
		.elf_machine = EM_X86_64,
		.decode = nrm_x86_64_facts,
	},
	{
		.id = NRM_ARCH_PPC64LE,
		.frame_pointer = GENERAL_REGISTER(31),
		.name = "ppc64le",
		.triplet = "powerpc64le-linux-gnu",
		.elf_machine = EM_PPC64,
		.decode = nrm_ppc64le_facts,
	},
	{
		.id = NRM_ARCH_PPC64,
		.frame_pointer = GENERAL_REGISTER(31),
		.name = "ppc64",
		.triplet = "powerpc64-linux-gnu",
		.elf_machine = EM_PPC64,
		.big_endian = true,
		.decode = nrm_ppc64_facts,
	},
	{
		.id = NRM_ARCH_AARCH64,
		.frame_pointer = GENERAL_REGISTER(29),
		.name = "aarch64",
		.triplet = "aarch64-linux-gnu",
		.elf_machine = EM_AARCH64,
		.decode = nrm_aarch64_facts,
	},
};

#define ARCH_COUNT (sizeof(architectures) / sizeof(architectures[0]))

const struct nrm_arch *nrm_arch_find(uint32_t id)
{
	for (const struct nrm_arch *arch = architectures; arch < architectures + ARCH_COUNT;
	     arch++) {
		if (arch->id == id)
			return arch;
	}
	return NULL;
}

const struct nrm_arch *nrm_arch_from_elf(uint16_t machine, bool big_endian)
{
	for (const struct nrm_arch *arch = architectures; arch < architectures + ARCH_COUNT;
	     arch++) {
		if (arch->elf_machine == machine && arch->big_endian == big_endian)
			return arch;
	}
	return NULL;
}

void nrm_facts_add(uint8_t list[NRM_MAX_FACT_REGS], unsigned int id)
{
	for (unsigned int i = 0; i < NRM_MAX_FACT_REGS && list[i] != id; i++) {
		if (!list[i]) {
			list[i] = id;
			return;
		}
	}
}

bool nrm_decode(uint32_t arch, const uint8_t *bytes, size_t size, uint64_t address,
		struct nrm_facts *ret)
{
	const struct nrm_arch *found = nrm_arch_find(arch);

	memset(ret, 0, sizeof(*ret));
	if (found && found->decode(bytes, size, address, ret))
		return true;
	memset(ret, 0, sizeof(*ret));
	return false;
}

const char *nrm_arch_name(uint32_t arch)
{
	const struct nrm_arch *found = nrm_arch_find(arch);

	return found ? found->name : "unknown";
}

const char *nrm_category_name(uint32_t category)
{
	static const char *const names[NRM_CATEGORY_COUNT] = {
		[NRM_CATEGORY_UNKNOWN] = "unknown",   [NRM_CATEGORY_INTEGER] = "integer",
		[NRM_CATEGORY_MULTIPLY] = "multiply", [NRM_CATEGORY_DIVIDE] = "divide",
		[NRM_CATEGORY_MOVE] = "move",	      [NRM_CATEGORY_BRANCH] = "branch",
		[NRM_CATEGORY_FLOAT] = "float",	      [NRM_CATEGORY_VECTOR] = "vector",
		[NRM_CATEGORY_STRING] = "string",     [NRM_CATEGORY_ATOMIC] = "atomic",
		[NRM_CATEGORY_SYSTEM] = "system",     [NRM_CATEGORY_NOP] = "nop",
	};

	return names[category < NRM_CATEGORY_COUNT ? category : NRM_CATEGORY_UNKNOWN];
}
