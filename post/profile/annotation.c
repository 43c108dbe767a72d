// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/annotation.h"

#include <string.h>

#include "post/code/disasm.h"
#include "post/io/numbers.h"

struct annotation *annotation_new(const char *name, const char *module_path, uint32_t arch,
				  uint64_t start)
{
	struct annotation *annotation = g_new(struct annotation, 1);

	*annotation = (struct annotation){
		.arch = arch,
		.start = start,
		.insns = TABLE_NEW(struct annotated_insn),
		.owned = g_ptr_array_new_with_free_func(g_free),
	};
	annotation->name = annotation_keep(annotation, g_strdup(name));
	annotation->module_path = annotation_keep(annotation, g_strdup(module_path));
	return annotation;
}

void annotation_free(struct annotation *annotation)
{
	g_array_unref(annotation->insns);
	g_ptr_array_unref(annotation->owned);
	g_free(annotation);
}

const char *annotation_keep(struct annotation *annotation, char *text)
{
	g_ptr_array_add(annotation->owned, text);
	return text;
}

static const char *cost_note(const struct nrm_facts *facts)
{
	if (facts->flow == NRM_FLOW_SYSCALL)
		return "system call";
	if (facts->category == NRM_CATEGORY_DIVIDE)
		return "division or root: slow, and barely pipelined";
	if (facts->category == NRM_CATEGORY_STRING)
		return "string operation: slow to start";
	if (facts->category != NRM_CATEGORY_ATOMIC)
		return NULL;
	return facts->flags & (NRM_FACT_LOAD | NRM_FACT_STORE)
		       ? "locked operation: needs the cache line alone"
		       : "fence: waits for earlier accesses";
}

unsigned int annotation_add(struct annotation *annotation, struct disasm *disasm,
			    const uint8_t *bytes, size_t size, uint64_t address)
{
	struct annotated_insn *insn =
		TABLE_AT(annotation->insns, struct annotated_insn, annotation->insns->len);
	unsigned int length;

	insn->address = address;
	insn->text = "(the code is not at hand)";
	if (!size || !disasm)
		return 1;
	insn->text = annotation_keep(annotation,
				     g_strdup(disasm_bytes(disasm, bytes, size, address, &length)));
	if (!nrm_decode(annotation->arch, bytes, size, address, &insn->facts))
		insn->facts.length = length;
	memcpy(insn->bytes, bytes, MIN(MIN(size, insn->facts.length), sizeof(insn->bytes)));
	insn->note = cost_note(&insn->facts);
	return insn->facts.length;
}

struct annotated_insn *annotation_find(const struct annotation *annotation, uint64_t address)
{
	unsigned int low = 0, high = annotation->insns->len;

	while (low < high) {
		unsigned int middle = low + (high - low) / 2;

		if (annotation_insn(annotation, middle)->address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	struct annotated_insn *insn = low ? annotation_insn(annotation, low - 1) : NULL;

	return insn && address - insn->address < MAX(insn->facts.length, 1U) ? insn : NULL;
}

static struct annotated_insn *branch_target(const struct annotation *annotation,
					    const struct annotated_insn *insn)
{
	if (!(insn->facts.flags & NRM_FACT_TARGET) || insn->facts.flow == NRM_FLOW_CALL)
		return NULL;
	struct annotated_insn *target = annotation_find(annotation, insn->facts.target);

	return target && target->address == insn->facts.target ? target : NULL;
}

static void add_labels(struct annotation *annotation)
{
	unsigned int count = annotation->insns->len, labels = 0;
	struct annotated_insn *target;

	for (unsigned int i = 0; i < count; i++)
		if ((target = branch_target(annotation, annotation_insn(annotation, i))))
			target->label = 1;
	for (unsigned int i = 0; i < count; i++)
		if (annotation_insn(annotation, i)->label)
			annotation_insn(annotation, i)->label = ++labels;
	for (unsigned int i = 0; i < count; i++)
		if ((target = branch_target(annotation, annotation_insn(annotation, i))))
			annotation_insn(annotation, i)->target_label = target->label;
}

void annotation_finish(struct annotation *annotation, struct sources *sources,
		       const struct nrm_module *module)
{
	for (unsigned int i = 0; i < annotation->insns->len; i++) {
		struct annotated_insn *insn = annotation_insn(annotation, i);
		struct source_frame frames[SOURCE_MAX_FRAMES];

		insn->frame_count = source_frames(sources, module, insn->address, frames);
		insn->frames = (void *)annotation_keep(
			annotation, g_memdup2(frames, insn->frame_count * sizeof(*frames)));
	}
	add_labels(annotation);
}

static int compare_spots(const void *left, const void *right)
{
	const struct profile_spot *a = left, *b = right;

	return order_of(a->address, b->address);
}

/* With one of no weight for each call, so that every address that has a weight gets a row. */
static GArray *spots_of(const struct profile *profile, const struct nrm_function *function)
{
	GArray *spots = TABLE_NEW(struct profile_spot);

	for (unsigned int i = 0; i < profile->spots.items->len; i++) {
		const struct profile_spot *spot =
			&TALLY_ITEMS(profile->spots, struct profile_spot)[i];

		if (spot->function == function->id)
			g_array_append_vals(spots, spot, 1);
	}
	for (unsigned int i = 0; i < profile->calls.items->len; i++) {
		const struct profile_call *call =
			&TALLY_ITEMS(profile->calls, struct profile_call)[i];

		if (call->caller == function->id && call->address)
			g_array_append_vals(spots,
					    &(struct profile_spot){ .address = call->address }, 1);
	}
	g_array_sort(spots, compare_spots);
	return spots;
}

static void add_code(struct annotation *annotation, struct replay *replay,
		     const struct nrm_function *function, const GArray *spots)
{
	struct disasm *disasm = disasm_new(annotation->arch);
	const struct profile_spot *spot = (void *)spots->data, *last = spot + spots->len;
	uint64_t address = function->start, end = function->start + function->size;

	while (address < end || spot < last) {
		size_t size = 0;
		const uint8_t *code = NULL;
		bool swept = address < end && disasm &&
			     (code = source_code(replay_sources(replay), function->module, address,
						 &size));

		if (!swept && spot == last)
			break;
		if (!swept) {
			address = spot->address;
			size = 0;
		}
		if (spot < last && spot->address == address && spot->site) {
			code = spot->site->bytes;
			size = spot->site->facts.length;
		}
		unsigned int length = annotation_add(annotation, disasm, code, size, address);

		if (!g_uint64_checked_add(&address, address, length))
			break;
		while (spot < last && spot->address < address)
			spot++;
	}
	disasm_free(disasm);
}

static void add_weights(struct annotation *annotation, const struct profile *profile,
			const struct nrm_function *function, const GArray *spots)
{
	for (unsigned int i = 0; i < spots->len; i++) {
		const struct profile_spot *spot = &g_array_index(spots, struct profile_spot, i);
		struct annotated_insn *insn = annotation_find(annotation, spot->address);

		annotation->weight += spot->weight;
		if (!insn)
			continue;
		insn->weight += spot->weight;
		insn->executions += spot->executions;
		insn->taken += spot->taken;
		insn->not_taken += spot->not_taken;
	}
	for (unsigned int i = 0; i < profile->calls.items->len; i++) {
		const struct profile_call *call =
			&TALLY_ITEMS(profile->calls, struct profile_call)[i];
		struct annotated_insn *insn = call->caller == function->id
						      ? annotation_find(annotation, call->address)
						      : NULL;

		if (!insn)
			continue;
		insn->called_weight += call->weight;
		if (call->weight > insn->callee_weight) {
			insn->callee_weight = call->weight;
			insn->callee = replay_function(profile->replay, call->callee);
		}
	}
}

struct annotation *annotate_function(const struct profile *profile,
				     const struct nrm_function *function)
{
	struct replay *replay = profile->replay;
	g_autoptr(GArray) spots = spots_of(profile, function);
	struct annotation *annotation = annotation_new(function->name, function->module_path,
						       replay->info->arch, function->start);

	add_code(annotation, replay, function, spots);
	add_weights(annotation, profile, function, spots);
	annotation_finish(annotation, replay_sources(replay), function->module);
	return annotation;
}
