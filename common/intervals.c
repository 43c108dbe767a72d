// SPDX-License-Identifier: MIT
#include "common/intervals.h"

#include <inttypes.h>
#include <string.h>

#include "common/parse.h"

#define MAX_COLUMNS 4

/* Returns how many columns there are, up to one too many. They point into the line. */
static unsigned int split(char *line, char *columns[MAX_COLUMNS + 1])
{
	unsigned int count = 0;
	char *rest;

	*strchrnul(line, '#') = '\0';
	while (count <= MAX_COLUMNS &&
	       (columns[count] = strtok_r(count ? NULL : line, " \t\r", &rest)))
		count++;
	return count;
}

bool intervals_recognise(char **lines)
{
	char *columns[MAX_COLUMNS + 1];
	unsigned int count = 0;

	for (; *lines && !count; lines++) {
		g_autofree char *line = g_strdup(*lines);

		count = split(line, columns);
	}
	return count > 2;
}

static struct nrm_error *parse_line(const char *place, char *line, GArray *intervals)
{
	char *columns[MAX_COLUMNS + 1];
	const unsigned int count = split(line, columns);
	struct interval interval = { 0 };

	if (!count)
		return NULL;
	if (count < 3 || count > MAX_COLUMNS)
		return nrm_error_new(
			"%s is not START COUNT WEIGHT [WARM-UP]; 'post -phases' writes such a file",
			place);
	NRM_TRY(parse_count(place, columns[0], &interval.start));
	NRM_TRY(parse_count(place, columns[1], &interval.count));
	NRM_TRY(parse_number(place, columns[2], &interval.weight));
	if (count == MAX_COLUMNS)
		NRM_TRY(parse_count(place, columns[3], &interval.warmup));
	if (!interval.count || interval.start > INT64_MAX || interval.count > INT64_MAX)
		return nrm_error_new(
			"%s is an empty or endless interval; give a count of 1 or more, within the run",
			place);
	if (g_str_has_suffix(columns[2], "%"))
		interval.weight /= 100;
	interval.warmup = MIN(interval.warmup, interval.start);
	g_array_append_val(intervals, interval);
	return NULL;
}

static int compare_intervals(const void *left, const void *right)
{
	const uint64_t a = interval_first(left), b = interval_first(right);

	return (a > b) - (a < b);
}

struct nrm_error *intervals_parse(const char *name, char **lines, GArray **ret)
{
	g_autoptr(GArray) intervals = g_array_new(false, false, sizeof(struct interval));

	for (size_t i = 0; lines[i]; i++) {
		g_autofree char *place = g_strdup_printf("line %zu of %s", i + 1, name);
		g_autofree char *line = g_strdup(lines[i]);

		NRM_TRY(parse_line(place, line, intervals));
		if (intervals->len > INTERVALS_MAX)
			return nrm_error_new("%s names more than %d intervals; choose fewer", name,
					     INTERVALS_MAX);
	}
	if (!intervals->len)
		return nrm_error_new("%s names no interval; 'post -phases' writes such a file",
				     name);
	g_array_sort(intervals, compare_intervals);
	*ret = g_steal_pointer(&intervals);
	return NULL;
}

char *intervals_format(const GArray *intervals)
{
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < intervals->len; i++) {
		const struct interval *interval = &g_array_index(intervals, struct interval, i);

		g_string_append_printf(text, "%" PRIu64 " %" PRIu64 " %.6g %" PRIu64 "\n",
				       interval->start, interval->count, interval->weight,
				       interval->warmup);
	}
	return g_string_free(text, false);
}

uint64_t intervals_covered(const GArray *intervals, uint64_t position)
{
	uint64_t covered = 0, reached = 0;

	for (guint i = 0; i < intervals->len; i++) {
		const struct interval *interval = &g_array_index(intervals, struct interval, i);
		const uint64_t first = MAX(interval_first(interval), reached);
		const uint64_t end = MIN(interval_end(interval), position);

		if (first < end) {
			covered += end - first;
			reached = end;
		}
	}
	return covered;
}
