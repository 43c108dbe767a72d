/* SPDX-License-Identifier: MIT */
/* What the tracer needs to know about its host processor. Each arch/NAME/ folder implements it. */
#ifndef SWTRACE_TRACER_ARCH_H
#define SWTRACE_TRACER_ARCH_H

#include <signal.h>
#include <sys/types.h>

#include <nrm.h>

#define ARCH_MAX_HARDWARE_BREAKPOINTS 4
#define ARCH_MAX_REGISTER_EVENTS 40
#define ARCH_STATE_BYTES 4096
#define ARCH_RETURNING_CALL_BYTES 144

struct arch_description {
	uint32_t id; /* enum nrm_arch_id */
	uint32_t audit_id; /* How seccomp names the architecture. */
	uint8_t breakpoint[4];
	uint8_t breakpoint_length;
	uint8_t breakpoint_advance; /* How far past a breakpoint its trap leaves the pc. */
	uint8_t syscall[4];
	uint8_t syscall_length;
	bool call_stops_hide_register; /* The kernel uses one to tell an entry from an exit. */
	uint32_t context_pc; /* Where a ucontext_t has the pc. */
	uint32_t red_zone; /* Bytes below the stack pointer that a program may be using. */
};

extern const struct arch_description host_arch;

/* A thread's general registers. `pc` and `sp` override their copies in `raw`. */
struct cpu {
	uint64_t pc;
	uint64_t sp;
	uint64_t raw[48];
};

bool cpu_read(pid_t tid, struct cpu *ret);
void cpu_write(pid_t tid, struct cpu *cpu);
/* False in a mode that cannot be decoded, such as 32-bit code. */
bool cpu_is_native(const struct cpu *cpu);
bool cpu_same_registers(const struct cpu *a, const struct cpu *b);
/* Whether the program has asked for a trap after each instruction itself. */
bool cpu_steps_itself(const struct cpu *cpu);

/* At a function's first instruction. `memory` is /proc/PID/mem. */
uint64_t cpu_return_address(const struct cpu *cpu, int memory);
/* After a branch: whether the call that began with this stack pointer has ended. */
bool cpu_left_frame(const struct cpu *cpu, uint64_t entry_sp, uint64_t return_address);
/* At a signal handler's first instruction: where its ucontext_t is. */
uint64_t cpu_signal_context(const struct cpu *cpu);

/* The kernel's own codes for a call that it may restart. A program never sees them. */
#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

static inline bool result_asks_for_restart(int64_t result)
{
	return result == -ERESTARTSYS || result == -ERESTARTNOINTR || result == -ERESTARTNOHAND ||
	       result == -ERESTART_RESTARTBLOCK;
}

struct system_call {
	int64_t number; /* Negative outside a call. */
	uint64_t args[6];
};

/* At any stop between a call's entry and the return to the program. */
void cpu_system_call(const struct cpu *cpu, struct system_call *ret);
/* A value, or a negated errno. */
int64_t cpu_call_result(const struct cpu *cpu);
void cpu_set_call_error(struct cpu *cpu, int code);
void cpu_set_call_argument(struct cpu *cpu, unsigned int index, uint64_t value);
/* Makes the system call instruction at cpu->pc do `call`; forgets a pending restart. */
void cpu_prepare_call(struct cpu *cpu, const struct system_call *call);
/* Whether the registers are those of a return from `call`, as far as they tell. */
bool cpu_matches_call(const struct cpu *cpu, const struct system_call *call);

/* What the stub (stub.h) must put back besides the pc, the stack pointer and the arguments. */
struct call_extras {
	uint64_t words[2];
};

struct call_extras cpu_call_extras(const struct cpu *cpu);
/*
 * Like cpu_prepare_call(). Where the kernel allows, the call stands as if it had been interrupted:
 * it is made after the thread's signals have been handled, or fails with EINTR if a handler ran.
 */
void cpu_begin_call(struct cpu *cpu, const struct system_call *call);
/* Makes the registers those of a return from `call` to cpu->pc. */
void cpu_end_call(struct cpu *cpu, const struct system_call *call, const struct call_extras *extras,
		  int64_t result);
/*
 * Writes code for any address that makes a system call, and then goes on with the registers of
 * `resume` and that signal mask. False where the architecture has no such code.
 */
bool arch_returning_call(const struct cpu *resume, uint64_t mask,
			 uint8_t out[ARCH_RETURNING_CALL_BYTES]);

enum insn_kind {
	INSN_UNKNOWN,
	INSN_PLAIN,
	INSN_SYSCALL,
	INSN_FOREIGN_SYSCALL, /* With the numbers of another ABI. */
	INSN_RESUMABLE, /* A step or a signal may leave it half done, with the pc unchanged. */
	INSN_RESERVE, /* Starts a sequence that a trap would break, such as larx. */
	INSN_RELEASE, /* Ends such a sequence. */
};

struct insn {
	uint64_t address;
	uint64_t target; /* Of a direct branch. */
	uint32_t address_registers; /* A bit for each general register in a data address. */
	uint32_t written_registers;
	uint8_t bytes[NRM_MAX_INSN_BYTES + 1];
	uint8_t length; /* For INSN_UNKNOWN, the bytes that could be read. */
	uint8_t kind; /* enum insn_kind */
	uint8_t flow; /* enum nrm_flow */
	uint64_t detail[20]; /* The architecture's own. */
};

void insn_decode(const uint8_t *bytes, size_t size, uint64_t address, struct insn *ret);

/* One execution of an instruction. */
struct execution {
	struct insn insn;
	struct cpu before;
	int access_count; /* -1 when they cannot be known. */
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct nrm_hint hint;
};

/* Together these fill in the accesses. The thread is stopped before and after the instruction. */
void execution_begin(struct execution *execution, pid_t tid);
void execution_end(struct execution *execution, const struct cpu *after);
/* Whether an INSN_RESUMABLE has so much left to do that a breakpoint after it beats stepping. */
bool execution_is_long(const struct execution *execution, const struct cpu *now);
/*
 * Removes what a single step, completed or not, has left for the program to see. When it returns
 * true, *now may have changed, and the thread must stop once without stepping before its next step.
 */
bool execution_hide_step(const struct execution *execution, bool completed, int memory,
			 struct cpu *now);
/* The NRM_EVENT_REGISTER events of an instruction that has just run, all but their times. */
unsigned int insn_register_events(const struct insn *insn, pid_t tid, const struct cpu *after,
				  struct nrm_event out[ARCH_MAX_REGISTER_EVENTS]);

/* Whether it writes registers that those events do not tell. */
bool insn_hides_registers(const struct insn *insn);
/* The data of an NRM_EVENT_STATE. Returns its size, which is 0 where values are not recorded. */
size_t cpu_describe_state(pid_t tid, const struct cpu *cpu, uint8_t out[ARCH_STATE_BYTES]);
/* What an access of a completed instruction has moved, if its registers tell that. */
bool execution_moved_bytes(const struct execution *execution, const struct cpu *after,
			   const struct nrm_access *access, uint8_t out[NRM_REGISTER_BYTES]);

enum trap_kind {
	TRAP_KIND_OTHER,
	TRAP_KIND_STEP,
	TRAP_KIND_SOFTWARE,
	TRAP_KIND_HARDWARE,
};

enum trap_kind arch_trap_kind(const siginfo_t *info);

struct hardware_breakpoints {
	unsigned int count;
	uint64_t addresses[ARCH_MAX_HARDWARE_BREAKPOINTS];
};

/*
 * Changes a thread's breakpoints from *current to *wanted. A thread that has hit one passes it
 * when resumed. Returns false, leaving none set, when the machine has too few.
 */
bool arch_set_breakpoints(pid_t tid, struct hardware_breakpoints *current,
			  const struct hardware_breakpoints *wanted);

#endif
