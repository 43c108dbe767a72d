/* SPDX-License-Identifier: MIT */
/* What differs between the architectures that a trace can hold. Every host has the whole table. */
#ifndef LIBNRM_ISA_ARCH_H
#define LIBNRM_ISA_ARCH_H

#include <nrm.h>

struct nrm_arch {
	uint32_t id; /* enum nrm_arch_id */
	uint16_t elf_machine;
	bool big_endian;
	uint8_t frame_pointer; /* Its id in struct nrm_facts. */
	const char *name; /* As `uname -m` and qemu-user spell it. */
	const char *triplet; /* Of Debian's cross tools and of their root below /usr. */
	/* Fills in a zeroed *ret. */
	bool (*decode)(const uint8_t *bytes, size_t size, uint64_t address, struct nrm_facts *ret);
};

/* Each returns NULL for an architecture that is not in the table. */
const struct nrm_arch *nrm_arch_find(uint32_t id);
const struct nrm_arch *nrm_arch_from_elf(uint16_t machine, bool big_endian);

/* Adds an id to nrm_facts.reads or .writes, unless it is 0, there, or one too many. */
void nrm_facts_add(uint8_t list[NRM_MAX_FACT_REGS], unsigned int id);

bool nrm_x86_64_facts(const uint8_t *bytes, size_t size, uint64_t address, struct nrm_facts *ret);
bool nrm_ppc64le_facts(const uint8_t *bytes, size_t size, uint64_t address, struct nrm_facts *ret);
bool nrm_ppc64_facts(const uint8_t *bytes, size_t size, uint64_t address, struct nrm_facts *ret);
bool nrm_aarch64_facts(const uint8_t *bytes, size_t size, uint64_t address, struct nrm_facts *ret);

#endif
