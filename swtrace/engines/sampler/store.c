/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/store.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "swtrace/system/proc.h"
#include "swtrace/engines/sampler/thinner.h"
#include "swtrace/images/images.h"

/* No sample takes less in the file, so more than this implies need never be held. */
#define LEAST_SAMPLE_BYTES 4
#define MOST_HELD (16 << 20)
#define CLOSING_BYTES 1536
#define JIT_NAME_BYTES 32

struct store_task {
	pid_t pid, tid;
	char process_name[PROC_NAME_SIZE];
	char thread_name[PROC_NAME_SIZE];
	bool renamed;
	bool ended;
	bool sampled; /* Valid while thinning. */
	struct track *track;
	struct thinner thinners[SAMPLE_STATES];
};

struct entry {
	struct store_task *task;
	uint64_t time;
	uint64_t number; /* A weight, a change's value or a count of lost samples. */
	struct frame *frame;
	uint32_t cpu;
	uint8_t kind; /* enum nrm_event_kind */
	uint8_t what; /* A sample's state, or the change. */
	uint8_t stack_end;
};

struct store {
	struct recording *recording;
	struct images *images;
	GHashTable *frames;
	GArray *entries;
	uint64_t max_size;
	size_t most_held;
	struct store_totals totals;
	GThread *kernel_reader;
	atomic_bool kernel_read;
};

struct store *store_new(struct recording *recording, GHashTable *frames, uint64_t max_size)
{
	struct store *store = g_new0(struct store, 1);

	store->recording = recording;
	store->images = recording_images(recording);
	store->frames = frames;
	store->entries = g_array_new(false, false, sizeof(struct entry));
	store->max_size = max_size;
	store->most_held = MIN(max_size / LEAST_SAMPLE_BYTES * 2, MOST_HELD);
	return store;
}

static void *read_kernel(void *data)
{
	struct store *store = data;

	images_load_kernel(store->images);
	store->kernel_read = true;
	return NULL;
}

void store_expect_kernel(struct store *store)
{
	if (!store->kernel_reader && !store->kernel_read)
		store->kernel_reader = g_thread_try_new("kernel-names", read_kernel, store, NULL);
}

static struct entry *entry_at(const struct store *store, size_t index)
{
	return &g_array_index(store->entries, struct entry, index);
}

static bool ends_task(const struct entry *entry)
{
	return entry->kind == NRM_EVENT_TASK &&
	       (entry->what == NRM_TASK_EXIT || entry->what == NRM_TASK_EXEC ||
		entry->what == NRM_TASK_DETACH);
}

static struct nrm_event event_of(const struct entry *entry, uint32_t frame)
{
	struct nrm_event event = { .kind = entry->kind, .time = entry->time };

	if (entry->kind == NRM_EVENT_SAMPLE) {
		event.sample.frame = frame;
		event.sample.weight = entry->number;
		event.sample.state = entry->what;
		event.sample.stack_end = entry->stack_end;
		event.sample.cpu = entry->cpu;
	} else if (entry->kind == NRM_EVENT_TASK) {
		event.change.what = entry->what;
		event.change.value = entry->number;
	} else {
		event.gap.reason = NRM_GAP_LOST_SAMPLES;
		event.gap.count = entry->number;
	}
	return event;
}

static struct nrm_frame stored_form(struct store *store, const struct frame *frame, uint32_t caller,
				    uint32_t user_mapping)
{
	struct nrm_frame stored = { 0, caller, user_mapping, frame->flags, frame->address };

	if (frame->flags & NRM_FRAME_KERNEL)
		stored.mapping = images_kernel_mapping(store->images, frame_lookup_address(frame));
	return stored;
}

/* The recursion is as deep as the stack, which has a limit. */
static uint32_t define_frame(struct store *store, struct frame *frame)
{
	struct nrm_frame stored;

	if (!frame || frame->id)
		return frame ? frame->id : 0;
	stored = stored_form(store, frame, define_frame(store, frame->caller),
			     images_store_place(store->images, frame->place));
	images_name(store->images, stored.mapping, frame_lookup_address(frame));
	frame_ref(frame)->id = nrm_define_frame(recording_writer(store->recording), &stored);
	return frame->id;
}

static void write_entry(struct store *store, const struct entry *entry)
{
	struct nrm_event event = event_of(entry, define_frame(store, entry->frame));
	struct store_task *task = entry->task;

	if (!task->track)
		task->track = track_open(store->recording, task->pid, task->tid);
	if (task->renamed)
		track_name(task->track, task->process_name, task->thread_name);
	task->renamed = false;
	track_event(task->track, &event);
	store->totals.kept += entry->kind == NRM_EVENT_SAMPLE;
	frame_unref(store->frames, entry->frame);
	if (ends_task(entry)) {
		track_close(task->track);
		g_free(task);
	}
}

static void await_kernel(struct store *store)
{
	if (store->kernel_reader)
		g_thread_join(g_steal_pointer(&store->kernel_reader));
}

static void write_all(struct store *store)
{
	await_kernel(store);
	for (size_t i = 0; i < store->entries->len; i++)
		write_entry(store, entry_at(store, i));
	g_array_set_size(store->entries, 0);
}

void store_flush(struct store *store, bool wait)
{
	if (!store->max_size && (wait || !store->kernel_reader || store->kernel_read))
		write_all(store);
}

/* Leaves out the entries that have no weight left, and the ended tasks that have no sample. */
static void compact(struct store *store)
{
	size_t kept = 0;

	for (size_t i = 0; i < store->entries->len; i++) {
		struct entry *entry = entry_at(store, i);

		if (entry->kind == NRM_EVENT_SAMPLE && !entry->number)
			frame_unref(store->frames, entry->frame);
		else if (entry->task->sampled || !entry->task->ended)
			*entry_at(store, kept++) = *entry;
		else if (ends_task(entry))
			g_free(entry->task);
	}
	g_array_set_size(store->entries, kept);
}

/* Leaves about one sample in `factor`. Returns how many there were. */
static size_t thin(struct store *store, double factor)
{
	uint64_t total = 0, least = UINT64_MAX;
	size_t count = 0;

	for (size_t i = 0; i < store->entries->len; i++) {
		const struct entry *entry = entry_at(store, i);

		entry->task->sampled = false;
		if (entry->kind == NRM_EVENT_SAMPLE) {
			total += entry->number;
			least = MIN(least, entry->number);
			count++;
		}
	}
	/* Heavy samples pass unchanged, so aim between the lightest and the mean. */
	if (count)
		store->totals.quantum =
			1 + factor * MAX(MAX(least, store->totals.quantum), total / count / 8);
	for (size_t i = 0; i < store->entries->len; i++) {
		struct entry *entry = entry_at(store, i);

		if (entry->kind == NRM_EVENT_SAMPLE)
			entry->number = thinner_take(&entry->task->thinners[entry->what],
						     entry->number, store->totals.quantum);
		entry->task->sampled |= entry->kind != NRM_EVENT_TASK && entry->number;
	}
	compact(store);
	return count;
}

/* The size of what is held follows only from compressing it, so it is written to memory first. */
struct trial {
	struct store *store;
	struct nrm_writer *writer;
	GHashTable *frames;
	GHashTable *streams;
	GHashTable *functions;
	GHashTable *places;
	GHashTable *module_paths;
	uint32_t module;
	uint64_t unnamed;
};

static uint32_t try_place(struct trial *trial, uint32_t place)
{
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(trial->places, GUINT_TO_POINTER(place)));
	struct nrm_mapping mapping;
	struct nrm_module module;

	if (!place || id)
		return id;
	images_describe_place(trial->store->images, place, &mapping, &module);
	if (g_hash_table_add(trial->module_paths, (void *)module.path))
		trial->module = nrm_define_module(trial->writer, &module);
	mapping.module = trial->module;
	id = nrm_define_mapping(trial->writer, &mapping);
	g_hash_table_insert(trial->places, GUINT_TO_POINTER(place), GUINT_TO_POINTER(id));
	return id;
}

static uint32_t try_frame(struct trial *trial, const struct frame *frame)
{
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(trial->frames, frame));
	struct image_function function;
	struct nrm_frame stored;
	struct nrm_symbol symbol;

	if (!frame || id)
		return id;
	stored = stored_form(trial->store, frame, try_frame(trial, frame->caller),
			     try_place(trial, frame->place));
	function = images_function(trial->store->images, frame->place, frame_lookup_address(frame));
	symbol = (struct nrm_symbol){ 0, trial->module, function.start, function.size,
				      function.name };
	if (g_hash_table_add(trial->functions,
			     GSIZE_TO_POINTER(function.start ?: frame->address))) {
		if (function.size)
			nrm_define_symbol(trial->writer, &symbol);
		else
			trial->unnamed++;
	}
	id = nrm_define_frame(trial->writer, &stored);
	g_hash_table_insert(trial->frames, (void *)frame, GUINT_TO_POINTER(id));
	return id;
}

static void try_entry(struct trial *trial, const struct entry *entry)
{
	struct nrm_event event = event_of(entry, try_frame(trial, entry->frame));
	struct nrm_stream *stream = g_hash_table_lookup(trial->streams, entry->task);

	if (!stream) {
		stream = nrm_stream_open(trial->writer, entry->task->pid, entry->task->tid);
		nrm_stream_name(stream, entry->task->process_name, entry->task->thread_name);
		g_hash_table_insert(trial->streams, entry->task, stream);
	}
	nrm_stream_event(stream, &event);
	if (ends_task(entry))
		nrm_stream_close(stream);
}

/* 0 when it cannot be found. */
static uint64_t trial_size(struct store *store)
{
	g_autoptr(GHashTable) frames = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) streams = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) functions = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) paths = g_hash_table_new(NULL, NULL);
	struct trial trial = { store, NULL, frames, streams, functions, places, paths, 0, 0 };
	const struct nrm_info info = { .arch = recording_options(store->recording)->arch,
				       .capabilities = NRM_CAP_SAMPLES };
	int fd = memfd_create("trial", MFD_CLOEXEC);
	struct nrm_error *error = nrm_writer_open(fd, &info, NULL, &trial.writer);
	struct stat status = { 0 };

	if (!error) {
		trial.module = nrm_define_module(
			trial.writer, &(struct nrm_module){ .path = "", .build_id = "" });
		for (size_t i = 0; i < store->entries->len; i++)
			try_entry(&trial, entry_at(store, i));
		error = nrm_writer_finish(trial.writer);
	}
	if (!error)
		fstat(fd, &status);
	nrm_error_free(error);
	close(fd);
	return status.st_size ? status.st_size + trial.unnamed * JIT_NAME_BYTES : 0;
}

static void fit(struct store *store)
{
	struct nrm_writer *writer = recording_writer(store->recording);
	uint64_t size, taken, room;

	await_kernel(store);
	size = trial_size(store);
	nrm_writer_flush(writer);
	/* Each chunk so far also has an entry in the index. */
	taken = nrm_writer_bytes(writer) * 3 / 2 + CLOSING_BYTES + store->max_size / 32;
	store->totals.too_large = taken > store->max_size / 8 * 7;
	room = store->totals.too_large ? store->max_size / 8 : store->max_size - taken;
	while (size > room && thin(store, 1.05 * size / room))
		size = trial_size(store);
}

struct store_totals store_finish(struct store *store)
{
	struct store_totals totals;

	if (store->max_size)
		fit(store);
	write_all(store);
	totals = store->totals;
	g_array_unref(store->entries);
	g_free(store);
	return totals;
}

static void hold(struct store *store, const struct entry *entry)
{
	g_array_append_vals(store->entries, entry, 1);
	if (!store->max_size || store->entries->len < store->most_held)
		return;
	thin(store, 2);
	/* What thinning cannot take away must not set it off again at once. */
	store->most_held = MAX(store->most_held, store->entries->len * 5 / 4);
}

struct store_task *store_task_new(pid_t pid, pid_t tid)
{
	struct store_task *task = g_new0(struct store_task, 1);

	task->pid = pid;
	task->tid = tid;
	return task;
}

void store_task_name(struct store_task *task, const char *process_name, const char *thread_name)
{
	g_strlcpy(task->process_name, process_name, sizeof(task->process_name));
	g_strlcpy(task->thread_name, thread_name, sizeof(task->thread_name));
	task->renamed = true;
}

void store_change(struct store *store, struct store_task *task, uint64_t time,
		  enum nrm_task_change what, uint64_t value)
{
	struct entry entry = { task, time, value, .kind = NRM_EVENT_TASK, .what = what };

	/* A parent's list of children would grow without end. */
	if (store->max_size && (what == NRM_TASK_FORK || what == NRM_TASK_THREAD))
		return;
	task->ended = ends_task(&entry);
	hold(store, &entry);
}

void store_sample(struct store *store, struct store_task *task, const struct sample *sample)
{
	uint64_t weight =
		thinner_take(&task->thinners[sample->state], sample->weight, store->totals.quantum);

	store->totals.weight[sample->stack.end] += sample->weight;
	store->totals.offered++;
	if (weight)
		hold(store, &(struct entry){ task, sample->time, weight,
					     frame_ref(sample->stack.frame), sample->cpu,
					     NRM_EVENT_SAMPLE, sample->state, sample->stack.end });
}

void store_lost(struct store *store, struct store_task *task, uint64_t time, uint64_t count)
{
	hold(store, &(struct entry){ task, time, count, .kind = NRM_EVENT_GAP });
}
