/* SPDX-License-Identifier: MIT */
/* A64's floating-point, Advanced SIMD and scalable vector instructions. */
#include "libnrm/isa/aarch64.h"

/*
 * `registers` describes the fields Rd, Rn, Rm and Ra. A small letter is read and a capital written:
 *   v vector    x general    s general or sp    p predicate    - none
 *   g predicate of three bits
 * Further letters: + Rd is read too; q it is if bit 30 (a second half); f, F reads, writes flags.
 */
struct pattern {
	uint32_t mask;
	uint32_t value;
	const char *registers;
};

/* The first row that matches counts. */
static const struct pattern float_patterns[] = {
	{ 0x5f000000, 0x1f000000, "Vvvv" }, /* fmadd and its kin */
	{ 0x5f260000, 0x1e020000, "Vx--" }, /* scvtf, ucvtf from fixed point */
	{ 0x5f200000, 0x1e000000, "Xv--" }, /* fcvtzs, fcvtzu to fixed point */
	{ 0x5f26fc00, 0x1e220000, "Vx--" }, /* scvtf, ucvtf */
	{ 0x5f2ffc00, 0x1e2f0000, "Vx--+" }, /* fmov to the upper half */
	{ 0x5f27fc00, 0x1e270000, "Vx--" }, /* fmov */
	{ 0x5f20fc00, 0x1e200000, "Xv--" }, /* fcvtns and its kin, fmov */
	{ 0x5f207c00, 0x1e204000, "Vv--" }, /* One source */
	{ 0x5f203c08, 0x1e202008, "-v--F" }, /* fcmp with zero */
	{ 0x5f203c00, 0x1e202000, "-vv-F" }, /* fcmp */
	{ 0x5f201c00, 0x1e201000, "V---" }, /* fmov of an immediate */
	{ 0x5f200c00, 0x1e200400, "-vv-fF" }, /* fccmp */
	{ 0x5f200c00, 0x1e200800, "Vvv-" }, /* Two sources */
	{ 0x5f200c00, 0x1e200c00, "Vvv-f" }, /* fcsel */
	{ 0 },
};

/* Bit 28 is left out of most masks: the scalar forms mirror the vector ones. */
static const struct pattern simd_patterns[] = {
	{ 0xfffeec00, 0x4e284800, "Vv--+" }, /* aese, aesd */
	{ 0xfffffc00, 0x5e280800, "Vv--" }, /* sha1h */
	{ 0xfffe0c00, 0x5e280800, "Vv--+" }, /* sha1su1, sha256su0 */
	{ 0xffe08c00, 0x5e000000, "Vvv-+" }, /* sha1c and its kin */
	{ 0xff808000, 0xce000000, "Vvvv" }, /* eor3, bcax, sm3ss1 */
	{ 0xffe00000, 0xce800000, "Vvv-" }, /* xar */
	{ 0xffe0fc00, 0xce608c00, "Vvv-" }, /* rax1 */
	{ 0xffe00000, 0xcec00000, "Vv--+" }, /* sha512su0, sm4e */
	{ 0xff000000, 0xce000000, "Vvv-+" }, /* sha512h and its kin, sm3, sm4 */
	{ 0xbfe0fc00, 0x0e000c00, "Vx--" }, /* dup */
	{ 0xbfe0fc00, 0x0e001c00, "Vx--+" }, /* ins */
	{ 0xbfe0ec00, 0x0e002c00, "Xv--" }, /* smov, umov */
	{ 0xafe08400, 0x0e000400, "Vv--" }, /* dup of a lane */
	{ 0xbfe08400, 0x2e000400, "Vv--+" }, /* ins of a lane */
	{ 0xbfe09c00, 0x0e001000, "Vvv-+" }, /* tbx */
	{ 0x9f208400, 0x0e000000, "Vvv-" }, /* tbl, zip, uzp, trn, ext */
	{ 0xafe0fc00, 0x0e400c00, "Vvv-+" }, /* fmla of halves */
	{ 0xafe0fc00, 0x0ec00c00, "Vvv-+" }, /* fmls of halves */
	{ 0x8f208400, 0x0e000400, "Vvv-" }, /* Three of halves */
	{ 0xafa0ec00, 0x2e80e400, "Vvv-" }, /* fcadd */
	{ 0xafe0ec00, 0x2e40e400, "Vvv-" }, /* fcadd of halves */
	{ 0x8f208400, 0x0e008400, "Vvv-+" }, /* sdot, sqrdmlah, fcmla and their kin */
	{ 0xbfe0fc00, 0x2e201c00, "Vvv-" }, /* eor */
	{ 0xbf20fc00, 0x2e201c00, "Vvv-+" }, /* bsl, bit, bif */
	{ 0x9f20fc00, 0x0e207c00, "Vvv-+" }, /* saba, uaba */
	{ 0x9f20fc00, 0x0e209400, "Vvv-+" }, /* mla, mls */
	{ 0x9f20fc00, 0x0e20cc00, "Vvv-+" }, /* fmla, fmls, fmlal2 */
	{ 0xbf20fc00, 0x0e20ec00, "Vvv-+" }, /* fmlal */
	{ 0x8f200400, 0x0e200400, "Vvv-" }, /* Three of one size */
	{ 0x9f20dc00, 0x0e204000, "Vvv-q" }, /* addhn, subhn */
	{ 0x8f20fc00, 0x0e205000, "Vvv-+" }, /* sabal, uabal */
	{ 0x8f20cc00, 0x0e208000, "Vvv-+" }, /* smlal and its kin */
	{ 0x8f200c00, 0x0e200000, "Vvv-" }, /* Three of different sizes */
	{ 0x8f3ffc00, 0x0e203800, "Vv--+" }, /* suqadd, usqadd */
	{ 0x9f3ffc00, 0x0e206800, "Vv--+" }, /* sadalp, uadalp */
	{ 0x9f3ffc00, 0x0e212800, "Vv--q" }, /* xtn, sqxtun */
	{ 0x9f3fdc00, 0x0e214800, "Vv--q" }, /* sqxtn, uqxtn, fcvtn */
	{ 0x8f200c00, 0x0e200800, "Vv--" }, /* One source, and across lanes */
	{ 0x9ff89c00, 0x0f001400, "V---+" }, /* orr, bic of words */
	{ 0x9ff8dc00, 0x0f009400, "V---+" }, /* orr, bic of halves */
	{ 0x9ff80400, 0x0f000400, "V---" }, /* movi, mvni, fmov */
	{ 0x8f80dc00, 0x0f001400, "Vv--+" }, /* ssra and its kin */
	{ 0xaf80ec00, 0x2f004400, "Vv--+" }, /* sri, sli */
	{ 0x9f80e400, 0x0f008400, "Vv--q" }, /* shrn and its kin */
	{ 0x8f800400, 0x0f000400, "Vv--" }, /* Other shifts */
	{ 0x8f000400, 0x0f000000, "Vv--" }, /* By element: see add_element(). */
	{ 0 },
};

/* Loads, stores and loop control are told apart; the rest passes for an operation on vectors. */
static const struct pattern scalable_patterns[] = {
	{ 0xffc0e000, 0x85800000, "Ps--" }, /* ldr */
	{ 0xffc0e000, 0x85804000, "Vs--" },
	{ 0xffc0e000, 0xe5800000, "ps--" }, /* str */
	{ 0xffc0e000, 0xe5804000, "vs--" },
	{ 0xfe00a000, 0xa4000000, "Vsxg" }, /* Contiguous loads */
	{ 0xfe00e000, 0xa400c000, "Vsxg" },
	{ 0xfe00e000, 0xa4006000, "Vsxg" },
	{ 0xfe000000, 0xa4000000, "Vs-g" },
	{ 0xfe408000, 0x84408000, "Vs-g" }, /* ld1r */
	{ 0xbe608000, 0x84208000, "Vv-g" }, /* Gathers */
	{ 0xbe000000, 0x84000000, "Vsvg" },
	{ 0xfe00c000, 0xe4004000, "vsxg" }, /* Contiguous stores */
	{ 0xfe00e000, 0xe400e000, "vs-g" },
	{ 0xfe40e000, 0xe440a000, "vv-g" }, /* Scatters */
	{ 0xfe000000, 0xe4000000, "vsvg" },
	{ 0xff20e000, 0x25200000, "Pxx-F" }, /* while */
	{ 0xff3ff800, 0x2518e000, "P---" }, /* ptrue, pfalse */
	{ 0xff30fc00, 0x0420e000, "X---" }, /* cnt */
	{ 0xff20e000, 0x0420e000, "X---+" }, /* inc, dec */
	{ 0xffa0f800, 0x04205000, "S-s-" }, /* addvl, addpl */
	{ 0xfffff800, 0x04bf5000, "X---" }, /* rdvl */
	{ 0xff3ffc00, 0x05203800, "Vs--" }, /* dup */
	{ 0xff38c000, 0x2538c000, "V---" }, /* dup of an immediate */
	{ 0xff20c000, 0x2520c000, "V---+" }, /* Arithmetic with an immediate */
	{ 0xff200000, 0x24000000, "PvvgF" }, /* Comparisons */
	{ 0xff200000, 0x24200000, "Pv-gF" },
	{ 0xff204000, 0x25000000, "Pv-gF" },
	{ 0xff000000, 0x25000000, "Ppp-" }, /* Operations on predicates */
	{ 0xff20e000, 0x65000000, "Vvv-" },
	{ 0xff200000, 0x65200000, "Vvvg+" }, /* fmla and its kin */
	{ 0x9e200000, 0x04000000, "Vv-g+" }, /* Predicated, in place */
	{ 0x9e200000, 0x04200000, "Vvv-" },
	{ 0 },
};

static unsigned int id_in_field(uint32_t word, unsigned int field, char letter)
{
	switch (letter | ' ') {
	case 'v':
		return a64_v(word, field);
	case 'x':
		return a64_x(word, field);
	case 's':
		return a64_x_or_sp(word, field);
	case 'p':
		return AARCH64_ID_P + a64_bits(word, field, 4);
	case 'g':
		return AARCH64_ID_P + a64_bits(word, field, 3);
	default:
		return 0;
	}
}

static bool apply(const struct pattern *pattern, uint32_t word, struct nrm_facts *facts)
{
	static const uint8_t fields[] = { A64_RD, A64_RN, A64_RM, A64_RA };
	const char *letters;

	while (pattern->registers && !a64_matches(word, pattern->mask, pattern->value))
		pattern++;
	letters = pattern->registers;
	if (!letters)
		return false;
	for (unsigned int i = 0; i < sizeof(fields); i++)
		nrm_facts_add(letters[i] & ' ' ? facts->reads : facts->writes,
			      id_in_field(word, fields[i], letters[i]));
	for (const char *more = letters + sizeof(fields); *more; more++) {
		if (*more == 'f' || *more == 'F')
			nrm_facts_add(*more == 'f' ? facts->reads : facts->writes, NRM_REG_FLAGS);
		else if (*more == '+' || a64_bits(word, 30, 1))
			nrm_facts_add(facts->reads, id_in_field(word, A64_RD, letters[0]));
	}
	return true;
}

/* With 16-bit elements the index takes the top bit of Rm. */
static void add_element(uint32_t word, struct nrm_facts *facts)
{
	unsigned int opcode = a64_bits(word, 12, 4), size = a64_bits(word, 22, 2);
	bool is_unsigned = a64_bits(word, 29, 1);
	bool widens_halves = size == 2 && opcode % 4 == 0 && opcode / 8 == is_unsigned;
	bool whole_field = size >= 2 && !widens_halves;
	bool accumulates =
		opcode < 8 || opcode >= 14 || widens_halves || (is_unsigned && opcode == 13);

	if (is_unsigned && opcode < 8 && (opcode & 1)) /* fcmla */
		whole_field = true;
	else if (!is_unsigned && opcode == 15) /* Dot products; bfmlal */
		whole_field = size != 3;
	nrm_facts_add(facts->reads, AARCH64_ID_V + a64_bits(word, A64_RM, whole_field ? 5 : 4));
	nrm_facts_add(facts->reads, accumulates ? a64_v(word, A64_RD) : 0);
}

bool a64_float_and_simd(uint32_t word, struct nrm_facts *facts)
{
	facts->category = NRM_CATEGORY_FLOAT;
	if (apply(float_patterns, word, facts))
		return true;
	facts->category = NRM_CATEGORY_VECTOR;
	if (!apply(simd_patterns, word, facts))
		return false;
	if (a64_matches(word, 0x8f000400, 0x0f000000))
		add_element(word, facts);
	if (a64_matches(word, 0xbfe08c00, 0x0e000000)) { /* A table of up to four registers */
		for (unsigned int i = 1; i <= a64_bits(word, 13, 2); i++)
			nrm_facts_add(facts->reads, a64_v(word + (i << A64_RN), A64_RN));
	}
	return true;
}

/* The size of an access depends on the vector length and a predicate, so it stays 0. */
bool a64_scalable(uint32_t word, struct nrm_facts *facts)
{
	facts->category = word >> 31 ? NRM_CATEGORY_MOVE : NRM_CATEGORY_VECTOR;
	if (word >> 31)
		facts->flags = word >> 29 == 7 ? NRM_FACT_STORE : NRM_FACT_LOAD;
	return apply(scalable_patterns, word, facts);
}
