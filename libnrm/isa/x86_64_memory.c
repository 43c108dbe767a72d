/* SPDX-License-Identifier: MIT */
/* Turns Zydis's memory operands into the accesses that the processor really makes. */
#include <string.h>

#include "libnrm/isa/x86_64.h"

#define XSAVE_HEADER_OFFSET 512
#define XSAVE_LEAST_BYTES 576
#define CACHE_LINE_BYTES 64

static const struct x86_operand no_operand = {
	.segment = X86_NO_REG,
	.base = X86_NO_REG,
	.index = X86_NO_REG,
	.extra = X86_NO_REG,
};

enum x86_reg x86_general_register(ZydisRegister reg)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return X86_NO_REG;
	return whole - ZYDIS_REGISTER_RAX;
}

static bool only_names_memory(const ZydisDecodedInstruction *insn)
{
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_WIDENOP:
	case ZYDIS_CATEGORY_PREFETCH:
	case ZYDIS_CATEGORY_PREFETCHWT1:
	case ZYDIS_CATEGORY_CLDEMOTE:
	case ZYDIS_CATEGORY_CLFLUSHOPT:
	case ZYDIS_CATEGORY_CLWB:
	case ZYDIS_CATEGORY_INTERRUPT:
		return true;
	case ZYDIS_CATEGORY_GATHER:
	case ZYDIS_CATEGORY_SCATTER:
		return insn->opcode == 0xc6 || insn->opcode == 0xc7; /* Their prefetching forms. */
	default:
		return insn->mnemonic == ZYDIS_MNEMONIC_CLFLUSH ||
		       insn->mnemonic == ZYDIS_MNEMONIC_INVLPG ||
		       insn->mnemonic == ZYDIS_MNEMONIC_UD0 || insn->mnemonic == ZYDIS_MNEMONIC_UD1;
	}
}

/* Either prefix repeats any string instruction, also where the manual pairs only one with it. */
static bool repeats(const ZydisDecodedInstruction *insn)
{
	if (insn->meta.category != ZYDIS_CATEGORY_STRINGOP &&
	    insn->meta.category != ZYDIS_CATEGORY_IOSTRINGOP)
		return false;
	for (unsigned int i = 0; i < insn->raw.prefix_count; i++) {
		if (insn->raw.prefixes[i].value == 0xf2 || insn->raw.prefixes[i].value == 0xf3)
			return true;
	}
	return false;
}

static struct x86_operand stack_operand(enum x86_reg base, int64_t displacement, uint32_t size)
{
	struct x86_operand operand = no_operand;

	operand.base = base;
	operand.displacement = displacement;
	operand.size = size;
	return operand;
}

static struct x86_operand address_of(const ZydisDecodedInstruction *insn,
				     const ZydisDecodedOperand *source, uint64_t address)
{
	struct x86_operand operand = no_operand;
	uint32_t size = source->size / 8;
	enum x86_reg base = x86_general_register(source->mem.base);

	/* No prefix changes the width or the segment of an implied stack access. */
	if (source->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
	    (base == X86_RSP || base == X86_RBP)) {
		bool pushes = source->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

		return stack_operand(base, pushes ? -(int64_t)size : 0, size);
	}
	operand.size = size;
	operand.base = base;
	operand.index = x86_general_register(source->mem.index);
	operand.shift = source->mem.scale ? __builtin_ctz(source->mem.scale) : 0;
	operand.displacement = source->mem.disp.value;
	if (source->mem.base == ZYDIS_REGISTER_RIP || source->mem.base == ZYDIS_REGISTER_EIP) {
		operand.displacement = (uint64_t)operand.displacement + address + insn->length;
		operand.flags |= NRM_OPERAND_RELATIVE;
	}
	if (insn->address_width == 32)
		operand.flags |= NRM_OPERAND_ADDRESS32;
	if (source->mem.segment == ZYDIS_REGISTER_FS)
		operand.segment = X86_FS_BASE;
	else if (source->mem.segment == ZYDIS_REGISTER_GS)
		operand.segment = X86_GS_BASE;
	return operand;
}

static void split_into_lanes(struct x86_operand *operand, unsigned int lanes, ZydisRegister mask)
{
	operand->form = NRM_OPERAND_MASKED;
	operand->lanes = lanes;
	operand->size /= lanes;
	operand->extra = ZydisRegisterGetId(mask);
	if (ZydisRegisterGetClass(mask) != ZYDIS_REGCLASS_MASK)
		operand->flags |= NRM_OPERAND_SIGN_MASK;
}

static void shape_gather(const struct x86_decoded *decoded, const ZydisDecodedOperand *source,
			 struct x86_operand *operand)
{
	const ZydisDecodedInstruction *insn = &decoded->insn;
	unsigned int index_bytes = insn->opcode & 1 ? 8 : 4;
	unsigned int widest = index_bytes > operand->size ? index_bytes : operand->size;

	operand->form = NRM_OPERAND_GATHER;
	operand->index = ZydisRegisterGetId(source->mem.index);
	operand->lanes = insn->avx.vector_length / 8 / widest;
	if (index_bytes == 4)
		operand->flags |= NRM_OPERAND_INDEX32;
	if (insn->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX) {
		operand->extra = ZydisRegisterGetId(insn->avx.mask.reg);
	} else {
		operand->extra = ZydisRegisterGetId(decoded->operands[2].reg.value);
		operand->flags |= NRM_OPERAND_SIGN_MASK;
	}
}

/* Permutes and the like read all of their operand, whatever the mask of the result is. */
static bool reads_masked_lanes(const ZydisDecodedInstruction *insn)
{
	switch (insn->meta.exception_class) {
	case ZYDIS_EXCEPTION_CLASS_E1NF:
	case ZYDIS_EXCEPTION_CLASS_E2NF:
	case ZYDIS_EXCEPTION_CLASS_E3NF:
	case ZYDIS_EXCEPTION_CLASS_E4NF:
	case ZYDIS_EXCEPTION_CLASS_E5NF:
	case ZYDIS_EXCEPTION_CLASS_E6NF:
	case ZYDIS_EXCEPTION_CLASS_E9NF:
	case ZYDIS_EXCEPTION_CLASS_E10NF:
	case ZYDIS_EXCEPTION_CLASS_E11NF:
		return true;
	default:
		return insn->avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID;
	}
}

static void shape_evex(const struct x86_decoded *decoded, const ZydisDecodedOperand *source,
		       struct x86_operand *operand)
{
	const ZydisDecodedInstruction *insn = &decoded->insn;
	const ZydisDecodedOperand *result = &decoded->operands[0];
	unsigned int lanes = source->element_count;

	if (insn->avx.mask.reg <= ZYDIS_REGISTER_K0 || !lanes)
		return;
	if (source != result && reads_masked_lanes(insn))
		return;
	/* A dot product has more elements in memory than lanes. */
	if (result->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    ZydisRegisterGetClass(result->reg.value) != ZYDIS_REGCLASS_MASK &&
	    result->element_count && result->element_count < lanes)
		lanes = result->element_count;
	split_into_lanes(operand, lanes, insn->avx.mask.reg);
	if (insn->meta.category == ZYDIS_CATEGORY_COMPRESS ||
	    insn->meta.category == ZYDIS_CATEGORY_EXPAND)
		operand->twist = X86_TWIST_PACKED;
}

static void shape(const struct x86_decoded *decoded, const ZydisDecodedOperand *source,
		  struct x86_operand *operand)
{
	const ZydisDecodedOperand *second = &decoded->operands[1];

	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_POP:
		/* The destination's address is computed after the stack pointer has moved. */
		if (source == &decoded->operands[0] && operand->base == X86_RSP)
			operand->displacement += operand->size;
		break;
	case ZYDIS_MNEMONIC_XLAT:
		operand->index = X86_RAX;
		operand->shift = 0;
		operand->twist = X86_TWIST_BYTE_INDEX;
		break;
	case ZYDIS_MNEMONIC_BT:
	case ZYDIS_MNEMONIC_BTC:
	case ZYDIS_MNEMONIC_BTR:
	case ZYDIS_MNEMONIC_BTS:
		if (second->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			operand->extra = x86_general_register(second->reg.value);
			operand->twist = X86_TWIST_BIT_OFFSET;
		}
		break;
	case ZYDIS_MNEMONIC_MASKMOVQ:
		operand->twist = X86_TWIST_MMX_MASK;
		/* fallthrough */
	case ZYDIS_MNEMONIC_MASKMOVDQU:
	case ZYDIS_MNEMONIC_VMASKMOVDQU:
		split_into_lanes(operand, operand->size, second->reg.value);
		break;
	case ZYDIS_MNEMONIC_VMASKMOVPS:
	case ZYDIS_MNEMONIC_VPMASKMOVD:
		split_into_lanes(operand, operand->size / 4, second->reg.value);
		break;
	case ZYDIS_MNEMONIC_VMASKMOVPD:
	case ZYDIS_MNEMONIC_VPMASKMOVQ:
		split_into_lanes(operand, operand->size / 8, second->reg.value);
		break;
	case ZYDIS_MNEMONIC_TILELOADD:
	case ZYDIS_MNEMONIC_TILELOADDT1:
	case ZYDIS_MNEMONIC_TILESTORED:
		operand->twist = X86_TWIST_UNKNOWN;
		break;
	default:
		if (source->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
			shape_gather(decoded, source, operand);
		else if (decoded->insn.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX)
			shape_evex(decoded, source, operand);
		else if (!operand->size)
			operand->twist = X86_TWIST_UNKNOWN;
	}
}

static void add(struct x86_memory *memory, struct x86_operand operand, bool write)
{
	if (memory->count == X86_MAX_OPERANDS) {
		memory->operands[0].twist = X86_TWIST_UNKNOWN;
		return;
	}
	if (write)
		operand.flags |= NRM_OPERAND_WRITE;
	if (memory->repeats)
		operand.form = NRM_OPERAND_RANGE;
	if (operand.form == NRM_OPERAND_MASKED || operand.form == NRM_OPERAND_GATHER)
		memory->needs_vectors = true;
	if (operand.form == NRM_OPERAND_RANGE || operand.form == NRM_OPERAND_GATHER)
		memory->resumable = true;
	memory->operands[memory->count++] = operand;
}

static void add_enter(const struct x86_decoded *decoded, struct x86_memory *memory)
{
	int64_t word = decoded->insn.operand_width / 8;
	int64_t level = decoded->operands[1].imm.value.u % 32;

	add(memory, stack_operand(X86_RSP, -word, word), true);
	if (level > 1)
		add(memory, stack_operand(X86_RBP, -word * (level - 1), word * (level - 1)), false);
	if (level > 0)
		add(memory, stack_operand(X86_RSP, -word * (level + 1), word * level), true);
}

/* Only the area itself tells a restore its layout, so it counts as the smaller, compact one. */
static void add_save_area(struct x86_operand area, bool compact, bool saves,
			  struct x86_memory *memory)
{
	if (saves && !compact) {
		struct x86_operand saved_components = area;

		saved_components.displacement += XSAVE_HEADER_OFFSET;
		saved_components.size = 8;
		add(memory, saved_components, false);
	}
	area.size = XSAVE_LEAST_BYTES;
	area.twist = compact ? X86_TWIST_XSAVE_COMPACT : X86_TWIST_XSAVE;
	add(memory, area, saves);
}

/* Instructions whose operands in Zydis are not their accesses. */
static bool add_special(const struct x86_decoded *decoded, uint64_t address,
			struct x86_memory *memory)
{
	const ZydisDecodedInstruction *insn = &decoded->insn;
	struct x86_operand line = stack_operand(X86_RAX, 0, CACHE_LINE_BYTES);

	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_ENTER:
		add_enter(decoded, memory);
		return true;
	case ZYDIS_MNEMONIC_CLZERO:
		line.twist = X86_TWIST_LINE;
		line.flags = insn->address_width == 32 ? NRM_OPERAND_ADDRESS32 : 0;
		add(memory, line, true);
		return true;
	case ZYDIS_MNEMONIC_XSAVE:
	case ZYDIS_MNEMONIC_XSAVE64:
	case ZYDIS_MNEMONIC_XSAVEOPT:
	case ZYDIS_MNEMONIC_XSAVEOPT64:
		add_save_area(address_of(insn, decoded->operands, address), false, true, memory);
		return true;
	case ZYDIS_MNEMONIC_XSAVEC:
	case ZYDIS_MNEMONIC_XSAVEC64:
	case ZYDIS_MNEMONIC_XSAVES:
	case ZYDIS_MNEMONIC_XSAVES64:
		add_save_area(address_of(insn, decoded->operands, address), true, true, memory);
		return true;
	case ZYDIS_MNEMONIC_XRSTOR:
	case ZYDIS_MNEMONIC_XRSTOR64:
	case ZYDIS_MNEMONIC_XRSTORS:
	case ZYDIS_MNEMONIC_XRSTORS64:
		add_save_area(address_of(insn, decoded->operands, address), true, false, memory);
		return true;
	default:
		return only_names_memory(insn);
	}
}

static void add_operands(const struct x86_decoded *decoded, uint64_t address, bool write,
			 struct x86_memory *memory)
{
	unsigned int actions =
		write ? ZYDIS_OPERAND_ACTION_MASK_WRITE : ZYDIS_OPERAND_ACTION_MASK_READ;

	for (unsigned int i = 0; i < decoded->insn.operand_count; i++) {
		const ZydisDecodedOperand *source = &decoded->operands[i];
		struct x86_operand operand;

		if (source->type != ZYDIS_OPERAND_TYPE_MEMORY || !(source->actions & actions) ||
		    (source->mem.type != ZYDIS_MEMOP_TYPE_MEM &&
		     source->mem.type != ZYDIS_MEMOP_TYPE_VSIB))
			continue;
		operand = address_of(&decoded->insn, source, address);
		shape(decoded, source, &operand);
		/* Zydis calls a store that merges under a mask a read too. */
		if (!write && operand.lanes && (source->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		add(memory, operand, write);
	}
}

static enum nrm_operand_form hint_form(const ZydisDecodedInstruction *insn)
{
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_PREFETCH:
	case ZYDIS_CATEGORY_PREFETCHWT1:
		return NRM_OPERAND_PREFETCH;
	case ZYDIS_CATEGORY_CLDEMOTE:
	case ZYDIS_CATEGORY_CLFLUSHOPT:
	case ZYDIS_CATEGORY_CLWB:
		return NRM_OPERAND_FLUSH;
	default:
		return insn->mnemonic == ZYDIS_MNEMONIC_CLFLUSH ? NRM_OPERAND_FLUSH : 0;
	}
}

static void add_hint(const struct x86_decoded *decoded, uint64_t address, struct x86_memory *memory)
{
	const ZydisDecodedInstruction *insn = &decoded->insn;
	enum nrm_operand_form form = hint_form(insn);

	if (!form || decoded->operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY)
		return;
	memory->hint = address_of(insn, decoded->operands, address);
	memory->hint.form = form;
	memory->hint.size = 1;
	if (insn->mnemonic == ZYDIS_MNEMONIC_PREFETCHW ||
	    insn->mnemonic == ZYDIS_MNEMONIC_PREFETCHWT1)
		memory->hint.flags |= NRM_OPERAND_WRITE;
}

void x86_memory(const struct x86_decoded *decoded, uint64_t address, struct x86_memory *ret)
{
	memset(ret, 0, sizeof(*ret));
	add_hint(decoded, address, ret);
	if (add_special(decoded, address, ret))
		return;
	ret->repeats = repeats(&decoded->insn);
	add_operands(decoded, address, false, ret);
	add_operands(decoded, address, true, ret);
}
