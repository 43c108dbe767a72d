// SPDX-License-Identifier: GPL-3.0-or-later
/* Trace files, through the reader, the replay layer and the call stacks. */
#include <nrm_inspect.h>

#include "libnrm/read/source.h"
#include "libnrm/write/file.h"
#include "post/profile/profile.h"
#include "tests/fuzz/fuzz.h"

#define MOST_INSTRUCTIONS 20000
#define GROWTH 64

static void read_insns(struct nrm_reader *reader, uint64_t skip, uint64_t count)
{
	struct nrm_error *error = nrm_reader_select(reader, 0, skip, count);
	const struct nrm_executed *executed;

	while (!error && !(error = nrm_reader_next_insn(reader, &executed)) && executed)
		g_assert_true(count-- > 0);
	nrm_error_free(error);
}

static void inspect(const struct nrm_trace *trace, uint64_t position)
{
	struct nrm_inspector *inspector = nrm_inspector_new(trace);
	struct nrm_byte_history history[16];
	struct nrm_registers registers;
	uint8_t bytes[16], states[16];
	struct nrm_moment moment;

	if (nrm_moment_at(inspector, position, &moment)) {
		nrm_inspect_ending(inspector, moment.task);
		nrm_inspect_registers(inspector, moment, &registers);
		uint64_t stack = nrm_load64(registers.bytes[nrm_register_id("rsp")]);

		nrm_inspect_memory(inspector, moment, stack, sizeof(bytes), bytes, states);
		nrm_inspect_writers(inspector, moment, stack, G_N_ELEMENTS(history), history);
	}
	nrm_inspector_free(inspector);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct replay_settings settings = { .count = MOST_INSTRUCTIONS };
	const struct profile_filter everything = { 0 };
	const char *path = as_file(data, size);
	struct nrm_reader *reader = NULL;
	struct replay *replay = NULL;
	struct profile *profile = NULL;

	nrm_error_free(nrm_reader_open(path, &reader));
	if (reader)
		read_insns(reader, nrm_reader_info(reader)->instructions / 3, MOST_INSTRUCTIONS);
	nrm_reader_close(reader);
	nrm_error_free(replay_open(path, &settings, &replay));
	if (!replay)
		return 0;
	nrm_error_free(profile_prepare(replay, &everything, PROFILE_BY_TASK | PROFILE_BY_ADDRESS,
				       NULL, &profile));
	nrm_error_free(replay_pass(replay));
	profile_finish(profile);
	profile_free(profile);
	if (replay->info->instructions <= MOST_INSTRUCTIONS)
		inspect(replay->trace, replay->info->instructions / 2);
	replay_close(replay);
	return 0;
}

/* Makes the header agree with the events, so that the change is not simply refused. */
static void summarise_events(struct nrm_chunk *chunk, const struct nrm_bytes *sections)
{
	struct nrm_event_input in =
		nrm_events_over(&sections[NRM_SECTION_MAIN], &sections[NRM_SECTION_TIMES]);
	struct nrm_event event = { .time = chunk->first_time };

	chunk->instructions = 0;
	while (nrm_input_more(&in.events)) {
		nrm_event_load(&in, &event);
		chunk->instructions += event.kind == NRM_EVENT_RUN ? event.run.instructions : 0;
	}
	chunk->last_time = event.time;
}

static void mutate_chunk(GRand *random, struct nrm_chunk *chunk, struct nrm_bytes *sections)
{
	bool any = chunk->kind != NRM_CHUNK_INDEX && g_rand_boolean(random);
	struct nrm_bytes *section =
		&sections[any ? g_rand_int_range(random, 0, NRM_SECTION_COUNT) : 0];

	nrm_bytes_reserve(section, GROWTH);
	section->size = LLVMFuzzerMutate(section->data, section->size, section->size + GROWTH);
	if (chunk->kind == NRM_CHUNK_EVENTS)
		summarise_events(chunk, sections);
	if (!g_rand_int_range(random, 0, 16))
		LLVMFuzzerMutate((uint8_t *)chunk, sizeof(*chunk), sizeof(*chunk));
}

static void copy_with_one_change(GRand *random, struct nrm_source *source, struct nrm_file *file)
{
	size_t count = NRM_ITEM_COUNT(source->chunks, struct nrm_chunk);
	size_t chosen = g_rand_int_range(random, 0, count);
	struct nrm_unpacker unpacker = { 0 };
	struct nrm_bytes packed = { 0 };
	ZSTD_CCtx *zstd = ZSTD_createCCtx();

	for (size_t i = 0; i < count; i++) {
		struct nrm_chunk chunk = NRM_ITEMS(source->chunks, struct nrm_chunk)[i];

		if (chunk.kind > NRM_CHUNK_EVENTS ||
		    nrm_source_unpack(source, &chunk, &unpacker) != NRM_CHUNK_WHOLE)
			continue;
		if (chunk.kind == NRM_CHUNK_EVENTS)
			chunk.sequence = 0;
		if (i == chosen)
			mutate_chunk(random, &chunk, unpacker.sections);
		nrm_chunk_pack(zstd, NRM_PACK_FAST, &chunk, NULL, unpacker.sections, &packed);
		nrm_error_free(nrm_file_append(file, &packed));
	}
	nrm_error_free(nrm_file_end(file));
	ZSTD_freeCCtx(zstd);
	nrm_bytes_free(&packed);
	nrm_unpacker_free(&unpacker);
}

/* Checksums would stop nearly every change of raw bytes, so most are made inside a chunk. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct nrm_source source;
	struct nrm_error *error = nrm_source_open(&source, as_file(data, size));

	if (error || !source.chunks.size || !g_rand_int_range(random, 0, 10)) {
		size = LLVMFuzzerMutate(data, size, max_size);
	} else {
		struct nrm_file file;

		nrm_error_free(nrm_file_start(&file, memfd_create("changed", 0)));
		copy_with_one_change(random, &source, &file);
		size = pread(file.fd, data, max_size, 0);
		close(file.fd);
		nrm_bytes_free(&file.index);
	}
	nrm_error_free(error);
	nrm_source_close(&source);
	return size;
}
