// SPDX-License-Identifier: GPL-3.0-or-later
/* -show: the trace's definitions and records, with the classic major codes. */
#include "post/report/event_text.h"
#include "post/report/report.h"

enum major {
	MAJOR_INTERRUPT = 0x04,
	MAJOR_SAMPLE = 0x10,
	MAJOR_INFORMATION = 0x11,
	MAJOR_DISPATCH = 0x12,
	MAJOR_MAP = 0x19,
	MAJOR_KERNEL_BLOCK = 0x20,
	MAJOR_USER_BLOCK = 0x21,
	MAJOR_OFF = 0x2f,
};

struct show {
	struct replay *replay;
	struct output *out;
	GArray *cpus; /* By task. */
};

static void print_named(struct output *out, const char *name)
{
	output_char(out, ' ');
	output_printable(out, name);
	output_char(out, '\n');
}

static void print_definitions(struct output *out, const struct replay *replay)
{
	const struct nrm_info *info = replay->info;
	const struct nrm_task *task;
	const struct nrm_module *module;
	const struct nrm_mapping *mapping;

	output_printf(out, "# version %u arch %s capabilities %x cpus %u start %" PRIx64 " engine",
		      info->version, nrm_arch_name(info->arch), info->capabilities, info->cpus,
		      info->start_time);
	print_named(out, info->engine);
	output_text(out, "# command");
	print_named(out, info->command);
	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++) {
		output_printf(out, "# task %x pid %x tid %x", id, task->pid, task->tid);
		print_named(out, task->process_name);
	}
	for (uint32_t id = 1; (module = nrm_trace_module(replay->trace, id)); id++) {
		output_printf(out, "# module %x build-id ", id);
		output_printable(out, *module->build_id ? module->build_id : "-");
		print_named(out, module->path);
	}
	for (uint32_t id = 1; (mapping = nrm_trace_mapping(replay->trace, id)); id++)
		output_printf(out,
			      "# mapping %x module %x %" PRIx64 "-%" PRIx64 " bias %" PRIx64 "\n",
			      id, mapping->module, mapping->start, mapping->end, mapping->bias);
	output_text(out, "# position cpu major minor time tid values\n");
}

static void print_start(struct show *show, const struct nrm_event *event, uint64_t position,
			enum major major, uint64_t minor)
{
	output_printf(show->out, "%10" PRIx64 " %2u %2x %6" PRIx64 " %" PRIx64 " %x", position,
		      *TABLE_AT(show->cpus, uint32_t, event->task->id), major, minor, event->time,
		      event->task->tid);
}

static void show_run(struct show *show, const struct nrm_batch *batch)
{
	uint64_t position = batch->position;

	for (size_t n = 0; n < batch->block_count; n++) {
		const struct nrm_executed_block *executed = &batch->blocks[n];
		const struct nrm_block *block = executed->code->raw;

		print_start(show, batch->event, position,
			    block->flags & NRM_BLOCK_KERNEL ? MAJOR_KERNEL_BLOCK : MAJOR_USER_BLOCK,
			    block->id);
		output_printf(show->out, " %" PRIx64 " %" PRIx64 " %x",
			      block->insns[0].address + executed->shift,
			      block->insns[block->insn_count - 1].address + executed->shift,
			      block->insn_count);
		for (uint32_t i = 0; i < block->value_count; i++)
			output_printf(show->out, " %" PRIx64, executed->values[i]);
		output_char(show->out, '\n');
		position += block->insn_count;
	}
}

static bool is_dispatch(const struct nrm_event *event)
{
	return event->kind == NRM_EVENT_TRANSITION &&
	       event->transition.what >= NRM_TRANSITION_SWITCH_OUT &&
	       event->transition.what <= NRM_TRANSITION_CPU;
}

static enum major major_of(const struct nrm_event *event)
{
	switch (event->kind) {
	case NRM_EVENT_TASK:
	case NRM_EVENT_MAP:
	case NRM_EVENT_UNMAP:
		return MAJOR_MAP;
	case NRM_EVENT_TRANSITION:
		return is_dispatch(event) ? MAJOR_DISPATCH : MAJOR_INTERRUPT;
	case NRM_EVENT_SAMPLE:
		return MAJOR_SAMPLE;
	case NRM_EVENT_GAP:
		return MAJOR_OFF;
	default:
		return MAJOR_INFORMATION;
	}
}

static void show_event(void *context, const struct nrm_batch *batch)
{
	const struct nrm_event *event = batch->event;
	struct show *show = context;
	uint32_t *cpu = TABLE_AT(show->cpus, uint32_t, event->task->id);
	size_t count = NRM_EVENT_NUMBERS;

	if (event->kind == NRM_EVENT_RUN) {
		show_run(show, batch);
		return;
	}
	if (is_dispatch(event))
		*cpu = event->transition.number;
	if (event->kind == NRM_EVENT_SAMPLE)
		*cpu = event->sample.cpu;
	print_start(show, event, event->position, major_of(event), event->kind);
	while (count > 1 && !event->numbers[count - 1])
		count--;
	for (size_t i = 0; i < count; i++)
		output_printf(show->out, " %" PRIx64, event->numbers[i]);
	output_text(show->out, " # ");
	event_print(show->out, show->replay, event);
	output_char(show->out, '\n');
}

static struct nrm_error *run_show(struct report_job *job)
{
	g_autoptr(GArray) cpus = TABLE_NEW(uint32_t);
	struct show show = { job->replay, job->out, cpus };

	print_definitions(job->out, job->replay);
	return replay_each_while(job->replay, &job->out->error, show_event, &show);
}

static const struct report show_report = {
	.name = "show",
	.help = "every record, in hex",
	.default_output = "post.show",
	.run = run_show,
};
REPORT_REGISTER(show_report);

static const struct report showx_report = {
	.name = "showx",
	.help = "the same as -show",
	.default_output = "post.show",
	.run = run_show,
};
REPORT_REGISTER(showx_report);
