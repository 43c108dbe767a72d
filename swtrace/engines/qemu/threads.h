/* SPDX-License-Identifier: MIT */
/* An emulated thread: its ring, and its track while it is traced. */
#ifndef SWTRACE_ENGINES_QEMU_THREADS_H
#define SWTRACE_ENGINES_QEMU_THREADS_H

#include "swtrace/engines/emulator/ring.h"
#include "swtrace/engines/qemu/shared.h"

struct emulated_thread {
	struct qemu_ring ring;
	pid_t tid;
	unsigned int process; /* Its slot. */
	uint32_t epoch; /* Only the records of this one are kept. */
	bool in_call; /* Its last event was the start of a system call. */
	char process_name[QEMU_NAME_BYTES];
};

/* Free it with g_free(), once its track is closed. */
struct emulated_thread *emulated_thread_new(struct qemu_code *code, struct qemu_shared *shared,
					    unsigned int slot, unsigned int process, pid_t pid);
void emulated_thread_read(struct emulated_thread *thread, uint32_t epoch);
/* Whether it was running when its ring was last read, and did not wait in a system call. */
bool emulated_thread_is_running(const struct emulated_thread *thread);
/* It is gone, for the reason that its process gives. `ran_alone`: no other thread was running. */
void emulated_thread_end(struct emulated_thread *thread, const struct qemu_process *process,
			 bool ran_alone);
void emulated_thread_detach(struct emulated_thread *thread);

#endif
