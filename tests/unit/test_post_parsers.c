// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/qtrace/format.h"
#include "post/stats/footprint.h"
#include "post/io/text.h"
#include "tests/unit/unit.h"

#include <inttypes.h>
#include <stdio.h>

START_TEST(numbers_read_as_printf_writes_them)
{
	uint64_t power = 1ULL << _i;
	const uint64_t values[] = { power - 1, power, 0xfedcba9876543210 >> _i, UINT64_MAX >> _i };
	char ours[TEXT_NUMBER_ROOM + 1], theirs[TEXT_NUMBER_ROOM + 1];

	for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
		*put_hex(ours, values[i]) = '\0';
		snprintf(theirs, sizeof(theirs), "%" PRIx64, values[i]);
		ck_assert_str_eq(ours, theirs);
		*put_decimal(ours, values[i]) = '\0';
		snprintf(theirs, sizeof(theirs), "%" PRIu64, values[i]);
		ck_assert_str_eq(ours, theirs);
	}
}
END_TEST

/* The reader refills its buffer at any byte, and must then find the same record. */
START_TEST(a_qtrace_record_is_cut_until_it_is_whole)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(_i);
	uint8_t bytes[1024];
	struct qt_item item;
	size_t used, whole = 0;

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = g_rand_int_range(random, 1, 3);
	bytes[4] = g_rand_int(random);
	bytes[5] = g_rand_int(random) & ~(QT1_UNKNOWN | QT1_FLAGS2);
	ck_assert_int_eq(qt_parse(&(struct qt_parser){ 0 }, bytes, sizeof(bytes), &whole, &item),
			 QT_PARSED);
	for (size_t size = 0; size <= whole; size++) {
		g_autofree uint8_t *exact = g_memdup2(bytes, size);
		struct qt_parser parser = { .next_address = 0x100 };

		ck_assert_int_eq(qt_parse(&parser, exact, size, &used, &item),
				 size < whole ? QT_CUT : QT_PARSED);
		ck_assert_int_eq(parser.next_address == 0x100, size < whole);
	}
}
END_TEST

START_TEST(a_footprint_counts_each_line_once)
{
	const uint64_t same_slot = (uint64_t)FOOTPRINT_RECENT << FOOTPRINT_LINE_SHIFT;
	struct footprint *footprint = footprint_new();

	for (int round = 0; round < 2; round++) {
		footprint_touch(footprint, 0, 1);
		footprint_touch(footprint, same_slot, 64);
		footprint_touch(footprint, 4095, 2);
		footprint_touch(footprint, 0, 130);
	}
	ck_assert_uint_eq(footprint->lines, 6);
	ck_assert_uint_eq(footprint->pages, 3);
	footprint_enter(footprint, 2);
	footprint_touch(footprint, 0, 1);
	ck_assert_uint_eq(footprint->lines, 7);
	footprint_free(footprint);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, numbers_read_as_printf_writes_them, 0, 64);
	tcase_add_loop_test(tests, a_qtrace_record_is_cut_until_it_is_whole, 0, 100);
	tcase_add_test(tests, a_footprint_counts_each_line_once);
}
