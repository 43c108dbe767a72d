/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Events in words, for the reports that list them. */
#ifndef POST_REPORT_EVENT_TEXT_H
#define POST_REPORT_EVENT_TEXT_H

#include "post/io/output.h"
#include "post/code/replay.h"

/* Such as "gap skipped count=100", with no line end. */
void event_print(struct output *out, struct replay *replay, const struct nrm_event *event);
/* NAME=HEX, for a register event. */
/* Such as "w:404008=1f": up to 8 bytes as a number, and more as they lie in memory. */
void event_print_data(struct output *out, const struct nrm_event *event);
void event_print_register(struct output *out, const struct nrm_event *event);

#endif
