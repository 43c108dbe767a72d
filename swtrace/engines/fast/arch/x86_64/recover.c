/* SPDX-License-Identifier: MIT */
/* Finds the program's own state in a thread that has stopped anywhere in the cache. */
#include <string.h>
#include <sys/uio.h>

#include "swtrace/engines/fast/arch/x86_64/emit.h"
#include "swtrace/engines/fast/arch/x86_64/entries.h"
#include "swtrace/tracer/arch/x86_64/registers.h"

#define LAHF_FLAGS 0xd5ULL
#define OVERFLOW_FLAG 0x800ULL
#define SCRATCH (REG_BIT(X86_RAX) | REG_BIT(X86_RDX) | REG_BIT(X86_RSI) | REG_BIT(X86_RDI))

/* `word` is rax after lahf and seto. */
static void restore_flags(struct cpu *cpu, uint64_t word)
{
	uint64_t flags = cpu_get(cpu, X86_RFLAGS) & ~(LAHF_FLAGS | OVERFLOW_FLAG);
	/* 1 from seto, or 0x80 once 127 has been added to it. */
	bool overflow = (uint8_t)word == 1 || (uint8_t)word == 0x80;

	cpu_set(cpu, X86_RFLAGS, flags | (word >> 8 & LAHF_FLAGS) | (overflow ? OVERFLOW_FLAG : 0));
}

static void restore_registers(struct cpu *cpu, uint32_t saved, const struct slots *slots)
{
	for (enum x86_reg reg = X86_RAX; reg <= X86_R15; reg++)
		if (saved & REG_BIT(reg))
			cpu_set(cpu, reg, slots->saved[reg]);
}

bool translator_recover_runtime(uint32_t offset, const struct slots *slots, struct cpu *cpu,
				struct recovery *ret)
{
	uint32_t saved = REG_BIT(POINTER_REG) | REG_BIT(TARGET_REG);
	unsigned int state = 0;

	if (offset >= (size_t)(runtime_code_end - runtime_code))
		return false;
	for (const struct runtime_state *at = runtime_states;
	     at < runtime_states_end && at->offset <= offset; at++)
		state = at->state;
	*ret = (struct recovery){
		.pointer_known = !(state & KEPT_PROGRESS),
		.pointer = cpu_get(cpu, POINTER_REG),
		.indirect = state & STATE_RETURNED,
		.call_due = state & STATE_CALL_DUE,
		.call_returning = state & STATE_CALLED,
	};
	cpu->pc = state & KEPT_TARGET ? slots->target : cpu_get(cpu, TARGET_REG);
	if (state & STATE_CALLED) {
		cpu->pc = slots->call_end;
		cpu_set(cpu, X86_RCX, cpu->pc);
		return true;
	}
	saved |= (state & KEPT_RCX ? REG_BIT(X86_RCX) : 0) | (state & KEPT_SCRATCH ? SCRATCH : 0);
	if (state & STATE_AT_CALL)
		saved &= ~REG_BIT(X86_RAX);
	if (state & KEPT_FLAGS)
		restore_flags(cpu, slots->flags);
	restore_registers(cpu, saved, slots);
	return true;
}

static bool follow_recipe(const struct assembler *as, const struct slots *slots, struct cpu *cpu,
			  struct recovery *ret)
{
	const struct recipe *recipe = &as->probed;

	if (!as->probe_found)
		return false;
	*ret = (struct recovery){
		.pointer_known = true,
		.pointer = cpu_get(cpu, recipe->pointer) - recipe->advance,
		.done = recipe->done,
		.timed = recipe->timed,
		.indirect = recipe->indirect,
		.values_before = recipe->before_captured,
		.values_after = recipe->after_missing,
	};
	if (recipe->pc_source == PC_CONSTANT)
		cpu->pc = recipe->pc;
	else
		cpu->pc =
			recipe->pc_source == PC_IN_SLOT ? slots->target : cpu_get(cpu, TARGET_REG);
	if (recipe->flags_in_rax)
		restore_flags(cpu, cpu_get(cpu, X86_RAX));
	restore_registers(cpu, recipe->saved, slots);
	return true;
}

bool translator_recover_stub(struct code *code, uint64_t pc, bool looks_up, uint32_t offset,
			     const struct slots *slots, struct cpu *cpu, struct recovery *ret)
{
	struct assembler as = assembler_for(code, offset);

	emit_stub(&as, pc, looks_up);
	return follow_recipe(&as, slots, cpu, ret);
}

bool translator_recover_fragment(struct code *code, struct emission *emission, uint32_t offset,
				 const struct slots *slots, struct cpu *cpu, struct recovery *ret)
{
	struct assembler as = assembler_for(code, offset);

	emit_fragment(&as, emission);
	return follow_recipe(&as, slots, cpu, ret);
}

/* Whoever finishes the instruction needs to know how it began. */
static bool find_unfinished(const struct plan *plan, unsigned int index, const struct cpu *cpu,
			    const uint8_t *recorded, struct execution *ret)
{
	const struct machine_step *step = plan->steps[index].machine;
	const struct nrm_insn *insn = &plan->insns[index];
	struct nrm_block block = plan_block(plan);
	uint64_t values[MAX_FRAGMENT_VALUES];

	*ret = (struct execution){ .before = *cpu };
	memcpy(values, recorded, plan->steps[index].value_count * sizeof(*values));
	insn_decode(insn->bytes, insn->length, insn->address, &ret->insn);
	for (unsigned int i = 0; i < insn->operand_count; i++)
		if (plan->operands[insn->first_operand + i].form == NRM_OPERAND_GATHER)
			ret->access_count =
				(int)nrm_insn_accesses(&block, insn, values, ret->accesses);
	for (unsigned int i = 0; i < step->capture_count; i++) {
		const struct capture *capture = &step->captures[i];

		if (capture->file == X86_FILE_GENERAL && !capture->after)
			cpu_set(&ret->before, capture->number, values[capture->slot]);
	}
	return ret->access_count || !cpu_same_registers(&ret->before, cpu);
}

/* The thread has stopped right behind the instruction, so it still shows what was to be captured.
 */
static void complete_captures(const struct plan *plan, unsigned int index, pid_t tid,
			      const struct cpu *cpu, uint8_t *values)
{
	const struct machine_step *step = plan->steps[index].machine;
	const struct nrm_block block = plan_block(plan);
	uint64_t flags = cpu_get(cpu, X86_RFLAGS), recorded[MAX_FRAGMENT_VALUES];

	memcpy(recorded, values, plan->steps[index].value_count * sizeof(*recorded));
	for (const struct capture *capture = step->captures;
	     capture < step->captures + step->capture_count; capture++) {
		uint64_t words[X86_REGISTER_BYTES / sizeof(uint64_t)] = { 0 };
		struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];

		if (!capture->after)
			continue;
		if (capture->file == CAPTURE_MEMORY) {
			nrm_insn_accesses(&block, &plan->insns[index], recorded, accesses);
			process_vm_readv(
				tid, &(struct iovec){ words, accesses[capture->number].size }, 1,
				&(struct iovec){ (void *)accesses[capture->number].address,
						 accesses[capture->number].size },
				1, 0);
		} else if (capture->file != X86_FILE_GENERAL) {
			cpu_read_register(tid, capture->file, capture->number, (uint8_t *)words);
		} else if (capture->number == X86_RFLAGS) {
			words[0] = (flags & 0xff) << 8 | !!(flags & OVERFLOW_FLAG);
		} else {
			words[0] = cpu_get(cpu, capture->number);
		}
		memcpy(values + capture->slot * sizeof(*words), words,
		       capture->words * sizeof(*words));
	}
}

void translator_begin_record(const struct plan *plan, const struct cpu *before, uint8_t *values)
{
	const struct machine_step *step = plan->steps[0].machine;

	for (const struct capture *capture = step->captures;
	     capture < step->captures + step->capture_count; capture++) {
		if (capture->after)
			continue;
		uint64_t value = cpu_get(before, capture->number);

		memcpy(values + capture->slot * sizeof(value), &value, sizeof(value));
	}
}

bool translator_finish_record(const struct plan *plan, const struct recovery *recovery, pid_t tid,
			      const struct cpu *cpu, uint8_t *values, struct execution *ret)
{
	if (recovery->done && recovery->values_after)
		complete_captures(plan, recovery->done - 1, tid, cpu, values);
	return recovery->values_before && plan->with_data &&
	       plan->steps[recovery->done].machine->resumable &&
	       find_unfinished(plan, recovery->done, cpu, values, ret);
}
