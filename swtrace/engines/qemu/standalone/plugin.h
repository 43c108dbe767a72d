/* SPDX-License-Identifier: MIT */
/* What the plugin's files share. The emulator runs each thread of the program in one of its own. */
#ifndef SWTRACE_ENGINES_QEMU_STANDALONE_PLUGIN_H
#define SWTRACE_ENGINES_QEMU_STANDALONE_PLUGIN_H

#include <pthread.h>

#include "libnrm/isa/arch.h"
#include "swtrace/engines/qemu/shared.h"
#include "swtrace/engines/qemu/standalone/qemu_api.h"

#define UNUSED __attribute__((unused))

/* guests.c */

struct guest {
	uint32_t arch; /* enum nrm_arch_id */
	/* Indexes of 64-bit words in the emulator's CPU state. */
	unsigned int general, stack_pointer, link, first_argument;
	/* A handler's siginfo and ucontext: the register that leads to the interrupted address. */
	unsigned int signal_frame, interrupted_offset;
	uint32_t signal_return_code; /* The first instruction where a handler returns to. */
	bool has_descriptors; /* A function pointer points to the entry's address. */
	struct {
		int exit, exit_group, clone, execve, mmap, munmap, mremap, brk, sigaction,
			sigreturn, prctl;
	} calls;
	/* Sets what the general rule, one plain access of the decoded size, gets wrong. */
	void (*refine)(const struct guest *guest, struct qemu_insn *insn);
	/* The access of a QEMU_ACCESS_COMPUTED or _RANGE instruction. */
	struct nrm_access (*compute)(const struct guest *guest, const struct qemu_insn *insn,
				     const uint64_t *general);
};

const struct guest *guest_find(uint32_t arch);
void guest_describe(const uint8_t *bytes, size_t length, struct qemu_insn *ret);
/* Each gives 0, or an empty text, where the program has no memory. */
uint32_t guest_read32(uint64_t address);
uint64_t guest_read64(uint64_t address);
void guest_read_text(uint64_t address, char *out, size_t size);

/* plugin.c */

struct plugin {
	uint64_t id;
	const struct guest *guest;
	struct qemu_shared *shared;
	struct qemu_process *process;
	pid_t collector;
	bool has_function;
	bool trusts_registers;
	uint64_t guest_base; /* What the emulator adds to the program's addresses. */
	char name[QEMU_NAME_BYTES];
	char emulator_name[QEMU_NAME_BYTES];
	pthread_mutex_t lock; /* Of the blocks and regions. */
};

extern struct plugin plugin;

/* Waits for the collector to change *word. False when it is gone or wants nothing more. */
bool plugin_wait(uint32_t *word, uint32_t value);
void plugin_report(enum qemu_trouble trouble);
/* Lets the program run on with no instrumentation at all. */
void plugin_withdraw(void);

/* blocks.c */

enum block_role {
	BLOCK_HANDLER = 1 << 0, /* A signal handler starts here. */
	BLOCK_ENTRY = 1 << 1, /* --function does. */
};

struct block {
	uint32_t token;
	uint32_t record_bytes;
	uint8_t roles; /* enum block_role */
	uint64_t end;
	const struct qemu_block *shared;
	struct block *next;
};

void blocks_translate(uint64_t id, struct qemu_plugin_tb *tb);
void blocks_set_handler(uint64_t signal, uint64_t address);
/* Zeroed memory in the arena; 0 when that is full. */
uint32_t arena_allocate(size_t bytes);

/* regions.c */

struct code_region {
	uint32_t id;
	uint64_t start, end;
	unsigned int entry_count;
	uint64_t entries[QEMU_MAX_ENTRIES];
	struct code_region *next;
};

/* The caller holds plugin.lock. NULL when the arena is full. */
const struct code_region *regions_find_code(uint64_t address);
/* Follows a successful system call. */
void regions_update(int64_t call, const uint64_t *arguments, uint64_t result);
/* Records all the program's mappings, unless the trace has them as they are. */
void regions_announce(uint32_t epoch, uint64_t stack_pointer);
void regions_after_fork(void);

/* threads.c */

qemu_exec_fn thread_enter_block;
/* `data` is the offset of the value in the record. */
qemu_memory_fn thread_access;
/* `data` is the struct qemu_insn that has just run. */
qemu_exec_fn thread_compute;
/* Called in the parent, when the emulator makes the CPU for a new thread. */
void thread_announce_child(uint64_t id, unsigned int cpu);
void thread_enter_syscall(int64_t number, const uint64_t *arguments);
bool thread_is_recording(void);
/* Does nothing while the thread is not being recorded. */
void thread_event(enum nrm_event_kind kind, const uint64_t numbers[QEMU_MARKER_NUMBERS],
		  const char *text);
void thread_exit(uint64_t status);
void thread_after_fork(pid_t parent);

#define NUMBERS(...) ((const uint64_t[QEMU_MARKER_NUMBERS]){ __VA_ARGS__ })

#endif
