// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/report/report.h"

#include "common/draft.h"

struct nrm_error *report_open_input(struct report_job *job)
{
	if (!*job->shared)
		NRM_TRY(replay_open(job->input, job->settings, job->shared));
	job->replay = *job->shared;
	return NULL;
}

struct nrm_error *report_spare_input(const char *input, const char *path)
{
	if (input && draft_would_replace(path, input))
		return nrm_error_new(
			"%s is an input and would be overwritten; give the output another name",
			path);
	return NULL;
}

struct nrm_error *report_check_output(const struct report_job *job, const char *path)
{
	NRM_TRY(report_spare_input(job->input, path));
	NRM_TRY(report_spare_input(job->argument, path));
	NRM_TRY(report_spare_input(job->settings->kernel_image, path));
	return report_spare_input(job->settings->kernel_map, path);
}

bool report_notice_damage(const struct replay *replay)
{
	const char *damage = replay ? replay_damage(replay) : NULL;

	if (damage)
		notice("warning: %s; the report covers what could be read", damage);
	return damage;
}
