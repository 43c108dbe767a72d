/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_ENGINES_EMULATOR_STANDALONE_ARCH_CPU_STATE_H
#define SWTRACE_ENGINES_EMULATOR_STANDALONE_ARCH_CPU_STATE_H

/*
 * Version 1 of the plugin interface shows no registers, but translated code keeps their address in
 * rbp. Use this only in a function that such code calls: its frame then starts with that rbp.
 */
#define CALLERS_CPU_STATE() (*(const uint64_t *const *)__builtin_frame_address(0))

#endif
