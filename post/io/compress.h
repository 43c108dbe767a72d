/* SPDX-License-Identifier: GPL-3.0-or-later */
/* One gzip, xz or zstd stream, compressed on all cores. */
#ifndef POST_IO_COMPRESS_H
#define POST_IO_COMPRESS_H

#include "libnrm/error.h"

typedef void compress_sink_fn(void *context, const void *data, size_t size);

struct compressor {
	/* `last` ends the stream. False when the library fails, which means a lack of memory. */
	bool (*write)(struct compressor *self, const void *data, size_t size, bool last);
	void (*free)(struct compressor *self);
	compress_sink_fn *sink;
	void *context;
};

/* The end of `path` if that names a compression, else the empty string at its end. */
const char *compress_suffix(const char *path);
/* *ret is NULL when the path asks for no compression. */
NRM_MUST_CHECK struct nrm_error *compressor_new(const char *path, compress_sink_fn *sink,
						void *context, struct compressor **ret);

#endif
