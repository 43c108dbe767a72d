// SPDX-License-Identifier: MIT
/* perfometer() for MPI. Rank 0 announces its port, and leads a server on to the other ranks. */
#include <errno.h>
#include <mpi.h>
#include <perfometer.h>
#include <stdio.h>
#include <stdlib.h>

#include "libperfutil/perfometer/monitoring.h"

/* MPI_Barrier() would spin on every core for as long as nobody connects. */
static void sleep_at_barrier(void)
{
	static const struct timespec nap = { .tv_nsec = 2000000 };
	MPI_Request request;
	int done = 0;

	MPI_Ibarrier(MPI_COMM_WORLD, &request);
	while (MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done)
		nanosleep(&nap, NULL);
}

static void begin_on_all_ranks(int rank, int ranks)
{
	struct perfometer_job job = { .rank = rank, .ranks = ranks };
	struct perfometer_peer *peers = rank ? NULL : calloc(ranks, sizeof(*peers));
	struct perfometer_peer self = { 0 };
	int can_gather = peers != NULL;

	MPI_Bcast(&can_gather, 1, MPI_INT, 0, MPI_COMM_WORLD);
	if (!can_gather) {
		if (!rank)
			dprintf(STDERR_FILENO,
				"perfometer: out of memory; the job runs on unmonitored\n");
		return;
	}
	gethostname(self.host, sizeof(self.host) - 1);
	if (rank)
		self.port = perfometer_begin(&job);
	MPI_Gather(&self, sizeof(self), MPI_BYTE, peers, sizeof(self), MPI_BYTE, 0, MPI_COMM_WORLD);
	job.peers = peers;
	if (!rank)
		perfometer_begin(&job);
	free(peers);
	sleep_at_barrier();
}

void perfometer(void)
{
	int saved_errno = errno, started = 0, finished = 0, rank, ranks;

	MPI_Initialized(&started);
	MPI_Finalized(&finished);
	if (started && !finished) {
		MPI_Comm_rank(MPI_COMM_WORLD, &rank);
		MPI_Comm_size(MPI_COMM_WORLD, &ranks);
		begin_on_all_ranks(rank, ranks);
	} else {
		dprintf(STDERR_FILENO, "perfometer: MPI is not running; call perfometer() after "
				       "MPI_Init() and before MPI_Finalize()\n");
	}
	errno = saved_errno;
}
