// SPDX-License-Identifier: MIT
#include <glib.h>
#include <sys/reg.h>

#include "libnrm/isa/x86_64.h"
#include "swtrace/engines/driver/arch.h"

G_STATIC_ASSERT((int)PITRACE_X86_FS_BASE == X86_FS_BASE &&
		(int)PITRACE_X86_GS_BASE == X86_GS_BASE && (int)PITRACE_X86_RFLAGS == X86_RFLAGS &&
		(int)PITRACE_X86_REGISTERS == X86_REG_COUNT);

struct x86_insn {
	struct driver_insn common;
	struct x86_memory memory;
};

const uint32_t driver_arch = NRM_ARCH_X86_64;
const unsigned int driver_register_count = X86_REG_COUNT;
const unsigned int driver_stack_register = X86_RSP;
const bool driver_steps_handlers = true;

static bool delays_trap(const struct x86_decoded *decoded)
{
	const ZydisDecodedOperand *first = &decoded->operands[0];

	/* Processors differ on sti, and QEMU gives no trap after pause. */
	return decoded->insn.mnemonic == ZYDIS_MNEMONIC_STI ||
	       decoded->insn.mnemonic == ZYDIS_MNEMONIC_PAUSE ||
	       (decoded->insn.mnemonic == ZYDIS_MNEMONIC_MOV &&
		first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		first->reg.value == ZYDIS_REGISTER_SS);
}

struct driver_insn *driver_arch_decode(uint64_t address, const uint8_t *code, size_t size)
{
	struct x86_insn *insn = g_rc_box_new0(struct x86_insn);
	struct driver_insn *common = &insn->common;
	struct x86_decoded decoded;

	common->address = address;
	memcpy(common->bytes, code, size);
	if (!x86_decode(code, size, &decoded))
		return common;
	x86_facts(&decoded, address, &common->facts);
	x86_memory(&decoded, address, &insn->memory);
	common->repeats = insn->memory.repeats;
	common->resumable = insn->memory.repeats || insn->memory.needs_vectors;
	common->shadows = delays_trap(&decoded);
	return common;
}

static bool read_vector(void *context, enum x86_file file, unsigned int number,
			uint8_t out[X86_REGISTER_BYTES])
{
	const struct driver_state *state = context;

	return state->vectors &&
	       x86_xstate_read(state->vectors, state->vector_bytes, file, number, out);
}

static void convert(const struct driver_state *state, struct x86_state *ret)
{
	memcpy(ret->regs, state->registers, sizeof(ret->regs));
	ret->read_register = read_vector;
	ret->context = (void *)state;
}

int driver_arch_accesses(const struct driver_insn *insn, const struct driver_state *before,
			 const uint64_t *after, struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	const struct x86_memory *memory = &((const struct x86_insn *)insn)->memory;
	struct x86_state state;

	if (!insn->facts.length)
		return -1;
	if (!memory->count)
		return 0;
	convert(before, &state);
	return x86_accesses(memory, &state, after, out);
}

struct nrm_hint driver_arch_hint(const struct driver_insn *insn, const struct driver_state *before)
{
	const struct x86_memory *memory = &((const struct x86_insn *)insn)->memory;
	struct x86_state state;

	if (!memory->hint.form)
		return (struct nrm_hint){ 0 };
	convert(before, &state);
	return x86_hint(memory, &state);
}

void driver_arch_general_registers(const uint64_t *registers, uint64_t address, elf_gregset_t out)
{
	static const int places[] = { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI,
				      R8,  R9,	R10, R11, R12, R13, R14, R15 };

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
		out[places[i]] = registers[i];
	out[RIP] = address;
}

void driver_arch_store_registers(const struct driver_insn *insn, const struct driver_state *after,
				 struct track *track, uint64_t time)
{
	struct x86_register written[X86_MAX_WRITTEN];
	struct x86_decoded decoded;
	struct x86_state state;
	struct nrm_event event;

	if (!x86_decode(insn->bytes, insn->facts.length, &decoded))
		return;
	convert(after, &state);
	for (unsigned int i = 0, count = x86_written_registers(&decoded, written); i < count; i++) {
		if (!x86_register_event(&written[i], &state, &event))
			continue;
		event.time = time;
		track_event(track, &event);
	}
}
