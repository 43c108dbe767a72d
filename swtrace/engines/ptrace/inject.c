/* SPDX-License-Identifier: MIT */
/* Has a stopped thread make a system call for the tracer. */
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/engines/ptrace/tracer.h"

#define SEARCH_BYTES (64 << 10)
#define MAX_DATA 64

static uint64_t search_region(const struct space *space, uint64_t inside)
{
	g_autofree uint8_t *code = g_malloc(SEARCH_BYTES);
	struct image_region region;
	const uint8_t *found;
	size_t size;

	if (!space_region(space, inside, &region) || !(region.protection & PROT_EXEC))
		return 0;
	size = MIN(region.end - inside, SEARCH_BYTES);
	if (!space_read(space, inside, code, size))
		return 0;
	found = memmem(code, size, host_arch.syscall, host_arch.syscall_length);
	return found ? inside + (found - code) : 0;
}

static uint64_t find_instruction(struct thread *thread)
{
	struct space *space = thread->space;
	uint8_t bytes[sizeof(host_arch.syscall)];

	if (!space_read(space, space->syscall_address, bytes, host_arch.syscall_length) ||
	    memcmp(bytes, host_arch.syscall, host_arch.syscall_length) != 0)
		space->syscall_address =
			search_region(space, proc_auxiliary_value(thread->tid, AT_SYSINFO_EHDR));
	if (!space->syscall_address)
		space->syscall_address = search_region(space, thread->cpu.pc);
	return space->syscall_address;
}

/* False if the thread is ending, which is left for the main loop to see. */
static bool run_through_call(struct thread *thread, bool *stop_missed)
{
	int signal = 0, status;

	for (int stops = 0; stops < 2;) {
		ptrace(PTRACE_SYSCALL, thread->tid, NULL, signal);
		if (!thread_await(thread, &status))
			return false;
		if (!WIFSTOPPED(status) || (status >> 16 && status >> 16 != PTRACE_EVENT_STOP)) {
			tracer_defer(thread->tracer, thread->tid, status);
			return false;
		}
		signal = 0;
		if (WSTOPSIG(status) == SYSCALL_STOP)
			stops++;
		else if (status >> 16)
			*stop_missed = true;
		else if (WSTOPSIG(status) == SIGSTOP)
			signal = SIGSTOP;
		else
			return true; /* A fault: the result is not the call's. */
	}
	return true;
}

int64_t inject_call(struct thread *thread, const struct system_call *call)
{
	uint64_t mask, all = UINT64_MAX;
	struct cpu cpu = thread->cpu;
	bool stop_missed = false;
	int64_t result = -ESRCH;
	uint64_t address;

	if (thread->ending)
		return -ESRCH;
	if (thread->process->own_seccomp || thread->dispatches_calls)
		return -EPERM; /* Its filter might kill it for the call. */
	address = cpu.pc = find_instruction(thread);
	if (!address || !cpu_is_native(&cpu))
		return -ENOEXEC;
	if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask) < 0)
		return -ESRCH;
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(all), &all);
	cpu_prepare_call(&cpu, call);
	cpu_write(thread->tid, &cpu);
	if (!run_through_call(thread, &stop_missed)) {
		thread->ending = true;
		return -ESRCH;
	}
	if (cpu_read(thread->tid, &cpu))
		result = cpu.pc == address ? -EFAULT : cpu_call_result(&cpu);
	cpu_write(thread->tid, &thread->cpu);
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask);
	if (stop_missed)
		thread_interrupt(thread);
	return result;
}

int64_t inject_call_with(struct thread *thread, struct system_call call, unsigned int index,
			 const void *data, size_t size)
{
	uint64_t address = (thread->cpu.sp - host_arch.red_zone - MAX_DATA) & ~7ULL;
	uint8_t saved[MAX_DATA];
	int64_t result;

	if (!space_read(thread->space, address, saved, size) ||
	    !space_write(thread->space, address, data, size))
		return -EFAULT;
	call.args[index] = address;
	result = inject_call(thread, &call);
	space_write(thread->space, address, saved, size);
	return result;
}
