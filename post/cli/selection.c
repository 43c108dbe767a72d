// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/cli/selection.h"

struct nrm_error *selection_check(const struct replay *replay)
{
	const struct replay_settings *settings = &replay->settings;
	const struct nrm_task *task;
	uint64_t held = 0;

	if (!settings->count)
		return nrm_error_new("a count of 0 selects no instructions; give 1 or more");
	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++)
		if (!settings->tid || task->tid == settings->tid)
			held += task->instructions;
	if (settings->skip && settings->skip >= held)
		return nrm_error_new("no instructions are left after the first %" PRIu64
				     ": %s%s has %" PRIu64 "; skip fewer",
				     settings->skip, settings->tid ? "that thread of " : "",
				     replay->path, held);
	return NULL;
}
