/* SPDX-License-Identifier: MIT */
/* Tables that the linker assembles, so that a new engine, command or report is one new file. */
#ifndef COMMON_REGISTRY_H
#define COMMON_REGISTRY_H

#define REGISTRY_ADD(table, type, object)                                                     \
	static const type *const registered_##object __attribute__((used, section(#table))) = \
		&(object)

#define REGISTRY_DECLARE(table, type)                                        \
	extern const type *const table##_first[] __asm__("__start_" #table); \
	extern const type *const table##_end[] __asm__("__stop_" #table)

/* `entry` points to the pointer to each object, in link order. */
#define REGISTRY_FOR_EACH(table, entry)                                                     \
	for (__typeof__ (&table##_first[0])(entry) = table##_first; (entry) != table##_end; \
	     (entry)++)

#endif
