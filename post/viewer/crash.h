/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The first signal that killed a process, for the top of the page. */
#ifndef POST_VIEWER_CRASH_H
#define POST_VIEWER_CRASH_H

#include "post/viewer/view.h"

/* An instruction that did not complete, and so is in no block. Its site has no id. */
struct fault {
	struct nrm_site site;
	uint8_t bytes[NRM_MAX_INSN_BYTES];
};

struct crash {
	GHashTable *last_signals; /* By pid. */
	struct nrm_event signal; /* Its task is NULL when nothing crashed. */
	struct fault fault;
	bool has_fault;
	char *origin; /* May be NULL. */
};

struct crash *crash_new(void);
void crash_free(struct crash *crash);
void crash_feed(struct view *view, const struct nrm_event *event);
/* After the pass. */
NRM_MUST_CHECK struct nrm_error *crash_finish(struct view *view);
/* Sets "crash", if there was one. */
void crash_to_json(struct view *view, json_t *document);

/* False for an event that is no fault. */
bool fault_site(struct replay *replay, const struct nrm_event *event, struct fault *ret);
/* Such as "SIGSEGV". The caller frees it. */
char *signal_words(uint64_t number);

#endif
