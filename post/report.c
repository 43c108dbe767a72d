// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/report.h"

#include <sys/stat.h>

static bool is_same_file(const char *left, const char *right)
{
	struct stat a, b;

	return right && !stat(left, &a) && !stat(right, &b) && S_ISREG(a.st_mode) &&
	       a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

struct nrm_error *report_check_output(const struct report_job *job, const char *path)
{
	if (is_same_file(path, job->input) || is_same_file(path, job->argument))
		return nrm_error_new(
			"%s is an input and would be overwritten; name another file with -o", path);
	return NULL;
}
