// SPDX-License-Identifier: MIT
/* What one A64 instruction does when it is stepped. */
#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <asm/ptrace.h>
#include <glib.h>

#include "libnrm/isa/aarch64.h"
#include "swtrace/tracer/arch/aarch64/address.h"
#include "swtrace/tracer/arch/aarch64/registers.h"

#define LONGEST_VECTOR G_SIZEOF_MEMBER(struct a64_scalable_state, vector)
#define PREFETCH_BYTES 8 /* What the offset of prfm is scaled by. */
#define PREFETCH_FOR_WRITING 2
#define FLAG_BITS 0xf0000000

struct __attribute__((may_alias)) detail {
	uint32_t word;
	pid_t tid; /* In an execution's copy. */
	struct nrm_facts facts;
};

G_STATIC_ASSERT(sizeof(struct detail) <= G_SIZEOF_MEMBER(struct insn, detail));

static struct detail *detail_of(const struct insn *insn)
{
	return (struct detail *)insn->detail;
}

static bool is_scalable_access(uint32_t word)
{
	return a64_matches(word, 0x9e000000, 0x84000000);
}

/* dc and ic, which take an address in Rt. */
static bool is_cache_operation(uint32_t word)
{
	return a64_matches(word, 0xfffff000, 0xd50b7000);
}

static bool is_exclusive(uint32_t word)
{
	return a64_matches(word, 0x3fa00000, 0x08000000) ||
	       a64_matches(word, 0xbfa00000, 0x88200000);
}

/* The number of a general register, 31 for the stack pointer, or -1. */
static int general_number(unsigned int id)
{
	if (id == NRM_REG_STACK)
		return WORD_SP;
	return id >= AARCH64_ID_X && id <= AARCH64_ID_LINK ? (int)(id - AARCH64_ID_X) : -1;
}

void insn_decode(const uint8_t *bytes, size_t size, uint64_t address, struct insn *ret)
{
	struct detail *detail = detail_of(ret);
	const struct nrm_facts *facts = &detail->facts;

	*ret = (struct insn){ .address = address, .length = MIN(size, sizeof(detail->word)) };
	memcpy(ret->bytes, bytes, ret->length);
	memcpy(&detail->word, bytes, ret->length);
	if (!nrm_aarch64_facts(bytes, size, address, &detail->facts))
		return;
	ret->flow = facts->flow;
	ret->target = facts->target;
	for (size_t i = 0; i < G_N_ELEMENTS(facts->writes); i++)
		if (general_number(facts->writes[i]) >= 0)
			ret->written_registers |= 1U << general_number(facts->writes[i]);
	if (is_scalable_access(detail->word) || is_cache_operation(detail->word) ||
	    a64_is_block_operation(detail->word))
		ret->address_registers = UINT32_MAX;
	else if (facts->flags & (NRM_FACT_LOAD | NRM_FACT_STORE))
		ret->address_registers = address_registers(detail->word);
	if (facts->flow == NRM_FLOW_SYSCALL)
		ret->kind = INSN_SYSCALL;
	else if (is_exclusive(detail->word))
		ret->kind = facts->flags & NRM_FACT_LOAD ? INSN_RESERVE : INSN_RELEASE;
	else
		ret->kind = INSN_PLAIN;
}

/* Leaves ret->vector_bytes 0 when it fails. */
static void read_scalable(pid_t tid, uint32_t word, struct a64_scalable_state *ret, uint8_t *ffr)
{
	union {
		struct user_sve_header header;
		uint8_t bytes[SVE_PT_SIZE(LONGEST_VECTOR / 16, SVE_PT_REGS_SVE)];
	} set;
	unsigned int vector = a64_scalable_address_vector(word), quads;
	struct iovec area = { &set, sizeof(set) };

	*ret = (struct a64_scalable_state){ 0 };
	if (ptrace(PTRACE_GETREGSET, tid, NT_ARM_SVE, &area) < 0 ||
	    set.header.size <= sizeof(set.header) || set.header.vl > LONGEST_VECTOR)
		return;
	ret->vector_bytes = set.header.vl;
	quads = set.header.vl / 16;
	/* In the other form all predicates are false. */
	if ((set.header.flags & SVE_PT_REGS_MASK) != SVE_PT_REGS_SVE)
		return;
	memcpy(ret->vector, set.bytes + SVE_PT_SVE_ZREG_OFFSET(quads, vector), set.header.vl);
	memcpy(ret->predicate, set.bytes + SVE_PT_SVE_PREG_OFFSET(quads, a64_bits(word, 10, 3)),
	       set.header.vl / 8);
	memcpy(ffr, set.bytes + SVE_PT_SVE_FFR_OFFSET(quads), set.header.vl / 8);
}

static int scalable_accesses(struct execution *execution, bool has_run)
{
	const struct detail *detail = detail_of(&execution->insn);
	const uint64_t *general = execution->before.raw;
	uint32_t word = detail->word;
	struct a64_scalable_state state;
	uint8_t ffr[sizeof(state.predicate)] = { 0 }, missing = 0;

	read_scalable(detail->tid, word, &state, ffr);
	for (size_t i = 0; i < sizeof(ffr); i++)
		missing |= state.predicate[i] & ~ffr[i];
	if (has_run && !missing)
		return execution->access_count;
	/* A gather that has stopped early may have overwritten its addresses. */
	if (has_run && word >> 29 != 5 &&
	    a64_scalable_address_vector(word) == a64_bits(word, A64_RD, 5))
		return -1;
	return a64_scalable_accesses(word, general[a64_bits(word, A64_RN, 5)],
				     general[a64_bits(word, A64_RM, 5)], &state,
				     has_run ? ffr : NULL, execution->accesses);
}

static uint32_t zeroed_block_bytes(void)
{
	uint64_t id;

	__asm__("mrs %0, dczid_el0" : "=r"(id));
	return 4U << (id & 15);
}

static void begin_cache_operation(struct execution *execution)
{
	const struct detail *detail = detail_of(&execution->insn);
	uint64_t address = a64_x(detail->word, A64_RD)
				   ? execution->before.raw[a64_bits(detail->word, A64_RD, 5)]
				   : 0;
	uint32_t size = zeroed_block_bytes();

	if (detail->facts.flags & NRM_FACT_STORE)
		execution->accesses[execution->access_count++] =
			(struct nrm_access){ address & -(uint64_t)size, size, true };
	else if (a64_bits(detail->word, 11, 1)) /* dc cvac, civac and their kin */
		execution->hint = (struct nrm_hint){ address, NRM_OPERAND_FLUSH, false };
}

static void begin_load_or_store(struct execution *execution)
{
	const struct detail *detail = detail_of(&execution->insn);
	unsigned int size = detail->facts.access_size, flags = detail->facts.flags;
	uint64_t address =
		address_of_access(detail->word, size ?: PREFETCH_BYTES, &execution->before);

	if (flags & NRM_FACT_LOAD)
		execution->accesses[execution->access_count++] =
			(struct nrm_access){ address, size, false };
	if (flags & NRM_FACT_STORE)
		execution->accesses[execution->access_count++] =
			(struct nrm_access){ address, size, true };
	if (detail->facts.category == NRM_CATEGORY_NOP)
		execution->hint =
			(struct nrm_hint){ address, NRM_OPERAND_PREFETCH,
					   a64_bits(detail->word, 3, 2) == PREFETCH_FOR_WRITING };
}

static void begin_block_operation(struct execution *execution)
{
	const uint32_t word = detail_of(&execution->insn)->word;
	const uint64_t *general = execution->before.raw;

	execution->access_count = a64_block_accesses(
		word, general[a64_bits(word, A64_RD, 5)], general[a64_bits(word, A64_RM, 5)],
		general[a64_bits(word, A64_RN, 5)], execution->accesses);
}

void execution_begin(struct execution *execution, pid_t tid)
{
	struct detail *detail = detail_of(&execution->insn);

	detail->tid = tid;
	execution->hint.form = 0;
	execution->access_count = 0;
	if (execution->insn.kind == INSN_UNKNOWN)
		execution->access_count = -1;
	else if (is_scalable_access(detail->word) && !a64_scalable_only_prefetches(detail->word))
		execution->access_count = scalable_accesses(execution, false);
	else if (is_cache_operation(detail->word))
		begin_cache_operation(execution);
	else if (a64_is_block_operation(detail->word))
		begin_block_operation(execution);
	else if (a64_matches(detail->word, 0x0a000000, 0x08000000))
		begin_load_or_store(execution);
}

void execution_end(struct execution *execution, const struct cpu *after G_GNUC_UNUSED)
{
	uint32_t word = detail_of(&execution->insn)->word;

	if (execution->access_count > 0 && is_scalable_access(word) && a64_scalable_may_stop(word))
		execution->access_count = scalable_accesses(execution, true);
}

bool execution_is_long(const struct execution *execution G_GNUC_UNUSED,
		       const struct cpu *now G_GNUC_UNUSED)
{
	return false;
}

/* A program cannot read the stepping bit. */
bool execution_hide_step(const struct execution *execution G_GNUC_UNUSED,
			 bool completed G_GNUC_UNUSED, int memory G_GNUC_UNUSED,
			 struct cpu *now G_GNUC_UNUSED)
{
	return false;
}

#define TEN(prefix)                                                                         \
	prefix "0", prefix "1", prefix "2", prefix "3", prefix "4", prefix "5", prefix "6", \
		prefix "7", prefix "8", prefix "9"

static const char *const general_names[] = { TEN("x"), TEN("x1"), TEN("x2"), "x30", "sp" };
static const char *const vector_names[] = { TEN("v"), TEN("v1"), TEN("v2"), "v30", "v31" };

/* Of a scalable vector, only the lowest 128 bits. */
static bool describe_register(unsigned int id, pid_t tid, const struct cpu *after,
			      struct nrm_event *ret)
{
	struct user_fpsimd_state vectors;
	int general = general_number(id);

	*ret = (struct nrm_event){ .kind = NRM_EVENT_REGISTER, .reg.size = sizeof(uint64_t) };
	if (general >= 0) {
		ret->text = general_names[general];
		ret->reg.value[0] = after->raw[general];
	} else if (id == NRM_REG_FLAGS) {
		ret->text = "nzcv";
		ret->reg.value[0] = after->raw[WORD_STATE] & FLAG_BITS;
	} else if (id - AARCH64_ID_V < G_N_ELEMENTS(vector_names) &&
		   ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG,
			  &(struct iovec){ &vectors, sizeof(vectors) }) == 0) {
		ret->text = vector_names[id - AARCH64_ID_V];
		ret->reg.size = sizeof(*vectors.vregs);
		memcpy(ret->reg.value, &vectors.vregs[id - AARCH64_ID_V], sizeof(*vectors.vregs));
	}
	return ret->text;
}

unsigned int insn_register_events(const struct insn *insn, pid_t tid, const struct cpu *after,
				  struct nrm_event out[ARCH_MAX_REGISTER_EVENTS])
{
	const struct nrm_facts *facts = &detail_of(insn)->facts;
	unsigned int count = 0;

	for (size_t i = 0; insn->kind != INSN_UNKNOWN && i < G_N_ELEMENTS(facts->writes); i++)
		count += describe_register(facts->writes[i], tid, after, &out[count]);
	return count;
}

/* Only x86-64 has values. */
bool insn_hides_registers(const struct insn *insn)
{
	(void)insn;
	return false;
}

size_t cpu_describe_state(pid_t tid, const struct cpu *cpu, uint8_t out[ARCH_STATE_BYTES])
{
	(void)tid, (void)cpu, (void)out;
	return 0;
}

bool execution_moved_bytes(const struct execution *execution, const struct cpu *after,
			   const struct nrm_access *access, uint8_t out[NRM_REGISTER_BYTES])
{
	(void)execution, (void)after, (void)access, (void)out;
	return false;
}
