/* SPDX-License-Identifier: MIT */
/* The registers that have values, and how simple instructions move those. */
#include <string.h>

#include "libnrm/isa/x86_64.h"

#define BITS(first, count) ((((unsigned __int128)1 << (count)) - 1) << (first))

_Static_assert(X86_ID_MMX + 8 == NRM_REGISTER_LIMIT, "every register has an id");

unsigned int x86_register_id(enum x86_file file, unsigned int number)
{
	static const uint8_t first[] = {
		[X86_FILE_GENERAL] = 0,	       [X86_FILE_VECTOR] = X86_ID_VECTOR,
		[X86_FILE_MASK] = X86_ID_MASK, [X86_FILE_MMX] = X86_ID_MMX,
		[X86_FILE_X87] = X86_ID_X87,   [X86_FILE_MXCSR] = X86_ID_MXCSR,
	};

	return first[file] + number;
}

const char *nrm_register_name(uint32_t id, uint32_t size)
{
	static const char *const specials[] = { "fs_base", "gs_base", "rflags" };
	ZydisRegister vectors = size > 32   ? ZYDIS_REGISTER_ZMM0
				: size > 16 ? ZYDIS_REGISTER_YMM0
					    : ZYDIS_REGISTER_XMM0;

	if (id <= X86_R15)
		return ZydisRegisterGetString(ZYDIS_REGISTER_RAX + id);
	if (id < X86_ID_VECTOR)
		return specials[id - X86_FS_BASE];
	if (id < X86_ID_MASK)
		return ZydisRegisterGetString(vectors + id - X86_ID_VECTOR);
	if (id < X86_ID_X87)
		return ZydisRegisterGetString(ZYDIS_REGISTER_K0 + id - X86_ID_MASK);
	if (id < X86_ID_MXCSR)
		return ZydisRegisterGetString(ZYDIS_REGISTER_ST0 + id - X86_ID_X87);
	if (id == X86_ID_MXCSR)
		return "mxcsr";
	return id < NRM_REGISTER_LIMIT
		       ? ZydisRegisterGetString(ZYDIS_REGISTER_MM0 + id - X86_ID_MMX)
		       : NULL;
}

uint32_t nrm_register_id(const char *name)
{
	uint32_t size = *name == 'z' ? 64 : *name == 'y' ? 32 : 16, id = 0;

	while (id < NRM_REGISTER_LIMIT && strcmp(name, nrm_register_name(id, size)) != 0)
		id++;
	return id;
}

/* The id of the register whose lowest bytes an operand names, or X86_NO_REG. */
static uint8_t low_part_of(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    (operand->reg.value >= ZYDIS_REGISTER_AH && operand->reg.value <= ZYDIS_REGISTER_BH))
		return X86_NO_REG;
	switch (ZydisRegisterGetClass(operand->reg.value)) {
	case ZYDIS_REGCLASS_XMM:
	case ZYDIS_REGCLASS_YMM:
	case ZYDIS_REGCLASS_ZMM:
		return X86_ID_VECTOR + ZydisRegisterGetId(operand->reg.value);
	default:
		return x86_general_register(operand->reg.value);
	}
}

static bool is_plain_move(const ZydisDecodedInstruction *insn)
{
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_MOVNTI:
	case ZYDIS_MNEMONIC_MOVD:
	case ZYDIS_MNEMONIC_MOVQ:
	case ZYDIS_MNEMONIC_MOVSS:
	case ZYDIS_MNEMONIC_MOVSD:
	case ZYDIS_MNEMONIC_MOVAPS:
	case ZYDIS_MNEMONIC_MOVAPD:
	case ZYDIS_MNEMONIC_MOVUPS:
	case ZYDIS_MNEMONIC_MOVUPD:
	case ZYDIS_MNEMONIC_MOVDQA:
	case ZYDIS_MNEMONIC_MOVDQU:
	case ZYDIS_MNEMONIC_MOVNTDQ:
	case ZYDIS_MNEMONIC_VMOVD:
	case ZYDIS_MNEMONIC_VMOVQ:
	case ZYDIS_MNEMONIC_VMOVSS:
	case ZYDIS_MNEMONIC_VMOVSD:
	case ZYDIS_MNEMONIC_VMOVAPS:
	case ZYDIS_MNEMONIC_VMOVAPD:
	case ZYDIS_MNEMONIC_VMOVUPS:
	case ZYDIS_MNEMONIC_VMOVUPD:
	case ZYDIS_MNEMONIC_VMOVDQA:
	case ZYDIS_MNEMONIC_VMOVDQU:
	case ZYDIS_MNEMONIC_VMOVNTDQ:
		return insn->operand_count_visible == 2;
	default:
		return false;
	}
}

static void set_move(struct x86_meaning *meaning, enum x86_move move, uint8_t destination,
		     uint8_t source, uint64_t addend)
{
	meaning->move = move;
	meaning->destination = destination;
	meaning->source = source;
	meaning->addend = (int64_t)addend;
}

static void set_store(struct x86_meaning *meaning, const ZydisDecodedOperand *from)
{
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		set_move(meaning, X86_MOVE_STORE, X86_NO_REG, X86_NO_REG, from->imm.value.u);
	else if (low_part_of(from) != X86_NO_REG)
		set_move(meaning, X86_MOVE_STORE, X86_NO_REG, low_part_of(from), 0);
}

static void set_load(struct x86_meaning *meaning, uint8_t destination)
{
	if (destination != X86_NO_REG)
		set_move(meaning, X86_MOVE_LOAD, destination, X86_NO_REG, 0);
}

static void describe_move(const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
			  struct x86_meaning *meaning)
{
	uint8_t destination = low_part_of(to), source = low_part_of(from);

	if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
		set_store(meaning, from);
	else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
		set_load(meaning, destination);
	else if (destination <= X86_R15 && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		 to->size >= 32)
		set_move(meaning, X86_MOVE_COPY, destination, X86_NO_REG,
			 to->size == 32 ? (uint32_t)from->imm.value.u : from->imm.value.u);
	else if (destination != X86_NO_REG && source != X86_NO_REG)
		set_move(meaning,
			 destination <= X86_R15 && source <= X86_R15 && from->size == 64
				 ? X86_MOVE_COPY
				 : X86_MOVE_NARROW,
			 destination, source, 0);
}

static void describe_arithmetic(const struct x86_decoded *decoded, uint64_t end,
				struct x86_meaning *meaning)
{
	const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
	ZydisMnemonic mnemonic = decoded->insn.mnemonic;
	uint8_t destination = low_part_of(to);

	if (destination > X86_R15 || to->size < 32)
		return;
	if (mnemonic == ZYDIS_MNEMONIC_XOR && low_part_of(from) == destination)
		set_move(meaning, X86_MOVE_COPY, destination, X86_NO_REG, 0);
	if (to->size != 64 || mnemonic == ZYDIS_MNEMONIC_XOR)
		return;
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		set_move(meaning, X86_MOVE_COPY, destination, destination,
			 mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.u : -from->imm.value.u);
	} else if (mnemonic == ZYDIS_MNEMONIC_LEA && !from->mem.index &&
		   decoded->insn.address_width == 64) {
		meaning->relative = from->mem.base == ZYDIS_REGISTER_RIP;
		set_move(meaning, X86_MOVE_COPY, destination, x86_general_register(from->mem.base),
			 from->mem.disp.value + (meaning->relative ? end : 0));
	}
}

static void describe_by_name(const struct x86_decoded *decoded, uint64_t end,
			     struct x86_meaning *meaning)
{
	const ZydisDecodedInstruction *insn = &decoded->insn;
	const ZydisDecodedOperand *first = &decoded->operands[0];
	int32_t word = insn->operand_width / 8;

	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		meaning->stack_change = -word;
		set_store(meaning, first);
		break;
	case ZYDIS_MNEMONIC_POP:
		meaning->stack_change = low_part_of(first) == X86_RSP ? 0 : word;
		set_load(meaning, low_part_of(first));
		break;
	case ZYDIS_MNEMONIC_CALL:
		meaning->stack_change = -8;
		meaning->relative = true;
		set_move(meaning, X86_MOVE_STORE, X86_NO_REG, X86_NO_REG, end);
		break;
	case ZYDIS_MNEMONIC_RET:
		meaning->stack_change = 8 + (uint16_t)insn->raw.imm[0].value.u;
		break;
	case ZYDIS_MNEMONIC_LEAVE:
		meaning->stack_change = word;
		meaning->leaves = true;
		set_load(meaning, X86_RBP);
		break;
	case ZYDIS_MNEMONIC_STOSB:
	case ZYDIS_MNEMONIC_STOSW:
	case ZYDIS_MNEMONIC_STOSD:
	case ZYDIS_MNEMONIC_STOSQ:
		set_move(meaning, X86_MOVE_STORE, X86_NO_REG, X86_RAX, 0);
		break;
	case ZYDIS_MNEMONIC_XCHG:
	case ZYDIS_MNEMONIC_XADD:
		if (first->type == ZYDIS_OPERAND_TYPE_MEMORY)
			set_load(meaning, low_part_of(first + 1));
		break;
	case ZYDIS_MNEMONIC_CMPXCHG:
		if (first->type == ZYDIS_OPERAND_TYPE_MEMORY)
			set_load(meaning, X86_RAX);
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_XOR:
	case ZYDIS_MNEMONIC_LEA:
		describe_arithmetic(decoded, end, meaning);
		break;
	case ZYDIS_MNEMONIC_VZEROUPPER:
		meaning->clears_all_upper = true;
		break;
	case ZYDIS_MNEMONIC_VZEROALL:
	case ZYDIS_MNEMONIC_FXRSTOR:
	case ZYDIS_MNEMONIC_FXRSTOR64:
	case ZYDIS_MNEMONIC_XRSTOR:
	case ZYDIS_MNEMONIC_XRSTOR64:
		meaning->unlisted = true;
		meaning->written |= BITS(X86_ID_VECTOR, NRM_REGISTER_LIMIT - X86_ID_VECTOR);
		break;
	default:
		if (is_plain_move(insn))
			describe_move(first, first + 1, meaning);
	}
}

void x86_meaning(const struct x86_decoded *decoded, uint64_t address, struct x86_meaning *ret)
{
	struct x86_register written[X86_MAX_WRITTEN];
	unsigned int count = x86_written_registers(decoded, written);
	struct x86_memory memory;
	const struct x86_operand *first = &memory.operands[0];

	x86_memory(decoded, address, &memory);
	*ret = (struct x86_meaning){
		.destination = X86_NO_REG,
		.source = X86_NO_REG,
		.clears_upper = decoded->insn.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY,
		.base = memory.count ? first->base : X86_NO_REG,
		.index = memory.count && first->form != NRM_OPERAND_GATHER ? first->index
									   : X86_NO_REG,
		.offset = first->displacement,
	};
	ret->tells = ret->base != X86_NO_REG && first->form == NRM_OPERAND_PLAIN && !first->twist &&
		     first->index == X86_NO_REG && first->segment == X86_NO_REG &&
		     !(first->flags & NRM_OPERAND_ADDRESS32);
	for (unsigned int i = 0; i < count; i++)
		ret->written |= BITS(x86_register_id(written[i].file, written[i].number), 1);
	/* The x87 registers are a stack, which shares its bytes with those of MMX. */
	if (decoded->insn.meta.category == ZYDIS_CATEGORY_X87_ALU ||
	    ret->written & (BITS(X86_ID_X87, 8) | BITS(X86_ID_MMX, 8))) {
		ret->unlisted = true;
		ret->written |= BITS(X86_ID_X87, 8) | BITS(X86_ID_MMX, 8);
	}
	describe_by_name(decoded, address + decoded->insn.length, ret);
}
