/* SPDX-License-Identifier: MIT */
/* The accesses of Arm's scalable vector instructions, which QEMU 7.2 does not report. */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_SVE_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_SVE_H

#include "swtrace/engines/emulator/standalone/isa.h"

/* Before such an instruction runs, and after. The count is -1 when unknown. */
void sve_save(const struct qemu_insn *insn, struct a64_scalable_state *ret);
int sve_list(const struct qemu_insn *insn, const struct a64_scalable_state *before,
	     struct nrm_access out[NRM_MAX_INSN_ACCESSES]);

#endif
