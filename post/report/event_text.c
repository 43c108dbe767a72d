// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/report/event_text.h"

#include <sys/mman.h>
#include <sys/wait.h>

void event_print_register(struct output *out, const struct nrm_event *event)
{
	size_t words = CLAMP((event->reg.size + 7) / 8, 1, G_N_ELEMENTS(event->reg.value));

	while (words > 1 && !event->reg.value[words - 1])
		words--;
	output_printable(out, event->text);
	output_printf(out, "=%" PRIx64, event->reg.value[--words]);
	while (words)
		output_printf(out, "%016" PRIx64, event->reg.value[--words]);
}

void event_print_data(struct output *out, const struct nrm_event *event)
{
	uint64_t number = 0, size = event->memory.size;
	bool is_read = event->memory.source == NRM_MEMORY_LOADED ||
		       event->memory.source == NRM_MEMORY_SEEN;

	output_printf(out, "%c:%" PRIx64 "=", is_read ? 'r' : 'w', event->memory.address);
	for (uint64_t i = 0; i < size; i++)
		if (size <= sizeof(number))
			number |= (uint64_t)event->data[i] << 8 * i;
		else
			output_printf(out, "%02x", event->data[i]);
	if (size <= sizeof(number))
		output_printf(out, "%" PRIx64, number);
}

static void print_change(struct output *out, const struct nrm_event *event)
{
	uint64_t value = event->change.value;

	output_text(out, nrm_task_change_name(event->change.what));
	switch (event->change.what) {
	case NRM_TASK_START:
		if (value)
			output_printf(out, " parent=%" PRIu64, value);
		break;
	case NRM_TASK_FORK:
	case NRM_TASK_THREAD:
		output_printf(out, " child=%" PRIu64, value);
		break;
	case NRM_TASK_EXIT:
		if (value == NRM_STATUS_UNKNOWN)
			output_printf(out, " status=unknown");
		else if (WIFSIGNALED((int)value))
			output_printf(out, " signal=%d", WTERMSIG((int)value));
		else
			output_printf(out, " status=%d", WEXITSTATUS((int)value));
		break;
	case NRM_TASK_STACK:
		output_printf(out, " address=%" PRIx64, value);
		break;
	default:
		break;
	}
}

/* Arguments that are 0 at the end are left out. */
static void print_call(struct output *out, const struct nrm_info *info,
		       const struct nrm_event *event)
{
	const char *name = nrm_syscall_name(info->arch, event->syscall.number);
	unsigned int count = NRM_SYSCALL_ARGUMENTS;

	if (name && info->version >= 2)
		output_printf(out, " %s", name);
	while (count && !event->syscall.arguments[count - 1])
		count--;
	for (unsigned int i = 0; i < count; i++)
		output_printf(out, "%s%" PRIx64,
			      i ? "," : " arguments=", event->syscall.arguments[i]);
}

static void print_signal(struct output *out, const struct nrm_event *event)
{
	if (event->signal.code)
		output_printf(out, " code=%" PRId64, event->signal.code);
	if (event->signal.length || event->signal.data_address)
		output_printf(out, " data=%" PRIx64, event->signal.data_address);
	for (unsigned int i = 0; i < event->signal.length; i++)
		output_printf(out, "%s%02x", i ? "" : " instruction=",
			      (uint8_t)(event->signal.bytes[i / 8] >> i % 8 * 8));
}

static void print_transition(struct output *out, const struct nrm_info *info,
			     const struct nrm_event *event)
{
	output_text(out, nrm_transition_name(event->transition.what));
	if (event->transition.what != NRM_TRANSITION_SIGNAL_RETURN)
		output_printf(out, " %" PRIu64, event->transition.number);
	if (event->transition.address)
		output_printf(out, " address=%" PRIx64, event->transition.address);
	if (event->transition.what == NRM_TRANSITION_SYSCALL)
		print_call(out, info, event);
	else if (event->transition.what == NRM_TRANSITION_SIGNAL)
		print_signal(out, event);
}

static void print_sample(struct output *out, struct replay *replay, const struct nrm_event *event)
{
	const struct nrm_frame *frame =
		nrm_trace_frame(replay->trace, MIN(event->sample.frame, UINT32_MAX));

	output_printf(out, "sample %s weight=%" PRIu64 " cpu=%" PRIu64,
		      nrm_sample_state_name(event->sample.state), event->sample.weight,
		      event->sample.cpu);
	if (frame)
		output_printf(out, " address=%" PRIx64 " %s", frame->address,
			      replay_frame_function(replay, frame)->name);
}

void event_print(struct output *out, struct replay *replay, const struct nrm_event *event)
{
	switch (event->kind) {
	case NRM_EVENT_TASK:
		print_change(out, event);
		break;
	case NRM_EVENT_MAP:
		output_printf(
			out, "map %" PRIx64 "-%" PRIx64 " %c%c%c offset=%" PRIx64, event->map.start,
			event->map.end, event->map.protection & PROT_READ ? 'r' : '-',
			event->map.protection & PROT_WRITE ? 'w' : '-',
			event->map.protection & PROT_EXEC ? 'x' : '-', event->map.file_offset);
		break;
	case NRM_EVENT_UNMAP:
		output_printf(out, "unmap %" PRIx64 "-%" PRIx64, event->map.start, event->map.end);
		break;
	case NRM_EVENT_TRANSITION:
		print_transition(out, replay->info, event);
		break;
	case NRM_EVENT_SAMPLE:
		print_sample(out, replay, event);
		break;
	case NRM_EVENT_COUNTER:
		output_printf(out, "counter value=%.15g", event->counter.value);
		break;
	case NRM_EVENT_MARK:
		output_printf(out, "mark color=%06" PRIx64, event->mark.color);
		break;
	case NRM_EVENT_GAP:
		output_printf(out, "gap %s", nrm_gap_reason_name(event->gap.reason));
		if (event->gap.count)
			output_printf(out, " count=%" PRIu64, event->gap.count);
		break;
	case NRM_EVENT_RESULT:
		output_printf(out, "result %" PRId64, event->result.value);
		if (nrm_result_is_failure(event->result.value) &&
		    strerrorname_np((int)-event->result.value))
			output_printf(out, " %s", strerrorname_np((int)-event->result.value));
		break;
	case NRM_EVENT_WRITTEN:
		output_printf(out, "written %" PRIx64 ":%" PRIu64, event->written.address,
			      event->written.size);
		break;
	case NRM_EVENT_OUTER_FRAME:
		output_printf(out, "outer-frame %" PRIu64 " address=%" PRIx64 " stack=%" PRIx64,
			      event->outer.depth, event->outer.return_address,
			      event->outer.stack_pointer);
		break;
	case NRM_EVENT_MEMORY:
		output_text(out, "memory ");
		event_print_data(out, event);
		break;
	case NRM_EVENT_PAGE:
		output_printf(out, "page %" PRIx64 ":%" PRIu64 " physical=%" PRIx64,
			      event->page.address, event->page.size, event->page.physical);
		break;
	case NRM_EVENT_REGISTER:
		output_text(out, "register ");
		event_print_register(out, event);
		return;
	default:
		output_text(out, nrm_event_kind_name(event->kind));
		break;
	}
	if (*event->text) {
		output_char(out, ' ');
		output_printable(out, event->text);
	}
}
