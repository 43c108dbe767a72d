// SPDX-License-Identifier: MIT
#include "swtrace/tracer/arch/aarch64/address.h"

#include "libnrm/isa/aarch64.h"
#include "swtrace/tracer/arch/aarch64/registers.h"

#define TAG_GRANULE 16
#define POST_INDEXED 1

static bool is_literal(uint32_t word)
{
	return a64_matches(word, 0x3b000000, 0x18000000);
}

static bool has_index(uint32_t word)
{
	return a64_matches(word, 0x3b200c00, 0x38200800);
}

static uint64_t scaled_index(uint32_t word, unsigned int size, const struct cpu *cpu)
{
	uint64_t index = a64_x(word, A64_RM) ? cpu->raw[a64_bits(word, A64_RM, 5)] : 0;

	if (!a64_bits(word, 13, 1))
		index = a64_bits(word, 15, 1) ? (uint64_t)(int64_t)(int32_t)index : (uint32_t)index;
	return a64_bits(word, 12, 1) ? index * size : index;
}

static int64_t pair_offset(uint32_t word, unsigned int size)
{
	bool stores_tag = a64_matches(word, 0xc4400000, 0x40000000);

	if (a64_bits(word, 23, 2) == POST_INDEXED)
		return 0;
	return a64_signed_bits(word, 15, 7) * (stores_tag ? TAG_GRANULE : size / 2);
}

static uint64_t offset_of(uint32_t word, unsigned int size, const struct cpu *cpu)
{
	int64_t unscaled = a64_bits(word, 10, 2) == POST_INDEXED ? 0 : a64_signed_bits(word, 12, 9);

	if (has_index(word))
		return scaled_index(word, size, cpu);
	if (a64_matches(word, 0x3a000000, 0x28000000))
		return pair_offset(word, size);
	if (a64_matches(word, 0x3b000000, 0x39000000))
		return (uint64_t)a64_bits(word, 10, 12) * size;
	if (a64_matches(word, 0xff200000, 0xd9200000))
		return unscaled * TAG_GRANULE;
	if (a64_matches(word, 0x3b200000, 0x38000000) || a64_matches(word, 0x3f200c00, 0x19000000))
		return unscaled;
	if (a64_matches(word, 0xff200400, 0xf8200400)) /* ldraa, ldrab */
		return (a64_signed_bits(word, 22, 1) * 512 + a64_bits(word, 12, 9)) *
		       sizeof(uint64_t);
	return 0;
}

uint64_t address_of_access(uint32_t word, unsigned int size, const struct cpu *cpu)
{
	unsigned int base = a64_bits(word, A64_RN, 5);

	if (is_literal(word))
		return cpu->pc + a64_signed_bits(word, 5, 19) * sizeof(word);
	return (base == WORD_SP ? cpu->sp : cpu->raw[base]) + offset_of(word, size, cpu);
}

uint32_t address_registers(uint32_t word)
{
	if (is_literal(word))
		return 0;
	return 1U << a64_bits(word, A64_RN, 5) |
	       (has_index(word) ? 1U << a64_bits(word, A64_RM, 5) : 0);
}
