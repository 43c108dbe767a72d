/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Kernel names from an image (-k) or a map (-kmap, -kas), moved to where the traced kernel ran. */
#ifndef POST_CODE_KERNEL_SYMBOLS_H
#define POST_CODE_KERNEL_SYMBOLS_H

#include "post/code/replay.h"

struct kernel_symbols;

/* *ret is NULL when the replay's settings name no such file. */
NRM_MUST_CHECK struct nrm_error *kernel_symbols_load(const struct replay *replay,
						     struct kernel_symbols **ret);
/* The text of a System.map or of /proc/kallsyms. `name` is for messages. */
NRM_MUST_CHECK struct nrm_error *kernel_symbols_parse(const char *name, const char *text,
						      size_t size, struct kernel_symbols **ret);
void kernel_symbols_free(struct kernel_symbols *symbols); /* Accepts NULL. */
/* Both `address` and ret->start are run-time addresses. */
bool kernel_symbols_find(const struct kernel_symbols *symbols, const struct nrm_module *module,
			 uint64_t address, struct nrm_symbol *ret);

#endif
