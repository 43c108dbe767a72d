// SPDX-License-Identifier: MIT
/* Runs a classic BPF program. At a branch on a value that is not known, it follows both ways. */
#include "swtrace/tracer/bpf.h"

#include <stdint.h>
#include <string.h>

#define MOST_STEPS 100000
/* Values have 32 bits, and any with this one set is not known. */
#define UNKNOWN (1ULL << 32)

struct run {
	const struct sock_filter *program;
	unsigned int length;
	const struct seccomp_data *data;
	size_t known;
	unsigned int steps;
};

struct machine {
	uint64_t a, x, memory[BPF_MEMWORDS];
};

static uint64_t load(const struct run *run, const struct machine *machine,
		     const struct sock_filter *insn)
{
	uint32_t word;

	switch (BPF_MODE(insn->code)) {
	case BPF_IMM:
		return insn->k;
	case BPF_LEN:
		return sizeof(*run->data);
	case BPF_MEM:
		return machine->memory[insn->k % BPF_MEMWORDS];
	default:
		if (insn->k > run->known - sizeof(word))
			return UNKNOWN;
		memcpy(&word, (const char *)run->data + insn->k, sizeof(word));
		return word;
	}
}

static uint32_t calculate(unsigned int operation, uint32_t a, uint32_t b)
{
	switch (operation) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
		return b ? a / b : 0;
	case BPF_AND:
		return a & b;
	case BPF_OR:
		return a | b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return a << b % 32;
	case BPF_RSH:
		return a >> b % 32;
	default:
		return -a;
	}
}

static bool holds(unsigned int condition, uint64_t a, uint64_t b)
{
	switch (condition) {
	case BPF_JEQ:
		return a == b;
	case BPF_JGT:
		return a > b;
	case BPF_JGE:
		return a >= b;
	default:
		return a & b;
	}
}

static bool lets_run(uint64_t verdict)
{
	verdict &= UNKNOWN | SECCOMP_RET_ACTION_FULL;
	return verdict == SECCOMP_RET_ALLOW || verdict == SECCOMP_RET_LOG;
}

// NOLINTNEXTLINE(misc-no-recursion): jumps go only forward
static bool allows_from(struct run *run, uint64_t at, struct machine machine)
{
	while (at < run->length && run->steps++ < MOST_STEPS) {
		const struct sock_filter *insn = &run->program[at++];
		uint64_t operand = BPF_SRC(insn->code) == BPF_X ? machine.x : insn->k;
		bool known = !((machine.a | operand) & UNKNOWN);
		unsigned int operation = BPF_OP(insn->code);

		switch (BPF_CLASS(insn->code)) {
		case BPF_LD:
			machine.a = load(run, &machine, insn);
			break;
		case BPF_LDX:
			machine.x = load(run, &machine, insn);
			break;
		case BPF_ST:
			machine.memory[insn->k % BPF_MEMWORDS] = machine.a;
			break;
		case BPF_STX:
			machine.memory[insn->k % BPF_MEMWORDS] = machine.x;
			break;
		case BPF_ALU:
			if (operation == BPF_DIV && !(uint32_t)operand)
				return false;
			machine.a = known ? calculate(operation, machine.a, operand) : UNKNOWN;
			break;
		case BPF_JMP:
			if (operation == BPF_JA)
				at += insn->k;
			else if (known)
				at += holds(operation, machine.a, operand) ? insn->jt : insn->jf;
			else if (allows_from(run, at + insn->jt, machine))
				at += insn->jf;
			else
				return false;
			break;
		case BPF_RET:
			return lets_run(BPF_RVAL(insn->code) == BPF_A ? machine.a : insn->k);
		default:
			if (BPF_MISCOP(insn->code) == BPF_TAX)
				machine.x = machine.a;
			else
				machine.a = machine.x;
		}
	}
	return false;
}

bool bpf_allows(const struct sock_filter *program, unsigned int length,
		const struct seccomp_data *data, size_t known)
{
	struct run run = { program, length, data, known, 0 };

	return allows_from(&run, 0, (struct machine){ 0 });
}
