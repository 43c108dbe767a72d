/* SPDX-License-Identifier: MIT */
/* The page and the routes that it polls and posts to. */
#ifndef PERFOMETER_SERVER_WEB_H
#define PERFOMETER_SERVER_WEB_H

#include "perfometer/wire/socket.h"

struct web_plan {
	struct wire_address address;
	const char *replayed; /* The path of a recording, or NULL when live. */
	const char *recording;
};

/* Borrows the plan for good, and serves from GLib's main loop. */
NRM_MUST_CHECK struct nrm_error *web_start(const struct web_plan *plan, const char **ret_url);

#endif
