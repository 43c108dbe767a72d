// SPDX-License-Identifier: MIT
#include "common/options.h"
#include "common/parse.h"
#include "tests/unit/unit.h"

static const struct {
	struct nrm_error *(*parse)(const char *, const char *, uint64_t *);
	const char *text;
	uint64_t value;
	const char *fault;
} numbers[] = {
	{ parse_count, " 1500\r\n", 1500, NULL },
	{ parse_count, "1e9", 1000000000, NULL },
	{ parse_count, "1.1k", 1100, NULL },
	{ parse_count, "10 M", 10000000, NULL },
	{ parse_count, "1_000", 1000, NULL },
	{ parse_count, "010", 10, NULL },
	{ parse_count, "0x10", 16, NULL },
	{ parse_count, "18446744073709551615", UINT64_MAX, NULL },
	{ parse_count, "1e20", 0, "too large" },
	{ parse_count, "1.5", 0, "not a whole number" },
	{ parse_count, "1,000", 0, "'1,000'" },
	{ parse_count, "10.000", 0, "thousands" },
	{ parse_bytes, "65.536", 0, "thousands" },
	{ parse_count, "1.250k", 1250, NULL },
	{ parse_count, "1e-9", 0, "not a whole number" },
	{ parse_bytes, "0.4", 0, "not a whole number" },
	{ parse_count, "10M\r\n", 10000000, NULL },
	{ parse_count, "-1", 0, "0 or more" },
	{ parse_count, "", 0, "write it as" },
	{ parse_bytes, "10M", 10485760, NULL },
	{ parse_bytes, "1.5 KiB", 1536, NULL },
	{ parse_bytes, "10X", 0, "64K" },
};

START_TEST(numbers_are_read_as_typed)
{
	uint64_t value = 0;
	struct nrm_error *error = numbers[_i].parse("N", numbers[_i].text, &value);

	if (numbers[_i].fault)
		assert_fails_with(error, numbers[_i].fault);
	else
		assert_ok(error);
	ck_assert_uint_eq(value, numbers[_i].value);
}
END_TEST

static const struct {
	const char *line;
	enum option_order order;
	const char *result;
} lines[] = {
	{ "-on --count=2k a -wait 250ms", OPTIONS_ANYWHERE, "1 2000 0.25 a" },
	{ "--on a -count 3", OPTIONS_FIRST, "1 0 0 a -count 3" },
	{ "- -- -on", OPTIONS_ANYWHERE, "0 0 0 - -on" },
	{ "-o", OPTIONS_ANYWHERE, "unknown option -o; 'x --help' lists the options" },
	{ "--count", OPTIONS_ANYWHERE, "--count lacks its value; write --count N" },
	{ "-on -count 3 --on --count=3", OPTIONS_ANYWHERE, "1 3 0 " },
	{ "-count 3 -count 4", OPTIONS_ANYWHERE,
	  "-count is given twice, as '3' and as '4'; give it once" },
	{ "-count 3 -c 4", OPTIONS_ANYWHERE, "-c is given twice, as '3' and as '4'; give it once" },
	{ "-name a b", OPTIONS_ANYWHERE, "0 0 0 b" },
	{ "-name -on b -name", OPTIONS_ANYWHERE, "1 0 0 b" },
	{ "--on=no", OPTIONS_ANYWHERE, "--on takes no value; leave out '=no'" },
};

START_TEST(options_fill_their_table)
{
	bool on = false;
	uint64_t count = 0;
	double wait = 0;
	const char *name = NULL;
	const struct option_spec table[] = {
		{ "on", NULL, "", OPTION_FLAG, &on, NULL },
		{ "count", "N", "", OPTION_COUNT, &count, NULL },
		{ "c", "N", "", OPTION_COUNT, &count, NULL },
		{ "name", "[NAME]", "", OPTION_OPTIONAL_TEXT, &name, NULL },
		{ "wait", "S", "", OPTION_SECONDS, &wait, NULL },
		{ 0 },
	};
	g_auto(GStrv) owned = g_strsplit(lines[_i].line, " ", 0);
	g_autofree char **words = g_memdup2(owned, (g_strv_length(owned) + 1) * sizeof(char *));
	struct nrm_error *error = options_parse("x", (const struct option_spec *[]){ table, NULL },
						lines[_i].order, words);
	g_autofree char *rest = g_strjoinv(" ", words);
	g_autofree char *result = g_strdup_printf("%d %d %g %s", on, (int)count, wait, rest);

	ck_assert_str_eq(error ? nrm_error_message(error) : result, lines[_i].result);
	nrm_error_free(error);
}
END_TEST

void add_tests(TCase *tests)
{
	add_table_test(tests, numbers_are_read_as_typed, numbers);
	add_table_test(tests, options_fill_their_table, lines);
}
