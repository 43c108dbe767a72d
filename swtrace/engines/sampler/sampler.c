/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/sampler.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/sysinfo.h>

#include "symbols/unwind/arch.h"
#include "swtrace/engines/sampler/events.h"
#include "swtrace/engines/sampler/reader.h"
#include "swtrace/engines/sampler/summary.h"
#include "swtrace/engines/sampler/tasks.h"
#include "swtrace/engines/sampler/stacks.h"
#include "swtrace/system/pids.h"

#define MS 1000000ULL
#define SHORTEST_LOOK_INTERVAL (MS / 4)
#define UPKEEP_INTERVAL (100 * MS)
#define TASKS_PER_UPKEEP 100

#define SMALLEST_MAX_SIZE (16 << 10)
#define SMALLEST_STACK 256
#define LARGEST_STACK (1 << 20)
#define SMALLEST_BUFFER (64 << 10)
#define LARGEST_BUFFER (256 << 20)
#define USUAL_RING (4 << 20)
#define ALL_RINGS (256 << 20)

struct sampler {
	struct recording *recording;
	struct images *images;
	struct sampling_options options;
	const struct source_ops *ops;
	struct source *source;
	struct reader *reader;
	GHashTable *frames;
	struct wait_context context;
	struct tasks tasks;
	struct sampling_summary summary;
	bool attached;
	uint64_t horizon; /* Every record before it has been applied. */
	uint64_t last_upkeep;
	uint64_t last_sweep;
	uint64_t unstated_loss;
	uint64_t last_loss_stated;
};

static struct nrm_error *check_range(const char *what, uint64_t value, uint64_t least,
				     uint64_t most)
{
	if (!value || (value >= least && value <= most))
		return NULL;
	return nrm_error_coded(EINVAL, "%s of %" PRIu64 " is too %s; give at %s %" PRIu64, what,
			       value, value < least ? "small" : "large",
			       value < least ? "least" : "most", value < least ? least : most);
}

struct nrm_error *sampler_check(const struct trace_options *options)
{
	const struct sampling_options *sampling = options->sampling;
	struct event event;

	if (options->arch && options->arch != unwind_arch.id)
		return nrm_error_coded(
			ENOTSUP,
			"a program for %s cannot be sampled on this machine; trace it "
			"with `swtrace run`, whose reports give exact counts",
			nrm_arch_name(options->arch));
	if (!sampling)
		return NULL;
	NRM_TRY(check_range("a rate", sampling->rate, 1, SAMPLING_MAX_RATE));
	NRM_TRY(check_range("a --max-size", sampling->max_size, SMALLEST_MAX_SIZE, UINT64_MAX));
	NRM_TRY(check_range("a --stack-size", sampling->stack_size, SMALLEST_STACK, LARGEST_STACK));
	NRM_TRY(check_range("a --buffer-size", sampling->buffer_size, SMALLEST_BUFFER,
			    LARGEST_BUFFER));
	NRM_TRY(event_find(sampling->event, &event));
	if (event.class != EVENT_CLOCK && sampling->thread_time)
		return nrm_error_coded(
			EINVAL,
			"--thread-time weighs samples by time, and %s by events; leave "
			"one of them out",
			sampling->event);
	return check_range(
		event.class == EVENT_CLOCK ? "a timer's period (in nanoseconds)" : "a period",
		sampling->period,
		event.class == EVENT_CLOCK ? NS_PER_SECOND / SAMPLING_MAX_RATE : 1, INT64_MAX);
}

size_t sampler_ring_size(const struct sampling_options *options, uint64_t stack_size)
{
	uint64_t usual = MAX(USUAL_RING, stack_size * 32) * CLAMP(options->rate / 2000, 1, 4);
	uint64_t size = options->buffer_size ?: MIN(usual, (uint64_t)ALL_RINGS / get_nprocs_conf());

	return 1UL << g_bit_storage(MAX(MAX(size, 2 * stack_size), SMALLEST_BUFFER) - 1);
}

static void describe(struct sampler *sampler)
{
	struct nrm_writer *writer = recording_writer(sampler->recording);
	bool by_period = sampler->options.period &&
			 !g_strcmp0(sampler->source->event, sampler->options.event ?: EVENT_TIMER);
	g_autofree char *period = g_strdup_printf("%" PRIu64, sampler->options.period);
	g_autofree char *rate = g_strdup_printf(
		"%" PRIu64, !by_period ? sampler->options.rate
			    : sampler->source->timer
				    ? (uint64_t)NS_PER_SECOND / sampler->options.period
				    : 0);

	nrm_define_property(writer, "sample.source", sampler->ops->name);
	nrm_define_property(writer, "sample.event", sampler->source->event);
	nrm_define_property(writer, "sample.unit", sampler->source->timer ? "ns" : "events");
	nrm_define_property(writer, "sample.rate", rate);
	if (by_period)
		nrm_define_property(writer, "sample.period", period);
}

struct nrm_error *sampler_create(const struct source_ops *ops, struct recording *recording,
				 struct engine **ret)
{
	g_autofree struct sampler *sampler = g_new0(struct sampler, 1);
	struct nrm_error *error;

	if (!recording_options(recording)->sampling)
		return nrm_error_coded(EINVAL, "this engine only samples; use `swtrace profile`");
	sampler->recording = recording;
	sampler->images = recording_images(recording);
	sampler->ops = ops;
	sampler->options = *recording_options(recording)->sampling;
	sampler->options.rate = sampler->options.rate ?: SAMPLING_DEFAULT_RATE;
	if (sampler->options.thread_time)
		sampler->context.period =
			MAX(sampler->options.period ?: NS_PER_SECOND / sampler->options.rate,
			    SHORTEST_LOOK_INTERVAL);
	NRM_TRY(ops->create(recording, &sampler->options, &sampler->source));
	error = reader_start(ops, sampler->source, sampler->context.period, &sampler->reader);
	if (error) {
		ops->destroy(sampler->source);
		return error;
	}
	sampler->frames = sampler->context.frames = frames_new();
	sampler->context.store = store_new(recording, sampler->frames, sampler->options.max_size);
	sampler->summary.cut_files = g_hash_table_new(NULL, NULL);
	tasks_init(&sampler->tasks, sampler->images, &sampler->context);
	if (sampler->source->kernel)
		store_expect_kernel(sampler->context.store);
	describe(sampler);
	*ret = (struct engine *)g_steal_pointer(&sampler);
	return NULL;
}

static void note_cut(struct sampler *sampler, pid_t pid, uint64_t address)
{
	GHashTable *files = sampler->summary.cut_files;
	struct image_region region = { .path = "an unknown mapping" };

	images_region(sampler->images, pid, address, &region);
	g_hash_table_insert(
		files, (void *)region.path,
		GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(files, region.path)) + 1));
}

static struct stack stack_of(struct sampler *sampler, struct sampled_process *process,
			     const struct record *record)
{
	struct found_stack found = stack_of_record(sampler->images, sampler->frames, record);

	/* The record of a mapping may have been lost, and one that moves has none. */
	if (found.unmapped && !process->in_exec &&
	    record->time > process->last_refresh + UPKEEP_INTERVAL) {
		process->last_refresh = record->time;
		images_refresh(sampler->images, process->pid, NULL, NULL);
		frame_unref(sampler->frames, found.stack.frame);
		found = stack_of_record(sampler->images, sampler->frames, record);
	}
	process->in_exec &= found.unmapped;
	if (process->in_exec && record->snapshot->kernel_depth)
		found.stack.end = NRM_STACK_WHOLE;
	sampler->summary.foreign |= record->snapshot->foreign;
	if (found.stack.end == NRM_STACK_CUT_UNWIND)
		note_cut(sampler, process->pid, found.last_address);
	if (found.stack.end == NRM_STACK_CUT_COPY)
		++*(record->snapshot->stack_filled ? &sampler->summary.cut_without_room
						   : &sampler->summary.cut_with_room);
	if (found.left_copy && found.stack.end != NRM_STACK_CUT_UNWIND)
		reader_hurry(sampler->reader);
	if (found.left_copy && found.stack.end == NRM_STACK_WHOLE && record->kind == RECORD_SAMPLE)
		sampler->summary.completed_live++;
	return found.stack;
}

static void apply_sample(struct sampler *sampler, struct sampled_thread *thread,
			 const struct record *record)
{
	struct store_task *task = tasks_stored(&sampler->tasks, thread, record->time);
	bool idle = !record->tid && !record->snapshot->registers.known && sampler->source->timer;
	struct sample sample = { .time = record->time,
				 .weight = record->weight,
				 .state = idle ? NRM_SAMPLE_IDLE : NRM_SAMPLE_RUNNING,
				 .cpu = record->cpu };

	if (!task) {
		sampler->summary.paused_weight += record->weight;
		return;
	}
	sampler->summary.taken++;
	sampler->summary.taken_weight += record->weight;
	sample.stack = stack_of(sampler, thread->process, record);
	if (sampler->options.thread_time) {
		waits_add_untold(&thread->waits, record->untold);
		waits_running(&thread->waits, record->time, sample.stack);
	}
	store_sample(sampler->context.store, task, &sample);
	frame_unref(sampler->frames, sample.stack.frame);
}

static void apply_switch(struct sampler *sampler, const struct record *record)
{
	struct sampled_thread *thread =
		g_hash_table_lookup(sampler->tasks.threads, GINT_TO_POINTER(record->tid));

	if (!thread || thread->exited_at || !tasks_stored(&sampler->tasks, thread, record->time))
		return;
	waits_add_untold(&thread->waits, record->untold);
	if (record->kind == RECORD_SWITCH_OUT)
		waits_begin(&thread->waits, record->time, record->cpu, record->out.preempted);
	else if (record->kind == RECORD_SWITCH_IN)
		waits_end(&thread->waits, record->time, record->in.latency);
	else if (waits_wants(&thread->waits, record))
		waits_seen(&thread->waits, record, stack_of(sampler, thread->process, record));
}

/* Which thread's samples were lost is not known, so the gap goes to one that lives. */
static void state_loss(struct sampler *sampler, uint64_t time)
{
	GHashTableIter each;
	void *thread;

	g_hash_table_iter_init(&each, sampler->tasks.threads);
	while (sampler->unstated_loss && g_hash_table_iter_next(&each, NULL, &thread)) {
		struct store_task *task = tasks_stored(&sampler->tasks, thread, time);

		if (!task)
			continue;
		store_lost(sampler->context.store, task, time, sampler->unstated_loss);
		sampler->unstated_loss = 0;
		sampler->last_loss_stated = time;
	}
}

/* Thinning keeps every gap and its task, so there are few; but the last process takes the rest. */
static void state_loss_if_due(struct sampler *sampler, const struct record *record)
{
	if (sampler->unstated_loss &&
	    (record->time > sampler->last_loss_stated + NS_PER_SECOND ||
	     (record->kind == RECORD_EXIT && tasks_recorded(&sampler->tasks) <= 1)))
		state_loss(sampler, record->time);
}

static void apply(struct sampler *sampler, const struct record *record)
{
	switch (record->kind) {
	case RECORD_SAMPLE:
		apply_sample(sampler, tasks_thread(&sampler->tasks, record->pid, record->tid),
			     record);
		break;
	case RECORD_MAP:
		if (record->pid > 0)
			images_map(sampler->images,
				   tasks_thread(&sampler->tasks, record->pid, record->tid)
					   ->process->pid,
				   &record->map);
		break;
	case RECORD_EXIT:
		state_loss_if_due(sampler, record);
		/* fall through */
	case RECORD_FORK:
	case RECORD_EXEC:
	case RECORD_NAME:
		tasks_apply(&sampler->tasks, record);
		break;
	case RECORD_SWITCH_OUT:
	case RECORD_SWITCH_IN:
	case RECORD_WAIT:
		apply_switch(sampler, record);
		break;
	case RECORD_LOST_SAMPLES:
		sampler->summary.lost_samples += record->lost;
		sampler->unstated_loss += record->lost;
		state_loss_if_due(sampler, record);
		break;
	case RECORD_LOST_EVENTS:
		sampler->summary.lost_events += record->lost;
		break;
	case RECORD_THROTTLED:
		sampler->summary.throttled++;
		break;
	default:
		break;
	}
}

static void catch_up(struct sampler *sampler, bool up_to_now)
{
	g_autoptr(GPtrArray) records = reader_take(sampler->reader, up_to_now, &sampler->horizon);

	for (size_t i = 0; sampler->attached && i < records->len; i++)
		apply(sampler, records->pdata[i]);
}

/* With many tasks, regular work on each of them is done less often. */
static uint64_t spaced_out(GHashTable *tasks)
{
	return UPKEEP_INTERVAL * (1 + g_hash_table_size(tasks) / TASKS_PER_UPKEEP);
}

static void upkeep(struct sampler *sampler)
{
	GHashTableIter each;
	void *thread;

	sampler->last_upkeep = sampler->horizon;
	g_hash_table_iter_init(&each, sampler->tasks.threads);
	while (sampler->options.thread_time && g_hash_table_iter_next(&each, NULL, &thread))
		waits_advance(&((struct sampled_thread *)thread)->waits, sampler->horizon,
			      spaced_out(sampler->tasks.threads) / 2);
	if (sampler->horizon - sampler->last_sweep >= 2 * spaced_out(sampler->tasks.processes)) {
		sampler->last_sweep = sampler->horizon;
		tasks_sweep(&sampler->tasks, sampler->horizon);
	}
	store_flush(sampler->context.store, false);
}

struct nrm_error *sampler_drain(struct engine *engine)
{
	struct sampler *sampler = (struct sampler *)engine;

	catch_up(sampler, false);
	if (sampler->horizon - sampler->last_upkeep >= UPKEEP_INTERVAL * 9 / 10)
		upkeep(sampler);
	return NULL;
}

static void begin_threads(struct sampler *sampler, struct sampled_process *process)
{
	g_autoptr(GList) threads = g_hash_table_get_keys(process->threads);

	process->recorded = true;
	for (GList *each = threads; each; each = each->next) {
		struct sampled_thread *thread = each->data;

		if (!sampler->tasks.whole_system)
			tasks_stored(&sampler->tasks, thread, sampler->horizon);
		if (sampler->options.thread_time)
			reader_note_if_blocked(sampler->reader, process->pid, thread->tid);
	}
}

static void adopt_all(struct sampler *sampler)
{
	g_autoptr(GArray) pids = pids_of_processes();

	sampler->tasks.whole_system = true;
	for (size_t i = 0; i < pids->len; i++)
		begin_threads(sampler,
			      tasks_adopt(&sampler->tasks, g_array_index(pids, pid_t, i), true));
}

struct nrm_error *sampler_attach(struct engine *engine, pid_t pid, enum attach_mode mode)
{
	struct sampler *sampler = (struct sampler *)engine;
	struct sampled_process *process;

	catch_up(sampler, true);
	if (pid == ENGINE_ALL_PIDS && !sampler->tasks.whole_system)
		NRM_TRY(sampler_detach(engine, ENGINE_ALL_PIDS));
	process = tasks_process(&sampler->tasks, pid);
	if (process && !process->recorded)
		begin_threads(sampler, process);
	if (process || sampler->tasks.whole_system)
		return NULL;
	NRM_TRY(reader_attach(sampler->reader, pid, mode));
	sampler->attached = true;
	if (pid == ENGINE_ALL_PIDS)
		adopt_all(sampler);
	else if (mode == ATTACH_NOW)
		begin_threads(sampler, tasks_adopt(&sampler->tasks, pid, true));
	else
		tasks_adopt(&sampler->tasks, pid, false);
	store_flush(sampler->context.store, false);
	return NULL;
}

/* A source cannot let go of one process alone, so that one is only left out from now on. */
struct nrm_error *sampler_detach(struct engine *engine, pid_t pid)
{
	struct sampler *sampler = (struct sampler *)engine;
	struct sampled_process *process;

	if (!sampler->attached)
		return NULL;
	if (pid != ENGINE_ALL_PIDS) {
		catch_up(sampler, true);
		state_loss(sampler, sampler->horizon);
		process = tasks_process(&sampler->tasks, pid);
		if (process)
			tasks_pause(&sampler->tasks, process, sampler->horizon);
	}
	if (pid == ENGINE_ALL_PIDS || !sampler_targets(engine)) {
		sampler->summary.cpu_time += reader_detach(sampler->reader);
		catch_up(sampler, true);
		state_loss(sampler, sampler->horizon);
		tasks_remove_all(&sampler->tasks, sampler->horizon);
		sampler->attached = sampler->tasks.whole_system = false;
	}
	store_flush(sampler->context.store, true);
	return NULL;
}

int sampler_poll_fd(const struct engine *engine)
{
	return reader_fd(((const struct sampler *)engine)->reader);
}

unsigned int sampler_targets(const struct engine *engine)
{
	const struct sampler *sampler = (const struct sampler *)engine;

	return MAX(tasks_recorded(&sampler->tasks), (unsigned int)sampler->tasks.whole_system);
}

void sampler_destroy(struct engine *engine)
{
	struct sampler *sampler = (struct sampler *)engine;

	sampler->summary.waits_refused = reader_was_refused(sampler->reader);
	reader_stop(sampler->reader);
	sampler->summary.store = store_finish(sampler->context.store);
	sampling_summary_store(&sampler->summary, sampler->source, sampler->recording);
	sampler->ops->destroy(sampler->source);
	tasks_deinit(&sampler->tasks);
	g_hash_table_unref(sampler->summary.cut_files);
	g_hash_table_unref(sampler->frames);
	g_free(sampler);
}
