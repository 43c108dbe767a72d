/* SPDX-License-Identifier: MIT */
/*
 * Holds a process and its descendants still. It uses ptrace, not SIGSTOP: the program and its shell
 * see no signal, and the kernel lets the program go if we are killed.
 */
#ifndef PERFOMETER_AGENT_PAUSE_H
#define PERFOMETER_AGENT_PAUSE_H

#include <sys/types.h>

#include "libnrm/error.h"

struct pause;

NRM_MUST_CHECK struct nrm_error *pause_begin(pid_t pid, struct pause **ret);
/* Somebody is trying to end the process, which cannot react while it is held. */
bool pause_blocks_a_signal(const struct pause *pause);
void pause_end(struct pause *pause);

#endif
