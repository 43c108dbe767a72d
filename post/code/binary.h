/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A module's binary and debug file on this machine, opened through libdwfl. */
#ifndef POST_CODE_BINARY_H
#define POST_CODE_BINARY_H

#include <elfutils/libdwfl.h>

#include "post/code/replay.h"
#include "symbols/elf_image.h"

struct binary {
	const struct nrm_module *traced;
	char *folders; /* Of -sympath */
	struct elf_image *image; /* NULL, as the next two, when no file fits. */
	Dwfl *session;
	Dwfl_Module *module;
	bool replaced; /* A file at its path does not fit. */
	uint64_t bias; /* libdwfl's addresses less the module's own. */
};

/* Never NULL. `trace` is the module's, or NULL. */
struct binary *binary_open(const struct nrm_module *traced, const struct replay_settings *settings,
			   const struct nrm_trace *trace);
/* Says so if no file fits. */
void binary_notice_missing(const struct binary *binary);
void binary_close(struct binary *binary);

#endif
