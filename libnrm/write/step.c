// SPDX-License-Identifier: MIT
/* Makes a block and a record of a single instruction. */
#include "libnrm/write/stream.h"

/* Larger accesses, such as those of `rep`, carry their size as a value. */
#define LARGEST_FIXED_ACCESS 64

/* Appends the access's values at *value_count, and returns the operand that describes it. */
static struct nrm_operand describe_access(const struct nrm_access *access, uint64_t *values,
					  uint32_t *value_count)
{
	struct nrm_operand operand = {
		.size = access->size,
		.flags = access->write ? NRM_OPERAND_WRITE : 0,
		.segment = NRM_NO_VALUE,
		.base = *value_count,
		.index = NRM_NO_VALUE,
		.extra = NRM_NO_VALUE,
	};

	values[(*value_count)++] = access->address;
	if (access->size > LARGEST_FIXED_ACCESS) {
		operand.form = NRM_OPERAND_RANGE;
		operand.size = 1;
		operand.extra = *value_count;
		values[(*value_count)++] = access->address + access->size;
	}
	return operand;
}

static bool take_step(struct nrm_stream *stream, uint64_t time, const struct nrm_step *step,
		      bool passes)
{
	struct nrm_operand operands[NRM_MAX_INSN_ACCESSES];
	uint64_t record[1 + 2 * NRM_MAX_INSN_ACCESSES]; /* The token is the first word's end. */
	struct nrm_insn insn = { .address = step->address };
	struct nrm_block block = {
		.mapping = step->mapping,
		.generation = step->generation,
		.flags = step->flags,
		.insn_count = 1,
		.insns = &insn,
		.operands = operands,
	};
	bool is_new;

	if (!stream)
		return false;
	insn.length = step->length < NRM_MAX_INSN_BYTES ? step->length : NRM_MAX_INSN_BYTES;
	memcpy(insn.bytes, step->bytes, insn.length);
	for (uint32_t i = 0; i < step->access_count && i < NRM_MAX_INSN_ACCESSES; i++)
		if (step->accesses[i].size)
			operands[block.operand_count++] =
				describe_access(&step->accesses[i], record + 1, &block.value_count);
	if (step->hint.form && block.operand_count < NRM_MAX_INSN_ACCESSES) {
		const struct nrm_access hinted = { step->hint.address, 1, step->hint.write };

		operands[block.operand_count] =
			describe_access(&hinted, record + 1, &block.value_count);
		operands[block.operand_count++].form = step->hint.form;
	}
	insn.operand_count = block.operand_count;

	uint32_t token = nrm_define_block_in(stream->writer, stream->space, &block, &is_new);
	uint8_t *start = (uint8_t *)(record + 1) - sizeof(token);

	memcpy(start, &token, sizeof(token));
	if (passes)
		nrm_stream_pass_records(stream, start, NRM_RECORD_BYTES(token), NRM_ALL);
	else
		nrm_stream_records(stream, time, start, NRM_RECORD_BYTES(token), NRM_ALL);
	return is_new;
}

bool nrm_stream_step(struct nrm_stream *stream, uint64_t time, const struct nrm_step *step)
{
	return take_step(stream, time, step, false);
}

bool nrm_stream_pass_step(struct nrm_stream *stream, const struct nrm_step *step)
{
	return stream && stream->context.wanted && take_step(stream, 0, step, true);
}
