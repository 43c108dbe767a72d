// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <time.h>

#include "libnrm/encode_loop.h"
#include "libnrm/write/internal.h"

#define SUMMARIES_BYTES ((NRM_MAX_BLOCKS + (size_t)1) * sizeof(struct nrm_block_summary))
#define CALLS_BYTES ((NRM_MAX_BLOCKS + (size_t)1) * sizeof(void *))

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

uint64_t nrm_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

/* x86 says "cpu MHz : 2596.1", and POWER "clock : 3800.0MHz". */
static uint64_t processor_hz(void)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	double megahertz = 0;
	char line[256];

	if (!file)
		return 0;
	while (!megahertz && fgets(line, sizeof(line), file))
		if (strstr(line, "MHz") && strchr(line, ':'))
			megahertz = strtod(strchr(line, ':') + 1, NULL);
	fclose(file);
	return (uint64_t)(megahertz * 1e6);
}

static void define_info_of_this_machine(struct nrm_writer *writer, struct nrm_info info)
{
	struct utsname names = { 0 };

	uname(&names);
	info.cpus = info.cpus ?: (uint32_t)get_nprocs();
	info.cpu_hz = info.cpu_hz ?: processor_hz();
	info.start_time = info.start_time ?: nrm_now();
	info.start_realtime = info.start_realtime ?: read_clock(CLOCK_REALTIME);
	info.host = info.host ?: names.nodename;
	info.kernel = info.kernel ?: names.release;
	nrm_define_info(writer, &info);
}

/* A profile comes slowly enough to be worth the effort. */
static int level_for(const struct nrm_info *info)
{
	return info->capabilities & NRM_CAP_SAMPLES ? NRM_PACK_SMALL : NRM_PACK_FAST;
}

static void *reserve(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

static void writer_free(struct nrm_writer *writer)
{
	for (uint32_t id = 1; writer->calls && id <= writer->definitions.last_ids[NRM_DEFINE_BLOCK];
	     id++)
		free(writer->calls[id]);
	if (writer->calls)
		munmap(writer->calls, CALLS_BYTES);
	if (writer->summaries)
		munmap(writer->summaries, SUMMARIES_BYTES);
	for (unsigned int i = 0; i < NRM_SPARE_PREDICTORS; i++)
		nrm_predictor_free(writer->spare_predictors[i]);
	nrm_definitions_free(&writer->definitions);
	free(writer);
}

struct nrm_error *nrm_writer_open(int fd, const struct nrm_info *info,
				  const struct nrm_retention *retention, struct nrm_writer **ret)
{
	struct nrm_writer *writer = calloc(1, sizeof(*writer));

	if (!writer)
		return nrm_error_no_memory();
	writer->arch = info->arch;
	writer->retention = retention ? *retention : (struct nrm_retention){ 0 };
	bool follows_calls = writer->retention.has_windows || nrm_retains(&writer->retention);

	writer->summaries = reserve(SUMMARIES_BYTES);
	writer->calls = follows_calls ? reserve(CALLS_BYTES) : NULL;
	struct nrm_error *error =
		!writer->summaries || (follows_calls && !writer->calls)
			? nrm_error_no_memory()
			: nrm_sink_open(fd, level_for(info), &writer->retention, &writer->sink);

	if (error) {
		writer_free(writer);
		return error;
	}
	pthread_mutex_init(&writer->definitions.lock, NULL);
	pthread_mutex_init(&writer->streams_lock, NULL);
	writer->encode = nrm_vector_encoder(0) ?: nrm_encode_portable;
	define_info_of_this_machine(writer, *info);
	nrm_definitions_flush(writer);
	*ret = writer;
	return NULL;
}

void nrm_writer_flush(struct nrm_writer *writer)
{
	nrm_writer_flush_until(writer, UINT64_MAX);
}

void nrm_writer_flush_until(struct nrm_writer *writer, uint64_t time)
{
	nrm_streams_flush(writer, time);
	nrm_definitions_flush(writer);
}

struct nrm_error *nrm_writer_snapshot(struct nrm_writer *writer, int fd)
{
	nrm_writer_flush(writer);
	return nrm_sink_snapshot(writer->sink, fd);
}

struct nrm_error *nrm_writer_finish(struct nrm_writer *writer)
{
	while (writer->streams)
		nrm_stream_close(writer->streams);
	nrm_definitions_flush(writer);
	struct nrm_error *error = nrm_sink_finish(writer->sink);

	writer_free(writer);
	return error;
}

bool nrm_writer_failed(const struct nrm_writer *writer)
{
	return nrm_sink_failed(writer->sink);
}

uint64_t nrm_writer_bytes(const struct nrm_writer *writer)
{
	return nrm_sink_bytes(writer->sink);
}

struct nrm_consumed nrm_writer_count_records(const struct nrm_writer *writer, const void *records,
					     size_t size, uint64_t max_instructions)
{
	struct nrm_consumed counted = { 0 };

	while (size - counted.bytes >= 4) {
		uint32_t token = nrm_record_token((const uint8_t *)records + counted.bytes);
		struct nrm_block_summary summary = writer->summaries[NRM_TOKEN_ID(token)];

		if (!nrm_record_fits(token, summary, size - counted.bytes,
				     max_instructions - counted.instructions))
			break;
		counted.bytes += NRM_RECORD_BYTES(token);
		counted.instructions += summary.insns;
	}
	return counted;
}
