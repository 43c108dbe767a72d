// SPDX-License-Identifier: MIT
/*
 * A QEMU plugin that writes, as 64-bit words, the address of each instruction between two marker
 * instructions, each followed by its data addresses. It knows nothing of the driver. One CPU only.
 */
#include <stdio.h>
#include <string.h>

#include "swtrace/engines/emulator/standalone/qemu_api.h"

/* Flipping these bits of a canonical address makes it one that no instruction can have. */
#define READ_TAG (2ULL << 60)
#define WRITE_TAG (3ULL << 60)

enum marker {
	MARK_PREPARE,
	MARK_START,
	MARK_END,
	NO_MARK
};

/* The test says which version of the interface this QEMU takes: 1, or 3, which copies bytes. */
#ifndef INTERFACE
#define INTERFACE QEMU_API_VERSION
#endif

size_t copy_insn(const struct qemu_plugin_insn *insn, void *out,
		 size_t size) __asm__("qemu_plugin_insn_data");

const int qemu_plugin_version = INTERFACE;
static FILE *output;
static bool recording;

static enum marker marker_of(const struct qemu_plugin_insn *insn)
{
	uint8_t code[7];

	if (qemu_plugin_insn_size(insn) != sizeof(code))
		return NO_MARK;
	if (INTERFACE == 1)
		memcpy(code, qemu_plugin_insn_data(insn), sizeof(code));
	else
		copy_insn(insn, code, sizeof(code));
	if (memcmp(code, "\x0f\x1f\x80", 3) != 0 || memcmp(code + 4, "tip", 3) != 0)
		return NO_MARK;
	return code[3];
}

static void put(uint64_t word)
{
	if (recording)
		fwrite_unlocked(&word, sizeof(word), 1, output);
}

static void on_insn(unsigned int cpu, void *address)
{
	(void)cpu;
	put((uintptr_t)address);
}

static void on_access(unsigned int cpu, uint32_t info, uint64_t address, void *data)
{
	(void)cpu, (void)data;
	put(address ^ (qemu_plugin_mem_is_store(info) ? WRITE_TAG : READ_TAG));
}

static void on_marker(unsigned int cpu, void *starts)
{
	(void)cpu;
	recording = starts;
	fflush(output);
}

static void instrument(uint64_t plugin, struct qemu_plugin_tb *block)
{
	(void)plugin;
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(block, i);
		enum marker marker = marker_of(insn);

		if (marker == MARK_START || marker == MARK_END)
			qemu_plugin_register_vcpu_insn_exec_cb(
				insn, on_marker, QEMU_API_NO_REGISTERS,
				marker == MARK_START ? output : NULL);
		qemu_plugin_register_vcpu_insn_exec_cb(insn, on_insn, QEMU_API_NO_REGISTERS,
						       (void *)qemu_plugin_insn_vaddr(insn));
		qemu_plugin_register_vcpu_mem_cb(insn, on_access, QEMU_API_NO_REGISTERS,
						 QEMU_API_READS_AND_WRITES, NULL);
	}
}

static void start_instrumenting(uint64_t plugin)
{
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, instrument);
}

/* The guest boots uninstrumented. A reset then throws away all translated code. */
static void await_preparation(uint64_t plugin, struct qemu_plugin_tb *block)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++)
		if (marker_of(qemu_plugin_tb_get_insn(block, i)) == MARK_PREPARE)
			qemu_plugin_reset(plugin, start_instrumenting);
}

int qemu_plugin_install(uint64_t plugin, const struct qemu_api_info *info, int argc, char **argv)
{
	(void)info, (void)argc, (void)argv;
	output = fopen("record", "w");
	if (!output)
		return 1;
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, await_preparation);
	return 0;
}
