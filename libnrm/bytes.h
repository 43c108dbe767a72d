/* SPDX-License-Identifier: MIT */
/* Growing buffers and bounded readers of them. Both remember a failure, so callers check once. */
#ifndef LIBNRM_BYTES_H
#define LIBNRM_BYTES_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct nrm_bytes {
	uint8_t *data;
	size_t size;
	size_t capacity;
	bool failed; /* Out of memory. */
};

uint8_t *nrm_bytes_grow(struct nrm_bytes *bytes, size_t more);

/* Room for `more` bytes at the end, which are not yet counted in `size`; or NULL. */
static inline uint8_t *nrm_bytes_reserve(struct nrm_bytes *bytes, size_t more)
{
	if (bytes->data && !bytes->failed && bytes->capacity - bytes->size >= more)
		return bytes->data + bytes->size;
	return nrm_bytes_grow(bytes, more);
}

#define NRM_LONGEST_NUMBER 10

/* Returns its end. */
static inline uint8_t *nrm_put_number(uint8_t *to, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*to++ = value | 0x80;
	*to++ = value;
	return to;
}

void nrm_bytes_append(struct nrm_bytes *bytes, const void *data, size_t size);
void nrm_bytes_number(struct nrm_bytes *bytes, uint64_t value);
/* NULL is empty. Text past NRM_MAX_TEXT is cut. */
void nrm_bytes_text(struct nrm_bytes *bytes, const char *text);
void nrm_bytes_free(struct nrm_bytes *bytes);

static inline void nrm_bytes_swap(struct nrm_bytes *a, struct nrm_bytes *b)
{
	struct nrm_bytes first = *a;

	*a = *b;
	*b = first;
}

/* A buffer as an array of `type`. */
#define NRM_ITEMS(bytes, type) ((type *)(void *)(bytes).data)
#define NRM_ITEM_COUNT(bytes, type) ((bytes).size / sizeof(type))

struct nrm_input {
	const uint8_t *next;
	const uint8_t *end;
	bool failed; /* It ran out, or a value was out of range. */
};

static inline struct nrm_input nrm_input_over(const void *data, size_t size)
{
	return (struct nrm_input){ data, size ? (const uint8_t *)data + size : data, false };
}

static inline bool nrm_input_more(const struct nrm_input *input)
{
	return !input->failed && input->next != input->end;
}

/* On failure these return NULL, 0 and "". */
const uint8_t *nrm_input_take(struct nrm_input *input, size_t size);
uint64_t nrm_input_long_number(struct nrm_input *input, uint64_t most);
const char *nrm_input_text(struct nrm_input *input);

static inline uint64_t nrm_input_number(struct nrm_input *input, uint64_t most)
{
	if (nrm_input_more(input) && *input->next < 0x80 && *input->next <= most)
		return *input->next++;
	return nrm_input_long_number(input, most);
}

static inline uint64_t nrm_zigzag(uint64_t value)
{
	return (value << 1) ^ -(value >> 63);
}

static inline uint64_t nrm_unzigzag(uint64_t value)
{
	return (value >> 1) ^ -(value & 1);
}

#define NRM_EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

/* Its bytes without the leading zero ones. */
static inline unsigned int nrm_delta_size(uint64_t bits)
{
	return (71 - __builtin_clzll(bits | 1)) / 8 - !bits;
}

static inline uint32_t nrm_load32(const void *from)
{
	uint32_t value;

	memcpy(&value, from, sizeof(value));
	return le32toh(value);
}

static inline uint64_t nrm_load64(const void *from)
{
	uint64_t value;

	memcpy(&value, from, sizeof(value));
	return le64toh(value);
}

static inline void nrm_store32(void *to, uint32_t value)
{
	value = htole32(value);
	memcpy(to, &value, sizeof(value));
}

static inline void nrm_store64(void *to, uint64_t value)
{
	value = htole64(value);
	memcpy(to, &value, sizeof(value));
}

#endif
