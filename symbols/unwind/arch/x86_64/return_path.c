/* SPDX-License-Identifier: MIT */
/* Follows code without unwind rules to its return, and notes what it does to the stack. */
#include <Zydis/Zydis.h>
#include <glib.h>

#include "symbols/unwind/arch.h"

#define MOST_INSNS 1024
#define MOST_BRANCHES 64
#define UNKNOWN 0xff

/* What the stack or frame pointer held at the start, plus a number. */
struct value {
	uint8_t slot; /* Or UNKNOWN */
	int64_t offset;
};

struct path {
	uint64_t address;
	struct value rsp, rbp;
	struct value popped[16]; /* From where, by the instruction set's register numbers. */
};

struct search {
	const struct code_range *code;
	uint64_t bytes_start;
	size_t bytes_size;
	uint8_t bytes[512];
	struct path branches[MOST_BRANCHES]; /* Each target that was met. */
	size_t branch_count;
	unsigned int insn_count;
};

static bool decode(struct search *search, uint64_t address, ZydisDecodedInstruction *insn,
		   ZydisDecodedOperand *operands)
{
	ZydisDecoder decoder;

	if (address < search->code->start || address >= search->code->end ||
	    ++search->insn_count > MOST_INSNS)
		return false;
	if (address < search->bytes_start ||
	    address + ZYDIS_MAX_INSTRUCTION_LENGTH > search->bytes_start + search->bytes_size) {
		search->bytes_start = address;
		search->bytes_size = search->code->read(search->code->context, address,
							search->bytes, sizeof(search->bytes));
	}
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	address -= search->bytes_start;
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, search->bytes + address,
						   search->bytes_size - address, insn, operands));
}

static struct value value_of(const struct path *path, ZydisRegister reg, int64_t plus)
{
	struct value value = reg == ZYDIS_REGISTER_RSP	 ? path->rsp
			     : reg == ZYDIS_REGISTER_RBP ? path->rbp
							 : (struct value){ UNKNOWN, 0 };

	value.offset += plus;
	return value;
}

static struct value result_of(const struct path *path, ZydisMnemonic mnemonic, ZydisRegister target,
			      const ZydisDecodedOperand *source)
{
	bool immediate = source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	if (mnemonic == ZYDIS_MNEMONIC_ADD && immediate)
		return value_of(path, target, source->imm.value.s);
	if (mnemonic == ZYDIS_MNEMONIC_SUB && immediate)
		return value_of(path, target, -source->imm.value.s);
	if (mnemonic == ZYDIS_MNEMONIC_MOV && source->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return value_of(path, source->reg.value, 0);
	if (mnemonic == ZYDIS_MNEMONIC_LEA && source->mem.index == ZYDIS_REGISTER_NONE)
		return value_of(path, source->mem.base, source->mem.disp.value);
	return (struct value){ UNKNOWN, 0 };
}

static void pop(struct path *path, ZydisRegister reg)
{
	if (reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15)
		path->popped[reg - ZYDIS_REGISTER_RAX] = path->rsp;
	if (reg == ZYDIS_REGISTER_RBP)
		path->rbp.slot = UNKNOWN;
	path->rsp.offset += 8;
}

static void execute(struct path *path, const ZydisDecodedInstruction *insn,
		    const ZydisDecodedOperand *operands)
{
	ZydisRegister target = operands->type == ZYDIS_OPERAND_TYPE_REGISTER ? operands->reg.value
									     : ZYDIS_REGISTER_NONE;
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, target);

	if (insn->meta.category == ZYDIS_CATEGORY_PUSH || insn->mnemonic == ZYDIS_MNEMONIC_PUSHFQ) {
		path->rsp.offset -= 8;
	} else if (insn->meta.category == ZYDIS_CATEGORY_POP ||
		   insn->mnemonic == ZYDIS_MNEMONIC_POPFQ) {
		pop(path, target);
	} else if (insn->mnemonic == ZYDIS_MNEMONIC_LEAVE) {
		path->rsp = path->rbp;
		pop(path, ZYDIS_REGISTER_RBP);
	} else if ((whole == ZYDIS_REGISTER_RSP || whole == ZYDIS_REGISTER_RBP) &&
		   (operands->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)) {
		*(whole == ZYDIS_REGISTER_RSP ? &path->rsp : &path->rbp) =
			result_of(path, insn->mnemonic, target, &operands[1]);
	}
}

static void add_branch(struct search *search, const struct path *path, uint64_t target)
{
	for (size_t i = 0; i < search->branch_count; i++)
		if (search->branches[i].address == target)
			return;
	if (search->branch_count < MOST_BRANCHES) {
		search->branches[search->branch_count] = *path;
		search->branches[search->branch_count++].address = target;
	}
}

/* Goes straight on. True when that ends in a return whose address is known to be at path->rsp. */
static bool follow(struct search *search, struct path *path)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;

	while (decode(search, path->address, &insn, operands)) {
		ZydisInstructionCategory category = insn.meta.category;

		path->address += insn.length;
		if (category == ZYDIS_CATEGORY_RET)
			return path->rsp.slot != UNKNOWN;
		if ((category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR) &&
		    operands->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			add_branch(search, path, path->address + operands->imm.value.s);
		if (category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_INTERRUPT ||
		    insn.mnemonic == ZYDIS_MNEMONIC_UD2 || insn.mnemonic == ZYDIS_MNEMONIC_HLT)
			break;
		if (insn.operand_count)
			execute(path, &insn, operands);
	}
	return false;
}

bool arch_find_return(const struct code_range *code, uint64_t address, struct frame_layout *ret)
{
	static const uint8_t slots[16] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };
	g_autofree struct search *search = g_new0(struct search, 1);
	struct path start = { .rsp.slot = unwind_arch.stack_slot,
			      .rbp.slot = unwind_arch.chain_slot };

	search->code = code;
	add_branch(search, &start, address);
	for (size_t i = 0; i < search->branch_count; i++) {
		struct path path = search->branches[i];

		if (!follow(search, &path))
			continue;
		ret->base = path.rsp.slot;
		ret->size = path.rsp.offset + 8;
		ret->saved[unwind_arch.return_slot] = -8;
		for (size_t reg = 0; reg < G_N_ELEMENTS(slots); reg++)
			if (path.popped[reg].slot == ret->base &&
			    slots[reg] != unwind_arch.stack_slot)
				ret->saved[slots[reg]] = path.popped[reg].offset - ret->size;
		return true;
	}
	return false;
}
