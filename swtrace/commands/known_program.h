/* SPDX-License-Identifier: MIT */
/* What the self-test knows of standalone/known_program.c. */
#ifndef SWTRACE_COMMANDS_KNOWN_PROGRAM_H
#define SWTRACE_COMMANDS_KNOWN_PROGRAM_H

/* All its code and data lie below this, and it stores to the mark so many times. */
#define KNOWN_LIMIT 0x40000000UL
#define KNOWN_MARK 0x30000000UL
#define KNOWN_MARK_STORES 300

#endif
