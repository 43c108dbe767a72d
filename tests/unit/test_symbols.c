// SPDX-License-Identifier: MIT
/* The tables of names, and the names that people type. */
#include <string.h>

#include "symbols/jit_names.h"
#include "symbols/kernel.h"
#include "tests/unit/unit.h"

static const char *jit_name(const struct jit_names *names, uint64_t address, uint64_t time)
{
	const struct jit_entry *entry = jit_names_at(names, address, time);

	return entry ? entry->name : "none";
}

START_TEST(jit_map_is_read_as_people_write_it)
{
	char text[] = "1000 10 a\r\n\n  0x2000\t0x20  b c;d \r\nnonsense\n3000 0 empty\n4000 10\n"
		      "ffffffffffffffff 10 wraps\r5000 8 last";
	struct jit_names *names = jit_names_new();

	ck_assert_uint_eq(jit_names_add_map(names, text, 1), 3);
	ck_assert_str_eq(jit_name(names, 0x1000, 9), "a");
	ck_assert_str_eq(jit_name(names, 0x201f, 9), "b c;d");
	ck_assert_str_eq(jit_name(names, 0x2020, 9), "none");
	ck_assert_str_eq(jit_name(names, 0x5007, 9), "last");
	jit_names_free(names);
}
END_TEST

START_TEST(a_jit_address_has_the_name_of_its_time)
{
	char first[] = "1ff0 20 stale\n1ff0 20 old\n", second[] = "2000 1000 new\n";
	struct jit_names *names = jit_names_new();

	jit_names_add_map(names, first, 100);
	jit_names_add_map(names, second, 300);
	ck_assert_str_eq(jit_name(names, 0x2008, 50), "old");
	ck_assert_str_eq(jit_name(names, 0x2008, 299), "old");
	ck_assert_str_eq(jit_name(names, 0x2008, 300), "new");
	ck_assert_str_eq(jit_name(names, 0x1ff8, 300), "old");
	jit_names_free(names);
}
END_TEST

/* It is read while it grows, so it may be cut anywhere. */
START_TEST(a_jitdump_gives_the_same_in_any_two_pieces)
{
	static const uint64_t dump[] = {
		1ULL << 32 | 0x4a695444,
		40,
		0,
		0,
		0, /* The header */
		72ULL << 32,
		10,
		0,
		0x1000,
		0x1000,
		8,
		1,
		'f',
		0x9090909090909090, /* A load */
		24ULL << 32 | 4,
		15,
		0, /* Unwind rules */
		64ULL << 32 | 1,
		20,
		0,
		0x2000,
		0x1000,
		0x2000,
		8,
		1, /* A move */
	};
	const uint8_t *bytes = (const uint8_t *)dump;
	struct jit_names *names = jit_names_new();
	uint64_t taken = jit_names_add_dump(names, bytes, _i, 1);

	taken += jit_names_add_dump(names, bytes + taken, sizeof(dump) - taken, 1);
	ck_assert_uint_eq(taken, sizeof(dump));
	ck_assert_str_eq(jit_name(names, 0x1007, 10), "f");
	ck_assert_str_eq(jit_name(names, 0x2007, 20), "f");
	ck_assert_uint_eq(jit_names_at(names, 0x2000, 0)->time, 20);
	jit_names_free(names);
}
END_TEST

START_TEST(public_name_wins_among_aliases)
{
	static const struct symbol aliases[] = {
		{ .start = 16, .size = 16, .name = "__libc_free", .rank = SYMBOL_EXPORTED },
		{ .start = 16, .size = 16, .name = "cfree", .rank = SYMBOL_LOCAL },
		{ .start = 16, .size = 16, .name = "free", .rank = SYMBOL_EXPORTED },
		{ .start = 20, .limit = 99, .name = "loop", .rank = SYMBOL_LABEL },
	};
	g_autoptr(GArray) all = g_array_append_vals(symbols_new(), aliases, G_N_ELEMENTS(aliases));
	g_autoptr(GArray) settled = symbols_settle(all);

	ck_assert_str_eq(symbols_at(settled, 31)->name, "free");
	ck_assert_ptr_null(symbols_at(settled, 15));
	ck_assert_ptr_null(symbols_at(settled, 32));
}
END_TEST

START_TEST(kernel_symbols_have_parts_and_a_bias)
{
	struct kernel_symbols *kernel =
		kernel_symbols_parse(g_strdup("ffffffff9a000000 T _text\n"
					      "ffffffff9a000000 T startup\n"
					      "ffffffff9a000200 D data\n"
					      "ffffffffc0001010 t helper\t[ext4]\n"));
	const struct kernel_part *parts = (void *)kernel->parts->data;

	ck_assert_str_eq(symbols_at(kernel->symbols, 0xffffffff9a000104)->name, "startup");
	ck_assert_ptr_null(symbols_at(kernel->symbols, 0xffffffff9a000204));
	ck_assert_uint_eq(parts[0].bias, 0x19000000);
	ck_assert_str_eq(parts[symbols_at(kernel->symbols, 0xffffffffc0001020)->owner].name,
			 "ext4");
	kernel_symbols_free(kernel);
	kernel = kernel_symbols_parse(g_strdup("0000000000000000 T hidden\n"));
	ck_assert_uint_eq(kernel->symbols->len, 0);
	kernel_symbols_free(kernel);
}
END_TEST

static const struct {
	const char *linkage, *typed;
	bool matches;
} typed_names[] = {
	{ "_ZN6shapes4areaEi", "shapes::area", true },
	{ "_ZN6shapes4areaEi", "area", false },
	{ "_Z3maxIiET_S0_S0_", "max", true },
	{ "_ZN12_GLOBAL__N_14hideEv", "hide", true },
	{ "_Z1fi.isra.0", "f", true },
	{ "_Z1fi.cold", "f", false },
	{ "_Z1fi.cold", "f(int) [clone .cold]", true },
	{ "main.cold", "main", false },
	{ "_Znwm@plt", "operator new", false },
	{ "_Znwm@plt", "operator new@plt", true },
	{ "_ZNSaIcEC1Ev", "std::allocator<char>::allocator()", true },
	{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write::h0123456789abcdef", true },
	{ "_RNvCs1234_7mycrate4main", "mycrate::main", true },
	{ "_RINvCs1234_7mycrate3summEB2_", "mycrate::sum", true },
	{ "main.(*T).run", "main.(*T).run", true },
	{ "main.(*T).run", "main.", false },
};

START_TEST(typed_names_match)
{
	g_autofree char *word = name_telling_word(typed_names[_i].typed);

	ck_assert_int_eq(strstr(typed_names[_i].linkage, word) &&
				 name_matches(typed_names[_i].linkage, typed_names[_i].typed),
			 typed_names[_i].matches);
}
END_TEST

START_TEST(the_likeliest_names_are_suggested)
{
	static const char *const offered[] = { "browsummary",	 "main",       "rowsun",
					       "__k_MOD_rowsum", "rowsum@plt", "rowsun",
					       "rowsums_of_all" };
	struct suggestions suggestions = { .wanted = "RowSum" };
	g_autofree char *advice = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(offered); i++)
		suggestions_offer(&suggestions, offered[i]);
	advice = suggestions_finish(&suggestions);
	ck_assert_str_eq(advice, "did you mean '__k_MOD_rowsum' or 'rowsun' or 'browsummary'?");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, jit_map_is_read_as_people_write_it);
	tcase_add_test(tests, a_jit_address_has_the_name_of_its_time);
	tcase_add_loop_test(tests, a_jitdump_gives_the_same_in_any_two_pieces, 0, 200);
	tcase_add_test(tests, public_name_wins_among_aliases);
	tcase_add_test(tests, kernel_symbols_have_parts_and_a_bias);
	tcase_add_loop_test(tests, typed_names_match, 0, G_N_ELEMENTS(typed_names));
	tcase_add_test(tests, the_likeliest_names_are_suggested);
}
