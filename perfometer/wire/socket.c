// SPDX-License-Identifier: MIT
#include "perfometer/wire/socket.h"

#include <errno.h>
#include <glib-unix.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define CONNECT_SECONDS 3
#define ACCEPT_RETRY_MS 200

struct nrm_error *wire_port_parse(const char *what, const char *text, uint16_t *ret)
{
	g_autofree char *digits = g_strstrip(g_strdup(text));
	guint64 port;

	if (!g_ascii_string_to_unsigned(digits, 10, 0, UINT16_MAX, &port, NULL))
		return nrm_error_new("%s: \"%s\" is not a port; give a number up to 65535", what,
				     digits);
	*ret = port;
	return NULL;
}

struct nrm_error *wire_host_parse(const char *what, const char *text, struct wire_address *ret)
{
	g_autofree char *copy = g_strdup(text);
	char *host = g_strstrip(g_strdelimit(copy, "[]", ' '));

	if (!*host || strlen(host) >= sizeof(ret->host) ||
	    host[strspn(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_:%")])
		return nrm_error_new("%s: \"%s\" is not a host; give a name or an IP address", what,
				     text);
	g_strlcpy(ret->host, host, sizeof(ret->host));
	return NULL;
}

struct nrm_error *wire_address_parse(const char *what, const char *text, struct wire_address *ret)
{
	g_autofree char *copy = g_strstrip(g_strdelimit(g_strdup(text), "\t", ' '));
	char *colon = strrchr(copy, ':'), *space = strrchr(copy, ' ');
	char *separator = space && (!colon || space > colon + 1) ? space : colon;

	if (!separator && !g_ascii_isdigit(*copy))
		return nrm_error_new("%s: \"%s\" has no port; give HOST:PORT", what, copy);
	if (separator)
		*separator = '\0';
	NRM_TRY(wire_port_parse(what, separator ? separator + 1 : copy, &ret->port));
	return wire_host_parse(what, separator ? copy : WIRE_LOOPBACK, ret);
}

char *wire_address_text(const struct wire_address *address)
{
	return g_strdup_printf(strchr(address->host, ':') ? "[%s]:%u" : "%s:%u", address->host,
			       address->port);
}

/* Makes a socket for each address of the host, until `use` succeeds with one. */
static struct nrm_error *open_socket(const struct wire_address *address, const char *doing,
				     int (*use)(int fd, const struct addrinfo *at), int *ret)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	g_autofree char *port = g_strdup_printf("%u", address->port);
	g_autofree char *name = wire_address_text(address);
	struct addrinfo *found;
	int code = getaddrinfo(address->host, port, &hints, &found), fd = -1;

	if (code)
		return nrm_error_coded(code == EAI_AGAIN ? EHOSTUNREACH : ENXIO,
				       "cannot find the host %s: %s", address->host,
				       gai_strerror(code));
	for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next) {
		fd = socket(at->ai_family, at->ai_socktype | SOCK_CLOEXEC, 0);
		if (fd >= 0 && !use(fd, at))
			break;
		/* A refusal says more than that the host's other address is out of reach. */
		if (code != ECONNREFUSED)
			code = errno == EINPROGRESS ? ETIMEDOUT : errno;
		if (fd >= 0)
			close(fd);
		fd = -1;
	}
	freeaddrinfo(found);
	if (fd < 0)
		return nrm_error_os(code, "cannot %s %s", doing, name);
	g_unix_set_fd_nonblocking(fd, true, NULL);
	*ret = fd;
	return NULL;
}

struct wire_listener {
	int fd;
	guint source;
	void (*accepted)(int fd);
};

static gboolean accept_connections(int fd, GIOCondition condition, void *data);

static gboolean await_connections(void *data)
{
	struct wire_listener *listener = data;

	listener->source = g_unix_fd_add(listener->fd, G_IO_IN, accept_connections, listener);
	return G_SOURCE_REMOVE;
}

static gboolean accept_connections(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
	struct wire_listener *listener = data;
	int connection = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (connection >= 0) {
		listener->accepted(connection);
	} else if (errno == EMFILE || errno == ENFILE) {
		/* The connection stays queued, and would wake the loop without end. */
		listener->source = g_timeout_add(ACCEPT_RETRY_MS, await_connections, listener);
		return G_SOURCE_REMOVE;
	}
	return G_SOURCE_CONTINUE;
}

static int listen_at(int fd, const struct addrinfo *at)
{
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	return bind(fd, at->ai_addr, at->ai_addrlen) || listen(fd, SOMAXCONN);
}

struct nrm_error *wire_listen(struct wire_address *address, void (*accepted)(int fd),
			      struct wire_listener **ret)
{
	struct sockaddr_in6 bound = { 0 }; /* Its port lies where that of an IPv4 address does. */
	int fd = -1;
	struct nrm_error *error = open_socket(address, "listen on", listen_at, &fd);

	if (error)
		return nrm_error_remedy(error,
					"choose an address of this host, and a free port or 0");
	getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){ sizeof(bound) });
	address->port = ntohs(bound.sin6_port);
	*ret = g_new(struct wire_listener, 1);
	**ret = (struct wire_listener){ .fd = fd, .accepted = accepted };
	await_connections(*ret);
	return NULL;
}

void wire_listener_close(struct wire_listener *listener)
{
	if (!listener)
		return;
	g_source_remove(listener->source);
	close(listener->fd);
	g_free(listener);
}

struct dialing {
	struct wire_address address;
	void (*done)(void *data, int fd, struct nrm_error *error);
	void *data;
	int fd;
	struct nrm_error *error;
};

static int connect_to(int fd, const struct addrinfo *at)
{
	const struct timeval patience = { .tv_sec = CONNECT_SECONDS };

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	return connect(fd, at->ai_addr, at->ai_addrlen);
}

static gboolean report_dialed(void *data)
{
	g_autofree struct dialing *dialing = data;

	dialing->done(dialing->data, dialing->fd, dialing->error);
	return G_SOURCE_REMOVE;
}

/* In a thread, because looking up a name can block. */
static void dial(void *data, void *unused G_GNUC_UNUSED)
{
	struct dialing *dialing = data;

	dialing->error = open_socket(&dialing->address, "connect to", connect_to, &dialing->fd);
	g_idle_add_full(G_PRIORITY_DEFAULT, report_dialed, dialing, NULL);
}

void wire_dial(const struct wire_address *address,
	       void (*done)(void *data, int fd, struct nrm_error *error), void *data)
{
	static GThreadPool *dialers;
	struct dialing *dialing = g_new(struct dialing, 1);

	if (!dialers)
		dialers = g_thread_pool_new(dial, NULL, 256, false, NULL);
	*dialing = (struct dialing){ .address = *address, .done = done, .data = data, .fd = -1 };
	g_thread_pool_push(dialers, dialing, NULL);
}

void wire_raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}
