/* SPDX-License-Identifier: GPL-3.0-or-later */
/* -serve: the viewer on loopback, which reads any part of the trace when the page asks for it. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/http.h"
#include "common/parse.h"
#include "post/report/report.h"
#include "post/viewer/addresses.h"
#include "post/viewer/call_log.h"
#include "post/viewer/inspection.h"
#include "post/viewer/models.h"
#include "post/viewer/page.h"

#define MOST_STEPS 20000
#define MOST_BOXES 20000
#define MOST_POINTS 50000

struct service {
	struct view *view;
	struct page page;
	struct http_server *server;
};

static uint64_t port;

static struct nrm_error *query_count(const struct http_request *request, const char *name,
				     uint64_t *ret)
{
	const char *text = http_query(request, name);

	if (!text)
		return nrm_error_new("the request has no '%s'; add %s=NUMBER", name, name);
	return parse_count(name, text, ret);
}

static struct nrm_error *query_range(const struct view *view, const struct http_request *request,
				     uint64_t *from, uint64_t *to)
{
	if (!view->traced)
		return nrm_error_new("the trace holds no instructions; record it with swtrace run");
	NRM_TRY(query_count(request, "from", from));
	NRM_TRY(query_count(request, "to", to));
	if (*from < view->axis.from || *from >= *to || *to > view->axis.to)
		return nrm_error_new(
			"the range is empty or outside the trace; ask for a part of %" PRIu64
			" to %" PRIu64,
			view->axis.from, view->axis.to);
	return NULL;
}

static struct nrm_error *reply(struct http_request *request, json_t *value)
{
	char *text = view_dump(value);

	http_reply_json(request, text);
	free(text);
	return NULL;
}

static struct nrm_error *get_page(void *context, struct http_request *request)
{
	const struct service *service = context;

	http_reply_page(request, &service->page);
	return NULL;
}

static struct nrm_error *get_code(void *context, struct http_request *request)
{
	struct view *view = ((struct service *)context)->view;
	uint64_t entry = 0;

	NRM_TRY(query_count(request, "function", &entry));
	if (entry >= view->catalog.entries->len)
		return nrm_error_new("there is no function %" PRIu64 "; load the page again",
				     entry);
	return reply(request, view_code(view, entry, true));
}

static struct nrm_error *get_calls(void *context, struct http_request *request)
{
	struct view *view = ((struct service *)context)->view;
	uint64_t from = 0, to = 0;

	NRM_TRY(query_range(view, request, &from, &to));
	return reply(request, call_log_chart(view->call_log, from, to, MOST_BOXES));
}

/* The first call that begins in the range, or with `back` the last. */
static struct nrm_error *get_match(void *context, struct http_request *request)
{
	struct view *view = ((struct service *)context)->view;
	struct call_search search = { .words = http_query(request, "search") ?: "",
				      .backward = http_query(request, "back") };

	NRM_TRY(query_range(view, request, &search.from, &search.to));
	if (http_query(request, "pid"))
		NRM_TRY(query_count(request, "pid", &search.pid));
	if (http_query(request, "tid"))
		NRM_TRY(query_count(request, "tid", &search.tid));
	return reply(request, call_log_find(view->call_log, &search));
}

static struct nrm_error *get_steps(void *context, struct http_request *request)
{
	struct view *view = ((struct service *)context)->view;
	uint64_t from = 0, to = 0;
	json_t *steps;

	NRM_TRY(query_range(view, request, &from, &to));
	if (to - from > MOST_STEPS)
		return nrm_error_new("the range is too long; ask for at most %d instructions",
				     MOST_STEPS);
	NRM_TRY(view_steps(view, from, to, &steps));
	return reply(request, steps);
}

static struct nrm_error *get_values(void *context, struct http_request *request)
{
	uint64_t at = 0;

	NRM_TRY(query_count(request, "at", &at));
	return reply(request, view_values(((struct service *)context)->view, at));
}

static struct nrm_error *get_writer(void *context, struct http_request *request)
{
	uint64_t at = 0, access = 0;

	NRM_TRY(query_count(request, "at", &at));
	NRM_TRY(query_count(request, "access", &access));
	return reply(request, view_writer(((struct service *)context)->view, at, access));
}

static struct nrm_error *get_addresses(void *context, struct http_request *request)
{
	struct view *view = ((struct service *)context)->view;
	uint64_t from = 0, to = 0;
	json_t *map;

	NRM_TRY(query_range(view, request, &from, &to));
	NRM_TRY(replay_require(view->replay, NRM_CAP_DATA, "serve"));
	NRM_TRY(address_samples_map(view->addresses, from, to, MOST_POINTS, &map));
	return reply(request, map);
}

static const struct http_route routes[] = {
	{ "GET", "", get_page },
	{ "GET", "code", get_code },
	{ "GET", "calls", get_calls },
	{ "GET", "match", get_match },
	{ "GET", "steps", get_steps },
	{ "GET", "values", get_values },
	{ "GET", "writer", get_writer },
	{ "GET", "addresses", get_addresses },
	{ 0 },
};

/* The address is printed once the signals that stop the server are caught. */
static struct nrm_error *serve_until_stopped(struct http_server *server)
{
	struct pollfd watched[2] = { { .fd = http_server_fd(server), .events = POLLIN },
				     { .events = POLLIN } };
	sigset_t stops;

	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	watched[1].fd = signalfd(-1, &stops, SFD_CLOEXEC);
	if (watched[1].fd < 0)
		return nrm_error_os(errno, "cannot wait for signals");
	puts(http_server_url(server));
	fflush(stdout);
	if (isatty(STDERR_FILENO))
		notice("open that address in a browser; Ctrl-C stops the server");
	while (!watched[1].revents) {
		poll(watched, G_N_ELEMENTS(watched), http_server_timeout_ms(server));
		http_server_dispatch(server);
	}
	close(watched[1].fd);
	return NULL;
}

static void free_service(void *state)
{
	struct service *service = state;

	if (service->server)
		http_server_stop(service->server);
	if (service->view)
		view_free(service->view);
	g_free(service);
}

static struct nrm_error *prepare_serve(struct report_job *job)
{
	struct service *service = job->state = g_new0(struct service, 1);

	job->free_state = free_service;
	if (port > UINT16_MAX)
		return nrm_error_new("-port %" PRIu64 " is no port; give one up to %d", port,
				     UINT16_MAX);
	/* First, so that a port in use is reported before a long trace has been read. */
	NRM_TRY(http_server_start(
		&(struct http_config){ .port = port, .routes = routes, .context = service },
		&service->server));
	return view_prepare(job->replay, true, &service->view);
}

static struct nrm_error *run_serve(struct report_job *job)
{
	g_autofree char *title = g_path_get_basename(job->input);
	struct service *service = job->state;
	char *json;

	NRM_TRY(view_finish(service->view));
	NRM_TRY(view_document(service->view, &json));
	service->page = (struct page){ title, viewer_page_files, VIEWER_MODULE, json };

	struct nrm_error *error = serve_until_stopped(service->server);

	free(json);
	return error;
}

static const struct option_spec serve_options[] = {
	{ "port", "N", "listen on this port of 127.0.0.1 (any free one)", OPTION_COUNT, &port,
	  NULL },
	{ 0 },
};

static const struct report serve_report = {
	.name = "serve",
	.help = "the viewer for a trace of any size, at the address that it prints",
	.flags = REPORT_OPENS_OUTPUT,
	.options = serve_options,
	.shared_options = viewer_options,
	.model_options = model_options,
	.prepare = prepare_serve,
	.run = run_serve,
};
REPORT_REGISTER(serve_report);
