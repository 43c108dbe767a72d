/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A range of instructions, one by one, with the data that each touched. */
#include "post/code/disasm.h"
#include "post/code/source.h"
#include "post/viewer/crash.h"
#include "post/viewer/timeline.h"

struct listed_site {
	uint64_t site, shift;
	uint64_t index; /* From 1. */
};

struct listing {
	struct view *view;
	struct tally site_indexes;
	json_t *access_indexes; /* By their text. */
	const struct nrm_task *task;
	json_t *sites, *accesses, *steps, *threads, *notes, *faults;
};

static json_t *line_to_json(struct replay *replay, const struct nrm_site *site)
{
	struct source_frame frame;
	g_autofree char *name = NULL;

	if (!source_line(replay_sources(replay), site->function->module, site->module_address,
			 &frame))
		return json_string("");
	name = g_path_get_basename(frame.file);
	return json_take_text(g_strdup_printf("%s:%u", name, frame.line));
}

static json_t *site_to_json(struct view *view, const struct nrm_site *site)
{
	return json_pack("[o i I o o o]", json_sprintf("%" PRIx64, site->address),
			 catalog_function(&view->catalog, site->function),
			 json_count(site->module_address - site->function->start),
			 json_text(disasm_site(view->replay, site)),
			 line_to_json(view->replay, site),
			 json_sprintf("%" PRIx64, site->module_address));
}

static uint32_t site_index(struct listing *listing, const struct nrm_executed_block *block,
			   uint32_t at)
{
	struct view *view = listing->view;
	const struct nrm_site ran = nrm_executed_site(block, at), *site = &ran;
	uint64_t *index =
		&TALLY_AT(&listing->site_indexes, struct listed_site, site->id, block->shift, 0)
			 ->index;

	if (!*index) {
		json_array_append_new(listing->sites, site_to_json(view, site));
		*index = json_array_size(listing->sites);
	}
	return *index - 1;
}

static json_t *access_index(struct listing *listing, struct nrm_regions *regions,
			    const struct nrm_access *access)
{
	const struct nrm_region *region = nrm_regions_find(regions, access->address);
	g_autofree char *place =
		region ? region_describe(region, region->origin, access->address) : g_strdup("");
	g_autofree char *key = g_strdup_printf("%d %" PRIu64 " %" PRIx64 " %s", access->write,
					       access->size, access->address, place);

	if (!json_object_get(listing->access_indexes, key)) {
		json_object_set_new(listing->access_indexes, key,
				    json_integer(json_count(json_array_size(listing->accesses))));
		json_array_append_new(listing->accesses,
				      json_pack("[b I o s]", access->write,
						json_count(access->size),
						json_sprintf("%" PRIx64, access->address), place));
	}
	return json_object_get(listing->access_indexes, key);
}

static void list_block(struct listing *listing, struct nrm_regions *regions,
		       const struct nrm_executed_block *block)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];

	for (uint32_t i = 0; i < block->code->insn_count; i++) {
		const unsigned int count = nrm_executed_accesses(block, i, accesses);
		json_t *step = json_integer(site_index(listing, block, i));

		if (count)
			step = json_pack("[o]", step);
		for (unsigned int k = 0; k < count; k++)
			json_array_append(step, access_index(listing, regions, &accesses[k]));
		json_array_append_new(listing->steps, step);
	}
}

static void list_event(void *context, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct listing *listing = context;
	struct view *view = listing->view;

	if (event->kind != NRM_EVENT_RUN) {
		char *text = event_summary(event);
		struct fault fault;

		if (fault_site(view->replay, event, &fault))
			json_array_append_new(listing->faults,
					      json_pack("[I o o]", json_count(event->position),
							site_to_json(view, &fault.site),
							json_take_text(text)));
		else if (text)
			json_array_append_new(listing->notes,
					      json_pack("[I o]", json_count(event->position),
							json_take_text(text)));
		return;
	}
	if (event->task != listing->task)
		json_array_append_new(listing->threads,
				      json_pack("[I i]", json_count(event->position),
						view_thread(view, event->task)));
	listing->task = event->task;
	for (size_t i = 0; i < batch->block_count; i++)
		list_block(listing, nrm_region_history_at(view->regions, event->task, event->time),
			   &batch->blocks[i]);
}

struct nrm_error *view_steps(struct view *view, uint64_t from, uint64_t to, json_t **ret)
{
	json_auto_t *access_indexes = json_object();
	struct listing listing = {
		.view = view,
		.access_indexes = access_indexes,
		.sites = json_array(),
		.accesses = json_array(),
		.steps = json_array(),
		.threads = json_array(),
		.notes = json_array(),
		.faults = json_array(),
	};
	json_auto_t *result = json_pack("{sI so so so so so so}", "from", json_count(from), "sites",
					listing.sites, "accesses", listing.accesses, "steps",
					listing.steps, "threads", listing.threads, "notes",
					listing.notes, "faults", listing.faults);

	NRM_TRY(replay_select(view->replay, view->replay->settings.tid, from, to - from));
	listing.site_indexes = TALLY_NEW(struct listed_site, index);

	struct nrm_error *error = replay_each(view->replay, list_event, &listing);

	tally_clear(&listing.site_indexes);
	NRM_TRY(error);
	/* A damaged trace may have fewer. */
	json_object_set_new(result, "to",
			    json_integer(json_count(from + json_array_size(listing.steps))));
	*ret = json_incref(result);
	return NULL;
}
