/* SPDX-License-Identifier: MIT */
/* Keeps threads from running the translation of code that has changed. */
#ifndef SWTRACE_ENGINES_FAST_CHANGES_H
#define SWTRACE_ENGINES_FAST_CHANGES_H

#include "swtrace/engines/fast/fast.h"

/* As the accelerator's code_changed(). */
void changes_apply(struct space *space, uint64_t start, uint64_t end, bool unseen);
/* Applies what was written from outside the processes. See tampering_happened(). */
void changes_look_outside(struct fast *fast, bool look);

#endif
