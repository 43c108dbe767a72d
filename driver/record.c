// SPDX-License-Identifier: GPL-2.0-only
#include <linux/ktime.h>

#include "record.h"

#define STEPS_PER_CLOCK 256

/* Kernel code cannot wait for room, so it leaves some for the records that say so. */
static u32 kernel_limit(const struct pi_ring *ring)
{
	return ring->size - ring->size / 8;
}

static struct pitrace_event *reserve_event(struct pi_task *task, size_t size, u32 limit)
{
	struct pitrace_event *event = pi_ring_reserve(&task->session->ring, size, limit);

	if (event)
		event->time = ktime_get_mono_fast_ns();
	return event;
}

static bool report_loss(struct pi_task *task, u64 more, u32 limit)
{
	struct pitrace_event *event = reserve_event(task, sizeof(*event), limit);

	if (!event)
		return false;
	event->numbers[0] = PITRACE_GAP_RING_FULL;
	event->numbers[1] = task->lost_instructions + more;
	pi_ring_commit(event, sizeof(*event), PITRACE_GAP, PITRACE_DIVERTED, task->id);
	task->losing = false;
	task->lost_instructions = 0;
	return true;
}

void pi_record_data(struct pi_task *task, enum pitrace_kind kind, u8 flags, u64 first, u64 second,
		    u64 third, const void *data, size_t size)
{
	struct pi_ring *ring = &task->session->ring;
	size_t total = sizeof(struct pitrace_event) + ALIGN(size, 8);
	bool in_kernel = flags & PITRACE_IN_KERNEL;
	struct pitrace_event *event = NULL;

	/* The gap that is being counted covers what happens inside it. */
	if (task->losing && in_kernel)
		return;
	if (!task->losing || report_loss(task, 0, ring->size))
		event = reserve_event(task, total, in_kernel ? kernel_limit(ring) : ring->size);
	if (!event) {
		task->losing = true;
		if (!in_kernel)
			atomic64_inc(&task->session->lost_events);
		return;
	}
	event->numbers[0] = first;
	event->numbers[1] = second;
	event->numbers[2] = third;
	event->data_bytes = size;
	if (size)
		memcpy(event->data, data, size);
	pi_ring_commit(event, total, kind, flags, task->id);
}

void pi_record_name(struct pi_task *task)
{
	char names[2][PITRACE_NAME_BYTES] = {};

	memcpy(task->name, task->thread->comm, sizeof(task->name));
	strscpy(names[0], task->thread->group_leader->comm, sizeof(names[0]));
	strscpy(names[1], task->name, sizeof(names[1]));
	pi_record_data(task, PITRACE_NAME, 0, 0, 0, 0, names, sizeof(names));
}

void pi_record_step(struct pi_task *task, u8 flags, unsigned long address, const u8 *code,
		    unsigned int code_bytes, const u64 registers[PI_ARCH_REGISTERS])
{
	struct pi_ring *ring = &task->session->ring;
	bool in_kernel = flags & PITRACE_IN_KERNEL;
	bool completed = flags & PITRACE_COMPLETED;
	u32 size = sizeof(struct pitrace_step);
	struct pitrace_step *step;
	u64 changed = 0, *value;
	unsigned int i;

	if (++task->steps % STEPS_PER_CLOCK == 0)
		pi_record(task, PITRACE_CLOCK, flags & PITRACE_IN_KERNEL, 0, 0);
	if (unlikely(task->losing)) {
		/* Waiting for half the ring gives one long gap, not many short ones. */
		if (!report_loss(task, completed, in_kernel ? ring->size / 2 : ring->size)) {
			task->lost_instructions += completed;
			return;
		}
		flags &= ~PITRACE_COMPLETED;
	}
	for (i = 0; i < PI_ARCH_REGISTERS; i++) {
		if (registers[i] != task->registers[i]) {
			changed |= BIT_ULL(i);
			size += sizeof(u64);
		}
	}
	step = pi_ring_reserve(ring, size, in_kernel ? kernel_limit(ring) : ring->size);
	if (unlikely(!step)) {
		task->losing = true;
		task->lost_instructions += !!(flags & PITRACE_COMPLETED);
		return;
	}
	step->address = address;
	step->changed = changed;
	step->code_bytes = code_bytes;
	if (code_bytes)
		memcpy(step->code, code, PITRACE_CODE_BYTES);
	for (value = step->values; changed; changed &= changed - 1) {
		i = __ffs64(changed);
		*value++ = task->registers[i] = registers[i];
	}
	pi_ring_commit(step, size, PITRACE_STEP, flags, task->id);
}
