// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/selection.h"

static uint64_t instructions_of_threads(const struct replay *replay)
{
	const struct nrm_task *task;
	uint64_t held = 0;

	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++)
		if (!replay->settings.tid || task->tid == replay->settings.tid)
			held += task->instructions;
	return held;
}

void selection_place_last(struct replay *replay)
{
	const uint64_t held = instructions_of_threads(replay);

	if (replay->settings.last)
		replay->settings.skip = held - MIN(replay->settings.last, held);
}

struct selection_range selection_range(const struct replay *replay)
{
	const uint64_t held = instructions_of_threads(replay),
		       first = MIN(replay->settings.skip, held);

	return (struct selection_range){ first, MIN(replay->settings.count, held - first) };
}

struct nrm_error *selection_check(const struct replay *replay)
{
	const struct replay_settings *settings = &replay->settings;
	const uint64_t held = instructions_of_threads(replay);

	if (!settings->count)
		return nrm_error_new("a count of 0 selects no instructions; give 1 or more");
	if (settings->skip && settings->skip >= held)
		return nrm_error_new("no instructions are left after the first %" PRIu64
				     ": %s%s has %" PRIu64 "; skip fewer",
				     settings->skip, settings->tid ? "that thread of " : "",
				     replay->path, held);
	return NULL;
}
