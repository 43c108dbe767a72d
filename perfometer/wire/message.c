// SPDX-License-Identifier: MIT
#include "perfometer/wire/message.h"

#include <errno.h>
#include <string.h>

#define MAX_COUNT 9007199254740991.0 /* What a double holds exactly. */
#define MAX_SECONDS 1e9

enum field_kind {
	FLAG,
	COUNT,
	NUMBER,
	SIGNED,
	TEXT,
	CHOICE,
	VALUES,
	LIST
};

/* A table of these ends with an entry that has no name. */
struct field {
	const char *name;
	enum field_kind kind;
	double limit; /* Of the value, the length, or the number of entries. */
	const char *const *choices;
	const struct field *entry;
};

#define FIELD(name_, kind_, limit_)                                 \
	{                                                           \
		.name = (name_), .kind = (kind_), .limit = (limit_) \
	}
#define ONE_OF(name_, ...)                                                        \
	{                                                                         \
		.name = (name_), .kind = CHOICE, .choices = (const char *const[]) \
		{                                                                 \
			__VA_ARGS__, NULL                                         \
		}                                                                 \
	}
#define LIST_OF(name_, entry_, limit_)                                              \
	{                                                                           \
		.name = (name_), .kind = LIST, .limit = (limit_), .entry = (entry_) \
	}
#define FIELDS(...) ((const struct field[]){ __VA_ARGS__, { 0 } })

#define NAME(name) FIELD(name, TEXT, WIRE_MAX_NAME)
#define SENTENCE(name) FIELD(name, TEXT, WIRE_MAX_TEXT)
#define WHOLE(name) FIELD(name, COUNT, MAX_COUNT)
#define SECONDS(name) FIELD(name, NUMBER, MAX_SECONDS)
#define SWITCH(name) FIELD(name, FLAG, 0)
#define JOURNAL WHOLE("seq"), SECONDS("t")
#define CAPTURE_LIMITS FIELD("seconds", NUMBER, WIRE_MAX_CAPTURE_SECONDS), WHOLE("instructions")

static const struct field no_fields[] = { { 0 } };
static const struct field alarm_fields[] = {
	WHOLE("id"),
	NAME("metric"),
	SWITCH("above"),
	FIELD("threshold", SIGNED, 0),
	ONE_OF("action", "pause", "profile", "trace", "note"),
	CAPTURE_LIMITS,
	{ 0 },
};
static const struct field metric_fields[] = {
	NAME("name"), NAME("title"), NAME("unit"), SWITCH("on"), SENTENCE("problem"), { 0 },
};

static const struct {
	const char *name;
	const struct field *fields;
} types[WIRE_TYPES] = {
	[WIRE_WATCH] = { "watch", FIELDS(FIELD("rank", COUNT, INT32_MAX)) },
	[WIRE_FROM] = { "from", FIELDS(WHOLE("seq")) },
	[WIRE_ACK] = { "ack", FIELDS(WHOLE("count")) },
	[WIRE_PAUSE] = { "pause", no_fields },
	[WIRE_RESUME] = { "resume", no_fields },
	[WIRE_CUT] = { "cut", no_fields },
	[WIRE_STOP] = { "stop", no_fields },
	[WIRE_SELECT] = { "select", FIELDS(NAME("metric"), SWITCH("on")) },
	[WIRE_ALARMS] = { "alarms", FIELDS(LIST_OF("alarms", alarm_fields, WIRE_MAX_ALARMS)) },
	[WIRE_CAPTURE] = { "capture", FIELDS(ONE_OF("kind", "profile", "trace"), CAPTURE_LIMITS) },
	[WIRE_HELLO] = { "hello",
			 FIELDS(NAME("id"), SECONDS("now"), FIELD("pid", COUNT, INT32_MAX),
				FIELD("rank", COUNT, INT32_MAX), FIELD("ranks", COUNT, INT32_MAX),
				NAME("name"), NAME("host"), SENTENCE("command"),
				SENTENCE("executable"), NAME("processor"), WHOLE("cpus"),
				WHOLE("memory"), NAME("system")) },
	[WIRE_REFUSED] = { "refused", FIELDS(SENTENCE("text"), SWITCH("final")) },
	[WIRE_METRICS] = { "metrics", FIELDS(LIST_OF("metrics", metric_fields, WIRE_MAX_METRICS)) },
	[WIRE_STATUS] = { "status", FIELDS(SWITCH("paused"), SENTENCE("why"),
					   ONE_OF("capturing", "", "profile", "trace")) },
	[WIRE_FILE] = { "file", FIELDS(ONE_OF("kind", "profile", "trace"),
				       FIELD("size", COUNT, WIRE_MAX_CAPTURE_BYTES)) },
	[WIRE_DATA] = { "data", FIELDS(FIELD("base64", TEXT, MAX_COUNT)) },
	[WIRE_SAMPLE] = { "sample", FIELDS(JOURNAL, SECONDS("span"), SWITCH("paused"),
					   FIELD("values", VALUES, WIRE_MAX_METRICS)) },
	[WIRE_MARK] = { "mark", FIELDS(JOURNAL, FIELD("color", COUNT, 0xffffff), NAME("label"),
				       WHOLE("skipped")) },
	[WIRE_NOTE] = { "note", FIELDS(JOURNAL, ONE_OF("level", "info", "alarm", "error"),
				       SENTENCE("text")) },
	[WIRE_GAP] = { "gap", FIELDS(JOURNAL, WHOLE("count")) },
	[WIRE_END] = { "end", FIELDS(JOURNAL, NAME("text")) },
};

static bool values_are_valid(const json_t *values)
{
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)values, name, value)
		if (strlen(name) > WIRE_MAX_NAME || !json_is_number(value))
			return false;
	return true;
}

static const char *first_bad_field(const json_t *object, const struct field *fields);

static bool is_valid(const json_t *value, const struct field *field)
{
	double number = json_number_value(value);

	switch (field->kind) {
	case FLAG:
		return json_is_boolean(value);
	case COUNT:
		return json_is_integer(value) && number >= 0 && number <= field->limit;
	case NUMBER:
		return json_is_number(value) && number >= 0 && number <= field->limit;
	case SIGNED:
		return json_is_number(value);
	case TEXT:
		return json_is_string(value) && json_string_length(value) <= field->limit;
	case CHOICE:
		return json_is_string(value) &&
		       g_strv_contains(field->choices, json_string_value(value));
	case VALUES:
		return json_is_object(value) && json_object_size(value) <= field->limit &&
		       values_are_valid(value);
	case LIST:
		for (size_t i = 0; i < json_array_size(value); i++)
			if (first_bad_field(json_array_get(value, i), field->entry))
				return false;
		return json_is_array(value) && json_array_size(value) <= field->limit;
	}
	return false;
}

static const char *first_bad_field(const json_t *object, const struct field *fields)
{
	for (; fields->name; fields++)
		if (!is_valid(json_object_get(object, fields->name), fields))
			return fields->name;
	return NULL;
}

static struct nrm_error *check_message(const json_t *message, enum wire_type *ret)
{
	const char *name = wire_text(message, "type"), *bad;

	for (enum wire_type type = 0; type < WIRE_TYPES; type++) {
		if (strcmp(name, types[type].name) != 0)
			continue;
		bad = first_bad_field(message, types[type].fields);
		if (bad)
			return nrm_error_coded(EPROTO,
					       "\"%s\" of a \"%s\" message is missing or "
					       "out of range",
					       bad, name);
		*ret = type;
		return NULL;
	}
	return nrm_error_coded(EPROTO, "a message is of no known type");
}

struct nrm_error *wire_message_parse(const char *text, size_t size, enum wire_type *ret_type,
				     json_t **ret)
{
	json_error_t problem;
	g_autoptr(json_t) message = json_loadb(text, size, 0, &problem);

	if (!message)
		return nrm_error_coded(EPROTO, "a message is not JSON at byte %d",
				       problem.position);
	NRM_TRY(check_message(message, ret_type));
	*ret = g_steal_pointer(&message);
	return NULL;
}

struct nrm_error *wire_message_unexpected(enum wire_type type)
{
	return nrm_error_coded(EPROTO, "a \"%s\" message came out of turn", types[type].name);
}

json_t *wire_message(enum wire_type type, const char *format, ...)
{
	json_t *message;
	va_list fields;

	va_start(fields, format);
	message = json_vpack_ex(NULL, 0, format ? format : "{}", fields);
	va_end(fields);
	json_object_set_new(message, "type", json_string(types[type].name));
	return message;
}

json_t *wire_string(const char *text, size_t limit)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	const char *end;

	g_utf8_validate_len(valid, MIN(strlen(valid), limit), &end);
	return json_stringn(valid, end - valid);
}

char *wire_message_text(const json_t *message)
{
	return json_dumps(message, JSON_COMPACT | JSON_REAL_PRECISION(14));
}

const char *wire_text(const json_t *object, const char *field)
{
	const char *text = json_string_value(json_object_get(object, field));

	return text ? text : "";
}

double wire_number(const json_t *object, const char *field)
{
	return json_number_value(json_object_get(object, field));
}

uint64_t wire_count(const json_t *object, const char *field)
{
	return json_integer_value(json_object_get(object, field));
}

bool wire_flag(const json_t *object, const char *field)
{
	return json_is_true(json_object_get(object, field));
}
