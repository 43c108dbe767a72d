/* SPDX-License-Identifier: MIT */
/* One face for the versions of QEMU's plugin interface, from QEMU 7.2 on. */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_API_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_API_H

#include "swtrace/engines/emulator/standalone/isa.h"
#include "swtrace/engines/emulator/standalone/qemu_api.h"

#define UNUSED __attribute__((unused))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* Any may be NULL. */
struct api_callbacks {
	void (*translate)(struct qemu_plugin_tb *tb);
	void (*enter_syscall)(int64_t number, const uint64_t arguments[NRM_SYSCALL_ARGUMENTS]);
	void (*leave_syscall)(int64_t number, int64_t result);
};

/* The value of one of the plugin's NAME=VALUE arguments, or an empty text. */
const char *api_argument(int argc, char **argv, const char *name);
/* Chooses the isa. False, after a message, when the emulator should end. */
bool api_start(uint64_t id, const struct qemu_api_info *info, int argc, char **argv);
void api_listen(const struct api_callbacks *callbacks);
/* Soon drops all translated code and all callbacks, then takes these. */
void api_start_over(const struct api_callbacks *callbacks);

/* A zeroed *ret gets the bytes and the length. */
void api_read_insn(const struct qemu_plugin_insn *insn, struct qemu_insn *ret);
/* `fn` may read registers. */
void api_before_insn(struct qemu_plugin_insn *insn, qemu_exec_fn *fn, const void *data);

/*
 * Version 1 has no calls for registers, so they are read from the emulator's CPU state, which the
 * plugin finds with CALLERS_CPU_STATE(). There they are current where a translated block starts,
 * and after an instruction that accessed memory.
 */
extern THREAD_LOCAL const uint64_t *api_cpu_state;
bool api_has_registers(void);
uint64_t api_register(unsigned int id);
/* For version 1: takes the first word whose `mask` bits are `value` for that register. */
bool api_locate_register(enum isa_register id, uint64_t value, uint64_t mask);
/* For later versions: copies a register of any size. Returns its size, or 0. */
size_t api_named_register(const char *name, void *out, size_t size);

#endif
