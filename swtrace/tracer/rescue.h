/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_TRACER_RESCUE_H
#define SWTRACE_TRACER_RESCUE_H

struct tracer;

/*
 * Lets every thread go, unharmed, when the collector has died (holder.h). It records nothing, takes
 * no lock and allocates nothing.
 */
void rescue_threads(struct tracer *tracer);

#endif
