/* SPDX-License-Identifier: MIT */
#ifndef COMMON_CRASH_H
#define COMMON_CRASH_H

#include <signal.h>
#include <stdbool.h>

/* Whether a program that this signal kills has failed, rather than been told to end. */
static inline bool signal_is_crash(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

#endif
