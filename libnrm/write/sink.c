// SPDX-License-Identifier: MIT
#include "libnrm/write/sink.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "libnrm/threads.h"

#define QUEUE_LENGTH 8
/* A stream that fills chunks this large gets used buffers back, whose pages are already there. */
#define RECYCLE_FROM_BYTES (128U << 10)

struct job {
	struct nrm_job what;
	struct nrm_bytes sections[NRM_SECTION_COUNT];
};

struct nrm_sink {
	pthread_mutex_t lock;
	pthread_cond_t submitted_one;
	pthread_cond_t wrote_one;
	struct job queue[QUEUE_LENGTH];
	uint64_t submitted, taken, written; /* Jobs; the one whose turn it is owns what follows. */
	bool closing;
	int level;
	struct nrm_bases bases;

	struct nrm_file file;
	struct nrm_backlog backlog;

	_Atomic uint64_t bytes;
	struct nrm_error *_Atomic error;
	struct nrm_workers workers;
};

void nrm_sink_fail(struct nrm_sink *sink, struct nrm_error *error)
{
	struct nrm_error *none = NULL;

	if (error && !atomic_compare_exchange_strong(&sink->error, &none, error))
		nrm_error_free(error);
}

bool nrm_sink_failed(const struct nrm_sink *sink)
{
	return sink->error != NULL;
}

uint64_t nrm_sink_bytes(const struct nrm_sink *sink)
{
	return sink->bytes;
}

static struct nrm_error *store(struct nrm_sink *sink, const struct job *job,
			       struct nrm_packer *packer)
{
	const struct nrm_chunk *chunk = &job->what.chunk;
	const struct nrm_bytes *packed = &packer->packed;

	if (chunk->kind == NRM_CHUNK_EVENTS && nrm_retains(&sink->backlog.retention))
		return nrm_backlog_add(&sink->backlog, chunk, job->what.role, packed);
	if (sink->file.index.size / NRM_INDEX_ENTRY_BYTES + 2 > NRM_MAX_CHUNKS)
		return nrm_error_new(
			"the trace has reached its limit of %u chunks; record less at a time",
			NRM_MAX_CHUNKS);
	if (job->what.likeness.program)
		return nrm_bases_append(&sink->bases, packer, &sink->file, job->what.likeness,
					*chunk);
	/* Every later chunk depends on definitions, so they must survive damage to one copy. */
	if (chunk->kind == NRM_CHUNK_DEFINITIONS)
		NRM_TRY(nrm_file_append(&sink->file, packed));
	return nrm_file_append(&sink->file, packed);
}

static bool take_job(struct nrm_sink *sink, uint64_t *ret)
{
	NRM_LOCKED(&sink->lock);

	while (sink->taken == sink->submitted && !sink->closing)
		pthread_cond_wait(&sink->submitted_one, &sink->lock);
	if (sink->taken == sink->submitted)
		return false;
	*ret = sink->taken++;
	return true;
}

static void wait_for_turn(struct nrm_sink *sink, uint64_t number)
{
	NRM_LOCKED(&sink->lock);

	while (sink->written != number)
		pthread_cond_wait(&sink->wrote_one, &sink->lock);
}

static void end_turn(struct nrm_sink *sink)
{
	NRM_LOCKED(&sink->lock);

	sink->bytes = sink->file.size + sink->backlog.bytes;
	sink->written++;
	pthread_cond_broadcast(&sink->wrote_one);
}

static bool pack(struct nrm_sink *sink, struct job *job, struct nrm_packer *packer)
{
	if (job->what.likeness.program)
		return nrm_bases_pack(&sink->bases, packer, sink->file.fd, job->what.likeness,
				      &job->what.chunk, job->sections);
	nrm_sizes_pair(job->sections);
	return nrm_chunk_pack(packer->zstd, sink->level, &job->what.chunk, NULL, job->sections,
			      &packer->packed);
}

static void *work(void *argument)
{
	struct nrm_sink *sink = argument;
	struct nrm_packer packer = { .zstd = ZSTD_createCCtx() };
	uint64_t number;

	while (take_job(sink, &number)) {
		struct job *job = &sink->queue[number % QUEUE_LENGTH];

		if (!packer.zstd || !pack(sink, job, &packer))
			nrm_sink_fail(sink, nrm_error_no_memory());
		wait_for_turn(sink, number);
		if (!nrm_sink_failed(sink))
			nrm_sink_fail(sink, store(sink, job, &packer));
		end_turn(sink);
	}
	nrm_packer_free(&packer);
	return NULL;
}

void nrm_sink_submit(struct nrm_sink *sink, const struct nrm_job *what,
		     struct nrm_bytes sections[NRM_SECTION_COUNT])
{
	NRM_LOCKED(&sink->lock);

	while (sink->submitted - sink->written == QUEUE_LENGTH)
		pthread_cond_wait(&sink->wrote_one, &sink->lock);
	struct job *job = &sink->queue[sink->submitted++ % QUEUE_LENGTH];
	bool recycle = sections[NRM_SECTION_FLOW].size + sections[NRM_SECTION_SIZES].size / 4 >=
		       RECYCLE_FROM_BYTES;

	job->what = *what;
	for (unsigned int i = 0; i < NRM_SECTION_COUNT; i++) {
		struct nrm_bytes used = job->sections[i];

		job->sections[i] = sections[i];
		used.size = 0;
		if (!recycle)
			nrm_bytes_free(&used);
		sections[i] = used;
	}
	pthread_cond_signal(&sink->submitted_one);
}

static void sink_free(struct nrm_sink *sink)
{
	for (unsigned int i = 0; i < QUEUE_LENGTH; i++)
		nrm_sections_free(sink->queue[i].sections);
	nrm_bases_free(&sink->bases);
	nrm_backlog_free(&sink->backlog);
	nrm_bytes_free(&sink->file.index);
	free(sink);
}

struct nrm_error *nrm_sink_open(int fd, int level, const struct nrm_retention *retention,
				struct nrm_sink **ret)
{
	struct nrm_sink *sink = calloc(1, sizeof(*sink));

	if (!sink)
		return nrm_error_no_memory();
	sink->level = level;
	pthread_mutex_init(&sink->lock, NULL);
	pthread_mutex_init(&sink->bases.lock, NULL);
	pthread_cond_init(&sink->submitted_one, NULL);
	pthread_cond_init(&sink->wrote_one, NULL);
	sink->backlog.retention = *retention;
	struct nrm_error *error = nrm_file_start(&sink->file, fd);
	int code = error ? 0 : nrm_workers_start(&sink->workers, work, sink);

	if (error || code) {
		sink_free(sink);
		return error ? error
			     : nrm_error_os(code, "cannot start a thread to write the trace");
	}
	*ret = sink;
	return NULL;
}

static struct nrm_error *end_file(const struct nrm_sink *sink, struct nrm_file *file)
{
	NRM_TRY(nrm_backlog_write(&sink->backlog, file));
	return nrm_file_end(file);
}

struct nrm_error *nrm_sink_snapshot(struct nrm_sink *sink, int fd)
{
	struct nrm_file copy;
	NRM_LOCKED(&sink->lock);

	while (sink->written != sink->submitted)
		pthread_cond_wait(&sink->wrote_one, &sink->lock);
	if (nrm_sink_failed(sink))
		return nrm_error_coded(nrm_error_errno(sink->error), "%s",
				       nrm_error_message(sink->error));
	struct nrm_error *error = nrm_file_start_copy(&copy, fd, &sink->file);

	if (!error)
		error = end_file(sink, &copy);
	nrm_bytes_free(&copy.index);
	return error;
}

struct nrm_error *nrm_sink_finish(struct nrm_sink *sink)
{
	pthread_mutex_lock(&sink->lock);
	sink->closing = true;
	pthread_cond_broadcast(&sink->submitted_one);
	pthread_mutex_unlock(&sink->lock);
	nrm_workers_join(&sink->workers);

	struct nrm_error *error = nrm_sink_failed(sink) ? sink->error : end_file(sink, &sink->file);

	sink_free(sink);
	return error;
}
