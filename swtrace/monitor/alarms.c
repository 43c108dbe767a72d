// SPDX-License-Identifier: MIT
#include "swtrace/monitor/alarms.h"

#include <string.h>

#include "swtrace/monitor/journal.h"
#include "swtrace/monitor/metrics.h"

/*
 * Ids of alarms that must not fire now: their metric has yet to come back over the threshold, or
 * they have taken their one capture. It outlives a connection, so coming back fires nothing.
 */
static GHashTable *fired;

struct capture_request capture_request_from(const json_t *limits, const char *kind)
{
	return (struct capture_request){ .kind = kind,
					 .seconds = wire_number(limits, "seconds"),
					 .instructions = wire_count(limits, "instructions") };
}

void alarms_prepare(const json_t *alarms)
{
	if (!fired)
		fired = g_hash_table_new(NULL, NULL);
	for (size_t i = 0; i < json_array_size(alarms); i++)
		monitor_select(wire_text(json_array_get(alarms, i), "metric"), true);
}

static void fire(const json_t *alarm, double value, struct watcher *owner)
{
	const char *metric = wire_text(alarm, "metric"), *action = wire_text(alarm, "action");
	struct capture_request request = capture_request_from(alarm, action);
	g_autofree char *seen = metrics_format(metric, value);
	g_autofree char *limit = metrics_format(metric, wire_number(alarm, "threshold"));
	g_autofree char *cause =
		g_strdup_printf("%s was %s, %s %s", metric, seen,
				wire_flag(alarm, "above") ? "above" : "below", limit);

	if (!strcmp(action, "note")) {
		journal_note("alarm", "%s", cause);
	} else if (!strcmp(action, "pause")) {
		journal_note("alarm", "%s: pausing", cause);
		monitor_pause(owner, cause);
	} else {
		journal_note("alarm", "%s: taking a %s", cause, action);
		monitor_capture(owner, &request);
	}
}

static void check(const json_t *alarm, double value, struct watcher *owner)
{
	const char *action = wire_text(alarm, "action");
	double threshold = wire_number(alarm, "threshold");
	bool crossed = wire_flag(alarm, "above") ? value > threshold : value < threshold;
	bool captures = !strcmp(action, "profile") || !strcmp(action, "trace");
	void *id = GSIZE_TO_POINTER(wire_count(alarm, "id"));

	if (!crossed && !captures)
		g_hash_table_remove(fired, id);
	if (crossed && !(captures && capture_running()) && g_hash_table_add(fired, id))
		fire(alarm, value, owner);
}

void alarms_check(const json_t *alarms, const json_t *values, struct watcher *owner)
{
	for (size_t i = 0; i < json_array_size(alarms); i++) {
		const json_t *alarm = json_array_get(alarms, i);
		const json_t *value = json_object_get(values, wire_text(alarm, "metric"));

		if (value)
			check(alarm, json_number_value(value), owner);
	}
}
