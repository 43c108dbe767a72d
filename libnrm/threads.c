// SPDX-License-Identifier: MIT
#include "libnrm/threads.h"

#include <signal.h>
#include <sys/sysinfo.h>

int nrm_workers_start(struct nrm_workers *workers, void *(*work)(void *), void *argument)
{
	unsigned int cpus = get_nprocs();
	sigset_t all, before;
	int failure = 0;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	while (!failure && workers->count < cpus && workers->count < NRM_MAX_WORKERS) {
		failure = pthread_create(&workers->threads[workers->count], NULL, work, argument);
		workers->count += !failure;
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return workers->count ? 0 : failure;
}

void nrm_workers_join(struct nrm_workers *workers)
{
	while (workers->count)
		pthread_join(workers->threads[--workers->count], NULL);
}
