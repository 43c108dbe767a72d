// SPDX-License-Identifier: MIT
#include "swtrace/recording/internal.h"
#include "swtrace/system/caches.h"
#include "swtrace/recording/window.h"

#define FLUSH_INTERVAL (G_TIME_SPAN_SECOND / 4)
#define LONGEST_UNFLUSHED_NS 750000000

/* So that a killed collector loses at most about a second. */
static void *flush_regularly(void *argument)
{
	struct recording *recording = argument;

	g_mutex_lock(&recording->lock);
	while (!recording->closing) {
		if (g_cond_wait_until(&recording->closing_changed, &recording->lock,
				      g_get_monotonic_time() + FLUSH_INTERVAL))
			continue;
		g_mutex_unlock(&recording->lock);
		nrm_writer_flush_until(recording->writer, nrm_now() - LONGEST_UNFLUSHED_NS);
		g_mutex_lock(&recording->lock);
	}
	g_mutex_unlock(&recording->lock);
	return NULL;
}

/* What post needs to place the trace in its run, and to model the machine. */
static void store_setting(struct nrm_writer *writer, const struct trace_options *options)
{
	g_autofree char *caches = caches_describe();
	g_autofree char *window =
		g_strdup_printf("%" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT,
				options->skip, options->count, options->every);
	g_autofree char *intervals =
		options->intervals ? intervals_format(options->intervals) : NULL;

	nrm_define_property(writer, "caches", caches);
	nrm_define_property(writer, "window", window);
	if (intervals)
		nrm_define_property(writer, INTERVALS_PROPERTY, intervals);
}

struct nrm_error *recording_open(int fd, const struct nrm_info *info,
				 const struct trace_options *options, struct recording **ret)
{
	const struct nrm_retention retention = {
		.last_instructions = options->last,
		.last_bytes = options->buffer_mode == BUFFER_WRAP ? options->buffer_bytes : 0,
		.has_windows = options->skip || options->every || options->intervals,
	};
	struct nrm_writer *writer;

	NRM_TRY(nrm_writer_open(fd, info, &retention, &writer));
	struct recording *recording = g_new0(struct recording, 1);

	recording->options = options;
	recording->writer = writer;
	recording->arch = info->arch;
	recording->images = images_new(writer);
	recording->windowed = options->skip || options->count || options->intervals;
	if (info->capabilities & NRM_CAP_INSTRUCTIONS)
		store_setting(writer, options);
	recording->tracks = g_hash_table_new(NULL, NULL);
	recording->annotations = g_hash_table_new(NULL, NULL);
	recording->spaces =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)nrm_space_unref);
	recording->seen_tids = g_hash_table_new(NULL, NULL);
	recording->open_tracks = g_hash_table_new(NULL, NULL);
	recording->notices = g_ptr_array_new_with_free_func(g_free);
	g_mutex_init(&recording->window_lock);
	g_mutex_init(&recording->lock);
	g_cond_init(&recording->closing_changed);
	recording->flusher = g_thread_new("flusher", flush_regularly, recording);
	*ret = recording;
	return NULL;
}

bool recording_is_full(const struct recording *recording)
{
	const struct trace_options *options = recording->options;

	return options->buffer_mode == BUFFER_STOP && options->buffer_bytes &&
	       nrm_writer_bytes(recording->writer) >= options->buffer_bytes;
}

struct nrm_error *recording_finish(struct recording *recording)
{
	GHashTableIter tracks;
	void *track;

	g_mutex_lock(&recording->lock);
	recording->closing = true;
	g_cond_signal(&recording->closing_changed);
	g_mutex_unlock(&recording->lock);
	g_thread_join(recording->flusher);

	g_hash_table_iter_init(&tracks, recording->tracks);
	while (g_hash_table_iter_next(&tracks, NULL, &track))
		track_free(track);
	images_free(recording->images);
	struct nrm_error *error = nrm_writer_finish(recording->writer);

	g_hash_table_destroy(recording->tracks);
	g_hash_table_destroy(recording->annotations);
	g_hash_table_destroy(recording->spaces);
	g_hash_table_destroy(recording->seen_tids);
	g_hash_table_destroy(recording->open_tracks);
	g_ptr_array_unref(recording->notices);
	g_mutex_clear(&recording->window_lock);
	g_mutex_clear(&recording->lock);
	g_cond_clear(&recording->closing_changed);
	g_free(recording);
	return error;
}

void recording_store_names(struct recording *recording)
{
	const char *notice = images_flush(recording->images);

	if (notice)
		recording_notice(recording, "%s", notice);
}

struct nrm_error *recording_snapshot(struct recording *recording, int fd)
{
	recording_store_names(recording);
	return nrm_writer_snapshot(recording->writer, fd);
}

const struct trace_options *recording_options(const struct recording *recording)
{
	return recording->options;
}

struct nrm_writer *recording_writer(struct recording *recording)
{
	return recording->writer;
}

struct images *recording_images(struct recording *recording)
{
	return recording->images;
}

struct recording_totals recording_totals(struct recording *recording)
{
	return (struct recording_totals){
		.instructions = recording->instructions,
		.skipped = recording->skipped,
		.samples = recording->samples,
		.gaps = recording->gaps,
		.bytes = nrm_writer_bytes(recording->writer),
		.crashes = recording->crashes,
		.crashed_pid = recording->crashed_pid,
		.crash_signal = recording->crash_signal,
		.threads = recording->thread_count,
	};
}

uint64_t recording_to_skip(struct recording *recording)
{
	struct stretch next = stretch_at(recording->options, recording->position);

	return next.recorded ? 0 : next.length;
}

bool recording_done(struct recording *recording)
{
	return recording_to_skip(recording) == UINT64_MAX || recording_is_full(recording) ||
	       nrm_writer_failed(recording->writer);
}

static char *join_notices(const struct recording *recording)
{
	GString *lines = g_string_new("");

	for (unsigned int i = 0; i < recording->notices->len; i++)
		g_string_append_printf(lines, "%s\n", (char *)recording->notices->pdata[i]);
	return g_string_free(lines, false);
}

void recording_notice(struct recording *recording, const char *format, ...)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);

	va_end(args);
	if (g_ptr_array_find_with_equal_func(recording->notices, text, g_str_equal, NULL))
		return;
	g_ptr_array_add(recording->notices, g_steal_pointer(&text));
	text = join_notices(recording);
	nrm_define_property(recording->writer, "notices", text);
}

char *recording_notices(struct recording *recording)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);

	return join_notices(recording);
}

void recording_use_guest(struct recording *recording)
{
	recording->guest = true;
}

void recording_exec(struct recording *recording, pid_t pid)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);

	g_hash_table_insert(recording->spaces, GINT_TO_POINTER(pid),
			    nrm_space_new(recording->writer, NULL));
}

void recording_fork(struct recording *recording, pid_t parent, pid_t child, bool shares_memory)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);
	struct nrm_space *space = space_of(recording, parent);

	g_hash_table_insert(recording->spaces, GINT_TO_POINTER(child),
			    space && !shares_memory ? nrm_space_new(recording->writer, space)
						    : nrm_space_ref(space));
}

uint32_t recording_home(struct recording *recording, pid_t pid, uint32_t mapping, uint64_t *shift)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recording->lock);

	return nrm_space_home(recording->writer, space_of(recording, pid), mapping, shift);
}

uint32_t recording_define_block(struct recording *recording, pid_t pid,
				const struct nrm_block *block)
{
	bool is_new;

	g_mutex_lock(&recording->lock);
	uint32_t token =
		nrm_define_block_in(recording->writer, space_of(recording, pid), block, &is_new);

	g_mutex_unlock(&recording->lock);
	for (uint32_t i = 0; is_new && block->mapping && i < block->insn_count; i++)
		images_name(recording->images, block->mapping, block->insns[i].address);
	return token;
}
