// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/callstack/segments.h"

#include <string.h>

/* Callers in the same module skip the two instructions that set up the TOC pointer. */
#define POWER_LOCAL_ENTRY 8

void segmenter_init(struct segmenter *segmenter, struct replay *replay)
{
	*segmenter = (struct segmenter){
		.replay = replay,
		.blocks = TABLE_NEW(struct segmented_block *),
		.family_of_function = TABLE_NEW(uint32_t),
		.families = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
}

void segmenter_clear(struct segmenter *segmenter)
{
	for (size_t id = 0; id < segmenter->blocks->len; id++)
		g_free(g_array_index(segmenter->blocks, struct segmented_block *, id));
	g_array_unref(segmenter->blocks);
	g_array_unref(segmenter->family_of_function);
	g_hash_table_unref(segmenter->families);
}

static uint32_t family_of(struct segmenter *segmenter, const struct nrm_function *function)
{
	uint32_t *family = TABLE_AT(segmenter->family_of_function, uint32_t, function->id);
	const char *name = function->linkage_name;

	if (*family)
		return *family;

	size_t length = function->flags & NRM_FUNCTION_COLD ? (size_t)(strstr(name, ".cold") - name)
							    : strlen(name);
	char *key = g_strdup_printf("%s\n%.*s", function->module_path, (int)length, name);

	*family = GPOINTER_TO_UINT(g_hash_table_lookup(segmenter->families, key));
	if (!*family)
		*family = function->id << 1;
	g_hash_table_insert(segmenter->families, key, GUINT_TO_POINTER(*family));
	return *family;
}

static enum transfer transfer_of(const struct nrm_site *site)
{
	switch (site->facts.flow) {
	case NRM_FLOW_CALL:
	case NRM_FLOW_INDIRECT_CALL:
		return TRANSFER_CALL;
	case NRM_FLOW_RETURN:
	case NRM_FLOW_INTERRUPT_RETURN:
		return TRANSFER_RETURN;
	case NRM_FLOW_INDIRECT_JUMP:
		return TRANSFER_FAR;
	default:
		return TRANSFER_NEAR;
	}
}

static const struct nrm_operand *find_stack_slot(const struct nrm_block *block, uint32_t index,
						 enum transfer exit)
{
	const struct nrm_insn *insn = &block->insns[index];

	for (unsigned int i = 0; i < insn->operand_count; i++) {
		const struct nrm_operand *operand = &block->operands[insn->first_operand + i];

		if (exit == (operand->flags & NRM_OPERAND_WRITE ? TRANSFER_CALL
								: TRANSFER_RETURN) &&
		    operand->form == NRM_OPERAND_PLAIN && operand->base != NRM_NO_VALUE &&
		    operand->index == NRM_NO_VALUE)
			return operand;
	}
	return NULL;
}

static bool is_entry(uint32_t arch, const struct nrm_site *site)
{
	uint64_t offset = site->module_address - site->function->start;
	bool power = arch == NRM_ARCH_PPC64LE || arch == NRM_ARCH_PPC64;

	return !(site->function->flags & (NRM_FUNCTION_UNNAMED | NRM_FUNCTION_COLD)) &&
	       (!offset || (power && offset == POWER_LOCAL_ENTRY));
}

struct segmented_block *segmenter_cut(struct segmenter *segmenter, uint32_t id)
{
	const struct nrm_code *block = replay_block(segmenter->replay, id);
	struct segmented_block *cut =
		g_malloc(sizeof(*cut) + block->insn_count * sizeof(struct segment));
	bool kernel = block->raw->flags & NRM_BLOCK_KERNEL;

	*cut = (struct segmented_block){ .block = block, .value_count = block->value_count };
	for (uint32_t first = 0, last = 0; first < block->insn_count; first = ++last) {
		const struct nrm_site *site = block->sites[first];

		while (last + 1 < block->insn_count &&
		       block->sites[last + 1]->function == site->function &&
		       transfer_of(block->sites[last]) == TRANSFER_NEAR)
			last++;

		enum transfer exit = transfer_of(block->sites[last]);

		cut->segments[cut->count++] = (struct segment){
			.address = site->address,
			.family = family_of(segmenter, site->function) | kernel,
			.function = site->function->id,
			.first = first,
			.count = last - first + 1,
			.exit = exit,
			.at_entry = is_entry(segmenter->replay->info->arch, site),
			.is_thunk = site->function->flags & NRM_FUNCTION_THUNK,
			.is_named = !(site->function->flags & NRM_FUNCTION_UNNAMED),
			.last = block->sites[last],
			.stack_slot = find_stack_slot(block->raw, last, exit),
		};
	}
	return g_realloc(cut, sizeof(*cut) + cut->count * sizeof(struct segment));
}
