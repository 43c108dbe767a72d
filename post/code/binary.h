/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A module's binary and debug file on this machine, opened through libdwfl. */
#ifndef POST_CODE_BINARY_H
#define POST_CODE_BINARY_H

#include <elfutils/libdwfl.h>

#include "post/code/replay.h"

struct binary {
	const struct nrm_module *traced;
	const struct replay_settings *settings;
	char *path; /* NULL, as the next two, when no file fits. */
	Dwfl *session;
	Dwfl_Module *module;
	uint64_t bias; /* libdwfl's addresses less the module's own. */
};

/* NULL for what is no regular file. Pass both results to binary_close_elf() in any case. */
Elf *binary_open_elf(const char *path, int *fd);
void binary_close_elf(Elf *elf, int fd);
/* In lower-case hex. The caller frees it. */
char *build_id_text(const uint8_t *bytes, ssize_t size);

/* Never NULL. A notice says when no file fits. */
struct binary *binary_open(const struct nrm_module *traced, const struct replay_settings *settings);
void binary_close(struct binary *binary);

#endif
