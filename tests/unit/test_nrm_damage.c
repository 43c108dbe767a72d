// SPDX-License-Identifier: MIT
/* Damaged, foreign and unwritable files. */
#include <fcntl.h>
#include <unistd.h>

#include "libnrm/read/source.h"
#include "tests/unit/model_trace.h"

static const struct model_shape small = {
	.threads = 2, .bursts = 12, .records_per_burst = 3, .bursts_per_flush = 4
};

/* The instructions that can be read, which must come with a note of damage; -1 when refused. */
static int64_t read_damaged(const struct model *model, off_t where)
{
	const struct nrm_executed *executed;
	struct nrm_reader *reader;
	struct nrm_error *error = nrm_reader_open(model->path, &reader);
	int64_t count = 0;

	if (error) {
		nrm_error_free(error);
		return -1;
	}
	while (!(error = nrm_reader_next_insn(reader, &executed)) && executed)
		count++;
	assert_ok(error);
	ck_assert_msg(nrm_reader_damage(reader), "damage at %ld was not noticed", (long)where);
	nrm_reader_close(reader);
	return count;
}

static GArray *list_chunks(const struct model *model)
{
	GArray *chunks = g_array_new(false, false, sizeof(struct nrm_chunk));
	struct nrm_source source;

	assert_ok(nrm_source_open(&source, model->path));
	g_array_append_vals(chunks, source.chunks.data,
			    NRM_ITEM_COUNT(source.chunks, struct nrm_chunk));
	nrm_source_close(&source);
	return chunks;
}

static off_t payload_start(const struct nrm_chunk *chunk)
{
	return chunk->offset + NRM_CHUNK_HEADER_BYTES;
}

static void flip(const struct model *model, off_t where)
{
	uint8_t byte;

	ck_assert(pread(model->fd, &byte, 1, where) == 1);
	byte ^= 1 << where % 8;
	ck_assert(pwrite(model->fd, &byte, 1, where) == 1);
}

START_TEST(a_flipped_byte_costs_at_most_its_chunk)
{
	struct model model = model_write(&small);
	g_autoptr(GArray) chunks = list_chunks(&model);

	for (off_t where = lseek(model.fd, 0, SEEK_END); where--;) {
		int64_t expected = model.insns->len;

		for (unsigned int i = 0; i < chunks->len; i++) {
			const struct nrm_chunk *chunk = &g_array_index(chunks, struct nrm_chunk, i);

			if ((uint64_t)(where - payload_start(chunk)) < chunk->payload_bytes)
				expected -= chunk->instructions;
		}
		flip(&model, where);
		ck_assert_int_eq(read_damaged(&model, where), expected);
		flip(&model, where);
	}
	model_free(&model);
}
END_TEST

START_TEST(a_cut_file_yields_every_whole_chunk)
{
	struct model model = model_write(&small);
	g_autoptr(GArray) chunks = list_chunks(&model);

	for (off_t size = lseek(model.fd, 0, SEEK_END); size--;) {
		int64_t expected = -1; /* Until the chunk with the header is whole. */

		for (unsigned int i = 0; i < chunks->len; i++) {
			const struct nrm_chunk *chunk = &g_array_index(chunks, struct nrm_chunk, i);

			if (payload_start(chunk) + chunk->payload_bytes <= size)
				expected += i ? (int64_t)chunk->instructions : 1;
		}
		ck_assert(!ftruncate(model.fd, size));
		ck_assert_int_eq(read_damaged(&model, size), expected);
	}
	model_free(&model);
}
END_TEST

START_TEST(a_scan_finds_the_chunks_after_a_bad_header)
{
	struct model model = model_write(&small);
	g_autoptr(GArray) chunks = list_chunks(&model);
	const struct nrm_chunk *chunk = &g_array_index(chunks, struct nrm_chunk, 0);

	while (!chunk->instructions)
		chunk++;
	flip(&model, chunk->offset + 9);
	ck_assert(!ftruncate(model.fd, lseek(model.fd, 0, SEEK_END) - 1));
	ck_assert_int_eq(read_damaged(&model, 0), model.insns->len - chunk->instructions);
	model_free(&model);
}
END_TEST

#define REPEATS 12
#define REPEATED_RECORDS 3000

/* Where a task's records point: alike in every task, but for where two regions lie. */
static uint64_t repeated_address(uint64_t task, uint64_t record)
{
	uint64_t noise = record * 0x9e3779b97f4a7c15ULL;

	noise = (noise ^ noise >> 31) * 0x9e3779b97f4a7c15ULL >> 44;
	return noise +
	       (noise % 3 ? 0x7f0000000000 + task * 0x12345000 : 0x550000000000 - task * 0x7654000);
}

static struct model write_repeats(void)
{
	const struct nrm_operand operand = { 0, 8, 0, 0, NRM_NO_VALUE, 0, NRM_NO_VALUE, 0, 0, 0 };
	const struct nrm_insn insn = { .length = 1, .operand_count = 1 };
	struct model model = model_empty(), copy = model_empty();
	struct nrm_writer *writer;

	assert_ok(nrm_writer_open(model.fd, &(struct nrm_info){ 0 }, NULL, &writer));
	struct __attribute__((packed)) {
		uint32_t token;
		uint64_t value;
	} record = { .token = nrm_define_block(writer,
					       &(struct nrm_block){ .insn_count = 1,
								    .value_count = 1,
								    .insns = &insn,
								    .operands = &operand }) };

	for (int32_t task = 1; task <= REPEATS; task++) {
		struct nrm_stream *stream = nrm_stream_open(writer, task, task);

		for (uint64_t i = 0; i < REPEATED_RECORDS; i++) {
			struct model_insn expected = { task, 0, repeated_address(task, i) };

			record.value = expected.data;
			nrm_stream_records(stream, task, &record, sizeof(record), NRM_ALL);
			g_array_append_val(model.insns, expected);
		}
		nrm_stream_close(stream);
		/* It waits for the workers, and a chunk is a base only once it is written. */
		if (task == 1)
			assert_ok(nrm_writer_snapshot(writer, copy.fd));
	}
	assert_ok(nrm_writer_finish(writer));
	model_free(&copy);
	return model;
}

START_TEST(repeated_runs_are_small_and_survive_damage_to_their_base)
{
	struct model model = write_repeats();
	g_autoptr(GArray) chunks = list_chunks(&model);
	const struct nrm_chunk *first = &g_array_index(chunks, struct nrm_chunk, 0), *copy;
	struct nrm_reader *reader;

	assert_ok(nrm_reader_open(model.path, &reader));
	model_expect(reader, (void *)model.insns->data, model.insns->len);
	nrm_reader_close(reader);
	while (!first->instructions)
		first++;
	for (copy = first; copy->kind != NRM_CHUNK_BASE;)
		copy++;
	ck_assert_int_lt(lseek(model.fd, 0, SEEK_END), 3 * first->payload_bytes);
	flip(&model, payload_start(copy) + 20);
	ck_assert_int_eq(read_damaged(&model, 0), model.insns->len);
	flip(&model, payload_start(copy) + 20);
	flip(&model, payload_start(first) + 20);
	ck_assert_int_eq(read_damaged(&model, 0), model.insns->len - REPEATED_RECORDS);
	model_free(&model);
}
END_TEST

static const struct {
	const char *start;
	size_t size;
	const char *message;
} foreign[] = {
	{ "", 0, "is empty" },
	{ "NRM2\1\0\0\0\n\0\0\0\0\2\0\0", 16, "IBM's ITrace" },
	{ "hello, world\n", 13, "is not a pitrace trace" },
	{ NRM_MAGIC "\3\0\0\0\xfc\xff\xff\xff", 16, "format version 3" },
	{ "\x89NRM\n\x1a\n\1\0\0\0", 11, "binary mode" },
};

START_TEST(a_foreign_file_is_named)
{
	struct model model = model_empty();
	struct nrm_reader *reader;

	ck_assert_int_eq(write(model.fd, foreign[_i].start, foreign[_i].size), foreign[_i].size);
	assert_fails_with(nrm_reader_open(model.path, &reader), foreign[_i].message);
	model_free(&model);
}
END_TEST

START_TEST(a_section_past_the_limit_is_not_decompressed)
{
	struct nrm_bytes sections[NRM_SECTION_COUNT] = { 0 }, packed = { 0 };
	struct nrm_chunk chunk = { .kind = NRM_CHUNK_EVENTS };
	ZSTD_CCtx *packer = ZSTD_createCCtx();
	ZSTD_DCtx *unpacker = ZSTD_createDCtx();

	sections[0].size = NRM_MAX_CHUNK_BYTES + 1;
	sections[0].data = calloc(1, sections[0].size);
	ck_assert(nrm_chunk_pack(packer, NRM_PACK_FAST, &chunk, NULL, sections, &packed));
	nrm_sections_free(sections);
	ck_assert(!nrm_chunk_unpack(unpacker, &chunk, packed.data + NRM_CHUNK_HEADER_BYTES,
				    NRM_ALL_SECTIONS, NULL, sections));
	ck_assert_uint_eq(sections[0].capacity, 0);
	nrm_bytes_free(&packed);
	ZSTD_freeCCtx(packer);
	ZSTD_freeDCtx(unpacker);
}
END_TEST

START_TEST(a_full_disk_is_reported)
{
	struct nrm_writer *writer;
	int fd = open("/dev/full", O_WRONLY);

	assert_fails_with(nrm_writer_open(fd, &(struct nrm_info){ 0 }, NULL, &writer), "No space");
	close(fd);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_flipped_byte_costs_at_most_its_chunk);
	tcase_add_test(tests, a_cut_file_yields_every_whole_chunk);
	tcase_add_test(tests, a_scan_finds_the_chunks_after_a_bad_header);
	tcase_add_test(tests, repeated_runs_are_small_and_survive_damage_to_their_base);
	add_table_test(tests, a_foreign_file_is_named, foreign);
	tcase_add_test(tests, a_section_past_the_limit_is_not_decompressed);
	tcase_add_test(tests, a_full_disk_is_reported);
}
