/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/inject.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/system/proc.h"
#include "swtrace/tracer/holder.h"
#include "swtrace/tracer/stops.h"
#include "swtrace/tracer/tasks.h"

#define SEARCH_BYTES (64 << 10)
#define MAX_DATA 64
#define NO_SPARE_CODE UINT64_MAX

static const uint8_t blank[ARCH_RETURNING_CALL_BYTES];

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
			search_region(space, proc_auxv(thread->tid, AT_SYSINFO_EHDR));
	if (!space->syscall_address)
		space->syscall_address = search_region(space, thread->cpu.pc);
	return space->syscall_address;
}

/* Unused bytes at the end of the vdso, after the section headers that end its file. */
static uint64_t locate_spare_code(const struct thread *thread)
{
	uint64_t vdso = proc_auxv(thread->tid, AT_SYSINFO_EHDR), used, spare;
	struct image_region region;
	Elf64_Ehdr header;

	if (!space_region(thread->space, vdso, &region) || strcmp(region.path, "[vdso]") != 0 ||
	    !(region.protection & PROT_EXEC) ||
	    !space_read(thread->space, vdso, &header, sizeof(header)) || !header.e_shoff)
		return NO_SPARE_CODE;
	used = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
	spare = region.end - sizeof(blank);
	return used > spare - vdso ? NO_SPARE_CODE : spare;
}

/* Their address if they are free, or 0. */
static uint64_t find_spare_code(const struct thread *thread)
{
	struct space *space = thread->space;
	uint8_t found[sizeof(blank)];
	struct image_region region;

	if (!space->spare_code)
		space->spare_code = locate_spare_code(thread);
	/* A thread may yet be in the code that a killed collector left. */
	if (!space_region(space, space->spare_code, &region) ||
	    strcmp(region.path, "[vdso]") != 0 ||
	    !space_read(space, space->spare_code, found, sizeof(found)) ||
	    memcmp(found, blank, sizeof(found)) != 0)
		return 0;
	return space->spare_code;
}

/* With it a thread puts itself back if the tracer is killed. Returns its address, or 0. */
static uint64_t plant_returning_call(const struct thread *thread, uint64_t mask)
{
	uint8_t code[ARCH_RETURNING_CALL_BYTES];
	struct cpu resume = thread->cpu;
	struct system_call interrupted;
	uint64_t address;

	if (call_will_restart(thread)) {
		cpu_system_call(&resume, &interrupted);
		cpu_prepare_call(&resume, &interrupted);
		resume.pc -= host_arch.syscall_length;
	}
	address = arch_returning_call(&resume, mask, code) ? find_spare_code(thread) : 0;
	return address && space_write(thread->space, address, code, sizeof(code)) ? address : 0;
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

/* The registers change first and are put back last, so that the planted code covers the mask. */
static int64_t call_at(struct thread *thread, const struct system_call *call, uint64_t address,
		       uint64_t mask)
{
	struct cpu cpu = thread->cpu;
	uint64_t all = UINT64_MAX;
	bool stop_missed = false;
	int64_t result = -ESRCH;

	cpu.pc = address;
	cpu_prepare_call(&cpu, call);
	cpu_write(thread->tid, &cpu);
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(all), &all);
	if (!run_through_call(thread, &stop_missed)) {
		thread->ending = true;
		return -ESRCH;
	}
	if (cpu_read(thread->tid, &cpu))
		result = cpu.pc == address ? -EFAULT : cpu_call_result(&cpu);
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask);
	cpu_write(thread->tid, &thread->cpu);
	/* The kernel acts on a restart code only on its way through signal handling. */
	if (stop_missed || call_will_restart(thread))
		thread_interrupt(thread);
	return result;
}

/* Suspending a filter takes CAP_SYS_ADMIN, and a collector with no filter of its own. */
static int64_t call_if_allowed(struct thread *thread, const struct system_call *call,
			       uint64_t address, uint64_t mask)
{
	int64_t result;

	filter_catch_up(thread);
	if (filter_allows(thread->process, call, address + host_arch.syscall_length))
		return call_at(thread, call, address, mask);
	if (ptrace(PTRACE_SETOPTIONS, thread->tid, NULL, SEIZE_OPTIONS | PTRACE_O_SUSPEND_SECCOMP) <
	    0)
		return -EPERM;
	result = call_at(thread, call, address, mask);
	ptrace(PTRACE_SETOPTIONS, thread->tid, NULL, SEIZE_OPTIONS);
	return result;
}

int64_t inject_call(struct thread *thread, const struct system_call *call)
{
	uint64_t mask, planted, address;
	int64_t result;

	if (thread->ending || ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask) < 0)
		return -ESRCH;
	if (thread->call.dispatched)
		return -EPERM; /* The call would raise SIGSYS. */
	if (!cpu_is_native(&thread->cpu))
		return -ENOEXEC;
	holder_put_off_rescue(true);
	planted = plant_returning_call(thread, mask);
	address = planted ?: find_instruction(thread);
	result = address ? call_if_allowed(thread, call, address, mask) : -ENOEXEC;
	if (planted)
		space_write(thread->space, planted, blank, sizeof(blank));
	holder_put_off_rescue(false);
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
