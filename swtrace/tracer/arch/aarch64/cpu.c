// SPDX-License-Identifier: MIT
/*
 * Registers, system calls and traps of an arm64 thread. Its kernel differs from the others in two
 * ways. A call's result replaces its first argument, which no request shows again. And a call is
 * wound back, and forgotten, before the stop for a signal or an interrupt, not after it.
 */
#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "swtrace/tracer/arch.h"
#include "swtrace/tracer/arch/aarch64/registers.h"

const struct arch_description host_arch = {
	.id = NRM_ARCH_AARCH64,
	.audit_id = AUDIT_ARCH_AARCH64,
	.breakpoint = { 0x00, 0x00, 0x20, 0xd4 },
	.breakpoint_length = 4,
	.syscall = { 0x01, 0x00, 0x00, 0xd4 },
	.syscall_length = 4,
	.context_pc = offsetof(ucontext_t, uc_mcontext.pc),
	.call_stops_hide_register = true, /* x7 */
};

bool cpu_read(pid_t tid, struct cpu *ret)
{
	struct iovec general = { ret->raw, WORD_COUNT * sizeof(*ret->raw) };
	int call = -1;

	if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &general) < 0)
		return false;
	ptrace(PTRACE_GETREGSET, tid, NT_ARM_SYSTEM_CALL, &(struct iovec){ &call, sizeof(call) });
	ret->raw[WORD_CALL] = (uint64_t)(int64_t)call;
	ret->raw[WORD_IS_32_BIT] = general.iov_len != WORD_COUNT * sizeof(*ret->raw);
	ret->pc = ret->raw[WORD_PC];
	ret->sp = ret->raw[WORD_SP];
	return true;
}

void cpu_write(pid_t tid, struct cpu *cpu)
{
	int call = (int)cpu->raw[WORD_CALL];

	if (!cpu_is_native(cpu))
		return;
	cpu->raw[WORD_PC] = cpu->pc;
	cpu->raw[WORD_SP] = cpu->sp;
	ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS,
	       &(struct iovec){ cpu->raw, WORD_COUNT * sizeof(*cpu->raw) });
	ptrace(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &(struct iovec){ &call, sizeof(call) });
}

bool cpu_is_native(const struct cpu *cpu)
{
	return !cpu->raw[WORD_IS_32_BIT];
}

bool cpu_same_registers(const struct cpu *a, const struct cpu *b)
{
	return a->pc == b->pc && a->sp == b->sp &&
	       memcmp(a->raw, b->raw, WORD_SP * sizeof(*a->raw)) == 0;
}

bool cpu_steps_itself(const struct cpu *cpu)
{
	(void)cpu;
	return false;
}

uint64_t cpu_return_address(const struct cpu *cpu, int memory)
{
	(void)memory;
	return cpu->raw[WORD_LINK];
}

/* A longjmp to the caller restores the same stack pointer as a return, and goes through x30 too. */
bool cpu_left_frame(const struct cpu *cpu, uint64_t entry_sp, uint64_t return_address)
{
	if (cpu->sp != entry_sp)
		return cpu->sp > entry_sp;
	return cpu->pc == return_address || cpu->pc == cpu->raw[WORD_LINK];
}

uint64_t cpu_signal_context(const struct cpu *cpu)
{
	return cpu->sp + sizeof(siginfo_t);
}

void cpu_system_call(const struct cpu *cpu, struct system_call *ret)
{
	ret->number = (int64_t)cpu->raw[WORD_CALL];
	memcpy(ret->args, cpu->raw, sizeof(ret->args));
}

int64_t cpu_call_result(const struct cpu *cpu)
{
	return (int64_t)cpu->raw[0];
}

void cpu_set_call_error(struct cpu *cpu, int code)
{
	cpu->raw[0] = (uint64_t)(-(int64_t)code);
}

void cpu_set_call_argument(struct cpu *cpu, unsigned int index, uint64_t value)
{
	cpu->raw[index] = value;
}

void cpu_prepare_call(struct cpu *cpu, const struct system_call *call)
{
	cpu->raw[WORD_CALL] = UINT64_MAX;
	cpu->raw[WORD_NUMBER] = (uint64_t)call->number;
	memcpy(cpu->raw, call->args, sizeof(call->args));
}

bool cpu_matches_call(const struct cpu *cpu, const struct system_call *call)
{
	return (int32_t)cpu->raw[WORD_NUMBER] == call->number &&
	       memcmp(&cpu->raw[1], &call->args[1], sizeof(call->args) - sizeof(*call->args)) == 0;
}

struct call_extras cpu_call_extras(const struct cpu *cpu)
{
	const unsigned int address_bits = 52; /* As in stub.S. */

	return (struct call_extras){ { cpu->raw[WORD_NUMBER] << address_bits | cpu->pc,
				       cpu->raw[WORD_SCRATCH] } };
}

void cpu_begin_call(struct cpu *cpu, const struct system_call *call)
{
	cpu_prepare_call(cpu, call);
}

void cpu_end_call(struct cpu *cpu, const struct system_call *call, const struct call_extras *extras,
		  int64_t result)
{
	cpu_prepare_call(cpu, call);
	cpu->raw[0] = (uint64_t)(result_asks_for_restart(result) ? -EINTR : result);
	cpu->raw[WORD_SCRATCH] = extras->words[1];
}

/* Only the code cache makes calls often enough to need it. */
bool arch_returning_call(const struct cpu *resume, uint64_t mask,
			 uint8_t out[ARCH_RETURNING_CALL_BYTES])
{
	(void)resume;
	(void)mask;
	(void)out;
	return false;
}

enum trap_kind arch_trap_kind(const siginfo_t *info)
{
	if (info->si_code == TRAP_TRACE)
		return TRAP_KIND_STEP;
	return info->si_code == TRAP_BRKPT ? TRAP_KIND_SOFTWARE : TRAP_KIND_OTHER;
}

/* A thread never gets past one of arm64's by itself, so they would gain little. */
bool arch_set_breakpoints(pid_t tid, struct hardware_breakpoints *current,
			  const struct hardware_breakpoints *wanted)
{
	(void)tid;
	current->count = 0;
	return wanted->count == 0;
}
