/* SPDX-License-Identifier: MIT */
/* The tables behind ppc64.c. Bits are numbered from the least significant. */
#ifndef LIBNRM_ISA_PPC64_OPCODES_H
#define LIBNRM_ISA_PPC64_OPCODES_H

#include <nrm.h>

enum ppc64_addressing {
	PPC64_NO_MEMORY,
	PPC64_D, /* (RA|0) + 16 bits; or 34 with a prefix */
	PPC64_DS, /* The same, without the low two bits. */
	PPC64_DQ, /* Without the low four. */
	PPC64_X, /* (RA|0) + RB */
	PPC64_ALIGNED, /* The same, rounded down to the size. */
	PPC64_BASE, /* (RA|0) */
	PPC64_RESERVED, /* As PPC64_X, for larx and stcx. */
	PPC64_BLOCK, /* As PPC64_ALIGNED, for dcbz. */
	PPC64_LENGTH, /* (RA|0), with the size in the top byte of RB. */
	PPC64_MULTIPLE, /* As PPC64_D, a word for each register from RT. */
	PPC64_STRING, /* (RA|0), with the size in the RB field. */
	PPC64_STRING_X, /* As PPC64_X, with the size in XER. */
};

/*
 * The first four letters of `registers` describe the fields at bits 21, 16, 11 and 6. A small
 * letter is read and a capital written:
 *   r  GPR    p  pair of GPRs    z  GPR, or 0 for r0    c  CR field or bit    -  none
 *   f  FPR    d  pair of FPRs    v  VR                  a  accumulator
 *   x  VSR    o  pair of VSRs    q, u, w  a VSR whose sixth bit is bit 3, 26 or 16
 * Further letters:
 *   +  the first field is read too   &  the second is read too    u  the second is written too
 *   0  writes cr0     . cr0 if bit 0     1 cr1 if bit 0     6 cr6 if bit 10     7 writes cr6
 *   k, K  reads, writes XER          o  writes XER if bit 10      s, S  reads, writes FPSCR
 *   n, N  reads, writes the special register that it numbers      m, M  the same for CR fields
 */
struct ppc64_opcode {
	uint32_t match;
	uint32_t mask;
	const char *registers;
	uint8_t category; /* enum nrm_category */
	uint8_t flags; /* NRM_FACT_LOAD, NRM_FACT_STORE */
	uint8_t addressing; /* enum ppc64_addressing */
	uint8_t size;
};

/* The first row that matches counts. Each table ends with a row that has no `registers`. */
extern const struct ppc64_opcode ppc64_scalar_opcodes[];
extern const struct ppc64_opcode ppc64_memory_opcodes[];
extern const struct ppc64_opcode ppc64_vector_opcodes[];
extern const struct ppc64_opcode ppc64_prefixed_memory_opcodes[];
extern const struct ppc64_opcode ppc64_prefixed_vector_opcodes[];

#define PPC64_FORM(primary, bits, mask) (uint32_t)(primary) << 26 | (bits), 0xfc000000 | (mask)
#define FORM_D(primary) PPC64_FORM(primary, 0, 0)
#define FORM_DS(primary, code) PPC64_FORM(primary, code, 3)
#define FORM_X(primary, code) PPC64_FORM(primary, (code) << 1, 0x7fe)
/* All the codes that differ from `code` only in the bits of `any`. */
#define FORM_XS(primary, code, any) PPC64_FORM(primary, (code) << 1, (0x3ff & ~(any)) << 1)
/* A further code in the second field. */
#define FORM_XA(primary, code, second, any) \
	PPC64_FORM(primary, (second) << 16 | (code) << 1, (31 & ~(any)) << 16 | 0x7fe)
#define FORM_XO(code) FORM_XS(31, code, 0x200)
#define FORM_A(primary, code) FORM_XS(primary, code, 0x3e0)

#define PLAIN(category) NRM_CATEGORY_##category, 0, PPC64_NO_MEMORY, 0

#endif
