// SPDX-License-Identifier: MIT
/* The parsers and the arithmetic of sampling. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "swtrace/engines/sampler/events.h"
#include "swtrace/engines/sampler/thinner.h"
#include "swtrace/engines/sampler/watcher.h"
#include "swtrace/images/regions.h"
#include "tests/unit/unit.h"

START_TEST(thinning_keeps_totals_and_ignores_rhythm)
{
	struct thinner thinner = { 0 };
	long kept[2] = { 0 };

	for (int i = 0; i < 100000; i++)
		kept[i % 2] += thinner_take(&thinner, 10, 20);
	ck_assert_int_le(labs(kept[0] + kept[1] - 1000000), 20);
	ck_assert_int_le(labs(kept[0] - 500000), 10000);
	ck_assert_uint_eq(thinner_take(&thinner, 21, 20), 21);
}
END_TEST

START_TEST(maps_are_parsed_split_and_compared)
{
	char old_text[] = "1000-5000 r-xp 00002000 08:01 42    /a b\\012c (deleted)\nbad\n"
			  "8000-9000 rw-p 00000000 00:00 0 \n";
	char new_text[] = "1000-2000 r-xp 00002000 08:01 42    /a b\\012c (deleted)\n"
			  "8000-9000 rwxp 00000000 00:00 0\n";
	g_autoptr(GStringChunk) paths = g_string_chunk_new(64);
	g_autoptr(Regions) before = regions_parse(old_text, paths);
	g_autoptr(Regions) now = regions_parse(new_text, paths);
	g_autoptr(GArray) changes = g_array_new(false, false, sizeof(struct nrm_event));
	const struct nrm_event *events;

	ck_assert_str_eq(regions_at(before, 0x4fff)->at.path, "/a b\nc");
	ck_assert(regions_at(before, 0x1000)->deleted);
	regions_compare(before, now, changes);
	events = (void *)changes->data;
	ck_assert_uint_eq(changes->len, 2);
	ck_assert(events[0].kind == NRM_EVENT_UNMAP && events[0].map.start == 0x2000 &&
		  events[0].map.end == 0x5000);
	ck_assert(events[1].kind == NRM_EVENT_MAP && (events[1].map.protection & PROT_EXEC));
	nrm_ranges_remove(before, 0x2000, 0x3000);
	ck_assert_ptr_null(regions_at(before, 0x2800));
	ck_assert_uint_eq(regions_at(before, 0x3000)->at.file_offset, 0x4000);
}
END_TEST

START_TEST(blocked_call_gives_the_place_and_the_reason)
{
	g_autofree char *poll =
		g_strdup_printf("%d 0x0 0x0 0x1 0x0 0x0 0x0 0x7f0 0x401\n", SYS_ppoll);
	struct blocked_call call;

	ck_assert(!blocked_call_parse("running\n", &call));
	ck_assert(blocked_call_parse("-1 0x7f0 0x401\n", &call) && call.pc == 0x401);
	ck_assert(blocked_call_parse(poll, &call) && call.stack == 0x7f0);
	ck_assert_int_eq(blocked_call_state(&call), NRM_SAMPLE_SLEEP);
	call.arguments[1] = 1;
	ck_assert_int_eq(blocked_call_state(&call), NRM_SAMPLE_IO);
}
END_TEST

START_TEST(event_formats_spread_bits)
{
	struct event event = { 0 };

	ck_assert(event_apply_format(&event, "config:0-7,32-35", 0x1c0));
	ck_assert_uint_eq(event.config[0], 0x1000000c0);
	ck_assert(!event_apply_format(&event, "config1:3", 2));
	assert_ok(event_find(" r1a8\n", &event));
	ck_assert(event.type == PERF_TYPE_RAW && event.config[0] == 0x1a8);
	assert_ok(event_find("INSTR", &event));
	ck_assert_uint_eq(event.config[0], PERF_COUNT_HW_INSTRUCTIONS);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, thinning_keeps_totals_and_ignores_rhythm);
	tcase_add_test(tests, maps_are_parsed_split_and_compared);
	tcase_add_test(tests, blocked_call_gives_the_place_and_the_reason);
	tcase_add_test(tests, event_formats_spread_bits);
}
