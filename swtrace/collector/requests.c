// SPDX-License-Identifier: MIT
/* What the collector does for each request of swtrace or libperfutil. */
#include <perfutil.h>

#include "swtrace/collector/collector.h"

#define MIN_BUFFER_BYTES 4096

struct call {
	struct collector *collector;
	pid_t caller;
	const struct message *message;
	const struct collector_request *request;
	uint64_t value; /* Of the reply. */
	GString *text;
};

static char *caller_directory(const struct call *call)
{
	return g_strdup_printf("/proc/%d/cwd", call->caller);
}

static struct nrm_error *answer_info(struct call *call)
{
	struct collector *collector = call->collector;

	status_describe(collector, call->text);
	call->value = (collector->on ? COLLECTOR_STATE_ON : 0) |
		      (collector->output ? COLLECTOR_STATE_HAS_OUTPUT : 0);
	return NULL;
}

static pid_t bracket_owner(const struct call *call)
{
	return call->request->flags & COLLECTOR_FLAG_BRACKET ? call->caller : 0;
}

/* Processes that are chosen while tracing is on are traced at once. */
static bool wants_on(const struct call *call)
{
	return (call->request->flags & COLLECTOR_FLAG_ON) || call->collector->on;
}

static struct nrm_error *answer_select(struct call *call)
{
	unsigned int count = call->request->pid_count;

	return selection_add(call->collector, count ? call->message->pids : &call->caller,
			     count ? count : 1, wants_on(call), bracket_owner(call));
}

static struct nrm_error *answer_select_range(struct call *call)
{
	return selection_add_range(call->collector, call->request->value, call->request->extra,
				   wants_on(call), bracket_owner(call));
}

static struct nrm_error *answer_select_all(struct call *call)
{
	NRM_TRY(selection_add_all(call->collector));
	return wants_on(call) ? selection_on(call->collector) : NULL;
}

static struct nrm_error *answer_deselect(struct call *call)
{
	selection_clear(call->collector);
	return NULL;
}

static struct nrm_error *answer_on(struct call *call)
{
	return selection_on(call->collector);
}

static struct nrm_error *answer_off(struct call *call)
{
	struct collector *collector = call->collector;
	const struct output *output = collector->output;
	/* Saving a stream at every ITrace_Off() would cost more each time; the last N are bounded.
	 */
	bool save =
		(call->request->flags & COLLECTOR_FLAG_SAVE) || collector->settings.options.last;

	if (bracket_owner(call))
		selection_close_bracket(collector, call->caller);
	else
		selection_off(collector);
	if (collector->failure)
		return nrm_error_new("%s", nrm_error_message(collector->failure));
	if (save && output && output->partial && !collector_is_empty(collector))
		return collector_snapshot(collector, output->path, NULL, call->text);
	if (collector_is_done(collector))
		g_string_append(call->text,
				"recording had already stopped: the trace is full or has "
				"its count\n");
	return NULL;
}

static struct nrm_error *answer_mark(struct call *call)
{
	struct collector *collector = call->collector;
	struct nrm_event mark = {
		.kind = NRM_EVENT_MARK,
		.text = call->message->text,
		.mark.color = ENGINE_MARK_COLOR,
	};
	pid_t pid = call->caller, tid = call->request->extra;

	NRM_TRY(collector_begin(collector));
	collector_drain(collector);
	/* A mark from the command line belongs to the first traced process. */
	if (!tid && selection_prune(collector))
		pid = g_array_index(collector->selection, struct selected, 0).process.pid;
	recording_annotate(collector->recording, pid, tid > 0 ? tid : pid, &mark);
	return NULL;
}

static struct nrm_error *answer_init(struct call *call)
{
	static const enum buffer_mode modes[] = {
		[COLLECTOR_BUFFER_CONTINUOUS] = BUFFER_CONTINUOUS,
		[COLLECTOR_BUFFER_STOP] = BUFFER_STOP,
		[COLLECTOR_BUFFER_WRAP] = BUFFER_WRAP,
	};
	struct collector *collector = call->collector;
	struct settings settings = collector->settings;
	g_autofree char *directory = caller_directory(call);
	const char *file = call->message->text;
	struct output *output = NULL;
	struct nrm_error *error;

	if (call->request->extra >= G_N_ELEMENTS(modes))
		return nrm_error_coded(EINVAL, "unknown buffer mode; use norm, wrap or cont");
	settings.options.buffer_mode = modes[call->request->extra];
	settings.options.buffer_bytes = call->request->value;
	if (call->request->value < MIN_BUFFER_BYTES &&
	    (call->request->value || settings.options.buffer_mode != BUFFER_CONTINUOUS))
		return nrm_error_coded(EINVAL, "the buffer is too small; give it at least %d bytes",
				       MIN_BUFFER_BYTES);
	if (!*file)
		return collector_configure(collector, &settings);
	if (collector->recording || collector->config->private)
		return nrm_error_coded(WRONG_STATE,
				       "the collector already has a trace; save it with "
				       "'swtrace get FILE', then use 'swtrace free'");
	NRM_TRY(output_open(file, directory, &output));
	error = collector_configure(collector, &settings);
	output_discard(error ? output : collector->output);
	if (!error)
		collector->output = output;
	return error;
}

static struct nrm_error *answer_get(struct call *call)
{
	g_autofree char *directory = caller_directory(call);

	if (!*call->message->text)
		return nrm_error_coded(EINVAL, "the file's name is empty; give one");
	return collector_snapshot(call->collector, call->message->text, directory, call->text);
}

static struct nrm_error *answer_discard(struct call *call)
{
	struct collector *collector = call->collector;
	bool was_on = collector->on;

	if (collector->recording && collector->ops->wrap_command)
		return nrm_error_coded(ENOTSUP,
				       "the %s engine cannot start afresh; run the program "
				       "again",
				       collector->ops->name);
	if (collector->recording && collector->output && !collector->output->partial)
		return nrm_error_coded(ENOTSUP,
				       "what was sent to %s cannot be taken back; record to a file",
				       collector->output->name);
	NRM_TRY(collector_discard(collector));
	return was_on ? selection_on(collector) : NULL;
}

static struct nrm_error *answer_free(struct call *call)
{
	struct collector *collector = call->collector;
	struct nrm_error *error = NULL;

	selection_clear(collector);
	/* The trace of a `swtrace run` is that command's to keep. */
	if (collector->config->private)
		return NULL;
	if (collector->output && collector->recording)
		error = collector_finish(collector, call->text);
	output_discard(g_steal_pointer(&collector->output));
	nrm_error_free(collector_discard(collector));
	collector_reset_settings(collector);
	collector->exiting = collector->config->ends_when_freed;
	return error;
}

static struct nrm_error *answer_enable(struct call *call)
{
	return majors_switch(call->collector, call->request->value, true, call->text);
}

static struct nrm_error *answer_disable(struct call *call)
{
	return majors_switch(call->collector, call->request->value, false, call->text);
}

static struct nrm_error *answer_majors(struct call *call)
{
	call->value = majors_list(call->collector, call->text);
	return NULL;
}

static struct nrm_error *answer_install(struct call *call)
{
	const uint64_t known =
		ITRACE_COUNTS | ITRACE_SINGLE_STEP | ITRACE_SEGMENT_IDS | ITRACE_INTERRUPTS;
	struct settings settings = call->collector->settings;

	if (call->request->value & ~known)
		return nrm_error_coded(EINVAL, "unknown flags; use those in perfutil.h");
	settings.samples = false;
	settings.options.interrupts |= !!(call->request->value & ITRACE_INTERRUPTS);
	NRM_TRY(collector_configure(call->collector, &settings));
	call->collector->armed = true;
	return NULL;
}

static struct nrm_error *answer_remove(struct call *call)
{
	return majors_switch(call->collector, UINT64_C(1) << TRACE_MAJOR_USER, false, call->text);
}

static struct nrm_error *answer_set_ticks(struct call *call)
{
	struct settings settings = call->collector->settings;

	if (call->request->value > UINT32_MAX)
		return nrm_error_coded(EINVAL, "the count of ticks is too large; give at most %u",
				       UINT32_MAX);
	settings.options.tick_divisor =
		call->request->value ? call->request->value : DEFAULT_TICK_DIVISOR;
	return collector_configure(call->collector, &settings);
}

static struct nrm_error *answer_set_rate(struct call *call)
{
	struct settings settings = call->collector->settings;

	if (!call->request->value || call->request->value > SAMPLING_MAX_RATE)
		return nrm_error_coded(EINVAL,
				       "that is no sampling rate; give 1 to %d samples a second",
				       SAMPLING_MAX_RATE);
	settings.sampling.rate = call->request->value;
	settings.sampling.event = NULL;
	settings.sampling.period = 0;
	return collector_configure(call->collector, &settings);
}

static struct nrm_error *answer_set_event(struct call *call)
{
	struct settings settings = call->collector->settings;

	settings.sampling.event = g_intern_string(call->message->text);
	settings.sampling.period = call->request->value;
	return collector_configure(call->collector, &settings);
}

static struct nrm_error *answer_finish(struct call *call)
{
	struct collector *collector = call->collector;
	struct nrm_error *error;

	if (collector->config->private)
		return nrm_error_coded(
			WRONG_STATE,
			"this collector belongs to a swtrace command, which "
			"saves the trace itself; interrupt that, or use 'swtrace get'");
	error = collector_finish(collector, call->text);
	call->value = collector->empty ? COLLECTOR_STATE_EMPTY : 0;
	collector->exiting = true;
	return error;
}

static struct nrm_error *(*const answers[])(struct call *call) = {
	[COLLECTOR_INFO] = answer_info,
	[COLLECTOR_SELECT] = answer_select,
	[COLLECTOR_SELECT_RANGE] = answer_select_range,
	[COLLECTOR_SELECT_ALL] = answer_select_all,
	[COLLECTOR_DESELECT] = answer_deselect,
	[COLLECTOR_ON] = answer_on,
	[COLLECTOR_OFF] = answer_off,
	[COLLECTOR_MARK] = answer_mark,
	[COLLECTOR_INIT] = answer_init,
	[COLLECTOR_GET] = answer_get,
	[COLLECTOR_DISCARD] = answer_discard,
	[COLLECTOR_FREE] = answer_free,
	[COLLECTOR_ENABLE] = answer_enable,
	[COLLECTOR_DISABLE] = answer_disable,
	[COLLECTOR_MAJORS] = answer_majors,
	[COLLECTOR_INSTALL] = answer_install,
	[COLLECTOR_REMOVE] = answer_remove,
	[COLLECTOR_SET_TICKS] = answer_set_ticks,
	[COLLECTOR_SET_RATE] = answer_set_rate,
	[COLLECTOR_SET_EVENT] = answer_set_event,
	[COLLECTOR_FINISH] = answer_finish,
};

static int return_code(const struct nrm_error *error)
{
	switch (nrm_error_errno(error)) {
	case EPERM:
	case EACCES:
	case EROFS:
		return PU_ERROR_ACCESS_DENIED;
	case ENOMEM:
		return PU_ERROR_NOT_ENOUGH_MEMORY;
	case EINVAL:
	case ESRCH:
	case ENOENT:
	case EISDIR:
		return PU_ERROR_INVALID_PARAMETER;
	case WRONG_STATE:
		return PU_ERROR_INCORRECT_STATE;
	case NO_BUFFER:
		return PU_ERROR_NO_BUFFER;
	case BUFFER_FULL:
		return PU_ERROR_BUFFER_FULL;
	case ENOTSUP:
		return PU_ERROR_NOT_SUPPORTED;
	case EBUSY:
		return PU_ERROR_FACILITY_BUSY;
	default:
		return PU_FAILURE;
	}
}

static struct nrm_error *answer(struct call *call)
{
	uint32_t operation = call->request->operation;

	if (operation >= G_N_ELEMENTS(answers) || !answers[operation])
		return nrm_error_coded(ENOTSUP,
				       "the collector is older than its client; restart it "
				       "with it_teardown and it_setup");
	if (call->caller <= 0)
		return nrm_error_coded(EACCES,
				       "the caller is outside the collector's PID namespace; "
				       "run it_setup in the caller's");
	return answers[operation](call);
}

int requests_answer(struct collector *collector, pid_t caller, const void *bytes, size_t size,
		    uint64_t *value, GString *text)
{
	struct message message;
	struct call call = { collector, caller, &message, &message.header, 0, text };
	struct nrm_error *error = message_parse(bytes, size, &message);
	int code = PU_SUCCESS;

	if (!error)
		error = answer(&call);
	*value = call.value;
	if (error) {
		code = return_code(error);
		g_string_assign(text, nrm_error_message(error));
		nrm_error_free(error);
	}
	return code;
}
