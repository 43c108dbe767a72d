// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/replay.h"

#include <string.h>

#include "post/code/disasm.h"
#include "post/code/functions.h"
#include "post/qtrace/import.h"
#include "post/code/source.h"

unsigned int site_hash(const void *key)
{
	const struct nrm_site *site = key;

	return (site->address * 0x9e3779b97f4a7c15 >> 32) + site->mapping;
}

gboolean site_equal(const void *left, const void *right)
{
	const struct nrm_site *a = left, *b = right;

	return a->address == b->address && a->mapping == b->mapping &&
	       a->facts.length == b->facts.length && !memcmp(a->bytes, b->bytes, a->facts.length);
}

void replay_describe_site(struct replay *replay, struct nrm_site *site)
{
	uint8_t length = site->facts.length;

	site->module_address = replay_module_address(replay, site->mapping, site->address);
	site->function = replay_function_at(replay, site->mapping, site->address);
	nrm_decode(replay->info->arch, site->bytes, length, site->address, &site->facts);
	site->facts.length = length;
}

static const struct nrm_site *intern_site(struct replay *replay, struct nrm_site key)
{
	struct nrm_site *site = g_hash_table_lookup(replay->site_set, &key);

	if (site)
		return site;
	site = g_memdup2(&key, sizeof(key));
	site->id = replay->sites->len;
	replay_describe_site(replay, site);
	g_ptr_array_add(replay->sites, site);
	g_hash_table_add(replay->site_set, site);
	return site;
}

const struct nrm_code *replay_load_block(struct replay *replay, uint32_t id)
{
	const struct nrm_block *raw = nrm_reader_block(replay->reader, id);
	struct nrm_code *block =
		g_malloc(sizeof(*block) + raw->insn_count * sizeof(block->sites[0]));

	block->raw = raw;
	block->insn_count = raw->insn_count;
	block->value_count = raw->value_count;
	for (uint32_t i = 0; i < raw->insn_count; i++)
		block->sites[i] = intern_site(replay, site_key(raw, i));
	if (id >= replay->blocks->len)
		g_ptr_array_set_size(replay->blocks, id + 1);
	replay->blocks->pdata[id] = block;
	return block;
}

const struct nrm_site *replay_site(const struct replay *replay, uint32_t id)
{
	return id < replay->sites->len ? replay->sites->pdata[id] : NULL;
}

uint64_t replay_module_address(const struct replay *replay, uint32_t mapping, uint64_t address)
{
	const struct nrm_mapping *placement = nrm_reader_mapping(replay->reader, mapping);

	return placement ? address - placement->bias : address;
}

struct sources *replay_sources(struct replay *replay)
{
	if (!replay->sources)
		replay->sources = sources_new(&replay->settings, replay->reader);
	return replay->sources;
}

static struct nrm_error *check_thread(const struct replay *replay)
{
	const struct nrm_task *task;

	if (!replay->settings.tid)
		return NULL;
	for (uint32_t id = 1; (task = nrm_reader_task(replay->reader, id)); id++)
		if (task->tid == replay->settings.tid)
			return NULL;
	return nrm_error_new("%s has no thread %d; 'post -stats' lists its threads", replay->path,
			     replay->settings.tid);
}

static struct nrm_error *load(struct replay *replay)
{
	if (qtrace_is_file(replay->path))
		NRM_TRY(qtrace_import(replay->path, &replay->reader, &replay->import_damage));
	else
		NRM_TRY(nrm_reader_open(replay->path, &replay->reader));
	replay->info = nrm_reader_info(replay->reader);
	NRM_TRY(check_thread(replay));
	NRM_TRY(functions_new(replay, &replay->functions));
	return replay_rewind(replay);
}

struct nrm_error *replay_open(const char *path, const struct replay_settings *settings,
			      struct replay **ret)
{
	struct replay *replay = g_new0(struct replay, 1);

	replay->path = g_intern_string(path);
	replay->settings = settings ? *settings : (struct replay_settings){ .count = NRM_ALL };
	replay->blocks = g_ptr_array_new_with_free_func(g_free);
	replay->sites = g_ptr_array_new_with_free_func(g_free);
	replay->site_set = g_hash_table_new(site_hash, site_equal);
	g_ptr_array_add(replay->sites, NULL);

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
	functions_free(replay->functions);
	g_hash_table_unref(replay->site_set);
	g_ptr_array_unref(replay->sites);
	g_ptr_array_unref(replay->blocks);
	nrm_reader_close(replay->reader);
	g_free(replay->import_damage);
	g_free(replay);
}

const char *replay_damage(const struct replay *replay)
{
	return replay->import_damage ? replay->import_damage : nrm_reader_damage(replay->reader);
}

char **replay_recording_notices(const struct replay *replay)
{
	g_autofree char *text =
		g_utf8_make_valid(nrm_reader_property(replay->reader, "notices") ?: "", -1);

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
		{ NRM_CAP_KERNEL, "kernel code", "with --engine driver, without --user-only" },
		{ NRM_CAP_REGISTERS, "register values", "with 'swtrace run --regs'" },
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

struct nrm_error *replay_select(struct replay *replay, int32_t tid, uint64_t skip, uint64_t count)
{
	return nrm_reader_select(replay->reader, tid, skip, count);
}

struct nrm_error *replay_rewind(struct replay *replay)
{
	const struct replay_settings *settings = &replay->settings;

	return replay_select(replay, settings->tid, settings->skip, settings->count);
}

struct nrm_error *replay_next(struct replay *replay, const struct nrm_event **ret)
{
	return nrm_reader_next(replay->reader, ret);
}

struct nrm_error *replay_each_while(struct replay *replay, struct nrm_error *const *failure,
				    replay_event_fn *visit, void *context)
{
	while (!failure || !*failure) {
		const struct nrm_event *event;

		NRM_TRY(replay_next(replay, &event));
		if (!event)
			break;
		visit(context, event);
	}
	return NULL;
}

struct nrm_error *replay_each(struct replay *replay, replay_event_fn *visit, void *context)
{
	return replay_each_while(replay, NULL, visit, context);
}
