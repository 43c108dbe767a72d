/* SPDX-License-Identifier: MIT */
/*
 * The tracer behind the ptrace and fast engines. One thread makes every ptrace request, so nothing
 * here is locked. Whenever a traced thread stops, the tracer brings it to the program's own state,
 * records what it did, and chooses how it runs on: see thread_advance().
 */
#ifndef SWTRACE_TRACER_TRACER_H
#define SWTRACE_TRACER_TRACER_H

#include <glib.h>
#include <sys/ptrace.h>

#include "swtrace/recording/engine.h"
#include "swtrace/tracer/guardian.h"
#include "swtrace/tracer/outlet.h"
#include "swtrace/images/images.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)

struct space;
struct thread;
struct tracer;

/* A faster way than stepping to run and record a thread. */
struct accelerator {
	size_t state_size; /* Of tracer->accelerator_state, which starts as zeros. */
	/* Resumes the thread as RUN_ACCELERATED, or returns false to have it stepped. */
	bool (*enter)(struct thread *thread);
	/* Records what ran and, unless `lost`, makes thread->cpu the program's own state. */
	void (*leave)(struct thread *thread, bool lost);
	void (*system_call_stop)(struct thread *thread);
	/* Serves threads that have not stopped. Returns whether it wants to be called again. */
	bool (*poll)(struct tracer *tracer);
	/* Code in this range may be other than it was; if `unseen`, also later, with no warning. */
	void (*code_changed)(struct space *space, uint64_t start, uint64_t end, bool unseen);
	/* The program is about to map, unmap or protect this range. */
	void (*range_claimed)(struct space *space, uint64_t start, uint64_t end);
	/* Takes its memory out of the process, until it next enters. False if it had none. */
	bool (*withdraw)(struct thread *thread);
	void (*free_space)(struct space *space);
};

struct tracer {
	struct recording *recording;
	const struct trace_options *options;
	struct images *images;
	struct outlet_workers *workers;
	struct guardian *guardian; /* Under --function. */
	const struct accelerator *accelerator; /* May be NULL. */
	void *accelerator_state;
	GHashTable *threads; /* By tid. */
	GHashTable *processes; /* By pid. */
	GHashTable *unclaimed; /* Wait statuses of new tasks that no parent has reported, by tid. */
	GQueue deferred; /* Pairs of a tid and a wait status that are still to be handled. */
	struct thread *focus; /* When set, the only one to wait for. */
	bool function_sought;
	bool function_found;
};

/* An address space, which the threads of a process share, and a vfork child too. */
struct space {
	struct tracer *tracer;
	GList *threads;
	pid_t images_key;
	int memory; /* /proc/PID/mem */
	uint32_t generation;
	uint64_t epoch; /* From 1; it ends with any system call or change of mappings. */
	unsigned int regions; /* At the last refresh. */
	uint64_t heap_end;
	uint64_t syscall_address; /* Of some system call instruction, once one is known. */
	GHashTable *decoded; /* By address; see step.c. */
	GHashTable *breakpoints; /* By address; see breakpoints.c. */
	GArray *entries; /* Of --function. */
	uint64_t loader_hook; /* What the dynamic loader calls when libraries have changed. */
	bool planted_entries; /* Software breakpoints stand in for the hardware's. */
	/* It is retrying a call, with the accelerator withdrawn. */
	const struct thread *needs_room;
	void *accelerated;
};

struct process {
	pid_t pid;
	unsigned int threads;
	unsigned int unseen_threads; /* Attached, and not yet stopped. */
	pid_t yields_to; /* The thread whose call it is released for, which goes last. */
	const char *yield_reason;
	bool leaving;
	bool ignores_trap;
	bool trap_action_lost; /* The kernel has reset an ignored SIGTRAP, as any trap makes it. */
	bool own_seccomp; /* It has a filter that the collector has not. */
};

/* How a thread was last resumed. */
enum run {
	RUN_IDLE, /* It will stop again before it runs an instruction. */
	RUN_FREE, /* Unrecorded, at full speed. */
	RUN_STEP,
	RUN_SEQUENCE, /* Up to a breakpoint, through code that cannot be stepped. */
	RUN_TO_CALL,
	RUN_IN_CALL,
	RUN_SIGNAL, /* Taking a signal; it stops before a handler's first instruction. */
	RUN_ACCELERATED,
};

enum scope {
	SCOPE_BEFORE_EXEC,
	SCOPE_OUTSIDE, /* Waiting for a call of --function. */
	SCOPE_CALL,
	SCOPE_ALL,
};

/* An instruction that was interrupted half done. */
struct unfinished {
	struct execution execution;
	struct cpu stopped;
};

struct thread {
	struct tracer *tracer;
	struct process *process;
	struct space *space;
	struct outlet *outlet; /* NULL under SCOPE_BEFORE_EXEC. */
	pid_t tid;
	enum run run;
	enum scope scope;
	struct cpu cpu;
	bool cpu_changed;
	bool unseen;
	bool recording; /* Its NRM_TASK_STACK is written, and no gap has begun since. */
	bool foreign;
	bool dispatches_calls; /* System calls from unknown code raise SIGSYS, as under Wine. */
	bool ending; /* Its exit is among the deferred stops, so it must not be resumed. */
	bool must_settle; /* See execution_hide_step(). */

	struct execution step;
	bool step_by_breakpoint;
	GQueue unfinished;
	struct sequence *sequence;
	uint64_t rseq_pointer; /* Where it announces a restartable sequence, or 0. */
	uint64_t vdso_return;
	unsigned int vdso_steps;

	struct system_call call;
	uint64_t call_time;
	bool call_foreign;
	bool call_restarts; /* The next entry continues the call that was recorded. */
	bool call_postponed;
	bool call_shortened; /* Its timeout argument is the tracer's. */

	int signal; /* Under RUN_SIGNAL, with the state that it interrupted. */
	uint64_t signal_pc;
	uint64_t signal_sp;
	uint64_t signal_mask;
	enum {
		MASK_UNKNOWN,
		MASK_ALLOWS_TRAP,
		MASK_OPENED
	} mask_state;
	siginfo_t held_trap; /* A SIGTRAP that the program has blocked, if si_signo is set. */

	struct hardware_breakpoints hardware;
	struct leftover *guarded;
	uint64_t lifted; /* The software breakpoint that it is stepping over, or 0. */
	uint64_t frame_sp; /* Under SCOPE_CALL. */
	uint64_t frame_return;
	uint64_t signal_stack_start; /* The alternate stack that a handler last ran on. */
	uint64_t signal_stack_end;

	void *accelerated; /* Freed with g_free(). */
};

/* service.c: the operations of struct engine_ops. */
struct nrm_error *tracer_probe(const struct trace_options *options);
struct nrm_error *tracer_create(struct recording *recording, const struct accelerator *accelerator,
				struct engine **ret);
struct nrm_error *tracer_attach(struct engine *engine, pid_t pid, enum attach_mode mode);
struct nrm_error *tracer_detach(struct engine *engine, pid_t pid);
int tracer_poll_fd(const struct engine *engine);
struct nrm_error *tracer_drain(struct engine *engine);
unsigned int tracer_targets(const struct engine *engine);
void tracer_destroy(struct engine *engine);

#define TRACER_ENGINE_OPS                                                            \
	.blind_spot = "kernel code",                                                 \
	.capabilities = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA | NRM_CAP_REGISTERS,     \
	.features = ENGINE_FUNCTION, .probe = tracer_probe, .attach = tracer_attach, \
	.detach = tracer_detach, .poll_fd = tracer_poll_fd, .drain = tracer_drain,   \
	.targets = tracer_targets, .destroy = tracer_destroy

/* tasks.c */
struct nrm_error *process_attach(struct tracer *tracer, pid_t pid, enum attach_mode mode);
/* Starts to release a process, or all; each is gone from tracer->processes when that is done. */
void process_detach(struct tracer *tracer, pid_t pid);
struct thread *thread_find(struct tracer *tracer, pid_t tid);
/* Waits for this thread alone. False when it has died, which will be reported later. */
bool thread_await(const struct thread *thread, int *status);
void thread_first_stop(struct thread *thread);
void thread_cloned(struct thread *parent, int event);
struct thread *thread_execed(struct tracer *tracer, pid_t pid);
void thread_store_names(struct thread *thread);
/* These two free the thread. */
void thread_exited(struct thread *thread, int status);
void thread_release(struct thread *thread);
void tracer_release_unclaimed(struct tracer *tracer);
void tracer_defer(struct tracer *tracer, pid_t tid, int status);

/* proc.c */
/* A number from /proc/TID/status, or `missing`. */
uint64_t proc_status(pid_t tid, const char *key, unsigned int base, uint64_t missing);
/* The thread's name, or NULL. Free it with g_free(). */
char *proc_name(pid_t tid);
bool proc_is_zombie(pid_t tid);
/* An entry of its auxiliary vector, or 0. */
uint64_t proc_auxiliary_value(pid_t tid, uint64_t type);
/* Whether the process has a seccomp filter beyond those that the collector works under. */
bool proc_has_own_seccomp(pid_t tid);
struct nrm_error *proc_explain_refusal(pid_t pid, pid_t tid, int code);

/* space.c */
struct space *space_new(struct tracer *tracer, pid_t tid);
struct space *space_fork(struct space *parent, pid_t child);
void space_join(struct space *space, struct thread *thread);
/* Frees the space after its last thread. */
void space_part(struct thread *thread);
bool space_read(const struct space *space, uint64_t address, void *out, size_t size);
bool space_write(const struct space *space, uint64_t address, const void *data, size_t size);
/* Reads as much as is mapped, as it is without the tracer's breakpoints. */
size_t space_read_code(const struct space *space, uint64_t address, uint8_t *out, size_t size);
bool space_region(const struct space *space, uint64_t address, struct image_region *ret);
/* Whether its contents can change while it stays mapped as it is. */
bool space_region_is_open(const struct image_region *region);
uint32_t space_mapping(const struct space *space, uint64_t address);
/* Rereads the mappings, and writes the changes to the thread's track. */
void space_refresh(struct thread *thread);
void space_map(struct thread *thread, const struct image_region *region);
void space_unmap(struct thread *thread, uint64_t start, uint64_t end);

/* stops.c */
void tracer_handle(struct tracer *tracer, pid_t tid, int status);
/* Resumes a thread that is between two instructions, in the best way that its state allows. */
void thread_advance(struct thread *thread);
void thread_resume(struct thread *thread, enum run run, enum __ptrace_request request, int signal);
/* Makes the thread stop again at once, outside any system call. */
void thread_settle(struct thread *thread);
void thread_interrupt(const struct thread *thread);
void thread_store_cpu(struct thread *thread);

static inline bool thread_in_scope(const struct thread *thread)
{
	return thread->scope >= SCOPE_CALL && !thread->foreign;
}

/* step.c */
/* Valid until the next call. */
const struct insn *step_decode(struct space *space, uint64_t address);
void step_start(struct thread *thread);
void step_finish(struct thread *thread, bool trapped);
void step_record(struct thread *thread, const struct execution *execution);
void step_record_registers(struct thread *thread, const struct insn *insn);
/* Keeps an instruction that thread->cpu is in the middle of, until the thread comes back to it. */
void step_suspend(struct thread *thread, const struct execution *execution);
bool step_is_suspended(const struct thread *thread);

/* sequence.c: each start function returns whether it resumed the thread. */
bool sequence_start_reserved(struct thread *thread);
bool sequence_start_vdso(struct thread *thread, const char *region_name);
/* After a step that wrote thread->rseq_pointer; winds the thread back if it began a sequence. */
bool sequence_prepare_restartable(struct thread *thread);
bool sequence_start_prepared(struct thread *thread);
void sequence_finish(struct thread *thread);
void sequence_discard(struct thread *thread);
/* Finds the thread's rseq area, and aborts a sequence that it is in, as the kernel would. */
void sequence_adopt_thread(struct thread *thread);

/* calls.c */
void call_entered(struct thread *thread);
void call_returned(struct thread *thread);
/* Turns the EINTR of a call that only tracing has interrupted into a restart. */
void call_undo_interruption(struct thread *thread);
bool call_will_restart(const struct thread *thread);

/* mappings.c */
void mappings_before_call(struct thread *thread);
/* Whether a call that is under way may yet map, unmap or protect a part of this range. */
bool mappings_are_claimed(const struct space *space, uint64_t start, uint64_t end);
void mappings_after_call(struct thread *thread, uint64_t result, bool failed);
/* Withdraws the accelerator if a limit calls for it. Returns whether the call is being retried. */
bool mappings_make_room(struct thread *thread, int64_t result);

/* yield.c: returns whether the call is put off until a process has been released. */
bool yield_before_call(struct thread *thread);

/* inject.c */
/* Has a thread that is between two instructions make a call. Returns as cpu_call_result(). */
int64_t inject_call(struct thread *thread, const struct system_call *call);
/* The same, with argument `index` pointing to a copy of `data` (at most 64 bytes). */
int64_t inject_call_with(struct thread *thread, struct system_call call, unsigned int index,
			 const void *data, size_t size);

/* signals.c */
void signal_deliver(struct thread *thread, const siginfo_t *info);
void signal_delivered(struct thread *thread);
/* Whether a trap or a fault has happened and is still to be reported. */
bool signal_fault_pending(const struct thread *thread);
bool signal_blocks_trap(const struct thread *thread);
/* A trap while SIGTRAP is blocked would reset its handler, so unblock it around the tracer's. */
void signal_open_mask(struct thread *thread);
/* Undoes that. Returns a signal to resume the thread with, or 0. */
int signal_close_mask(struct thread *thread);
void signal_note_own_trap(struct thread *thread);
void signal_restore_trap_action(struct thread *thread);

/* breakpoints.c */
enum breakpoint_use {
	BREAKPOINT_ENTRY,
	BREAKPOINT_SEQUENCE,
};

/* False, leaving none set, when the machine cannot watch that many addresses. */
bool breakpoints_set_hardware(struct thread *thread, const uint64_t *addresses, unsigned int count);
GHashTable *breakpoints_new(void);
void breakpoint_set(struct space *space, uint64_t address, enum breakpoint_use use, bool wanted);
bool breakpoint_is_planted(const struct space *space, uint64_t address);
/* After a software trap: if the breakpoint is the tracer's, moves the thread back to it. */
bool breakpoint_claim(struct thread *thread);
void breakpoint_lift(struct thread *thread);
void breakpoint_lower(struct thread *thread);
void breakpoints_mask(const struct space *space, uint64_t address, uint8_t *bytes, size_t size);
void breakpoints_inherit(struct space *child, const struct space *parent);
void breakpoints_forget(struct space *space, uint64_t start, uint64_t end);
void breakpoints_remove_all(struct space *space);

/* function.c */
/* Looks for --function in what is mapped now. */
void function_search(struct thread *thread);
/* For a thread outside the function: enters it if the thread is at an entry. */
void function_check_entry(struct thread *thread);
/* For a thread that has taken an indirect branch: ends the call if its frame is gone. */
void function_check_return(struct thread *thread);
void function_note_handler(struct thread *thread);
void function_arm(struct thread *thread);

#endif
