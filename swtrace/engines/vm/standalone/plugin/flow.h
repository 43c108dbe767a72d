/* SPDX-License-Identifier: MIT */
/* Follows each CPU from block to block, and decides what is recorded. */
#ifndef SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_FLOW_H
#define SWTRACE_ENGINES_VM_STANDALONE_PLUGIN_FLOW_H

#include "swtrace/engines/vm/standalone/plugin/tasks.h"

/* The roles that the plugin has of its own. These matter as the block starts: */
#define BLOCK_HOOK BLOCK_OWN_ROLE
#define BLOCK_VECTOR (BLOCK_OWN_ROLE << 1)
#define BLOCK_KERNEL_ENTRY (BLOCK_OWN_ROLE << 2) /* Of --kernel-function. */
#define BLOCK_HYPERCALL (BLOCK_OWN_ROLE << 3)
#define BLOCK_CROSSES (BLOCK_OWN_ROLE << 4) /* It ends in the next page. */
/* And these once it has ended: */
#define BLOCK_CALLS (BLOCK_OWN_ROLE << 5) /* A system call. */
#define BLOCK_RETURNS (BLOCK_OWN_ROLE << 6) /* From an exception or a system call. */
#define BLOCK_REMAPS (BLOCK_OWN_ROLE << 7)

/* The task on the CPU that runs now; NULL before that CPU's first switch. */
struct guest_task *flow_task(void);
/* The next fault is that of this instruction, at this address. */
void flow_expect_fault(uint64_t instruction, uint64_t data_address);
/* Whether that fault came, and the CPU described it as expected. */
bool flow_knows_faults(void);
void flow_stop(void);

/* plugin.c defines these two. */
enum vm_hook plugin_hook_at(uint64_t address);
void plugin_serve_hypercall(void);

#endif
