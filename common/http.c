/* SPDX-License-Identifier: MIT */
#include "common/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define TOKEN_BYTES 16
#define IDLE_SECONDS 60
#define MAX_CONNECTIONS 128
#define PLAIN_TEXT "text/plain; charset=utf-8"

struct http_server {
	struct MHD_Daemon *daemon;
	const struct http_route *routes;
	void *context;
	char *prefix; /* "/TOKEN/" */
	char *url;
	bool loopback;
};

struct http_request {
	struct MHD_Connection *connection;
	const struct http_route *route;
	enum MHD_Result queued;
};

static void send_reply(struct http_request *request, unsigned int status, const char *policy,
		       const char *content_type, const void *bytes, size_t size)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_MUST_COPY);
	g_autofree char *whole_policy = g_strconcat(policy ? policy : "default-src 'none'",
						    "; frame-ancestors 'none'", NULL);

	if (!response)
		return;
	MHD_add_response_header(response, "Content-Type", content_type);
	MHD_add_response_header(response, "Content-Security-Policy", whole_policy);
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Referrer-Policy", "same-origin");
	MHD_add_response_header(response, "Cross-Origin-Resource-Policy", "same-origin");
	MHD_add_response_header(response, "Cache-Control", "no-store");
	request->queued = MHD_queue_response(request->connection, status, response);
	MHD_destroy_response(response);
}

static void refuse(struct http_request *request, unsigned int status, const char *message)
{
	g_autofree char *line = g_strconcat(message, "\n", NULL);

	send_reply(request, status, NULL, PLAIN_TEXT, line, strlen(line));
}

static void http_reply(struct http_request *request, const char *content_type, const void *bytes,
		       size_t size)
{
	send_reply(request, MHD_HTTP_OK, NULL, content_type, bytes, size);
}

void http_reply_json(struct http_request *request, const char *json)
{
	http_reply(request, "application/json", json, strlen(json));
}

void http_reply_page(struct http_request *request, const struct page *page)
{
	g_autofree char *policy = NULL;
	g_autoptr(GString) html = page_render(page, &policy);

	send_reply(request, MHD_HTTP_OK, policy, "text/html; charset=utf-8", html->str, html->len);
}

void http_reply_document(struct http_request *request, const char *html, size_t size)
{
	send_reply(request, MHD_HTTP_OK, "base-uri 'none'", "text/html; charset=utf-8", html, size);
}

const char *http_query(const struct http_request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

static const char *header(const struct http_request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

/* Any other name may be a stranger's, pointed at this machine. Any port may be a tunnel's. */
static bool is_loopback_host(const char *host)
{
	return g_regex_match_simple("^(localhost|127(\\.[0-9]+){3}|\\[::1\\])(:[0-9]+)?$", host,
				    G_REGEX_CASELESS, 0);
}

static bool is_same_origin(const char *origin, const char *host)
{
	const char *scheme_end = strstr(origin, "://");

	return scheme_end && !g_ascii_strcasecmp(scheme_end + strlen("://"), host);
}

/* Takes as long wherever the first wrong character is. */
static bool has_secret_prefix(const char *path, const char *prefix)
{
	size_t length = strlen(prefix);
	volatile unsigned int difference = 0;

	if (strlen(path) < length)
		return false;
	for (size_t i = 0; i < length; i++)
		difference |= (unsigned char)(path[i] ^ prefix[i]);
	return !difference;
}

/* Sets the request's route, or refuses it. */
static void admit(const struct http_server *server, struct http_request *request,
		  const char *method, const char *path)
{
	const char *host = header(request, "Host");
	const char *origin = header(request, "Origin");
	bool path_exists = false;

	if (!host || (server->loopback && !is_loopback_host(host))) {
		refuse(request, MHD_HTTP_FORBIDDEN,
		       "the request names another host; use localhost or 127.0.0.1");
		return;
	}
	if (origin && !is_same_origin(origin, host)) {
		refuse(request, MHD_HTTP_FORBIDDEN,
		       "the request comes from another site's page; open the address directly");
		return;
	}
	if (!has_secret_prefix(path, server->prefix)) {
		refuse(request, MHD_HTTP_FORBIDDEN,
		       "the token is missing or wrong; open the whole address that was printed");
		return;
	}
	if (!strcmp(method, "HEAD"))
		method = "GET";
	for (const struct http_route *route = server->routes; route->method; route++) {
		if (strcmp(route->path, path + strlen(server->prefix)) != 0)
			continue;
		path_exists = true;
		if (!strcmp(route->method, method)) {
			request->route = route;
			return;
		}
	}
	if (path_exists)
		refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "this address takes another method");
	else
		refuse(request, MHD_HTTP_NOT_FOUND, "there is nothing at this address");
}

static void run_route(const struct http_server *server, struct http_request *request)
{
	struct nrm_error *error = request->route->handle(server->context, request);

	if (error)
		refuse(request, MHD_HTTP_BAD_REQUEST, nrm_error_message(error));
	nrm_error_free(error);
}

/* Called for the headers, for each piece of a body, which no route takes, and at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method,
				  G_GNUC_UNUSED const char *version,
				  G_GNUC_UNUSED const char *piece, size_t *piece_size, void **state)
{
	const struct http_server *server = context;
	struct http_request *request = *state;

	if (!request) {
		request = g_new0(struct http_request, 1);
		request->connection = connection;
		*state = request;
		admit(server, request, method, path);
		return request->route ? MHD_YES : request->queued;
	}
	if (!request->route)
		return MHD_NO;
	if (*piece_size) {
		*piece_size = 0;
		return MHD_YES;
	}
	run_route(server, request);
	return request->queued;
}

static void on_completed(G_GNUC_UNUSED void *context,
			 G_GNUC_UNUSED struct MHD_Connection *connection, void **state,
			 G_GNUC_UNUSED enum MHD_RequestTerminationCode reason)
{
	g_free(*state);
}

static struct nrm_error *make_prefix(const char *token, char **ret)
{
	guint64 secret[TOKEN_BYTES / sizeof(guint64)];

	if (token) {
		if (!g_regex_match_simple("^[A-Za-z0-9_-]+\\z", token, 0, 0))
			return nrm_error_new("the token cannot be part of an address; "
					     "use letters, digits, '-' and '_'");
		*ret = g_strdup_printf("/%s/", token);
		return NULL;
	}
	if (getentropy(secret, sizeof(secret)))
		return nrm_error_os(errno, "cannot make a random token");
	*ret = g_strdup_printf("/%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x/", secret[0],
			       secret[1]);
	return NULL;
}

static struct nrm_error *listen_on(const char *address, uint16_t port, int *ret)
{
	const struct addrinfo hints = {
		.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
		.ai_socktype = SOCK_STREAM,
	};
	g_autofree char *service = g_strdup_printf("%u", port);
	struct nrm_error *error = NULL;
	struct addrinfo *found;
	const int on = 1;
	int fd;

	if (getaddrinfo(address, service, &hints, &found))
		return nrm_error_new("'%s' is not an IP address; give one such as 127.0.0.1",
				     address);
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, MAX_CONNECTIONS)) {
		error = nrm_error_remedy(
			nrm_error_os(errno, "cannot listen on %s port %u", address, port),
			"choose another port, or 0 for any free one");
		if (fd >= 0)
			close(fd);
	}
	freeaddrinfo(found);
	*ret = fd;
	return error;
}

static struct nrm_error *start_daemon(struct http_server *server, const char *address,
				      uint16_t port)
{
	bool any = !strcmp(address, "0.0.0.0") || !strcmp(address, "::");
	g_autofree char *host = g_strdup_printf(strchr(address, ':') ? "[%s]" : "%s", address);
	int fd = -1;

	NRM_TRY(listen_on(address, port, &fd));
	server->daemon = MHD_start_daemon(
		MHD_USE_EPOLL, 0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_CONNECTION_TIMEOUT,
		IDLE_SECONDS, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_END);
	if (!server->daemon)
		return nrm_error_os(errno, "cannot start the web server");
	server->loopback = is_loopback_host(host);
	server->url = g_strdup_printf(
		"http://%s:%u%s", any ? g_get_host_name() : host,
		MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port,
		server->prefix);
	return NULL;
}

struct nrm_error *http_server_start(const struct http_config *config, struct http_server **ret)
{
	struct http_server *server = g_new0(struct http_server, 1);
	struct nrm_error *error = make_prefix(config->token, &server->prefix);

	server->routes = config->routes;
	server->context = config->context;
	if (!error)
		error = start_daemon(server, config->address ? config->address : "127.0.0.1",
				     config->port);
	if (error) {
		http_server_stop(server);
		return error;
	}
	*ret = server;
	return NULL;
}

void http_server_stop(struct http_server *server)
{
	if (!server)
		return;
	if (server->daemon)
		MHD_stop_daemon(server->daemon);
	g_free(server->prefix);
	g_free(server->url);
	g_free(server);
}

const char *http_server_url(const struct http_server *server)
{
	return server->url;
}

int http_server_fd(const struct http_server *server)
{
	return MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

int http_server_timeout_ms(const struct http_server *server)
{
	MHD_UNSIGNED_LONG_LONG timeout;

	return MHD_get_timeout(server->daemon, &timeout) == MHD_YES ? (int)timeout : -1;
}

void http_server_dispatch(struct http_server *server)
{
	MHD_run(server->daemon);
}
