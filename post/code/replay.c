// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/replay.h"

#include <string.h>

#include "post/code/disasm.h"
#include "post/code/functions.h"
#include "post/code/kernel_symbols.h"
#include "post/qtrace/import.h"
#include "post/code/selection.h"
#include "post/code/source.h"

char *region_describe(const struct nrm_region *region, uint64_t origin, uint64_t address)
{
	g_autofree char *name = g_utf8_make_valid(region->name ?: "[anonymous]", -1);

	return g_strdup_printf("%s%c0x%" PRIx64, name, address < origin ? '-' : '+',
			       address < origin ? origin - address : address - origin);
}

uint64_t replay_module_address(const struct replay *replay, uint32_t mapping, uint64_t address)
{
	const struct nrm_mapping *placement = nrm_trace_mapping(replay->trace, mapping);

	return placement ? address - placement->bias : address;
}

struct sources *replay_sources(struct replay *replay)
{
	if (!replay->sources)
		replay->sources = sources_new(&replay->settings, replay->trace);
	return replay->sources;
}

static struct nrm_error *check_thread(const struct replay *replay)
{
	const struct nrm_task *task;

	if (!replay->settings.tid)
		return NULL;
	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++)
		if (task->tid == replay->settings.tid)
			return NULL;
	return nrm_error_new("%s has no thread %d; 'post -stats' lists its threads", replay->path,
			     replay->settings.tid);
}

static struct nrm_error *load(struct replay *replay)
{
	if (qtrace_is_file(replay->path))
		NRM_TRY(qtrace_import(replay->path, &replay->trace, &replay->import_damage));
	else
		NRM_TRY(nrm_trace_open(replay->path, &replay->trace));
	replay->info = nrm_trace_info(replay->trace);
	NRM_TRY(check_thread(replay));
	selection_place_last(replay);
	NRM_TRY(kernel_symbols_load(replay, &replay->kernel_symbols));

	const struct nrm_replay_hooks hooks = functions_hooks(replay);

	replay->core = nrm_replay_new(replay->trace, &hooks);
	replay->walk = nrm_walk_new(replay->core);
	return NULL;
}

struct nrm_error *replay_open(const char *path, const struct replay_settings *settings,
			      struct replay **ret)
{
	struct replay *replay = g_new0(struct replay, 1);

	replay->path = g_intern_string(path);
	replay->settings = settings ? *settings : (struct replay_settings){ .count = NRM_ALL };
	replay->notices = g_ptr_array_new_with_free_func(g_free);
	replay->analyses = TABLE_NEW(struct nrm_analysis);

	struct nrm_error *error = load(replay);

	if (error)
		replay_close(replay);
	else
		*ret = replay;
	return error;
}

void replay_close(struct replay *replay)
{
	if (!replay)
		return;
	sources_free(replay->sources);
	disasm_free(replay->disasm);
	nrm_walk_free(replay->walk);
	nrm_replay_free(replay->core);
	kernel_symbols_free(replay->kernel_symbols);
	g_array_unref(replay->analyses);
	g_ptr_array_unref(replay->notices);
	nrm_trace_close(replay->trace);
	g_free(replay->import_damage);
	g_free(replay);
}

const char *replay_damage(const struct replay *replay)
{
	return replay->import_damage ? replay->import_damage : nrm_replay_damage(replay->core);
}

char **replay_recording_notices(const struct replay *replay)
{
	g_autofree char *text =
		g_utf8_make_valid(nrm_trace_property(replay->trace, "notices") ?: "", -1);

	return g_strsplit(g_strstrip(text), "\n", -1);
}

struct nrm_error *replay_require(const struct replay *replay, unsigned int needs,
				 const char *report)
{
	static const struct {
		unsigned int capability;
		const char *what, *remedy;
	} lacks[] = {
		{ NRM_CAP_INSTRUCTIONS, "instructions", "with 'swtrace run'" },
		{ NRM_CAP_DATA, "data addresses", "with 'swtrace run', without --no-data" },
		{ NRM_CAP_KERNEL, "kernel code", "with 'swtrace run --with-kernel'" },
		{ NRM_CAP_PHYSICAL, "physical addresses", "with 'swtrace run --engine vm'" },
		{ NRM_CAP_REGISTERS, "register values", "with 'swtrace run --regs'" },
		{ NRM_CAP_VALUES, "values", "with 'swtrace run --values'" },
		{ NRM_CAP_SAMPLES, "samples", "with 'swtrace profile'" },
		{ NRM_CAP_WAITS, "wait times", "with 'swtrace profile --thread-time'" },
		{ NRM_CAP_COUNTERS, "counters", "with 'swtrace monitor'" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(lacks); i++)
		if (needs & ~replay->info->capabilities & lacks[i].capability)
			return nrm_error_new("-%s needs %s, and %s has none; record it %s", report,
					     lacks[i].what, replay->path, lacks[i].remedy);
	return NULL;
}

struct nrm_selection replay_selection(const struct replay *replay)
{
	const struct replay_settings *settings = &replay->settings;

	return (struct nrm_selection){ .tid = settings->tid,
				       .skip = settings->skip,
				       .count = settings->count };
}

void replay_add(struct replay *replay, const struct nrm_analysis *analysis)
{
	g_array_append_vals(replay->analyses, analysis, 1);
}

struct nrm_error *replay_pass(struct replay *replay)
{
	const struct nrm_selection selection = replay_selection(replay);
	const guint count = replay->analyses->len;
	/* Lets tests cut a short trace into many shards. */
	const uint64_t shard_size = g_ascii_strtoull(g_getenv("POST_SHARD_SIZE") ?: "0", NULL, 10);
	struct nrm_error *error = nrm_replay_pass(
		replay->core, &selection, (void *)replay->analyses->data, count, shard_size);

	g_array_set_size(replay->analyses, 0);
	return error;
}

struct nrm_error *replay_select(struct replay *replay, int32_t tid, uint64_t skip, uint64_t count)
{
	return nrm_walk_select(replay->walk,
			       &(struct nrm_selection){ .tid = tid, .skip = skip, .count = count },
			       false);
}

struct nrm_error *replay_select_stacks(struct replay *replay, struct nrm_selection selection)
{
	return nrm_walk_select(replay->walk, &selection, true);
}

struct nrm_error *replay_rewind(struct replay *replay)
{
	const struct nrm_selection selection = replay_selection(replay);

	return nrm_walk_select(replay->walk, &selection, false);
}

struct nrm_error *replay_next(struct replay *replay, const struct nrm_batch **ret)
{
	return nrm_walk_next(replay->walk, ret);
}

struct nrm_error *replay_each_while(struct replay *replay, struct nrm_error *const *failure,
				    replay_batch_fn *visit, void *context)
{
	while (!failure || !*failure) {
		const struct nrm_batch *batch;

		NRM_TRY(replay_next(replay, &batch));
		if (!batch)
			break;
		visit(context, batch);
	}
	return NULL;
}

struct nrm_error *replay_each(struct replay *replay, replay_batch_fn *visit, void *context)
{
	return replay_each_while(replay, NULL, visit, context);
}
