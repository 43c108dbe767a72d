/* SPDX-License-Identifier: MIT */
/* Flow, category and registers of x86-64 instructions. */
#include "libnrm/isa/x86_64.h"

#include <string.h>

#include "libnrm/isa/arch.h"

enum {
	ID_GENERAL = NRM_REG_FLAGS + 1,
	ID_VECTOR = ID_GENERAL + 16,
	ID_MASK = ID_VECTOR + 32,
	ID_MMX = ID_MASK + 8,
	ID_X87 = ID_MMX + 8,
	ID_TILE = ID_X87 + 8,
	ID_SEGMENT = ID_TILE + 8,
	ID_OTHER = ID_SEGMENT + 6,
};

_Static_assert(ID_OTHER < NRM_REG_LIMIT, "register ids must stay below the limit");

bool x86_decode(const uint8_t *bytes, size_t size, struct x86_decoded *ret)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	/* Linux no longer enables the bounds instructions, so they run as nops. */
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
	if (!size ||
	    ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &ret->insn, ret->operands)))
		return false;
	/* Zydis 4.0 has it only read the flags. */
	if (ret->insn.mnemonic == ZYDIS_MNEMONIC_CMC)
		ret->operands[0].actions = ZYDIS_OPERAND_ACTION_READWRITE;
	return true;
}

static enum nrm_flow flow_of(const struct x86_decoded *decoded)
{
	bool direct = decoded->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return direct ? NRM_FLOW_JUMP : NRM_FLOW_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		return direct ? NRM_FLOW_CALL : NRM_FLOW_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_RET:
		return NRM_FLOW_RETURN;
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
		return NRM_FLOW_SYSCALL;
	case ZYDIS_MNEMONIC_INT:
		return decoded->operands[0].imm.value.u == 0x80 ? NRM_FLOW_SYSCALL : NRM_FLOW_TRAP;
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_UIRET:
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_SYSEXIT:
		return NRM_FLOW_INTERRUPT_RETURN;
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return NRM_FLOW_TRAP;
	default:
		/* Zydis files xend there too, which has no target. */
		return decoded->insn.meta.category == ZYDIS_CATEGORY_COND_BR && direct
			       ? NRM_FLOW_CONDITIONAL
			       : NRM_FLOW_NONE;
	}
}

/* Float is scalar arithmetic, in whichever registers; vector is packed. */
static enum nrm_category category_by_operands(const struct x86_decoded *decoded)
{
	enum nrm_category category = NRM_CATEGORY_INTEGER;

	for (unsigned int i = 0; i < decoded->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
			continue;
		switch (ZydisRegisterGetClass(operand->reg.value)) {
		case ZYDIS_REGCLASS_XMM:
			if (operand->element_count == 1 &&
			    operand->element_type >= ZYDIS_ELEMENT_TYPE_FLOAT16 &&
			    operand->element_type <= ZYDIS_ELEMENT_TYPE_FLOAT64)
				return NRM_CATEGORY_FLOAT;
			/* fallthrough */
		case ZYDIS_REGCLASS_YMM:
		case ZYDIS_REGCLASS_ZMM:
		case ZYDIS_REGCLASS_TMM:
		case ZYDIS_REGCLASS_MMX:
		case ZYDIS_REGCLASS_MASK:
			category = NRM_CATEGORY_VECTOR;
			break;
		default:
			break;
		}
	}
	return category;
}

static enum nrm_category category_by_group(const struct x86_decoded *decoded)
{
	switch (decoded->insn.meta.category) {
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_WIDENOP:
	case ZYDIS_CATEGORY_PREFETCH:
	case ZYDIS_CATEGORY_PREFETCHWT1:
	case ZYDIS_CATEGORY_CLDEMOTE:
		return NRM_CATEGORY_NOP;
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_PUSH:
	case ZYDIS_CATEGORY_POP:
	case ZYDIS_CATEGORY_MOVDIR:
		return NRM_CATEGORY_MOVE;
	case ZYDIS_CATEGORY_STRINGOP:
		return NRM_CATEGORY_STRING;
	case ZYDIS_CATEGORY_X87_ALU:
	case ZYDIS_CATEGORY_FCMOV:
		return NRM_CATEGORY_FLOAT;
	case ZYDIS_CATEGORY_SYSTEM:
	case ZYDIS_CATEGORY_IO:
	case ZYDIS_CATEGORY_IOSTRINGOP:
	case ZYDIS_CATEGORY_XSAVE:
	case ZYDIS_CATEGORY_XSAVEOPT:
	case ZYDIS_CATEGORY_CET:
	case ZYDIS_CATEGORY_CLFLUSHOPT:
	case ZYDIS_CATEGORY_CLWB:
	case ZYDIS_CATEGORY_PKU:
	case ZYDIS_CATEGORY_RDPID:
	case ZYDIS_CATEGORY_RDRAND:
	case ZYDIS_CATEGORY_RDSEED:
	case ZYDIS_CATEGORY_RDWRFSGS:
	case ZYDIS_CATEGORY_SERIALIZE:
	case ZYDIS_CATEGORY_SMAP:
	case ZYDIS_CATEGORY_VTX:
	case ZYDIS_CATEGORY_WAITPKG:
		return NRM_CATEGORY_SYSTEM;
	default:
		return category_by_operands(decoded);
	}
}

static enum nrm_category category_of(const struct x86_decoded *decoded,
				     const struct nrm_facts *facts)
{
	if (facts->flow >= NRM_FLOW_SYSCALL)
		return NRM_CATEGORY_SYSTEM;
	if (facts->flow != NRM_FLOW_NONE)
		return NRM_CATEGORY_BRANCH;
	if (decoded->insn.attributes & ZYDIS_ATTRIB_HAS_LOCK)
		return NRM_CATEGORY_ATOMIC;
	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_XCHG:
		return facts->flags & NRM_FACT_STORE ? NRM_CATEGORY_ATOMIC : NRM_CATEGORY_MOVE;
	case ZYDIS_MNEMONIC_LFENCE:
	case ZYDIS_MNEMONIC_MFENCE:
	case ZYDIS_MNEMONIC_SFENCE:
		return NRM_CATEGORY_ATOMIC;
	case ZYDIS_MNEMONIC_MUL:
	case ZYDIS_MNEMONIC_MULX:
	case ZYDIS_MNEMONIC_IMUL:
		return NRM_CATEGORY_MULTIPLY;
	case ZYDIS_MNEMONIC_DIV:
	case ZYDIS_MNEMONIC_IDIV:
		return NRM_CATEGORY_DIVIDE;
	case ZYDIS_MNEMONIC_ENTER:
	case ZYDIS_MNEMONIC_LEAVE:
	case ZYDIS_MNEMONIC_XLAT:
		return NRM_CATEGORY_MOVE;
	case ZYDIS_MNEMONIC_ENDBR32:
	case ZYDIS_MNEMONIC_ENDBR64:
	case ZYDIS_MNEMONIC_PAUSE:
		return NRM_CATEGORY_NOP;
	case ZYDIS_MNEMONIC_VZEROALL:
	case ZYDIS_MNEMONIC_VZEROUPPER:
	case ZYDIS_MNEMONIC_EMMS:
		return NRM_CATEGORY_VECTOR;
	case ZYDIS_MNEMONIC_CPUID:
	case ZYDIS_MNEMONIC_CLFLUSH:
	case ZYDIS_MNEMONIC_CLI:
	case ZYDIS_MNEMONIC_STI:
	case ZYDIS_MNEMONIC_FXSAVE:
	case ZYDIS_MNEMONIC_FXSAVE64:
	case ZYDIS_MNEMONIC_FXRSTOR:
	case ZYDIS_MNEMONIC_FXRSTOR64:
		return NRM_CATEGORY_SYSTEM;
	default:
		return category_by_group(decoded);
	}
}

static unsigned int register_id(ZydisRegister reg)
{
	enum x86_reg general = x86_general_register(reg);
	uint8_t number = ZydisRegisterGetId(reg);

	if (general != X86_NO_REG)
		return general == X86_RSP ? NRM_REG_STACK : ID_GENERAL + general;
	if (reg == ZYDIS_REGISTER_NONE || (reg >= ZYDIS_REGISTER_IP && reg <= ZYDIS_REGISTER_RIP))
		return 0;
	if (reg >= ZYDIS_REGISTER_FLAGS && reg <= ZYDIS_REGISTER_RFLAGS)
		return NRM_REG_FLAGS;
	switch (ZydisRegisterGetClass(reg)) {
	case ZYDIS_REGCLASS_XMM:
	case ZYDIS_REGCLASS_YMM:
	case ZYDIS_REGCLASS_ZMM:
		return ID_VECTOR + number;
	case ZYDIS_REGCLASS_MASK:
		return ID_MASK + number;
	case ZYDIS_REGCLASS_MMX:
		return ID_MMX + number;
	case ZYDIS_REGCLASS_X87:
		return ID_X87 + number;
	case ZYDIS_REGCLASS_TMM:
		return ID_TILE + number;
	case ZYDIS_REGCLASS_SEGMENT:
		return ID_SEGMENT + number;
	default:
		return ID_OTHER;
	}
}

/* The result of `xor %eax,%eax` does not depend on the register, and processors know it. */
static bool zeroes_register(const struct x86_decoded *decoded)
{
	const ZydisDecodedOperand *last;

	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_XOR:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_PXOR:
	case ZYDIS_MNEMONIC_XORPS:
	case ZYDIS_MNEMONIC_XORPD:
	case ZYDIS_MNEMONIC_VPXOR:
	case ZYDIS_MNEMONIC_VXORPS:
	case ZYDIS_MNEMONIC_VXORPD:
		last = &decoded->operands[decoded->insn.operand_count_visible - 1];
		return last[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		       last[-1].type == ZYDIS_OPERAND_TYPE_REGISTER && last->size >= 32 &&
		       last[0].reg.value == last[-1].reg.value &&
		       decoded->insn.avx.mask.reg <= ZYDIS_REGISTER_K0;
	default:
		return false;
	}
}

static bool is_absent_mask(const ZydisDecodedOperand *operand)
{
	return operand->encoding == ZYDIS_OPERAND_ENCODING_MASK &&
	       operand->reg.value == ZYDIS_REGISTER_K0;
}

/* Zydis does not list the pointers that cmps and scas advance, so all are taken from memory. */
static ZydisRegister written_register(const struct x86_decoded *decoded,
				      const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	    (decoded->insn.meta.category == ZYDIS_CATEGORY_STRINGOP ||
	     decoded->insn.meta.category == ZYDIS_CATEGORY_IOSTRINGOP))
		return operand->mem.base;
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		return operand->reg.value;
	return ZYDIS_REGISTER_NONE;
}

static void add_registers(const struct x86_decoded *decoded, struct nrm_facts *facts)
{
	bool independent = zeroes_register(decoded);

	if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_NOP)
		return;
	for (unsigned int i = 0; i < decoded->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		unsigned int id;

		nrm_facts_add(facts->writes, register_id(written_register(decoded, operand)));
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			nrm_facts_add(facts->reads, register_id(operand->mem.base));
			nrm_facts_add(facts->reads, register_id(operand->mem.index));
		}
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER || independent ||
		    is_absent_mask(operand))
			continue;
		id = register_id(operand->reg.value);
		/* A conditional move passes the old value on. */
		if ((operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) ||
		    ((operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE) && id != NRM_REG_FLAGS))
			nrm_facts_add(facts->reads, id);
	}
	if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_XLAT)
		nrm_facts_add(facts->reads, ID_GENERAL + X86_RAX);
}

void x86_facts(const struct x86_decoded *decoded, uint64_t address, struct nrm_facts *ret)
{
	struct x86_memory memory;

	memset(ret, 0, sizeof(*ret));
	ret->length = decoded->insn.length;
	ret->flow = flow_of(decoded);
	if (ret->flow == NRM_FLOW_CONDITIONAL)
		ret->flags |= NRM_FACT_CONDITIONAL;
	if (ret->flow == NRM_FLOW_CONDITIONAL || ret->flow == NRM_FLOW_JUMP ||
	    ret->flow == NRM_FLOW_CALL) {
		ret->flags |= NRM_FACT_TARGET;
		ret->target = address + ret->length + decoded->operands[0].imm.value.u;
	}
	x86_memory(decoded, address, &memory);
	for (unsigned int i = 0; i < memory.count; i++)
		ret->flags |= memory.operands[i].flags & NRM_OPERAND_WRITE ? NRM_FACT_STORE
									   : NRM_FACT_LOAD;
	ret->access_size = memory.operands[0].size;
	if (memory.operands[0].form == NRM_OPERAND_MASKED)
		ret->access_size *= memory.operands[0].lanes;
	ret->category = category_of(decoded, ret);
	add_registers(decoded, ret);
}

bool nrm_x86_64_facts(const uint8_t *bytes, size_t size, uint64_t address, struct nrm_facts *ret)
{
	struct x86_decoded decoded;

	if (!x86_decode(bytes, size, &decoded))
		return false;
	x86_facts(&decoded, address, ret);
	return true;
}

static bool describe_register(ZydisRegister reg, struct x86_register *ret)
{
	enum x86_reg general = x86_general_register(reg);

	if (general != X86_NO_REG) {
		*ret = (struct x86_register){ ZydisRegisterGetString(ZYDIS_REGISTER_RAX + general),
					      X86_FILE_GENERAL, general, 8 };
		return true;
	}
	if (register_id(reg) == NRM_REG_FLAGS) {
		*ret = (struct x86_register){ "rflags", X86_FILE_GENERAL, X86_RFLAGS, 8 };
		return true;
	}
	if (reg == ZYDIS_REGISTER_MXCSR) {
		*ret = (struct x86_register){ "mxcsr", X86_FILE_MXCSR, 0, 4 };
		return true;
	}
	ret->name = ZydisRegisterGetString(reg);
	ret->number = ZydisRegisterGetId(reg);
	ret->size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg) / 8;
	switch (ZydisRegisterGetClass(reg)) {
	case ZYDIS_REGCLASS_XMM:
	case ZYDIS_REGCLASS_YMM:
	case ZYDIS_REGCLASS_ZMM:
		ret->file = X86_FILE_VECTOR;
		return true;
	case ZYDIS_REGCLASS_MASK:
		ret->file = X86_FILE_MASK;
		ret->size = 8;
		return true;
	case ZYDIS_REGCLASS_MMX:
		ret->file = X86_FILE_MMX;
		return true;
	case ZYDIS_REGCLASS_X87:
		ret->file = X86_FILE_X87;
		return true;
	default:
		return false;
	}
}

static unsigned int add_written(struct x86_register *list, unsigned int count, ZydisRegister reg)
{
	if (!describe_register(reg, &list[count]))
		return count;
	for (unsigned int i = 0; i < count; i++) {
		if (list[i].file == list[count].file && list[i].number == list[count].number)
			return count;
	}
	return count + 1;
}

unsigned int x86_written_registers(const struct x86_decoded *decoded,
				   struct x86_register out[X86_MAX_WRITTEN])
{
	unsigned int count = 0;

	if (flow_of(decoded) == NRM_FLOW_SYSCALL)
		count = add_written(out, count, ZYDIS_REGISTER_RAX);
	for (unsigned int i = 0; i < decoded->insn.operand_count; i++)
		count = add_written(out, count, written_register(decoded, &decoded->operands[i]));
	if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_WRFSBASE)
		out[count++] = (struct x86_register){ "fs_base", X86_FILE_GENERAL, X86_FS_BASE, 8 };
	if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_WRGSBASE)
		out[count++] = (struct x86_register){ "gs_base", X86_FILE_GENERAL, X86_GS_BASE, 8 };
	return count;
}
