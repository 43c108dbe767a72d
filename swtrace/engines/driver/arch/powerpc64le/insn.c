// SPDX-License-Identifier: MIT
#include <asm/ptrace.h>
#include <glib.h>

#include "libnrm/isa/ppc64.h"
#include "swtrace/engines/driver/arch.h"

struct power_insn {
	struct driver_insn common;
	struct ppc64_insn decoded;
};

const uint32_t driver_arch = NRM_ARCH_PPC64LE;
const unsigned int driver_register_count = PITRACE_POWER_REGISTERS;
const unsigned int driver_stack_register = 1;
const bool driver_steps_handlers = false;

struct driver_insn *driver_arch_decode(uint64_t address, const uint8_t *code, size_t size)
{
	struct power_insn *insn = g_rc_box_new0(struct power_insn);

	insn->common.address = address;
	memcpy(insn->common.bytes, code, size);
	if (ppc64_decode(code, size, false, &insn->decoded))
		ppc64_facts(&insn->decoded, address, &insn->common.facts);
	return &insn->common;
}

int driver_arch_accesses(const struct driver_insn *insn, const struct driver_state *before,
			 const uint64_t *after G_GNUC_UNUSED,
			 struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	const struct ppc64_insn *decoded = &((const struct power_insn *)insn)->decoded;

	if (!decoded->opcode)
		return -1;
	return ppc64_access(decoded, insn->address, before->registers,
			    before->registers[PITRACE_POWER_XER], out);
}

struct nrm_hint driver_arch_hint(const struct driver_insn *insn, const struct driver_state *before)
{
	return ppc64_hint(&((const struct power_insn *)insn)->decoded, before->registers);
}

void driver_arch_general_registers(const uint64_t *registers, uint64_t address, elf_gregset_t out)
{
	memcpy(out, registers, PITRACE_POWER_LR * sizeof(*registers));
	out[PT_NIP] = address;
	out[PT_LNK] = registers[PITRACE_POWER_LR];
}

void driver_arch_store_registers(const struct driver_insn *insn, const struct driver_state *after,
				 struct track *track, uint64_t time)
{
	const struct ppc64_insn *decoded = &((const struct power_insn *)insn)->decoded;
	const uint64_t *registers = after->registers;
	const struct ppc64_state state = {
		.gprs = registers,
		.lr = registers[PITRACE_POWER_LR],
		.ctr = registers[PITRACE_POWER_CTR],
		.xer = registers[PITRACE_POWER_XER],
		.cr = registers[PITRACE_POWER_CR],
	};
	struct nrm_event events[PPC64_MAX_REGISTER_EVENTS];
	unsigned int count = decoded->opcode ? ppc64_register_events(decoded, &state, events) : 0;

	for (unsigned int i = 0; i < count; i++) {
		events[i].time = time;
		track_event(track, &events[i]);
	}
}
