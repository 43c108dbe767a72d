// SPDX-License-Identifier: MIT
#include "libnrm/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HEADER_CHECKSUM_AT (NRM_CHUNK_HEADER_BYTES - 4)
#define SECTION_HEADER_BYTES 8
#define SECTION_SLACK 8
/* Enough for zstd to see, and to remember, all of a base. */
#define BASE_WINDOW_LOG 24
#define BASE_HASH_LOG 18

#define NO_SIZE 0xf /* Fills the last pair. */
/* The shift of the byte that comes first in memory. */
#define FIRST_OF_PAIR (__BYTE_ORDER == __LITTLE_ENDIAN ? 0 : 8)

typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));
typedef uint16_t sixteen_pairs __attribute__((vector_size(32)));

uint64_t nrm_checksum(const void *data, size_t size)
{
	return XXH3_64bits(data, size);
}

void nrm_preamble(uint32_t version, uint8_t out[NRM_PREAMBLE_BYTES])
{
	nrm_store64(out, nrm_load64(NRM_MAGIC));
	nrm_store32(out + 8, version);
	nrm_store32(out + 12, ~version);
}

void nrm_chunk_header_store(const struct nrm_chunk *chunk, uint8_t out[NRM_CHUNK_HEADER_BYTES])
{
	nrm_store32(out, nrm_load32(NRM_CHUNK_SYNC));
	nrm_store32(out + 4, chunk->kind);
	nrm_store32(out + 8, chunk->payload_bytes);
	nrm_store32(out + 12, chunk->task);
	nrm_store64(out + 16, chunk->first_time);
	nrm_store64(out + 24, chunk->last_time);
	nrm_store64(out + 32, chunk->instructions);
	nrm_store64(out + 40, chunk->checksum);
	nrm_store32(out + 48, chunk->sequence);
	nrm_store32(out + HEADER_CHECKSUM_AT, nrm_checksum(out, HEADER_CHECKSUM_AT));
}

bool nrm_chunk_header_load(const uint8_t in[NRM_CHUNK_HEADER_BYTES], struct nrm_chunk *ret)
{
	if (nrm_load32(in) != nrm_load32(NRM_CHUNK_SYNC) ||
	    nrm_load32(in + HEADER_CHECKSUM_AT) != (uint32_t)nrm_checksum(in, HEADER_CHECKSUM_AT))
		return false;
	ret->kind = nrm_load32(in + 4);
	ret->payload_bytes = nrm_load32(in + 8);
	ret->task = nrm_load32(in + 12);
	ret->first_time = nrm_load64(in + 16);
	ret->last_time = nrm_load64(in + 24);
	ret->instructions = nrm_load64(in + 32);
	ret->checksum = nrm_load64(in + 40);
	ret->sequence = nrm_load32(in + 48);
	return ret->payload_bytes <= NRM_MAX_CHUNK_BYTES && ret->first_time <= ret->last_time &&
	       ret->instructions <= (uint64_t)NRM_MAX_CHUNK_BLOCKS * NRM_MAX_BLOCK_INSNS;
}

static size_t compress(ZSTD_CCtx *zstd, int level, const struct nrm_bytes *base,
		       const struct nrm_bytes *section, uint8_t *to, size_t room)
{
	if (!base || !base->size)
		return ZSTD_compressCCtx(zstd, to, room, section->data, section->size, level);
	ZSTD_CCtx_reset(zstd, ZSTD_reset_session_and_parameters);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, level);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, BASE_WINDOW_LOG);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, BASE_HASH_LOG);
	ZSTD_CCtx_refPrefix(zstd, base->data, base->size);
	return ZSTD_compress2(zstd, to, room, section->data, section->size);
}

static bool pack_section(ZSTD_CCtx *zstd, int level, const struct nrm_bytes *base,
			 const struct nrm_bytes *section, struct nrm_bytes *out)
{
	size_t room = ZSTD_compressBound(section->size);
	uint8_t *to = nrm_bytes_reserve(out, SECTION_HEADER_BYTES + room);
	size_t stored = 0;

	if (!to || section->failed)
		return false;
	if (section->size)
		stored = compress(zstd, level, base, section, to + SECTION_HEADER_BYTES, room);
	if (ZSTD_isError(stored))
		return false;
	nrm_store32(to, section->size);
	nrm_store32(to + 4, stored);
	out->size += SECTION_HEADER_BYTES + stored;
	return true;
}

bool nrm_chunk_pack(ZSTD_CCtx *zstd, int level, struct nrm_chunk *chunk,
		    const struct nrm_bytes *base,
		    const struct nrm_bytes sections[NRM_SECTION_COUNT], struct nrm_bytes *out)
{
	unsigned int count = NRM_SECTION_COUNT;

	while (count > 1 && !sections[count - 1].size && !sections[count - 1].failed)
		count--;
	out->size = 0;
	if (!nrm_bytes_reserve(out, NRM_CHUNK_HEADER_BYTES))
		return false;
	out->size = NRM_CHUNK_HEADER_BYTES;
	for (unsigned int i = 0; i < count; i++)
		if (!pack_section(zstd, level, base ? &base[i] : NULL, &sections[i], out))
			return false;
	chunk->payload_bytes = out->size - NRM_CHUNK_HEADER_BYTES;
	chunk->checksum = nrm_checksum(out->data + NRM_CHUNK_HEADER_BYTES, chunk->payload_bytes);
	nrm_chunk_header_store(chunk, out->data);
	return true;
}

void nrm_sizes_pair(struct nrm_bytes sections[NRM_SECTION_COUNT])
{
	struct nrm_bytes *sizes = &sections[NRM_SECTION_SIZES];
	struct nrm_bytes *paired = &sections[NRM_SECTION_PAIRED_SIZES];
	size_t count = (sizes->size + 1) / 2;

	if (!count || !nrm_bytes_reserve(sizes, sizeof(sixteen_pairs)) ||
	    !nrm_bytes_reserve(paired, count + sizeof(sixteen_bytes)))
		return;
	const uint8_t *from = sizes->data;
	uint8_t *to = paired->data;

	memset(sizes->data + sizes->size, NO_SIZE, sizeof(sixteen_pairs));
	for (size_t i = 0; i < count; i += sizeof(sixteen_bytes)) {
		sixteen_pairs pairs;

		memcpy(&pairs, from + 2 * i, sizeof(pairs));
		sixteen_bytes bytes = __builtin_convertvector(
			pairs >> FIRST_OF_PAIR | pairs >> (8 - FIRST_OF_PAIR) << 4, sixteen_bytes);

		memcpy(to + i, &bytes, sizeof(bytes));
	}
	paired->size = count;
	sizes->size = 0;
}

static bool unpair_sizes(struct nrm_bytes sections[NRM_SECTION_COUNT])
{
	struct nrm_bytes *sizes = &sections[NRM_SECTION_SIZES];
	struct nrm_bytes *paired = &sections[NRM_SECTION_PAIRED_SIZES];
	size_t count = paired->size;

	if (!count)
		return true;
	if (sizes->size || !nrm_bytes_reserve(paired, sizeof(sixteen_bytes)) ||
	    !nrm_bytes_reserve(sizes, 2 * count + sizeof(sixteen_pairs) + SECTION_SLACK))
		return false;
	const uint8_t *from = paired->data;
	uint8_t *to = sizes->data;

	for (size_t i = 0; i < count; i += sizeof(sixteen_bytes)) {
		sixteen_bytes bytes;

		memcpy(&bytes, from + i, sizeof(bytes));
		sixteen_pairs pairs = __builtin_convertvector(bytes, sixteen_pairs);

		pairs = (pairs & 0xf) << FIRST_OF_PAIR | pairs >> 4 << (8 - FIRST_OF_PAIR);
		memcpy(to + 2 * i, &pairs, sizeof(pairs));
	}
	sizes->size = 2 * count - (to[2 * count - 1] == NO_SIZE);
	memset(to + sizes->size, 0, SECTION_SLACK);
	paired->size = 0;
	return true;
}

bool nrm_chunk_unpack(ZSTD_DCtx *zstd, const struct nrm_chunk *chunk, const uint8_t *payload,
		      unsigned int wanted, const struct nrm_bytes *base,
		      struct nrm_bytes sections[NRM_SECTION_COUNT])
{
	struct nrm_input in = nrm_input_over(payload, chunk->payload_bytes);
	size_t allowed = NRM_MAX_CHUNK_BYTES;

	if (nrm_checksum(payload, chunk->payload_bytes) != chunk->checksum)
		return false;
	for (unsigned int i = 0; i < NRM_SECTION_COUNT; i++) {
		const uint8_t *header =
			nrm_input_more(&in) ? nrm_input_take(&in, SECTION_HEADER_BYTES) : NULL;
		size_t size = header && wanted >> i & 1 ? nrm_load32(header) : 0;
		size_t stored = header ? nrm_load32(header + 4) : 0;
		const uint8_t *frame = nrm_input_take(&in, stored);

		sections[i].size = 0;
		if (in.failed || size > allowed)
			return false;
		uint8_t *to = nrm_bytes_reserve(&sections[i], size + SECTION_SLACK);

		if (to && size && base)
			ZSTD_DCtx_refPrefix(zstd, base[i].data, base[i].size);
		if (!to || (size && ZSTD_decompressDCtx(zstd, to, size, frame, stored) != size))
			return false;
		memset(to + size, 0, SECTION_SLACK);
		sections[i].size = size;
		allowed -= size;
	}
	return unpair_sizes(sections);
}

void nrm_sections_free(struct nrm_bytes sections[NRM_SECTION_COUNT])
{
	for (unsigned int i = 0; i < NRM_SECTION_COUNT; i++)
		nrm_bytes_free(&sections[i]);
}

void nrm_event_store(struct nrm_bytes sections[NRM_SECTION_COUNT], const struct nrm_event *event,
		     uint64_t previous_time)
{
	struct nrm_bytes *out = &sections[NRM_SECTION_MAIN];
	uint8_t *to = nrm_bytes_reserve(out, (3 + NRM_EVENT_NUMBERS) * NRM_LONGEST_NUMBER);
	unsigned int count = NRM_EVENT_NUMBERS;

	if (!to)
		return;
	while (count && !event->numbers[count - 1])
		count--;
	to = nrm_put_number(to, event->kind);
	*to++ = count;
	for (unsigned int i = 0; i < count; i++)
		to = nrm_put_number(to, event->numbers[i]);
	out->size = to - out->data;
	if (event->text && *event->text)
		nrm_bytes_text(out, event->text);
	else
		out->data[out->size++] = 0;
	if (nrm_event_data_size(event))
		nrm_bytes_append(out, event->data, nrm_event_data_size(event));
	nrm_bytes_number(&sections[NRM_SECTION_TIMES], event->time - previous_time);
}

void nrm_run_store(struct nrm_bytes sections[NRM_SECTION_COUNT], uint64_t elapsed, uint64_t blocks,
		   uint64_t instructions)
{
	struct nrm_bytes *out = &sections[NRM_SECTION_MAIN];
	uint8_t *to = nrm_bytes_reserve(out, 3 * NRM_LONGEST_NUMBER);

	if (!to)
		return;
	*to++ = NRM_EVENT_RUN;
	*to++ = 2;
	to = nrm_put_number(nrm_put_number(to, blocks), instructions);
	*to++ = 0;
	out->size = to - out->data;
	nrm_bytes_number(&sections[NRM_SECTION_TIMES], elapsed);
}

void nrm_event_load(struct nrm_event_input *input, struct nrm_event *event)
{
	struct nrm_input *in = &input->events;

	event->kind = nrm_input_number(in, UINT32_MAX);
	event->time +=
		nrm_input_number(input->times_apart ? &input->times : in, UINT64_MAX - event->time);
	unsigned int count = nrm_input_number(in, UINT8_MAX);

	memset(event->numbers, 0, sizeof(event->numbers));
	for (unsigned int i = 0; i < count; i++) {
		uint64_t number = nrm_input_number(in, UINT64_MAX);

		if (i < NRM_EVENT_NUMBERS)
			event->numbers[i] = number;
	}
	if (nrm_input_more(in) && !*in->next)
		event->text = (const char *)in->next++;
	else
		event->text = nrm_input_text(in);
	event->data =
		nrm_event_data_size(event) ? nrm_input_take(in, nrm_event_data_size(event)) : NULL;
	in->failed |= input->times.failed;
}
