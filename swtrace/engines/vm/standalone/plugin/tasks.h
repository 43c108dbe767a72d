/* SPDX-License-Identifier: MIT */
/* The guest's threads, as the kernel makes, runs and ends them, and their tracks. */
#ifndef SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_TASKS_H
#define SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_TASKS_H

#include "swtrace/engines/emulator/standalone/callers.h"
#include "swtrace/engines/emulator/standalone/scope.h"
#include "swtrace/engines/vm/standalone/plugin/spaces.h"

#define MAX_HANDLER_DEPTH 16

enum task_stage {
	TASK_RUNNING,
	TASK_IN_EXEC, /* Its old program is gone, and the new one is not mapped yet. */
	TASK_AFTER_EXEC, /* That has not run yet. */
	TASK_EXITING,
	TASK_DEAD, /* It leaves its CPU for the last time. */
};

struct system_call {
	const struct qemu_insn *insn; /* NULL when the thread is in none. */
	uint64_t resumes_at;
	uint64_t number;
	uint64_t arguments[NRM_SYSCALL_ARGUMENTS];
};

/* Why a thread last entered the kernel, and what it still has to do on its way back. */
struct kernel_visit {
	struct system_call call;
	uint64_t interrupted, data_address;
	const struct qemu_insn *faulted; /* NULL unless it was a fault of a recorded instruction. */
	uint32_t faulted_region;
	unsigned int signals; /* Handlers whose frames are ready, and that have not begun. */
	int signal_code;
	bool owes_signal; /* It has crashed, and that has not been told. */
};

struct guest_task {
	uint64_t address; /* Of its struct task_struct. */
	uint64_t serial;
	struct kernel_task identity;
	struct address_space *space;
	enum task_stage stage;
	uint32_t exit_status;
	int32_t parent; /* Until its track starts: the traced thread that made it. */

	bool launching; /* Its next exec starts the command. */
	bool of_command;
	bool traced;
	bool is_32_bit;
	bool has_track;
	bool ends_unseen; /* Its events are still told, and no more of its code. */
	bool resumes; /* It has been out of view since it was last recorded. */
	uint32_t page_tag; /* For pages.c */

	struct scope scope;
	struct callers callers;
	struct kernel_visit visit;
	struct kernel_visit
		handlers[MAX_HANDLER_DEPTH]; /* What each running handler interrupted. */
	unsigned int handler_count;
	/* Each is 0 when there is none: the stack pointer where --kernel-function was entered, */
	uint64_t call_stack, call_link;
	/* and where an interrupt came that is not recorded. */
	uint64_t interrupt_stack;
	GSList *suspended; /* Instructions that an exception left half done; see flow.c. */
};

/* Finds a task, or reads it from the kernel. */
struct guest_task *tasks_find(uint64_t address);
/* Sets whether the threads with a pid in that range are traced. */
void tasks_trace(uint64_t first, uint64_t last, bool on);
/* The collector has ended all tracks, and wants the command traced or not. */
void tasks_start_epoch(uint32_t epoch);
bool tasks_are_exiting(void);

/* Whether the options ask for what it runs now, its interrupts and its kernel code aside. */
bool task_is_in_view(const struct guest_task *task);
/* Makes it the one whose records follow, and starts or resumes its track. */
void task_begin_records(struct guest_task *task);
/* The same, only if it has a track. */
bool task_may_tell(struct guest_task *task);
/* Does nothing unless it is in view. */
void task_tell(struct guest_task *task, enum nrm_event_kind kind,
	       const uint64_t numbers[NRM_EVENT_NUMBERS]);
void task_check_name(struct guest_task *task);
/* It is about to run its program, for the first time or again. */
void task_reach_program(struct guest_task *task);

/* The task has reached one of the kernel's functions. Returns the task that runs from here on. */
struct guest_task *task_follow_hook(struct guest_task *task, enum vm_hook hook, unsigned int cpu);
/* The struct vm_area_struct that was made or changed last. */
uint64_t tasks_newest_mapping(void);

#endif
