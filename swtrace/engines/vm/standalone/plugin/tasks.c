/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/standalone/plugin/tasks.h"

#include <sys/mman.h>

/* In a struct ksignal. */
#define SIGNAL_CODE_OFFSET 40

static GHashTable *tasks; /* By address. */
static uint64_t last_serial, recorded_serial, newest_mapping;
static uint32_t epoch;
static bool command_runs;
static bool traces_strangers; /* Tasks that are neither the command's nor known yet. */

static void free_task(void *data)
{
	struct guest_task *task = data;

	space_release(task->space);
	callers_forget(&task->callers);
	g_slist_free_full(task->suspended, g_free);
	g_free(task);
}

static struct guest_task *add_task(uint64_t address, const struct guest_task *parent)
{
	struct guest_task *task = g_new0(struct guest_task, 1);

	task->address = address;
	task->serial = ++last_serial;
	task->identity = layout_read_task(address);
	task->traced = traces_strangers;
	task->scope.state = collector.has_function ? SCOPE_OUTSIDE : SCOPE_ALL;
	if (parent && parent->identity.pid == task->identity.pid)
		task->space = g_rc_box_acquire(parent->space);
	else
		task->space = space_new(&task->identity, parent ? parent->space : NULL);
	if (!tasks)
		tasks = g_hash_table_new_full(NULL, NULL, NULL, free_task);
	g_hash_table_insert(tasks, GSIZE_TO_POINTER(address), task);
	return task;
}

struct guest_task *tasks_find(uint64_t address)
{
	struct guest_task *task =
		tasks ? g_hash_table_lookup(tasks, GSIZE_TO_POINTER(address)) : NULL;

	return task ? task : add_task(address, NULL);
}

#define FOR_EACH_TASK(task)                                                                     \
	for (GHashTableIter each_, *started_ = (g_hash_table_iter_init(&each_, tasks), &each_); \
	     g_hash_table_iter_next(started_, NULL, (void **)&(task));)

bool task_may_tell(struct guest_task *task)
{
	if (task->has_track && recorded_serial != task->serial) {
		recorded_serial = task->serial;
		record_marker((struct qemu_marker){ .kind = VM_MARKER_THREAD,
						    .numbers = { task->serial } },
			      "");
	}
	return task->has_track;
}

static void end_track(struct guest_task *task, enum nrm_task_change why, uint64_t value,
		      const char *text)
{
	if (task_may_tell(task))
		record_event(NRM_EVENT_TASK, NUMBERS(why, value), text);
	task->has_track = false;
}

void tasks_trace(uint64_t first, uint64_t last, bool on)
{
	struct guest_task *task;

	if (!first && last == UINT64_MAX)
		traces_strangers = on && machine.shared->whole_system;
	FOR_EACH_TASK(task)
	{
		uint64_t pid = task->identity.pid;

		if (pid < first || pid > last ||
		    !(task->of_command || machine.shared->whole_system))
			continue;
		task->traced = on;
		if (!on)
			end_track(task, NRM_TASK_DETACH, 0, "");
	}
}

void tasks_start_epoch(uint32_t new_epoch)
{
	struct guest_task *task;

	epoch = new_epoch;
	if (!command_runs)
		return;
	FOR_EACH_TASK(task)
	{
		/* The first tasks were seen before we could read them. */
		if (!task->of_command)
			task->identity = layout_read_task(task->address);
		if (!task->of_command && task->identity.pid == task->identity.tid) {
			task->space->pid = task->identity.pid;
			memcpy(task->space->name, task->identity.name, QEMU_NAME_BYTES);
		}
		task->has_track = task->space->announced = false;
	}
	tasks_trace(0, UINT64_MAX, epoch % 2);
}

bool tasks_are_exiting(void)
{
	struct guest_task *task;

	FOR_EACH_TASK(task)
	if (task->stage >= TASK_EXITING && task->has_track)
		return true;
	return false;
}

bool task_is_in_view(const struct guest_task *task)
{
	return task->traced && !task->is_32_bit && task->scope.state != SCOPE_OUTSIDE &&
	       (task->call_stack || !machine.shared->kernel_entry_count);
}

static void start_track(struct guest_task *task)
{
	char names[2][QEMU_NAME_BYTES];

	task->identity = layout_read_task(task->address);
	memcpy(names[0], task->space->name, QEMU_NAME_BYTES);
	memcpy(names[1], task->identity.name, QEMU_NAME_BYTES);
	record_marker((struct qemu_marker){ .kind = QEMU_MARKER_START,
					    .text_bytes = sizeof(names),
					    .numbers = { epoch, task->serial, task->identity.pid,
							 task->identity.tid } },
		      names);
	record_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_START, task->parent), "");
	recorded_serial = task->serial;
	task->has_track = true;
	task->parent = 0;
	task->page_tag = 0;
}

static const struct code_region *locate_caller(void *space, uint64_t address)
{
	return space_code_at(space, address);
}

/* A call of --kernel-function has one more: the user code that entered the kernel. */
static void record_callers(struct guest_task *task)
{
	bool in_visit = task->call_stack && task->visit.interrupted;

	if (in_visit)
		callers_signal(&task->callers, NRM_TRANSITION_SIGNAL, task->visit.interrupted);
	callers_record(&task->callers, locate_caller, task->space);
	if (in_visit)
		callers_signal(&task->callers, NRM_TRANSITION_SIGNAL_RETURN, 0);
}

void task_begin_records(struct guest_task *task)
{
	uint64_t stack_pointer;

	if (!task_may_tell(task))
		start_track(task);
	else if (task->resumes)
		record_event(NRM_EVENT_GAP, NUMBERS(NRM_GAP_OFF), "");
	else
		return;
	task->resumes = false;
	space_announce(task->space);
	stack_pointer = api_register(isa->stack_pointer);
	if (!is_kernel_address(stack_pointer))
		record_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_STACK, stack_pointer), "");
	record_callers(task);
}

void task_tell(struct guest_task *task, enum nrm_event_kind kind,
	       const uint64_t numbers[NRM_EVENT_NUMBERS])
{
	if (!task_is_in_view(task))
		return;
	task_begin_records(task);
	record_event(kind, numbers, "");
}

void task_check_name(struct guest_task *task)
{
	struct kernel_task now = layout_read_task(task->address);

	if (memcmp(now.name, task->identity.name, sizeof(now.name)) == 0)
		return;
	memcpy(task->identity.name, now.name, sizeof(now.name));
	if (now.pid == now.tid)
		memcpy(task->space->name, now.name, sizeof(now.name));
	if (task_may_tell(task))
		record_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_NAME), now.name);
}

void task_reach_program(struct guest_task *task)
{
	if (task->stage != TASK_AFTER_EXEC)
		return;
	task->stage = TASK_RUNNING;
	if (task->launching) {
		task->launching = false;
		task->of_command = command_runs = true;
		tasks_start_epoch(epoch);
	}
	if (task->is_32_bit && task->traced) {
		task_begin_records(task);
		record_event(NRM_EVENT_GAP, NUMBERS(NRM_GAP_UNSUPPORTED), "32-bit code");
	}
}

static uint64_t argument(unsigned int index)
{
	return api_register(isa->arguments[index]);
}

static struct guest_task *switch_tasks(struct guest_task *task, unsigned int cpu)
{
	struct guest_task *next = tasks_find(argument(1));

	if (task && task->stage == TASK_DEAD) {
		end_track(task, NRM_TASK_EXIT, task->exit_status, "");
		g_hash_table_remove(tasks, GSIZE_TO_POINTER(task->address));
	} else if (task && !machine.shared->user_only) {
		task_tell(task, NRM_EVENT_TRANSITION, NUMBERS(NRM_TRANSITION_SWITCH_OUT, cpu));
	}
	if (!machine.shared->user_only)
		task_tell(next, NRM_EVENT_TRANSITION, NUMBERS(NRM_TRANSITION_SWITCH_IN, cpu));
	if (!next->of_command && next->has_track)
		task_check_name(next);
	return next;
}

static void add_child(struct guest_task *parent)
{
	struct guest_task *child = add_task(argument(0), parent);

	child->of_command = parent->of_command;
	child->traced = parent->traced;
	child->is_32_bit = parent->is_32_bit;
	child->scope.state = parent->scope.state == SCOPE_OUTSIDE ? SCOPE_OUTSIDE : SCOPE_ALL;
	if (child->space != parent->space) {
		memcpy(child->handlers, parent->handlers, sizeof(child->handlers));
		child->handler_count = parent->handler_count;
		callers_copy(&child->callers, &parent->callers);
	}
	if (!task_may_tell(parent))
		return;
	child->parent = parent->identity.tid;
	record_event(NRM_EVENT_TASK,
		     NUMBERS(child->space == parent->space ? NRM_TASK_THREAD : NRM_TASK_FORK,
			     child->identity.tid),
		     "");
}

static void begin_exec(struct guest_task *task)
{
	space_release(task->space);
	task->space = space_new(&task->identity, NULL);
	task->stage = TASK_IN_EXEC;
	task->is_32_bit = false;
	task->handler_count = task->scope.handler_depth = 0;
	callers_forget(&task->callers);
	if (task->scope.state == SCOPE_CALL)
		task->scope.state = SCOPE_ALL;
}

/* By the first file that it maps, the thread has its new name, and the pid for its tid. */
static void finish_exec(struct guest_task *task, const char *path)
{
	end_track(task, NRM_TASK_EXEC, 0, path);
	task->stage = TASK_AFTER_EXEC;
	task->identity = layout_read_task(task->address);
	task->space->pid = task->identity.pid;
	memcpy(task->space->name, task->identity.name, QEMU_NAME_BYTES);
}

static const char *name_of_anonymous(const struct guest_task *task,
				     const struct kernel_mapping *mapping)
{
	if (mapping->is_stack)
		return "[stack]";
	if (task->stage == TASK_AFTER_EXEC && mapping->protection == (PROT_READ | PROT_EXEC))
		return "[vdso]";
	if (task->visit.call.insn && task->visit.call.number == (uint64_t)isa->calls.brk)
		return "[heap]";
	return "";
}

static void add_mapping(struct guest_task *task)
{
	struct kernel_mapping mapping;

	newest_mapping = argument(0);
	if (!layout_read_mapping(newest_mapping, &mapping))
		return;
	if (!mapping.path[0])
		g_strlcpy(mapping.path, name_of_anonymous(task, &mapping), sizeof(mapping.path));
	else if (task->stage == TASK_IN_EXEC)
		finish_exec(task, mapping.path);
	space_map(task->space, &mapping, task->stage != TASK_IN_EXEC && task_may_tell(task));
}

uint64_t tasks_newest_mapping(void)
{
	return newest_mapping;
}

struct guest_task *task_follow_hook(struct guest_task *task, enum vm_hook hook, unsigned int cpu)
{
	if (hook == VM_HOOK_SWITCH)
		return switch_tasks(task, cpu);
	if (!task)
		return NULL;
	if (hook == VM_HOOK_NEW_TASK) {
		add_child(task);
	} else if (hook == VM_HOOK_EXEC) {
		begin_exec(task);
	} else if (hook == VM_HOOK_MAPPING) {
		add_mapping(task);
	} else if (hook == VM_HOOK_SIGNAL && !(int)argument(0)) {
		task->visit.signals++;
		task->visit.signal_code = (int)machine_read64(argument(1) + SIGNAL_CODE_OFFSET);
	} else if (hook == VM_HOOK_EXIT) {
		task->stage = TASK_EXITING;
		task->exit_status = argument(0) & 0xffff;
	} else if (hook == VM_HOOK_DEAD) {
		task->stage = TASK_DEAD;
	} else if (hook == VM_HOOK_COMPAT) {
		task->is_32_bit = true;
	}
	return task;
}
