/* SPDX-License-Identifier: MIT */
/* The unwind rules at one address, taken from libdw once and then applied without it. */
#ifndef SYMBOLS_UNWIND_RULES_H
#define SYMBOLS_UNWIND_RULES_H

#include <elfutils/libdw.h>

#include "symbols/unwind/arch.h"

struct rules;

enum rules_result {
	RULES_APPLIED,
	RULES_OUTERMOST,
	RULES_NEED_REGISTER, /* The frame's address is in a register that is not known. */
	RULES_FAILED,
};

/* NULL when the frame has no usable rules. Release them with g_free(). */
struct rules *rules_from_frame(Dwarf_Frame *frame);
struct rules *rules_from_layout(const struct frame_layout *layout);
/* The caller was interrupted by a signal, so its address is no return address. */
bool rules_are_for_signal(const struct rules *rules);
/* Turns a frame's registers into its caller's; leaves them alone unless it succeeds. */
enum rules_result rules_apply(const struct rules *rules, struct registers *registers,
			      read_word_fn *read, void *context);
/* The register from which the frame's address is counted, and by how much. */
bool rules_base(const struct rules *rules, unsigned int *slot, int64_t *offset);

#endif
