// SPDX-License-Identifier: MIT
#include "swtrace/collector/collector.h"

#include "swtrace/collector/directory.h"
#include "swtrace/collector/engine_choice.h"
#include "swtrace/recording/missing_function.h"

static void store_settings(struct collector *collector, const struct settings *settings)
{
	collector->settings = *settings;
	collector->settings.options.sampling =
		settings->samples ? &collector->settings.sampling : NULL;
}

void collector_reset_settings(struct collector *collector)
{
	const struct trace_options *options = &collector->config->options;
	struct settings settings = { .options = *options, .samples = options->sampling };

	if (options->sampling)
		settings.sampling = *options->sampling;
	store_settings(collector, &settings);
	collector->armed = true;
}

void collector_init(struct collector *collector, const struct collector_config *config)
{
	*collector = (struct collector){
		.config = config,
		.selection = g_array_new(false, false, sizeof(struct selected)),
		.output = config->output,
		.spool_fd = -1,
	};
	collector_reset_settings(collector);
}

static struct nrm_error *choose_engine(const struct collector *collector,
				       const struct settings *settings,
				       const struct engine_ops **ret)
{
	const struct collector_config *config = collector->config;
	struct trace_options options = settings->options;

	options.sampling = settings->samples ? &settings->sampling : NULL;
	if (!config->engine)
		return engine_choose(settings->samples ? NULL : config->engine_name, &options,
				     false, ret);
	*ret = config->engine;
	return engine_check(config->engine, &options);
}

struct nrm_error *collector_engine(const struct collector *collector, const struct engine_ops **ret)
{
	*ret = collector->ops;
	return collector->recording ? NULL : choose_engine(collector, &collector->settings, ret);
}

static bool same_settings(const struct settings *a, const struct settings *b)
{
	const struct trace_options *x = &a->options, *y = &b->options;

	return a->samples == b->samples && x->no_data == y->no_data &&
	       x->user_only == y->user_only && x->interrupts == y->interrupts &&
	       (!x->interrupts || x->tick_divisor == y->tick_divisor) &&
	       x->buffer_mode == y->buffer_mode && x->buffer_bytes == y->buffer_bytes &&
	       a->sampling.rate == b->sampling.rate && a->sampling.period == b->sampling.period &&
	       !g_strcmp0(a->sampling.event, b->sampling.event);
}

struct nrm_error *collector_configure(struct collector *collector, const struct settings *settings)
{
	const struct engine_ops *engine;

	if (same_settings(settings, &collector->settings) && collector->recording)
		return NULL;
	if (collector->recording)
		return nrm_error_coded(WRONG_STATE,
				       "this cannot change once recording has begun; save "
				       "the trace with 'swtrace get FILE', then start afresh with "
				       "'swtrace free' and 'swtrace init'");
	NRM_TRY(choose_engine(collector, settings, &engine));
	store_settings(collector, settings);
	return NULL;
}

static struct nrm_error *open_spool(struct collector *collector)
{
	g_autofree char *path = directory_spool(collector->config->directory);

	collector->spool_fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (collector->spool_fd < 0)
		return nrm_error_remedy(nrm_error_os(errno, "cannot write %s", path),
					"set " COLLECTOR_DIRECTORY_VARIABLE
					" to a directory with room");
	return NULL;
}

/* Leaves nothing in the file to which the trace streams. */
static struct nrm_error *clear_file(struct collector *collector)
{
	g_autofree char *path = directory_spool(collector->config->directory);
	const struct output *output = collector->output;

	if (collector->spool_fd >= 0) {
		close(collector->spool_fd);
		collector->spool_fd = -1;
		unlink(path);
	}
	if (output && output->partial &&
	    (ftruncate(output->fd, 0) || lseek(output->fd, 0, SEEK_SET)))
		return nrm_error_os(errno, "cannot empty %s", output->partial);
	return NULL;
}

static int stream_fd(const struct collector *collector)
{
	return collector->output ? collector->output->fd : collector->spool_fd;
}

static struct nrm_error *open_recording(struct collector *collector)
{
	const struct trace_options *options = &collector->settings.options;
	struct nrm_info info = { .arch = options->arch,
				 .command = collector->config->command_line };

	NRM_TRY(choose_engine(collector, &collector->settings, &collector->ops));
	if (!collector->output)
		NRM_TRY(open_spool(collector));
	info.engine = collector->ops->name;
	info.capabilities = engine_recorded_capabilities(collector->ops, options);
	NRM_TRY(recording_open(stream_fd(collector), &info, options, &collector->recording));
	collector->began = nrm_now();
	collector->notices_told = 0;
	if (collector->ops->as_last_resort && engine_is_automatic(collector->config->engine_name))
		recording_notice(collector->recording, "%s", collector->ops->as_last_resort);
	return collector->ops->create(collector->recording, collector->config->directory,
				      &collector->engine);
}

struct nrm_error *collector_begin(struct collector *collector)
{
	struct nrm_error *error = collector->recording ? NULL : open_recording(collector);

	if (error) {
		collector->engine = NULL;
		nrm_error_free(collector_discard(collector));
	}
	return error;
}

void collector_fail(struct collector *collector, struct nrm_error *error)
{
	if (collector->failure)
		nrm_error_free(error);
	else
		collector->failure = error;
}

bool collector_is_done(const struct collector *collector)
{
	return collector->recording && recording_done(collector->recording);
}

unsigned int collector_targets(const struct collector *collector)
{
	return collector->engine ? collector->ops->targets(collector->engine) : 0;
}

void collector_drain(struct collector *collector)
{
	struct nrm_error *error =
		collector->engine ? collector->ops->drain(collector->engine) : NULL;

	collector_fail(collector, error);
	if (error || (collector->on && collector_is_done(collector)))
		selection_off(collector);
}

bool collector_is_empty(const struct collector *collector)
{
	struct recording_totals totals;

	if (!collector->recording)
		return true;
	totals = recording_totals(collector->recording);
	/* A program may well end before its first sample. */
	if (collector->settings.samples && !collector->failure && totals.threads)
		return false;
	return !totals.instructions && !totals.samples && !totals.gaps;
}

/* The recording's own count lacks the index, but is all there is for a pipe. */
static void take_file_size(struct recording_totals *totals, int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);

	if (size > 0)
		totals->bytes = size;
}

struct nrm_error *collector_snapshot(struct collector *collector, const char *name,
				     const char *directory, GString *summary)
{
	struct recording_totals totals;
	struct output *output = NULL;
	struct nrm_error *error;

	if (!collector->recording)
		return nrm_error_coded(NO_BUFFER,
				       "nothing has been recorded; trace something first, "
				       "such as with 'swtrace itracepids PID'");
	if (collector->engine && collector->ops->catch_up)
		collector->ops->catch_up(collector->engine);
	collector_drain(collector);
	NRM_TRY(output_open(name, directory, &output));
	error = recording_snapshot(collector->recording, output->fd);
	totals = recording_totals(collector->recording);
	take_file_size(&totals, output->fd);
	if (!error)
		error = output_conclude(output, collector_is_empty(collector), NULL);
	output_discard(output);
	if (!error) {
		status_totals(collector, totals, name, summary);
		status_remarks(collector, summary);
	}
	return error;
}

static void end_engine(struct collector *collector)
{
	selection_off(collector);
	if (collector->engine)
		collector->ops->destroy(collector->engine);
	collector->engine = NULL;
}

struct nrm_error *collector_discard(struct collector *collector)
{
	end_engine(collector);
	if (collector->recording)
		nrm_error_free(recording_finish(g_steal_pointer(&collector->recording)));
	nrm_error_free(g_steal_pointer(&collector->failure));
	return clear_file(collector);
}

static void finish_recording(struct collector *collector, GString *summary)
{
	struct recording_totals totals = recording_totals(collector->recording);
	g_autoptr(GString) remarks = g_string_new(NULL);

	status_remarks(collector, remarks);
	collector_fail(collector, recording_finish(g_steal_pointer(&collector->recording)));
	take_file_size(&totals, stream_fd(collector));
	status_totals(collector, totals, collector->output ? collector->output->name : NULL,
		      summary);
	g_string_append(summary, remarks->str);
}

struct nrm_error *collector_finish(struct collector *collector, GString *summary)
{
	struct nrm_error *error;

	if (!collector->failure)
		collector_fail(collector, collector_begin(collector));
	selection_off(collector);
	collector_drain(collector);
	end_engine(collector);
	if (collector->recording) {
		recording_store_names(collector->recording);
		recording_note_missing_functions(collector->recording);
	}
	collector->empty = collector_is_empty(collector);
	collector->noteworthy = status_is_noteworthy(collector);
	if (collector->recording)
		finish_recording(collector, summary);
	error = g_steal_pointer(&collector->failure);
	if (!collector->output)
		return error;
	error = output_conclude(collector->output, collector->empty, error);
	output_free(g_steal_pointer(&collector->output));
	return error;
}
