/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Kernel names from an image (-k) or a map (-kmap, -kas), moved to where the traced kernel ran. */
#ifndef POST_CODE_KERNEL_SYMBOLS_H
#define POST_CODE_KERNEL_SYMBOLS_H

#include "post/code/replay.h"
#include "symbols/kernel.h"

/* *ret is NULL when the replay's settings name no such file. */
NRM_MUST_CHECK struct nrm_error *kernel_symbols_load(const struct replay *replay,
						     struct kernel_symbols **ret);
/* Both `address` and ret->start are run-time addresses. */
bool kernel_symbols_find(const struct kernel_symbols *symbols, const struct nrm_module *module,
			 uint64_t address, struct nrm_symbol *ret);

#endif
