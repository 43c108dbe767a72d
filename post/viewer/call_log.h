/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Each change of the call stack, compressed in memory, so that any part can be charted at once. */
#ifndef POST_VIEWER_CALL_LOG_H
#define POST_VIEWER_CALL_LOG_H

#include "post/viewer/view.h"

/* The replay's next pass fills it. */
struct call_log *call_log_prepare(struct view *view);
void call_log_free(struct call_log *log); /* Accepts NULL. */
/* The calls in a range: each one if there are few enough, else sampled. */
json_t *call_log_chart(struct call_log *log, uint64_t from, uint64_t to, guint most_boxes);
/* The node of a thread's last instruction before a position, or 0. */
uint32_t call_log_node_before(struct call_log *log, uint32_t thread, uint64_t position);

struct call_search {
	const char *words; /* A part of the function's name, in any case. */
	uint64_t from, to;
	uint64_t pid, tid; /* 0 for any. */
	bool backward;
};

/* The first or the last matching call that begins in the range, as the "box" of an object. */
json_t *call_log_find(struct call_log *log, const struct call_search *search);

#endif
