// SPDX-License-Identifier: MIT
/*
 * A program that shows its phases and counters in Perfometer:
 *
 *	cc -O1 -g -Iinclude examples/phases.c build/lib/libperfutil.a -o phases
 *	PERFOMETER_PORT=4000 ./phases &
 *	perf_server 4000
 */
#include <perfcolorcodes.h>
#include <perfometer.h>
#include <unistd.h>

#define STEPS 20
#define CELLS 100000000

static double solve(int step)
{
	double residual = 0;

	for (int cell = 1; cell <= CELLS; cell++)
		residual += 1.0 / cell / step;
	return residual;
}

int main(void)
{
	perfometer();
	for (int step = 1; step <= STEPS; step++) {
		mark_perfometer(RED, "solve");
		perfometer_gauge("residual", solve(step));
		perfometer_count("cells", CELLS);
		mark_perfometer(BLUE, "rest");
		sleep(1);
	}
	stop_perfometer();
	return 0;
}
