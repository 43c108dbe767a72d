/* SPDX-License-Identifier: MIT */
/* The memory of a traced process. */
#ifndef SWTRACE_TRACER_SPACE_H
#define SWTRACE_TRACER_SPACE_H

#include "swtrace/images/images.h"

struct thread;
struct tracer;

#define HIGH_ADDRESS_BITS 40

/* An address space, which the threads of a process share, and a vfork child too. */
struct space {
	struct tracer *tracer;
	GList *threads;
	pid_t images_key;
	int memory; /* /proc/PID/mem */
	uint32_t generation;
	uint64_t mapping_calls; /* How many have ended. */
	uint64_t heap_end;
	uint64_t syscall_address; /* Of some system call instruction, once one is known. */
	uint64_t spare_code; /* See inject.c; 0 until it is sought, and UINT64_MAX if there is none.
			      */
	GHashTable *decoded; /* By address; see step.c. */
	GHashTable *breakpoints; /* By address; see breakpoints.c. */
	GArray *entries; /* Of --function. */
	uint64_t loader_hook; /* What the dynamic loader calls when libraries have changed. */
	uint64_t goroutine_switch; /* Under --function in a Go program; see goroutines.h. */
	GHashTable *open_calls; /* By goroutine. */
	bool planted_entries; /* Software breakpoints stand in for the hardware's. */
	bool calls_unseen; /* A thread has run without the tracer following its calls. */
	uint32_t rseq_signature; /* That its threads have registered, or 0 if none was seen. */
	bool may_lock; /* mlockall() may be in force. */
	bool shares_memory; /* Another process may write to some of it. */
	/* Around all code below 1 << HIGH_ADDRESS_BITS, which a file's offset could be taken for.
	 */
	uint64_t low_code_start;
	uint64_t low_code_end;
	void *accelerated;
};

struct space *space_new(struct tracer *tracer, pid_t tid);
/* One of the processes that run in it. */
pid_t space_pid(const struct space *space);
struct space *space_fork(struct space *parent, pid_t child);
void space_join(struct space *space, struct thread *thread);
/* Frees the space after its last thread. */
void space_part(struct thread *thread);
bool space_read(const struct space *space, uint64_t address, void *out, size_t size);
bool space_write(const struct space *space, uint64_t address, const void *data, size_t size);
/* Reads as much as is mapped, as it is without the tracer's breakpoints. */
size_t space_read_code(const struct space *space, uint64_t address, uint8_t *out, size_t size);
bool space_region(const struct space *space, uint64_t address, struct image_region *ret);
bool space_has_mappings(const struct space *space, uint64_t start, uint64_t end);
/* Whether its contents can change while it stays mapped as it is. */
bool space_region_is_open(const struct image_region *region);
uint32_t space_mapping(const struct space *space, uint64_t address);
/* Rereads the mappings, and writes the changes to the thread's track. */
void space_refresh(struct thread *thread);
void space_map(struct thread *thread, const struct image_region *region);
void space_unmap(struct thread *thread, uint64_t start, uint64_t end);

#endif
