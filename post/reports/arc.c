// SPDX-License-Identifier: GPL-3.0-or-later
/* -arc: the classic call flow, a line for each run of instructions up to a taken branch. */
#include "libnrm/isa/arch.h"
#include "post/code/disasm.h"
#include "post/report/event_text.h"
#include "post/report/line_cache.h"
#include "post/report/report.h"
#include "post/code/source.h"
#include "post/io/text.h"

#define MAX_MERGED 1000
#define WORD_BYTES 4
#define UNKNOWN_OFFSET 1
#define FIELDS_ROOM 64

enum arc_kind {
	ARC_INTERRUPT,
	ARC_CALL,
	ARC_RETURN,
	ARC_JUMP,
	ARC_IRET,
	ARC_OTHER
};

static const char kind_words[][8] = { "INTRPT", "CALL", "RETURN", "JUMP", "IRET", "OTHER" };

static const char legend[] =
	"\n"
	"# arc Field Definition:\n"
	"#   1: CPU\n"
	"#   2: K (kernel) or U (user)\n"
	"#   3: last instruction: 0 INTRPT, 1 CALL, 2 RETURN, 3 JUMP, 4 IRET, 5 OTHER\n"
	"#   4: instructions\n"
	"#   5: @ for a run of instructions, ? for an event\n"
	"#   6: offset of the first instruction in its symbol, hex\n"
	"#   7: symbol:module\n"
	"#   8: pid_tid_process_thread, ids in hex\n"
	"#   9: field 3 as a word\n"
	"#  10: source line of the first instruction, 0 when unknown\n"
	"\n";

static bool with_steps, with_bytes, merge_functions, merge_kernel, merge_stubs;

struct arc {
	struct replay *replay;
	struct output *out;
	struct line_cache steps, places;
	GArray *source_lines; /* By site: its line plus one. */
	GArray *cpus; /* By task. */
	const struct nrm_task *task;
	uint32_t cpu;
	GString *task_name;
	/* The line that is being gathered. */
	const struct nrm_site *first;
	struct nrm_executed_block first_block;
	uint32_t first_index;
	uint64_t count;
	enum arc_kind kind;
	bool kernel;
	bool keeps_kind;
	/* Its last instruction, while the run may go on. */
	const struct nrm_site *last;
	uint64_t successor; /* From nrm_executed_successor(). */
};

/* Whole words, as the manuals write them; of x86's bytes, the first word's worth. */
static void format_step(void *context, const struct nrm_site *site, GString *line)
{
	struct replay *replay = context;
	const struct nrm_arch *arch = nrm_arch_find(replay->info->arch);
	bool has_words =
		arch && arch->id != NRM_ARCH_X86_64 && site->facts.length % WORD_BYTES == 0;
	size_t shown = has_words ? site->facts.length : MIN(site->facts.length, WORD_BYTES);
	size_t reversal = has_words && !arch->big_endian ? WORD_BYTES - 1 : 0;
	char bytes[2 * NRM_MAX_INSN_BYTES + 1] = "";

	for (size_t i = 0; with_bytes && i < shown; i++)
		snprintf(bytes + 2 * i, 3, "%02x", site->bytes[i ^ reversal]);
	g_string_append_printf(line, " ss: %016" PRIX64 " %2u %8s %s\n", site->address,
			       site->facts.length, bytes, disasm_site(replay, site));
}

static void format_place(G_GNUC_UNUSED void *context, const struct nrm_site *site, GString *line)
{
	const struct nrm_function *function = site->function;

	g_string_append_printf(line, " @ %4" PRIx64 " %s:%s",
			       function->flags & NRM_FUNCTION_UNNAMED
				       ? UNKNOWN_OFFSET
				       : site->module_address - function->start,
			       function->name, function->module_path);
}

static uint32_t source_line_of(struct arc *arc, const struct nrm_site *site)
{
	uint32_t *known = TABLE_AT(arc->source_lines, uint32_t, site->id);
	struct source_frame place;

	if (!*known) {
		source_line(replay_sources(arc->replay), site->function->module,
			    site->module_address, &place);
		*known = place.line + 1;
	}
	return *known - 1;
}

static char *put_aligned(char *at, uint64_t value, unsigned int width)
{
	for (uint64_t limit = 10; --width; limit *= 10)
		if (value < limit)
			*at++ = ' ';
	return put_decimal(at, value);
}

static void print_line(struct arc *arc)
{
	struct output *out = arc->out;

	if (!arc->first)
		return;

	uint32_t line = source_line_of(arc, arc->first);
	char *at = output_reserve(out, FIELDS_ROOM);

	*at++ = ' ';
	at = put_aligned(at, arc->cpu, 2);
	at = stpcpy(at, arc->kernel ? " K " : " U ");
	*at++ = (char)('0' + arc->kind);
	out->at = put_aligned(stpcpy(at, "  "), arc->count, 5);
	line_cache_print(&arc->places, &arc->first_block, arc->first_index, out);
	output_write(out, arc->task_name->str, arc->task_name->len);
	at = stpcpy(output_reserve(out, FIELDS_ROOM), kind_words[arc->kind]);
	*at++ = ' ';
	out->at = put_decimal(at, line);
	*out->at++ = '\n';
	arc->first = NULL;
}

static enum arc_kind kind_of(const struct nrm_site *site, uint64_t next)
{
	static const enum arc_kind by_flow[] = {
		[NRM_FLOW_NONE] = ARC_OTHER,
		[NRM_FLOW_CONDITIONAL] = ARC_JUMP,
		[NRM_FLOW_JUMP] = ARC_JUMP,
		[NRM_FLOW_INDIRECT_JUMP] = ARC_JUMP,
		[NRM_FLOW_CALL] = ARC_CALL,
		[NRM_FLOW_INDIRECT_CALL] = ARC_CALL,
		[NRM_FLOW_RETURN] = ARC_RETURN,
		[NRM_FLOW_SYSCALL] = ARC_INTERRUPT,
		[NRM_FLOW_INTERRUPT_RETURN] = ARC_IRET,
		[NRM_FLOW_TRAP] = ARC_INTERRUPT,
	};

	if (nrm_site_may_fall_through(site) && !nrm_branch_is_taken(site, next))
		return ARC_OTHER;
	return by_flow[site->facts.flow];
}

static void end_run(struct arc *arc)
{
	if (arc->last && !arc->keeps_kind)
		arc->kind = kind_of(arc->last, arc->successor);
	arc->last = NULL;
}

static void start_run(struct arc *arc, const struct nrm_executed_block *block, uint32_t index)
{
	const struct nrm_site *site = block->code->sites[index];
	const bool kernel = block->code->raw->flags & NRM_BLOCK_KERNEL;

	if (arc->first && kernel == arc->kernel) {
		arc->keeps_kind = merge_stubs && site->function->flags & NRM_FUNCTION_PLT;
		if (arc->keeps_kind || (merge_kernel && kernel) ||
		    (merge_functions && site->function == arc->first->function &&
		     arc->count < MAX_MERGED))
			return;
	}
	print_line(arc);
	arc->first = site;
	arc->first_block = *block;
	arc->first_index = index;
	arc->count = 0;
	arc->kernel = kernel;
	arc->keeps_kind = false;
}

static inline bool continues(const struct nrm_site *last, const struct nrm_site *site)
{
	return last && site->address == nrm_site_end(last) && site->function == last->function &&
	       nrm_site_may_fall_through(last);
}

static void add_run(struct arc *arc, const struct nrm_batch *batch)
{
	for (size_t n = 0; n < batch->block_count; n++) {
		const struct nrm_executed_block *block = &batch->blocks[n];

		for (uint32_t i = 0; i < block->code->insn_count; i++) {
			const struct nrm_site *site = block->code->sites[i];

			if (!continues(arc->last, site)) {
				end_run(arc);
				start_run(arc, block, i);
			}
			arc->last = site;
			arc->successor = nrm_executed_successor(block, i);
			arc->count++;
			if (with_steps)
				line_cache_print(&arc->steps, block, i, arc->out);
		}
	}
}

static void end_line(struct arc *arc)
{
	end_run(arc);
	print_line(arc);
}

static void print_event_line(struct arc *arc, const char *what)
{
	output_printf(arc->out, " %2u K 0  %5d ? %4x %s%s- 0\n", arc->cpu, 0, 0, what,
		      arc->task_name->str);
}

static void switch_task(struct arc *arc, const struct nrm_task *task)
{
	if (task == arc->task)
		return;

	g_autofree char *name = g_strdup_printf(
		"%x_%x_%s_%s", task->pid, task->tid, task->process_name,
		strcmp(task->thread_name, task->process_name) != 0 ? task->thread_name : "");

	end_line(arc);
	arc->task = task;
	arc->cpu = *TABLE_AT(arc->cpus, uint32_t, task->id);
	g_string_printf(arc->task_name, "   %s ",
			g_strdelimit(text_make_printable(name), " ", '_'));
	output_printf(arc->out, " tid %x pid %x\n", task->tid, task->pid);
	print_event_line(arc, "callflow:disp");
}

static void print_remark(struct arc *arc, const struct nrm_event *event)
{
	end_line(arc);
	output_printf(arc->out, " # tid %x: ", event->task->tid);
	event_print(arc->out, arc->replay, event);
	output_char(arc->out, '\n');
}

static void interrupt_line(struct arc *arc, const struct nrm_task *task)
{
	switch_task(arc, task);
	end_run(arc);
	if (arc->kind == ARC_OTHER)
		arc->kind = ARC_INTERRUPT;
	print_line(arc);
}

static void add_transition(struct arc *arc, const struct nrm_event *event)
{
	uint32_t number = event->transition.number;
	char vector[FIELDS_ROOM];

	switch (event->transition.what) {
	case NRM_TRANSITION_FAULT:
	case NRM_TRANSITION_INTERRUPT:
		interrupt_line(arc, event->task);
		snprintf(vector, sizeof(vector), "Int_0x%02x:VECTOR", number);
		print_event_line(arc, vector);
		break;
	case NRM_TRANSITION_SIGNAL:
		interrupt_line(arc, event->task);
		print_remark(arc, event);
		break;
	case NRM_TRANSITION_SWITCH_OUT:
		print_remark(arc, event);
		break;
	case NRM_TRANSITION_SWITCH_IN:
	case NRM_TRANSITION_CPU:
		*TABLE_AT(arc->cpus, uint32_t, event->task->id) = number;
		if (event->task == arc->task && number != arc->cpu) {
			end_line(arc);
			arc->cpu = number;
		}
		break;
	default:
		break;
	}
}

static void add_event(void *context, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct arc *arc = context;

	if (event->kind == NRM_EVENT_RUN) {
		switch_task(arc, event->task);
		add_run(arc, batch);
	} else if (event->kind == NRM_EVENT_TRANSITION) {
		add_transition(arc, event);
	} else if (event->kind == NRM_EVENT_MARK ||
		   (event->kind == NRM_EVENT_TASK && event->change.what != NRM_TASK_STACK)) {
		print_remark(arc, event);
	} else if (nrm_event_breaks_flow(event)) {
		/* -ck makes one line of a stay in the kernel, whatever could not be stepped in it.
		 */
		if (merge_kernel && arc->first && arc->kernel &&
		    event->gap.reason == NRM_GAP_UNSTEPPABLE)
			end_run(arc);
		else
			print_remark(arc, event);
	}
}

static void print_footer(struct output *out, const struct nrm_info *info)
{
	double seconds = trace_seconds(info);

	output_printf(out, "# %-20s%15u\n# %-20s%15" PRIu64 "\n# %-20s%15.0f\n# %-20s%15.3f(sec)\n",
		      "Processors", info->cpus, "ProcessorSpeed", info->cpu_hz, "TraceCycles",
		      seconds * (double)info->cpu_hz, "TraceTime", seconds);
}

static struct nrm_error *run_arc(struct report_job *job)
{
	g_autoptr(GArray) source_lines = TABLE_NEW(uint32_t);
	g_autoptr(GArray) cpus = TABLE_NEW(uint32_t);
	g_autoptr(GString) task_name = g_string_new("");
	struct arc arc = {
		.replay = job->replay,
		.out = job->out,
		.source_lines = source_lines,
		.cpus = cpus,
		.task_name = task_name,
	};

	with_steps |= with_bytes;
	line_cache_init(&arc.steps, format_step, job->replay);
	line_cache_init(&arc.places, format_place, NULL);
	output_text(job->out, legend);

	struct nrm_error *error = replay_each_while(job->replay, &job->out->error, add_event, &arc);

	end_line(&arc);
	print_footer(job->out, job->replay->info);
	line_cache_clear(&arc.places);
	line_cache_clear(&arc.steps);
	return error;
}

static const struct option_spec arc_options[] = {
	{ "ss", NULL, "add a line for each instruction", OPTION_FLAG, &with_steps, NULL },
	{ "ssi", NULL, "the same, with its first bytes", OPTION_FLAG, &with_bytes, NULL },
	{ "c", NULL, "merge lines of one function, until they hold 1000 instructions", OPTION_FLAG,
	  &merge_functions, NULL },
	{ "ck", NULL, "merge lines of kernel code", OPTION_FLAG, &merge_kernel, NULL },
	{ "cp", NULL, "merge PLT stubs into the line before", OPTION_FLAG, &merge_stubs, NULL },
	{ 0 },
};

static const struct report arc_report = {
	.name = "arc",
	.help = "the call flow, a line up to each taken branch",
	.default_output = "arc",
	.needs = NRM_CAP_INSTRUCTIONS,
	.options = arc_options,
	.run = run_arc,
};
REPORT_REGISTER(arc_report);
