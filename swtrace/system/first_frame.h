/* SPDX-License-Identifier: MIT */
/*
 * The kernel starts a program's stack at a random offset in a page, and string functions and
 * over-aligned frames take other paths at other offsets. So that two traces of one input are equal,
 * we start it at one offset. Which page that is stays as random as the kernel made it.
 */
#ifndef SWTRACE_SYSTEM_FIRST_FRAME_H
#define SWTRACE_SYSTEM_FIRST_FRAME_H

#include <stdint.h>
#include <sys/types.h>

/*
 * For a 64-bit program that is stopped at the end of its exec, with stack pointer `sp`. Returns the
 * stack pointer to start it with: `sp` itself when its stack is too small to spare the room, or
 * cannot be written.
 */
uint64_t first_frame_align(pid_t pid, uint64_t sp);

#endif
