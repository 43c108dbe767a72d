// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cred.h>
#include <linux/user_namespace.h>
#include <linux/vmalloc.h>

#include "compat.h"
#include "ring.h"

#define WAKE_BYTES (PITRACE_MIN_RING_BYTES / 8)

static DEFINE_MUTEX(rings_lock);
static LIST_HEAD(rings);

/* Small rings are read early; large ones after a sixteenth, which spares wake-ups. */
static u32 wake_bytes(const struct pi_ring *ring)
{
	return max(WAKE_BYTES, ring->size / 16);
}

static void wake_readers(struct irq_work *work)
{
	wake_up_all(&container_of(work, struct pi_ring, wake)->readers);
}

/* The many ids of a user namespace all belong to the user who made it. */
static kuid_t account(void)
{
	struct user_namespace *space = current_user_ns();
	kuid_t user = current_uid();

	for (; space->parent; space = space->parent)
		user = space->owner;
	return user;
}

static int charge(struct pi_ring *ring)
{
	struct pi_ring *other;
	u64 total = ring->size;
	int error = 0;

	mutex_lock(&rings_lock);
	list_for_each_entry(other, &rings, link)
		if (uid_eq(other->owner, ring->owner))
			total += other->size;
	if (total > PITRACE_USER_RING_BYTES && !capable(CAP_IPC_LOCK))
		error = -EDQUOT;
	else
		list_add(&ring->link, &rings);
	mutex_unlock(&rings_lock);
	return error;
}

int pi_ring_init(struct pi_ring *ring, u32 size)
{
	int error;

	if (size < PITRACE_MIN_RING_BYTES || size > PITRACE_MAX_RING_BYTES || !is_power_of_2(size))
		return -EINVAL;
	*ring = (struct pi_ring){ .size = size, .owner = account() };
	init_waitqueue_head(&ring->readers);
	init_irq_work(&ring->wake, wake_readers);
	error = charge(ring);
	if (error)
		return error;
	ring->data = vmalloc_user(size);
	if (!ring->data) {
		pi_ring_destroy(ring);
		return -ENOMEM;
	}
	return 0;
}

void pi_ring_destroy(struct pi_ring *ring)
{
	irq_work_sync(&ring->wake);
	vfree(ring->data);
	mutex_lock(&rings_lock);
	list_del(&ring->link);
	mutex_unlock(&rings_lock);
}

int pi_ring_map(struct pi_ring *ring, struct vm_area_struct *vma)
{
	if (vma->vm_flags & (VM_WRITE | VM_EXEC))
		return -EACCES;
	if (vma->vm_pgoff || vma->vm_end - vma->vm_start != ring->size)
		return -EINVAL;
	vm_flags_clear(vma, VM_MAYWRITE | VM_MAYEXEC);
	return remap_vmalloc_range(vma, ring->data, 0);
}

__poll_t pi_ring_poll(struct pi_ring *ring, struct file *file, poll_table *table)
{
	poll_wait(file, &ring->readers, table);
	if (pi_ring_used(ring) >= wake_bytes(ring) ||
	    READ_ONCE(ring->urgent) > READ_ONCE(ring->tail))
		return EPOLLIN | EPOLLRDNORM;
	return 0;
}

int pi_ring_consume(struct pi_ring *ring, u64 position)
{
	u32 offset = ring->tail & (ring->size - 1);
	u32 bytes, first;

	if (position < ring->tail || position > atomic64_read(&ring->head) || position % 8)
		return -EINVAL;
	bytes = position - ring->tail;
	first = min(bytes, ring->size - offset);
	memset(ring->data + offset, 0, first);
	memset(ring->data, 0, bytes - first);
	smp_store_release(&ring->tail, position);
	return 0;
}

void *pi_ring_reserve(struct pi_ring *ring, u32 size, u32 limit)
{
	u32 offset, padding;
	u64 used;
	s64 head;

	do {
		u64 tail = smp_load_acquire(&ring->tail);

		head = atomic64_read(&ring->head);
		offset = head & (ring->size - 1);
		padding = offset + size > ring->size ? ring->size - offset : 0;
		used = head - tail;
		if (used + padding + size > limit)
			return NULL;
	} while (!atomic64_try_cmpxchg(&ring->head, &head, head + padding + size));

	if (used < wake_bytes(ring) && used + padding + size >= wake_bytes(ring))
		irq_work_queue(&ring->wake);
	if (!padding)
		return ring->data + offset;
	pi_ring_commit(ring->data + offset, padding, PITRACE_PADDING, 0, 0);
	return ring->data;
}

u64 pi_ring_call_reader(struct pi_ring *ring)
{
	u64 head = atomic64_read(&ring->head);
	u64 urgent = READ_ONCE(ring->urgent);

	while (urgent < head && !try_cmpxchg64(&ring->urgent, &urgent, head))
		;
	irq_work_queue(&ring->wake);
	return head;
}
