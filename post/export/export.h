/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Drives a format that has a record an instruction, and needs to know what ran next. */
#ifndef POST_EXPORT_EXPORT_H
#define POST_EXPORT_EXPORT_H

#include "post/branch.h"
#include "post/report/report.h"

struct executed_block {
	const struct nrm_code *block;
	const uint64_t *values;
	/* Where its last instruction went; NRM_NO_ADDRESS when the trace does not show it. */
	uint64_t successor;
	/* The next instruction in the file, which differs at a signal or a gap; or NRM_NO_ADDRESS.
	 */
	uint64_t next;
};

struct exporter {
	/* For each file. Either may be NULL. */
	void (*begin)(void *context, struct output *out, uint64_t first_address);
	void (*end)(void *context, struct output *out);
	void (*block)(void *context, struct output *out, const struct executed_block *executed);
	void *context;
};

NRM_MUST_CHECK struct nrm_error *export_run(struct report_job *job,
					    const struct exporter *exporter);
/* The notice "WHAT: COUNT", unless the count is 0. */
void export_notice_loss(uint64_t count, const char *what);

static inline uint64_t executed_successor(const struct executed_block *executed, uint32_t index)
{
	const struct nrm_code *block = executed->block;

	return index + 1 < block->insn_count ? block->raw->insns[index + 1].address
					     : executed->successor;
}

static inline unsigned int executed_accesses(const struct executed_block *executed, uint32_t index,
					     struct nrm_access ret[NRM_MAX_INSN_ACCESSES])
{
	const struct nrm_block *raw = executed->block->raw;

	return raw->insns[index].operand_count
		       ? nrm_insn_accesses(raw, &raw->insns[index], executed->values, ret)
		       : 0;
}

#endif
