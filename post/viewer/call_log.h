/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Each change of the call stack, compressed in memory, so that any part can be charted at once. */
#ifndef POST_VIEWER_CALL_LOG_H
#define POST_VIEWER_CALL_LOG_H

#include "post/viewer/view.h"

struct call_log {
	uint32_t node; /* It runs from `position`. The rest is private. */
	uint64_t position;
	struct view *view;
	GArray *recent;
	uint64_t recent_position;
	GArray *segments;
	GArray *overview;
	uint64_t overview_grain;
	struct ZSTD_CCtx_s *compressor;
};

struct call_log *call_log_new(struct view *view);
void call_log_free(struct call_log *log); /* Accepts NULL. */
void call_log_change(struct call_log *log, uint32_t node, uint64_t position);

static inline void call_log_add(struct call_log *log, uint32_t node, uint64_t position)
{
	if (node != log->node)
		call_log_change(log, node, position);
}

void call_log_finish(struct call_log *log);
/* The calls in a range: each one if there are few enough, else sampled. */
json_t *call_log_chart(struct call_log *log, uint64_t from, uint64_t to, guint most_boxes);

#endif
