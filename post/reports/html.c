/* SPDX-License-Identifier: GPL-3.0-or-later */
/* -html: the viewer as one file. */
#include "post/report/report.h"
#include "post/viewer/page.h"
#include "post/viewer/models.h"

static struct nrm_error *prepare_html(struct report_job *job)
{
	job->free_state = (GDestroyNotify)view_free;
	return view_prepare(job->replay, false, (struct view **)&job->state);
}

static struct nrm_error *run_html(struct report_job *job)
{
	g_autofree char *title = g_path_get_basename(job->input);
	char *json;

	NRM_TRY(view_finish(job->state));
	NRM_TRY(view_document(job->state, &json));
	output_page(job->out, &(struct page){ title, viewer_page_files, VIEWER_MODULE, json });
	free(json);
	return NULL;
}

static const struct report html_report = {
	.name = "html",
	.help = "the viewer, as one page that works offline",
	.default_output = "report.html",
	.shared_options = viewer_options,
	.model_options = model_options,
	.prepare = prepare_html,
	.run = run_html,
};
REPORT_REGISTER(html_report);
