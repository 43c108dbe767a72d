/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * Buffered output. "-" is standard output; a name that ends in .gz, .xz or .zst is compressed as
 * one stream. A regular file appears under its name only once output_close() has succeeded. The
 * first failure is kept, later data is dropped, and output_close() reports it.
 */
#ifndef POST_IO_OUTPUT_H
#define POST_IO_OUTPUT_H

#include <glib.h>
#include <stdio.h>
#include <string.h>

#include "libnrm/error.h"

/* The most that output_reserve() gives. */
#define OUTPUT_MAX_RESERVE 65536

struct output {
	char *at;
	char *end;
	struct nrm_error *error; /* A long report stops early when this is set. */
};

NRM_MUST_CHECK struct nrm_error *output_open(const char *path, struct output **ret);
/* For a format that is always compressed: `suffix`, such as ".gz", stands for that of the path. */
NRM_MUST_CHECK struct nrm_error *output_open_as(const char *path, const char *suffix,
						struct output **ret);
/* Appends to a string, at each output_flush(). End it with output_discard(). */
struct output *output_open_text(GString *text);
/* Frees it, also on failure. To have written nothing is a failure. */
NRM_MUST_CHECK struct nrm_error *output_close(struct output *out);
/* Frees it and leaves an earlier file of that name as it was. Accepts NULL. */
void output_discard(struct output *out);
/* Closes it when `error` is NULL, else discards it. Returns the first failure. */
NRM_MUST_CHECK struct nrm_error *output_finish(struct output *out, struct nrm_error *error);

/* For a library that writes the file itself. It makes the file private. */
int output_private_fd(struct output *out);
/* Whether the path is standard output, a pipe or a device, which cannot stand for several files. */
bool output_is_stream(const char *path);

void output_flush(struct output *out);
void output_write(struct output *out, const void *data, size_t size);
void output_printf(struct output *out, const char *format, ...) NRM_PRINTF(2, 3);
/* Text from a trace, with each control character replaced, so that it cannot break a line. */
void output_printable(struct output *out, const char *text);
/* An unbuffered stream onto the same output, for libraries that want one. Do not close it. */
FILE *output_stream(struct output *out);

static inline void output_text(struct output *out, const char *text)
{
	output_write(out, text, strlen(text));
}

/* Room for `size` bytes. Afterwards, set out->at to the end of what was written. */
static inline char *output_reserve(struct output *out, size_t size)
{
	if (G_UNLIKELY((size_t)(out->end - out->at) < size))
		output_flush(out);
	return out->at;
}

static inline void output_char(struct output *out, char c)
{
	*output_reserve(out, 1) = c;
	out->at++;
}

#endif
