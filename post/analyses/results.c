// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/results.h"

#include "post/code/disasm.h"
#include "post/code/source.h"
#include "post/io/text.h"

#define CODE_COLUMNS 60

json_t *place_to_json(struct replay *replay, const struct nrm_site *site, enum place_detail detail)
{
	const struct nrm_function *function = site->function;
	json_t *place = json_pack("{so so}", "function", json_text(function->bare_name), "module",
				  json_text(function->module_path));
	struct source_frame frame = { 0 };
	const char *text = NULL;

	if (detail == PLACE_FUNCTION)
		return place;
	/* The sources of libraries are seldom here, and not worth a notice. */
	if (source_line(replay_sources(replay), function->module, site->module_address, &frame) &&
	    g_file_test(frame.file, G_FILE_TEST_IS_REGULAR))
		text = source_text(replay_sources(replay), frame.file, frame.line);
	json_object_update_new(
		place,
		json_pack("{so so so}", "file", json_text(frame.file), "line",
			  frame.file ? json_integer(frame.line) : json_null(), "source",
			  json_take_text(text ? g_strstrip(g_strdelimit(g_strdup(text), "\t", ' '))
					      : NULL)));
	if (detail == PLACE_INSTRUCTION)
		json_object_update_new(
			place, json_pack("{sI so}", "offset",
					 json_count(site->module_address - function->start),
					 "instruction", json_text(disasm_site(replay, site))));
	return place;
}

char *place_text(const json_t *place)
{
	GString *text = g_string_new(result_text(place, "function"));

	if (json_object_get(place, "offset"))
		g_string_append_printf(text, "+0x%" PRIx64, result_count(place, "offset"));
	if (result_text(place, "file"))
		g_string_append_printf(text, " at %s:%" PRIu64,
				       path_file_name(result_text(place, "file")),
				       result_count(place, "line"));
	else
		g_string_append_printf(text, " (%s)", path_file_name(result_text(place, "module")));
	return g_string_free(text, false);
}

void place_print(const json_t *place, struct output *out)
{
	g_autofree char *text = place_text(place);

	output_printable(out, text);
}

void place_print_code(const json_t *place, struct output *out)
{
	const char *code = result_text(place, "instruction") ?: result_text(place, "source");
	const long length = code ? g_utf8_strlen(code, -1) : 0;
	g_autofree char *shown =
		length ? g_utf8_substring(code, 0, MIN(length, CODE_COLUMNS)) : NULL;

	if (!shown)
		return;
	output_text(out, "  ");
	output_printable(out, shown);
	output_text(out, length > CODE_COLUMNS ? "..." : "");
}

struct size_text size_text(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	const int unit = (63 - __builtin_clzll(bytes | 1)) / 10;
	struct size_text size;

	snprintf(size.text, sizeof(size.text), "%.4g %s",
		 (double)bytes / (double)(1ULL << 10 * unit), units[unit]);
	return size;
}
