// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/references.h"

static bool is_hint(const struct nrm_operand *operand)
{
	return operand->form == NRM_OPERAND_PREFETCH || operand->form == NRM_OPERAND_FLUSH;
}

/* False when the operand is more than a base, a scaled index and constants. */
static bool describe(const struct nrm_operand *operand, uint64_t longest, struct reference *ret)
{
	const bool has_segment = operand->segment != NRM_NO_VALUE;
	const uint8_t index = has_segment ? operand->segment : operand->index;

	if (operand->form != NRM_OPERAND_PLAIN || operand->size > longest ||
	    (operand->flags & NRM_OPERAND_ADDRESS32) ||
	    (has_segment && operand->index != NRM_NO_VALUE))
		return false;
	ret->displacement = operand->displacement;
	ret->size = operand->size;
	ret->use = operand->flags & NRM_OPERAND_WRITE ? REFERENCE_WRITE : REFERENCE_READ;
	ret->base_mask = operand->base == NRM_NO_VALUE ? 0 : -1;
	ret->base = ret->base_mask ? operand->base : 0;
	ret->index_mask = index == NRM_NO_VALUE ? 0 : -1;
	ret->index = ret->index_mask ? index : 0;
	ret->index_shift = has_segment ? 0 : operand->shift;
	ret->shift_mask = operand->flags & NRM_OPERAND_RELATIVE ? -1 : 0;
	return true;
}

static bool same_place(const struct nrm_operand *a, const struct nrm_operand *b)
{
	return a->displacement == b->displacement && a->size == b->size && a->form == b->form &&
	       a->segment == b->segment && a->base == b->base && a->index == b->index &&
	       a->shift == b->shift && (a->flags ^ b->flags) == NRM_OPERAND_WRITE;
}

struct references *references_new(const struct nrm_code *code, uint64_t longest)
{
	const struct nrm_block *raw = code->raw;
	struct references *references =
		g_malloc(sizeof(*references) + raw->insn_count * sizeof(references->list[0]));

	references->count = 0;
	for (uint32_t i = 0; i < raw->insn_count; i++) {
		const unsigned int count = raw->insns[i].operand_count;
		const struct nrm_operand *operands =
			count ? &raw->operands[raw->insns[i].first_operand] : NULL;
		struct reference reference = { .site = code->sites[i]->id, .insn = i };
		const bool modifies = count == 2 && same_place(&operands[0], &operands[1]);

		if (!count || (count == 1 && is_hint(operands)))
			continue;
		if ((count == 1 || modifies) && describe(operands, longest, &reference) && modifies)
			reference.use = REFERENCE_READ | REFERENCE_WRITE;
		references->list[references->count++] = reference;
	}
	return g_realloc(references,
			 sizeof(*references) + references->count * sizeof(references->list[0]));
}

void reference_evaluate(const struct reference *reference, const struct nrm_executed_block *block,
			uint64_t longest, reference_fn *visit, void *context)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	const unsigned int count = nrm_executed_accesses(block, reference->insn, accesses);

	for (unsigned int i = 0; i < count; i++) {
		const struct nrm_access access = accesses[i], *next = &accesses[i + 1];
		unsigned int use = access.write ? REFERENCE_WRITE : REFERENCE_READ;

		if (i + 1 < count && !access.write && next->write &&
		    next->address == access.address && next->size == access.size) {
			use |= REFERENCE_WRITE;
			i++;
		}
		for (uint64_t done = 0, part; done < access.size; done += part) {
			part = access.size <= longest
				       ? access.size
				       : MIN(access.size - done,
					     longest - (access.address + done) % longest);
			visit(context, reference->site, access.address + done, part, use);
		}
	}
}
