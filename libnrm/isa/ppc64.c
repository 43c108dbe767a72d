/* SPDX-License-Identifier: MIT */
#include "libnrm/isa/ppc64.h"

#include <endian.h>
#include <string.h>

#include "libnrm/isa/arch.h"
#include "libnrm/isa/ppc64_opcodes.h"

#define PRIMARY(word) ((word) >> 26)
#define EXTENDED(word) ((word) >> 1 & 0x3ff)
/* The four register fields, from the left. */
#define FIELD(word, position) ((word) >> (21 - 5 * (position)) & 31)

#define PREFIX_RELATIVE (1 << 20)
#define PREFIXED_NOP 0x07000000
#define IGNORES_CONDITION 16
#define IGNORES_COUNTER 4

enum {
	SPR_XER = 1,
	SPR_LR = 8,
	SPR_CTR = 9
};

_Static_assert(PPC64_ID_COUNT <= NRM_REG_LIMIT, "register ids must stay below the limit");

/* In the order of the fields, so that the leading ones survive in struct nrm_facts. */
struct register_list {
	unsigned int count;
	uint8_t ids[PPC64_ID_COUNT];
};

struct register_use {
	struct register_list reads, writes;
};

static const struct ppc64_opcode *find_opcode(const struct ppc64_opcode *table, uint32_t word)
{
	for (; table->registers; table++) {
		if ((word & table->mask) == table->match)
			return table;
	}
	return NULL;
}

static const struct ppc64_opcode *find_plain(uint32_t word)
{
	const struct ppc64_opcode *opcode = find_opcode(ppc64_memory_opcodes, word);

	if (!opcode)
		opcode = find_opcode(ppc64_scalar_opcodes, word);
	return opcode ? opcode : find_opcode(ppc64_vector_opcodes, word);
}

static const struct ppc64_opcode *find_prefixed(uint32_t prefix, uint32_t word)
{
	const struct ppc64_opcode *opcode;

	switch (prefix >> 24 & 3) {
	case 0:
		return find_opcode(ppc64_prefixed_memory_opcodes, word);
	case 1:
		return find_opcode(ppc64_prefixed_vector_opcodes, word);
	case 2:
		opcode = find_plain(word);
		return opcode && (opcode->addressing == PPC64_D || PRIMARY(word) == 14) ? opcode
											: NULL;
	default:
		if (prefix == PREFIXED_NOP)
			return find_plain(24 << 26);
		return PRIMARY(word) == 59 ? find_opcode(ppc64_vector_opcodes, word) : NULL;
	}
}

static uint32_t load_word(const uint8_t *bytes, bool big_endian)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return big_endian ? be32toh(word) : le32toh(word);
}

bool ppc64_decode(const uint8_t *bytes, size_t size, bool big_endian, struct ppc64_insn *ret)
{
	*ret = (struct ppc64_insn){ .length = 4 };
	if (size < 4)
		return false;
	ret->word = load_word(bytes, big_endian);
	if (PRIMARY(ret->word) != 1) {
		ret->opcode = find_plain(ret->word);
	} else if (size >= 8) {
		ret->length = 8;
		ret->prefix = ret->word;
		ret->word = load_word(bytes + 4, big_endian);
		ret->opcode = find_prefixed(ret->prefix, ret->word);
	}
	return ret->opcode;
}

static void add(struct register_list *list, unsigned int id)
{
	if (id == PPC64_ID_GPR + 1)
		id = NRM_REG_STACK;
	else if (id == PPC64_ID_CR)
		id = NRM_REG_FLAGS;
	if (!memchr(list->ids, (int)id, list->count))
		list->ids[list->count++] = id;
}

static void add_run(struct register_list *list, unsigned int first, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		add(list, first + i);
}

static void add_field(struct register_list *list, const struct ppc64_insn *insn,
		      unsigned int position)
{
	static const uint8_t sixth_bit[] = { 0, 2, 1, 3 };
	uint32_t word = insn->word;
	unsigned int number = FIELD(word, position);

	switch (insn->opcode->registers[position] | ' ') {
	case 'z':
		return add_run(list, PPC64_ID_GPR + number, number != 0);
	case 'r':
		return add(list, PPC64_ID_GPR + number);
	case 'p':
		return add_run(list, PPC64_ID_GPR + (number & ~1U), 2);
	case 'c':
		return add(list, PPC64_ID_CR + number / 4);
	case 'f':
		return add(list, PPC64_ID_VSR + number);
	case 'd':
		return add_run(list, PPC64_ID_VSR + (number & ~1U), 2);
	case 'v':
		return add(list, PPC64_ID_VSR + 32 + number);
	case 'x':
		return add(list, PPC64_ID_VSR + (word >> sixth_bit[position] & 1) * 32 + number);
	case 'q':
		return add(list, PPC64_ID_VSR + (word >> 3 & 1) * 32 + number);
	case 'u':
		return add(list, PPC64_ID_VSR + (word >> 26 & 1) * 32 + number);
	case 'w':
		return add(list, PPC64_ID_VSR + (word >> 16 & 1) * 32 + number);
	case 'o':
		return add_run(list, PPC64_ID_VSR + (number & 1) * 32 + (number & ~1U), 2);
	case 'a':
		return add_run(list, PPC64_ID_VSR + (number & ~3U), 4);
	default:
		return;
	}
}

static unsigned int special_register(uint32_t word)
{
	switch (FIELD(word, 2) << 5 | FIELD(word, 1)) {
	case SPR_XER:
		return PPC64_ID_XER;
	case SPR_LR:
		return PPC64_ID_LR;
	case SPR_CTR:
		return PPC64_ID_CTR;
	default:
		return PPC64_ID_OTHER;
	}
}

static void add_condition_fields(struct register_list *list, unsigned int mask)
{
	for (unsigned int i = 0; i < 8; i++)
		add_run(list, PPC64_ID_CR + i, mask >> (7 - i) & 1);
}

static void add_implied(struct register_use *use, const struct ppc64_insn *insn, char letter)
{
	struct register_list *list = letter & ' ' ? &use->reads : &use->writes;
	uint32_t word = insn->word;

	switch (letter) {
	case '+':
		return add_field(&use->reads, insn, 0);
	case '&':
		return add_field(&use->reads, insn, 1);
	case 'u':
		return add_field(&use->writes, insn, 1);
	case '0':
		return add(&use->writes, PPC64_ID_CR);
	case '.':
		return add_run(&use->writes, PPC64_ID_CR, word & 1);
	case '1':
		return add_run(&use->writes, PPC64_ID_CR + 1, word & 1);
	case '6':
		return add_run(&use->writes, PPC64_ID_CR + 6, word >> 10 & 1);
	case '7':
		return add(&use->writes, PPC64_ID_CR + 6);
	case 'o':
		return add_run(&use->writes, PPC64_ID_XER, word >> 10 & 1);
	case 'k':
	case 'K':
		return add(list, PPC64_ID_XER);
	case 's':
	case 'S':
		return add(list, PPC64_ID_FPSCR);
	case 'n':
	case 'N':
		return add(list, special_register(word));
	case 'm':
		return add_condition_fields(list, word >> 20 & 1 ? word >> 12 : 0xff);
	default:
		return add_condition_fields(list, word >> 12);
	}
}

static int64_t sign_extend(uint64_t value, unsigned int bits)
{
	return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static unsigned int fixed_size(const struct ppc64_insn *insn)
{
	if (insn->opcode->addressing == PPC64_MULTIPLE)
		return 4 * (32 - FIELD(insn->word, 0));
	if (insn->opcode->addressing == PPC64_STRING)
		return FIELD(insn->word, 2) ? FIELD(insn->word, 2) : 32;
	return insn->opcode->size;
}

static void describe_branch(uint32_t word, uint64_t address, struct nrm_facts *facts,
			    struct register_use *use)
{
	unsigned int options =
		PRIMARY(word) == 18 ? IGNORES_CONDITION | IGNORES_COUNTER : FIELD(word, 0);
	bool links = word & 1;

	if (!(options & IGNORES_CONDITION))
		add(&use->reads, PPC64_ID_CR + FIELD(word, 1) / 4);
	if (!(options & IGNORES_COUNTER)) {
		add(&use->reads, PPC64_ID_CTR);
		add(&use->writes, PPC64_ID_CTR);
	}
	if (use->reads.count)
		facts->flags |= NRM_FACT_CONDITIONAL;
	add_run(&use->writes, PPC64_ID_LR, links);

	if (PRIMARY(word) == 19) {
		bool to_link = EXTENDED(word) == 16;

		add(&use->reads, to_link		 ? PPC64_ID_LR
				 : EXTENDED(word) == 528 ? PPC64_ID_CTR
							 : PPC64_ID_OTHER);
		if (links)
			facts->flow = NRM_FLOW_INDIRECT_CALL;
		else
			facts->flow = to_link ? NRM_FLOW_RETURN : NRM_FLOW_INDIRECT_JUMP;
		return;
	}
	facts->flags |= NRM_FACT_TARGET;
	facts->target =
		(word & 2 ? 0 : address) + sign_extend(word & ~3U, PRIMARY(word) == 18 ? 26 : 16);
	/* A link to the next instruction only reads the program counter. */
	if (links && facts->target != address + 4)
		facts->flow = NRM_FLOW_CALL;
	else
		facts->flow =
			facts->flags & NRM_FACT_CONDITIONAL ? NRM_FLOW_CONDITIONAL : NRM_FLOW_JUMP;
}

static void describe_system(uint32_t word, struct nrm_facts *facts, struct register_use *use)
{
	unsigned int primary = PRIMARY(word), extended = EXTENDED(word);

	if (primary == 17) {
		facts->flow = NRM_FLOW_SYSCALL;
		add(&use->reads, PPC64_ID_GPR);
		add(&use->writes, PPC64_ID_GPR + 3);
		add(&use->writes, PPC64_ID_CR);
	} else if (primary == 19 && extended <= 306) {
		facts->flow = NRM_FLOW_INTERRUPT_RETURN;
	} else if (primary <= 3 || (primary == 31 && (extended & ~64U) == 4)) {
		facts->flow = NRM_FLOW_TRAP;
		if (FIELD(word, 0) != 31)
			facts->flags |= NRM_FACT_CONDITIONAL;
	}
}

/* `or` moves a register; it and `ori` are hints when they change nothing. */
static enum nrm_category category_of(const struct ppc64_insn *insn)
{
	uint32_t word = insn->word;
	bool in_place = FIELD(word, 0) == FIELD(word, 1);

	if (PRIMARY(word) == 31 && (word & 0x7ff) == 444 << 1 && FIELD(word, 0) == FIELD(word, 2))
		return in_place ? NRM_CATEGORY_NOP : NRM_CATEGORY_MOVE;
	if (PRIMARY(word) == 24 && in_place && !(word & 0xffff))
		return NRM_CATEGORY_NOP;
	if (strpbrk(insn->opcode->registers + 4, "nN") && special_register(word) == PPC64_ID_OTHER)
		return NRM_CATEGORY_SYSTEM;
	return insn->opcode->category;
}

static void describe(const struct ppc64_insn *insn, uint64_t address, struct nrm_facts *facts,
		     struct register_use *use)
{
	const struct ppc64_opcode *opcode = insn->opcode;

	*facts = (struct nrm_facts){
		.length = insn->length,
		.category = category_of(insn),
		.flags = opcode->flags,
		.access_size = fixed_size(insn),
	};
	use->reads.count = use->writes.count = 0;
	if (facts->category == NRM_CATEGORY_NOP && opcode->category != NRM_CATEGORY_NOP)
		return;
	for (unsigned int i = 0; i < 4; i++)
		add_field(opcode->registers[i] & ' ' ? &use->reads : &use->writes, insn, i);
	for (const char *letter = opcode->registers + 4; *letter; letter++)
		add_implied(use, insn, *letter);

	if (opcode->addressing == PPC64_MULTIPLE || opcode->addressing == PPC64_STRING) {
		for (unsigned int i = 1; i < (facts->access_size + 3) / 4; i++)
			add(opcode->flags & NRM_FACT_LOAD ? &use->writes : &use->reads,
			    PPC64_ID_GPR + (FIELD(insn->word, 0) + i) % 32);
	}
	if (opcode->category == NRM_CATEGORY_BRANCH)
		describe_branch(insn->word, address, facts, use);
	else if (opcode->category == NRM_CATEGORY_SYSTEM)
		describe_system(insn->word, facts, use);
}

void ppc64_facts(const struct ppc64_insn *insn, uint64_t address, struct nrm_facts *ret)
{
	struct register_use use;

	describe(insn, address, ret, &use);
	for (unsigned int i = 0; i < use.reads.count; i++)
		nrm_facts_add(ret->reads, use.reads.ids[i]);
	for (unsigned int i = 0; i < use.writes.count; i++)
		nrm_facts_add(ret->writes, use.writes.ids[i]);
}

unsigned int ppc64_written_registers(const struct ppc64_insn *insn, uint8_t out[PPC64_ID_COUNT])
{
	struct register_use use;
	struct nrm_facts facts;

	describe(insn, 0, &facts, &use);
	memcpy(out, use.writes.ids, use.writes.count);
	return use.writes.count;
}

/* The extended opcodes, under primary opcode 31. */
enum {
	DCBST = 54,
	DCBF = 86,
	DCBTST = 246,
	DCBT = 278,
};

static struct nrm_hint hint_kind(const struct ppc64_insn *insn)
{
	uint32_t extended = insn->word >> 26 == 31 && !insn->prefix ? insn->word >> 1 & 0x3ff : 0;

	if (extended == DCBT || extended == DCBTST)
		return (struct nrm_hint){ .form = NRM_OPERAND_PREFETCH,
					  .write = extended == DCBTST };
	return (struct nrm_hint){ .form = extended == DCBST || extended == DCBF ? NRM_OPERAND_FLUSH
										: 0 };
}

struct nrm_hint ppc64_hint(const struct ppc64_insn *insn, const uint64_t gprs[32])
{
	struct nrm_hint hint = hint_kind(insn);

	if (hint.form)
		hint.address = (FIELD(insn->word, 1) ? gprs[FIELD(insn->word, 1)] : 0) +
			       gprs[FIELD(insn->word, 2)];
	return hint;
}

uint32_t ppc64_address_gprs(const struct ppc64_insn *insn)
{
	uint32_t base = FIELD(insn->word, 1) ? 1U << FIELD(insn->word, 1) : 0;

	if (!insn->opcode->flags && !hint_kind(insn).form)
		return 0;
	return base | (insn->opcode->registers[2] == 'r' ? 1U << FIELD(insn->word, 2) : 0);
}

static int64_t displacement(const struct ppc64_insn *insn, uint64_t address)
{
	uint64_t low = insn->word & 0xffff;

	if (insn->prefix)
		return (insn->prefix & PREFIX_RELATIVE ? address : 0) +
		       sign_extend((uint64_t)insn->prefix << 16 | low, 34);
	if (insn->opcode->addressing == PPC64_DS)
		low &= ~3U;
	else if (insn->opcode->addressing == PPC64_DQ)
		low &= ~15U;
	return sign_extend(low, 16);
}

bool ppc64_access(const struct ppc64_insn *insn, uint64_t address, const uint64_t gprs[32],
		  uint64_t xer, struct nrm_access *ret)
{
	uint64_t index = gprs[FIELD(insn->word, 2)];

	ret->address = FIELD(insn->word, 1) ? gprs[FIELD(insn->word, 1)] : 0;
	ret->size = fixed_size(insn);
	ret->write = insn->opcode->flags & NRM_FACT_STORE;
	switch (insn->opcode->addressing) {
	case PPC64_D:
	case PPC64_DS:
	case PPC64_DQ:
	case PPC64_MULTIPLE:
		ret->address += displacement(insn, address);
		break;
	case PPC64_STRING_X:
		ret->size = xer & 0x7f;
		/* fallthrough */
	case PPC64_X:
	case PPC64_RESERVED:
		ret->address += index;
		break;
	case PPC64_ALIGNED:
	case PPC64_BLOCK:
		ret->address = (ret->address + index) & -ret->size;
		break;
	case PPC64_LENGTH:
		if (index >> 56 < ret->size)
			ret->size = index >> 56;
		break;
	default:
		break;
	}
	return ret->size;
}

bool ppc64_reserves(const struct ppc64_insn *insn)
{
	return insn->opcode->addressing == PPC64_RESERVED && insn->opcode->flags == NRM_FACT_LOAD;
}

bool ppc64_stores_conditionally(const struct ppc64_insn *insn)
{
	return insn->opcode->addressing == PPC64_RESERVED && insn->opcode->flags == NRM_FACT_STORE;
}

bool ppc64_access_is_plain(const struct ppc64_insn *insn)
{
	return insn->opcode->flags && insn->opcode->addressing <= PPC64_RESERVED &&
	       !ppc64_stores_conditionally(insn);
}

static bool decode_facts(const uint8_t *bytes, size_t size, uint64_t address, bool big_endian,
			 struct nrm_facts *ret)
{
	struct ppc64_insn insn;

	if (!ppc64_decode(bytes, size, big_endian, &insn))
		return false;
	ppc64_facts(&insn, address, ret);
	return true;
}

bool nrm_ppc64_facts(const uint8_t *bytes, size_t size, uint64_t address, struct nrm_facts *ret)
{
	return decode_facts(bytes, size, address, true, ret);
}

bool nrm_ppc64le_facts(const uint8_t *bytes, size_t size, uint64_t address, struct nrm_facts *ret)
{
	return decode_facts(bytes, size, address, false, ret);
}
