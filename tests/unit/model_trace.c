// SPDX-License-Identifier: MIT
#include "tests/unit/model_trace.h"

#include <sys/mman.h>
#include <unistd.h>

#define BLOCKS 300
#define LONGEST 20

/* Block N has 1 + N % LONGEST instructions, and every second one loads from value + 8. */
static uint32_t define_block(struct nrm_writer *writer, unsigned int number)
{
	struct nrm_insn insns[LONGEST];
	struct nrm_operand operands[LONGEST];
	struct nrm_block block = { .insns = insns, .operands = operands };

	for (unsigned int i = 0; i <= number % LONGEST; i++) {
		insns[block.insn_count++] = (struct nrm_insn){
			.address = 0x400000 + number * 0x100 + i,
			.first_operand = block.operand_count,
			.operand_count = i % 2,
			.length = 1,
			.bytes = { 0x90 },
		};
		if (i % 2)
			operands[block.operand_count++] = (struct nrm_operand){
				.displacement = 8,
				.size = 4,
				.segment = NRM_NO_VALUE,
				.base = block.value_count++,
				.index = NRM_NO_VALUE,
			};
	}
	return nrm_define_block(writer, &block);
}

static void add_record(GRand *random, const uint32_t *tokens, int32_t tid, GByteArray *records,
		       GArray *insns)
{
	unsigned int number = g_rand_int_range(random, 0, g_rand_boolean(random) ? 4 : BLOCKS);

	g_byte_array_append(records, (const void *)&tokens[number], sizeof(uint32_t));
	for (unsigned int i = 0; i <= number % LONGEST; i++) {
		struct model_insn insn = { tid, 0x400000 + number * 0x100 + i, 0 };

		if (i % 2) {
			uint64_t value = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);

			value >>= g_rand_int_range(random, 0, 64);
			g_byte_array_append(records, (const void *)&value, sizeof(value));
			insn.data = value + 8;
		}
		g_array_append_val(insns, insn);
	}
}

struct model model_empty(void)
{
	struct model model = { .fd = memfd_create("trace", 0) };

	model.path = g_strdup_printf("/proc/self/fd/%d", model.fd);
	model.insns = g_array_new(false, false, sizeof(struct model_insn));
	return model;
}

struct model model_write(const struct model_shape *shape)
{
	const struct nrm_info info = { .arch = NRM_ARCH_X86_64,
				       .engine = "model",
				       .start_time = 1 };
	g_autoptr(GRand) random = g_rand_new_with_seed(7);
	g_autofree struct nrm_stream **streams = g_new(struct nrm_stream *, shape->threads);
	struct model model = model_empty();
	struct nrm_writer *writer;
	uint32_t tokens[BLOCKS];

	assert_ok(nrm_writer_open(model.fd, &info, &shape->retention, &writer));
	for (unsigned int i = 0; i < BLOCKS; i++)
		tokens[i] = define_block(writer, i);
	for (unsigned int i = 0; i < shape->threads; i++)
		streams[i] = nrm_stream_open(writer, MODEL_FIRST_TID, MODEL_FIRST_TID + i);
	for (unsigned int burst = 1; burst <= shape->bursts; burst++) {
		g_autoptr(GByteArray) records = g_byte_array_new();
		unsigned int thread = g_rand_int_range(random, 0, shape->threads);
		const struct nrm_event mark = { .kind = NRM_EVENT_MARK,
						.time = burst,
						.text = "m" };

		for (unsigned int i = 0; i < shape->records_per_burst; i++)
			add_record(random, tokens, MODEL_FIRST_TID + thread, records, model.insns);
		ck_assert_uint_eq(nrm_stream_records(streams[thread], burst, records->data,
						     records->len, NRM_ALL)
					  .bytes,
				  records->len);
		nrm_stream_event(streams[thread], &mark);
		if (shape->bursts_per_flush && burst % shape->bursts_per_flush == 0)
			nrm_writer_flush(writer);
	}
	assert_ok(nrm_writer_finish(writer));
	return model;
}

void model_free(struct model *model)
{
	close(model->fd);
	g_free(model->path);
	g_array_unref(model->insns);
}

void model_expect(struct nrm_reader *reader, const struct model_insn *insns, size_t count)
{
	const struct nrm_executed *got;

	for (size_t i = 0; i < count; i++) {
		struct nrm_error *error = nrm_reader_next_insn(reader, &got);

		/* Check's assertions write to a pipe even when they hold. */
		if (error || !got || got->task->tid != insns[i].tid ||
		    got->insn->address != insns[i].address ||
		    (got->access_count ? got->accesses[0].address : 0) != insns[i].data)
			ck_abort_msg("instruction %zu of %zu differs", i, count);
	}
	assert_ok(nrm_reader_next_insn(reader, &got));
	ck_assert_ptr_null(got);
}
