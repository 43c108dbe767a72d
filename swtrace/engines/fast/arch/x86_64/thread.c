/* SPDX-License-Identifier: MIT */
/* An x86-64 thread on its way into the cache, and while it waits there. */
#include <asm/hwcap2.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "swtrace/engines/fast/arch/x86_64/machine.h"
#include "swtrace/engines/fast/arch/x86_64/runtime.h"
#include "swtrace/tracer/arch/x86_64/registers.h"

#define ALIGNMENT_CHECK_FLAG 0x40000
#define NT_SHADOW_STACK 0x204

const uint8_t *translator_runtime(size_t *size)
{
	*size = runtime_code_end - runtime_code;
	return runtime_code;
}

uint32_t translator_usual_signature(void)
{
	return 0x53053053;
}

bool translator_is_operand(uint8_t before)
{
	return before >= 0xb8 && before <= 0xbf;
}

uint64_t translator_clock(void)
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

void translator_describe_host(struct header *header)
{
	header->sets_segment = getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}

const char *translator_refusal(pid_t tid, const struct cpu *cpu, bool first_time)
{
	uint64_t pointer;
	struct iovec area = { &pointer, sizeof(pointer) };

	/* Translated calls and returns would not keep it in step. */
	if (first_time && ptrace(PTRACE_GETREGSET, tid, NT_SHADOW_STACK, &area) == 0)
		return "it has a shadow stack; run it with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK";
	return cpu_get(cpu, X86_RFLAGS) & ALIGNMENT_CHECK_FLAG ? "" : NULL;
}

bool translator_has_usual_flags(const struct cpu *cpu)
{
	const uint64_t status_and_resume = 0x108d5, usual = 0x202;

	return (cpu_get(cpu, X86_RFLAGS) & ~status_and_resume) == usual;
}

bool translator_call_stops(int64_t number)
{
	static const int64_t uretprobe = 335, uprobe = 336;

	return number == SYS_arch_prctl || number == SYS_fork || number == SYS_vfork ||
	       number == SYS_modify_ldt || number == SYS_set_thread_area || number == SYS_iopl ||
	       number == uretprobe || number == uprobe;
}

void translator_next_call(const struct cpu *cpu, struct system_call *ret)
{
	cpu_system_call(cpu, ret);
	ret->number = (int64_t)cpu_get(cpu, X86_RAX);
}

uint64_t translator_return_place(uint64_t stack_pointer)
{
	return stack_pointer - sizeof(uint64_t);
}

uint64_t translator_slots_of(const struct cpu *cpu)
{
	return cpu_get(cpu, X86_GS_BASE);
}

void translator_enter(struct cpu *cpu, struct slots *slots, uint64_t entry)
{
	bool outside = slots->status & STATUS(OUTSIDE);
	uint64_t pointer = outside ? 0 : slots->base;

	slots->saved[POINTER_REG] = cpu_get(cpu, POINTER_REG);
	slots->thread_pointer = cpu_get(cpu, X86_FS_BASE);
	slots->segment = cpu_get(cpu, X86_GS_BASE);
	slots->limit = -(pointer + (slots->room < slots->interval ? slots->room : slots->interval));
	cpu_set(cpu, POINTER_REG, pointer);
	cpu_set(cpu, X86_GS_BASE, slots->self);
	CPU_FIELD(cpu, orig_rax) = UINT64_MAX;
	cpu->pc = entry;
}

void translator_leave(struct cpu *cpu, uint64_t segment, int64_t call)
{
	cpu_set(cpu, X86_GS_BASE, segment);
	CPU_FIELD(cpu, orig_rax) = (uint64_t)call;
}

void translator_waiting_cpu(const struct slots *slots, struct cpu *ret)
{
	for (enum x86_reg reg = X86_RAX; reg <= X86_R15; reg++)
		cpu_set(ret, reg, slots->saved[reg]);
	CPU_FIELD(ret, rip) = ret->pc = slots->target;
}

int64_t translator_call_result(const struct slots *slots)
{
	return (int64_t)slots->saved[X86_RAX];
}
