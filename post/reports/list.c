// SPDX-License-Identifier: GPL-3.0-or-later
/* -list: a line an instruction. */
#include "post/code/disasm.h"
#include "post/report/event_text.h"
#include "post/report/line_cache.h"
#include "post/report/report.h"
#include "post/io/text.h"

#define LEAD_ROOM 32
#define ACCESS_ROOM (4 + 2 * TEXT_NUMBER_ROOM)

static bool with_registers;

struct listing {
	struct replay *replay;
	struct output *out;
	struct line_cache lines;
	/* With -regs, the thread whose last line still waits for its registers. */
	const struct nrm_task *open_line;
	bool has_register;
};

static void format_site(void *replay, const struct nrm_site *site, GString *line)
{
	const struct nrm_function *function = site->function;

	g_string_append_printf(line, "%" PRIx64 "\t", site->address);
	for (unsigned int i = 0; i < site->facts.length; i++)
		g_string_append_printf(line, "%02x", site->bytes[i]);
	g_string_append_printf(line, "\t%s\t%s+0x%" PRIx64 "\t%s\t", function->module_path,
			       function->name, site->module_address - function->start,
			       disasm_site(replay, site));
}

static char *put_accesses(char *at, const struct nrm_executed_block *executed, uint32_t index)
{
	const struct nrm_block *raw = executed->code->raw;
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	unsigned int count = nrm_executed_accesses(executed, index, accesses);

	for (unsigned int i = 0; i < count; i++) {
		if (i)
			*at++ = ',';
		*at++ = accesses[i].write ? 'w' : 'r';
		*at++ = ':';
		at = put_hex(at, accesses[i].address);
		*at++ = ':';
		at = put_decimal(at, accesses[i].size);
	}
	struct nrm_hint hint =
		count ? (struct nrm_hint){ 0 }
		      : nrm_insn_hint(raw, &raw->insns[index], executed->values, executed->shift);

	if (hint.form) {
		*at++ = hint.form == NRM_OPERAND_FLUSH ? 'f' : 'p';
		*at++ = ':';
		at = put_hex(at, hint.address);
		at = stpcpy(at, ":0");
	}
	return at;
}

static void end_line(struct listing *listing)
{
	if (listing->open_line)
		output_char(listing->out, '\n');
	listing->open_line = NULL;
	listing->has_register = false;
}

static void list_run(struct listing *listing, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct output *out = listing->out;
	char lead[LEAD_ROOM] = { 0 };
	int lead_length =
		snprintf(lead, sizeof(lead), "%d\t%d\tU\t", event->task->pid, event->task->tid);

	for (size_t n = 0; n < batch->block_count; n++) {
		const struct nrm_executed_block *block = &batch->blocks[n];
		const struct nrm_block *raw = block->code->raw;
		char mode = raw->flags & NRM_BLOCK_KERNEL ? 'K' : 'U';

		for (uint32_t i = 0; i < raw->insn_count; i++) {
			if (with_registers) {
				end_line(listing);
				listing->open_line = event->task;
			}
			memcpy(output_reserve(out, LEAD_ROOM), lead, LEAD_ROOM);
			out->at += lead_length;
			out->at[-2] = mode;
			line_cache_print(&listing->lines, block, i, out);

			char *at = output_reserve(out, NRM_MAX_INSN_ACCESSES * ACCESS_ROOM + 1);

			if (raw->insns[i].operand_count)
				at = put_accesses(at, block, i);
			*at++ = with_registers ? '\t' : '\n';
			out->at = at;
		}
	}
}

static void list_event(void *context, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct listing *listing = context;
	bool is_register = event->kind == NRM_EVENT_REGISTER;

	if (event->kind == NRM_EVENT_RUN) {
		list_run(listing, batch);
	} else if (is_register && listing->open_line == event->task) {
		if (listing->has_register)
			output_char(listing->out, ',');
		listing->has_register = true;
		event_print_register(listing->out, event);
	} else if (!is_register || with_registers) {
		end_line(listing);
		output_printf(listing->out, "# %d %d ", event->task->pid, event->task->tid);
		event_print(listing->out, listing->replay, event);
		output_char(listing->out, '\n');
	}
}

static struct nrm_error *run_list(struct report_job *job)
{
	struct listing listing = { .replay = job->replay, .out = job->out };

	if (with_registers)
		NRM_TRY(replay_require(job->replay, NRM_CAP_REGISTERS, "regs"));
	line_cache_init(&listing.lines, format_site, job->replay);

	struct nrm_error *error =
		replay_each_while(job->replay, &job->out->error, list_event, &listing);

	end_line(&listing);
	line_cache_clear(&listing.lines);
	return error;
}

static const struct option_spec list_options[] = {
	{ "regs", NULL, "add a column with the registers that each instruction wrote", OPTION_FLAG,
	  &with_registers, NULL },
	{ 0 },
};

static const struct report list_report = {
	.name = "list",
	.help = "a line an instruction, with its data addresses",
	.options = list_options,
	.run = run_list,
};
REPORT_REGISTER(list_report);
