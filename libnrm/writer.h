/* SPDX-License-Identifier: MIT */
/*
 * Writes .nrm2 files. Every call is thread-safe. The first failure, such as a full disk, is kept:
 * later data is dropped, and nrm_writer_failed() and nrm_writer_finish() report it.
 */
#ifndef LIBNRM_WRITER_H
#define LIBNRM_WRITER_H

#include "libnrm/error.h"

struct nrm_writer;
struct nrm_stream; /* The events of one task. */

/*
 * With either limit set, only the newest events are kept, in memory until the end. They begin with
 * their task's mappings and outer frames.
 */
struct nrm_retention {
	uint64_t last_instructions; /* For each task. */
	uint64_t last_bytes; /* For all together. */
	bool has_windows; /* nrm_stream_begin_window() will be called. */
};

/*
 * Borrows `fd`, which must be empty and, for nrm_writer_snapshot(), readable. Fields of `info`
 * that are zero or NULL are filled in from this machine. `retention` may be NULL.
 */
NRM_MUST_CHECK struct nrm_error *nrm_writer_open(int fd, const struct nrm_info *info,
						 const struct nrm_retention *retention,
						 struct nrm_writer **ret);
/* Closes the streams still open, writes the index and frees the writer, also on failure. */
NRM_MUST_CHECK struct nrm_error *nrm_writer_finish(struct nrm_writer *writer);
/* Writes a whole trace of everything so far to another file; recording goes on. */
NRM_MUST_CHECK struct nrm_error *nrm_writer_snapshot(struct nrm_writer *writer, int fd);
/* Sends what is buffered on its way to the file. */
void nrm_writer_flush(struct nrm_writer *writer);
/* The same, but for chunks begun after `time`: one that is not cut compresses better. */
void nrm_writer_flush_until(struct nrm_writer *writer, uint64_t time);
bool nrm_writer_failed(const struct nrm_writer *writer);
uint64_t nrm_writer_bytes(const struct nrm_writer *writer);

/* The clock of event times. */
uint64_t nrm_now(void);

/* Definitions. Each ignores the `id` field, copies what it is given and returns the new id. */
uint32_t nrm_define_module(struct nrm_writer *writer, const struct nrm_module *module);
uint32_t nrm_define_mapping(struct nrm_writer *writer, const struct nrm_mapping *mapping);
uint32_t nrm_define_frame(struct nrm_writer *writer, const struct nrm_frame *frame);
/* Symbols are stored in batches, by address, so their ids are not known here. */
void nrm_define_symbol(struct nrm_writer *writer, const struct nrm_symbol *symbol);
void nrm_define_property(struct nrm_writer *writer, const char *key, const char *value);

/*
 * A space is a process's memory from one exec to the next. Its blocks are stored at the addresses
 * of a home mapping, so that all processes that run the same code share them. In the NULL space,
 * every mapping is its own home.
 */
struct nrm_space;

/* An empty one, or a fork's copy of `parent`. NULL after a failure. */
struct nrm_space *nrm_space_new(struct nrm_writer *writer, const struct nrm_space *parent);
struct nrm_space *nrm_space_ref(struct nrm_space *space);
void nrm_space_unref(struct nrm_space *space);
/*
 * The home of one of the space's mappings, and how far the mapping lies above it. From now on the
 * space's tasks may use every token of that home.
 */
uint32_t nrm_space_home(struct nrm_writer *writer, struct nrm_space *space, uint32_t mapping,
			uint64_t *shift);

/* Returns the block's token, or 0 after a failure. Equal blocks get the same token. */
uint32_t nrm_define_block(struct nrm_writer *writer, const struct nrm_block *block);
/* The same for a block at its run-time addresses in a space. Says whether it is new. */
uint32_t nrm_define_block_in(struct nrm_writer *writer, struct nrm_space *space,
			     const struct nrm_block *block, bool *is_new);
/* A block of `count` instructions from the `first` of another. It takes the same values. */
uint32_t nrm_define_block_part(struct nrm_writer *writer, uint32_t token, uint32_t first,
			       uint32_t count);
/* The first `count` instructions of a block, which need only its first `value_count` values. */
uint32_t nrm_define_block_prefix(struct nrm_writer *writer, uint32_t token, uint32_t count,
				 uint32_t value_count);
/* The instructions in a block; 0 when `token` is none that this writer gave out. */
uint32_t nrm_writer_block_insns(const struct nrm_writer *writer, uint32_t token);

/*
 * A record is one execution of a block, as engines store it in their buffers: its token (4 bytes),
 * then its values (8 bytes each), in host order and unaligned.
 */
#define NRM_TOKEN_VALUES(token) ((token)&0xffU)
#define NRM_TOKEN_ID(token) ((token) >> 8)
#define NRM_RECORD_BYTES(token) (4 + 8 * (size_t)NRM_TOKEN_VALUES(token))

/* Returns NULL after a failure; the calls below accept that. */
struct nrm_stream *nrm_stream_open(struct nrm_writer *writer, int32_t pid, int32_t tid);
/* For a task of a space, to which it keeps a reference. */
struct nrm_stream *nrm_stream_open_in(struct nrm_writer *writer, int32_t pid, int32_t tid,
				      struct nrm_space *space);
void nrm_stream_close(struct nrm_stream *stream);
void nrm_stream_name(struct nrm_stream *stream, const char *process_name, const char *thread_name);
/* Any kind but a run. `task` and `position` are ignored; a time of 0 means now. */
void nrm_stream_event(struct nrm_stream *stream, const struct nrm_event *event);

struct nrm_consumed {
	size_t bytes;
	uint64_t instructions;
};

/*
 * Adds the records at the start of a buffer, which began to run at `time` (0: as the last event).
 * It stops before a record that is cut, whose token is not defined (an engine's own markers use
 * id 0), or that would pass `max_instructions`. Another process may be changing the buffer.
 */
struct nrm_consumed nrm_stream_records(struct nrm_stream *stream, uint64_t time,
				       const void *records, size_t size, uint64_t max_instructions);
/* The same walk, storing nothing. */
struct nrm_consumed nrm_writer_count_records(const struct nrm_writer *writer, const void *records,
					     size_t size, uint64_t max_instructions);

/* One executed instruction, for sources that have no blocks. */
struct nrm_step {
	uint64_t address;
	const uint8_t *bytes;
	uint32_t length;
	uint32_t mapping;
	uint32_t generation;
	uint32_t flags; /* enum nrm_block_flag */
	uint32_t access_count;
	const struct nrm_access *accesses;
	struct nrm_hint hint;
};

/* Defines a block for it when needed. Returns whether it did. */
bool nrm_stream_step(struct nrm_stream *stream, uint64_t time, const struct nrm_step *step);

/*
 * What lies outside a window is not stored, but passed by the stream, which follows its calls. A
 * gap says that some were not seen, and outer frames say where the thread is then.
 */
struct nrm_consumed nrm_stream_pass_records(struct nrm_stream *stream, const void *records,
					    size_t size, uint64_t max_instructions);
bool nrm_stream_pass_step(struct nrm_stream *stream, const struct nrm_step *step);
void nrm_stream_pass_event(struct nrm_stream *stream, const struct nrm_event *event);
/* Stores the gap unless its count is 0, and the outer frames. After the `last`, none follows. */
void nrm_stream_begin_window(struct nrm_stream *stream, const struct nrm_event *gap, bool last);

#endif
