/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_ENGINES_QEMU_STANDALONE_ARCH_CPU_STATE_H
#define SWTRACE_ENGINES_QEMU_STANDALONE_ARCH_CPU_STATE_H

/*
 * The plugin interface shows no registers, but translated code keeps their address in rbp. Use this
 * only in a function that such code calls: its frame then starts with that rbp.
 */
#define CALLERS_CPU_STATE() (*(const uint64_t *const *)__builtin_frame_address(0))

#endif
