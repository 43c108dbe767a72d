/* SPDX-License-Identifier: MIT */
/*
 * The events of a task that still matter when the instructions around them have been overwritten:
 * its start, its children, and what it has mapped. Those that a later one replaces are forgotten.
 */
#ifndef LIBNRM_WRITE_HISTORY_H
#define LIBNRM_WRITE_HISTORY_H

#include <nrm.h>

#include "libnrm/intern.h"

struct nrm_history {
	struct nrm_bytes events; /* struct nrm_event, which owns its text; kind 0 is a hole. */
	size_t holes;
	struct nrm_intern pages; /* From a page's address to its event, counting from 1. */
};

/* Takes any event. False when memory has run out. */
bool nrm_history_add(struct nrm_history *history, const struct nrm_event *event);
void nrm_history_free(struct nrm_history *history);

#endif
