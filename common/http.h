/* SPDX-License-Identifier: MIT */
/*
 * The web server of a command's page. Everything lies under /TOKEN/, so a page reaches its routes
 * by relative addresses. Requests with another token, a foreign Origin or, on loopback, a foreign
 * Host are refused. It has no thread: handlers run inside http_server_dispatch().
 * Link with $(HTTP_LIBS).
 */
#ifndef COMMON_HTTP_H
#define COMMON_HTTP_H

#include "common/page.h"
#include "libnrm/error.h"

struct http_server;
struct http_request;

/* A table ends with an entry that has no method. */
struct http_route {
	const char *method; /* "GET" (which answers HEAD too) or "POST" */
	const char *path; /* After /TOKEN/; "" is the page. */
	/* Replies once, or returns an error, whose message the client gets with status 400. */
	struct nrm_error *(*handle)(void *context, struct http_request *request);
};

struct http_config {
	const char *address; /* Numeric, IPv4 or IPv6. NULL is 127.0.0.1. */
	uint16_t port; /* 0 takes a free one. */
	const char *token; /* NULL makes a random one. */
	const struct http_route *routes; /* Borrowed. */
	void *context;
};

NRM_MUST_CHECK struct nrm_error *http_server_start(const struct http_config *config,
						   struct http_server **ret);
void http_server_stop(struct http_server *server); /* Accepts NULL. */
/* The page's address, token included. */
const char *http_server_url(const struct http_server *server);

/* Poll the descriptor for input, for at most the timeout (-1: no limit), then dispatch. */
int http_server_fd(const struct http_server *server);
int http_server_timeout_ms(const struct http_server *server);
void http_server_dispatch(struct http_server *server);

/* A decoded parameter of the query, or NULL. */
const char *http_query(const struct http_request *request, const char *name);

/* Each copies what it is given. */
void http_reply_json(struct http_request *request, const char *json);
/* A page that carries its own content security policy, as those of page_render() do. */
void http_reply_document(struct http_request *request, const char *html, size_t size);
void http_reply_page(struct http_request *request, const struct page *page);

#endif
