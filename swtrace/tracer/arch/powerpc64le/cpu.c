/* SPDX-License-Identifier: MIT */
/* Registers, system calls and traps of a ppc64le thread. `raw` is a struct pt_regs. */
#include <linux/audit.h>
#include <string.h>
#include <sys/ptrace.h>

#include <asm/ptrace.h>
#include <glib.h>

#include "swtrace/tracer/arch.h"

#define MSR_64_BIT (1ULL << 63)
#define MSR_LITTLE_ENDIAN 1ULL
/* How `sc` says that r3 is an errno. `scv` negates it instead. */
#define CR0_ERROR 0x10000000ULL
#define TRAP_SC 0xc00
#define TRAP_SCV 0x3000

const struct arch_description host_arch = {
	.id = NRM_ARCH_PPC64LE,
	.audit_id = AUDIT_ARCH_PPC64LE,
	.breakpoint = { 0x08, 0x00, 0xe0, 0x7f },
	.breakpoint_length = 4,
	.syscall = { 0x02, 0x00, 0x00, 0x44 },
	.syscall_length = 4,
	.context_pc = offsetof(ucontext_t, uc_mcontext.gp_regs[PT_NIP]),
	.red_zone = 512,
};

bool cpu_read(pid_t tid, struct cpu *ret)
{
	if (ptrace(PTRACE_GETREGS, tid, NULL, ret->raw) < 0)
		return false;
	ret->pc = ret->raw[PT_NIP];
	ret->sp = ret->raw[PT_R1];
	return true;
}

void cpu_write(pid_t tid, struct cpu *cpu)
{
	cpu->raw[PT_NIP] = cpu->pc;
	cpu->raw[PT_R1] = cpu->sp;
	ptrace(PTRACE_SETREGS, tid, NULL, cpu->raw);
}

bool cpu_is_native(const struct cpu *cpu)
{
	return (cpu->raw[PT_MSR] & MSR_64_BIT) && (cpu->raw[PT_MSR] & MSR_LITTLE_ENDIAN);
}

bool cpu_same_registers(const struct cpu *a, const struct cpu *b)
{
	return a->pc == b->pc && memcmp(a->raw, b->raw, 32 * sizeof(a->raw[0])) == 0;
}

bool cpu_steps_itself(const struct cpu *cpu G_GNUC_UNUSED)
{
	return false;
}

uint64_t cpu_return_address(const struct cpu *cpu, int memory G_GNUC_UNUSED)
{
	return cpu->raw[PT_LNK];
}

/*
 * A function starts in its caller's frame, so a longjmp to the caller leaves the same stack pointer
 * as a helper that saves registers. Such a helper has the function's return address in r0.
 */
bool cpu_left_frame(const struct cpu *cpu, uint64_t entry_sp, uint64_t return_address)
{
	if (cpu->sp != entry_sp)
		return cpu->sp > entry_sp;
	return cpu->pc == return_address ||
	       (cpu->pc == cpu->raw[PT_LNK] && cpu->raw[PT_R0] != return_address);
}

uint64_t cpu_signal_context(const struct cpu *cpu)
{
	const uint64_t call_frame_bytes = 128;

	return cpu->sp + call_frame_bytes;
}

/* The trap's number has a further bit once the call can no longer be restarted. */
void cpu_system_call(const struct cpu *cpu, struct system_call *ret)
{
	bool in_call = cpu->raw[PT_TRAP] == TRAP_SC || cpu->raw[PT_TRAP] == TRAP_SCV;

	ret->number = in_call ? (int64_t)cpu->raw[PT_R0] : -1;
	memcpy(ret->args, &cpu->raw[PT_R3], sizeof(ret->args));
	ret->args[0] = cpu->raw[PT_ORIG_R3];
}

static bool came_by_scv(const struct cpu *cpu)
{
	return (cpu->raw[PT_TRAP] & ~0xffULL) == TRAP_SCV;
}

int64_t cpu_call_result(const struct cpu *cpu)
{
	bool negated = !came_by_scv(cpu) && (cpu->raw[PT_CCR] & CR0_ERROR);

	return (int64_t)(negated ? -cpu->raw[PT_R3] : cpu->raw[PT_R3]);
}

void cpu_set_call_error(struct cpu *cpu, int code)
{
	cpu->raw[PT_R3] = came_by_scv(cpu) ? -(int64_t)code : code;
	if (!came_by_scv(cpu))
		cpu->raw[PT_CCR] |= CR0_ERROR;
}

void cpu_set_call_argument(struct cpu *cpu, unsigned int index, uint64_t value)
{
	cpu->raw[PT_R3 + index] = value;
	if (index == 0)
		cpu->raw[PT_ORIG_R3] = value;
}

void cpu_prepare_call(struct cpu *cpu, const struct system_call *call)
{
	cpu->raw[PT_R0] = (uint64_t)call->number;
	cpu->raw[PT_CCR] &= ~CR0_ERROR;
	for (unsigned int i = 0; i < G_N_ELEMENTS(call->args); i++)
		cpu_set_call_argument(cpu, i, call->args[i]);
}

bool cpu_matches_call(const struct cpu *cpu, const struct system_call *call)
{
	struct system_call own;

	cpu_system_call(cpu, &own);
	return own.number == call->number;
}

/* All ones after sc, and 0 after scv. */
struct call_extras cpu_call_extras(const struct cpu *cpu)
{
	return (struct call_extras){ { came_by_scv(cpu) ? 0 : UINT64_MAX } };
}

void cpu_begin_call(struct cpu *cpu, const struct system_call *call)
{
	cpu_prepare_call(cpu, call);
	cpu->pc += host_arch.syscall_length;
	cpu->raw[PT_TRAP] = TRAP_SC;
	cpu_set_call_error(cpu, ERESTARTNOHAND);
}

void cpu_end_call(struct cpu *cpu, const struct system_call *call, const struct call_extras *extras,
		  int64_t result)
{
	cpu_prepare_call(cpu, call);
	cpu->raw[PT_TRAP] = extras->words[0] ? TRAP_SC : TRAP_SCV;
	cpu->raw[PT_R3] = (uint64_t)result;
	if (result < 0)
		cpu_set_call_error(cpu, (int)-result);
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

/* Linux offers only data breakpoints on these processors. */
bool arch_set_breakpoints(pid_t tid G_GNUC_UNUSED, struct hardware_breakpoints *current,
			  const struct hardware_breakpoints *wanted)
{
	current->count = 0;
	return wanted->count == 0;
}
