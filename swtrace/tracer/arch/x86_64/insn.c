/* SPDX-License-Identifier: MIT */
/* What one x86-64 instruction does when it is stepped. */
#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include "swtrace/tracer/arch/x86_64/registers.h"

#define LONG_REPEAT 3
#define RESUME_FLAG 0x10000ULL
#define LEGACY_SYSCALL_VECTOR 0x80

enum flag_use {
	FLAGS_UNUSED,
	FLAGS_PUSHED,
	FLAGS_POPPED,
};

struct __attribute__((may_alias)) detail {
	struct x86_memory memory;
	enum flag_use flags;
};

_Static_assert(sizeof(struct detail) <= sizeof(((struct insn *)0)->detail), "detail is too small");

/* The vector registers, fetched when the first is needed. */
struct vectors {
	pid_t tid;
	size_t size;
	uint8_t area[4096];
};

static const struct detail *detail_of(const struct insn *insn)
{
	return (const struct detail *)insn->detail;
}

static uint32_t register_bit(unsigned int reg)
{
	return reg <= X86_R15 ? 1U << reg : 0;
}

static void find_registers(const struct x86_decoded *decoded, struct insn *insn)
{
	const struct x86_memory *memory = &detail_of(insn)->memory;
	struct x86_register written[X86_MAX_WRITTEN];
	unsigned int count = x86_written_registers(decoded, written);

	for (unsigned int i = 0; i < count; i++)
		if (written[i].file == X86_FILE_GENERAL)
			insn->written_registers |= register_bit(written[i].number);
	for (unsigned int i = 0; i < memory->count; i++) {
		const struct x86_operand *operand = &memory->operands[i];

		if (operand->form != NRM_OPERAND_PLAIN || operand->twist)
			insn->address_registers = UINT32_MAX;
		insn->address_registers |= register_bit(operand->base);
		insn->address_registers |= register_bit(operand->index);
	}
	if (memory->hint.form)
		insn->address_registers |=
			register_bit(memory->hint.base) | register_bit(memory->hint.index);
}

void insn_decode(const uint8_t *bytes, size_t size, uint64_t address, struct insn *ret)
{
	struct detail *detail = (struct detail *)ret->detail;
	struct x86_decoded decoded;
	struct nrm_facts facts;
	bool known = x86_decode(bytes, size, &decoded);

	*ret = (struct insn){ .address = address, .length = known ? decoded.insn.length : size };
	memcpy(ret->bytes, bytes, ret->length);
	if (!known)
		return;
	x86_facts(&decoded, address, &facts);
	x86_memory(&decoded, address, &detail->memory);
	find_registers(&decoded, ret);
	ret->flow = facts.flow;
	ret->target = facts.target;
	ret->kind = detail->memory.resumable ? INSN_RESUMABLE : INSN_PLAIN;
	switch (decoded.insn.mnemonic) {
	case ZYDIS_MNEMONIC_SYSCALL:
		ret->kind = INSN_SYSCALL;
		break;
	case ZYDIS_MNEMONIC_INT:
		if (decoded.insn.raw.imm[0].value.u == LEGACY_SYSCALL_VECTOR)
			ret->kind = INSN_FOREIGN_SYSCALL;
		break;
	case ZYDIS_MNEMONIC_PUSHF:
	case ZYDIS_MNEMONIC_PUSHFQ:
		detail->flags = FLAGS_PUSHED;
		break;
	case ZYDIS_MNEMONIC_POPF:
	case ZYDIS_MNEMONIC_POPFQ:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
		detail->flags = FLAGS_POPPED;
		break;
	default:
		break;
	}
}

static bool read_vector(void *context, enum x86_file file, unsigned int number,
			uint8_t out[X86_REGISTER_BYTES])
{
	struct vectors *vectors = context;
	struct iovec area = { vectors->area, sizeof(vectors->area) };

	if (!vectors->size) {
		if (ptrace(PTRACE_GETREGSET, vectors->tid, NT_X86_XSTATE, &area) < 0 &&
		    ptrace(PTRACE_GETREGSET, vectors->tid, NT_PRFPREG, &area) < 0)
			return false;
		vectors->size = area.iov_len;
	}
	return x86_xstate_read(vectors->area, vectors->size, file, number, out);
}

static void load_state(const struct cpu *cpu, struct x86_state *ret)
{
	for (enum x86_reg reg = X86_RAX; reg < X86_REG_COUNT; reg++)
		ret->regs[reg] = cpu_get(cpu, reg);
	/* The processor sets it for the sake of the kernel, at a fault or a breakpoint. */
	ret->regs[X86_RFLAGS] &= ~RESUME_FLAG;
	ret->read_register = NULL;
}

static void offer_vectors(struct x86_state *state, struct vectors *vectors, pid_t tid)
{
	vectors->tid = tid;
	vectors->size = 0;
	state->read_register = read_vector;
	state->context = vectors;
}

void execution_begin(struct execution *execution, pid_t tid)
{
	const struct x86_memory *memory = &detail_of(&execution->insn)->memory;
	struct x86_state state;
	struct vectors vectors;

	execution->access_count = execution->insn.kind == INSN_UNKNOWN ? -1 : 0;
	execution->hint.form = 0;
	if ((!memory->count && !memory->hint.form) || memory->repeats)
		return;
	load_state(&execution->before, &state);
	if (memory->hint.form)
		execution->hint = x86_hint(memory, &state);
	offer_vectors(&state, &vectors, tid);
	execution->access_count = x86_accesses(memory, &state, NULL, execution->accesses);
}

void execution_end(struct execution *execution, const struct cpu *after)
{
	const struct x86_memory *memory = &detail_of(&execution->insn)->memory;
	struct x86_state first, last;

	if (!memory->repeats)
		return;
	load_state(&execution->before, &first);
	load_state(after, &last);
	execution->access_count = x86_accesses(memory, &first, last.regs, execution->accesses);
}

bool execution_is_long(const struct execution *execution, const struct cpu *now)
{
	return detail_of(&execution->insn)->memory.repeats && CPU_FIELD(now, rcx) > LONG_REPEAT;
}

static void clear_pushed_trap_flag(int memory, uint64_t sp)
{
	uint8_t byte;

	if (pread(memory, &byte, 1, (off_t)sp + 1) != 1)
		return;
	byte &= ~(X86_TRAP_FLAG >> 8);
	(void)!pwrite(memory, &byte, 1, (off_t)sp + 1);
}

bool execution_hide_step(const struct execution *execution, bool completed, int memory,
			 struct cpu *now)
{
	enum flag_use use = detail_of(&execution->insn)->flags;

	if (use == FLAGS_PUSHED && completed && !cpu_steps_itself(&execution->before))
		clear_pushed_trap_flag(memory, now->sp);
	if (use != FLAGS_POPPED)
		return false;
	/* From a popf until stepping is turned off, the kernel takes the flag for the program's. */
	if (!completed)
		CPU_FIELD(now, eflags) = CPU_FIELD(&execution->before, eflags);
	return true;
}

unsigned int insn_register_events(const struct insn *insn, pid_t tid, const struct cpu *after,
				  struct nrm_event out[ARCH_MAX_REGISTER_EVENTS])
{
	struct x86_register written[X86_MAX_WRITTEN];
	struct x86_decoded decoded;
	struct x86_state state;
	struct vectors vectors;
	unsigned int count, events = 0;

	if (!x86_decode(insn->bytes, insn->length, &decoded))
		return 0;
	load_state(after, &state);
	offer_vectors(&state, &vectors, tid);
	count = x86_written_registers(&decoded, written);
	for (unsigned int i = 0; i < count; i++)
		events += x86_register_event(&written[i], &state, &out[events]);
	return events;
}

static bool meaning_of(const struct insn *insn, struct x86_meaning *ret)
{
	struct x86_decoded decoded;

	if (!x86_decode(insn->bytes, insn->length, &decoded))
		return false;
	x86_meaning(&decoded, insn->address, ret);
	return true;
}

bool insn_hides_registers(const struct insn *insn)
{
	struct x86_meaning meaning;

	return !meaning_of(insn, &meaning) || meaning.unlisted;
}

bool cpu_read_register(pid_t tid, enum x86_file file, unsigned int number,
		       uint8_t out[X86_REGISTER_BYTES])
{
	struct vectors vectors = { .tid = tid };

	return read_vector(&vectors, file, number, out);
}

/* A vector's upper bytes are left out when they are 0. */
static uint8_t *put_register(uint8_t *to, unsigned int id, const void *bytes, size_t size)
{
	static const uint8_t zeros[X86_REGISTER_BYTES / 2];

	while (size > 16 && !memcmp((const uint8_t *)bytes + size / 2, zeros, size / 2))
		size /= 2;
	*to++ = id;
	*to++ = size;
	return mempcpy(to, bytes, size);
}

size_t cpu_describe_state(pid_t tid, const struct cpu *cpu, uint8_t out[ARCH_STATE_BYTES])
{
	static const struct {
		enum x86_file file;
		unsigned int count, size;
	} files[] = {
		{ X86_FILE_VECTOR, 32, 64 }, { X86_FILE_MASK, 8, 8 }, { X86_FILE_X87, 8, 10 },
		{ X86_FILE_MXCSR, 1, 4 },    { X86_FILE_MMX, 8, 8 },
	};
	struct vectors vectors = { .tid = tid };
	uint8_t bytes[X86_REGISTER_BYTES], *to = out;
	struct x86_state state;

	load_state(cpu, &state);
	for (enum x86_reg reg = X86_RAX; reg < X86_REG_COUNT; reg++)
		to = put_register(to, reg, &state.regs[reg], sizeof(state.regs[reg]));
	for (size_t i = 0; i < sizeof(files) / sizeof(files[0]); i++)
		for (unsigned int n = 0; n < files[i].count; n++)
			if (read_vector(&vectors, files[i].file, n, bytes))
				to = put_register(to, x86_register_id(files[i].file, n), bytes,
						  files[i].size);
	return to - out;
}

bool execution_moved_bytes(const struct execution *execution, const struct cpu *after,
			   const struct nrm_access *access, uint8_t out[NRM_REGISTER_BYTES])
{
	struct x86_meaning meaning;
	uint64_t value;

	if (access->size > sizeof(value) || detail_of(&execution->insn)->memory.repeats ||
	    !meaning_of(&execution->insn, &meaning))
		return false;
	if (!access->write && meaning.move == X86_MOVE_LOAD && meaning.destination <= X86_R15)
		value = cpu_get(after, meaning.destination);
	else if (access->write && meaning.move == X86_MOVE_STORE && meaning.source <= X86_R15)
		value = cpu_get(&execution->before, meaning.source);
	else if (access->write && meaning.move == X86_MOVE_STORE && meaning.source == X86_NO_REG)
		value = meaning.addend;
	else
		return false;
	memcpy(out, &value, sizeof(value));
	return true;
}
