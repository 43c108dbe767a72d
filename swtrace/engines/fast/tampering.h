/* SPDX-License-Identifier: MIT */
/*
 * Code can be changed from outside a process: through its /proc/PID/mem, or in a file that it has
 * mapped. inotify tells of both. A small thread listens, and the tracer also looks for itself when
 * a thread has stopped or has written at an address, since the writer may be a traced process.
 */
#ifndef SWTRACE_ENGINES_FAST_TAMPERING_H
#define SWTRACE_ENGINES_FAST_TAMPERING_H

#include "swtrace/tracer/tracer.h"

struct tampering;

/* NULL when inotify is not to be had; the other calls accept that. */
struct tampering *tampering_new(struct tracer *tracer);
void tampering_free(struct tampering *tampering);
/* The watch ends with the file, or with the tracer. Returns its number, or -1. */
int tampering_watch(struct tampering *tampering, const char *path);
void tampering_unwatch(struct tampering *tampering, int watch);
/* Whether a watched file was written since the last call; `look` also asks the kernel now. */
bool tampering_happened(struct tampering *tampering, bool look);

#endif
