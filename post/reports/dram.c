// SPDX-License-Identifier: GPL-3.0-or-later
/* -dram: what all threads together ask of the memory behind a last-level cache. */
#include "post/analyses/shapes.h"
#include "post/export/export.h"
#include "post/export/memory.h"
#include "post/io/text.h"

#define LINE_ROOM (12 + 2 * TEXT_NUMBER_ROOM)
/* About right for a 3 GHz core that runs one instruction a cycle, and DDR4-3200. */
#define INSTRUCTIONS_A_CYCLE 2

static const char *typed_shape;
static bool for_ramulator;

static const struct option_spec dram_options[] = {
	{ "ramulator", NULL, "write for Ramulator 2, not for DRAMsim3", OPTION_FLAG, &for_ramulator,
	  NULL },
	{ "LL", "SIZE,WAYS,LINE", "the last-level cache (the recording machine's)", OPTION_TEXT,
	  &typed_shape, NULL },
	{ 0 },
};

struct dram {
	struct output *out;
	struct memory memory;
	struct lru cache;
	GArray *dirty; /* A bool for each line of the memory. */
	uint64_t position;
	uint64_t gaps, without_addresses;
};

static void put_request(struct dram *dram, uint64_t line, bool write)
{
	char *at = output_reserve(dram->out, LINE_ROOM);

	at = stpcpy(at, !for_ramulator ? "0x" : write ? "ST 0x" : "LD 0x");
	at = put_hex(at, line << dram->cache.line_bits);
	if (!for_ramulator)
		at = put_decimal(stpcpy(at, write ? " WRITE " : " READ "),
				 dram->position / INSTRUCTIONS_A_CYCLE);
	*at++ = '\n';
	dram->out->at = at;
}

/* The cache reads a line before it is written to, and writes it back when it evicts it. */
static void touch_line(struct dram *dram, uint64_t line, bool write)
{
	uint64_t oldest = ~lru_set(&dram->cache, line)[dram->cache.ways - 1];
	enum lru_outcome outcome = lru_touch(&dram->cache, line);

	if (outcome == LRU_MISS && *TABLE_AT(dram->dirty, bool, oldest)) {
		*TABLE_AT(dram->dirty, bool, oldest) = false;
		put_request(dram, oldest, true);
	}
	if (outcome != LRU_HIT)
		put_request(dram, line, false);
	if (write)
		*TABLE_AT(dram->dirty, bool, line) = true;
}

static void touch(struct dram *dram, const struct nrm_task *task, struct nrm_access access)
{
	for (uint64_t size; access.size && !dram->out->error;
	     access.address += size, access.size -= size) {
		size = bytes_in_line(access.address, access.size, 1ULL << dram->cache.line_bits);
		touch_line(dram,
			   memory_address(&dram->memory, task, access.address) >>
				   dram->cache.line_bits,
			   access.write);
	}
}

static void take_batch(void *context, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct dram *dram = context;

	if (dram->memory.pages && !dram->out->error)
		dram->out->error = nrm_pages_apply(dram->memory.pages, event);
	dram->gaps += nrm_event_breaks_flow(event) && dram->position;
	dram->without_addresses +=
		event->kind == NRM_EVENT_GAP && event->gap.reason == NRM_GAP_DATA_ADDRESS;
	for (const struct nrm_executed_block *block = batch->blocks;
	     block < batch->blocks + batch->block_count; block++) {
		for (uint32_t i = 0; i < block->code->insn_count; i++, dram->position++) {
			const struct nrm_insn *insn = &block->code->raw->insns[i];
			unsigned int count = nrm_executed_accesses(block, i, accesses);

			touch(dram, event->task,
			      (struct nrm_access){ insn->address + block->shift, insn->length,
						   false });
			for (unsigned int j = 0; j < count; j++)
				touch(dram, event->task, accesses[j]);
		}
	}
}

static struct nrm_error *run_dram(struct report_job *job)
{
	g_autoptr(GArray) dirty = TABLE_NEW(bool);
	struct dram dram = { .out = job->out, .dirty = dirty };
	const char *typed[SHAPE_COUNT] = { [SHAPE_LL] = typed_shape };
	const struct nrm_selection selection = replay_selection(job->replay);
	struct nrm_error *error = NULL;
	struct shapes shapes;

	NRM_TRY(shapes_choose(job->replay, typed, &shapes));
	lru_init(&dram.cache, &shapes.of[SHAPE_LL]);
	if (job->replay->info->capabilities & NRM_CAP_PHYSICAL)
		dram.memory.pages = nrm_pages_new();
	if (dram.memory.pages)
		error = nrm_pages_seek(dram.memory.pages, job->replay->trace, &selection);
	if (!error)
		error = replay_each_while(job->replay, &job->out->error, take_batch, &dram);
	if (!error)
		memory_tell_size(&dram.memory);
	export_notice_loss(dram.gaps, "gaps in the trace, which the output runs across");
	export_notice_loss(dram.without_addresses,
			   "instructions recorded without their data addresses");
	nrm_pages_free(dram.memory.pages);
	memory_clear(&dram.memory);
	lru_clear(&dram.cache);
	return error;
}

static const struct report dram_report = {
	.name = "dram",
	.help = "the requests that reach the memory, for DRAMsim3 and Ramulator 2",
	.default_output = "output.dram",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.options = dram_options,
	.run = run_dram,
};
REPORT_REGISTER(dram_report);
