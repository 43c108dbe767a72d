/* SPDX-License-Identifier: MIT */
/*
 * Shows a running program in perf_server. Link with libperfutil, or with libmpiperfometer in an
 * MPI program. No call changes errno. All but perfometer() and stop_perfometer() never wait, may
 * be made from any thread or signal handler, and do nothing while monitoring is off.
 */
#ifndef PERFOMETER_H
#define PERFOMETER_H

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/*
 * Starts monitoring, announces a port on standard error and waits for a server, unless
 * PERFOMETER_WAIT=0 or PERFOMETER_SERVER=HOST:PORT is set. After a failure it says why and
 * returns. In libmpiperfometer every rank calls it, after MPI_Init().
 */
void perfometer(void);
/* Starts a phase. `color` is 0xRRGGBB, or a name from <perfcolorcodes.h>. The label is copied. */
void mark_perfometer(int color, const char *label);
/* Asks for a sample now, in place of the next regular one. */
void perfometer_update(void);
/* Adds to a counter of the program's own, which is shown as a rate. */
void perfometer_count(const char *name, double amount);
/* Sets a value of the program's own, which is shown as it is. */
void perfometer_gauge(const char *name, double value);
/* Ends monitoring. perfometer() may start it again. */
void stop_perfometer(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
