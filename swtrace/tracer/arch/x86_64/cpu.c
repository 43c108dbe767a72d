/* SPDX-License-Identifier: MIT */
/* Registers, system calls and breakpoints of an x86-64 thread. */
#include <linux/audit.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "swtrace/tracer/arch/x86_64/registers.h"

#define USER_CODE_64 0x33
#define DEBUG_CONTROL 7
#define WORD(field) (offsetof(struct user_regs_struct, field) / sizeof(uint64_t))

const struct arch_description host_arch = {
	.id = NRM_ARCH_X86_64,
	.audit_id = AUDIT_ARCH_X86_64,
	.breakpoint = { 0xcc },
	.breakpoint_length = 1,
	.breakpoint_advance = 1,
	.syscall = { 0x0f, 0x05 },
	.syscall_length = 2,
	.context_pc = offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]),
	.red_zone = 128,
};

static const uint8_t words[X86_REG_COUNT] = {
	WORD(rax), WORD(rcx), WORD(rdx),     WORD(rbx),	    WORD(rsp),	  WORD(rbp), WORD(rsi),
	WORD(rdi), WORD(r8),  WORD(r9),	     WORD(r10),	    WORD(r11),	  WORD(r12), WORD(r13),
	WORD(r14), WORD(r15), WORD(fs_base), WORD(gs_base), WORD(eflags),
};

static const enum x86_reg arguments[] = { X86_RDI, X86_RSI, X86_RDX, X86_R10, X86_R8, X86_R9 };

uint64_t cpu_get(const struct cpu *cpu, enum x86_reg reg)
{
	return reg == X86_RSP ? cpu->sp : cpu->raw[words[reg]];
}

void cpu_set(struct cpu *cpu, enum x86_reg reg, uint64_t value)
{
	if (reg == X86_RSP)
		cpu->sp = value;
	cpu->raw[words[reg]] = value;
}

bool cpu_read(pid_t tid, struct cpu *ret)
{
	if (ptrace(PTRACE_GETREGS, tid, NULL, ret->raw) < 0)
		return false;
	ret->pc = CPU_FIELD(ret, rip);
	ret->sp = CPU_FIELD(ret, rsp);
	return true;
}

void cpu_write(pid_t tid, struct cpu *cpu)
{
	CPU_FIELD(cpu, rip) = cpu->pc;
	CPU_FIELD(cpu, rsp) = cpu->sp;
	ptrace(PTRACE_SETREGS, tid, NULL, cpu->raw);
}

bool cpu_is_native(const struct cpu *cpu)
{
	return CPU_FIELD(cpu, cs) == USER_CODE_64;
}

bool cpu_same_registers(const struct cpu *a, const struct cpu *b)
{
	for (enum x86_reg reg = X86_RAX; reg <= X86_R15; reg++)
		if (cpu_get(a, reg) != cpu_get(b, reg))
			return false;
	return a->pc == b->pc;
}

bool cpu_steps_itself(const struct cpu *cpu)
{
	/* The kernel hides the flag when it is the tracer's. */
	return CPU_FIELD(cpu, eflags) & X86_TRAP_FLAG;
}

uint64_t cpu_return_address(const struct cpu *cpu, int memory)
{
	uint64_t address;

	if (pread(memory, &address, sizeof(address), (off_t)cpu->sp) != sizeof(address))
		return 0;
	return address;
}

bool cpu_left_frame(const struct cpu *cpu, uint64_t entry_sp, uint64_t return_address)
{
	(void)return_address;
	return cpu->sp > entry_sp;
}

uint64_t cpu_signal_context(const struct cpu *cpu)
{
	return CPU_FIELD(cpu, rdx);
}

void cpu_system_call(const struct cpu *cpu, struct system_call *ret)
{
	ret->number = (int32_t)CPU_FIELD(cpu, orig_rax);
	for (unsigned int i = 0; i < 6; i++)
		ret->args[i] = cpu_get(cpu, arguments[i]);
}

int64_t cpu_call_result(const struct cpu *cpu)
{
	return (int64_t)CPU_FIELD(cpu, rax);
}

void cpu_set_call_error(struct cpu *cpu, int code)
{
	CPU_FIELD(cpu, rax) = (uint64_t)(-(int64_t)code);
}

void cpu_set_call_argument(struct cpu *cpu, unsigned int index, uint64_t value)
{
	cpu_set(cpu, arguments[index], value);
}

void cpu_prepare_call(struct cpu *cpu, const struct system_call *call)
{
	CPU_FIELD(cpu, orig_rax) = UINT64_MAX;
	CPU_FIELD(cpu, rax) = (uint64_t)call->number;
	CPU_FIELD(cpu, eflags) &= ~X86_TRAP_FLAG;
	for (unsigned int i = 0; i < 6; i++)
		cpu_set_call_argument(cpu, i, call->args[i]);
}

/* The number stays when the kernel winds a call back, and is also set by the calls of other ABIs.
 */
bool cpu_matches_call(const struct cpu *cpu, const struct system_call *call)
{
	return (int32_t)CPU_FIELD(cpu, orig_rax) == call->number && CPU_FIELD(cpu, rcx) == cpu->pc;
}

struct call_extras cpu_call_extras(const struct cpu *cpu)
{
	return (struct call_extras){ { CPU_FIELD(cpu, eflags) } };
}

void cpu_begin_call(struct cpu *cpu, const struct system_call *call)
{
	cpu_prepare_call(cpu, call);
	cpu->pc += host_arch.syscall_length;
	CPU_FIELD(cpu, orig_rax) = (uint64_t)call->number;
	cpu_set_call_error(cpu, ERESTARTNOHAND);
}

void cpu_end_call(struct cpu *cpu, const struct system_call *call, const struct call_extras *extras,
		  int64_t result)
{
	cpu_prepare_call(cpu, call);
	CPU_FIELD(cpu, orig_rax) = (uint64_t)call->number;
	CPU_FIELD(cpu, rax) = (uint64_t)result;
	CPU_FIELD(cpu, rcx) = cpu->pc;
	CPU_FIELD(cpu, r11) = CPU_FIELD(cpu, eflags) = extras->words[0];
}

static uint8_t *put_load(uint8_t *at, enum x86_reg reg, uint64_t value)
{
	*at++ = reg >= X86_R8 ? 0x49 : 0x48; /* movabs */
	*at++ = 0xb8 + reg % 8;
	return mempcpy(at, &value, sizeof(value));
}

/* No instruction of it changes a flag or touches the stack. */
bool arch_returning_call(const struct cpu *resume, uint64_t mask,
			 uint8_t out[ARCH_RETURNING_CALL_BYTES])
{
	static const uint8_t calls[] = "\x0f\x05" /* syscall */
				       "\x48\x8d\x35\x7f\0\0\0" /* lea mask(%rip), %rsi */
				       "\xb8\x0e\0\0\0" /* mov $SYS_rt_sigprocmask, %eax */
				       "\xbf\x02\0\0\0" /* mov $SIG_SETMASK, %edi */
				       "\xba\0\0\0\0" /* mov $0, %edx */
				       "\x41\xba\x08\0\0\0" /* mov $8, %r10d */
				       "\x0f\x05";
	static const uint8_t jump[] = { 0xff, 0x25, 0, 0, 0, 0 }; /* To the word that follows. */
	static const enum x86_reg clobbered[] = { X86_RAX, X86_RCX, X86_RDX, X86_RSI, X86_RDI,
						  X86_R8,  X86_R9,  X86_R10, X86_R11 };
	const uint64_t data[] = { resume->pc, mask };
	uint8_t *at = mempcpy(out, calls, sizeof(calls) - 1);

	for (size_t i = 0; i < sizeof(clobbered) / sizeof(*clobbered); i++)
		at = put_load(at, clobbered[i], cpu_get(resume, clobbered[i]));
	memcpy(mempcpy(at, jump, sizeof(jump)), data, sizeof(data));
	return true;
}

enum trap_kind arch_trap_kind(const siginfo_t *info)
{
	switch (info->si_code) {
	case TRAP_TRACE:
		return TRAP_KIND_STEP;
	case TRAP_HWBKPT:
		return TRAP_KIND_HARDWARE;
	case SI_KERNEL:
		return TRAP_KIND_SOFTWARE;
	default:
		return TRAP_KIND_OTHER;
	}
}

static bool set_debug_register(pid_t tid, unsigned int number, uint64_t value)
{
	size_t offset = offsetof(struct user, u_debugreg) + number * sizeof(uint64_t);

	return ptrace(PTRACE_POKEUSER, tid, offset, value) == 0;
}

bool arch_set_breakpoints(pid_t tid, struct hardware_breakpoints *current,
			  const struct hardware_breakpoints *wanted)
{
	uint64_t control = 0;
	bool ok = true;

	for (unsigned int i = 0; ok && i < wanted->count; i++) {
		if (i >= current->count || current->addresses[i] != wanted->addresses[i])
			ok = set_debug_register(tid, i, wanted->addresses[i]);
		control |= 1ULL << (2 * i);
	}
	if (ok && wanted->count != current->count)
		ok = set_debug_register(tid, DEBUG_CONTROL, control);
	*current = *wanted;
	if (!ok) {
		set_debug_register(tid, DEBUG_CONTROL, 0);
		current->count = 0;
	}
	return ok;
}
