/* SPDX-License-Identifier: MIT */
/* What the plugin's files share. The emulator runs each thread of the program in one of its own. */
#ifndef SWTRACE_ENGINES_QEMU_STANDALONE_PLUGIN_H
#define SWTRACE_ENGINES_QEMU_STANDALONE_PLUGIN_H

#include <pthread.h>

#include "swtrace/engines/emulator/standalone/callers.h"
#include "swtrace/engines/emulator/standalone/record.h"
#include "swtrace/engines/qemu/shared.h"

/* guests.c */

/* A signal handler's view: the registers that lead to its siginfo and to the interrupted address.
 */
struct signal_frame {
	unsigned int information, context, interrupted_offset;
	uint32_t return_code; /* The first instruction where a handler returns to. */
};

const struct signal_frame *guest_signal_frame(void);
/* The entry of the function that a pointer in the program's memory names. */
uint64_t guest_read_function(uint64_t address);
/* Each gives 0, or an empty text, where the program has no memory. */
uint32_t guest_read32(uint64_t address);
uint64_t guest_read64(uint64_t address);
void guest_read_text(uint64_t address, char *out, size_t size);

/* plugin.c */

struct plugin {
	struct qemu_shared *shared;
	struct qemu_process *process;
	bool starts_in_scope; /* The program's exec came within a call of --function. */
	uint64_t guest_base; /* What the emulator adds to the program's addresses. */
	char name[QEMU_NAME_BYTES];
	char emulator_name[QEMU_NAME_BYTES];
	pthread_mutex_t lock; /* Of the blocks and regions. */
};

extern struct plugin plugin;

/* A signal handler starts here. */
#define BLOCK_HANDLER BLOCK_OWN_ROLE

/* exec.c */

/* Keeps the emulator's command line, for those that follow it. */
void exec_prepare(void);
/* Runs a program of the same architecture in a new emulator. Returns if it is none, or fails. */
void exec_follow(const uint64_t *arguments, bool with_plugin, bool in_scope);

/* regions.c */

/* Follows a successful system call. */
void regions_update(int64_t call, const uint64_t *arguments, uint64_t result);
/* Records all the program's mappings, unless the trace has them as they are. */
void regions_announce(uint32_t epoch, uint64_t stack_pointer);
void regions_after_fork(void);
callers_locate_fn regions_code_at;

/* threads.c */

void thread_enter_syscall(int64_t number, const uint64_t *arguments);
bool thread_is_recording(void);
bool thread_is_in_scope(void);
/* Does nothing while the thread is not being recorded. */
void thread_event(enum nrm_event_kind kind, const uint64_t numbers[NRM_EVENT_NUMBERS],
		  const char *text);
void thread_exit(uint64_t status);
void thread_after_fork(pid_t parent);

#endif
