/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * What only the binaries know: source lines, inlining, and the bytes of code that did not run.
 * A binary is used when its build id matches the trace's. What is missing is named in a notice.
 */
#ifndef POST_CODE_SOURCE_H
#define POST_CODE_SOURCE_H

#include "post/code/replay.h"

#define SOURCE_MAX_FRAMES 32

/* Strings live as long as the sources, and equal strings are the same pointer. */
struct source_frame {
	const char *function; /* Demangled, without parameters; NULL when unknown. */
	const char *file; /* After -srcmap. */
	unsigned int line;
};

/* The replay owns the result. */
struct sources *replay_sources(struct replay *replay);
/* Modules must outlive it. Without a trace, an empty build id matches any file. */
struct sources *sources_new(const struct replay_settings *settings, const struct nrm_trace *trace);
void sources_free(struct sources *sources); /* Accepts NULL. */

/* Addresses are the module's own. `module` may be NULL. */

/* NULL when the module's file is not here. */
const struct binary *source_binary(struct sources *sources, const struct nrm_module *module);
/* The innermost file and line, without the function. False when unknown. */
bool source_line(struct sources *sources, const struct nrm_module *module, uint64_t address,
		 struct source_frame *ret);
/* Innermost first: each inlined function, then the real one. Returns how many; 0 when unknown. */
unsigned int source_frames(struct sources *sources, const struct nrm_module *module,
			   uint64_t address, struct source_frame ret[SOURCE_MAX_FRAMES]);
/* Only the linkage names of the inlined ones, outermost first. It gives no notice of missing lines.
 */
unsigned int source_inlined(struct sources *sources, const struct nrm_module *module,
			    uint64_t address, const char *ret[NRM_MAX_INLINE_DEPTH]);
/* The code from an address to the end of its section, or NULL. */
const uint8_t *source_code(struct sources *sources, const struct nrm_module *module,
			   uint64_t address, size_t *size);
/* The function symbol that covers an address. False when there is none. */
bool source_symbol(struct sources *sources, const struct nrm_module *module, uint64_t address,
		   struct nrm_symbol *ret);
/* A line of a source file, from 1, as valid UTF-8 without its line end; NULL when there is none. */
const char *source_text(struct sources *sources, const char *file, unsigned int line);

#endif
