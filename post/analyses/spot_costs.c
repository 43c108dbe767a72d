// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/spot_costs.h"

#include "post/profile/filter.h"

struct spot {
	uint64_t function, address;
	uint64_t values[SPOT_MAX_EVENTS];
};

struct nrm_error *spot_costs_prepare(struct replay *replay, struct study **ret)
{
	if (models_were_asked_for() && filter_narrows(&profile_filter_given))
		return nrm_error_new(
			"a model counts all that is selected, so it does not fit a filtered profile; select with -tid, -skip and -count");
	return study_start_as_typed(replay, (struct study_request){ 0 }, ret);
}

static void add_column(struct spot_costs *all, struct replay *replay, const struct costs *costs,
		       unsigned int column)
{
	const unsigned int event = all->count++;

	g_assert(event < SPOT_MAX_EVENTS);
	all->events[event] = costs->layout->columns[column].event;
	all->is_loss[event] = !costs->layout->columns[column].is_base;
	for (uint32_t id = 1; id < costs->rows->len; id++) {
		const uint64_t value = costs_of(costs, id)[column];
		const struct nrm_site *site = value ? nrm_replay_site(replay->core, id) : NULL;

		if (site)
			TALLY_AT(&all->spots, struct spot, .function = site->function->id,
				 .address = site->module_address)
				->values[event] += value;
		all->totals[event] += value;
	}
}

void spot_costs_init(struct spot_costs *all, const struct study *study)
{
	*all = (struct spot_costs){ .spots = TALLY_NEW(struct spot, values) };
	for (enum analysis_id id = 0; id < ANALYSIS_COUNT; id++) {
		const struct costs *costs = study_costs(study, id);

		for (unsigned int i = 0; costs && i < costs->layout->count; i++)
			if (costs->layout->columns[i].event)
				add_column(all, study->replay, costs, i);
	}
}

void spot_costs_clear(struct spot_costs *costs)
{
	tally_clear(&costs->spots);
}

const uint64_t *spot_costs_at(const struct spot_costs *costs, const struct nrm_function *function,
			      uint64_t address)
{
	const struct spot *spot = tally_find(
		&costs->spots, &(struct spot){ .function = function->id, .address = address });

	return spot ? spot->values : NULL;
}

void spot_costs_append_text(const struct spot_costs *costs, const struct nrm_function *function,
			    uint64_t address, GString *text)
{
	const uint64_t *values = spot_costs_at(costs, function, address);

	for (unsigned int i = 0; values && i < costs->count; i++)
		if (values[i] && costs->is_loss[i])
			g_string_append_printf(text, "; %s %" PRIu64 " ", costs->events[i],
					       values[i]);
}
