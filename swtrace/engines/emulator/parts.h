/* SPDX-License-Identifier: MIT */
/* Finds an emulator and our own files for it, and writes QEMU's options. */
#ifndef SWTRACE_ENGINES_EMULATOR_PARTS_H
#define SWTRACE_ENGINES_EMULATOR_PARTS_H

#include <glib.h>

#include "libnrm/error.h"

/* The path of a file in lib/pitrace/, which need not exist. Free it with g_free(). */
char *qemu_own_file(const char *name);
/* Adds NAME=VALUE to a list that commas separate. */
void qemu_append_option(GString *list, const char *name, const char *value);

struct qemu_request {
	const char *emulator; /* Its name on PATH. */
	const char *package; /* Debian's, for messages. */
	const char *plugin; /* Its name in lib/pitrace/. */
	uint32_t arch;
	/* With these arguments, the emulator gets as far as loading the plugin. */
	const char *const *trial;
	const char *without_plugins; /* The remedy for an emulator that takes none. */
};

/*
 * Tries the plugin in the emulator. *emulator is its path, to free with g_free(), and `plugin` gets
 * the start of the value of -plugin.
 */
NRM_MUST_CHECK struct nrm_error *qemu_find_parts(const struct qemu_request *request,
						 char **emulator, GString *plugin);

#endif
