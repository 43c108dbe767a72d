// SPDX-License-Identifier: MIT
#include "libnrm/bytes.h"

#include <nrm.h>
#include <stdlib.h>

uint8_t *nrm_bytes_grow(struct nrm_bytes *bytes, size_t more)
{
	if (bytes->failed)
		return NULL;
	size_t capacity = bytes->size * 2 + more + 64;
	uint8_t *data = realloc(bytes->data, capacity);

	if (!data) {
		bytes->failed = true;
		return NULL;
	}
	bytes->data = data;
	bytes->capacity = capacity;
	return data + bytes->size;
}

void nrm_bytes_append(struct nrm_bytes *bytes, const void *data, size_t size)
{
	uint8_t *to = size ? nrm_bytes_reserve(bytes, size) : NULL;

	if (!to)
		return;
	memcpy(to, data, size);
	bytes->size += size;
}

void nrm_bytes_number(struct nrm_bytes *bytes, uint64_t value)
{
	uint8_t *to = nrm_bytes_reserve(bytes, NRM_LONGEST_NUMBER);

	if (to)
		bytes->size = nrm_put_number(to, value) - bytes->data;
}

void nrm_bytes_text(struct nrm_bytes *bytes, const char *text)
{
	if (text)
		nrm_bytes_append(bytes, text, strnlen(text, NRM_MAX_TEXT));
	nrm_bytes_append(bytes, "", 1);
}

void nrm_bytes_free(struct nrm_bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct nrm_bytes){ 0 };
}

const uint8_t *nrm_input_take(struct nrm_input *input, size_t size)
{
	const uint8_t *taken = input->next;

	if (input->failed || (size_t)(input->end - taken) < size) {
		input->failed = true;
		return NULL;
	}
	if (size)
		input->next += size;
	return taken;
}

uint64_t nrm_input_long_number(struct nrm_input *input, uint64_t most)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64 && nrm_input_more(input); shift += 7) {
		uint8_t byte = *input->next++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (value > most)
			break;
		if (!(byte & 0x80))
			return value;
	}
	input->failed = true;
	return 0;
}

const char *nrm_input_text(struct nrm_input *input)
{
	size_t left = input->end - input->next;
	size_t length = left ? strnlen((const char *)input->next, left) : 0;

	if (length > NRM_MAX_TEXT)
		input->failed = true;
	const char *text = (const char *)nrm_input_take(input, length + 1);

	return text ? text : "";
}
