/* SPDX-License-Identifier: MIT */
/* Writes a seeded trace, and keeps a plain list of what a reader must find in it. */
#ifndef TESTS_UNIT_MODEL_TRACE_H
#define TESTS_UNIT_MODEL_TRACE_H

#include "libnrm/writer.h"
#include "tests/unit/unit.h"

#define MODEL_FIRST_TID 100

struct model_insn {
	int32_t tid;
	uint64_t address;
	uint64_t data; /* 0 when it accesses nothing. */
};

struct model_shape {
	unsigned int threads;
	unsigned int bursts; /* Each is one thread's records at one time. */
	unsigned int records_per_burst;
	unsigned int bursts_per_flush;
	struct nrm_retention retention;
};

struct model {
	int fd;
	char *path;
	GArray *insns; /* struct model_insn */
};

struct model model_write(const struct model_shape *shape);
void model_free(struct model *model);
/* An anonymous file, and its name. */
struct model model_empty(void);
/* Reads to the end of the selection, which must be exactly these instructions. */
void model_expect(struct nrm_reader *reader, const struct model_insn *insns, size_t count);

#endif
