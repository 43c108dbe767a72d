// SPDX-License-Identifier: MIT
#include "swtrace/tracer/stub.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/system/proc.h"
#include "swtrace/tracer/poke.h"
#include "swtrace/tracer/stub_layout.h"

#define MAX_CODE 256
#define MAX_SEGMENTS 32
#define STACK_ALIGNMENT 16
/* The end of the vdso belongs to inject.c. */
#define KEPT_FREE 256
#define NO_EVENT (1 << 16)

struct stub_frame {
	uint64_t pc;
	uint64_t sp;
	struct call_extras kept;
	struct cut_call call;
};

G_STATIC_ASSERT(offsetof(struct stub_step, call.args) == STEP_ARGUMENTS);
G_STATIC_ASSERT(offsetof(struct stub_step, expected) == STEP_EXPECTED);
G_STATIC_ASSERT(offsetof(struct stub_step, weight) == STEP_WEIGHT);
G_STATIC_ASSERT(offsetof(struct stub_step, if_zero) == STEP_IF_ZERO);
G_STATIC_ASSERT(offsetof(struct stub_step, frame) == STEP_FRAME);
G_STATIC_ASSERT(offsetof(struct stub_step, fatal_events) == STEP_FATAL_EVENTS);
G_STATIC_ASSERT(offsetof(struct stub_step, watched.revents) == STEP_EVENTS_SEEN);
G_STATIC_ASSERT(sizeof(struct stub_step) == STEP_SIZE);
G_STATIC_ASSERT(offsetof(struct stub_frame, sp) == FRAME_SP);
G_STATIC_ASSERT(offsetof(struct stub_frame, kept) == FRAME_KEPT);
G_STATIC_ASSERT(offsetof(struct stub_frame, call.made.number) == FRAME_NUMBER);
G_STATIC_ASSERT(offsetof(struct stub_frame, call.made.args) == FRAME_ARGUMENTS);
G_STATIC_ASSERT(offsetof(struct stub_frame, call.done) == FRAME_DONE);

/* The code starts with its system call instruction. */
extern const uint8_t stub_code[], stub_code_end[];

static size_t code_size(void)
{
	return stub_code_end - stub_code;
}

static uint64_t round_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) & -unit;
}

static bool fetch(pid_t tid, uint64_t address, void *out, size_t size)
{
	return proc_memory(tid, address, out, size) == size;
}

static bool holds_stub(pid_t tid, uint64_t address)
{
	uint8_t found[MAX_CODE];

	return address % STACK_ALIGNMENT == 0 && fetch(tid, address, found, code_size()) &&
	       memcmp(found, stub_code, code_size()) == 0;
}

/* Copies the stub into the rest of the page in which a module's used bytes end. */
static uint64_t copy_behind(pid_t tid, uint64_t end)
{
	uint64_t address = round_up(end, STACK_ALIGNMENT);

	if (!end || address + code_size() + KEPT_FREE > round_up(end, getpagesize()))
		return 0;
	return holds_stub(tid, address) || poke(tid, address, stub_code, code_size()) ? address : 0;
}

/* The vdso is mapped as a whole file, which its section headers end. */
static uint64_t end_of_vdso(pid_t tid)
{
	uint64_t start = proc_auxv(tid, AT_SYSINFO_EHDR);
	Elf64_Ehdr header;

	if (!fetch(tid, start, &header, sizeof(header)) || !header.e_shoff)
		return 0;
	return start + header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
}

/* `header` is where the ELF header of a loaded module should be. */
static uint64_t end_of_code(pid_t tid, uint64_t header)
{
	Elf64_Phdr segments[MAX_SEGMENTS];
	uint64_t shift = 0;
	Elf64_Ehdr elf;

	if (!fetch(tid, header, &elf, sizeof(elf)) || memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 ||
	    elf.e_phnum > MAX_SEGMENTS ||
	    !fetch(tid, header + elf.e_phoff, segments, elf.e_phnum * sizeof(*segments)))
		return 0;
	for (unsigned int i = 0; i < elf.e_phnum; i++) {
		if (segments[i].p_type == PT_LOAD && !segments[i].p_offset)
			shift = header - segments[i].p_vaddr;
		if (segments[i].p_type == PT_LOAD && segments[i].p_flags == (PF_R | PF_X))
			return shift + segments[i].p_vaddr + segments[i].p_memsz;
	}
	return 0;
}

static uint64_t install(pid_t tid)
{
	uint64_t address = copy_behind(tid, end_of_vdso(tid));

	if (!address)
		address = copy_behind(tid, end_of_code(tid, proc_auxv(tid, AT_BASE)));
	if (!address)
		address = copy_behind(
			tid, end_of_code(tid, proc_auxv(tid, AT_PHDR) - sizeof(Elf64_Ehdr)));
	return address;
}

void stub_plan_init(struct stub_plan *plan, pid_t tid, const struct cpu *cpu)
{
	plan->tid = tid;
	plan->frame = (cpu->sp - host_arch.red_zone - sizeof(struct stub_frame)) & -STACK_ALIGNMENT;
	plan->count = 0;
	plan->data_size = 0;
}

uint64_t stub_add_data(struct stub_plan *plan, const void *data, size_t size)
{
	plan->data_size += round_up(size, STACK_ALIGNMENT);
	g_assert(plan->data_size <= STUB_MAX_DATA);
	memcpy(plan->data + STUB_MAX_DATA - plan->data_size, data, size);
	return plan->frame - plan->data_size;
}

struct stub_step *stub_add_call(struct stub_plan *plan, const struct system_call *call)
{
	g_assert(plan->count < STUB_MAX_STEPS);
	plan->steps[plan->count] = (struct stub_step){
		.call = *call, .weight = 1, .frame = plan->frame, .fatal_events = NO_EVENT
	};
	return &plan->steps[plan->count++];
}

struct stub_step *stub_add_wait(struct stub_plan *plan, int fd, short events, uint64_t timeout)
{
	struct stub_step *step =
		stub_add_call(plan, &(struct system_call){ SYS_ppoll, { 0, 1, timeout } });

	step->watched = (struct pollfd){ .fd = fd, .events = events };
	step->expected = 1;
	step->weight = 0;
	return step;
}

static bool is_wait(const struct stub_step *step)
{
	return step->watched.events;
}

bool stub_enter(struct stub_plan *plan, struct cpu *cpu, const struct cut_call *call)
{
	struct stub_frame frame = { cpu->pc, cpu->sp, cpu_call_extras(cpu), *call };
	uint64_t data = plan->frame - plan->data_size;
	uint64_t steps = data - plan->count * sizeof(*plan->steps);
	uint64_t code = install(plan->tid);

	if (is_wait(&plan->steps[0]))
		plan->steps[0].call.args[0] = steps + offsetof(struct stub_step, watched);
	if (!code || !proc_write_memory(plan->tid, plan->frame, &frame, sizeof(frame)) ||
	    !proc_write_memory(plan->tid, data, plan->data + STUB_MAX_DATA - plan->data_size,
			       plan->data_size) ||
	    !proc_write_memory(plan->tid, steps, plan->steps, data - steps))
		return false;
	cpu->pc = code;
	cpu->sp = steps;
	cpu_begin_call(cpu, &plan->steps[0].call);
	return true;
}

/* Takes in a step's result as the stub's code would. Returns whether the call is still open. */
static bool conclude_step(const struct stub_step *step, int64_t result, struct cut_call *call)
{
	if (result == -EINTR || result_asks_for_restart(result)) {
		/* This code also stands for a step that has not yet begun. */
		call->ready &= result == -ERESTARTNOHAND;
		call->woken = true;
		return true;
	}
	if (result <= 0)
		return false;
	call->done += result * step->weight;
	call->ready = is_wait(step);
	call->woken = call->ready;
	return step->fatal_events & ~(uint64_t)step->watched.revents;
}

enum stub_exit stub_leave(pid_t tid, struct cpu *cpu, struct cut_call *call)
{
	bool returned = holds_stub(tid, cpu->pc - host_arch.syscall_length), open;
	int64_t result = returned ? cpu_call_result(cpu) : -ERESTARTNOHAND;
	struct stub_frame frame;
	struct stub_step step;

	if ((!returned && !holds_stub(tid, cpu->pc)) || !fetch(tid, cpu->sp, &step, sizeof(step)) ||
	    !fetch(tid, step.frame, &frame, sizeof(frame)))
		return STUB_NOT_ENTERED;
	open = conclude_step(&step, result, &frame.call);
	frame.call.woken |= call->woken;
	*call = frame.call;
	if (call->done)
		result = call->done;
	else if (open)
		result = call->if_handled;
	else if (!result)
		result = step.if_zero;
	cpu->pc = frame.pc;
	cpu->sp = frame.sp;
	cpu_end_call(cpu, &call->made, &frame.kept, result);
	return open ? STUB_CALL_OPEN : STUB_CALL_ENDED;
}
