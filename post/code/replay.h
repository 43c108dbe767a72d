/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * What every report reads: the selected events of a trace, and what is known about its code.
 * Everything handed out lives until replay_close(). One thread at a time may use a replay.
 */
#ifndef POST_CODE_REPLAY_H
#define POST_CODE_REPLAY_H

#include <glib.h>
#include <inttypes.h>

#include "libnrm/error.h"
#include "post/io/notice.h"

struct replay_settings {
	int32_t tid; /* 0 for every thread. */
	uint64_t skip;
	uint64_t count; /* NRM_ALL for no limit. */
	const char *kernel_image; /* -k */
	const char *kernel_map; /* -kmap and -kas */
	GPtrArray *symbol_paths; /* -sympath; may be NULL */
	GPtrArray *source_maps; /* -srcmap OLD=NEW; may be NULL */
	bool no_validation; /* -nv */
	bool no_demangling;
	bool debuginfod;
};

enum nrm_function_flag {
	NRM_FUNCTION_UNNAMED = 1 << 0, /* All the code of a module that no symbol covers. */
	NRM_FUNCTION_KERNEL = 1 << 1,
	NRM_FUNCTION_PLT = 1 << 2,
	NRM_FUNCTION_THUNK = 1 << 3, /* A retpoline or a return thunk. */
	NRM_FUNCTION_COLD = 1 << 4, /* A part that the compiler split off, such as main.cold. */
};

/* One function has one id in all processes. Ids count from 1, in the order of first use. */
struct nrm_function {
	uint32_t id;
	uint32_t flags; /* enum nrm_function_flag */
	const struct nrm_module *module; /* NULL for code outside any. */
	const char *module_path; /* Or "NoModule". */
	const char *module_name; /* The last part of the path. */
	const char *linkage_name; /* As in the symbol table, or "NoSymbols". */
	const char *name; /* Demangled. No name holds a control character. */
	const char *bare_name; /* Without parameters and return type. */
	uint64_t start; /* In the module's own addresses; 0 when unnamed. */
	uint64_t size;
};

/* A static instruction: one for each mapping, address and bytes, whatever blocks it is in. */
struct nrm_site {
	uint32_t id; /* From 1, in the order of first use. */
	uint32_t mapping;
	uint64_t address;
	uint64_t module_address; /* Less the mapping's bias. */
	const struct nrm_function *function;
	const uint8_t *bytes;
	struct nrm_facts facts; /* facts.length is right even for an unknown encoding. */
};

struct nrm_code {
	const struct nrm_block *raw;
	uint32_t insn_count;
	uint32_t value_count;
	const struct nrm_site *sites[]; /* One for each of raw->insns. */
};

struct replay {
	struct nrm_reader *reader; /* For definitions; read events through replay_next(). */
	const struct nrm_info *info;
	const char *path;
	struct replay_settings settings;
	/* The rest is private. */
	GPtrArray *blocks;
	GPtrArray *sites;
	GHashTable *site_set;
	struct functions *functions;
	struct disasm *disasm;
	struct sources *sources;
	char *import_damage;
};

/* Opens an .nrm2 or qtrace file at the start of the selection. NULL settings select it all. */
NRM_MUST_CHECK struct nrm_error *
replay_open(const char *path, const struct replay_settings *settings, struct replay **ret);
void replay_close(struct replay *replay); /* Accepts NULL. */

/* Fails, naming the flag to record with, unless the trace has these capabilities. */
NRM_MUST_CHECK struct nrm_error *replay_require(const struct replay *replay, unsigned int needs,
						const char *report);
/* Goes back to the start of the selection in replay->settings. */
NRM_MUST_CHECK struct nrm_error *replay_rewind(struct replay *replay);
/* Reads another part, counted from the trace's start, until the next rewind. */
NRM_MUST_CHECK struct nrm_error *replay_select(struct replay *replay, int32_t tid, uint64_t skip,
					       uint64_t count);
/* *ret is borrowed until the next call, and is NULL at the end. */
NRM_MUST_CHECK struct nrm_error *replay_next(struct replay *replay, const struct nrm_event **ret);

typedef void replay_event_fn(void *context, const struct nrm_event *event);
/* Passes on each event that is left. */
NRM_MUST_CHECK struct nrm_error *replay_each(struct replay *replay, replay_event_fn *visit,
					     void *context);
/* The same, but it stops once *failure, such as an output's error, is set. */
NRM_MUST_CHECK struct nrm_error *replay_each_while(struct replay *replay,
						   struct nrm_error *const *failure,
						   replay_event_fn *visit, void *context);
/* As nrm_reader_damage(), for a file of either format. */
const char *replay_damage(const struct replay *replay);
/* What the recording said about its own limits, a line each. The caller frees them. */
char **replay_recording_notices(const struct replay *replay);

/* Only the fields that tell sites apart, for a reader that does not want the replay to keep them.
 */
static inline struct nrm_site site_key(const struct nrm_block *block, uint32_t index)
{
	const struct nrm_insn *insn = &block->insns[index];

	return (struct nrm_site){ .mapping = block->mapping,
				  .address = insn->address,
				  .bytes = insn->bytes,
				  .facts.length = insn->length };
}

unsigned int site_hash(const void *key);
gboolean site_equal(const void *left, const void *right);
/* Fills in the rest of a key, but for the id. */
void replay_describe_site(struct replay *replay, struct nrm_site *site);

const struct nrm_code *replay_load_block(struct replay *replay, uint32_t id);

/* `id` comes from a run event. */
static inline const struct nrm_code *replay_block(struct replay *replay, uint32_t id)
{
	if (G_LIKELY(id < replay->blocks->len && replay->blocks->pdata[id]))
		return replay->blocks->pdata[id];
	return replay_load_block(replay, id);
}

/* Each returns NULL for an id that has not been given out. */
const struct nrm_site *replay_site(const struct replay *replay, uint32_t id);
const struct nrm_function *replay_function(const struct replay *replay, uint32_t id);

/* These never return NULL. `mapping` may be 0. */
const struct nrm_function *replay_function_at(struct replay *replay, uint32_t mapping,
					      uint64_t address);
const struct nrm_function *replay_frame_function(struct replay *replay,
						 const struct nrm_frame *frame);
uint64_t replay_module_address(const struct replay *replay, uint32_t mapping, uint64_t address);

/* An address inside the frame's instruction: a return address lies just past its call. */
static inline uint64_t nrm_frame_code_address(const struct nrm_frame *frame)
{
	return frame->address - !!(frame->flags & NRM_FRAME_RETURN);
}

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
