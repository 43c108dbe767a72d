/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/arch/x86_64/assembler.h"

#include <string.h>

#define REX 0x40
#define MODRM(mode, reg, rm) ((mode) << 6 | ((reg)&7) << 3 | ((rm)&7))
#define RM_SIB 4
#define RM_DISPLACEMENT 5
/* Instructions are fetched in blocks of at least this size. */
#define FETCH_BYTES 16

struct assembler assembler_for(struct code *code, uint32_t probe)
{
	code->relocation_count = 0;
	return (struct assembler){ .code = code, .offset = code->start, .probe = probe };
}

static uint8_t *byte_at(const struct assembler *as, uint32_t offset)
{
	return as->code->bytes + (offset - as->code->start);
}

void note_relocation(struct assembler *as, uint32_t site, enum relocation_kind kind)
{
	as->code->relocations[as->code->relocation_count++] =
		(struct relocation){ site % CHUNK_BYTES, kind };
}

void translator_relocate(uint8_t *chunk, const struct relocation *relocations, unsigned int count,
			 uint64_t program_shift, uint64_t cache_shift)
{
	for (const struct relocation *at = relocations; at < relocations + count; at++) {
		uint32_t distance;
		uint64_t address;

		if (at->kind == RELOCATE_DISTANCE) {
			memcpy(&distance, chunk + at->site, sizeof(distance));
			distance += program_shift - cache_shift;
			memcpy(chunk + at->site, &distance, sizeof(distance));
		} else {
			memcpy(&address, chunk + at->site, sizeof(address));
			address += at->kind == RELOCATE_ADDRESS ? program_shift : -program_shift;
			memcpy(chunk + at->site, &address, sizeof(address));
		}
	}
}

struct recipe recipe_at(uint64_t pc)
{
	return (struct recipe){ .pc = pc, .saved = REG_BIT(POINTER_REG), .pointer = POINTER_REG };
}

void put_data(struct assembler *as, const void *bytes, size_t size)
{
	memcpy(byte_at(as, as->offset), bytes, size);
	as->offset += size;
}

void pad_to(struct assembler *as, uint32_t offset)
{
	while (as->offset < offset)
		put_data(as, "\xcc", 1);
}

static void put_byte(struct assembler *as, uint8_t byte)
{
	put_data(as, &byte, 1);
}

static void begin(struct assembler *as)
{
	if (as->offset == as->probe) {
		as->probed = as->state;
		as->probe_found = true;
	}
}

void put_bytes(struct assembler *as, const void *bytes, size_t size)
{
	begin(as);
	put_data(as, bytes, size);
}

static unsigned int high_bit(unsigned int reg)
{
	return reg <= X86_R15 ? reg >> 3 : 0;
}

static void put_rex(struct assembler *as, bool wide, unsigned int reg, unsigned int index,
		    unsigned int base)
{
	uint8_t bits = wide << 3 | high_bit(reg) << 2 | high_bit(index) << 1 | high_bit(base);

	if (bits)
		put_byte(as, REX | bits);
}

static void put_opcode(struct assembler *as, unsigned int opcode)
{
	if (opcode >> 8)
		put_byte(as, opcode >> 8);
	put_byte(as, opcode);
}

static void put_address_prefixes(struct assembler *as, const struct address *address)
{
	if (address->segment)
		put_byte(as, address->segment);
	if (address->narrow)
		put_byte(as, PREFIX_ADDRESS32);
}

static void put_address(struct assembler *as, unsigned int reg, const struct address *address,
			bool may_shorten)
{
	int32_t displacement = address->displacement;
	unsigned int index = address->index == X86_NO_REG ? RM_SIB : address->index;
	bool small = may_shorten && displacement == (int8_t)displacement;
	bool none = small && !displacement && (address->base & 7) != RM_DISPLACEMENT;
	unsigned int mode = none ? 0 : 2 - small;

	if (address->base == BASE_RIP) {
		put_byte(as, MODRM(0, reg, RM_DISPLACEMENT));
		displacement = (int32_t)((uint32_t)displacement - (as->offset + 4));
		mode = 2;
	} else if (address->base == X86_NO_REG) {
		put_byte(as, MODRM(0, reg, RM_SIB));
		put_byte(as, MODRM(address->shift, index, RM_DISPLACEMENT));
		mode = 2;
	} else if (address->index != X86_NO_REG || (address->base & 7) == RM_SIB) {
		put_byte(as, MODRM(mode, reg, RM_SIB));
		put_byte(as, MODRM(address->shift, index, address->base));
	} else {
		put_byte(as, MODRM(mode, reg, address->base));
	}
	put_data(as, &displacement, mode == 2 ? 4 : mode);
}

void put_memory(struct assembler *as, enum opcode opcode, bool wide, unsigned int reg,
		struct address address)
{
	begin(as);
	put_address_prefixes(as, &address);
	put_rex(as, wide, reg, address.index, address.base);
	put_opcode(as, opcode);
	put_address(as, reg, &address, true);
}

void put_registers(struct assembler *as, enum opcode opcode, bool wide, unsigned int reg,
		   enum x86_reg other)
{
	begin(as);
	put_rex(as, wide, reg, 0, other);
	put_opcode(as, opcode);
	put_byte(as, MODRM(3, reg, other));
}

static void put_with_register(struct assembler *as, unsigned int opcode, bool wide,
			      enum x86_reg reg)
{
	begin(as);
	put_rex(as, wide, 0, 0, reg);
	put_opcode(as, opcode + (reg & 7));
}

void put_constant(struct assembler *as, enum x86_reg reg, uint64_t value)
{
	put_with_register(as, 0xb8, true, reg);
	put_data(as, &value, sizeof(value));
}

void put_program_address(struct assembler *as, enum x86_reg reg, uint64_t address)
{
	put_constant(as, reg, address);
	note_relocation(as, as->offset - sizeof(address), RELOCATE_ADDRESS);
}

void put_negated_address(struct assembler *as, enum x86_reg reg, uint64_t address)
{
	put_constant(as, reg, -address);
	note_relocation(as, as->offset - sizeof(address), RELOCATE_NEGATED);
}

void put_pop(struct assembler *as, enum x86_reg reg)
{
	put_with_register(as, 0x58, false, reg);
}

void put_bswap(struct assembler *as, enum x86_reg reg)
{
	put_with_register(as, 0x0fc8, true, reg);
}

void put_mask_to_register(struct assembler *as, enum x86_reg reg, unsigned int mask, bool wide)
{
	/* kmovq, or kmovw, which needs no more than AVX-512F. */
	uint8_t bytes[] = { 0xc4, 0xe1 ^ high_bit(reg) << 7, wide ? 0xfb : 0x78, 0x93,
			    MODRM(3, reg, mask) };

	put_bytes(as, bytes, sizeof(bytes));
}

/* movups in whichever encoding reaches the register. */
void put_vector_store(struct assembler *as, struct address address, unsigned int vector,
		      unsigned int bytes, bool legacy)
{
	uint8_t extensions = (vector >> 3 & 1) << 7 | high_bit(address.base) << 5;

	begin(as);
	put_address_prefixes(as, &address);
	if (legacy) {
		put_rex(as, false, vector, 0, address.base);
		put_byte(as, 0x0f);
	} else if (vector < 16 && bytes < 64) {
		put_data(as, (uint8_t[]){ 0xc4, 0xe1 ^ extensions, 0x78 | (bytes / 32) << 2 }, 3);
	} else {
		put_data(as,
			 (uint8_t[]){ 0x62, 0xf1 ^ extensions ^ (vector & 16), 0x7c,
				      0x08 | (bytes / 32) << 5 },
			 4);
	}
	put_byte(as, 0x11);
	put_address(as, vector, &address, false);
}

void put_fixed_jump(struct assembler *as, uint32_t to)
{
	put_bytes(as, "\xe9", 1);
	as->offset += 4;
	patch_displacement(as, as->offset - 4, to);
}

uint32_t put_jump(struct assembler *as, unsigned int condition, uint32_t to)
{
	static const uint8_t nops[][3] = { { 0x90 }, { 0x66, 0x90 }, { 0x0f, 0x1f, 0x00 } };
	unsigned int opcode_bytes = condition == CONDITION_ALWAYS ? 1 : 2;
	unsigned int room = FETCH_BYTES - (as->offset + opcode_bytes) % FETCH_BYTES;
	uint32_t site;

	if (room < 4)
		put_bytes(as, nops[room - 1], room);
	begin(as);
	put_opcode(as, condition == CONDITION_ALWAYS ? 0xe9 : 0x0f80 + condition);
	site = as->offset;
	as->offset += 4;
	patch_displacement(as, site, to);
	return site;
}

uint32_t put_short_jump(struct assembler *as, uint8_t opcode, bool narrow, uint32_t to)
{
	begin(as);
	if (narrow)
		put_byte(as, PREFIX_ADDRESS32);
	put_byte(as, opcode);
	put_byte(as, to - (as->offset + 1));
	return as->offset - 1;
}

void patch_short_jump(struct assembler *as, uint32_t site)
{
	*byte_at(as, site) = as->offset - (site + 1);
}

void patch_displacement(struct assembler *as, uint32_t site, uint32_t to)
{
	uint32_t displacement = to - (site + 4);

	memcpy(byte_at(as, site), &displacement, sizeof(displacement));
}

void borrow(struct assembler *as, enum x86_reg reg)
{
	put_memory(as, OP_STORE, true, reg, in_slot(SAVED_SLOT(reg)));
	as->state.saved |= REG_BIT(reg);
}

void give_back(struct assembler *as, enum x86_reg reg)
{
	put_memory(as, OP_LOAD, true, reg, in_slot(SAVED_SLOT(reg)));
	as->state.saved &= ~REG_BIT(reg);
}
