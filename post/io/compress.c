// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/io/compress.h"

#include <glib.h>
#include <lzma.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#define SCRATCH_BYTES 65536
#define GZIP_LEVEL 4
#define XZ_PRESET 1
#define XZ_BLOCK_BYTES (8 << 20)

/* zlib has no threads. Pieces that end in a sync flush join into one deflate stream. */
struct gzip_piece {
	GByteArray *bytes; /* The input, and then the output. */
	size_t input_size;
	uint32_t crc;
	bool last;
	bool failed;
	GAsyncQueue *done;
};

struct gzip {
	struct compressor base;
	GThreadPool *workers;
	GQueue pieces;
	uint32_t crc;
	uint32_t size;
};

static void gzip_deflate(void *item, G_GNUC_UNUSED void *context)
{
	struct gzip_piece *piece = item;
	g_autoptr(GByteArray) input = piece->bytes;
	z_stream stream = { .next_in = input->data, .avail_in = input->len };

	piece->crc = crc32(0, input->data, input->len);
	piece->bytes = g_byte_array_set_size(g_byte_array_new(), compressBound(input->len) + 64);
	stream.next_out = piece->bytes->data;
	stream.avail_out = piece->bytes->len;
	piece->failed = deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, -MAX_WBITS, MAX_MEM_LEVEL,
				     Z_DEFAULT_STRATEGY) != Z_OK ||
			deflate(&stream, piece->last ? Z_FINISH : Z_SYNC_FLUSH) < 0;
	g_byte_array_set_size(piece->bytes, stream.total_out);
	deflateEnd(&stream);
	g_async_queue_push(piece->done, piece);
}

static bool gzip_retire_oldest(struct gzip *gzip, bool keep)
{
	struct gzip_piece *oldest = g_queue_pop_head(&gzip->pieces);
	g_autofree struct gzip_piece *piece = g_async_queue_pop(oldest->done);

	if (keep)
		gzip->base.sink(gzip->base.context, piece->bytes->data, piece->bytes->len);
	gzip->crc = crc32_combine(gzip->crc, piece->crc, piece->input_size);
	gzip->size += piece->input_size;
	g_byte_array_unref(piece->bytes);
	g_async_queue_unref(piece->done);
	return !piece->failed;
}

static bool gzip_write(struct compressor *self, const void *data, size_t size, bool last)
{
	struct gzip *gzip = (struct gzip *)self;
	struct gzip_piece *piece = g_new0(struct gzip_piece, 1);
	unsigned int in_flight = last ? 0 : 2 * g_thread_pool_get_max_threads(gzip->workers);

	piece->bytes = g_byte_array_append(g_byte_array_new(), data, size);
	piece->input_size = size;
	piece->last = last;
	piece->done = g_async_queue_new();
	g_queue_push_tail(&gzip->pieces, piece);
	g_thread_pool_push(gzip->workers, piece, NULL);
	while (gzip->pieces.length > in_flight)
		if (!gzip_retire_oldest(gzip, true))
			return false;
	if (last) {
		uint32_t trailer[] = { GUINT32_TO_LE(gzip->crc), GUINT32_TO_LE(gzip->size) };

		self->sink(self->context, trailer, sizeof(trailer));
	}
	return true;
}

static void gzip_free(struct compressor *self)
{
	struct gzip *gzip = (struct gzip *)self;

	while (gzip->pieces.length)
		gzip_retire_oldest(gzip, false);
	g_thread_pool_free(gzip->workers, false, true);
	g_free(gzip);
}

static struct compressor *gzip_new(compress_sink_fn *sink, void *context)
{
	static const uint8_t header[] = { 0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 3 };
	struct gzip *gzip = g_new0(struct gzip, 1);

	gzip->base = (struct compressor){ gzip_write, gzip_free, sink, context };
	gzip->workers = g_thread_pool_new(gzip_deflate, NULL, g_get_num_processors(), false, NULL);
	sink(context, header, sizeof(header));
	return &gzip->base;
}

struct xz {
	struct compressor base;
	lzma_stream stream;
};

static bool xz_write(struct compressor *self, const void *data, size_t size, bool last)
{
	lzma_stream *stream = &((struct xz *)self)->stream;
	uint8_t scratch[SCRATCH_BYTES];
	lzma_ret status = LZMA_OK;

	stream->next_in = data;
	stream->avail_in = size;
	while (status == LZMA_OK && (last || stream->avail_in)) {
		stream->next_out = scratch;
		stream->avail_out = sizeof(scratch);
		status = lzma_code(stream, last ? LZMA_FINISH : LZMA_RUN);
		self->sink(self->context, scratch, sizeof(scratch) - stream->avail_out);
	}
	return status == LZMA_OK || status == LZMA_STREAM_END;
}

static void xz_free(struct compressor *self)
{
	lzma_end(&((struct xz *)self)->stream);
	g_free(self);
}

static struct compressor *xz_new(compress_sink_fn *sink, void *context)
{
	struct xz *xz = g_new0(struct xz, 1);
	lzma_mt options = {
		.threads = g_get_num_processors(),
		.block_size = XZ_BLOCK_BYTES,
		.preset = XZ_PRESET,
		.check = LZMA_CHECK_CRC32,
	};

	xz->base = (struct compressor){ xz_write, xz_free, sink, context };
	if (lzma_stream_encoder_mt(&xz->stream, &options) == LZMA_OK)
		return &xz->base;
	xz_free(&xz->base);
	return NULL;
}

struct zstd {
	struct compressor base;
	ZSTD_CCtx *stream;
};

static bool zstd_write(struct compressor *self, const void *data, size_t size, bool last)
{
	ZSTD_inBuffer input = { data, size, 0 };
	uint8_t scratch[SCRATCH_BYTES];
	size_t left;

	do {
		ZSTD_outBuffer output = { scratch, sizeof(scratch), 0 };

		left = ZSTD_compressStream2(((struct zstd *)self)->stream, &output, &input,
					    last ? ZSTD_e_end : ZSTD_e_continue);
		if (ZSTD_isError(left))
			return false;
		self->sink(self->context, scratch, output.pos);
	} while (last ? left : input.pos < size);
	return true;
}

static void zstd_free(struct compressor *self)
{
	ZSTD_freeCCtx(((struct zstd *)self)->stream);
	g_free(self);
}

static struct compressor *zstd_new(compress_sink_fn *sink, void *context)
{
	ZSTD_CCtx *stream = ZSTD_createCCtx();

	if (!stream)
		return NULL;
	ZSTD_CCtx_setParameter(stream, ZSTD_c_nbWorkers, g_get_num_processors());
	ZSTD_CCtx_setParameter(stream, ZSTD_c_checksumFlag, 1);

	struct zstd *zstd = g_new(struct zstd, 1);

	*zstd = (struct zstd){ { zstd_write, zstd_free, sink, context }, stream };
	return &zstd->base;
}

static const struct compression {
	const char *suffix;
	struct compressor *(*create)(compress_sink_fn *sink, void *context);
} compressions[] = { { ".gz", gzip_new }, { ".xz", xz_new }, { ".zst", zstd_new } };

static const struct compression *find_compression(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(compressions); i++)
		if (g_str_has_suffix(path, compressions[i].suffix))
			return &compressions[i];
	return NULL;
}

const char *compress_suffix(const char *path)
{
	const struct compression *compression = find_compression(path);

	return path + strlen(path) - (compression ? strlen(compression->suffix) : 0);
}

struct nrm_error *compressor_new(const char *path, compress_sink_fn *sink, void *context,
				 struct compressor **ret)
{
	const struct compression *compression = find_compression(path);

	*ret = compression ? compression->create(sink, context) : NULL;
	if (g_str_has_suffix(path, ".bz2"))
		return nrm_error_new("post does not write bzip2; end the name in .gz, .xz or .zst");
	return compression && !*ret ? nrm_error_no_memory() : NULL;
}
