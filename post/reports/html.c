/* SPDX-License-Identifier: GPL-3.0-or-later */
/* -html: the viewer as one file. */
#include "post/report/report.h"
#include "post/viewer/page.h"
#include "post/viewer/view.h"

static struct nrm_error *run_html(struct report_job *job)
{
	g_autofree char *title = g_path_get_basename(job->input);
	struct view *view;
	char *json = NULL;
	struct nrm_error *error = view_gather(job->replay, false, &view);

	if (!error)
		error = view_document(view, &json);
	if (!error)
		output_page(job->out,
			    &(struct page){ title, viewer_page_files, VIEWER_MODULE, json });
	free(json);
	view_free(view);
	return error;
}

static const struct report html_report = {
	.name = "html",
	.help = "the viewer, as one page that works offline",
	.default_output = "report.html",
	.run = run_html,
};
REPORT_REGISTER(html_report);
