// SPDX-License-Identifier: MIT
#include "libnrm/write/file.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define INDEX_CHUNK_BYTES ((size_t)16384 * NRM_INDEX_ENTRY_BYTES)

static struct nrm_error *write_failed(const struct nrm_file *file, int code)
{
	return nrm_error_remedy(nrm_error_os(code, "cannot write the trace past byte %llu",
					     (unsigned long long)file->size),
				"free some space or write to another file system");
}

static struct nrm_error *write_all(struct nrm_file *file, const uint8_t *data, size_t size)
{
	while (size) {
		ssize_t written = TEMP_FAILURE_RETRY(write(file->fd, data, size));

		if (written <= 0)
			return write_failed(file, written ? errno : ENOSPC);
		data += written;
		size -= written;
		file->size += written;
	}
	return NULL;
}

struct nrm_error *nrm_file_start(struct nrm_file *file, int fd)
{
	uint8_t preamble[NRM_PREAMBLE_BYTES];

	*file = (struct nrm_file){ .fd = fd };
	nrm_preamble(NRM_FORMAT_VERSION, preamble);
	return write_all(file, preamble, sizeof(preamble));
}

struct nrm_error *nrm_file_start_copy(struct nrm_file *file, int fd, const struct nrm_file *other)
{
	*file = (struct nrm_file){ .fd = fd };
	nrm_bytes_append(&file->index, other->index.data, other->index.size);
	for (off_t copied = 0; file->size < other->size; file->size = copied) {
		ssize_t sent = TEMP_FAILURE_RETRY(
			sendfile(fd, other->fd, &copied, other->size - file->size));

		if (sent <= 0)
			return write_failed(file, sent ? errno : EIO);
	}
	return NULL;
}

struct nrm_error *nrm_file_append(struct nrm_file *file, const struct nrm_bytes *packed)
{
	uint8_t offset[8];

	nrm_store64(offset, file->size);
	nrm_bytes_append(&file->index, offset, sizeof(offset));
	nrm_bytes_append(&file->index, packed->data, NRM_CHUNK_HEADER_BYTES);
	if (file->index.failed)
		return nrm_error_no_memory();
	return write_all(file, packed->data, packed->size);
}

struct nrm_error *nrm_file_append_sections(struct nrm_file *file, struct nrm_chunk chunk,
					   const struct nrm_bytes sections[NRM_SECTION_COUNT])
{
	struct nrm_bytes packed = { 0 };
	ZSTD_CCtx *zstd = ZSTD_createCCtx();
	struct nrm_error *error =
		zstd && nrm_chunk_pack(zstd, NRM_PACK_FAST, &chunk, NULL, sections, &packed)
			? nrm_file_append(file, &packed)
			: nrm_error_no_memory();

	ZSTD_freeCCtx(zstd);
	nrm_bytes_free(&packed);
	return error;
}

struct nrm_error *nrm_file_end(struct nrm_file *file)
{
	struct nrm_chunk chunk = { .kind = NRM_CHUNK_END, .payload_bytes = 8 };
	uint8_t end[NRM_END_BYTES];
	size_t listed = file->index.size; /* The index does not list its own chunks. */

	nrm_store64(end + NRM_CHUNK_HEADER_BYTES, file->size);
	for (size_t at = 0; at < listed; at += INDEX_CHUNK_BYTES) {
		const struct nrm_bytes part[NRM_SECTION_COUNT] = { {
			.data = file->index.data + at,
			.size = listed - at < INDEX_CHUNK_BYTES ? listed - at : INDEX_CHUNK_BYTES,
		} };

		NRM_TRY(nrm_file_append_sections(
			file, (struct nrm_chunk){ .kind = NRM_CHUNK_INDEX }, part));
	}
	chunk.checksum = nrm_checksum(end + NRM_CHUNK_HEADER_BYTES, chunk.payload_bytes);
	nrm_chunk_header_store(&chunk, end);
	return write_all(file, end, sizeof(end));
}
