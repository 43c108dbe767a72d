// SPDX-License-Identifier: MIT
#include "perfometer/server/web.h"

#include <glib-unix.h>
#include <string.h>

#include "common/http.h"
#include "perfometer/server/alarm.h"
#include "perfometer/server/capture.h"
#include "perfometer/server/connection.h"

#define SMALL_GRAPH_POINTS 48
#define MAX_POINTS 4000

extern const struct embedded_file perfometer_page_files[];

static const struct web_plan *plan;
static struct http_server *server;
static guint wake_up;

/* Consumes the answer. */
static struct nrm_error *reply(struct http_request *request, json_t *answer)
{
	char *text = wire_message_text(answer);

	http_reply_json(request, text ? text : "null");
	free(text);
	json_decref(answer);
	return NULL;
}

static const char *query_text(const struct http_request *request, const char *name)
{
	const char *text = http_query(request, name);

	return text ? text : "";
}

static struct nrm_error *query_number(const struct http_request *request, const char *name,
				      double low, double high, double *value)
{
	const char *text = http_query(request, name);
	char *end;

	if (!text)
		return NULL;
	*value = g_ascii_strtod(text, &end);
	if (end == text || *end || !(*value >= low && *value <= high))
		return nrm_error_new("%s is not a number from %g to %g", name, low, high);
	return NULL;
}

/* With `all_allowed`, no "program" gives NULL. */
static struct nrm_error *query_program(const struct http_request *request, bool all_allowed,
				       struct program **ret)
{
	double id = 0;

	NRM_TRY(query_number(request, "program", 0, UINT32_MAX, &id));
	*ret = program_find(id);
	if (!*ret && (id || !all_allowed))
		return nrm_error_new("that program is not in the list; choose another");
	return NULL;
}

/* `seconds` up to `to`, which is the present by default. 0 seconds is all of it. */
static struct nrm_error *query_window(const struct http_request *request,
				      const struct program *program, unsigned int points,
				      struct graph_window *ret)
{
	double end = program_is_over(program) ? program->last : MAX(seconds_now(), program->last);
	double seconds = 0, to = end;

	NRM_TRY(query_number(request, "seconds", 0, 1e9, &seconds));
	NRM_TRY(query_number(request, "to", -1e12, 1e12, &to));
	to = CLAMP(to, program->start, end);
	*ret = (struct graph_window){ seconds ? MAX(to - seconds, program->start) : program->start,
				      to, points };
	return NULL;
}

static json_t *graph_of(const struct program *program, const char *metric,
			const struct graph_window *window)
{
	json_t *graph = program_summary(program);

	json_object_update_new(graph,
			       json_pack("{sf sf so so}", "from", window->from, "to", window->to,
					 "values", history_values(program->history, metric, window),
					 "phases", history_phases(program->history, window)));
	return graph;
}

static struct nrm_error *get_page(void *context G_GNUC_UNUSED, struct http_request *request)
{
	g_autoptr(json_t) data = json_pack(
		"{so so}", "replayed",
		wire_string(plan->replayed ? plan->replayed : "", WIRE_MAX_TEXT), "recording",
		wire_string(plan->recording ? plan->recording : "", WIRE_MAX_TEXT));
	char *text = wire_message_text(data);
	const struct page page = { "Perfometer", perfometer_page_files, "perfometer/page/main.js",
				   text };

	http_reply_page(request, &page);
	free(text);
	return NULL;
}

static struct nrm_error *get_overview(void *context G_GNUC_UNUSED, struct http_request *request)
{
	g_autoptr(json_t) graphs = json_array();

	for (unsigned int i = 0; i < programs->len; i++) {
		struct graph_window window;

		NRM_TRY(query_window(request, programs->pdata[i], SMALL_GRAPH_POINTS, &window));
		json_array_append_new(graphs, graph_of(programs->pdata[i],
						       query_text(request, "metric"), &window));
	}
	return reply(request, json_pack("{sO sO sO so}", "programs", graphs, "alarms", alarms_all(),
					"notes", program_notes(), "captures", captures_list()));
}

static struct nrm_error *get_graph(void *context G_GNUC_UNUSED, struct http_request *request)
{
	struct program *program;
	struct graph_window window;
	double id = 0, points = MAX_POINTS;
	unsigned int more_phases;
	json_t *graph;

	/* A page may still be polling for one that has been removed. */
	NRM_TRY(query_number(request, "program", 0, UINT32_MAX, &id));
	program = program_find(id);
	if (!program)
		return reply(request, json_null());
	NRM_TRY(query_number(request, "points", 1, MAX_POINTS, &points));
	NRM_TRY(query_window(request, program, points, &window));
	graph = graph_of(program, query_text(request, "metric"), &window);
	json_object_set_new(graph, "pauses",
			    history_values(program->history, HISTORY_PAUSED, &window));
	json_object_set_new(graph, "gaps",
			    history_values(program->history, HISTORY_MISSING, &window));
	/* Nothing is known of a phase beyond the last report. */
	window.to = MIN(window.to, MAX(program->last, window.from));
	json_object_set_new(graph, "totals",
			    history_phase_totals(program->history, query_text(request, "metric"),
						 &window, &more_phases));
	json_object_set_new(graph, "more_phases", json_integer(more_phases));
	return reply(request, graph);
}

static struct nrm_error *get_details(void *context G_GNUC_UNUSED, struct http_request *request)
{
	struct program *program;

	NRM_TRY(query_program(request, false, &program));
	return reply(request, json_pack("{sO? sO?}", "details", program->details, "metrics",
					program->metrics));
}

static struct nrm_error *get_capture(void *context G_GNUC_UNUSED, struct http_request *request)
{
	g_autofree char *html = NULL;
	const char *path;
	double id = 0;
	size_t size;

	NRM_TRY(query_number(request, "id", 0, UINT32_MAX, &id));
	path = capture_page(id);
	if (!path || !g_file_get_contents(path, &html, &size, NULL))
		return nrm_error_new("that capture has no page; run post -html on its file");
	http_reply_document(request, html, size);
	return NULL;
}

static struct nrm_error *check_live(void)
{
	return plan->replayed
		       ? nrm_error_new(
				 "this is a recording; start perf_server without -r to watch programs")
		       : NULL;
}

static struct nrm_error *post_add(void *context G_GNUC_UNUSED, struct http_request *request)
{
	struct wire_address address;
	struct program *program;

	NRM_TRY(check_live());
	NRM_TRY(wire_address_parse("the address", query_text(request, "address"), &address));
	NRM_TRY(connections_add(&address, &program));
	return reply(request, json_integer(program->id));
}

static struct nrm_error *post_remove(void *context G_GNUC_UNUSED, struct http_request *request)
{
	struct program *program;

	NRM_TRY(check_live());
	NRM_TRY(query_program(request, false, &program));
	connection_give_up(program, "removed from the list");
	program_remove(program);
	return reply(request, json_true());
}

static struct nrm_error *post_retry(void *context G_GNUC_UNUSED, struct http_request *request)
{
	struct program *program;

	NRM_TRY(check_live());
	NRM_TRY(query_program(request, false, &program));
	connection_retry(program);
	return reply(request, json_true());
}

/* To the request's program, or to all. Consumes the message. */
static struct nrm_error *send_order(struct http_request *request, json_t *message)
{
	g_autoptr(json_t) order = message;
	struct program *chosen;
	bool sent = false;

	NRM_TRY(query_program(request, true, &chosen));
	for (unsigned int i = 0; i < programs->len; i++)
		if (!chosen || programs->pdata[i] == chosen)
			sent |= connection_send(programs->pdata[i], json_incref(order));
	return sent ? reply(request, json_true())
		    : nrm_error_new("the program is not connected; wait for it, or add it again");
}

static struct nrm_error *post_pause(void *context G_GNUC_UNUSED, struct http_request *request)
{
	return send_order(request, wire_message(WIRE_PAUSE, NULL));
}

static struct nrm_error *post_resume(void *context G_GNUC_UNUSED, struct http_request *request)
{
	return send_order(request, wire_message(WIRE_RESUME, NULL));
}

static struct nrm_error *post_stop(void *context G_GNUC_UNUSED, struct http_request *request)
{
	return send_order(request, wire_message(WIRE_STOP, NULL));
}

static struct nrm_error *query_limits(const struct http_request *request, json_t **ret)
{
	return capture_limits(http_query(request, "seconds"), http_query(request, "instructions"),
			      ret);
}

static struct nrm_error *post_capture(void *context G_GNUC_UNUSED, struct http_request *request)
{
	const char *kind = query_text(request, "kind");
	json_t *limits, *message;

	if (strcmp(kind, "profile") != 0 && strcmp(kind, "trace") != 0)
		return nrm_error_new("there is no such kind of capture; choose profile or trace");
	NRM_TRY(query_limits(request, &limits));
	message = wire_message(WIRE_CAPTURE, "{ss}", "kind", kind);
	json_object_update_new(message, limits);
	return send_order(request, message);
}

static struct nrm_error *post_select(void *context G_GNUC_UNUSED, struct http_request *request)
{
	g_autofree char *metric = NULL;
	double on = 1;

	NRM_TRY(check_live());
	NRM_TRY(metric_name_parse(query_text(request, "metric"), &metric));
	NRM_TRY(query_number(request, "on", 0, 1, &on));
	if (!on && alarms_need(metric))
		return nrm_error_new("an alarm needs %s; remove the alarm first", metric);
	connections_select(metric, on);
	return reply(request, json_true());
}

static struct nrm_error *post_add_alarm(void *context G_GNUC_UNUSED, struct http_request *request)
{
	g_autoptr(json_t) alarm = NULL;
	g_autoptr(json_t) limits = NULL;
	struct program *program;

	NRM_TRY(check_live());
	NRM_TRY(query_program(request, true, &program));
	NRM_TRY(query_limits(request, &limits));
	NRM_TRY(alarm_parse(query_text(request, "alarm"), &alarm));
	NRM_TRY(alarms_add(alarm, program ? program->id : 0, limits));
	connections_send_alarms();
	return reply(request, json_integer(wire_count(alarm, "id")));
}

static struct nrm_error *post_remove_alarm(void *context G_GNUC_UNUSED,
					   struct http_request *request)
{
	double id = 0;

	NRM_TRY(query_number(request, "id", 0, UINT32_MAX, &id));
	alarms_remove(id);
	connections_send_alarms();
	return reply(request, json_true());
}

static const struct http_route routes[] = {
	{ "GET", "", get_page },
	{ "GET", "overview", get_overview },
	{ "GET", "graph", get_graph },
	{ "GET", "details", get_details },
	{ "GET", "capture", get_capture },
	{ "POST", "add", post_add },
	{ "POST", "remove", post_remove },
	{ "POST", "retry", post_retry },
	{ "POST", "pause", post_pause },
	{ "POST", "resume", post_resume },
	{ "POST", "stop", post_stop },
	{ "POST", "capture", post_capture },
	{ "POST", "select", post_select },
	{ "POST", "add-alarm", post_add_alarm },
	{ "POST", "remove-alarm", post_remove_alarm },
	{ 0 },
};

static gboolean dispatch(void *unused G_GNUC_UNUSED)
{
	int timeout;

	http_server_dispatch(server);
	timeout = http_server_timeout_ms(server);
	g_clear_handle_id(&wake_up, g_source_remove);
	if (timeout >= 0)
		wake_up = g_timeout_add(timeout, dispatch, NULL);
	return G_SOURCE_CONTINUE;
}

static gboolean dispatch_input(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED,
			       void *data)
{
	return dispatch(data);
}

struct nrm_error *web_start(const struct web_plan *web_plan, const char **ret_url)
{
	const struct http_config config = { web_plan->address.host, web_plan->address.port,
					    .routes = routes };

	plan = web_plan;
	NRM_TRY(http_server_start(&config, &server));
	g_unix_fd_add(http_server_fd(server), G_IO_IN, dispatch_input, NULL);
	*ret_url = http_server_url(server);
	return NULL;
}
