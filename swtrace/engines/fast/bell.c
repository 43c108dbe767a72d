/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/bell.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "swtrace/tracer/service.h"

#define STACK_BYTES (128 << 10)
/* The process can take a ring back, so the one that ends the thread may be lost. */
#define LOOK_AGAIN_SECONDS 2

struct bell {
	struct tracer *tracer;
	struct rung_bells *rung;
	struct header *header;
	void *owner;
	pthread_t thread;
	sem_t started;
	GList link; /* Its data is set while it is among the rung. */
	gint ending;
	/* In the collector's own memory, since the kernel follows these pointers. */
	struct robust_list_head robust;
	struct robust_list entry;
};

void futex_wake(uint64_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

static void pass_on(struct bell *bell)
{
	g_mutex_lock(&bell->rung->lock);
	if (!bell->link.data) {
		bell->link.data = bell;
		g_queue_push_tail_link(&bell->rung->bells, &bell->link);
		g_atomic_int_inc(&bell->rung->count);
	}
	g_mutex_unlock(&bell->rung->lock);
	tracer_wake(bell->tracer);
}

static void *attend(void *context)
{
	const struct timespec patience = { .tv_sec = LOOK_AGAIN_SECONDS };
	struct bell *bell = context;
	struct header *header = bell->header;

	bell->entry.next = &bell->robust.list;
	bell->robust.list.next = &bell->entry;
	bell->robust.futex_offset = (long)((uintptr_t)&header->owner - (uintptr_t)&bell->entry);
	syscall(SYS_set_robust_list, &bell->robust, sizeof(bell->robust));
	header->owner = gettid();
	sem_post(&bell->started);
	for (;;) {
		bool rung = __atomic_exchange_n(&header->bell, 0, __ATOMIC_SEQ_CST);

		if (g_atomic_int_get(&bell->ending))
			return NULL;
		if (rung)
			pass_on(bell);
		syscall(SYS_futex, &header->bell, FUTEX_WAIT, 0, &patience);
	}
}

struct bell *bell_new(struct tracer *tracer, struct rung_bells *rung, struct header *header,
		      void *owner)
{
	struct bell *bell = g_new(struct bell, 1);
	pthread_attr_t attributes;
	sigset_t signals;
	int code;

	*bell = (struct bell){ .tracer = tracer, .rung = rung, .header = header, .owner = owner };
	sem_init(&bell->started, 0, 0);
	sigfillset(&signals);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setsigmask_np(&attributes, &signals);
	code = pthread_create(&bell->thread, &attributes, attend, bell);
	pthread_attr_destroy(&attributes);
	if (code) {
		g_free(bell);
		errno = code;
		return NULL;
	}
	TEMP_FAILURE_RETRY(sem_wait(&bell->started));
	return bell;
}

static void take_out(struct bell *bell)
{
	g_queue_unlink(&bell->rung->bells, &bell->link);
	bell->link.data = NULL;
	g_atomic_int_add(&bell->rung->count, -1);
}

void bell_free(struct bell *bell)
{
	g_atomic_int_set(&bell->ending, true);
	__atomic_store_n(&bell->header->bell, 1, __ATOMIC_SEQ_CST);
	futex_wake(&bell->header->bell);
	pthread_join(bell->thread, NULL);
	g_mutex_lock(&bell->rung->lock);
	if (bell->link.data)
		take_out(bell);
	g_mutex_unlock(&bell->rung->lock);
	sem_destroy(&bell->started);
	g_free(bell);
}

void *bell_next_rung(struct rung_bells *rung)
{
	struct bell *bell;

	if (!g_atomic_int_get(&rung->count))
		return NULL;
	g_mutex_lock(&rung->lock);
	bell = g_queue_peek_head(&rung->bells);
	take_out(bell);
	g_mutex_unlock(&rung->lock);
	return bell->owner;
}
