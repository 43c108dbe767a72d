/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Drives a format that has a record an instruction, and needs to know what ran next. */
#ifndef POST_EXPORT_EXPORT_H
#define POST_EXPORT_EXPORT_H

#include "post/export/pieces.h"

struct executed_block {
	struct nrm_executed_block ran;
	const struct nrm_task *task;
	/* The next instruction in the file, which differs at a signal or a gap; or NRM_NO_ADDRESS.
	 */
	uint64_t next;
	struct nrm_pages *pages; /* As they are for this block; NULL without physical addresses. */
	uint64_t next_physical; /* Or NRM_NO_ADDRESS. */
};

struct exporter {
	/* For each file. Either may be NULL. */
	/* Of `before`, which is no block, only what it says of the next instruction is set. */
	void (*begin)(void *context, struct output *out, const struct executed_block *before);
	void (*end)(void *context, struct output *out);
	void (*block)(void *context, struct output *out, const struct executed_block *executed);
	void *context;
	enum pieces_purpose purpose;
	bool wants_pages;
};

NRM_MUST_CHECK struct nrm_error *export_run(struct report_job *job,
					    const struct exporter *exporter);
/* The notice "WHAT: COUNT", unless the count is 0. */
void export_notice_loss(uint64_t count, const char *what);

#endif
