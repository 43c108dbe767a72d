/* SPDX-License-Identifier: MIT */
#ifndef LIBNRM_THREADS_H
#define LIBNRM_THREADS_H

#include <pthread.h>

#define NRM_MAX_WORKERS 4

struct nrm_workers {
	pthread_t threads[NRM_MAX_WORKERS];
	unsigned int count;
};

/* One thread for each CPU, with every signal blocked. Returns an errno value when none starts. */
int nrm_workers_start(struct nrm_workers *workers, void *(*work)(void *), void *argument);
void nrm_workers_join(struct nrm_workers *workers);

static inline void nrm_unlock(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds the mutex to the end of the scope. */
#define NRM_LOCKED(mutex)                                                                  \
	pthread_mutex_t *nrm_held_ __attribute__((cleanup(nrm_unlock), unused)) = (mutex); \
	pthread_mutex_lock(mutex)

#endif
