// SPDX-License-Identifier: MIT
/* The progress line, the closing summary and `swtrace info`. */
#include <inttypes.h>
#include <string.h>

#include "swtrace/collector/collector.h"

/* Such as "1,234 threads". */
static void append_count(GString *out, uint64_t count, const char *noun)
{
	size_t start = out->len;

	g_string_append_printf(out, "%" PRIu64, count);
	for (size_t at = out->len; at > start + 3; at -= 3)
		g_string_insert_c(out, at - 3, ',');
	g_string_append_printf(out, " %s%s", noun, count == 1 ? "" : "s");
}

static void append_size(GString *out, uint64_t bytes)
{
	if (bytes < 1000000)
		g_string_append_printf(out, "%.1f kB", bytes / 1e3);
	else
		g_string_append_printf(out, "%.1f MB", bytes / 1e6);
}

static void append_totals(const struct collector *collector, struct recording_totals totals,
			  GString *out)
{
	if (collector->settings.samples)
		append_count(out, totals.samples, "sample");
	else
		append_count(out, totals.instructions, "instruction");
	g_string_append(out, " of ");
	append_count(out, totals.threads, "thread");
	g_string_append_printf(out, " in %.2f s, ", (nrm_now() - collector->began) / 1e9);
	append_size(out, totals.bytes);
}

void status_progress(const struct collector *collector, GString *out)
{
	struct recording_totals totals;

	if (!collector->recording) {
		g_string_append(out, "tracing is off");
		return;
	}
	totals = recording_totals(collector->recording);
	if (totals.skipped && !totals.instructions) {
		g_string_append(out, "skipped ");
		append_count(out, totals.skipped, "instruction");
		return;
	}
	append_totals(collector, totals, out);
	if (!collector->on)
		g_string_append(out, " (off)");
}

void status_totals(const struct collector *collector, struct recording_totals totals,
		   const char *name, GString *out)
{
	g_string_append(out, "recorded ");
	append_totals(collector, totals, out);
	g_string_append_printf(out, "%s%s\n", name ? ", in " : "", name ? name : "");
}

static bool is_full(const struct collector *collector)
{
	const struct trace_options *options = &collector->settings.options;

	return options->buffer_mode == BUFFER_STOP && collector_is_done(collector) &&
	       (!options->count ||
		recording_totals(collector->recording).instructions < options->count);
}

char *status_notices(const struct collector *collector, size_t from)
{
	g_autofree char *all =
		collector->recording ? recording_notices(collector->recording) : NULL;

	return g_strdup(all && strlen(all) > from ? all + from : "");
}

static void append_losses(const struct collector *collector, GString *out)
{
	struct recording_totals totals = recording_totals(collector->recording);
	g_autofree char *notices = status_notices(collector, collector->notices_told);

	if (totals.crashes)
		g_string_append_printf(out, "process %d crashed (%s)%s; post -crash shows why\n",
				       totals.crashed_pid, strsignal(totals.crash_signal),
				       totals.crashes > 1 ? ", and so did others" : "");
	if (totals.gaps) {
		append_count(out, totals.gaps, "gap");
		g_string_append(out, " in the trace; post -stats gives the reasons\n");
	}
	if (is_full(collector))
		g_string_append(out,
				"the buffer filled and recording stopped; 'swtrace init -s MB' "
				"sets a larger one\n");
	if (*notices)
		g_string_append_printf(out, "%s\n", g_strchomp(notices));
	if (collector_is_empty(collector))
		g_string_append(out, "nothing was recorded\n");
}

bool status_is_noteworthy(const struct collector *collector)
{
	g_autoptr(GString) losses = g_string_new(NULL);

	if (collector->recording)
		append_losses(collector, losses);
	return !collector->recording || losses->len;
}

void status_remarks(const struct collector *collector, GString *out)
{
	const struct trace_options *options = &collector->settings.options;
	uint64_t skipped = recording_totals(collector->recording).skipped;

	g_string_append_printf(out, "engine %s", collector->ops->name);
	if (collector->ops->blind_spot)
		g_string_append_printf(out, "; not seen: %s", collector->ops->blind_spot);
	if (collector->ops->blind_spot && !options->sampling && !options->user_only)
		g_string_append(out, " (swtrace run --with-kernel records it)");
	g_string_append_c(out, '\n');
	if (skipped) {
		g_string_append(out, "skipped ");
		append_count(out, skipped, "instruction");
		g_string_append_c(out, '\n');
	}
	if (options->last || options->buffer_mode == BUFFER_WRAP)
		g_string_append(out, "only the newest part is kept\n");
	append_losses(collector, out);
}

static void describe_buffer(const struct collector *collector, GString *out)
{
	static const char *const modes[] = {
		[BUFFER_CONTINUOUS] = "cont",
		[BUFFER_STOP] = "norm",
		[BUFFER_WRAP] = "wrap",
	};
	const struct trace_options *options = &collector->settings.options;

	g_string_append_printf(out, "buffer: %s", modes[options->buffer_mode]);
	if (options->buffer_bytes) {
		g_string_append(out, ", ");
		append_size(out, options->buffer_bytes);
	}
	g_string_append_c(out, '\n');
	if (collector->output)
		g_string_append_printf(out, "output: %s\n", collector->output->path);
}

static void describe_notices(const struct collector *collector, GString *out)
{
	g_autofree char *notices = status_notices(collector, 0);
	g_auto(GStrv) lines = g_strsplit(g_strchomp(notices), "\n", -1);

	for (char **line = lines; *line; line++)
		g_string_append_printf(out, COLLECTOR_NOTICE_PREFIX "%s\n", *line);
}

void status_describe(struct collector *collector, GString *out)
{
	struct recording_totals totals = { 0 };
	const struct engine_ops *engine;
	struct nrm_error *error = collector_engine(collector, &engine);

	if (collector->recording)
		totals = recording_totals(collector->recording);
	g_string_append_printf(out, "collector: %d\ndirectory: %s\nengine: %s\ntracing: %s\n",
			       getpid(), collector->config->directory,
			       error ? "none" : engine->name,
			       collector->on	    ? "on"
			       : is_full(collector) ? "full"
						    : "off");
	nrm_error_free(error);
	describe_buffer(collector, out);
	g_string_append_printf(out,
			       "attached: %u\ninstructions: %" PRIu64 "\nsamples: %" PRIu64
			       "\ngaps: %" PRIu64 "\nbytes: %" PRIu64 "\n",
			       collector_targets(collector), totals.instructions, totals.samples,
			       totals.gaps, totals.bytes);
	if (collector->failure)
		g_string_append_printf(out, "failure: %s\n", nrm_error_message(collector->failure));
	g_string_append(out, collector->all_selected ? "pids: all" : "pids:");
	for (unsigned int i = 0, count = selection_prune(collector); i < count; i++)
		g_string_append_printf(
			out, " %d",
			g_array_index(collector->selection, struct selected, i).process.pid);
	g_string_append_c(out, '\n');
	describe_notices(collector, out);
}
