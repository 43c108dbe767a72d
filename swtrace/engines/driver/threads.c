// SPDX-License-Identifier: MIT
#include "swtrace/engines/driver/threads.h"

#include "swtrace/engines/driver/outer_frames.h"
#include "swtrace/engines/driver/steps.h"
#include "swtrace/images/images.h"
#include "swtrace/recording/missing_function.h"

struct stepped_process {
	pid_t pid;
	unsigned int thread_count;
	bool maps_stored; /* Its mappings are in the trace, so only changes need to follow. */
	GArray *entries; /* Of --function. */
};

struct stepped_thread {
	struct threads *threads;
	struct stepped_process *process;
	uint32_t id;
	pid_t tid;
	uint64_t time;
	struct track *track; /* NULL before the exec that it waits for. */
	struct steps *steps;
	bool resumes; /* It waits at its next user step, so that its stack can be read. */
	char name[PITRACE_NAME_BYTES]; /* Empty until the driver has given it. */
};

struct threads {
	struct recording *recording;
	struct device *device;
	GHashTable *by_id;
	GHashTable *processes;
	GHashTable *cache;
	struct stepped_thread *latest;
	struct nrm_error *failure;
	bool function_sought, function_found;
};

static const struct {
	enum nrm_gap_reason reason;
	const char *text;
} gaps[] = {
	[PITRACE_GAP_OUTSIDE_FUNCTION] = { NRM_GAP_OFF, "" },
	[PITRACE_GAP_KERNEL_ENTRY] = { NRM_GAP_KERNEL_ENTRY, "" },
	[PITRACE_GAP_KPROBE] = { NRM_GAP_KERNEL_ENTRY,
				 "the kprobe displaced the first instruction" },
	[PITRACE_GAP_SWITCH] = { NRM_GAP_UNSTEPPABLE, "the context switch itself" },
	[PITRACE_GAP_PREEMPTED] = { NRM_GAP_PREEMPTED, "stepping used up the time slice" },
	[PITRACE_GAP_RING_FULL] = { NRM_GAP_BUFFER_FULL, "kernel code cannot wait for the ring" },
	[PITRACE_GAP_BUDGET] = { NRM_GAP_UNSTEPPABLE, "stepping on could have stalled the CPU" },
	[PITRACE_GAP_UNSAFE_INSTRUCTION] = { NRM_GAP_UNSTEPPABLE,
					     "code that reprograms the processor or enters a guest" },
	[PITRACE_GAP_STEP_LOST] = { NRM_GAP_UNSTEPPABLE, "the kernel dropped the stepping flag" },
	[PITRACE_GAP_INTERRUPT] = { NRM_GAP_SKIPPED, "an interrupt ran at full speed" },
	[PITRACE_GAP_EXIT] = { NRM_GAP_UNSTEPPABLE, "the end of the thread's exit" },
	[PITRACE_GAP_COMPAT] = { NRM_GAP_UNSUPPORTED, "32-bit code" },
	[PITRACE_GAP_PRIVILEGED_EXEC] = { NRM_GAP_UNSUPPORTED,
					  "a privileged or unreadable program runs untraced" },
	[PITRACE_GAP_NO_MEMORY] = { NRM_GAP_UNSUPPORTED,
				    "a new thread runs untraced for lack of memory" },
	[PITRACE_GAP_HYPERVISOR] = { NRM_GAP_UNSTEPPABLE,
				     "the instruction after a hypervisor call" },
	[PITRACE_GAP_NESTED_FAULT] = { NRM_GAP_UNSTEPPABLE, "a fault in kernel code" },
	[PITRACE_GAP_FLOOD_KERNEL] = { NRM_GAP_UNSTEPPABLE,
				       "the kernel's part of a fast timer's signal" },
	[PITRACE_GAP_FLOOD_HANDLER] = { NRM_GAP_UNSTEPPABLE,
					"the handler of a fast timer's signal" },
};

static void free_process(gpointer data)
{
	struct stepped_process *process = data;

	g_array_unref(process->entries);
	g_free(process);
}

static void free_thread(gpointer data)
{
	struct stepped_thread *thread = data;
	struct threads *threads = thread->threads;
	pid_t pid = thread->process->pid;

	steps_free(thread->steps);
	if (thread->track)
		track_close(thread->track);
	if (!--thread->process->thread_count) {
		images_forget(recording_images(threads->recording), pid);
		g_hash_table_remove(threads->processes, GINT_TO_POINTER(pid));
	}
	threads->latest = NULL;
	g_free(thread);
}

struct threads *threads_new(struct recording *recording, struct device *device)
{
	struct threads *threads = g_new0(struct threads, 1);

	threads->recording = recording;
	threads->device = device;
	threads->by_id = g_hash_table_new_full(NULL, NULL, NULL, free_thread);
	threads->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
	threads->cache = steps_cache_new();
	return threads;
}

void threads_free(struct threads *threads)
{
	threads_abandon(threads, 0);
	g_hash_table_unref(threads->by_id);
	g_hash_table_unref(threads->processes);
	g_hash_table_unref(threads->cache);
	nrm_error_free(threads->failure);
	g_free(threads);
}

struct nrm_error *threads_failure(struct threads *threads)
{
	return g_steal_pointer(&threads->failure);
}

unsigned int threads_process_count(const struct threads *threads)
{
	return g_hash_table_size(threads->processes);
}

bool threads_miss_function(const struct threads *threads)
{
	return threads->function_sought && !threads->function_found;
}

static void change(struct stepped_thread *thread, enum nrm_task_change what, uint64_t value,
		   const char *text)
{
	if (thread->track)
		track_change(thread->track, thread->time, what, value, text);
}

static gboolean abandon(gpointer id, gpointer data, gpointer pid)
{
	struct stepped_thread *thread = data;

	(void)id;
	if (pid && thread->process->pid != GPOINTER_TO_INT(pid))
		return false;
	steps_flush(thread->steps);
	change(thread, NRM_TASK_DETACH, 0, "");
	return true;
}

void threads_abandon(struct threads *threads, pid_t pid)
{
	g_hash_table_foreach_remove(threads->by_id, abandon, GINT_TO_POINTER(pid));
}

static void store_map(void *context, const struct nrm_event *event)
{
	struct stepped_thread *thread = context;
	struct nrm_event timed = *event;

	timed.time = thread->time;
	track_event(thread->track, &timed);
}

static void arm_function(struct stepped_thread *thread)
{
	struct threads *threads = thread->threads;
	bool stepped = false;

	if (thread->process->entries->len && !threads->failure)
		threads->failure = device_set_function(threads->device, thread->id,
						       thread->process->entries, &stepped);
	if (stepped)
		recording_notice(threads->recording,
				 "the function has more entries than there are hardware "
				 "breakpoints, so the program was stepped between its calls too");
}

static gint compare_addresses(gconstpointer left, gconstpointer right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static void find_function(struct threads *threads, struct stepped_process *process,
			  const char *name)
{
	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(uint64_t));
	GHashTableIter iterator;
	gpointer thread;

	images_find_function(recording_images(threads->recording), process->pid, name, entries);
	g_array_sort(entries, compare_addresses);
	threads->function_sought = true;
	threads->function_found |= entries->len > 0;
	if (!entries->len ||
	    (entries->len == process->entries->len &&
	     !memcmp(entries->data, process->entries->data, entries->len * sizeof(uint64_t))))
		return;
	if (!threads->failure)
		threads->failure = engine_refuse_goroutines(threads->recording, process->pid);
	g_array_unref(process->entries);
	process->entries = g_steal_pointer(&entries);
	g_hash_table_iter_init(&iterator, threads->by_id);
	while (g_hash_table_iter_next(&iterator, NULL, &thread))
		if (((struct stepped_thread *)thread)->process == process)
			arm_function(thread);
}

static void read_maps(struct stepped_thread *thread)
{
	struct recording *recording = thread->threads->recording;
	struct images *images = recording_images(recording);
	const char *function = recording_options(recording)->function;
	struct stepped_process *process = thread->process;

	if (!thread->track)
		return;
	images_refresh(images, process->pid, process->maps_stored ? store_map : NULL, thread);
	if (!process->maps_stored)
		images_list(images, process->pid, store_map, thread);
	process->maps_stored = true;
	if (function)
		find_function(thread->threads, process, function);
}

static void open_track(struct stepped_thread *thread, pid_t maker, bool outside)
{
	thread->track = track_open(thread->threads->recording, thread->process->pid, thread->tid);
	steps_set_track(thread->steps, thread->track);
	thread->name[0] = '\0';
	change(thread, NRM_TASK_START, maker, "");
	if (outside)
		track_gap(thread->track, thread->time, NRM_GAP_OFF, 0, "");
}

static struct stepped_process *join_process(struct threads *threads, pid_t pid,
					    const struct stepped_thread *parent)
{
	struct stepped_process *process =
		g_hash_table_lookup(threads->processes, GINT_TO_POINTER(pid));

	if (!process) {
		process = g_new0(struct stepped_process, 1);
		process->pid = pid;
		process->entries = g_array_new(false, false, sizeof(uint64_t));
		g_hash_table_insert(threads->processes, GINT_TO_POINTER(pid), process);
		if (parent) {
			images_fork(recording_images(threads->recording), parent->process->pid,
				    pid);
			recording_fork(threads->recording, parent->process->pid, pid, false);
		}
	}
	process->thread_count++;
	return process;
}

static void start_thread(struct threads *threads, const struct pitrace_event *event)
{
	struct stepped_thread *parent =
		g_hash_table_lookup(threads->by_id, GUINT_TO_POINTER(event->numbers[2]));
	struct stepped_thread *thread = g_new0(struct stepped_thread, 1);
	pid_t pid = (pid_t)event->numbers[0];

	thread->threads = threads;
	thread->id = event->header.task;
	thread->tid = (pid_t)event->numbers[1];
	thread->time = event->time;
	thread->process = join_process(threads, pid, parent);
	thread->steps = steps_new(threads->recording, threads->cache, pid);
	g_hash_table_insert(threads->by_id, GUINT_TO_POINTER(thread->id), thread);
	if (parent) {
		steps_set_time(parent->steps, parent->time = event->time);
		steps_flush(parent->steps);
		change(parent, parent->process == thread->process ? NRM_TASK_THREAD : NRM_TASK_FORK,
		       thread->tid, "");
	}
	if (event->header.flags & PITRACE_DORMANT)
		return;
	open_track(thread, parent ? parent->tid : 0, event->header.flags & PITRACE_OUTSIDE);
	arm_function(thread);
	/* A thread that sleeps for as long as it is traced never asks for this. */
	if (!parent && !thread->process->maps_stored)
		read_maps(thread);
}

static void follow_exec(struct stepped_thread *thread, const struct pitrace_event *event)
{
	g_autofree char *path = g_strndup((const char *)event->data, event->data_bytes);
	struct stepped_process *process = thread->process;

	change(thread, NRM_TASK_EXEC, 0, path);
	if (thread->track)
		track_close(thread->track);
	images_forget(recording_images(thread->threads->recording), process->pid);
	recording_exec(thread->threads->recording, process->pid);
	process->maps_stored = false;
	g_array_set_size(process->entries, 0);
	thread->tid = (pid_t)event->numbers[0];
	open_track(thread, 0, event->header.flags & PITRACE_OUTSIDE);
}

static void rename_thread(struct stepped_thread *thread, const struct pitrace_event *event)
{
	char names[2][PITRACE_NAME_BYTES + 1] = { 0 };

	if (event->data_bytes != 2UL * PITRACE_NAME_BYTES || !thread->track)
		return;
	memcpy(names[0], event->data, PITRACE_NAME_BYTES);
	memcpy(names[1], event->data + PITRACE_NAME_BYTES, PITRACE_NAME_BYTES);
	if (thread->name[0] && strcmp(thread->name, names[1]) != 0)
		change(thread, NRM_TASK_NAME, 0, names[1]);
	g_strlcpy(thread->name, names[1], sizeof(thread->name));
	track_name(thread->track, names[0], names[1]);
}

static void store_gap(struct stepped_thread *thread, uint64_t kind, uint64_t count)
{
	struct recording *recording = thread->threads->recording;

	if (kind >= G_N_ELEMENTS(gaps) || !thread->track)
		return;
	track_gap(thread->track, thread->time, gaps[kind].reason, count, gaps[kind].text);
	if (kind == PITRACE_GAP_RING_FULL) {
		steps_forget(thread->steps);
		recording_notice(recording,
				 "the driver's ring overflowed in kernel code; the gaps count "
				 "what was lost, and a larger buffer avoids it");
	} else if (gaps[kind].reason == NRM_GAP_UNSUPPORTED || kind == PITRACE_GAP_FLOOD_KERNEL ||
		   kind == PITRACE_GAP_FLOOD_HANDLER) {
		recording_notice(recording, "not traced: %s", gaps[kind].text);
	}
}

static void transition(struct stepped_thread *thread, enum nrm_transition_kind what, uint64_t cpu)
{
	if (thread->track)
		track_transition(thread->track, thread->time, what, cpu, 0);
}

static void end_thread(struct stepped_thread *thread, enum nrm_task_change what, uint64_t status)
{
	change(thread, what, status, "");
	g_hash_table_remove(thread->threads->by_id, GUINT_TO_POINTER(thread->id));
}

/* The events that come after every instruction so far. */
static void take_ordered_event(struct stepped_thread *thread, const struct pitrace_event *event)
{
	const __u64 *numbers = event->numbers;

	switch (event->header.kind) {
	case PITRACE_NAME:
		rename_thread(thread, event);
		break;
	case PITRACE_EXEC:
		follow_exec(thread, event);
		break;
	case PITRACE_EXIT:
		end_thread(thread, NRM_TASK_EXIT, numbers[0]);
		break;
	case PITRACE_DETACHED:
		end_thread(thread, NRM_TASK_DETACH, 0);
		break;
	case PITRACE_MAPS:
		read_maps(thread);
		break;
	case PITRACE_RESUME:
		change(thread, NRM_TASK_STACK, numbers[0], "");
		transition(thread, NRM_TRANSITION_CPU, numbers[1]);
		thread->resumes = true;
		break;
	case PITRACE_SYSCALL:
		steps_syscall(thread->steps, event);
		break;
	case PITRACE_RESULT:
		steps_result(thread->steps, numbers[0], (int64_t)numbers[1]);
		break;
	case PITRACE_SIGNAL:
	case PITRACE_UNHANDLED_SIGNAL:
		steps_signal(thread->steps, event);
		break;
	case PITRACE_FAULT:
		steps_exception(thread->steps, NRM_TRANSITION_FAULT, event);
		break;
	case PITRACE_INTERRUPT:
		steps_exception(thread->steps, NRM_TRANSITION_INTERRUPT, event);
		break;
	case PITRACE_SWITCH_OUT:
		transition(thread, NRM_TRANSITION_SWITCH_OUT, numbers[0]);
		break;
	case PITRACE_SWITCH_IN:
		transition(thread, NRM_TRANSITION_SWITCH_IN, numbers[0]);
		break;
	case PITRACE_GAP:
		store_gap(thread, numbers[0], numbers[1]);
		break;
	default:
		break;
	}
}

static void take_event(struct stepped_thread *thread, const struct pitrace_event *event)
{
	thread->time = MAX(thread->time, event->time);
	if (event->header.flags & PITRACE_DIVERTED)
		steps_divert(thread->steps);
	switch (event->header.kind) {
	case PITRACE_CLOCK:
		break;
	case PITRACE_VECTORS:
		steps_vectors(thread->steps, event->data, event->data_bytes);
		break;
	case PITRACE_CODE:
		steps_late_code(thread->steps, event->data, event->data_bytes);
		break;
	case PITRACE_OWN_CALL:
		steps_own_call(thread->steps, event->numbers[0]);
		break;
	default:
		steps_flush(thread->steps);
		steps_set_time(thread->steps, thread->time);
		take_ordered_event(thread, event);
		return;
	}
	steps_set_time(thread->steps, thread->time);
}

static void take_step(struct stepped_thread *thread, const struct pitrace_step *step)
{
	struct threads *threads = thread->threads;
	const uint64_t *registers = steps_registers(thread->steps);
	uint64_t stack_end;

	steps_add(thread->steps, step);
	if (!thread->resumes || (step->header.flags & PITRACE_IN_KERNEL) || !thread->track)
		return;
	thread->resumes = false;
	steps_flush(thread->steps);
	stack_end = outer_frames_store(recording_images(threads->recording), thread->track,
				       thread->time,
				       &(struct waiting_thread){ thread->process->pid, thread->tid,
								 registers, step->address });
	if (thread->process->entries->len)
		device_set_stack(threads->device, thread->id, registers[driver_stack_register],
				 stack_end);
}

void threads_take(void *context, const union pitrace_header *record)
{
	struct threads *threads = context;
	struct stepped_thread *thread = threads->latest;

	if (record->kind == PITRACE_START) {
		start_thread(threads, (const struct pitrace_event *)record);
		return;
	}
	if (!thread || thread->id != record->task)
		thread = g_hash_table_lookup(threads->by_id, GUINT_TO_POINTER(record->task));
	threads->latest = thread;
	if (!thread)
		return;
	if (record->kind == PITRACE_STEP)
		take_step(thread, (const struct pitrace_step *)record);
	else
		take_event(thread, (const struct pitrace_event *)record);
}
