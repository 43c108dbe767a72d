/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/timeline.h"

#include <math.h>

#include "post/viewer/crash.h"

#define COLUMNS 1024
#define MOST_MOMENTS 10000
/* Past this many, a further moment needs a column of its own. */
#define CROWDED_MOMENTS 2000
#define MOST_COUNTERS 64
#define LONGEST_LABEL 120

struct place {
	uint32_t thread;
	uint32_t column;
	uint32_t kind;
	uint32_t moments;
};

struct counter {
	char *name;
	uint32_t thread;
	struct {
		uint64_t at;
		double least, most;
		bool used;
	} columns[COLUMNS + 1];
};

static void free_counter(void *counter)
{
	g_free(((struct counter *)counter)->name);
	g_free(counter);
}

struct timeline *timeline_new(struct view *view)
{
	struct timeline *timeline = g_new(struct timeline, 1);

	*timeline = (struct timeline){
		.view = view,
		.moments = json_array(),
		.moment_places = TALLY_NEW(struct place, moments),
		.counters = g_ptr_array_new_with_free_func(free_counter),
		.counter_set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	json_decref(timeline->moments);
	tally_clear(&timeline->moment_places);
	g_ptr_array_unref(timeline->counters);
	g_hash_table_destroy(timeline->counter_set);
	g_free(timeline);
}

char *event_summary(const struct nrm_event *event)
{
	if (event->kind == NRM_EVENT_MARK)
		return g_strdup_printf("mark %.*s", LONGEST_LABEL, event->text);
	if (event->kind == NRM_EVENT_GAP)
		return g_strdup_printf("gap %s%s%.*s", nrm_gap_reason_name(event->gap.reason),
				       *event->text ? ", " : "", LONGEST_LABEL, event->text);
	if (event->kind != NRM_EVENT_TRANSITION || event->transition.what == NRM_TRANSITION_CPU)
		return NULL;
	if (event->transition.what == NRM_TRANSITION_SIGNAL)
		return signal_words(event->transition.number);
	if (event->transition.what == NRM_TRANSITION_SIGNAL_RETURN)
		return g_strdup(nrm_transition_name(event->transition.what));
	return g_strdup_printf("%s %" PRIu64, nrm_transition_name(event->transition.what),
			       event->transition.number);
}

static unsigned int column_of(const struct view *view, uint64_t at)
{
	return (unsigned int)((double)(at - view->axis.from) /
			      (double)(view->axis.to - view->axis.from) * COLUMNS);
}

/* Returns whether there was room. */
static bool add_moment(struct timeline *timeline, const struct nrm_event *event)
{
	const struct view *view = timeline->view;
	const uint64_t at = view_place(view, event);
	const uint32_t thread = view_thread(view, event->task);
	const size_t count = json_array_size(timeline->moments);
	const bool is_mark = event->kind == NRM_EVENT_MARK;

	if (count >= (is_mark ? MOST_MOMENTS : MOST_MOMENTS / 2))
		return false;
	if (TALLY_AT(&timeline->moment_places, struct place, .thread = thread,
		     .column = column_of(view, at), .kind = event->kind)
		    ->moments++ &&
	    (!is_mark || count >= CROWDED_MOMENTS))
		return false;
	json_array_append_new(
		timeline->moments,
		json_pack("{si sI ss so si}", "thread", thread, "at", json_count(at), "kind",
			  event->kind == NRM_EVENT_TRANSITION ? "wait"
							      : nrm_event_kind_name(event->kind),
			  "text",
			  json_take_text(is_mark ? g_strndup(event->text, LONGEST_LABEL)
						 : event_summary(event)),
			  "color", is_mark ? (int)(event->mark.color & 0xffffff) : 0));
	return true;
}

static bool add_counter_value(struct timeline *timeline, const struct nrm_event *event)
{
	const uint64_t at = view_place(timeline->view, event);
	const unsigned int column = column_of(timeline->view, at);
	const double value = event->counter.value;
	g_autofree char *key = g_strdup_printf("%d %s", event->task->pid, event->text);
	struct counter *counter = g_hash_table_lookup(timeline->counter_set, key);

	if (!isfinite(value) || (!counter && timeline->counters->len == MOST_COUNTERS))
		return false;
	if (!counter) {
		counter = g_new0(struct counter, 1);
		counter->name = g_strndup(event->text, LONGEST_LABEL);
		counter->thread = view_thread(timeline->view, event->task);
		g_ptr_array_add(timeline->counters, counter);
		g_hash_table_insert(timeline->counter_set, g_steal_pointer(&key), counter);
	}
	if (!counter->columns[column].used) {
		counter->columns[column].used = true;
		counter->columns[column].at = at;
		counter->columns[column].least = counter->columns[column].most = value;
	}
	counter->columns[column].least = MIN(counter->columns[column].least, value);
	counter->columns[column].most = MAX(counter->columns[column].most, value);
	return true;
}

static void add_gap(struct timeline *timeline, const struct nrm_event *event)
{
	const unsigned int reason = MIN(event->gap.reason, TIMELINE_GAP_REASONS - 1);

	timeline->gaps[reason]++;
	timeline->gap_sizes[reason] += event->gap.count;
	/* Every system call of a kernel trace has this one, which would hide the others. */
	if (reason != NRM_GAP_KERNEL_ENTRY)
		add_moment(timeline, event);
}

void timeline_feed(struct timeline *timeline, const struct nrm_event *event)
{
	switch (event->kind) {
	case NRM_EVENT_SAMPLE:
		timeline->samples++;
		timeline->stack_ends[MIN(event->sample.stack_end, TIMELINE_STACK_ENDS - 1)] +=
			event->sample.state != NRM_SAMPLE_IDLE;
		break;
	case NRM_EVENT_MARK:
		timeline->marks++;
		timeline->marks_left_out += !add_moment(timeline, event);
		break;
	case NRM_EVENT_COUNTER:
		timeline->counter_values++;
		timeline->counter_values_left_out += !add_counter_value(timeline, event);
		break;
	case NRM_EVENT_GAP:
		add_gap(timeline, event);
		break;
	default:
		timeline->syscalls += nrm_event_is_transition(event, NRM_TRANSITION_SYSCALL);
		if (timeline->view->traced &&
		    nrm_event_is_transition(event, NRM_TRANSITION_SWITCH_OUT))
			add_moment(timeline, event);
		break;
	}
}

static json_t *counter_property(const struct view *view, const struct counter *counter,
				const char *what, const char *otherwise)
{
	g_autofree char *key = g_strdup_printf("counter.%s.%s", what, counter->name);

	return json_text(nrm_trace_property(view->replay->trace, key) ?: otherwise);
}

void timeline_to_json(const struct timeline *timeline, json_t *document)
{
	json_t *counters = json_array();

	for (guint i = 0; i < timeline->counters->len; i++) {
		const struct counter *counter = timeline->counters->pdata[i];
		json_t *points = json_array();

		for (unsigned int column = 0; column <= COLUMNS; column++) {
			if (!counter->columns[column].used)
				continue;
			json_append_count(points, counter->columns[column].at);
			json_array_append_new(points, json_real(counter->columns[column].least));
			json_array_append_new(points, json_real(counter->columns[column].most));
		}
		json_array_append_new(
			counters,
			json_pack("{so so si so}", "name",
				  counter_property(timeline->view, counter, "title", counter->name),
				  "unit", counter_property(timeline->view, counter, "unit", ""),
				  "thread", counter->thread, "points", points));
	}
	json_object_set(document, "moments", timeline->moments);
	json_object_set_new(document, "counters", counters);
}
