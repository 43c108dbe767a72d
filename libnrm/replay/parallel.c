// SPDX-License-Identifier: MIT
#include "libnrm/replay/parallel.h"

#include <sched.h>

struct crew {
	const struct parallel_work *work;
	pthread_mutex_t lock;
	pthread_cond_t turn_changed;
	size_t next, turn;
	struct nrm_error *error;
};

static void *work_on_pieces(void *argument)
{
	struct crew *crew = argument;
	const struct parallel_work *work = crew->work;
	void *state = NULL;

	pthread_mutex_lock(&crew->lock);
	while (!crew->error && crew->next < work->count) {
		const size_t piece = crew->next++;

		pthread_mutex_unlock(&crew->lock);

		struct nrm_error *error = work->work(work->context, &state, piece);

		pthread_mutex_lock(&crew->lock);
		while (crew->turn < piece)
			pthread_cond_wait(&crew->turn_changed, &crew->lock);
		work->hand_in(work->context, state, piece);
		if (crew->error)
			nrm_error_free(error);
		else
			crew->error = error;
		crew->turn += crew->turn == piece;
		pthread_cond_broadcast(&crew->turn_changed);
	}
	pthread_mutex_unlock(&crew->lock);
	if (state)
		work->free_state(state);
	return NULL;
}

struct nrm_error *nrm_work_in_parallel(const struct parallel_work *work)
{
	struct crew crew = {
		.work = work,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.turn_changed = PTHREAD_COND_INITIALIZER,
		.turn = work->first_is_apart,
	};
	pthread_t helpers[CPU_SETSIZE];
	size_t count = 0, cores = CPU_SETSIZE;
	cpu_set_t allowed;

	if (!sched_getaffinity(0, sizeof(allowed), &allowed))
		cores = CPU_COUNT(&allowed);
	/* The caller works too, so a helper that cannot start only costs time. */
	while (count + 1 < MIN(cores, work->count) &&
	       !pthread_create(&helpers[count], NULL, work_on_pieces, &crew))
		count++;
	work_on_pieces(&crew);
	while (count)
		pthread_join(helpers[--count], NULL);
	return crew.error;
}
