// SPDX-License-Identifier: GPL-3.0-or-later
/* -who: the last writers of some memory. */
#include "post/code/source.h"
#include "post/debug/story.h"
#include "post/report/report.h"
#include "symbols/names.h"

#define MOST_BYTES 4096
#define EARLIER_WRITES 5

/* A static variable of a function has a number behind its name. */
static bool is_named(const char *symbol, const char *name)
{
	size_t length = strlen(name);

	if (!strncmp(symbol, name, length) && (!symbol[length] || strchr(".@", symbol[length])))
		return true;
	g_autofree char *readable = name_demangle(symbol, false);

	return readable && !strcmp(readable, name);
}

static bool find_global(struct scene *scene, struct nrm_moment moment, const char *name,
			struct nrm_watch *ret)
{
	g_autoptr(GArray) modules = scene_modules(scene, moment);

	for (size_t i = 0; i < modules->len; i++) {
		const struct loaded_module *loaded =
			&g_array_index(modules, struct loaded_module, i);
		Dwfl_Module *module = loaded->binary->module;

		for (int n = 1, count = module ? dwfl_module_getsymtab(module) : 0; n < count;
		     n++) {
			GElf_Addr address;
			GElf_Sym symbol;
			const char *found = dwfl_module_getsym_info(module, n, &symbol, &address,
								    NULL, NULL, NULL);

			if (!found || GELF_ST_TYPE(symbol.st_info) != STT_OBJECT ||
			    symbol.st_shndx == SHN_UNDEF || !is_named(found, name))
				continue;
			ret->address = address - loaded->binary->bias + loaded->bias;
			ret->size = symbol.st_size;
			return true;
		}
	}
	return false;
}

static bool parse_number(const char *text, unsigned int base, uint64_t *ret)
{
	bool prefixed = !g_ascii_strncasecmp(text, "0x", 2);

	return g_ascii_string_to_unsigned(text + (prefixed ? 2 : 0), prefixed ? 16 : base, 0,
					  UINT64_MAX, ret, NULL);
}

/* Cuts a number off the end, if that has one behind `mark`. */
static bool take_suffix(char *text, char mark, uint64_t *ret)
{
	char *at = strrchr(text, mark);

	if (!at || !parse_number(at + 1, 10, ret))
		return false;
	*at = '\0';
	return true;
}

static struct nrm_error *resolve(struct scene *scene, struct nrm_moment moment, const char *typed,
				 struct nrm_watch *ret)
{
	g_autofree char *place = g_strstrip(g_strdup(typed));
	uint64_t size = 0, offset = 0;
	bool has_size = take_suffix(place, ':', &size);

	take_suffix(place, '+', &offset);
	*ret = (struct nrm_watch){ .stores = true };
	if ((g_ascii_isdigit(*place) || !find_global(scene, moment, place, ret)) &&
	    !parse_number(place, 16, &ret->address))
		return nrm_error_new(
			"'%s' is no hexadecimal address, and no global variable of the program or its libraries; give ADDRESS[:SIZE] or NAME[+OFFSET][:SIZE], and -sympath if the files have moved",
			place);
	ret->address += offset;
	if (has_size)
		ret->size = size;
	else
		ret->size =
			ret->size > offset ? MIN(ret->size - offset, MOST_BYTES) : sizeof(uint64_t);
	if (!ret->size || ret->size > MOST_BYTES || ret->address + ret->size < ret->address)
		return nrm_error_new(
			"-who takes from 1 to %d bytes, below the last address; give another size",
			MOST_BYTES);
	return NULL;
}

static void tell_value(struct scene *scene, struct output *out, struct nrm_moment moment,
		       const struct nrm_watch *watch)
{
	uint8_t bytes[NRM_REGISTER_BYTES];
	size_t size = MIN(watch->size, sizeof(bytes));

	if (!(scene->replay->info->capabilities & NRM_CAP_VALUES))
		return;
	output_text(out, "  They hold");
	for (size_t at = 0; at < size;) {
		size_t known = scene_read(scene, moment, watch->address + at, size - at, bytes);

		for (size_t i = 0; i < known; i++)
			output_printf(out, " %02x", bytes[i]);
		if (!known)
			output_text(out, " ??");
		at += MAX(known, 1);
	}
	output_text(out, size < watch->size ? " ...\n" : "\n");
}

static void tell_earlier(struct scene *scene, struct output *out, struct nrm_touch touch,
			 const struct nrm_watch *watch)
{
	const struct nrm_search search = { .backward = true, .watches = watch, .watch_count = 1 };

	for (unsigned int count = 0; touch.kind && touch.after.index && count < EARLIER_WRITES;
	     count++) {
		touch.after.index--;
		touch = nrm_inspect_search(scene->inspector, touch.after, &search);
		if (!touch.kind)
			return;
		output_text(out, count ? "  " : "\nEarlier writes, the latest first\n  ");
		tell_touch(scene, out, &touch);
	}
}

static struct nrm_error *tell_who(struct scene *scene, struct output *out, struct nrm_moment moment,
				  const char *typed)
{
	struct writers writers;
	struct nrm_watch watch;

	NRM_TRY(resolve(scene, moment, typed, &watch));
	output_printf(out, "The %" PRIu64 " byte%s at ", watch.size, watch.size == 1 ? "" : "s");
	tell_address(scene, out, moment, watch.address);
	output_printf(out, " in process %d, before position %" PRIu64 "\n", moment.task->pid,
		      nrm_moment_position(scene->inspector, moment));
	tell_value(scene, out, moment, &watch);
	NRM_TRY(tell_writers(scene, out, moment, watch.address, watch.size, &writers));
	tell_earlier(scene, out, writers.oldest, &watch);
	return NULL;
}

/* It looks back from the selection's end, or with -skip alone from there. */
static struct nrm_error *run_who(struct report_job *job)
{
	const struct replay_settings *settings = &job->replay->settings;
	uint64_t position = settings->count != NRM_ALL ? settings->skip + MIN(settings->count, NRM_ALL - settings->skip)
						       : settings->skip ?: NRM_ALL;
	struct scene scene;
	struct nrm_error *error = scene_open(job->replay, position, &scene);

	if (!error)
		error = tell_who(&scene, job->out, scene_moment(&scene, position), job->argument);
	scene_close(&scene);
	return error;
}

static const struct report who_report = {
	.name = "who",
	.argument = "PLACE",
	.help = "the last writers of ADDRESS[:SIZE] or of a global, with their stacks",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.run = run_who,
};
REPORT_REGISTER(who_report);
