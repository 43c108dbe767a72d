// SPDX-License-Identifier: MIT
#include "libnrm/read/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libnrm/distant.h"

#define SEARCH_WINDOW 65536

void nrm_damage_note(struct nrm_damage *damage, uint64_t offset, const char *fault)
{
	if (damage->text[0] && damage->offset <= offset)
		return;
	damage->offset = offset;
	snprintf(damage->text, sizeof(damage->text), "%s at byte %llu", fault,
		 (unsigned long long)offset);
}

bool nrm_damage_judge(struct nrm_damage *damage, const struct nrm_chunk *chunk,
		      enum nrm_chunk_state state)
{
	if (state == NRM_CHUNK_MENDED || state == NRM_CHUNK_DAMAGED)
		nrm_damage_note(damage, chunk->offset, "a chunk is damaged");
	return nrm_chunk_is_usable(state);
}

/* An unreadable sector counts as damage, like any other. */
static size_t read_at(const struct nrm_source *source, uint64_t offset, void *to, size_t size)
{
	ssize_t got = TEMP_FAILURE_RETRY(pread(source->fd, to, size, offset));

	return got < 0 ? 0 : got;
}

static bool header_at(const struct nrm_source *source, uint64_t offset, struct nrm_chunk *ret)
{
	uint8_t header[NRM_CHUNK_HEADER_BYTES];

	ret->offset = offset;
	return read_at(source, offset, header, sizeof(header)) == sizeof(header) &&
	       nrm_chunk_header_load(header, ret);
}

static uint64_t chunk_end(const struct nrm_chunk *chunk)
{
	return chunk->offset + NRM_CHUNK_HEADER_BYTES + chunk->payload_bytes;
}

static enum nrm_chunk_state failure_of(const struct nrm_unpacker *unpacker,
				       const struct nrm_bytes *sections)
{
	for (unsigned int i = 0; i < NRM_SECTION_COUNT; i++)
		if (sections[i].failed)
			return NRM_CHUNK_NO_MEMORY;
	return unpacker->spare.failed ? NRM_CHUNK_NO_MEMORY : NRM_CHUNK_DAMAGED;
}

static enum nrm_chunk_state unpack(const struct nrm_source *source, const struct nrm_chunk *chunk,
				   struct nrm_unpacker *unpacker, const struct nrm_bytes *base,
				   struct nrm_bytes *sections)
{
	size_t size = chunk_end(chunk) - chunk->offset;
	uint8_t *stored = nrm_bytes_reserve(&unpacker->stored, size);
	uint8_t header[NRM_CHUNK_HEADER_BYTES];

	if (!unpacker->zstd)
		unpacker->zstd = ZSTD_createDCtx();
	if (!stored || !unpacker->zstd)
		return NRM_CHUNK_NO_MEMORY;
	if (read_at(source, chunk->offset, stored, size) != size)
		return NRM_CHUNK_DAMAGED;
	if (!nrm_chunk_unpack(unpacker->zstd, chunk, stored + sizeof(header), ~unpacker->unwanted,
			      base, sections))
		return failure_of(unpacker, sections);
	nrm_chunk_header_store(chunk, header);
	return memcmp(header, stored, sizeof(header)) ? NRM_CHUNK_MENDED : NRM_CHUNK_WHOLE;
}

static int compare_numbers(const void *left, const void *right)
{
	const struct nrm_chunk *a = left, *b = right;

	return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

/* When the copy is damaged, the chunk of which it is a copy stands in. */
static enum nrm_chunk_state unpack_base(const struct nrm_source *source,
					const struct nrm_chunk *chunk,
					struct nrm_unpacker *unpacker)
{
	const struct nrm_chunk *chunks = NRM_ITEMS(source->chunks, struct nrm_chunk);
	const struct nrm_chunk *copy =
		source->bases.size ? bsearch(chunk, source->bases.data,
					     NRM_ITEM_COUNT(source->bases, struct nrm_chunk),
					     sizeof(*chunk), compare_numbers)
				   : NULL;
	struct nrm_bytes *sections = unpacker->base_sections;

	unpacker->base = 0;
	unpacker->base_unwanted = unpacker->unwanted;
	if (!copy)
		return NRM_CHUNK_DAMAGED;
	enum nrm_chunk_state state = unpack(source, copy, unpacker, NULL, sections);

	for (; state == NRM_CHUNK_DAMAGED && chunks->offset < copy->offset; chunks++) {
		if (chunks->checksum != copy->checksum)
			continue;
		if (!nrm_chunk_is_usable(unpack(source, chunks, unpacker, NULL, sections)))
			break;
		state = NRM_CHUNK_MENDED;
	}
	if (nrm_chunk_is_usable(state) && !nrm_distant_fold(sections, &unpacker->spare))
		return failure_of(unpacker, sections);
	if (state == NRM_CHUNK_WHOLE)
		unpacker->base = chunk->sequence;
	return state;
}

enum nrm_chunk_state nrm_source_unpack(const struct nrm_source *source,
				       const struct nrm_chunk *chunk, struct nrm_unpacker *unpacker)
{
	if (chunk->kind != NRM_CHUNK_EVENTS || !chunk->sequence)
		return unpack(source, chunk, unpacker, NULL, unpacker->sections);
	enum nrm_chunk_state base =
		unpacker->base == chunk->sequence && unpacker->base_unwanted == unpacker->unwanted
			? NRM_CHUNK_WHOLE
			: unpack_base(source, chunk, unpacker);

	if (!nrm_chunk_is_usable(base))
		return base;
	enum nrm_chunk_state own =
		unpack(source, chunk, unpacker, unpacker->base_sections, unpacker->sections);

	if (nrm_chunk_is_usable(own) && !nrm_distant_unfold(unpacker->sections, &unpacker->spare))
		return failure_of(unpacker, unpacker->sections);
	return own == NRM_CHUNK_WHOLE ? base : own;
}

void nrm_unpacker_free(struct nrm_unpacker *unpacker)
{
	ZSTD_freeDCtx(unpacker->zstd);
	nrm_bytes_free(&unpacker->stored);
	nrm_sections_free(unpacker->sections);
	nrm_sections_free(unpacker->base_sections);
	nrm_bytes_free(&unpacker->spare);
}

static bool has_room_for_chunk(const struct nrm_source *source)
{
	return NRM_ITEM_COUNT(source->chunks, struct nrm_chunk) < NRM_MAX_CHUNKS;
}

/* The entries must cover the file without a hole, so that no byte goes unchecked. */
static bool add_entries(struct nrm_source *source, const struct nrm_bytes *entries,
			uint64_t *covered)
{
	if (entries->size % NRM_INDEX_ENTRY_BYTES)
		return false;
	for (size_t at = 0; at < entries->size; at += NRM_INDEX_ENTRY_BYTES) {
		struct nrm_chunk chunk = { .offset = nrm_load64(entries->data + at) };

		if (chunk.offset != *covered ||
		    !nrm_chunk_header_load(entries->data + at + 8, &chunk) ||
		    chunk_end(&chunk) > source->size || !has_room_for_chunk(source))
			return false;
		nrm_bytes_append(&source->chunks, &chunk, sizeof(chunk));
		*covered = chunk_end(&chunk);
	}
	return true;
}

static bool load_index(struct nrm_source *source, struct nrm_unpacker *unpacker)
{
	uint64_t end = source->size - NRM_END_BYTES, covered = NRM_PREAMBLE_BYTES;
	struct nrm_chunk chunk;
	uint8_t start[8];

	if (source->size < NRM_END_BYTES || !header_at(source, end, &chunk) ||
	    chunk.kind != NRM_CHUNK_END ||
	    read_at(source, source->size - sizeof(start), start, sizeof(start)) != sizeof(start) ||
	    nrm_checksum(start, sizeof(start)) != chunk.checksum)
		return false;
	for (uint64_t at = nrm_load64(start); at != end; at = chunk_end(&chunk))
		if (at > end || !header_at(source, at, &chunk) || chunk.kind != NRM_CHUNK_INDEX ||
		    nrm_source_unpack(source, &chunk, unpacker) != NRM_CHUNK_WHOLE ||
		    !add_entries(source, &unpacker->sections[NRM_SECTION_MAIN], &covered))
			return false;
	return covered == nrm_load64(start);
}

/* The offset of the next sound header, or the file's size. */
static uint64_t find_header(const struct nrm_source *source, uint64_t from)
{
	uint8_t window[SEARCH_WINDOW + NRM_CHUNK_HEADER_BYTES];
	struct nrm_chunk chunk;

	for (; from < source->size; from += SEARCH_WINDOW) {
		size_t size = read_at(source, from, window, sizeof(window));

		for (size_t at = 0; at + NRM_CHUNK_HEADER_BYTES <= size; at++)
			if (window[at] == NRM_CHUNK_SYNC[0] &&
			    nrm_chunk_header_load(window + at, &chunk))
				return from + at;
	}
	return source->size;
}

static struct nrm_error *scan(struct nrm_source *source)
{
	uint64_t at = NRM_PREAMBLE_BYTES, index_start = 0;
	struct nrm_chunk chunk = { 0 };

	source->chunks.size = 0;
	while (at < source->size && chunk.kind != NRM_CHUNK_END) {
		bool sound = header_at(source, at, &chunk);

		if (sound ? chunk_end(&chunk) > source->size
			  : source->size - at < NRM_CHUNK_HEADER_BYTES) {
			nrm_damage_note(&source->damage, at, "the file is cut short in the chunk");
			return NULL;
		}
		if (!sound) {
			nrm_damage_note(&source->damage, at, "a chunk is damaged");
			chunk.kind = 0;
			at = find_header(source, at + 1);
			continue;
		}
		if (!has_room_for_chunk(source))
			return nrm_error_new(
				"%s has more than %u chunks, which is past the format's limit; record it again in parts",
				source->path, NRM_MAX_CHUNKS);
		if (chunk.kind == NRM_CHUNK_INDEX && !index_start)
			index_start = at;
		nrm_bytes_append(&source->chunks, &chunk, sizeof(chunk));
		at = chunk_end(&chunk);
	}
	if (chunk.kind != NRM_CHUNK_END)
		nrm_damage_note(&source->damage, source->size,
				"the file is cut short or unfinished");
	else if (at < source->size)
		nrm_damage_note(&source->damage, at, "other data follows the trace");
	else
		nrm_damage_note(&source->damage, index_start, "the index is damaged");
	return NULL;
}

static struct nrm_error *check_preamble(struct nrm_source *source)
{
	uint8_t found[NRM_PREAMBLE_BYTES] = { 0 }, expected[NRM_PREAMBLE_BYTES];
	size_t size = read_at(source, 0, found, sizeof(found));
	uint32_t version = nrm_load32(found + 8);
	struct nrm_chunk chunk;

	nrm_preamble(version == 1 ? 1 : NRM_FORMAT_VERSION, expected);
	if (!size)
		return nrm_error_new("%s is empty; record it again with swtrace", source->path);
	if (!memcmp(found, expected, size))
		return NULL;
	if (!memcmp(found, NRM_MAGIC, NRM_MAGIC_BYTES) && version == ~nrm_load32(found + 12))
		return nrm_error_new(
			"%s has format version %u, and this pitrace reads up to version %u; upgrade pitrace",
			source->path, version, NRM_FORMAT_VERSION);
	if (header_at(source, NRM_PREAMBLE_BYTES, &chunk)) {
		nrm_damage_note(&source->damage, 0, "the preamble is damaged");
		return NULL;
	}
	if (!memcmp(found, "NRM2", 4))
		return nrm_error_new(
			"%s has the NRM2 layout of IBM's ITrace, which pitrace cannot read; use that tool's post, or record again with swtrace",
			source->path);
	if (!memcmp(found, NRM_MAGIC, 4))
		return nrm_error_new(
			"%s is a trace whose line ends were converted; copy it again in binary mode",
			source->path);
	return nrm_error_new(
		"%s is not a pitrace trace; name a file that swtrace or it_teardown wrote",
		source->path);
}

struct nrm_error *nrm_source_open(struct nrm_source *source, const char *path)
{
	struct nrm_unpacker unpacker = { 0 };
	struct stat status;

	*source = (struct nrm_source){ .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) };
	if (source->fd < 0 || fstat(source->fd, &status)) {
		int code = errno;

		return nrm_error_remedy(nrm_error_os(code, "cannot open %s", path), "%s",
					code == EACCES
						? "traces are private, so ask its owner to share it"
						: "check the name, or record it with swtrace");
	}
	if (!S_ISREG(status.st_mode))
		return nrm_error_new(
			"%s is not a regular file; a trace is read by seeking, so save it to a file first",
			path);
	source->size = status.st_size;
	source->path = strdup(path);
	if (!source->path)
		return nrm_error_no_memory();
	NRM_TRY(check_preamble(source));
	bool indexed = load_index(source, &unpacker);

	nrm_unpacker_free(&unpacker);
	if (!indexed)
		NRM_TRY(scan(source));
	for (size_t i = 0; i < NRM_ITEM_COUNT(source->chunks, struct nrm_chunk); i++) {
		const struct nrm_chunk *chunk = &NRM_ITEMS(source->chunks, struct nrm_chunk)[i];

		if (chunk->kind == NRM_CHUNK_BASE)
			nrm_bytes_append(&source->bases, chunk, sizeof(*chunk));
	}
	return source->chunks.failed || source->bases.failed ? nrm_error_no_memory() : NULL;
}

void nrm_source_close(struct nrm_source *source)
{
	if (source->fd >= 0)
		close(source->fd);
	free(source->path);
	nrm_bytes_free(&source->chunks);
	nrm_bytes_free(&source->bases);
}
