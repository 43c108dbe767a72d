// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/debug/story.h"

#include "post/code/disasm.h"
#include "post/code/variables.h"

#define MOST_WRITERS 16

bool spot_of(struct scene *scene, const struct nrm_task *task, uint64_t index, struct spot *ret)
{
	struct nrm_inspected at;

	*ret = (struct spot){ 0 };
	if (!nrm_inspect_instruction(scene->inspector, task, index, &at))
		return false;
	*ret = (struct spot){ at.address, at.placement.mapping, at.insn->length, { 0 } };
	memcpy(ret->bytes, at.insn->bytes, ret->length);
	return true;
}

struct spot spot_of_signal(const struct nrm_event *signal)
{
	struct spot spot = {
		signal->signal.address, signal->signal.mapping, signal->signal.length, { 0 }
	};

	for (unsigned int i = 0; i < spot.length; i++)
		spot.bytes[i] = signal->signal.bytes[i / 8] >> i % 8 * 8;
	return spot;
}

/* A function, and an address of its module; 0 for none. */
struct place {
	const struct nrm_function *function;
	uint64_t address;
};

static struct place place_of(struct scene *scene, const struct spot *spot)
{
	return (struct place){
		nrm_replay_function_at(scene->replay->core, spot->mapping, spot->address),
		replay_module_address(scene->replay, spot->mapping, spot->address),
	};
}

static unsigned int frames_of(struct scene *scene, struct place place,
			      struct source_frame ret[SOURCE_MAX_FRAMES])
{
	unsigned int count = place.address
				     ? source_frames(replay_sources(scene->replay),
						     place.function->module, place.address, ret)
				     : 0;

	if (!count)
		ret[count++] = (struct source_frame){ 0 };
	if (!(place.function->flags & NRM_FUNCTION_UNNAMED) || !ret[count - 1].function)
		ret[count - 1].function = place.function->name;
	return count;
}

static void tell_frame(struct output *out, const struct source_frame *frame, struct place place)
{
	output_printable(out, frame->function ?: "?");
	if (frame->file) {
		output_text(out, " at ");
		output_printable(out, frame->file);
		output_printf(out, ":%u", frame->line);
	} else if (place.address) {
		output_printf(out, "+0x%" PRIx64, place.address - place.function->start);
	}
	output_printf(out, " (%s)", place.function->module_name);
}

void tell_place(struct scene *scene, struct output *out, const struct spot *spot)
{
	struct source_frame frames[SOURCE_MAX_FRAMES];
	struct place place = place_of(scene, spot);

	frames_of(scene, place, frames);
	tell_frame(out, frames, place);
}

void tell_instruction(struct scene *scene, struct output *out, const struct spot *spot)
{
	struct place place = place_of(scene, spot);
	struct nrm_site site = {
		0, spot->mapping, spot->address, place.address, place.function, .bytes = spot->bytes
	};

	nrm_decode(scene->replay->info->arch, spot->bytes, spot->length, spot->address,
		   &site.facts);
	site.facts.length = spot->length;
	output_printf(out, "%" PRIx64 "  %s", spot->address,
		      spot->length ? disasm_site(scene->replay, &site) : "(no code here)");
}

void tell_code(struct scene *scene, struct output *out, const struct spot *spot)
{
	struct source_frame frames[SOURCE_MAX_FRAMES];

	frames_of(scene, place_of(scene, spot), frames);
	const char *text = frames->file ? source_text(replay_sources(scene->replay), frames->file,
						      frames->line)
					: NULL;

	if (text) {
		output_printf(out, "    %u | ", frames->line);
		output_printable(out, text + strspn(text, " \t"));
		output_char(out, '\n');
	}
	output_text(out, "    ");
	tell_instruction(scene, out, spot);
	output_char(out, '\n');
}

/* The function that made a call; NULL for the outermost one. */
static const struct nrm_function *caller_of(struct scene *scene, uint32_t id)
{
	const struct nrm_call_node *node = nrm_replay_node(scene->replay->core, id);

	do
		node = nrm_replay_node(scene->replay->core, node->parent);
	while (node->function && node->function->flags & NRM_FUNCTION_INLINED);
	return node->function;
}

/* Appends where each open call was made, for the instruction before a moment. */
static struct nrm_error *find_callers(struct scene *scene, struct nrm_moment moment, GArray *places)
{
	struct nrm_moment last = nrm_moment_of(scene->inspector, moment.task, moment.index - 1);
	const struct nrm_selection selection = {
		.skip = nrm_moment_position(scene->inspector, last), .count = 1
	};
	const struct nrm_batch *batch;

	NRM_TRY(replay_select_stacks(scene->replay, selection));
	do {
		NRM_TRY(replay_next(scene->replay, &batch));
		for (size_t i = 0; batch && i < batch->edge_count; i++) {
			const struct nrm_call_edge *edge = &batch->edges[i];
			struct place place = { caller_of(scene, edge->node), edge->from };

			if (edge->task != moment.task || (batch->span_count && edge->span))
				continue;
			if (!(edge->flags & NRM_EDGE_LEAVE))
				g_array_append_val(places, place);
			else if (places->len)
				g_array_set_size(places, places->len - 1);
		}
	} while (batch && !batch->span_count);
	return NULL;
}

static void step_to(struct scene *scene, const struct spot *last, const struct spot *next,
		    GArray *places)
{
	struct place caller = place_of(scene, last);
	struct nrm_facts facts;

	nrm_decode(scene->replay->info->arch, last->bytes, last->length, last->address, &facts);
	if (next->address == last->address + last->length)
		return;
	if (facts.flow == NRM_FLOW_CALL || facts.flow == NRM_FLOW_INDIRECT_CALL)
		g_array_append_val(places, caller);
	else if (facts.flow == NRM_FLOW_RETURN && places->len && next->mapping && next->length)
		g_array_set_size(places, places->len - 1);
}

struct nrm_error *tell_stack(struct scene *scene, struct output *out, struct nrm_moment moment,
			     const struct spot *next)
{
	g_autoptr(GArray) places = g_array_new(false, false, sizeof(struct place));
	struct source_frame frames[SOURCE_MAX_FRAMES];
	unsigned int number = 0;
	struct spot last;

	if (!spot_of(scene, moment.task, moment.index - 1, &last))
		return NULL;
	NRM_TRY(find_callers(scene, moment, places));
	if (next)
		step_to(scene, &last, next, places);
	struct place innermost = place_of(scene, next ? next : &last);

	g_array_append_val(places, innermost);
	for (size_t i = places->len; i--;) {
		struct place place = g_array_index(places, struct place, i);

		for (unsigned int n = 0,
				  count = place.function ? frames_of(scene, place, frames) : 0;
		     n < count; n++) {
			output_printf(out, "    #%-2u ", number++);
			tell_frame(out, &frames[n], place);
			output_text(out, n + 1 < count ? ", inlined\n" : "\n");
		}
	}
	return NULL;
}

static bool tell_variable(struct scene *scene, struct output *out, struct nrm_moment moment,
			  const struct nrm_region *region, uint64_t address)
{
	uint64_t origin = region->origin;
	g_autoptr(GArray) modules = scene_modules(scene, moment);
	struct variables *variables = variables_new(replay_sources(scene->replay));
	struct variable variable;
	bool found = false;

	for (size_t i = 0; i < modules->len && !found; i++) {
		const struct loaded_module *module =
			&g_array_index(modules, struct loaded_module, i);

		found = module->origin == origin &&
			variables_find(variables, module->module, address - origin, &variable);
		if (!found)
			continue;
		g_autofree char *field =
			variables_field(variables, module->module, variable.start, variable.offset);

		output_printable(out, variable.name);
		output_printable(out, field);
	}
	variables_free(variables);
	return found;
}

void tell_address(struct scene *scene, struct output *out, struct nrm_moment moment,
		  uint64_t address)
{
	const struct nrm_region *found = nrm_regions_find(scene_regions(scene, moment), address);

	output_printf(out, "0x%" PRIx64, address);
	if (!found)
		return;
	struct nrm_region region = *found;
	g_autofree char *text = region_describe(&region, region.origin, address);

	output_text(out, " (");
	if (!tell_variable(scene, out, moment, &region, address))
		output_printable(out, text);
	output_char(out, ')');
}

void tell_touch(struct scene *scene, struct output *out, const struct nrm_touch *touch)
{
	const char *call = nrm_syscall_name(scene->replay->info->arch, touch->call);
	struct nrm_moment after = touch->after;
	struct spot spot;

	if (touch->kind != NRM_TOUCH_STORE && touch->kind != NRM_TOUCH_EXECUTION)
		output_printf(out, call ? "the system call %s, from " : "the kernel%s, after ",
			      call ?: "");
	if (!spot_of(scene, after.task, after.index - 1, &spot)) {
		output_printf(out, "the start of thread %d\n", after.task->tid);
		return;
	}
	tell_place(scene, out, &spot);
	output_printf(
		out, ", thread %d, position %" PRIu64 "\n", after.task->tid,
		nrm_moment_position(scene->inspector,
				    nrm_moment_of(scene->inspector, after.task, after.index - 1)));
}

/* Bytes that one instruction of a loop wrote one after the other count as one write. */
static bool is_same_writer(struct scene *scene, const struct nrm_touch *a,
			   const struct nrm_touch *b)
{
	struct spot first, second;

	if (a->kind != b->kind || a->after.task != b->after.task)
		return false;
	return !a->kind || a->after.index == b->after.index ||
	       (a->kind == NRM_TOUCH_STORE &&
		spot_of(scene, a->after.task, a->after.index - 1, &first) &&
		spot_of(scene, b->after.task, b->after.index - 1, &second) &&
		first.address == second.address);
}

static void tell_doubts(struct scene *scene, struct output *out,
			const struct nrm_byte_history *byte)
{
	if (byte->rival.kind) {
		output_text(out, "  The order is unknown: this write may have come later, by ");
		tell_touch(scene, out, &byte->rival);
	}
	if (byte->doubt.kind == NRM_TOUCH_GAP) {
		output_printf(
			out,
			"  Code of thread %d that is not in the trace may have written %s; a trace of more of the run would tell.\n",
			byte->doubt.after.task->tid, byte->write.kind ? "later" : "them");
	} else if (byte->doubt.kind) {
		output_text(out, "  It takes --values to know whether they were written later by ");
		tell_touch(scene, out, &byte->doubt);
	}
}

static struct nrm_error *tell_writer(struct scene *scene, struct output *out,
				     const struct nrm_byte_history *byte, size_t first, size_t end)
{
	struct spot spot;

	if (end - first == 1)
		output_printf(out, "  Byte %zu: ", first);
	else
		output_printf(out, "  Bytes %zu to %zu: ", first, end - 1);
	if (byte->write.kind) {
		output_text(out, "written by ");
		tell_touch(scene, out, &byte->write);
		if (spot_of(scene, byte->write.after.task, byte->write.after.index - 1, &spot))
			tell_code(scene, out, &spot);
		NRM_TRY(tell_stack(scene, out, byte->write.after, NULL));
	} else {
		output_text(out, "not written in the trace\n");
	}
	tell_doubts(scene, out, byte);
	return NULL;
}

static bool is_older(const struct nrm_touch *a, const struct nrm_touch *b)
{
	return a->after.task == b->after.task ? a->after.index < b->after.index
					      : a->after.time < b->after.time;
}

struct nrm_error *tell_writers(struct scene *scene, struct output *out, struct nrm_moment moment,
			       uint64_t address, size_t size, struct writers *ret)
{
	g_autofree struct nrm_byte_history *bytes = g_new(struct nrm_byte_history, size);
	unsigned int told = 0;

	nrm_inspect_writers(scene->inspector, moment, address, size, bytes);
	*ret = (struct writers){ .single = true };
	for (size_t i = 0; i < size; i++) {
		const struct nrm_touch *write = &bytes[i].write;

		ret->single &= write->kind && !bytes[i].rival.kind && !bytes[i].doubt.kind &&
			       write->after.task == bytes->write.after.task &&
			       write->after.index == bytes->write.after.index;
		if (write->kind && (!ret->oldest.kind || is_older(write, &ret->oldest)))
			ret->oldest = *write;
	}
	for (size_t first = 0, end; first < size; first = end) {
		size_t latest = first;

		if (told++ == MOST_WRITERS) {
			output_printf(out,
				      "  Bytes from %zu on have further writers; ask for fewer.\n",
				      first);
			break;
		}
		for (end = first + 1;
		     end < size && is_same_writer(scene, &bytes[first].write, &bytes[end].write);
		     end++)
			if (bytes[end].write.kind &&
			    is_older(&bytes[latest].write, &bytes[end].write))
				latest = end;
		NRM_TRY(tell_writer(scene, out, &bytes[latest], first, end));
	}
	return NULL;
}
