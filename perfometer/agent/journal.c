// SPDX-License-Identifier: MIT
#include "perfometer/agent/journal.h"

#include <string.h>

#include "libnrm/writer.h"

struct entry {
	uint64_t number;
	double time;
	bool is_mark;
	char *text;
};

static GSequence *entries;
static uint64_t start_time, byte_limit, bytes, last_number;
static double last_time;
static struct entry dropped, dropped_mark;

void journal_open(uint64_t max_bytes)
{
	entries = g_sequence_new(g_free);
	byte_limit = max_bytes;
	journal_start_clock();
}

void journal_start_clock(void)
{
	start_time = nrm_now();
}

double journal_time(uint64_t monotonic_nanoseconds)
{
	return monotonic_nanoseconds > start_time ? (monotonic_nanoseconds - start_time) / 1e9 : 0;
}

double journal_now(void)
{
	return journal_time(nrm_now());
}

static void drop_oldest(void)
{
	GSequenceIter *oldest = g_sequence_get_begin_iter(entries);

	dropped = *(struct entry *)g_sequence_get(oldest);
	bytes -= strlen(dropped.text);
	free(dropped.is_mark ? dropped_mark.text : dropped.text);
	if (dropped.is_mark)
		dropped_mark = dropped;
	dropped.text = NULL;
	g_sequence_remove(oldest);
}

void journal_add(json_t *message, double time)
{
	struct entry *entry = g_new(struct entry, 1);

	while (bytes > byte_limit)
		drop_oldest();
	last_time = MAX(last_time, time);
	json_object_set_new(message, "seq", json_integer(++last_number));
	json_object_set_new(message, "t", json_real(last_time));
	*entry = (struct entry){
		.number = last_number,
		.time = last_time,
		.is_mark = !strcmp(wire_text(message, "type"), "mark"),
		.text = wire_message_text(message),
	};
	bytes += strlen(entry->text);
	g_sequence_append(entries, entry);
	json_decref(message);
}

void journal_note(const char *level, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	journal_add(wire_message(WIRE_NOTE, "{ss so}", "level", level, "text",
				 wire_string(text, WIRE_MAX_TEXT)),
		    last_time);
}

/* Stands for the entries after *cursor, up to number `last`. */
static const char *skip_gap(uint64_t *cursor, uint64_t last, double time)
{
	static char *text;
	g_autoptr(json_t) gap = wire_message(WIRE_GAP, "{sI sf sI}", "seq", (json_int_t)last, "t",
					     time, "count", (json_int_t)(last - *cursor));

	*cursor = last;
	free(text);
	text = wire_message_text(gap);
	return text;
}

const char *journal_next(uint64_t *cursor)
{
	uint64_t from = *cursor;
	const struct entry *entry;

	if (from >= last_number)
		return NULL;
	if (from + 1 < dropped_mark.number)
		return skip_gap(cursor, dropped_mark.number - 1, dropped_mark.time);
	if (from + 1 == dropped_mark.number) {
		*cursor = dropped_mark.number;
		return dropped_mark.text;
	}
	if (from < dropped.number)
		return skip_gap(cursor, dropped.number, dropped.time);
	entry = g_sequence_get(g_sequence_get_iter_at_pos(entries, from - dropped.number));
	*cursor = entry->number;
	return entry->text;
}

uint64_t journal_last(void)
{
	return last_number;
}
