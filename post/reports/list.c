// SPDX-License-Identifier: GPL-3.0-or-later
/* -list: a line an instruction. */
#include "libnrm/operands.h"
#include "post/code/disasm.h"
#include "post/code/source.h"
#include "post/report/event_text.h"
#include "post/report/line_cache.h"
#include "post/report/report.h"
#include "post/io/text.h"

#define LEAD_ROOM 32
#define ACCESS_ROOM (4 + 2 * TEXT_NUMBER_ROOM)

static bool with_registers, with_values, with_source, with_physical;
static const char *focus;

enum focus_state {
	FOCUS_UNKNOWN,
	FOCUS_OUTSIDE,
	FOCUS_INSIDE,
};

struct site_line {
	bool known;
	struct source_frame frame;
};

struct listing {
	struct replay *replay;
	struct output *out;
	struct line_cache lines;
	/* With -regs, the thread whose last line still waits for its registers. */
	const struct nrm_task *open_line;
	bool has_register;
	char lead[LEAD_ROOM]; /* How the lines of this batch start. */
	int lead_length;
	GArray *site_lines; /* By site. */
	struct source_frame shown; /* The last source line, and its thread. */
	const struct nrm_task *shown_task;
	GArray *focus_of_node, *focus_of_task; /* enum focus_state, in a byte */
	bool listed_any;
	struct nrm_pages *pages; /* With -physical. */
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

static char *put_physical(char *at, struct nrm_pages *pages, const struct nrm_task *task,
			  uint64_t address)
{
	if (nrm_pages_find(pages, task, address, &address))
		return put_hex(at, address);
	return stpcpy(at, "?");
}

/* The instruction's, then that of each access. */
static void list_physical(struct listing *listing, const struct nrm_task *task,
			  const struct nrm_executed_block *executed, uint32_t index)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	unsigned int count = nrm_executed_accesses(executed, index, accesses);
	char *at = output_reserve(listing->out, (NRM_MAX_INSN_ACCESSES + 1) * ACCESS_ROOM);

	at = put_physical(stpcpy(at, "\t"), listing->pages, task,
			  executed->code->raw->insns[index].address + executed->shift);
	for (unsigned int i = 0; i < count; i++)
		at = put_physical(stpcpy(at, ","), listing->pages, task, accesses[i].address);
	listing->out->at = at;
}

static void end_line(struct listing *listing)
{
	if (listing->open_line)
		output_char(listing->out, '\n');
	listing->open_line = NULL;
	listing->has_register = false;
}

static void add_to_line(struct listing *listing, const struct nrm_event *event)
{
	if (event->kind == NRM_EVENT_MEMORY && !with_values)
		return;
	if (listing->has_register)
		output_char(listing->out, ',');
	listing->has_register = true;
	if (event->kind == NRM_EVENT_REGISTER)
		event_print_register(listing->out, event);
	else
		event_print_data(listing->out, event);
}

/* As the events of a stepped instruction come: its registers, then its data by operand. */
static void list_values(struct listing *listing, const struct nrm_executed_block *block,
			uint32_t index)
{
	const struct nrm_block *raw = block->code->raw;
	struct nrm_value values[NRM_MAX_INSN_EFFECTS];
	unsigned int count =
		nrm_insn_values(raw, &raw->insns[index], block->values, block->shift, values);
	struct nrm_event event;

	for (const struct nrm_value *value = values; value < values + count; value++) {
		if (value->access.size)
			continue;
		nrm_value_as_event(value, &event);
		add_to_line(listing, &event);
	}
	for (uint32_t operand = 0; operand < raw->insns[index].operand_count; operand++)
		for (const struct nrm_value *value = values; value < values + count; value++)
			if (value->access.size && value->target == operand)
				add_to_line(listing,
					    &(struct nrm_event){ .kind = NRM_EVENT_MEMORY,
								 .memory = { value->access.address,
									     value->size,
									     value->access.write },
								 .data = value->bytes });
}

static void list_source(struct listing *listing, const struct nrm_task *task,
			const struct nrm_site *site)
{
	struct site_line *line = TABLE_AT(listing->site_lines, struct site_line, site->id);
	struct sources *sources = replay_sources(listing->replay);
	const struct source_frame *frame = &line->frame;
	const char *text;

	if (!line->known &&
	    !source_line(sources, site->function->module, site->module_address, &line->frame))
		line->frame = (struct source_frame){ 0 };
	line->known = true;
	if (task == listing->shown_task && frame->file == listing->shown.file &&
	    frame->line == listing->shown.line)
		return;
	listing->shown_task = task;
	listing->shown = *frame;
	if (!frame->file)
		return;
	text = source_text(sources, frame->file, frame->line) ?: "";
	output_printf(listing->out, "# %d %d source ", task->pid, task->tid);
	output_printable(listing->out, frame->file);
	output_printf(listing->out, ":%u ", frame->line);
	output_printable(listing->out, text + strspn(text, " \t"));
	output_char(listing->out, '\n');
}

static inline void list_instructions(struct listing *listing, const struct nrm_task *task,
				     const struct nrm_executed_block *block, uint32_t first,
				     uint32_t end)
{
	const struct nrm_block *raw = block->code->raw;
	const char mode = raw->flags & NRM_BLOCK_KERNEL ? 'K' : 'U';
	struct output *out = listing->out;

	for (uint32_t i = first; i < end; i++) {
		if (with_registers) {
			end_line(listing);
			listing->open_line = task;
		}
		if (with_source)
			list_source(listing, task, block->code->sites[i]);
		memcpy(output_reserve(out, LEAD_ROOM), listing->lead, LEAD_ROOM);
		out->at += listing->lead_length;
		out->at[-2] = mode;
		line_cache_print(&listing->lines, block, i, out);

		char *at = output_reserve(out, NRM_MAX_INSN_ACCESSES * ACCESS_ROOM + 1);

		if (raw->insns[i].operand_count)
			at = put_accesses(at, block, i);
		if (listing->pages) {
			out->at = at;
			list_physical(listing, task, block, i);
			at = out->at;
		}
		*at++ = with_registers ? '\t' : '\n';
		out->at = at;
		if (with_registers)
			list_values(listing, block, i);
	}
}

static enum focus_state focus_of(struct listing *listing, uint32_t id)
{
	if (!*TABLE_AT(listing->focus_of_node, uint8_t, id)) {
		const struct nrm_call_node *node = nrm_replay_node(listing->replay->core, id);
		const enum focus_state state = !node->function ? FOCUS_OUTSIDE
					       : function_is_named(node->function, focus)
						       ? FOCUS_INSIDE
						       : focus_of(listing, node->parent);

		*TABLE_AT(listing->focus_of_node, uint8_t, id) = state;
	}
	return *TABLE_AT(listing->focus_of_node, uint8_t, id);
}

static void list_run(struct listing *listing, const struct nrm_batch *batch)
{
	const struct nrm_task *task = batch->event->task;

	listing->lead_length =
		snprintf(listing->lead, LEAD_ROOM, "%d\t%d\tU\t", task->pid, task->tid);
	for (size_t n = 0; !focus && n < batch->block_count; n++)
		list_instructions(listing, task, &batch->blocks[n], 0,
				  batch->blocks[n].code->insn_count);
	for (size_t n = 0; focus && n < batch->span_count; n++) {
		const struct nrm_span *span = &batch->spans[n];
		const enum focus_state state = focus_of(listing, span->node);

		*TABLE_AT(listing->focus_of_task, uint8_t, task->id) = state;
		listing->listed_any |= state == FOCUS_INSIDE;
		if (state == FOCUS_INSIDE)
			list_instructions(listing, task, &batch->blocks[span->block], span->first,
					  span->first + span->count);
	}
}

static void list_event(void *context, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct listing *listing = context;

	if (event && listing->pages && !listing->out->error)
		listing->out->error = nrm_pages_apply(listing->pages, event);
	if (!event || (focus && event->kind != NRM_EVENT_RUN &&
		       *TABLE_AT(listing->focus_of_task, uint8_t, event->task->id) != FOCUS_INSIDE))
		return;

	const bool is_register = event->kind == NRM_EVENT_REGISTER;
	const bool is_data = event->kind == NRM_EVENT_MEMORY;

	if (event->kind == NRM_EVENT_RUN) {
		list_run(listing, batch);
	} else if ((is_register || (is_data && event->memory.source <= NRM_MEMORY_STORED)) &&
		   listing->open_line == event->task) {
		add_to_line(listing, event);
	} else if (is_data ? with_values
			   : event->kind != NRM_EVENT_STATE && (!is_register || with_registers)) {
		end_line(listing);
		output_printf(listing->out, "# %d %d ", event->task->pid, event->task->tid);
		event_print(listing->out, listing->replay, event);
		output_char(listing->out, '\n');
	}
}

static struct nrm_error *read_pages(struct listing *listing)
{
	const struct nrm_selection selection = replay_selection(listing->replay);

	NRM_TRY(replay_require(listing->replay, NRM_CAP_PHYSICAL, "physical"));
	listing->pages = nrm_pages_new();
	return listing->pages ? nrm_pages_seek(listing->pages, listing->replay->trace, &selection)
			      : nrm_error_no_memory();
}

static struct nrm_error *run_list(struct report_job *job)
{
	g_autoptr(GArray) site_lines = TABLE_NEW(struct site_line);
	g_autoptr(GArray) focus_of_node = TABLE_NEW(uint8_t);
	g_autoptr(GArray) focus_of_task = TABLE_NEW(uint8_t);
	struct listing listing = { .replay = job->replay,
				   .out = job->out,
				   .site_lines = site_lines,
				   .focus_of_node = focus_of_node,
				   .focus_of_task = focus_of_task };

	with_registers |= with_values;
	if (with_values)
		NRM_TRY(replay_require(job->replay, NRM_CAP_VALUES, "values"));
	if (with_registers)
		NRM_TRY(replay_require(job->replay, NRM_CAP_REGISTERS, "regs"));
	if (focus)
		NRM_TRY(replay_select_stacks(job->replay, replay_selection(job->replay)));
	line_cache_init(&listing.lines, format_site, job->replay);

	struct nrm_error *error = with_physical ? read_pages(&listing) : NULL;

	if (!error)
		error = replay_each_while(job->replay, &job->out->error, list_event, &listing);
	end_line(&listing);
	nrm_pages_free(listing.pages);
	line_cache_clear(&listing.lines);
	if (!error && focus && !listing.listed_any)
		return nrm_error_new(
			"no selected stack in %s holds '%s'; -functions lists the names",
			job->replay->path, focus);
	return error;
}

static const struct option_spec list_options[] = {
	{ "regs", NULL, "add a column with the registers that each instruction wrote", OPTION_FLAG,
	  &with_registers, NULL },
	{ "physical", NULL,
	  "add a column with the physical addresses of each instruction and its accesses",
	  OPTION_FLAG, &with_physical, NULL },
	{ "values", NULL, "add to that column the data that it loaded and stored", OPTION_FLAG,
	  &with_values, NULL },
	{ "source", NULL, "add each source line, before its instructions", OPTION_FLAG,
	  &with_source, NULL },
	{ "focus", "SYM", "only this function and what it calls", OPTION_TEXT, &focus, NULL },
	{ 0 },
};

static const struct report list_report = {
	.name = "list",
	.help = "a line an instruction, with its data addresses",
	.options = list_options,
	.run = run_list,
};
REPORT_REGISTER(list_report);
