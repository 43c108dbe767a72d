/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * An open trace as the command line selects it: libnrm's replay, with what only post can add:
 * other formats, better names, source lines and disassembly. An analysis, which runs on many
 * threads, may look up functions, nodes and addresses. The rest is for the main thread.
 */
#ifndef POST_CODE_REPLAY_H
#define POST_CODE_REPLAY_H

#include <glib.h>
#include <inttypes.h>
#include <nrm_replay.h>

#include "libnrm/error.h"
#include "post/io/notice.h"

struct replay_settings {
	int32_t tid; /* 0 for every thread. */
	uint64_t skip;
	uint64_t count; /* NRM_ALL for no limit. */
	uint64_t last; /* Unless 0, opening a trace sets `skip` to leave this many. */
	const char *kernel_image; /* -k */
	const char *kernel_map; /* -kmap and -kas */
	GPtrArray *symbol_paths; /* -sympath; may be NULL */
	GPtrArray *source_maps; /* -srcmap OLD=NEW; may be NULL */
	bool no_validation; /* -nv */
	bool no_demangling;
	bool folds_inlined; /* -fold-inlined */
	bool debuginfod;
};

struct replay {
	struct nrm_trace *trace;
	struct nrm_replay *core;
	const struct nrm_info *info;
	const char *path;
	struct replay_settings settings;
	bool shows_inlined; /* Inlined calls are frames. Set it before anything is read. */
	GPtrArray *notices; /* What the replay has said that its stacks lack. */
	/* The rest is private. */
	struct nrm_walk *walk;
	GArray *analyses;
	struct kernel_symbols *kernel_symbols;
	struct disasm *disasm;
	struct sources *sources;
	char *import_damage;
};

/* Opens an .nrm2 or qtrace file. NULL settings select it all. */
NRM_MUST_CHECK struct nrm_error *
replay_open(const char *path, const struct replay_settings *settings, struct replay **ret);
void replay_close(struct replay *replay); /* Accepts NULL. */

/* Fails, naming the flag to record with, unless the trace has these capabilities. */
NRM_MUST_CHECK struct nrm_error *replay_require(const struct replay *replay, unsigned int needs,
						const char *report);
/* That of replay->settings. */
struct nrm_selection replay_selection(const struct replay *replay);

/* Adds an analysis to the next pass over the selection. */
void replay_add(struct replay *replay, const struct nrm_analysis *analysis);
/* Runs all that were added, in one pass on all cores. */
NRM_MUST_CHECK struct nrm_error *replay_pass(struct replay *replay);

/* For what is written as it is read: a walk, which starts with one of these three. */
NRM_MUST_CHECK struct nrm_error *replay_rewind(struct replay *replay);
/* Another part, counted from the trace's start. */
NRM_MUST_CHECK struct nrm_error *replay_select(struct replay *replay, int32_t tid, uint64_t skip,
					       uint64_t count);
NRM_MUST_CHECK struct nrm_error *replay_select_stacks(struct replay *replay,
						      struct nrm_selection selection);
/* *ret is borrowed until the next call, and is NULL at the end. */
NRM_MUST_CHECK struct nrm_error *replay_next(struct replay *replay, const struct nrm_batch **ret);

typedef void replay_batch_fn(void *context, const struct nrm_batch *batch);
/* Passes on each batch that is left. */
NRM_MUST_CHECK struct nrm_error *replay_each(struct replay *replay, replay_batch_fn *visit,
					     void *context);
/* The same, but it stops once *failure, such as an output's error, is set. */
NRM_MUST_CHECK struct nrm_error *replay_each_while(struct replay *replay,
						   struct nrm_error *const *failure,
						   replay_batch_fn *visit, void *context);
/* As nrm_replay_damage(), for a file of either format. */
const char *replay_damage(const struct replay *replay);
/* What the recording said about its own limits, a line each. The caller frees them. */
char **replay_recording_notices(const struct replay *replay);

static inline const struct nrm_function *replay_function(const struct replay *replay, uint32_t id)
{
	return nrm_replay_function(replay->core, id);
}

static inline const struct nrm_function *replay_frame_function(const struct replay *replay,
							       const struct nrm_frame *frame)
{
	return nrm_replay_function_at(replay->core, frame->mapping, nrm_frame_code_address(frame));
}

/* `mapping` may be 0. */
uint64_t replay_module_address(const struct replay *replay, uint32_t mapping, uint64_t address);

static inline uint64_t trace_nanoseconds(const struct nrm_info *info)
{
	return info->end_time - MIN(info->start_time, info->end_time);
}

static inline double trace_seconds(const struct nrm_info *info)
{
	return (double)trace_nanoseconds(info) / 1e9;
}

/* Whether a user means this function by `name`: its linkage, demangled or bare name. */
bool function_is_named(const struct nrm_function *function, const char *name);

/* Such as "libc.so.6+0x1d3a0": a region's name, and the distance from an origin. Free it. */
char *region_describe(const struct nrm_region *region, uint64_t origin, uint64_t address);

/* For a table indexed by ids: grows a GArray, which must clear new elements, as needed. */
static inline void *table_slot(GArray *table, size_t element_size, uint32_t id)
{
	if (G_UNLIKELY(id >= table->len))
		g_array_set_size(table, id + 1);
	return table->data + element_size * id;
}

#define TABLE_NEW(type) g_array_new(false, true, sizeof(type))
#define TABLE_AT(table, type, id) ((type *)table_slot(table, sizeof(type), id))

#endif
