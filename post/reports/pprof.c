// SPDX-License-Identifier: GPL-3.0-or-later
/* -pprof: the gzipped profile.proto that pprof and its relatives read. */
#include "post/profile/table.h"
#include "post/io/protobuf.h"
#include "post/code/source.h"

/* Field numbers of profile.proto. */
enum {
	SAMPLE_TYPE = 1,
	SAMPLE,
	MAPPING,
	LOCATION,
	FUNCTION,
	STRING,
	TIME = 9,
	DURATION,
	COMMENT = 13
};
enum {
	TYPE_NAME = 1,
	TYPE_UNIT
};
enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES,
	SAMPLE_LABEL
};
enum {
	LABEL_KEY = 1,
	LABEL_TEXT,
	LABEL_NUMBER
};
enum {
	MAPPING_ID = 1,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING,
	LOCATION_ADDRESS,
	LOCATION_LINE
};
enum {
	LINE_FUNCTION = 1,
	LINE_NUMBER
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME,
	FUNCTION_LINKAGE_NAME,
	FUNCTION_FILE,
	FUNCTION_LINE
};

struct location {
	uint64_t function;
	uint64_t address; /* 0 for the function as a whole. */
	uint64_t id;
};

struct export
{
	struct output *out;
	const struct profile *profile;
	GHashTable *strings;
	struct tally locations;
	struct nrm_bytes field, message, inner; /* One of each level is being composed. */
};

static void flush_field(struct export *export)
{
	output_write(export->out, export->field.data, export->field.size);
	export->field.size = 0;
}

static void put_message(struct export *export, unsigned int field)
{
	proto_nest(&export->field, field, &export->message);
	flush_field(export);
}

static uint64_t string_id(struct export *export, const char *text)
{
	void *id;

	if (g_hash_table_lookup_extended(export->strings, text, NULL, &id))
		return GPOINTER_TO_UINT(id);
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	proto_bytes(&export->field, STRING, valid, strlen(valid));
	flush_field(export);
	id = GUINT_TO_POINTER(g_hash_table_size(export->strings));
	g_hash_table_insert(export->strings, (char *)text, id);
	return GPOINTER_TO_UINT(id);
}

static void put_sample_type(struct export *export, const char *name, const char *unit)
{
	proto_number(&export->message, TYPE_NAME, string_id(export, name));
	proto_number(&export->message, TYPE_UNIT, string_id(export, unit));
	put_message(export, SAMPLE_TYPE);
}

static uint64_t location_id(struct export *export, uint32_t function, uint64_t address)
{
	struct location *location =
		TALLY_AT(&export->locations, struct location, function, address, 0);

	if (!location->id)
		location->id = export->locations.items->len;
	return location->id;
}

static void add_label(struct export *export, const char *key, const char *text, uint64_t number)
{
	proto_number(&export->inner, LABEL_KEY, string_id(export, key));
	proto_number(&export->inner, text ? LABEL_TEXT : LABEL_NUMBER,
		     text ? string_id(export, text) : number);
	proto_nest(&export->message, SAMPLE_LABEL, &export->inner);
}

static void put_sample(struct export *export, const struct profile_stack *stack)
{
	const struct profile *profile = export->profile;
	const struct nrm_task *task = nrm_trace_task(profile->replay->trace, stack->task);

	for (uint32_t node = stack->node; node; node = tree_node(&profile->tree, node)->parent)
		nrm_bytes_number(&export->inner,
				 location_id(export, tree_node(&profile->tree, node)->function,
					     node == stack->node ? stack->address : 0));
	proto_nest(&export->message, SAMPLE_LOCATIONS, &export->inner);
	if (profile->unit != PROFILE_INSTRUCTIONS) {
		proto_number(&export->message, SAMPLE_VALUES, stack->samples);
		add_label(export, "state", nrm_sample_state_name(stack->state), 0);
	}
	proto_number(&export->message, SAMPLE_VALUES, stack->weight);
	add_label(export, "thread", task->thread_name, 0);
	add_label(export, "pid", NULL, task->pid);
	add_label(export, "tid", NULL, task->tid);
	put_message(export, SAMPLE);
}

/* The line in the function itself, also for code that was inlined into it and is folded. */
static struct source_frame place_of(struct export *export, const struct nrm_function *function,
				    uint64_t address)
{
	struct source_frame frames[SOURCE_MAX_FRAMES];
	unsigned int count = source_frames(replay_sources(export->profile->replay),
					   function->module, address, frames);

	if (!count || !address)
		return (struct source_frame){ .file = "" };
	return frames[function->flags & NRM_FUNCTION_INLINED ? 0 : count - 1];
}

static void put_location(struct export *export, const struct location *location)
{
	const struct nrm_function *function =
		replay_function(export->profile->replay, location->function);

	proto_number(&export->message, LOCATION_ID, location->id);
	proto_number(&export->message, LOCATION_MAPPING,
		     function->module ? function->module->id : 0);
	proto_number(&export->message, LOCATION_ADDRESS, location->address);
	proto_number(&export->inner, LINE_FUNCTION, function->id);
	proto_number(&export->inner, LINE_NUMBER,
		     place_of(export, function, location->address ?: function->start).line);
	proto_nest(&export->message, LOCATION_LINE, &export->inner);
	put_message(export, LOCATION);
}

static void put_function(struct export *export, const struct nrm_function *function)
{
	struct source_frame start = place_of(export, function, function->start);

	proto_number(&export->message, FUNCTION_ID, function->id);
	proto_number(&export->message, FUNCTION_NAME, string_id(export, function->bare_name));
	proto_number(&export->message, FUNCTION_LINKAGE_NAME,
		     string_id(export, function->linkage_name));
	proto_number(&export->message, FUNCTION_FILE, string_id(export, start.file));
	proto_number(&export->message, FUNCTION_LINE, start.line);
	put_message(export, FUNCTION);
}

static void put_mapping(struct export *export, const struct nrm_module *module)
{
	proto_number(&export->message, MAPPING_ID, module->id);
	proto_number(&export->message, MAPPING_FILE, string_id(export, module->path));
	proto_number(&export->message, MAPPING_BUILD_ID, string_id(export, module->build_id));
	proto_number(&export->message, MAPPING_HAS_FUNCTIONS, true);
	put_message(export, MAPPING);
}

static void put_header(struct export *export)
{
	const struct profile *profile = export->profile;
	const struct nrm_info *info = profile->replay->info;

	string_id(export, "");
	if (profile->unit != PROFILE_INSTRUCTIONS)
		put_sample_type(export, "samples", "count");
	if (profile->unit == PROFILE_NANOSECONDS)
		put_sample_type(export, info->capabilities & NRM_CAP_WAITS ? "wall" : "cpu",
				"nanoseconds");
	else
		put_sample_type(export, profile_unit_name(profile), "count");
	uint64_t command = string_id(export, info->command);

	proto_number(&export->field, COMMENT, command);
	proto_number(&export->field, TIME, info->start_realtime);
	proto_number(&export->field, DURATION, trace_nanoseconds(info));
	flush_field(export);
}

static struct nrm_error *print_pprof(struct report_job *job, const struct profile *profile)
{
	g_autoptr(GHashTable) strings = g_hash_table_new(g_str_hash, g_str_equal);
	struct export export = { .profile = profile, .strings = strings };
	const struct nrm_module *module;
	const struct nrm_function *function;

	NRM_TRY(output_open_as(job->output_path, ".gz", &export.out));
	export.locations = TALLY_NEW(struct location, id);
	put_header(&export);
	for (unsigned int i = 0; i < profile->stacks.items->len; i++)
		put_sample(&export, &TALLY_ITEMS(profile->stacks, struct profile_stack)[i]);
	for (unsigned int i = 0; i < export.locations.items->len; i++)
		put_location(&export, &TALLY_ITEMS(export.locations, struct location)[i]);
	for (uint32_t id = 1; (function = replay_function(job->replay, id)); id++)
		put_function(&export, function);
	for (uint32_t id = 1; (module = nrm_trace_module(job->replay->trace, id)); id++)
		put_mapping(&export, module);
	bool failed = export.field.failed;

	tally_clear(&export.locations);
	nrm_bytes_free(&export.field);
	nrm_bytes_free(&export.message);
	nrm_bytes_free(&export.inner);
	return output_finish(export.out, failed ? nrm_error_no_memory() : NULL);
}

PROFILE_REPORT(pprof_report, print_pprof, PROFILE_BY_TASK | PROFILE_INLINED, .name = "pprof",
	       .help = "a profile for pprof", .default_output = "output.pprof",
	       .flags = REPORT_OPENS_OUTPUT);
