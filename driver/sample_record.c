// SPDX-License-Identifier: GPL-2.0-only
/* Writes a sampling session's records. Nothing here sleeps or faults a page in. */
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>

#include "arch_sample.h"
#include "compat.h"
#include "sample.h"

#define PIECE_BYTES 4096UL
#define LARGEST_STACK (16UL << 20)
/* Of a stack whose end is not known, such as a coroutine's. */
#define UNBOUNDED_COPY (32UL << 10)

struct scratch {
	unsigned long kernel[PITRACE_SAMPLE_KERNEL_FRAMES];
	char path[PATH_MAX];
};

static struct scratch __percpu *scratch;

int pi_sample_records_init(void)
{
	scratch = alloc_percpu(struct scratch);
	return scratch ? 0 : -ENOMEM;
}

void pi_sample_records_exit(void)
{
	free_percpu(scratch);
}

static u32 record_bytes(u32 data_bytes)
{
	return sizeof(struct pitrace_sample_record) + ALIGN(data_bytes, 8);
}

/* Samples leave a part of the ring to the records without which they could not be read. */
static struct pitrace_sample_record *begin(struct pi_sampler *sampler, struct task_struct *thread,
					   u64 time, u32 data_bytes, bool vital)
{
	u32 limit = sampler->ring.size - (vital ? 0 : sampler->ring.size / 8);
	struct pitrace_sample_record *record =
		pi_ring_reserve(&sampler->ring, record_bytes(data_bytes), limit);

	if (!record)
		return NULL;
	record->time = time;
	/* A thread that has been reaped has no ids left. */
	record->pid = pid_alive(thread) ? task_tgid_nr_ns(thread, sampler->pids) : -1;
	record->tid = pid_alive(thread) ? task_pid_nr_ns(thread, sampler->pids) : -1;
	return record;
}

static void commit(struct pitrace_sample_record *record, u32 data_bytes, u8 kind, u8 flags)
{
	pi_ring_commit(record, record_bytes(data_bytes), kind, flags, smp_processor_id());
}

/* During an exec the registers are the old program's, and the memory may be privileged. */
static bool shows_user_state(void)
{
	return current->mm && !current->in_execve &&
	       !(current->flags & (PF_KTHREAD | PF_USER_WORKER | PF_EXITING));
}

/* The first thread's stack ends at start_stack, another's below its thread pointer; else 0. */
static unsigned long stack_extent(struct pt_regs *regs)
{
	unsigned long stack = user_stack_pointer(regs);
	unsigned long extent = min(current->mm->start_stack + 2 * sizeof(long) - stack,
				   pi_arch_thread_pointer(regs) - stack);

	return extent < LARGEST_STACK ? extent : 0;
}

/* Returns flags for the sample, or -ENOSPC. A large frame may have pages that were never touched.
 */
static int copy_stack(struct pi_sampler *sampler, struct pt_regs *regs, u64 time)
{
	unsigned long stack = user_stack_pointer(regs), extent = stack_extent(regs);
	unsigned long size = min_t(unsigned long, extent ?: UNBOUNDED_COPY, sampler->stack_bytes);
	unsigned long at, piece;

	for (at = 0; at < size; at += piece) {
		const void __user *from = (const void __user *)(stack + at);
		struct pitrace_sample_record *record;
		char byte;

		piece = min(size - at, PIECE_BYTES - (stack + at) % PIECE_BYTES);
		if (copy_from_user_nofault(&byte, from, 1)) {
			if (extent)
				continue;
			return 0;
		}
		record = begin(sampler, current, time, piece, false);
		if (!record)
			return -ENOSPC;
		record->number = at;
		commit(record, piece,
		       copy_from_user_nofault(record->data, from, piece) ? PITRACE_PADDING
									 : PITRACE_SAMPLE_STACK,
		       0);
	}
	return size == extent ? 0 : PITRACE_SAMPLE_STACK_FILLED;
}

static bool write_state(struct pi_sampler *sampler, u8 kind, u8 flags, u64 time, u64 number,
			const unsigned long *kernel, unsigned int depth)
{
	struct pitrace_sample_state *state;
	u32 size = struct_size(state, kernel, depth);
	struct pitrace_sample_record *record = begin(sampler, current, time, size, false);

	if (!record)
		return false;
	state = (struct pitrace_sample_state *)record->data;
	record->number = number;
	memcpy(state->kernel, kernel, depth * sizeof(*kernel));
	if (shows_user_state()) {
		flags |= PITRACE_SAMPLE_HAS_USER;
		if (!pi_arch_sample_registers(task_pt_regs(current), state->registers))
			flags |= PITRACE_SAMPLE_COMPAT;
	}
	commit(record, size, kind, flags);
	return true;
}

void pi_sample_tick(struct pi_sampler *sampler, struct pt_regs *regs, u64 time, u64 weight)
{
	unsigned long *kernel = this_cpu_ptr(scratch)->kernel;
	unsigned int first = 0, count = 0;
	int flags = 0;

	if (!user_mode(regs) && (sampler->flags & PITRACE_SAMPLE_WITH_KERNEL)) {
		/* The trace starts in this interrupt; what was interrupted comes after it. */
		count = stack_trace_save(kernel, PITRACE_SAMPLE_KERNEL_FRAMES, 0);
		first = pi_arch_interrupted_frame(kernel, count, regs);
		if (first >= count) {
			first = 0;
			count = 1;
		}
		kernel[first] = instruction_pointer(regs);
	}
	if (shows_user_state())
		flags = copy_stack(sampler, task_pt_regs(current), time);
	else if (!count && !sampler->whole_system)
		return;
	if (flags < 0 || !write_state(sampler, PITRACE_SAMPLE_TICK, flags, time, weight,
				      kernel + first, count - first))
		atomic64_inc(&sampler->lost_samples);
}

void pi_sample_switch_out(struct pi_sampler *sampler, bool preempted)
{
	unsigned long *kernel = this_cpu_ptr(scratch)->kernel;
	unsigned int first = 0, count = 0;

	if (sampler->flags & PITRACE_SAMPLE_WITH_KERNEL)
		count = stack_trace_save(kernel, PITRACE_SAMPLE_KERNEL_FRAMES, 0);
	while (first < count && within_module(kernel[first], THIS_MODULE))
		first++;
	if (!write_state(sampler, PITRACE_SAMPLE_SWITCH_OUT,
			 preempted ? PITRACE_SAMPLE_PREEMPTED : 0, ktime_get_ns(), 0,
			 kernel + first, count - first))
		atomic64_inc(&sampler->lost_events);
}

void pi_sample_event(struct pi_sampler *sampler, struct task_struct *thread,
		     enum pitrace_sample_kind kind, u64 number, const char *name)
{
	u32 size = name ? PITRACE_NAME_BYTES : 0;
	struct pitrace_sample_record *record =
		begin(sampler, thread, ktime_get_ns(), size, kind != PITRACE_SAMPLE_SWITCH_IN);

	if (!record) {
		atomic64_inc(&sampler->lost_events);
		return;
	}
	record->number = number;
	if (name)
		memcpy(record->data, name, strnlen(name, size - 1));
	commit(record, size, kind, 0);
}

static const char *describe(struct vm_area_struct *vma, struct pitrace_sample_map *map)
{
	const struct path *path;
	const struct inode *inode;
	const char *name;

	map->start = vma->vm_start;
	map->end = vma->vm_end;
	map->protection = vma->vm_flags & (VM_READ | VM_WRITE | VM_EXEC);
	map->shared = !!(vma->vm_flags & VM_MAYSHARE);
	if (!vma->vm_file)
		return (vma->vm_ops && vma->vm_ops->name ? vma->vm_ops->name(vma) : NULL) ?: "";
	path = file_user_path(vma->vm_file);
	inode = d_inode(path->dentry);
	map->offset = (u64)vma->vm_pgoff << PAGE_SHIFT;
	map->inode = inode->i_ino;
	map->major = MAJOR(inode->i_sb->s_dev);
	map->minor = MINOR(inode->i_sb->s_dev);
	name = d_path(path, this_cpu_ptr(scratch)->path, PATH_MAX);
	return IS_ERR(name) ? "" : name;
}

void pi_sample_map(struct pi_sampler *sampler, struct vm_area_struct *vma)
{
	struct pitrace_sample_record *record;
	struct pitrace_sample_map map = {};
	const char *path;
	u32 length;

	if (!(vma->vm_flags & VM_EXEC))
		return;
	path = describe(vma, &map);
	length = strlen(path);
	record = begin(sampler, current, ktime_get_ns(), sizeof(map) + length + 1, true);
	if (!record) {
		atomic64_inc(&sampler->lost_events);
		return;
	}
	memcpy(record->data, &map, sizeof(map));
	memcpy(record->data + sizeof(map), path, length);
	commit(record, sizeof(map) + length + 1, PITRACE_SAMPLE_MAP, 0);
}
