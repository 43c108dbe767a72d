/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/inspection.h"

#include "post/debug/origin.h"

/* Of a longer access, only these first bytes are shown and followed. */
#define LONGEST_VALUE 64

/* The inspector counts the instructions of all threads, and the page those that are selected. */
bool view_can_inspect(const struct view *view)
{
	return view->traced && !view->replay->settings.tid;
}

static bool moment_at(struct view *view, uint64_t position, struct nrm_moment *ret)
{
	if (!view->inspector)
		view->inspector = nrm_inspector_new(view->replay->trace);
	return view_can_inspect(view) && nrm_moment_at(view->inspector, position, ret);
}

/* As a number in the trace's byte order, with "??" for a byte whose state is not known. */
static json_t *value_to_json(const uint8_t *bytes, const uint8_t *states, size_t size)
{
	GString *text = g_string_new("");

	while (size--)
		if (states && states[size] != NRM_BYTE_KNOWN)
			g_string_append(text, "??");
		else
			g_string_append_printf(text, "%02x", bytes[size]);
	return json_take_text(g_string_free(text, false));
}

static json_t *registers_to_json(struct view *view, struct nrm_moment moment)
{
	g_autofree struct nrm_registers *registers = g_new(struct nrm_registers, 1);
	json_t *list = json_array();

	nrm_inspect_registers(view->inspector, moment, registers);
	for (uint32_t id = 0; id < NRM_REGISTER_LIMIT; id++) {
		const char *name =
			registers->known[id] ? nrm_register_name(id, registers->known[id]) : NULL;

		if (name)
			json_array_append_new(list,
					      json_pack("[s o]", name,
							value_to_json(registers->bytes[id], NULL,
								      registers->known[id])));
	}
	return list;
}

static unsigned int accesses_at(struct view *view, struct nrm_moment moment,
				struct nrm_access ret[NRM_MAX_INSN_ACCESSES])
{
	struct nrm_inspected ran;

	if (!nrm_inspect_instruction(view->inspector, moment.task, moment.index, &ran))
		return 0;
	return nrm_insn_accesses_at(ran.block, ran.insn, ran.values, ran.placement.shift, ret);
}

json_t *view_values(struct view *view, uint64_t position)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct nrm_moment before;
	json_t *data = json_array();

	if (!moment_at(view, position, &before))
		return json_pack("{s[] so}", "registers", "data", data);

	const struct nrm_moment after =
		nrm_moment_of(view->inspector, before.task, before.index + 1);
	const bool has_data = view->replay->info->capabilities & NRM_CAP_VALUES;

	/* A load shows what it got only once it has run. */
	for (unsigned int i = 0, count = has_data ? accesses_at(view, before, accesses) : 0;
	     i < count; i++) {
		const size_t size = MIN(accesses[i].size, LONGEST_VALUE);
		const bool is_overwritten = !accesses[i].write && accesses[count - 1].write &&
					    accesses[count - 1].address == accesses[i].address;
		uint8_t bytes[LONGEST_VALUE], states[LONGEST_VALUE];

		nrm_inspect_memory(view->inspector, is_overwritten ? before : after,
				   accesses[i].address, size, bytes, states);
		json_array_append_new(data, value_to_json(bytes, states, size));
	}
	return json_pack("{so so}", "registers", registers_to_json(view, before), "data", data);
}

static bool is_later(struct view *view, const struct nrm_touch *a, const struct nrm_touch *b)
{
	return a->kind && (!b->kind || nrm_moment_position(view->inspector, a->after) >
					       nrm_moment_position(view->inspector, b->after));
}

json_t *view_writer(struct view *view, uint64_t position, uint64_t access)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct nrm_byte_history bytes[LONGEST_VALUE];
	struct nrm_moment moment;

	if (!moment_at(view, position, &moment) || access >= accesses_at(view, moment, accesses))
		return json_object();

	const size_t size = MIN(accesses[access].size, LONGEST_VALUE);
	const struct nrm_byte_history *last = bytes;

	nrm_inspect_writers(view->inspector, moment, accesses[access].address, size, bytes);
	for (size_t i = 1; i < size; i++)
		if (is_later(view, &bytes[i].write, &last->write))
			last = &bytes[i];
	if (!size || !last->write.kind)
		return json_object();

	/* Other threads may run between the instruction and the moment after it. */
	const struct nrm_moment writer = nrm_moment_of(view->inspector, last->write.after.task,
						       MAX(last->write.after.index, 1) - 1);

	return json_pack("{sI sb sb sb}", "at",
			 json_count(nrm_moment_position(view->inspector, writer)), "byKernel",
			 last->write.kind != NRM_TOUCH_STORE, "raced", last->rival.kind != 0,
			 "doubted", last->doubt.kind != 0);
}

static struct nrm_error *write_origin(struct view *view, struct output *out)
{
	struct scene scene;
	struct nrm_error *error = scene_open(view->replay, NRM_ALL, &scene);
	const struct nrm_event *fault = &scene.ending.fault;

	if (!error && fault->kind)
		error = tell_origin(
			&scene, out,
			(struct nrm_moment){ scene.last.task, fault->position, fault->time },
			fault);
	scene_close(&scene);
	return error;
}

struct nrm_error *view_origin(struct view *view, char **ret)
{
	g_autoptr(GString) text = g_string_new("");
	struct output *out = output_open_text(text);
	struct nrm_error *error = write_origin(view, out);

	output_flush(out);
	output_discard(out);
	*ret = g_strdup(g_strstrip(text->str));
	return error;
}
