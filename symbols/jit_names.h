/* SPDX-License-Identifier: MIT */
/*
 * The names of a process's generated code through time, from the files that JIT compilers write
 * for perf: the text of perf-PID.map, and the records of jit-PID.dump.
 */
#ifndef SYMBOLS_JIT_NAMES_H
#define SYMBOLS_JIT_NAMES_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct jit_names;

struct jit_entry {
	uint64_t start;
	uint64_t size;
	uint64_t time; /* From when the code is there, on CLOCK_MONOTONIC. */
	const char *name;
	uint64_t batch; /* The same for lines that were read together. */
};

struct jit_names *jit_names_new(void);
void jit_names_free(struct jit_names *names);

/* Adds the lines that read START SIZE NAME, and returns how many. It overwrites the text. */
size_t jit_names_add_map(struct jit_names *names, char *text, uint64_t time);
/*
 * Takes a dump's next bytes, and returns how far to go on in the file: up to a record that is cut,
 * or even past the bytes. Records whose own times are of another clock get `time`.
 */
uint64_t jit_names_add_dump(struct jit_names *names, const uint8_t *bytes, size_t size,
			    uint64_t time);
/* Whether the dump started with something else than a dump's header. */
bool jit_names_dump_is_foreign(const struct jit_names *names);

/* What was at an address at that time, or else what was named there next, or NULL. */
const struct jit_entry *jit_names_at(const struct jit_names *names, uint64_t address,
				     uint64_t time);

#endif
