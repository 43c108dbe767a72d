/* SPDX-License-Identifier: MIT */
/* Profiles and traces that programs send: saving them, and making the viewer's page of each. */
#ifndef PERFOMETER_SERVER_CAPTURE_H
#define PERFOMETER_SERVER_CAPTURE_H

#include "perfometer/server/program.h"

#define CAPTURE_DEFAULT_SECONDS 2
#define CAPTURE_DEFAULT_INSTRUCTIONS 1000000

struct capture;

NRM_MUST_CHECK struct nrm_error *captures_start(const char *folder, bool with_pages);
/* The "seconds" and "instructions" of a request, from what was typed. NULL gives the default. */
NRM_MUST_CHECK struct nrm_error *capture_limits(const char *seconds, const char *instructions,
						json_t **ret);

struct capture *capture_begin(const struct program *program, const char *kind, uint64_t size);
/* Sets *capture to NULL once it is whole. A fault of this host is a note, not an error. */
NRM_MUST_CHECK struct nrm_error *capture_take(struct capture **capture, const char *base64);
void capture_abandon(struct capture *capture); /* Accepts NULL. */

json_t *captures_list(void);
/* The path of its page, or NULL. */
const char *capture_page(unsigned int id);

#endif
