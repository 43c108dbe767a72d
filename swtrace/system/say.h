/* SPDX-License-Identifier: MIT */
/* Messages to the person who started the command. */
#ifndef SWTRACE_SYSTEM_SAY_H
#define SWTRACE_SYSTEM_SAY_H

#include "libnrm/error.h"

/* Prints each line of the text on standard error, after "swtrace: ". */
void command_say(const char *format, ...) NRM_PRINTF(1, 2);

#endif
