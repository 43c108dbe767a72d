/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Disassembly through libopcodes, which only one thread may use. */
#ifndef POST_CODE_DISASM_H
#define POST_CODE_DISASM_H

#include "post/code/replay.h"

/*
 * Such as "call 0x401136 <work>", with single spaces and no tab. It is valid until the next
 * call. The site may be one from nrm_executed_site(), or a made-up one with id 0.
 */
const char *disasm_site(struct replay *replay, const struct nrm_site *site);

/* For code that is not in a trace. `arch` is an enum nrm_arch_id; NULL when libopcodes lacks it. */
struct disasm *disasm_new(uint32_t arch);
void disasm_free(struct disasm *disasm); /* Accepts NULL. */
/* The text is valid until the next call. *length, if asked for, is at least 1. */
const char *disasm_bytes(struct disasm *disasm, const uint8_t *bytes, size_t size, uint64_t address,
			 unsigned int *length);

#endif
