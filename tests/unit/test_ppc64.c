/* SPDX-License-Identifier: MIT */
/* Accesses from register values. tests/e2e/test_decoders.py checks the facts against objdump. */
#include "libnrm/isa/ppc64.h"
#include "tests/unit/unit.h"

#define ADDRESS 0x10000000
#define STRING_BYTES 9

static const uint64_t gprs[32] = {
	[0] = 0x7000, [3] = 0x1000, [4] = 0x207, [5] = 5ULL << 56, [6] = 200ULL << 56
};

static const struct {
	const char *text;
	uint32_t words[2];
	struct nrm_access access;
} cases[] = {
	{ "lwz r9,-4(r3)", { 0x8123fffc }, { 0xffc, 4, false } },
	{ "lwz r9,8(0)", { 0x81200008 }, { 8, 4, false } },
	{ "stdu r9,-32(r3)", { 0xf923ffe1 }, { 0xfe0, 8, true } },
	{ "lxv vs33,32(r3)", { 0xf4230029 }, { 0x1020, 16, false } },
	{ "lbzx r9,0,r4", { 0x7d2020ae }, { 0x207, 1, false } },
	{ "lbzx r9,r3,r0", { 0x7d2300ae }, { 0x8000, 1, false } },
	{ "lvx v0,r3,r4", { 0x7c0320ce }, { 0x1200, 16, false } },
	{ "dcbz r3,r4", { 0x7c0327ec }, { 0x1200, 128, true } },
	{ "dcbt r3,r4", { 0x7c03222c }, { 0 } },
	{ "stdcx. r9,0,r3", { 0x7d2019ad }, { 0x1000, 8, true } },
	{ "lxvl vs0,r3,r5", { 0x7c032a1a }, { 0x1000, 5, false } },
	{ "lxvl vs0,r3,r6", { 0x7c03321a }, { 0x1000, 16, false } },
	{ "lxvl vs0,r3,r4", { 0x7c03221a }, { 0 } },
	{ "stmw r29,4(r3)", { 0xbfa30004 }, { 0x1004, 12, true } },
	{ "lswi r9,r3,0", { 0x7d2304aa }, { 0x1000, 32, false } },
	{ "lswx r9,r3,r4", { 0x7d23242a }, { 0x1207, STRING_BYTES, false } },
	{ "pld r9,-8(r3)", { 0x0403ffff, 0xe523fff8 }, { 0xff8, 8, false } },
	{ "pstw r9,0x12345(0),1", { 0x06100001, 0x91202345 }, { ADDRESS + 0x12345, 4, true } },
	{ "paddi r9,0,4,1", { 0x06100000, 0x39200004 }, { 0 } },
};

START_TEST(accesses_follow_from_registers)
{
	for (int big_endian = 0; big_endian < 2; big_endian++) {
		struct nrm_access access;
		struct ppc64_insn insn;
		uint32_t code[2];

		for (unsigned int i = 0; i < 2; i++)
			code[i] = big_endian ? GUINT32_TO_BE(cases[_i].words[i])
					     : GUINT32_TO_LE(cases[_i].words[i]);
		ck_assert(ppc64_decode((uint8_t *)code, sizeof(code), big_endian, &insn));
		ck_assert_uint_eq(insn.length, cases[_i].words[1] ? 8 : 4);
		if (!ppc64_access(&insn, ADDRESS, gprs, STRING_BYTES, &access))
			access = (struct nrm_access){ 0 };
		ck_assert_msg(access.address == cases[_i].access.address &&
				      access.size == cases[_i].access.size &&
				      access.write == cases[_i].access.write,
			      "%s: %lx:%lu", cases[_i].text, access.address, access.size);
		ck_assert(!ppc64_decode((uint8_t *)code, insn.length - 1, big_endian, &insn));
	}
}

START_TEST(prefetches_and_flushes_have_addresses)
{
	const struct ppc64_insn dcbt = { .word = 0x7c042a2c }, dcbtst = { .word = 0x7c0029ec },
				dcbf = { .word = 0x7c0428ac }, add = { .word = 0x7c642a14 };

	ck_assert_uint_eq(ppc64_hint(&dcbt, gprs).address, gprs[4] + gprs[5]);
	ck_assert(ppc64_hint(&dcbt, gprs).form == NRM_OPERAND_PREFETCH &&
		  !ppc64_hint(&dcbt, gprs).write);
	ck_assert(ppc64_hint(&dcbtst, gprs).address == gprs[5] && ppc64_hint(&dcbtst, gprs).write);
	ck_assert_uint_eq(ppc64_hint(&dcbf, gprs).form, NRM_OPERAND_FLUSH);
	ck_assert_uint_eq(ppc64_hint(&add, gprs).form, 0);
}

START_TEST(written_registers_have_names_and_values)
{
	const uint32_t code[] = { GUINT32_TO_LE(0x7c642c15) /* addco. r3,r4,r5 */ };
	const struct ppc64_state after = { .gprs = gprs, .xer = 7, .cr = 0x40000002 };
	struct nrm_event events[PPC64_MAX_REGISTER_EVENTS];
	g_autoptr(GString) text = g_string_new("");
	struct ppc64_insn insn;

	ck_assert(ppc64_decode((uint8_t *)code, sizeof(code), false, &insn));
	for (unsigned int i = 0; i < ppc64_register_events(&insn, &after, events); i++)
		g_string_append_printf(text, "%s=%lx ", events[i].text, events[i].reg.value[0]);
	ck_assert_str_eq(text->str, "r3=1000 xer=7 cr=40000002 ");
	ck_assert_uint_eq(ppc64_written_gprs(&insn), 1 << 3);
	ck_assert_uint_eq(ppc64_address_gprs(&insn), 0);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, written_registers_have_names_and_values);
	tcase_add_test(tests, prefetches_and_flushes_have_addresses);
	add_table_test(tests, accesses_follow_from_registers, cases);
}
