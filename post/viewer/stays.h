/* SPDX-License-Identifier: GPL-3.0-or-later */
/* What the call log holds: call_log.c writes it, and call_chart.c and call_search.c read it. */
#ifndef POST_VIEWER_STAYS_H
#define POST_VIEWER_STAYS_H

#include <zstd.h>

#include "post/viewer/call_log.h"

#define SEGMENT_STAYS 32768
#define NO_CALL 2047

/* A stretch of instructions in one node. Node 0 means that they are missing. */
struct stay {
	uint32_t length;
	uint32_t node;
	uint32_t thread : 21;
	/* The depth of the outermost call that begins with it, or NO_CALL. */
	uint32_t begins : 11;
};

struct segment {
	uint64_t from;
	uint64_t to;
	void *bytes;
	size_t size;
};

/* Of one shard, or of all. */
struct call_log {
	struct view *view;
	GArray *segments;
	GArray *overview; /* The stay at every overview_grain instructions. */
	uint64_t overview_grain;
	/* Of a shard: the stays that are not yet in a segment. */
	struct stay *recent;
	size_t recent_count;
	uint64_t recent_from, position;
	GArray *depths; /* By node; 0 until it is known. */
	uint32_t begun; /* As `begins`, since the overview's last item. */
	ZSTD_CCtx *compressor;
};

static inline const struct segment *segment_at(const struct call_log *log, guint index)
{
	return &g_array_index(log->segments, struct segment, index);
}

/* Returns how many it has. */
size_t segment_unpack(const struct segment *segment, struct stay ret[SEGMENT_STAYS]);

#endif
