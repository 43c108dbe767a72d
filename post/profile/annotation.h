/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The code of one function, with its source lines and weights. */
#ifndef POST_PROFILE_ANNOTATION_H
#define POST_PROFILE_ANNOTATION_H

#include "post/profile/profile.h"
#include "post/code/source.h"

struct annotated_insn {
	uint64_t address; /* In the module. */
	uint8_t bytes[NRM_MAX_INSN_BYTES + 1];
	const char *text;
	struct nrm_facts facts; /* Its length is 0 when the bytes are not at hand. */
	/* Innermost first: each inlined function, then the real one. */
	const struct source_frame *frames;
	unsigned int frame_count;
	unsigned int label; /* From 1 when a branch of this function leads here. */
	unsigned int target_label;
	const char *note; /* Why it is costly, or NULL. */

	uint64_t weight;
	uint64_t executions, taken, not_taken; /* In instruction traces. */
	uint64_t called_weight; /* Of what it calls. */
	const struct nrm_function *callee; /* The heaviest, or NULL. */
	uint64_t callee_weight;
};

struct annotation {
	const char *name;
	const char *module_path;
	uint32_t arch;
	uint64_t start;
	uint64_t weight;
	GArray *insns; /* struct annotated_insn, by address */
	GPtrArray *owned;
};

/* Code comes from the trace where it ran, and elsewhere from the binary when that is at hand. */
struct annotation *annotate_function(const struct profile *profile,
				     const struct nrm_function *function);
void annotation_free(struct annotation *annotation);

/* For other sources of code: make one, add the instructions in order, then finish it. */
struct annotation *annotation_new(const char *name, const char *module_path, uint32_t arch,
				  uint64_t start);
/* Returns how far the next instruction is: at least 1. */
unsigned int annotation_add(struct annotation *annotation, struct disasm *disasm,
			    const uint8_t *bytes, size_t size, uint64_t address);
/* The instruction that holds an address, or NULL. */
struct annotated_insn *annotation_find(const struct annotation *annotation, uint64_t address);
/* Keeps a string from g_malloc() as long as the annotation. */
const char *annotation_keep(struct annotation *annotation, char *text);
/* Adds the source lines and the labels. */
void annotation_finish(struct annotation *annotation, struct sources *sources,
		       const struct nrm_module *module);

static inline struct annotated_insn *annotation_insn(const struct annotation *annotation,
						     unsigned int index)
{
	return &g_array_index(annotation->insns, struct annotated_insn, index);
}

#endif
