// SPDX-License-Identifier: MIT
#include "common/parse.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

struct unit {
	const char *suffix;
	long double factor;
};

#define KIB 1024.0L
#define BYTE_UNITS(letter, factor)                  \
	{ letter, factor }, { letter "B", factor }, \
	{                                           \
		letter "iB", factor                 \
	}

static const struct unit count_units[] = {
	{ "", 1 }, { "k", 1e3L }, { "M", 1e6L }, { "G", 1e9L }, { "T", 1e12L }, { 0 },
};
static const struct unit byte_units[] = {
	{ "", 1 },
	{ "B", 1 },
	BYTE_UNITS("K", KIB),
	BYTE_UNITS("M", 1024 * KIB),
	BYTE_UNITS("G", 1048576 * KIB),
	BYTE_UNITS("T", 1073741824 * KIB),
	{ 0 },
};
static const struct unit time_units[] = {
	{ "", 1 },   { "ns", 1e-9L }, { "us", 1e-6L }, { "ms", 1e-3L }, { "s", 1 },
	{ "m", 60 }, { "min", 60 },   { "h", 3600 },   { "d", 86400 },	{ 0 },
};
static const struct unit plain_units[] = { { "", 1 }, { "%", 1 }, { 0 } };

static bool parse_with_unit(const char *text, const struct unit *units, long double *ret)
{
	g_autoptr(GString) digits = g_string_new(text);
	char *suffix;

	g_string_replace(digits, "_", "", 0);
	const char *start = g_strstrip(digits->str);

	if (!g_ascii_isdigit(start[0]) && !(start[0] == '.' && g_ascii_isdigit(start[1])))
		return false;
	long double value = strtold(start, &suffix);

	for (g_strchug(suffix); units->suffix; units++) {
		if (!g_ascii_strcasecmp(suffix, units->suffix)) {
			*ret = value * units->factor;
			return isfinite((double)*ret);
		}
	}
	return false;
}

static struct nrm_error *parse_whole(const char *what, const char *text, const struct unit *units,
				     const char *examples, uint64_t *ret)
{
	long double value;

	if (g_regex_match_simple("^\\s*[1-9]\\d{0,2}\\.\\d{3}\\s*$", text, G_REGEX_RAW, 0))
		return nrm_error_new(
			"%s: the point in '%s' may mark thousands or a fraction; write it as %s",
			what, text, examples);
	/* Decimal fractions such as 1.1k are not exact in binary. */
	if (!parse_with_unit(text, units, &value) || (value > 0 && value < 0.5L) ||
	    (units == count_units && fabsl(value - roundl(value)) > 1e-6L))
		return nrm_error_new("%s: '%s' is not a whole number of 0 or more; write it as %s",
				     what, text, examples);
	if (value > (long double)UINT64_MAX)
		return nrm_error_new("%s: '%s' is too large; the most is 1.8e19", what, text);
	*ret = (uint64_t)roundl(value);
	return NULL;
}

static struct nrm_error *parse_real(const char *what, const char *text, const struct unit *units,
				    const char *examples, double *ret)
{
	long double value;

	if (!parse_with_unit(text, units, &value))
		return nrm_error_new("%s: '%s' is not a number of 0 or more; write it as %s", what,
				     text, examples);
	*ret = (double)value;
	return NULL;
}

struct nrm_error *parse_count(const char *what, const char *text, uint64_t *ret)
{
	return parse_whole(what, text, count_units, "1500, 10M or 1e9", ret);
}

struct nrm_error *parse_bytes(const char *what, const char *text, uint64_t *ret)
{
	return parse_whole(what, text, byte_units, "4096, 64K or 10M", ret);
}

struct nrm_error *parse_seconds(const char *what, const char *text, double *ret)
{
	return parse_real(what, text, time_units, "1.5, 250ms or 2m", ret);
}

struct nrm_error *parse_number(const char *what, const char *text, double *ret)
{
	return parse_real(what, text, plain_units, "2 or 0.5", ret);
}
