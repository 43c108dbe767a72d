// SPDX-License-Identifier: GPL-3.0-or-later
/* -gem5: the packet trace (src/proto/packet.proto) that gem5's traffic generator plays. */
#include "post/export/export.h"
#include "post/export/memory.h"
#include "post/io/protobuf.h"

/* gem5's caches take no request that spans two lines. */
#define LINE_BYTES 64
#define TICKS_A_SECOND 1000000000000
#define TICKS_AN_INSTRUCTION 500

enum header_field {
	HEADER_SOURCE = 1,
	HEADER_TICK_FREQUENCY = 3
};

enum packet_field {
	PACKET_TICK = 1,
	PACKET_COMMAND = 2,
	PACKET_ADDRESS = 3,
	PACKET_SIZE = 4,
	PACKET_PC = 7
};

enum command {
	READ_REQUEST = 1,
	WRITE_REQUEST = 4
};

struct gem5 {
	struct memory memory;
	struct nrm_bytes message, length;
	uint64_t tick;
};

static void put_message(struct gem5 *gem5, struct output *out)
{
	nrm_bytes_number(&gem5->length, gem5->message.size);
	if ((gem5->message.failed || gem5->length.failed) && !out->error)
		out->error = nrm_error_no_memory();
	output_write(out, gem5->length.data, gem5->length.size);
	output_write(out, gem5->message.data, gem5->message.size);
	gem5->message.size = gem5->length.size = 0;
}

static void write_header(void *context, struct output *out, const struct executed_block *before)
{
	struct gem5 *gem5 = context;

	gem5->tick = 0;
	gem5->memory.pages = before->pages;
	output_text(out, "gem5");
	proto_bytes(&gem5->message, HEADER_SOURCE, "pitrace", strlen("pitrace"));
	proto_number(&gem5->message, HEADER_TICK_FREQUENCY, TICKS_A_SECOND);
	put_message(gem5, out);
}

static void put_access(struct gem5 *gem5, struct output *out, const struct nrm_task *task,
		       struct nrm_access access, uint64_t pc)
{
	for (uint64_t size; access.size && !out->error;
	     access.address += size, access.size -= size) {
		size = bytes_in_line(access.address, access.size, LINE_BYTES);
		proto_number(&gem5->message, PACKET_TICK, gem5->tick);
		proto_number(&gem5->message, PACKET_COMMAND,
			     access.write ? WRITE_REQUEST : READ_REQUEST);
		proto_number(&gem5->message, PACKET_ADDRESS,
			     memory_address(&gem5->memory, task, access.address));
		proto_number(&gem5->message, PACKET_SIZE, size);
		proto_number(&gem5->message, PACKET_PC, pc);
		put_message(gem5, out);
	}
}

static void write_block(void *context, struct output *out, const struct executed_block *executed)
{
	const struct nrm_block *raw = executed->ran.code->raw;
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct gem5 *gem5 = context;

	for (uint32_t i = 0; i < raw->insn_count; i++, gem5->tick += TICKS_AN_INSTRUCTION) {
		unsigned int count = nrm_executed_accesses(&executed->ran, i, accesses);

		for (unsigned int j = 0; j < count; j++)
			put_access(gem5, out, executed->task, accesses[j],
				   raw->insns[i].address + executed->ran.shift);
	}
}

static struct nrm_error *run_gem5(struct report_job *job)
{
	struct gem5 gem5 = { 0 };
	struct nrm_error *error = export_run(job, &(struct exporter){ .begin = write_header,
								      .block = write_block,
								      .context = &gem5,
								      .wants_pages = true });

	if (!error)
		memory_tell_size(&gem5.memory);
	memory_clear(&gem5.memory);
	nrm_bytes_free(&gem5.message);
	nrm_bytes_free(&gem5.length);
	return error;
}

static const struct report gem5_report = {
	.name = "gem5",
	.help = "reads and writes as a packet trace, for gem5's traffic generator",
	.default_output = "output.gem5.gz",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.flags = REPORT_OPENS_OUTPUT,
	.shared_options = simpoint_options,
	.run = run_gem5,
};
REPORT_REGISTER(gem5_report);
