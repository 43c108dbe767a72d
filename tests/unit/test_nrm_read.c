// SPDX-License-Identifier: MIT
/* What is written is what is read, from any place. */
#include <stdio.h>

#include "libnrm/codec.h"
#include "tests/unit/model_trace.h"

static const struct model_shape shapes[] = {
	{ .threads = 1, .bursts = 1, .records_per_burst = 1 },
	{ .threads = 1, .bursts = 3, .records_per_burst = 200000 }, /* Chunks fill within a run. */
	{ .threads = 5, .bursts = 400, .records_per_burst = 50, .bursts_per_flush = 17 },
	{ .threads = 40, .bursts = 200, .records_per_burst = 4000 }, /* They share the budget. */
};

static struct nrm_reader *open_model(const struct model *model)
{
	struct nrm_reader *reader;

	assert_ok(nrm_reader_open(model->path, &reader));
	return reader;
}

START_TEST(any_selection_reads_back)
{
	struct model model = model_write(&shapes[_i]);
	struct nrm_reader *reader = open_model(&model);
	const struct model_insn *insns = (void *)model.insns->data;
	g_autoptr(GRand) random = g_rand_new_with_seed(_i);
	size_t total = model.insns->len;

	ck_assert_uint_eq(nrm_reader_info(reader)->instructions, total);
	model_expect(reader, insns, total);
	for (unsigned int i = 0; i < (total < 1000000 ? 300 : 6); i++) {
		size_t skip = g_rand_int_range(random, 0, total + 1);
		size_t count = g_rand_int_range(random, 0, i % 2 ? 9 : 3000);

		assert_ok(nrm_reader_select(reader, 0, skip, count));
		model_expect(reader, insns + skip, MIN(count, total - skip));
	}
	assert_ok(nrm_reader_select(reader, 0, total + 5, NRM_ALL));
	model_expect(reader, NULL, 0);
	ck_assert_ptr_null(nrm_reader_damage(reader));
	nrm_reader_close(reader);
	model_free(&model);
}
END_TEST

START_TEST(a_thread_is_counted_on_its_own)
{
	struct model model = model_write(&shapes[2]);
	struct nrm_reader *reader = open_model(&model);
	struct model_insn *insns = (void *)model.insns->data;
	size_t count = 0;

	for (size_t i = 0; i < model.insns->len; i++)
		if (insns[i].tid == MODEL_FIRST_TID + 2)
			insns[count++] = insns[i];
	ck_assert_uint_eq(nrm_reader_task(reader, 3)->instructions, count);
	assert_ok(nrm_reader_select(reader, MODEL_FIRST_TID + 2, 1234, NRM_ALL));
	model_expect(reader, insns + 1234, count - 1234);
	nrm_reader_close(reader);
	model_free(&model);
}
END_TEST

START_TEST(adjacent_selections_share_no_event)
{
	struct model model = model_write(&(struct model_shape){ 3, 60, 2, 7, { 0 } });
	struct nrm_reader *reader = open_model(&model);
	const struct nrm_event *event;
	unsigned int marks = 0;

	for (size_t skip = 0; skip < model.insns->len; skip++) {
		assert_ok(nrm_reader_select(reader, 0, skip, 1));
		do {
			assert_ok(nrm_reader_next(reader, &event));
			marks += event && event->kind == NRM_EVENT_MARK;
		} while (event);
	}
	ck_assert_uint_eq(marks, 60);
	nrm_reader_close(reader);
	model_free(&model);
}
END_TEST

static const struct {
	struct model_shape shape;
	uint64_t most; /* For each thread. */
} flights[] = {
	{ { 5, 400, 50, 0, { .last_instructions = 7000 } }, 7000 + 40 },
	{ { 5, 400, 50, 17, { .last_instructions = 700 } }, 3 * 700 },
	{ { 1, 5, 200000, 0, { .last_instructions = 4200000 } }, 4200000 * 5 / 4 },
	{ { 5, 400, 50, 17, { .last_bytes = 200000 } }, 30000 },
};

START_TEST(the_flight_recorder_keeps_the_newest_of_each_thread)
{
	struct model model = model_write(&flights[_i].shape);
	struct nrm_reader *reader = open_model(&model);
	uint64_t lost = 0;
	const struct nrm_event *event;

	while (!nrm_reader_next(reader, &event) && event)
		if (event->kind == NRM_EVENT_GAP && event->gap.reason == NRM_GAP_OVERWRITTEN)
			lost += event->gap.count;
	ck_assert(lost && nrm_reader_info(reader)->instructions + lost == model.insns->len);
	for (uint32_t id = 1; id <= flights[_i].shape.threads; id++) {
		const struct nrm_task *task = nrm_reader_task(reader, id);
		g_autoptr(GArray) own = g_array_new(false, false, sizeof(struct model_insn));

		for (size_t i = 0; i < model.insns->len; i++)
			if (g_array_index(model.insns, struct model_insn, i).tid == task->tid)
				g_array_append_val(
					own, g_array_index(model.insns, struct model_insn, i));
		ck_assert_uint_ge(task->instructions,
				  flights[_i].shape.retention.last_instructions);
		ck_assert_uint_le(task->instructions, flights[_i].most);
		assert_ok(nrm_reader_select(reader, task->tid, 0, NRM_ALL));
		model_expect(reader,
			     &g_array_index(own, struct model_insn, own->len - task->instructions),
			     task->instructions);
	}
	nrm_reader_close(reader);
	model_free(&model);
}
END_TEST

START_TEST(definitions_events_and_steps_survive_a_snapshot)
{
	struct model file = model_empty(), copy = model_empty();
	const struct nrm_access copied[] = { { 0x5000, 10000, false }, { 0x9000, 8, true } };
	const struct nrm_executed *executed;
	const struct nrm_event *event;
	struct nrm_writer *writer;

	assert_ok(nrm_writer_open(file.fd, &(struct nrm_info){ .command = "a\tb" }, NULL, &writer));
	uint32_t module = nrm_define_module(writer, &(struct nrm_module){ .path = "/é x" });
	uint32_t mapping = nrm_define_mapping(
		writer, &(struct nrm_mapping){ .module = module, .bias = 0x1000 });
	struct nrm_step step = { 0x1020, (const uint8_t *)"\xf3\xa4", 2, mapping, 3, 0, 2, copied,
				 { 0 } };
	struct nrm_stream *stream = nrm_stream_open(writer, 5, 6);

	nrm_define_symbol(writer, &(struct nrm_symbol){ 0, module, 0x14, 4, "replaced" });
	nrm_define_symbol(writer, &(struct nrm_symbol){ 0, module, 0x14, 4, "inner" });
	nrm_define_symbol(writer, &(struct nrm_symbol){ 0, module, 0x10, 0x20, "outer" });
	nrm_define_property(writer, "key", "old");
	nrm_define_property(writer, "key", "new");
	nrm_stream_name(stream, "process", "thread");
	nrm_stream_event(stream,
			 &(struct nrm_event){ .kind = 999, .text = "later", .numbers = { 1 } });
	ck_assert(nrm_stream_step(stream, 0, &step));
	ck_assert(!nrm_stream_step(stream, 0, &step));
	assert_ok(nrm_writer_snapshot(writer, copy.fd));
	nrm_stream_step(stream, 0, &step);
	assert_ok(nrm_writer_finish(writer));

	struct nrm_reader *reader = open_model(&copy);

	ck_assert_uint_eq(nrm_reader_info(reader)->instructions, 2);
	ck_assert_str_eq(nrm_reader_info(reader)->command, "a\tb");
	ck_assert_str_eq(nrm_reader_property(reader, "key"), "new");
	ck_assert_str_eq(nrm_reader_symbol_at(reader, mapping, 0x1017)->name, "inner");
	ck_assert_str_eq(nrm_reader_symbol_at(reader, mapping, 0x1018)->name, "outer");
	ck_assert_ptr_null(nrm_reader_symbol_at(reader, mapping, 0x1030));
	assert_ok(nrm_reader_next(reader, &event));
	ck_assert(event->kind == 999 && event->numbers[0] == 1 && !strcmp(event->text, "later"));
	ck_assert_str_eq(event->task->thread_name, "thread");
	assert_ok(nrm_reader_next_insn(reader, &executed));
	ck_assert(executed->block->generation == 3 && executed->access_count == 2);
	ck_assert(executed->accesses[0].address == 0x5000 && executed->accesses[0].size == 10000);
	ck_assert(executed->accesses[1].address == 0x9000 && executed->accesses[1].write);
	ck_assert_ptr_null(nrm_reader_damage(reader));
	nrm_reader_close(reader);
	model_free(&file);
	model_free(&copy);
}
END_TEST

START_TEST(records_stop_at_what_is_no_block)
{
	struct model file = model_empty();
	const struct nrm_insn insn = { .length = 1 };
	struct nrm_writer *writer;

	assert_ok(nrm_writer_open(file.fd, &(struct nrm_info){ 0 }, NULL, &writer));
	uint32_t token = nrm_define_block(
		writer, &(struct nrm_block){ .insn_count = 1, .insns = &insn, .value_count = 1 });
	struct nrm_stream *stream = nrm_stream_open(writer, 1, 1);
	const uint32_t bad[] = { 0, token + 1, token + 256, UINT32_MAX };

	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
		const uint32_t records[600] = { token, 0, 0, bad[i] };

		ck_assert_uint_eq(nrm_stream_records(stream, 0, records, sizeof(records), 9).bytes,
				  12);
		ck_assert_uint_eq(nrm_stream_records(stream, 0, records, 11, 9).bytes, 0);
		ck_assert_uint_eq(nrm_writer_count_records(writer, records, 2400, 9).bytes, 12);
	}
	assert_ok(nrm_writer_finish(writer));
	model_free(&file);
}
END_TEST

START_TEST(a_long_run_without_values_is_split)
{
	const size_t count = 3 * NRM_MAX_CHUNK_BLOCKS;
	const struct nrm_insn insn = { .length = 1 };
	g_autofree uint32_t *records = g_new(uint32_t, count);
	struct model file = model_empty();
	const struct nrm_event *event;
	struct nrm_writer *writer;

	assert_ok(nrm_writer_open(file.fd, &(struct nrm_info){ 0 }, NULL, &writer));
	struct nrm_stream *stream = nrm_stream_open(writer, 1, 1);

	records[0] =
		nrm_define_block(writer, &(struct nrm_block){ .insn_count = 1, .insns = &insn });
	for (size_t i = 1; i < count; i++)
		records[i] = records[0];
	/* The first record puts the later batches out of step with the limit. */
	nrm_stream_records(stream, 0, records, sizeof(records[0]), NRM_ALL);
	nrm_stream_records(stream, 0, records, count * sizeof(records[0]), NRM_ALL);
	assert_ok(nrm_writer_finish(writer));

	struct nrm_reader *reader = open_model(&file);

	do
		assert_ok(nrm_reader_next(reader, &event));
	while (event);
	ck_assert_ptr_null(nrm_reader_damage(reader));
	ck_assert_uint_eq(nrm_reader_info(reader)->instructions, count + 1);
	nrm_reader_close(reader);
	model_free(&file);
}
END_TEST

static void expect_restored(const struct nrm_encoding *batch, nrm_restore_fn *restore)
{
	const struct nrm_codebook book = { batch->summaries, 30, true, restore };
	static uint64_t values[NRM_BATCH_BYTES];
	static uint32_t blocks[NRM_BATCH_BYTES];
	const uint64_t *value = values;

	memset(batch->sections[NRM_SECTION_SIZES].data + batch->sections[NRM_SECTION_SIZES].size, 0,
	       8);
	ck_assert(nrm_decode_records(&book, batch->predictor, batch->sections, blocks, values));
	for (size_t at = 0, i = 0; at < batch->size; i++) {
		uint32_t token = batch->summaries[blocks[i]].token;

		ck_assert_mem_eq(batch->records + at, &token, sizeof(token));
		ck_assert(!memcmp(batch->records + at + 4, value, NRM_RECORD_BYTES(token) - 4));
		value += NRM_TOKEN_VALUES(token);
		at += NRM_RECORD_BYTES(token);
	}
}

static void encode_with(nrm_encode_fn *encode, nrm_restore_fn *restore,
			struct nrm_bytes sections[NRM_SECTION_COUNT])
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GByteArray) records = g_byte_array_new();
	struct nrm_block_summary summaries[30] = { 0 };
	struct nrm_predictor *predictor = nrm_predictor_new();

	for (uint32_t id = 1; id < G_N_ELEMENTS(summaries); id++)
		summaries[id] = nrm_summarise(summaries, id, 1, id - 1, id / 3);
	while (records->len < NRM_BATCH_BYTES - 300) {
		uint32_t token = summaries[g_rand_int_range(random, 1, 30)].token;

		g_byte_array_append(records, (void *)&token, sizeof(token));
		for (uint32_t i = 0; i < NRM_TOKEN_VALUES(token); i++) {
			uint64_t value = (uint64_t)g_rand_int_range(random, 0, 3)
					 << g_rand_int_range(random, 0, 64);

			g_byte_array_append(records, (void *)&value, sizeof(value));
		}
	}
	for (unsigned int i = 0; i < NRM_SECTION_COUNT; i++)
		nrm_bytes_reserve(&sections[i], NRM_BATCH_ROOM);
	const struct nrm_encoding batch = { summaries, predictor, records->data, records->len,
					    NRM_ALL,   true,	  sections };

	ck_assert_uint_eq(encode(&batch).bytes, records->len);
	memset(predictor, 0, sizeof(*predictor));
	expect_restored(&batch, restore);
	nrm_predictor_free(predictor);
}

START_TEST(all_codecs_agree)
{
	struct nrm_bytes portable[NRM_SECTION_COUNT] = { 0 }, vector[NRM_SECTION_COUNT] = { 0 };

	encode_with(nrm_encode_portable, nrm_restore_portable, portable);
	encode_with(nrm_vector_encoder(_i), nrm_vector_restorer(), vector);
	for (unsigned int i = NRM_SECTION_FLOW; i <= NRM_SECTION_DELTAS; i++) {
		ck_assert_uint_eq(portable[i].size, vector[i].size);
		ck_assert_mem_eq(portable[i].data, vector[i].data, portable[i].size);
	}
	nrm_sections_free(portable);
	nrm_sections_free(vector);
}
END_TEST

#define NONE NRM_NO_VALUE

static const struct {
	const char *name;
	struct nrm_operand operand; /* displacement, size, form, flags, segment, base, index, ... */
	uint64_t values[4];
	uint64_t accesses[3][2];
} forms[] = {
	{ "all terms", { -8, 4, 0, 0, 0, 1, 2, 3, NONE, 0 }, { 1000, 100, 2 }, { { 1108, 4 } } },
	{ "32-bit address",
	  { 2, 1, 0, NRM_OPERAND_ADDRESS32, 0, 1, NONE, 0, NONE, 0 },
	  { 1ULL << 40, 0xffffffff },
	  { { (1ULL << 40) + 1, 1 } } },
	{ "range up", { 0, 2, 1, 0, NONE, 0, NONE, 0, 1, 0 }, { 100, 106 }, { { 100, 6 } } },
	{ "range down", { 0, 2, 1, 0, NONE, 0, NONE, 0, 1, 0 }, { 100, 94 }, { { 96, 6 } } },
	{ "empty range", { 0, 2, 1, 0, NONE, 0, NONE, 0, 1, 0 }, { 100, 100 }, { { 0 } } },
	{ "masked",
	  { 0, 4, 2, 0, NONE, 0, NONE, 0, 1, 8 },
	  { 100, 0xf8e },
	  { { 104, 12 }, { 128, 4 } } },
	{ "gather with a sign mask",
	  { 0, 4, 3, NRM_OPERAND_INDEX32 | NRM_OPERAND_SIGN_MASK, NONE, 0, 1, 2, 2, 2 },
	  { 100, 0xfffffffe00000005, 0x800000007fffffff },
	  { { 92, 4 } } },
};

START_TEST(operands_give_accesses)
{
	const struct nrm_insn insn = { .operand_count = 1 };
	const struct nrm_block block = { .operands = &forms[_i].operand };
	struct nrm_access got[NRM_MAX_INSN_ACCESSES];
	unsigned int count = nrm_insn_accesses(&block, &insn, forms[_i].values, got);

	ck_assert_msg(count < 3 && !forms[_i].accesses[count][1], "%s", forms[_i].name);
	for (unsigned int i = 0; i < count; i++)
		ck_assert_msg(got[i].address == forms[_i].accesses[i][0] &&
				      got[i].size == forms[_i].accesses[i][1],
			      "%s", forms[_i].name);
}
END_TEST

void add_tests(TCase *tests)
{
	add_table_test(tests, any_selection_reads_back, shapes);
	add_table_test(tests, operands_give_accesses, forms);
	tcase_add_test(tests, a_thread_is_counted_on_its_own);
	tcase_add_test(tests, adjacent_selections_share_no_event);
	add_table_test(tests, the_flight_recorder_keeps_the_newest_of_each_thread, flights);
	tcase_add_test(tests, definitions_events_and_steps_survive_a_snapshot);
	tcase_add_test(tests, records_stop_at_what_is_no_block);
	tcase_add_test(tests, a_long_run_without_values_is_split);
	for (int rank = 0; nrm_vector_encoder(rank); rank++)
		tcase_add_loop_test(tests, all_codecs_agree, rank, rank + 1);
	if (!nrm_vector_encoder(0))
		puts("SKIPPED: this processor has no vector encoder");
}
