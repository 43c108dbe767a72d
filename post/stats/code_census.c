// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/stats/code_census.h"

#include "post/stats/footprint.h"

/* An instruction is in many blocks, and decoding it costs more than all the rest. */
#define RECENT_SITES (1 << 17)

/* A line or a page. */
struct area {
	const char *module_path; /* Equal paths are one pointer. */
	uint64_t number;
	uint64_t starts; /* Of a line: a bit for each byte at which an instruction starts. */
};

void code_census_init(struct code_census *census, struct replay *replay)
{
	*census = (struct code_census){
		.lines = TALLY_NEW(struct area, starts),
		.pages = TALLY_NEW(struct area, starts),
		.replay = replay,
		.recent = g_new0(struct nrm_site, RECENT_SITES),
	};
}

void code_census_clear(struct code_census *census)
{
	tally_clear(&census->lines);
	tally_clear(&census->pages);
	g_free(census->recent);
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

const struct nrm_site *code_census_add(struct code_census *census, const struct nrm_block *block,
				       uint32_t index)
{
	const struct nrm_site key = site_key(block, index);
	struct nrm_site *site = &census->recent[site_hash(&key) % RECENT_SITES];

	if (!site->bytes || !site_equal(site, &key)) {
		*site = key;
		replay_describe_site(census->replay, site);
		count_site(census, site);
	}
	return site;
}
