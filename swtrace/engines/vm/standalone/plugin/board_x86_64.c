/* SPDX-License-Identifier: MIT */
#include <glib.h>

#include "swtrace/engines/vm/standalone/plugin/machine.h"

/* Where Linux maps its table of interrupt descriptors. */
#define DESCRIPTORS UINT64_C(0xfffffe0000000000)
#define VECTORS 256
#define PAGE_FAULT 14
#define FIRST_INTERRUPT 32
#define OLD_SYSCALL 0x80
#define NMI 2
/* Sets of vectors below FIRST_INTERRUPT. */
#define WITH_ERROR_CODE (1U << 8 | 0x1fU << 10 | 1U << 17 | 1U << 21 | 3U << 29)
#define TRAPS (1U << 1 | 1U << 3 | 1U << 4)

#define ENTRY_PRESENT 0x1
#define ENTRY_LARGE 0x80
#define ENTRY_ADDRESS UINT64_C(0x000ffffffffff000)

static GHashTable *vectors; /* From a handler's address to its vector plus 1. */
static uint64_t top_table;

static void reload_tables(void)
{
	top_table = api_register(REGISTER_PAGE_TABLE) & ENTRY_ADDRESS;
}

/* The guest has four levels. */
static uint64_t translate(uint64_t address)
{
	uint64_t table = top_table;

	for (unsigned int shift = 39;; shift -= 9) {
		const uint64_t *entry = machine_host(table + (address >> shift & 511) * 8, 8);
		uint64_t within = (UINT64_C(1) << shift) - 1;

		if (!entry || !(*entry & ENTRY_PRESENT))
			return NO_PHYSICAL;
		table = *entry & ENTRY_ADDRESS;
		if (shift == 12 || (*entry & ENTRY_LARGE))
			return (table & ~within) | (address & within);
	}
}

static void prepare(void)
{
	uint16_t gates[VECTORS][8];

	reload_tables();
	machine_read(DESCRIPTORS, gates, sizeof(gates));
	vectors = g_hash_table_new(NULL, NULL);
	for (unsigned int i = 0; i < VECTORS; i++) {
		uint64_t handler = gates[i][0] | (uint64_t)gates[i][3] << 16 |
				   (uint64_t)gates[i][4] << 32 | (uint64_t)gates[i][5] << 48;

		g_hash_table_insert(vectors, GSIZE_TO_POINTER(handler), GUINT_TO_POINTER(i + 1));
	}
}

static bool is_vector(uint64_t address)
{
	return g_hash_table_contains(vectors, GSIZE_TO_POINTER(address));
}

static enum exception_kind kind_of(unsigned int vector)
{
	if (vector >= FIRST_INTERRUPT || vector == NMI)
		return vector == OLD_SYSCALL ? EXCEPTION_TRAP : EXCEPTION_INTERRUPT;
	return TRAPS >> vector & 1 ? EXCEPTION_TRAP : EXCEPTION_FAULT;
}

static struct exception read_exception(uint64_t address)
{
	unsigned int vector =
		GPOINTER_TO_UINT(g_hash_table_lookup(vectors, GSIZE_TO_POINTER(address))) - 1;
	bool has_code = vector < FIRST_INTERRUPT && (WITH_ERROR_CODE >> vector & 1);
	struct {
		uint64_t rip, cs, rflags, rsp;
	} frame;

	machine_read(api_register(isa->stack_pointer) + (has_code ? 8 : 0), &frame, sizeof(frame));
	return (struct exception){
		.kind = kind_of(vector),
		.vector = vector,
		.interrupted = frame.rip,
		.stack_pointer = frame.rsp,
		.data_address = vector == PAGE_FAULT ? api_register(REGISTER_FAULT_ADDRESS) : 0,
	};
}

static int64_t read_result(const struct qemu_insn *call UNUSED)
{
	return (int64_t)api_register(isa->calls.result);
}

const struct board board_x86_64 = {
	.marker = { VM_MARKER_X86_64 },
	.low_memory = VM_LOW_MEMORY,
	.prepare = prepare,
	.is_vector = is_vector,
	.read_exception = read_exception,
	.read_result = read_result,
	.translate = translate,
	.reload_tables = reload_tables,
};
