/* SPDX-License-Identifier: MIT */
/* Looks for the names of --function, a line each, before anything is traced. */
#ifndef SWTRACE_COMMANDS_FUNCTION_CHECK_H
#define SWTRACE_COMMANDS_FUNCTION_CHECK_H

#include <glib.h>

#include "libnrm/error.h"

/*
 * Fails for a name that the program and its libraries lack, unless they can load or start other
 * code. Then it only says so, if the program has a name that is like it.
 */
NRM_MUST_CHECK struct nrm_error *function_check_program(const char *names, const char *path);
/* Says which names none of the running processes has yet. `pids` holds pid_t. */
void function_check_processes(const char *names, const GArray *pids);

#endif
