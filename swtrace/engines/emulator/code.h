/* SPDX-License-Identifier: MIT */
/* Turns a plugin's regions and blocks into the trace's, when they are first recorded. */
#ifndef SWTRACE_ENGINES_EMULATOR_CODE_H
#define SWTRACE_ENGINES_EMULATOR_CODE_H

#include <glib.h>

#include "swtrace/engines/emulator/records.h"
#include "swtrace/recording/recording.h"

struct qemu_code {
	struct recording *recording;
	const struct qemu_arena *arena;
	/* By the plugin's id: the trace's token if the block's records can be passed on, or 0. */
	uint32_t *tokens;
	GHashTable *mappings; /* By region id. */
	bool found_function;
	struct nrm_error *refusal; /* Of --function; the engine takes it. */
};

void qemu_code_init(struct qemu_code *code, struct recording *recording,
		    const struct qemu_arena *arena);
void qemu_code_deinit(struct qemu_code *code);
/* Does nothing unless a question is waiting. */
void qemu_code_answer(struct qemu_code *code, pid_t pid, struct qemu_search *search);
/* The trace's id for a region. */
uint32_t qemu_code_mapping(struct qemu_code *code, pid_t pid, uint32_t region);
/* Fills in code->tokens[id] where that can be done. */
void qemu_code_define(struct qemu_code *code, pid_t pid, uint32_t id);

/* An execution of a block that may lack instructions or values. */
struct qemu_partial {
	uint32_t id;
	uint32_t insn_limit;
	uint32_t value_count;
	bool without_last;
	struct nrm_event *signal; /* If not NULL, it names the first instruction left out. */
	/* In place of values, for a block of one instruction. */
	const struct nrm_access *listed;
	uint32_t listed_count;
	uint64_t values[NRM_MAX_BLOCK_VALUES];
};

/* Records it up to either limit. False when there is no such block. */
bool qemu_code_record(struct qemu_code *code, pid_t pid, struct track *track, uint64_t time,
		      const struct qemu_partial *partial);

#endif
