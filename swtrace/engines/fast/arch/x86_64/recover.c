/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/arch/x86_64/recover.h"

#include <string.h>

#include "swtrace/tracer/arch/x86_64/registers.h"

#define LAHF_FLAGS 0xd5ULL
#define OVERFLOW_FLAG 0x800ULL

static int64_t find_pointer(const struct recipe *recipe, const struct cpu *cpu,
			    const struct slots *slots)
{
	uint64_t pointer =
		recipe->pointer == POINTER_IN_SLOT ? slots->pointer : cpu_get(cpu, recipe->pointer);

	if (recipe->pointer_reversed)
		pointer = __builtin_bswap64(pointer);
	return (int64_t)(pointer - recipe->advance);
}

static void restore_flags(struct cpu *cpu)
{
	uint64_t rax = cpu_get(cpu, X86_RAX);
	uint64_t flags = cpu_get(cpu, X86_RFLAGS) & ~(LAHF_FLAGS | OVERFLOW_FLAG);
	/* 1 from seto, or 0x80 once 127 has been added to it. */
	bool overflow = (uint8_t)rax == 1 || (uint8_t)rax == 0x80;

	cpu_set(cpu, X86_RFLAGS, flags | (rax >> 8 & LAHF_FLAGS) | (overflow ? OVERFLOW_FLAG : 0));
}

static void restore_registers(const struct recipe *recipe, const struct slots *slots,
			      struct cpu *cpu)
{
	if (recipe->pc_source == PC_CONSTANT)
		cpu->pc = recipe->pc;
	else
		cpu->pc =
			recipe->pc_source == PC_IN_SLOT ? slots->target : cpu_get(cpu, TARGET_REG);
	if (recipe->flags_in_rax)
		restore_flags(cpu);
	if (recipe->rcx_in_r11)
		cpu_set(cpu, X86_RCX, cpu_get(cpu, POINTER_REG));
	for (enum x86_reg reg = X86_RAX; reg <= X86_R15; reg++)
		if (recipe->saved & REG_BIT(reg))
			cpu_set(cpu, reg, slots->saved[reg]);
}

/* The stepper finishes the instruction, and needs to know how it began. */
static void suspend(const struct plan *plan, unsigned int index, const uint8_t *record,
		    struct thread *thread)
{
	const struct planned *step = &plan->steps[index];
	const struct nrm_insn *insn = &plan->insns[index];
	struct execution execution = { .before = thread->cpu };
	struct nrm_block block = plan_block(plan);
	uint64_t values[MAX_FRAGMENT_VALUES];

	memcpy(values, record + sizeof(uint32_t), step->value_count * sizeof(*values));
	insn_decode(insn->bytes, insn->length, insn->address, &execution.insn);
	for (unsigned int i = 0; i < insn->operand_count; i++)
		if (plan->operands[insn->first_operand + i].form == NRM_OPERAND_GATHER)
			execution.access_count =
				(int)nrm_insn_accesses(&block, insn, values, execution.accesses);
	for (unsigned int i = 0; i < step->capture_count; i++) {
		const struct capture *capture = &step->captures[i];

		if (capture->file == X86_FILE_GENERAL && !capture->after)
			cpu_set(&execution.before, capture->number, values[capture->slot]);
	}
	if (execution.access_count || !cpu_same_registers(&execution.before, &thread->cpu))
		step_suspend(thread, &execution);
}

/* Returns the size of the record. */
static size_t finish_record(struct cache *cache, const struct position *position, uint8_t *record,
			    struct thread *thread)
{
	const struct recipe *recipe = &position->recipe;
	const struct plan *plan = &cache->plan;
	const struct planned *last;
	uint32_t token;

	if (recipe->before_captured && plan->with_data && plan->steps[recipe->done].resumable)
		suspend(plan, recipe->done, record, thread);
	if (!recipe->done)
		return 0;
	last = &plan->steps[recipe->done - 1];
	for (unsigned int i = 0; recipe->after_missing && i < last->capture_count; i++) {
		const struct capture *capture = &last->captures[i];
		uint64_t value;

		if (!capture->after)
			continue;
		value = cpu_get(&thread->cpu, capture->number);
		memcpy(record + sizeof(token) + capture->slot * sizeof(value), &value,
		       sizeof(value));
	}
	token = cache_cut_token(cache, position->fragment, recipe->done);
	memcpy(record, &token, sizeof(token));
	return NRM_RECORD_BYTES(token);
}

void recover(struct thread *thread, struct visit *visit)
{
	struct cache *cache = visit->cache;
	bool counting = visit->flavour == FLAVOUR_COUNT;
	struct slots slots = *visit->buffer->slots;
	struct cpu *cpu = &thread->cpu;
	struct position position;
	int64_t pointer;

	cpu_set(cpu, X86_GS_BASE, visit->gs_base);
	thread->cpu_changed = true;
	visit->amount = -1;
	visit->indirect = false;
	if (!cache_locate(cache, cpu->pc - cache->arena->origin, &position))
		return;
	pointer = find_pointer(&position.recipe, cpu, &slots);
	restore_registers(&position.recipe, &slots, cpu);
	CPU_FIELD(cpu, orig_rax) = UINT64_MAX;
	visit->indirect = position.recipe.indirect || slots.indirect;
	if (pointer < visit->first || pointer > (counting ? MAX_OVERRUN_INSNS : MAX_OVERRUN_BYTES))
		return;
	visit->amount = pointer - visit->first;
	if (counting)
		visit->amount += position.recipe.done;
	else if (position.fragment)
		visit->amount += (int64_t)finish_record(cache, &position,
							visit->buffer->end + pointer, thread);
}
