/* SPDX-License-Identifier: MIT */
#ifndef COMMON_STACKS_H
#define COMMON_STACKS_H

/*
 * Coroutines' stacks may be parts of one mapping. Two that lie side by side have more than this
 * between their outermost frames.
 */
#define LEAST_STACK_BYTES 4096

#endif
