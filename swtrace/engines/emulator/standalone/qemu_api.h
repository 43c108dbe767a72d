/* SPDX-License-Identifier: MIT */
/*
 * The part of QEMU's plugin interface that is used here, as version 1 has it. Debian packages no
 * header. api.c knows what later versions changed.
 */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_QEMU_API_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_QEMU_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QEMU_API_VERSION 1
#define QEMU_API __attribute__((visibility("default")))

enum {
	QEMU_API_NO_REGISTERS = 0,
	QEMU_API_READS_REGISTERS = 1,
	QEMU_API_READS_AND_WRITES = 3
};

struct qemu_api_info {
	const char *target_name;
	int oldest_version;
	int version;
};

struct qemu_plugin_tb;
struct qemu_plugin_insn;
struct qemu_plugin_hwaddr;

typedef void qemu_exec_fn(unsigned int cpu, void *data);
typedef void qemu_memory_fn(unsigned int cpu, uint32_t info, uint64_t address, void *data);
typedef void qemu_syscall_fn(uint64_t plugin, unsigned int cpu, int64_t number, uint64_t a1,
			     uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6,
			     uint64_t a7, uint64_t a8);
typedef void qemu_syscall_return_fn(uint64_t plugin, unsigned int cpu, int64_t number,
				    int64_t result);

/* A plugin defines this, and `int qemu_plugin_version`. */
QEMU_API int qemu_plugin_install(uint64_t plugin, const struct qemu_api_info *info, int argc,
				 char **argv);

#pragma GCC visibility push(default)
void qemu_plugin_reset(uint64_t plugin, void (*done)(uint64_t plugin));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, qemu_syscall_fn *fn);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t plugin, qemu_syscall_return_fn *fn);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin,
					   void (*fn)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *insn, qemu_exec_fn *fn,
					    int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *insn, qemu_memory_fn *fn, int flags,
				      int kinds, void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
const void *qemu_plugin_insn_data(const struct qemu_plugin_insn *insn);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *insn);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *insn);
void *qemu_plugin_insn_haddr(const struct qemu_plugin_insn *insn);
unsigned int qemu_plugin_mem_size_shift(uint32_t info);
bool qemu_plugin_mem_is_store(uint32_t info);
struct qemu_plugin_hwaddr *qemu_plugin_get_hwaddr(uint32_t info, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const struct qemu_plugin_hwaddr *place);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct qemu_plugin_hwaddr *place);
#pragma GCC visibility pop

#endif
