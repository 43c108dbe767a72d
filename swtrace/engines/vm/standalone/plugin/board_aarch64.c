/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/standalone/plugin/machine.h"

#define VECTOR_BYTES 0x80
#define VECTORS 16
/* Of each four vectors, the first is for what an instruction causes. */
#define GROUP_BYTES 0x200

/* The classes of the syndrome register. */
#define CLASS_SHIFT 26
enum {
	CLASS_SYSCALL = 0x15,
	CLASS_USER_FETCH = 0x20,
	CLASS_USER_DATA = 0x24,
	CLASS_KERNEL_DATA = 0x25,
	CLASS_USER_STEP = 0x32,
};

static bool is_vector(uint64_t address)
{
	uint64_t offset = address - machine.shared->hooks[VM_HOOK_VECTORS];

	return offset / VECTOR_BYTES < VECTORS && offset % VECTOR_BYTES == 0;
}

/* An interrupt's vector is its offset in the table, and any other's is its class. */
static struct exception read_exception(uint64_t address)
{
	struct exception exception = {
		.kind = EXCEPTION_INTERRUPT,
		.vector = address - machine.shared->hooks[VM_HOOK_VECTORS],
		.interrupted = api_register(REGISTER_INTERRUPTED),
		.stack_pointer = api_register(isa->stack_pointer),
	};

	if (exception.vector % GROUP_BYTES)
		return exception;
	exception.vector = (uint32_t)api_register(REGISTER_CAUSE) >> CLASS_SHIFT;
	exception.kind = exception.vector == CLASS_SYSCALL     ? EXCEPTION_SYSCALL
			 : exception.vector == CLASS_USER_STEP ? EXCEPTION_TRAP
							       : EXCEPTION_FAULT;
	if (exception.vector >= CLASS_USER_FETCH && exception.vector <= CLASS_KERNEL_DATA)
		exception.data_address = api_register(REGISTER_FAULT_ADDRESS);
	return exception;
}

static bool find_registers(uint64_t instruction, uint64_t data_address)
{
	const uint64_t long_instruction = 1 << 25, status_code = 0x3f;

	return api_locate_register(REGISTER_INTERRUPTED, instruction, UINT64_MAX) &&
	       api_locate_register(REGISTER_FAULT_ADDRESS, data_address, UINT64_MAX) &&
	       api_locate_register(REGISTER_CAUSE,
				   (uint64_t)CLASS_USER_DATA << CLASS_SHIFT | long_instruction,
				   ~status_code);
}

static int64_t read_result(const struct qemu_insn *call UNUSED)
{
	return (int64_t)api_register(isa->calls.result);
}

const struct board board_aarch64 = {
	.marker = { VM_MARKER_AARCH64 },
	.memory_start = UINT64_C(1) << 30,
	.is_vector = is_vector,
	.read_exception = read_exception,
	.find_registers = find_registers,
	.read_result = read_result,
};
