/* SPDX-License-Identifier: MIT */
/* What one POWER instruction does when it is stepped. None is ever left half done. */
#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <asm/ptrace.h>
#include <glib.h>

#include "libnrm/isa/ppc64.h"
#include "swtrace/tracer/arch.h"

G_STATIC_ASSERT(sizeof(struct ppc64_insn) <= G_SIZEOF_MEMBER(struct insn, detail));
G_STATIC_ASSERT(PPC64_MAX_REGISTER_EVENTS <= ARCH_MAX_REGISTER_EVENTS);

static struct ppc64_insn decoded_of(const struct insn *insn)
{
	struct ppc64_insn decoded;

	memcpy(&decoded, insn->detail, sizeof(decoded));
	return decoded;
}

void insn_decode(const uint8_t *bytes, size_t size, uint64_t address, struct insn *ret)
{
	struct ppc64_insn decoded;
	struct nrm_facts facts;
	bool known = ppc64_decode(bytes, size, false, &decoded);

	*ret = (struct insn){ .address = address, .length = MIN(size, decoded.length) };
	memcpy(ret->bytes, bytes, ret->length);
	memcpy(ret->detail, &decoded, sizeof(decoded));
	if (!known)
		return;
	ppc64_facts(&decoded, address, &facts);
	ret->flow = facts.flow;
	ret->target = facts.target;
	ret->address_registers = ppc64_address_gprs(&decoded);
	ret->written_registers = ppc64_written_gprs(&decoded);
	if (facts.flow == NRM_FLOW_SYSCALL)
		ret->kind = INSN_SYSCALL;
	else if (ppc64_reserves(&decoded))
		ret->kind = INSN_RESERVE;
	else
		ret->kind = ppc64_stores_conditionally(&decoded) ? INSN_RELEASE : INSN_PLAIN;
}

void execution_begin(struct execution *execution, pid_t tid G_GNUC_UNUSED)
{
	struct ppc64_insn decoded = decoded_of(&execution->insn);
	const uint64_t *registers = execution->before.raw;

	execution->hint = ppc64_hint(&decoded, registers);
	execution->access_count =
		!decoded.opcode ? -1
				: ppc64_access(&decoded, execution->insn.address, registers,
					       registers[PT_XER], execution->accesses);
}

void execution_end(struct execution *execution G_GNUC_UNUSED, const struct cpu *after G_GNUC_UNUSED)
{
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

static bool read_words(pid_t tid, int set, unsigned int first, unsigned int count, uint64_t *out)
{
	uint64_t words[64];
	struct iovec area = { words, (first + count) * sizeof(*words) };

	if (ptrace(PTRACE_GETREGSET, tid, set, &area) < 0)
		return false;
	memcpy(out, words + first, count * sizeof(*words));
	return true;
}

/* The upper halves of the first 32 are the floating-point registers; the rest are the VRs. */
static bool read_vsr(void *context, unsigned int number, uint64_t out[2])
{
	pid_t tid = *(pid_t *)context;

	if (number >= 32)
		return read_words(tid, NT_PPC_VMX, 2 * (number - 32), 2, out);
	return read_words(tid, NT_PPC_VSX, number, 1, &out[0]) &&
	       read_words(tid, NT_PRFPREG, number, 1, &out[1]);
}

unsigned int insn_register_events(const struct insn *insn, pid_t tid, const struct cpu *after,
				  struct nrm_event out[ARCH_MAX_REGISTER_EVENTS])
{
	struct ppc64_insn decoded = decoded_of(insn);
	const struct ppc64_state state = {
		.gprs = after->raw,
		.lr = after->raw[PT_LNK],
		.ctr = after->raw[PT_CTR],
		.xer = after->raw[PT_XER],
		.cr = after->raw[PT_CCR],
		.read_vsr = read_vsr,
		.context = &tid,
	};

	return decoded.opcode ? ppc64_register_events(&decoded, &state, out) : 0;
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
