/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/standalone/isa.h"

const struct isa *isa;

bool isa_describe_plainly(struct qemu_insn *insn)
{
	struct nrm_facts facts;

	if (!nrm_decode(isa->arch, insn->bytes, insn->length, 0, &facts)) {
		insn->access = QEMU_ACCESS_UNKNOWN;
		return false;
	}
	insn->flow = facts.flow;
	insn->places[0] = facts.flags & (NRM_FACT_LOAD | NRM_FACT_STORE);
	insn->size = facts.access_size;
	if (insn->places[0])
		insn->access = insn->size ? QEMU_ACCESS_PLAIN : QEMU_ACCESS_UNKNOWN;
	return true;
}
