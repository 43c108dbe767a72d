/* SPDX-License-Identifier: MIT */
/* Finds functions by name in the code that processes have mapped. */
#include <errno.h>
#include <sys/mman.h>

#include "swtrace/images/internal.h"

static void note_sought(struct images *images, const char *name, bool found)
{
	if (!g_hash_table_lookup(images->sought, name))
		g_hash_table_insert(images->sought, g_strdup(name), GINT_TO_POINTER(found));
}

static const GArray *module_entries(struct images *images, struct module *module, const char *names)
{
	g_auto(GStrv) list = NULL;
	GArray *entries;

	if (!module->functions)
		module->functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							  (GDestroyNotify)g_array_unref);
	entries = g_hash_table_lookup(module->functions, names);
	if (entries)
		return entries;
	entries = g_array_new(false, false, sizeof(uint64_t));
	list = g_strsplit(names, "\n", -1);
	for (char **name = list; *name; name++)
		note_sought(images, *name, elf_image_find_function(module->elf, *name, entries));
	g_hash_table_insert(module->functions, g_strdup(names), entries);
	return entries;
}

void images_find_function(struct images *images, pid_t pid, const char *names, GArray *addresses)
{
	LOCKED(images);
	struct image_process *process = find_process(images, pid);

	if (!process)
		return;
	FOR_EACH_REGION(region, process->regions) {
		const GArray *entries;

		if (!(region->at.protection & PROT_EXEC) ||
		    !module_of_code(images, process, region) || !region->module->elf)
			continue;
		entries = module_entries(images, region->module, names);
		for (size_t j = 0; j < entries->len; j++) {
			uint64_t address = g_array_index(entries, uint64_t, j) + region->bias;

			if (address >= region->at.start && address < region->at.end)
				g_array_append_val(addresses, address);
		}
	}
}

bool images_has_found(struct images *images, const char *name)
{
	LOCKED(images);

	return g_hash_table_lookup(images->sought, name);
}

struct nrm_error *images_missing_function(struct images *images, const char *name)
{
	LOCKED(images);
	struct suggestions suggestions = { .wanted = name };
	g_autofree char *advice = NULL;

	for (size_t i = 0; i < images->modules->len; i++) {
		const struct module *module = images->modules->pdata[i];

		if (module->elf)
			elf_image_suggest(module->elf, &suggestions);
	}
	advice = suggestions_finish(&suggestions);
	return nrm_error_coded(
		ENOENT,
		"no function named '%s' is in the program or in a library that it loaded; %s", name,
		advice);
}
