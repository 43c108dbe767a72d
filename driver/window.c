// SPDX-License-Identifier: GPL-2.0-only
#include <linux/bsearch.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "arch.h"
#include "flood.h"
#include "window.h"

static int compare_addresses(const void *left, const void *right)
{
	const u64 *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static bool is_entry(const struct pi_task *task, u64 address)
{
	const struct pi_entries *entries;

	if (!smp_load_acquire(&task->has_entries))
		return false;
	entries = rcu_dereference_sched(task->entries);
	return __inline_bsearch(&address, entries->addresses, entries->count, sizeof(address),
				compare_addresses);
}

void pi_window_enter(struct pi_task *task, unsigned long address, unsigned long stack)
{
	pi_flood_observe(task, stack);
	if (task->window == PI_WINDOW_CLOSED && is_entry(task, address)) {
		task->window = PI_WINDOW_OPEN;
		task->window_stack = pi_stack_mark(stack);
		WRITE_ONCE(task->window_stack_end, ULONG_MAX);
	}
	pi_task_check_maps(task);
	if (!task->announced && pi_task_recording(task)) {
		task->announced = true;
		pi_record(task, PITRACE_RESUME, 0, stack, smp_processor_id());
		/* The collector reads the outer frames. */
		pi_task_await_reader(task);
	}
}

bool pi_window_unwound(const struct pi_task *task, unsigned long stack)
{
	return task->window == PI_WINDOW_OPEN && pi_stack_is_above(task->window_stack, stack) &&
	       (task->window_stack.on_signal_stack || stack <= READ_ONCE(task->window_stack_end));
}

void pi_window_close(struct pi_task *task)
{
	task->window = PI_WINDOW_CLOSED;
	task->announced = false;
	pi_record_gap(task, PITRACE_GAP_OUTSIDE_FUNCTION, 0);
}

struct pi_entries *pi_window_read_entries(const struct pitrace_function *request)
{
	struct pi_entries *entries;
	int error = 0;
	u32 i;

	if (request->count > PITRACE_MAX_FUNCTION_ENTRIES)
		return ERR_PTR(-EINVAL);
	entries = kvmalloc(struct_size(entries, addresses, request->count), GFP_KERNEL_ACCOUNT);
	if (!entries)
		return ERR_PTR(-ENOMEM);
	entries->count = request->count;
	if (copy_from_user(entries->addresses, u64_to_user_ptr(request->entries),
			   flex_array_size(entries, addresses, request->count)))
		error = -EFAULT;
	for (i = 0; i < entries->count && !error; i++)
		if (entries->addresses[i] >= TASK_SIZE_MAX ||
		    (i && entries->addresses[i] < entries->addresses[i - 1]))
			error = -EINVAL;
	if (!error)
		return entries;
	kvfree(entries);
	return ERR_PTR(error);
}

int pi_window_set_entries(struct pi_task *task, struct pi_entries *entries)
{
	struct pi_entries *old =
		rcu_replace_pointer(task->entries, entries, lockdep_is_held(&task->session->lock));

	if (old)
		kvfree_rcu(old, rcu);
	smp_store_release(&task->has_entries, true);
	WRITE_ONCE(task->step_between_calls, !pi_arch_set_breakpoints(task, entries));
	return task->step_between_calls;
}
