// SPDX-License-Identifier: MIT
/* Each rank computes, counts and exchanges for as many rounds as the argument says. */
#include <mpi.h>
#include <perfcolorcodes.h>
#include <perfometer.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static void compute(double seconds)
{
	clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC);

	while (clock() < end)
		for (volatile int i = 0; i < 100000; i++)
			;
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1, rank, sum = 0;
	char label[32];

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	perfometer();
	snprintf(label, sizeof(label), "compute on rank %d", rank);
	for (int round = 0; round < rounds; round++) {
		mark_perfometer(BLUE, label);
		compute(0.02 * (rank + 1));
		perfometer_count("cells", 100 * (rank + 1));
		mark_perfometer(ORANGE, "exchange");
		usleep(300000);
		MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	}
	if (!rank)
		printf("sum %d\n", sum);
	MPI_Finalize();
	return 0;
}
