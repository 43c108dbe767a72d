// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/debug/origin.h"

#include <signal.h>

#include "libnrm/bytes.h"
#include "libnrm/isa/x86_64.h"

#define MOST_STEPS 12

/* Where the value was at a moment: in a register, or in memory if that is X86_NO_REG. */
struct trail {
	struct nrm_moment moment;
	uint8_t reg;
	uint64_t address, size; /* A size of 0 with no register ends the trail. */
};

static bool decode(const struct spot *spot, struct x86_decoded *decoded, struct x86_meaning *ret)
{
	if (!x86_decode(spot->bytes, spot->length, decoded))
		return false;
	x86_meaning(decoded, spot->address, ret);
	return true;
}

static bool register_at(struct scene *scene, struct nrm_moment moment, uint8_t reg, uint64_t *ret)
{
	struct nrm_registers registers;

	nrm_inspect_registers(scene->inspector, moment, &registers);
	*ret = nrm_load64(registers.bytes[reg]);
	return registers.known[reg] >= sizeof(*ret);
}

/* Goes on at what the instruction at the trail's moment loaded. */
static void follow_load(struct scene *scene, struct trail *trail)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct nrm_inspected at;

	trail->reg = X86_NO_REG;
	trail->size = 0;
	if (nrm_inspect_instruction(scene->inspector, trail->moment.task, trail->moment.index,
				    &at) &&
	    nrm_insn_accesses_at(at.block, at.insn, at.values, at.placement.shift, accesses) &&
	    !accesses[0].write) {
		trail->address = accesses[0].address;
		trail->size = MIN(accesses[0].size, NRM_REGISTER_BYTES);
	}
}

static void follow_register(struct scene *scene, struct output *out, struct trail *trail)
{
	const struct nrm_task *task = trail->moment.task;
	const char *name = nrm_register_name(trail->reg, 0);
	struct x86_decoded decoded;
	struct x86_meaning meaning;
	uint64_t index, value;
	struct spot spot;
	uint8_t reg = trail->reg;

	output_printf(out, "  %s", name);
	if (register_at(scene, trail->moment, reg, &value))
		output_printf(out, " (0x%" PRIx64 ")", value);
	trail->reg = X86_NO_REG;
	trail->size = 0;
	if (!nrm_inspect_register_writer(scene->inspector, trail->moment, reg, &index) ||
	    !spot_of(scene, task, index, &spot) || !decode(&spot, &decoded, &meaning)) {
		output_text(
			out,
			" was set before the trace begins; a trace of more of the run would tell where\n");
		return;
	}
	trail->moment = nrm_moment_of(scene->inspector, task, index);
	output_text(out, " was set by ");
	tell_touch(scene, out,
		   &(struct nrm_touch){ .kind = NRM_TOUCH_EXECUTION,
					.after = { task, index + 1, trail->moment.time } });
	tell_code(scene, out, &spot);
	if (meaning.destination != reg || meaning.source == X86_RSP)
		return;
	if (meaning.move == X86_MOVE_LOAD)
		follow_load(scene, trail);
	else
		trail->reg = meaning.source;
}

static struct nrm_error *follow_memory(struct scene *scene, struct output *out, struct trail *trail)
{
	struct x86_decoded decoded;
	struct x86_meaning meaning;
	struct writers writers;
	struct spot spot;

	output_text(out, "  It was loaded from ");
	tell_address(scene, out, trail->moment, trail->address);
	output_text(out, ":\n");
	NRM_TRY(tell_writers(scene, out, trail->moment, trail->address, trail->size, &writers));
	struct nrm_moment after = writers.oldest.after;
	bool whole = writers.single && writers.oldest.address == trail->address;

	trail->size = 0;
	if (whole && writers.oldest.kind == NRM_TOUCH_STORE &&
	    spot_of(scene, after.task, after.index - 1, &spot) &&
	    decode(&spot, &decoded, &meaning) && meaning.move == X86_MOVE_STORE) {
		trail->moment = (struct nrm_moment){ after.task, after.index - 1, after.time };
		trail->reg = meaning.source;
	}
	return NULL;
}

/* For the branch that went to a bad address or, if it has not `completed`, was about to. */
static void start_at_branch(struct scene *scene, const struct x86_decoded *decoded, bool completed,
			    struct trail *trail)
{
	const ZydisDecodedOperand *first = &decoded->operands[0];

	if (decoded->insn.mnemonic != ZYDIS_MNEMONIC_RET &&
	    first->type == ZYDIS_OPERAND_TYPE_REGISTER)
		trail->reg = x86_general_register(first->reg.value);
	else if (completed)
		follow_load(scene, trail);
	else if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_RET &&
		 register_at(scene, trail->moment, X86_RSP, &trail->address))
		trail->size = sizeof(uint64_t);
}

static bool is_branch(const struct x86_decoded *decoded)
{
	return decoded->insn.mnemonic == ZYDIS_MNEMONIC_RET ||
	       decoded->insn.mnemonic == ZYDIS_MNEMONIC_CALL ||
	       decoded->insn.mnemonic == ZYDIS_MNEMONIC_JMP;
}

/* A string instruction has two addresses: the one that lies nearer to the fault is the bad one. */
static uint8_t nearer_of(struct scene *scene, struct nrm_moment moment, uint64_t address)
{
	uint64_t source, destination;
	bool knows_source = register_at(scene, moment, X86_RSI, &source);
	bool knows_destination = register_at(scene, moment, X86_RDI, &destination);

	if (knows_source && knows_destination)
		return address - source < address - destination ? X86_RSI : X86_RDI;
	return X86_NO_REG;
}

/* Returns a second register that is part of the address, or X86_NO_REG. */
static uint8_t start_trail(struct scene *scene, const struct nrm_event *fault, struct trail *trail)
{
	struct spot spot = spot_of_signal(fault);
	struct x86_decoded decoded;
	struct x86_meaning meaning;
	struct x86_memory memory;

	if (fault->signal.data_address == fault->signal.address) {
		trail->moment = nrm_moment_of(scene->inspector, trail->moment.task,
					      trail->moment.index - 1);
		if (spot_of(scene, trail->moment.task, trail->moment.index, &spot) &&
		    decode(&spot, &decoded, &meaning) && is_branch(&decoded))
			start_at_branch(scene, &decoded, true, trail);
		return X86_NO_REG;
	}
	if (!decode(&spot, &decoded, &meaning))
		return X86_NO_REG;
	x86_memory(&decoded, spot.address, &memory);
	if (is_branch(&decoded) && fault->signal.code == SI_KERNEL)
		start_at_branch(scene, &decoded, false, trail);
	if (trail->reg != X86_NO_REG || trail->size)
		return X86_NO_REG;
	if (decoded.insn.meta.category == ZYDIS_CATEGORY_STRINGOP && memory.count == 2) {
		trail->reg = nearer_of(scene, trail->moment, fault->signal.data_address);
		if (trail->reg != X86_NO_REG)
			return X86_NO_REG;
		meaning.index = memory.operands[1].base;
	}
	trail->reg = meaning.base == X86_RSP ? X86_NO_REG : meaning.base;
	return meaning.index;
}

static struct nrm_error *follow(struct scene *scene, struct output *out, struct trail trail)
{
	for (unsigned int step = 0; step < MOST_STEPS; step++) {
		if (trail.reg != X86_NO_REG)
			follow_register(scene, out, &trail);
		else if (trail.size)
			NRM_TRY(follow_memory(scene, out, &trail));
	}
	return NULL;
}

struct nrm_error *tell_origin(struct scene *scene, struct output *out, struct nrm_moment moment,
			      const struct nrm_event *fault)
{
	struct trail trail = { .moment = moment, .reg = X86_NO_REG };

	if (scene->replay->info->arch != NRM_ARCH_X86_64 ||
	    (fault->signal.number != SIGSEGV && fault->signal.number != SIGBUS))
		return NULL;
	uint8_t second = start_trail(scene, fault, &trail);

	if (trail.reg == X86_NO_REG && !trail.size && second == X86_NO_REG)
		return NULL;
	output_text(out, "\nWhere the bad address came from\n");
	NRM_TRY(follow(scene, out, trail));
	NRM_TRY(follow(scene, out, (struct trail){ .moment = moment, .reg = second }));
	if (!(scene->replay->info->capabilities & NRM_CAP_DATA))
		output_text(out, "  To follow it through memory, record without --no-data.\n");
	return NULL;
}
