// SPDX-License-Identifier: MIT
/* Cursors that share a trace, and blocks that ran away from their homes. */
#include "tests/unit/model_trace.h"

#define SHARDS 7

static const struct model_shape shape = { 5, 400, 50, 17, { 0 } };

struct reading {
	const struct nrm_trace *trace;
	struct nrm_selection selection;
	GArray *insns; /* struct model_insn */
	uint64_t first_position;
	unsigned int marks;
};

static void add_run(struct reading *reading, const struct nrm_event *event)
{
	const uint64_t *values = event->run.values;
	uint64_t left = event->run.instructions;

	if (!reading->insns->len)
		reading->first_position = event->position;
	for (uint64_t n = 0; n < event->run.block_count; n++) {
		const struct nrm_block *block =
			nrm_trace_block(reading->trace, event->run.blocks[n]);

		for (uint32_t i = event->run.first; i < block->insn_count && left; i++, left--) {
			struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
			struct model_insn insn = { event->task->tid, block->insns[i].address, 0 };

			if (nrm_insn_accesses(block, &block->insns[i], values, accesses))
				insn.data = accesses[0].address;
			g_array_append_val(reading->insns, insn);
		}
		values += block->value_count;
	}
}

static void *read_selection(void *argument)
{
	struct reading *reading = argument;
	const struct nrm_event *event;
	struct nrm_cursor *cursor = NULL;
	struct nrm_error *error = nrm_cursor_open(reading->trace, &reading->selection, &cursor);

	reading->insns = g_array_new(false, false, sizeof(struct model_insn));
	while (!error && !(error = nrm_cursor_next(cursor, &event)) && event) {
		reading->marks += event->kind == NRM_EVENT_MARK;
		if (event->kind == NRM_EVENT_RUN)
			add_run(reading, event);
	}
	nrm_cursor_close(cursor);
	return error;
}

/* Frees what was read, and returns how many instructions it was. */
static size_t expect(struct reading *reading, const struct model_insn *insns)
{
	size_t count = reading->insns->len;

	for (size_t i = 0; i < count; i++) {
		struct model_insn got = g_array_index(reading->insns, struct model_insn, i);

		if (got.tid != insns[i].tid || got.address != insns[i].address ||
		    got.data != insns[i].data)
			ck_abort_msg("instruction %zu of %zu differs", i, count);
	}
	g_array_unref(reading->insns);
	return count;
}

static const struct model_shape sharded[] = { { 5, 400, 50, 17, { 0 } }, { 1, 1, 1, 0, { 0 } } };

START_TEST(shards_read_at_once_make_up_the_trace)
{
	struct model model = model_write(&sharded[_i]);
	struct reading readings[SHARDS] = { 0 };
	GThread *threads[SHARDS];
	struct nrm_trace *trace;
	size_t position = 0, marks = 0;

	assert_ok(nrm_trace_open(model.path, &trace));
	for (uint32_t i = 0; i < SHARDS; i++) {
		readings[i].trace = trace;
		readings[i].selection = (struct nrm_selection){
			.count = NRM_ALL, .shard = i, .shards = SHARDS, .no_threads = i % 2
		};
		threads[i] = g_thread_new("shard", read_selection, &readings[i]);
	}
	for (uint32_t i = 0; i < SHARDS; i++) {
		assert_ok(g_thread_join(threads[i]));
		ck_assert(!readings[i].insns->len || readings[i].first_position == position);
		ck_assert_uint_le(readings[i].insns->len, model.insns->len / SHARDS + 1);
		position += expect(&readings[i], (struct model_insn *)model.insns->data + position);
		marks += readings[i].marks;
	}
	ck_assert_uint_eq(position, model.insns->len);
	ck_assert_uint_eq(marks, sharded[_i].bursts);
	nrm_trace_close(trace);
	model_free(&model);
}
END_TEST

START_TEST(tasks_are_selected_from_their_end)
{
	static const uint32_t tasks[] = { 4, 2, 4, 99 };
	struct model model = model_write(&shape);
	struct model_insn *insns = (void *)model.insns->data;
	struct reading reading = { .selection = { .tasks = tasks,
						  .task_count = 4,
						  .skip = 3,
						  .count = 5000,
						  .from_end = true } };
	struct nrm_trace *trace;
	size_t count = 0;

	for (size_t i = 0; i < model.insns->len; i++)
		if (insns[i].tid == MODEL_FIRST_TID + 1 || insns[i].tid == MODEL_FIRST_TID + 3)
			insns[count++] = insns[i];
	assert_ok(nrm_trace_open(model.path, &trace));
	reading.trace = trace;
	assert_ok(read_selection(&reading));
	ck_assert_uint_eq(expect(&reading, insns + count - 5003), 5000);
	reading.selection.count = NRM_ALL;
	assert_ok(read_selection(&reading));
	ck_assert_uint_eq(expect(&reading, insns), count - 3);
	reading = (struct reading){ .trace = trace,
				    .selection = { .count = NRM_ALL, .no_runs = true } };
	assert_ok(read_selection(&reading));
	ck_assert(!expect(&reading, insns) && reading.marks == shape.bursts);
	nrm_trace_close(trace);
	model_free(&model);
}
END_TEST

static uint32_t define_mapping(struct nrm_writer *writer, uint32_t module, uint64_t start)
{
	return nrm_define_mapping(
		writer, &(struct nrm_mapping){ 0, module, start, start + 0x100, 0, start });
}

/* Task 1 runs a block at its home, 0x1000, and task 2 at 0x7000. */
static struct model write_placed(void)
{
	const struct nrm_operand fixed = { 0x20,	 4, 0, 0, NRM_NO_VALUE, NRM_NO_VALUE,
					   NRM_NO_VALUE, 0, 0, 0 };
	struct nrm_operand operands[] = { fixed, fixed, fixed };
	struct nrm_insn insns[] = { { .operand_count = 2, .length = 1 },
				    { .first_operand = 2, .operand_count = 1, .length = 1 } };
	struct nrm_block block = { .insn_count = 2, .insns = insns, .operands = operands };
	struct model file = model_empty();
	struct nrm_writer *writer;

	operands[1].flags = operands[2].flags = NRM_OPERAND_RELATIVE;
	operands[2].form = NRM_OPERAND_PREFETCH;
	assert_ok(nrm_writer_open(file.fd, &(struct nrm_info){ 0 }, NULL, &writer));
	uint32_t module = nrm_define_module(writer, &(struct nrm_module){ .path = "/lib" });

	for (uint32_t task = 1; task <= 2; task++) {
		uint64_t start = task == 1 ? 0x1000 : 0x7000;
		struct nrm_space *space = nrm_space_new(writer, NULL);
		bool is_new;

		block.mapping = define_mapping(writer, module, start);
		insns[0].address = start + 0x10;
		insns[1].address = start + 0x11;
		operands[1].displacement = operands[2].displacement =
			(int64_t)start - 0x1000 + 0x20;
		uint32_t token = nrm_define_block_in(writer, space, &block, &is_new);

		nrm_stream_records(nrm_stream_open_in(writer, task, task, space), task, &token,
				   sizeof(token), NRM_ALL);
		nrm_space_unref(space);
	}
	assert_ok(nrm_writer_finish(writer));
	return file;
}

START_TEST(the_reader_gives_real_addresses)
{
	struct model file = write_placed();
	const struct nrm_executed *executed;
	struct nrm_reader *reader;

	assert_ok(nrm_reader_open(file.path, &reader));
	ck_assert_uint_eq(nrm_reader_info(reader)->blocks, 1);
	for (uint64_t shift = 0; shift <= 0x6000; shift += 0x6000) {
		assert_ok(nrm_reader_next_insn(reader, &executed));
		ck_assert_uint_eq(
			nrm_trace_placement(nrm_reader_trace(reader), executed->task, 1).shift,
			shift);
		ck_assert_uint_eq(executed->block->mapping, shift ? 2 : 1);
		ck_assert_uint_eq(executed->insn->address, 0x1010 + shift);
		ck_assert_uint_eq(executed->accesses[0].address, 0x20);
		ck_assert_uint_eq(executed->accesses[1].address, 0x20 + shift);
		assert_ok(nrm_reader_next_insn(reader, &executed));
	}
	assert_ok(nrm_reader_select(reader, 2, 1, 1));
	assert_ok(nrm_reader_next_insn(reader, &executed));
	ck_assert(executed->insn->address == 0x7011 && !executed->access_count);
	ck_assert_uint_eq(nrm_insn_hint(executed->block, executed->insn, NULL, 0).address, 0x6020);
	nrm_reader_close(reader);
	model_free(&file);
}
END_TEST

START_TEST(a_home_has_one_place_in_a_space_and_in_its_forks)
{
	struct model file = model_empty();
	struct nrm_writer *writer;
	uint64_t shift;

	assert_ok(nrm_writer_open(file.fd, &(struct nrm_info){ 0 }, NULL, &writer));
	uint32_t module = nrm_define_module(writer, &(struct nrm_module){ .path = "/lib" });
	uint32_t low = define_mapping(writer, module, 0x1000);
	uint32_t high = define_mapping(writer, module, 0x7000);
	struct nrm_space *parent = nrm_space_new(writer, NULL);

	ck_assert_uint_eq(nrm_space_home(writer, NULL, low, &shift), low);
	ck_assert(nrm_space_home(writer, parent, high, &shift) == low && shift == 0x6000);
	uint32_t second = nrm_space_home(writer, parent, low, &shift);
	struct nrm_space *child = nrm_space_new(writer, parent);
	struct nrm_trace *trace;

	ck_assert(second != low && second != high && !shift);
	nrm_stream_open_in(writer, 2, 2, child);
	nrm_space_unref(parent);
	nrm_space_unref(child);
	assert_ok(nrm_writer_finish(writer));
	assert_ok(nrm_trace_open(file.path, &trace));
	ck_assert_uint_eq(nrm_trace_placement(trace, nrm_trace_task(trace, 1), low).mapping, high);
	ck_assert_uint_eq(nrm_trace_placement(trace, nrm_trace_task(trace, 1), second).mapping,
			  low);
	nrm_trace_close(trace);
	model_free(&file);
}
END_TEST

START_TEST(the_reader_gives_the_registers_of_a_block_as_events)
{
	const struct nrm_effect effects[] = {
		{ .addend = 1, .target = 3, .size = 8 },
		{ .target = 18,
		  .flags = NRM_EFFECT_OPERATION,
		  .size = 8,
		  .operation = NRM_OPERATION_SUBTRACT,
		  .width = 1,
		  .other = NRM_NO_VALUE,
		  .other_addend = 0x41 },
	};
	const struct nrm_insn insns[] = { { .length = 1, .effect_count = 1 },
					  { .length = 1, .first_effect = 1, .effect_count = 1 } };
	const struct nrm_block block = {
		.insn_count = 2, .value_count = 1, .insns = insns, .effects = effects
	};
	g_autoptr(GString) told = g_string_new("");
	struct model file = model_empty();
	const struct nrm_event *event;
	struct nrm_writer *writer;
	struct nrm_reader *reader;

	assert_ok(nrm_writer_open(file.fd, &(struct nrm_info){ .capabilities = NRM_CAP_REGISTERS },
				  NULL, &writer));
	struct __attribute__((packed)) {
		uint32_t token;
		uint64_t value;
	} record = { nrm_define_block(writer, &block), 0x141 };

	nrm_stream_records(nrm_stream_open(writer, 1, 1), 1, &record, sizeof(record), NRM_ALL);
	assert_ok(nrm_writer_finish(writer));
	assert_ok(nrm_reader_open(file.path, &reader));
	while (!nrm_reader_next(reader, &event) && event)
		if (event->kind == NRM_EVENT_RUN)
			g_string_append_printf(told, "run of %d; ", (int)event->run.instructions);
		else
			g_string_append_printf(told, "%s=%x; ", event->text,
					       (int)event->reg.value[0]);
	ck_assert_str_eq(told->str, "run of 1; rbx=142; run of 1; rflags=246; ");
	nrm_reader_close(reader);
	model_free(&file);
}
END_TEST

/* The first block of the task's next run, or 0; adds the marks on the way to *marks. */
static uint32_t peek_at_next_run(struct nrm_cursor *cursor, unsigned int *marks)
{
	const struct nrm_event *event = nrm_cursor_peek(cursor, false);

	for (; event && event->kind != NRM_EVENT_RUN; event = nrm_cursor_peek(cursor, true))
		*marks += event->kind == NRM_EVENT_MARK;
	return event ? *event->run.blocks : 0;
}

START_TEST(a_peek_sees_what_the_task_does_next)
{
	struct model model = model_write(&shape);
	uint32_t foreseen[6] = { 0 };
	const struct nrm_event *event;
	struct nrm_cursor *cursor;
	struct nrm_trace *trace;
	unsigned int marks = 0, met = 0;

	assert_ok(nrm_trace_open(model.path, &trace));
	assert_ok(nrm_cursor_open(trace, NULL, &cursor));
	while (!nrm_cursor_next(cursor, &event) && event) {
		if (event->kind != NRM_EVENT_RUN)
			continue;
		met += foreseen[event->task->id] == *event->run.blocks;
		foreseen[event->task->id] = peek_at_next_run(cursor, &marks);
	}
	ck_assert_uint_eq(met, shape.bursts - shape.threads);
	ck_assert_uint_eq(marks, shape.bursts);
	nrm_cursor_close(cursor);
	nrm_trace_close(trace);
	model_free(&model);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_home_has_one_place_in_a_space_and_in_its_forks);
	tcase_add_test(tests, the_reader_gives_the_registers_of_a_block_as_events);
	tcase_add_test(tests, a_peek_sees_what_the_task_does_next);
	add_table_test(tests, shards_read_at_once_make_up_the_trace, sharded);
	tcase_add_test(tests, tasks_are_selected_from_their_end);
	tcase_add_test(tests, the_reader_gives_real_addresses);
}
