/* SPDX-License-Identifier: MIT */
/* Which of this machine's files the guest gets, and which of them it may write. */
#ifndef SWTRACE_ENGINES_VM_FILES_H
#define SWTRACE_ENGINES_VM_FILES_H

#include <glib.h>

#include "libnrm/error.h"
#include "swtrace/recording/options.h"

/* Each list owns its texts. */
struct vm_plan {
	GPtrArray *emulator; /* Its arguments. */
	GPtrArray *settings; /* For the guest's first process. */
	GPtrArray *modules;
};

/* Adds one text to such a list. */
void vm_add(GPtrArray *list, const char *format, ...) NRM_PRINTF(2, 3);
/* Adds each word of a text. */
void vm_add_words(GPtrArray *list, const char *words);

/* The folder that holds a foreign program's libraries, or NULL. Free it with g_free(). */
char *vm_sysroot(const struct trace_options *options);
NRM_MUST_CHECK struct nrm_error *vm_plan_files(const struct trace_options *options,
					       struct vm_plan *plan);

#endif
