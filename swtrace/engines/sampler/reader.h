/* SPDX-License-Identifier: MIT */
/*
 * A thread that empties a source's rings, so that no sample is lost while the collector reads
 * symbols or waits for the disk. It hands the records on in time order.
 */
#ifndef SWTRACE_ENGINES_SAMPLER_READER_H
#define SWTRACE_ENGINES_SAMPLER_READER_H

#include "swtrace/engines/sampler/source.h"

struct reader;

/* Borrows the source. With a `look_interval` in nanoseconds, it also watches waiting threads. */
NRM_MUST_CHECK struct nrm_error *reader_start(const struct source_ops *ops, struct source *source,
					      uint64_t look_interval, struct reader **ret);
void reader_stop(struct reader *reader);

/* The source's operations, in turn with the thread. */
NRM_MUST_CHECK struct nrm_error *reader_attach(struct reader *reader, pid_t pid,
					       enum attach_mode mode);
uint64_t reader_detach(struct reader *reader);
/* Makes up the switch of a thread that left its CPU before sampling began. */
void reader_note_if_blocked(struct reader *reader, pid_t pid, pid_t tid);

/* Readable when there are records to take. */
int reader_fd(const struct reader *reader);
/*
 * The records that are ready, which with `up_to_now` are all so far. No later call returns one
 * from before *horizon.
 */
GPtrArray *reader_take(struct reader *reader, bool up_to_now, uint64_t *horizon);
/* For a while, passes each sample on at once: stacks are being completed from live memory. */
void reader_hurry(struct reader *reader);
bool reader_was_refused(struct reader *reader);

#endif
