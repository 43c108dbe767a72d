// SPDX-License-Identifier: MIT
#include "perfometer/server/alarm.h"

#include <math.h>
#include <string.h>

#define FORM "write it as METRIC>VALUE:ACTION, such as memory>2G:pause or cpu<50:profile"

struct nrm_error *metric_name_parse(const char *text, char **ret)
{
	g_autofree char *name = g_strstrip(g_strdup(text));

	if (!*name || strlen(name) > WIRE_MAX_NAME || !g_utf8_validate(name, -1, NULL))
		return nrm_error_new(
			"a metric's name is empty, too long or not UTF-8; give one such as cpu");
	*ret = g_steal_pointer(&name);
	return NULL;
}

/* As the page shows values: 80, 80 %, 1.5k/s, 2 GB. */
static struct nrm_error *parse_threshold(const char *text, double *ret)
{
	static const char prefixes[] = "KMGT";
	static const char *const units[] = { "", "%", "/s", "B", "B/s", NULL };
	char *rest;
	double value = g_ascii_strtod(text, &rest);
	bool has_number = rest != text;
	const char *prefix;

	rest += strspn(rest, " \t");
	prefix = *rest ? strchr(prefixes, *rest == 'k' ? 'K' : *rest) : NULL;
	if (prefix) {
		bool binary = *++rest == 'i';

		value *= pow(binary ? 1024 : 1000, prefix - prefixes + 1);
		rest += binary;
	}
	if (!has_number || !isfinite(value) || !g_strv_contains(units, rest))
		return nrm_error_new(
			"\"%s\" is not a threshold; give a number such as 80, 1.5k or 2G", text);
	*ret = value;
	return NULL;
}

struct nrm_error *alarm_parse(const char *text, json_t **ret)
{
	static const char *const actions[] = { "pause", "profile", "trace", "note", NULL };
	g_autofree char *copy = g_strdup(text), *metric = NULL;
	char *above = strrchr(copy, '>'), *below = strrchr(copy, '<'), *colon;
	char *sign = !below || (above && above > below) ? above : below;
	const char *action = "pause";
	double threshold = 0;

	if (!sign)
		return nrm_error_new("the alarm \"%s\" has no > or <; " FORM, text);
	*sign = '\0';
	colon = strchr(sign + 1, ':');
	if (colon) {
		*colon = '\0';
		action = g_strstrip(colon + 1);
	}
	if (!g_strv_contains(actions, action))
		return nrm_error_new("an alarm cannot \"%s\"; choose pause, profile, trace or note",
				     action);
	NRM_TRY(metric_name_parse(copy, &metric));
	NRM_TRY(parse_threshold(g_strstrip(sign + 1), &threshold));
	*ret = json_pack("{ss sb sf ss}", "metric", metric, "above", sign == above, "threshold",
			 threshold, "action", action);
	return NULL;
}

json_t *alarms_all(void)
{
	static json_t *alarms;

	if (!alarms)
		alarms = json_array();
	return alarms;
}

struct nrm_error *alarms_add(json_t *alarm, unsigned int program, json_t *limits)
{
	if (json_array_size(alarms_all()) == WIRE_MAX_ALARMS)
		return nrm_error_new("there are %d alarms already; remove one", WIRE_MAX_ALARMS);
	json_object_update(alarm, limits);
	/* An agent tells apart the alarms of all its servers by this. */
	json_object_set_new(alarm, "id", json_integer(g_random_int()));
	json_object_set_new(alarm, "program", json_integer(program));
	json_array_append(alarms_all(), alarm);
	return NULL;
}

void alarms_remove(uint64_t id)
{
	for (size_t i = json_array_size(alarms_all()); i--;)
		if (wire_count(json_array_get(alarms_all(), i), "id") == id)
			json_array_remove(alarms_all(), i);
}

bool alarms_need(const char *metric)
{
	for (size_t i = 0; i < json_array_size(alarms_all()); i++)
		if (!strcmp(wire_text(json_array_get(alarms_all(), i), "metric"), metric))
			return true;
	return false;
}

json_t *alarms_for(unsigned int program)
{
	json_t *chosen = json_array(), *alarm;
	size_t i;

	json_array_foreach(alarms_all(), i, alarm)
		if (!wire_count(alarm, "program") || wire_count(alarm, "program") == program)
			json_array_append(chosen, alarm);
	return chosen;
}
