/* SPDX-License-Identifier: MIT */
/* A thread's way into the kernel and back: its system calls, its faults and its signals. */
#ifndef SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_VISITS_H
#define SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_VISITS_H

#include "swtrace/engines/vm/standalone/plugin/tasks.h"

/* Each is called while the registers are still, or again, those of the program. */

/* The block that has just ended made the call. */
void visit_by_call(struct guest_task *task, const struct block *block);
/* `cut` is the instruction of `region` that did not complete, or NULL. */
void visit_by_exception(struct guest_task *task, const struct exception *exception,
			const struct qemu_insn *cut, uint32_t region);
/* The program goes on at `address`. */
void visit_end(struct guest_task *task, uint64_t address);

/* Unlike those, in the kernel: tells of a signal that kills the thread and would dump core. */
void visit_follow_hook(struct guest_task *task, enum vm_hook hook);

#endif
