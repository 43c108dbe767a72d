/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/standalone/plugin/machine.h"

/* Where a pseries guest takes interrupts while its MMU is on. */
#define VECTORS UINT64_C(0xc000000000004000)
#define DATA_STORAGE 0x300
#define INSTRUCTION_STORAGE 0x400

static enum exception_kind kind_of(uint64_t vector)
{
	switch (vector) {
	case DATA_STORAGE:
	case 0x380: /* Data segment */
	case INSTRUCTION_STORAGE:
	case 0x480: /* Instruction segment */
	case 0x600: /* Alignment */
	case 0x700: /* Program */
	case 0x800: /* These four say that a facility is unavailable. */
	case 0xf20:
	case 0xf40:
	case 0xf60:
		return EXCEPTION_FAULT;
	case 0x500: /* External */
	case 0x900: /* Decrementer */
	case 0xa00: /* Doorbell */
	case 0xf00: /* Performance monitor */
		return EXCEPTION_INTERRUPT;
	case 0xd00: /* Trace */
		return EXCEPTION_TRAP;
	default:
		return EXCEPTION_NONE;
	}
}

static bool is_vector(uint64_t address)
{
	return kind_of(address - VECTORS) != EXCEPTION_NONE;
}

static struct exception read_exception(uint64_t address)
{
	struct exception exception = {
		.kind = kind_of(address - VECTORS),
		.vector = address - VECTORS,
		.interrupted = api_register(REGISTER_INTERRUPTED),
		.stack_pointer = api_register(isa->stack_pointer),
	};

	if (exception.vector < INSTRUCTION_STORAGE)
		exception.data_address = api_register(REGISTER_FAULT_ADDRESS);
	else if (exception.vector == INSTRUCTION_STORAGE)
		exception.data_address = exception.interrupted;
	return exception;
}

static bool find_registers(uint64_t instruction, uint64_t data_address)
{
	return api_locate_register(REGISTER_INTERRUPTED, instruction, UINT64_MAX) &&
	       api_locate_register(REGISTER_FAULT_ADDRESS, data_address, UINT64_MAX);
}

/* After sc, but not after scv, a failure is a positive number with cr0's overflow bit. */
static int64_t read_result(const struct qemu_insn *call)
{
	int64_t result = (int64_t)api_register(isa->calls.result);
	bool overflow = api_register(REGISTER_CONDITION) >> (api_has_registers() ? 28 : 0) & 1;

	return (isa_first_word(call) & 2) && overflow ? -result : result;
}

const struct board board_power = {
	.marker = { VM_MARKER_POWER },
	.is_vector = is_vector,
	.read_exception = read_exception,
	.find_registers = find_registers,
	.read_result = read_result,
};
