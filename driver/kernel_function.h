/* SPDX-License-Identifier: GPL-2.0-only */
/* A kprobe that starts stepping at the session's kernel function, if it names one. */
#ifndef PITRACE_KERNEL_FUNCTION_H
#define PITRACE_KERNEL_FUNCTION_H

#include "session.h"

int pi_kernel_function_watch(struct pi_session *session);
void pi_kernel_function_unwatch(struct pi_session *session);

#endif
