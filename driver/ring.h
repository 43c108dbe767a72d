/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A ring that any CPU writes without a lock, in any context. Its reader maps it read-only and
 * reports progress by ioctl, and the kernel never reads it, so nothing in it needs to be trusted.
 */
#ifndef PITRACE_RING_H
#define PITRACE_RING_H

#include <linux/fs.h>
#include <linux/irq_work.h>
#include <linux/poll.h>

#include "pitrace_abi.h"

struct pi_ring {
	u8 *data;
	u32 size;
	kuid_t owner;
	struct list_head link;
	atomic64_t head;
	u64 tail;
	u64 urgent; /* The reader is wanted until it has come this far. */
	wait_queue_head_t readers;
	struct irq_work wake;
};

/* Checks `size` against the limits for the calling user. */
int pi_ring_init(struct pi_ring *ring, u32 size);
/* No writer may be left. */
void pi_ring_destroy(struct pi_ring *ring);
int pi_ring_map(struct pi_ring *ring, struct vm_area_struct *vma);
__poll_t pi_ring_poll(struct pi_ring *ring, struct file *file, poll_table *table);
/* Frees the records before `position`. The caller serialises this. */
int pi_ring_consume(struct pi_ring *ring, u64 position);

/*
 * Zeroed room for `size` bytes, a multiple of 8, or NULL when more than `limit` bytes would be in
 * use. Commit it before preemption is enabled.
 */
void *pi_ring_reserve(struct pi_ring *ring, u32 size, u32 limit);
/* Wakes the reader for what has been written so far, and returns that position. */
u64 pi_ring_call_reader(struct pi_ring *ring);

static inline void pi_ring_commit(void *record, u32 size, u8 kind, u8 flags, u32 task)
{
	union pitrace_header header = { .size = size, .kind = kind, .flags = flags, .task = task };

	smp_store_release((u64 *)record, header.word);
}

static inline u64 pi_ring_used(struct pi_ring *ring)
{
	u64 tail = smp_load_acquire(&ring->tail);

	return atomic64_read(&ring->head) - tail;
}

#endif
