/* SPDX-License-Identifier: GPL-3.0-or-later */
/* gdb's remote protocol, with a trace of an x86-64 process in the place of a running one. */
#ifndef POST_DEBUG_REMOTE_H
#define POST_DEBUG_REMOTE_H

#include <stdio.h>

#include "post/debug/scene.h"

/* Answers packets until gdb leaves. */
void remote_serve(struct scene *scene, struct nrm_moment start, FILE *in, FILE *out);

#endif
