/* SPDX-License-Identifier: MIT */
#include "swtrace/recording/missing_function.h"

#include <errno.h>

#include "swtrace/images/images.h"

static char **names_of(const struct recording *recording)
{
	return g_strsplit(recording_options(recording)->function ?: "", "\n", -1);
}

struct nrm_error *engine_refuse_goroutines(struct recording *recording, pid_t pid)
{
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(uint64_t));

	images_find_function(recording_images(recording), pid, "runtime.newstack", found);
	if (!found->len)
		return NULL;
	return nrm_error_coded(
		ENOTSUP,
		"only the fast and ptrace engines can follow a Go function as its stack moves; use one of them, or leave out --function");
}

struct nrm_error *engine_missing_function(struct recording *recording)
{
	g_auto(GStrv) names = names_of(recording);

	return images_missing_function(recording_images(recording), *names);
}

void recording_note_missing_functions(struct recording *recording)
{
	struct images *images = recording_images(recording);
	g_auto(GStrv) names = names_of(recording);
	bool found_any = false;

	for (char **name = names; *name; name++)
		found_any |= images_has_found(images, *name);
	for (char **name = names; found_any && *name; name++) {
		struct nrm_error *error = images_has_found(images, *name)
						  ? NULL
						  : images_missing_function(images, *name);

		if (error)
			recording_notice(recording, "%s", nrm_error_message(error));
		nrm_error_free(error);
	}
}
