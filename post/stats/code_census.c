// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/stats/code_census.h"

#include "post/stats/footprint.h"

/* A line or a page. */
struct area {
	const char *module_path; /* Equal paths are one pointer. */
	uint64_t number;
	uint64_t starts; /* Of a line: a bit for each byte at which an instruction starts. */
};

void code_census_init(struct code_census *census)
{
	*census = (struct code_census){
		.lines = TALLY_NEW(struct area, starts),
		.pages = TALLY_NEW(struct area, starts),
		.seen = TABLE_NEW(bool),
	};
}

void code_census_clear(struct code_census *census)
{
	tally_clear(&census->lines);
	tally_clear(&census->pages);
	g_array_unref(census->seen);
}

/* Returns the byte's line. */
static struct area *touch(struct code_census *census, const char *module_path, uint64_t address)
{
	TALLY_AT(&census->pages, struct area, module_path, address >> FOOTPRINT_PAGE_SHIFT, 0);
	return TALLY_AT(&census->lines, struct area, module_path, address >> FOOTPRINT_LINE_SHIFT,
			0);
}

static void count_site(struct code_census *census, const struct nrm_site *site)
{
	const char *module_path = site->function->module_path;
	uint64_t first = site->module_address, last = first + MAX(site->facts.length, 1) - 1;
	uint64_t bit = 1ULL << first % (1 << FOOTPRINT_LINE_SHIFT);
	struct area *line = touch(census, module_path, first);

	if (line->starts & bit)
		return;
	line->starts |= bit;
	census->instructions++;
	census->bytes += site->facts.length;
	if ((first ^ last) >> FOOTPRINT_LINE_SHIFT)
		touch(census, module_path, last);
}

void code_census_add(struct code_census *census, const struct nrm_site *site)
{
	if (!*TABLE_AT(census->seen, bool, site->id))
		count_site(census, site);
	*TABLE_AT(census->seen, bool, site->id) = true;
}
