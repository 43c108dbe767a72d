// SPDX-License-Identifier: MIT
#include "perfometer/agent/alarms.h"

#include <string.h>

#include "perfometer/agent/journal.h"
#include "perfometer/agent/metrics.h"

#define MIN_RATE_SECONDS 0.05

struct observation {
	double sum, seconds;
};

static GHashTable *observations;

/*
 * Ids of alarms that must not fire now: their metric has yet to come back over the threshold, or
 * they have taken their one capture. It outlives a connection, so coming back fires nothing.
 */
static GHashTable *fired;

void alarms_observe(const json_t *values, double seconds)
{
	const char *metric;
	json_t *value;

	if (!observations)
		observations = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	json_object_foreach((json_t *)values, metric, value) {
		struct observation *seen = g_hash_table_lookup(observations, metric);

		if (!seen) {
			seen = g_new0(struct observation, 1);
			g_hash_table_insert(observations, g_strdup(metric), seen);
		}
		if (metrics_is_level(metric)) {
			*seen = (struct observation){ json_number_value(value), 1 };
		} else {
			seen->sum += json_number_value(value) * seconds;
			seen->seconds += seconds;
		}
	}
}

static void take_value(void *metric, void *observation, void *values)
{
	struct observation *seen = observation;

	if (seen->seconds < MIN_RATE_SECONDS)
		return;
	json_object_set_new(values, metric, json_real(seen->sum / seen->seconds));
	*seen = (struct observation){ 0 };
}

json_t *alarms_take_values(void)
{
	json_t *values = json_object();

	if (observations)
		g_hash_table_foreach(observations, take_value, values);
	return values;
}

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
		agent_select(wire_text(json_array_get(alarms, i), "metric"), true);
}

static void fire(const json_t *alarm, double value, struct server_link *owner)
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
		agent_pause(owner, cause);
	} else {
		journal_note("alarm", "%s: taking a %s", cause, action);
		agent_capture(owner, &request);
	}
}

static void check(const json_t *alarm, double value, struct server_link *owner)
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

void alarms_check(const json_t *alarms, const json_t *values, struct server_link *owner)
{
	for (size_t i = 0; i < json_array_size(alarms); i++) {
		const json_t *alarm = json_array_get(alarms, i);
		const json_t *value = json_object_get(values, wire_text(alarm, "metric"));

		if (value)
			check(alarm, json_number_value(value), owner);
	}
}
