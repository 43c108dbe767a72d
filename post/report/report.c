// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/report/report.h"

#include <sys/stat.h>

static bool is_same_file(const char *left, const char *right)
{
	struct stat a, b;

	return right && !stat(left, &a) && !stat(right, &b) && S_ISREG(a.st_mode) &&
	       a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

struct nrm_error *report_spare_input(const char *input, const char *path)
{
	if (is_same_file(path, input))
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
