// SPDX-License-Identifier: MIT
/*
 * GLib synchronises through futexes, which ThreadSanitizer cannot see. `make check-tsan` routes
 * these calls through here (ld --wrap), to tell it of the order that they establish.
 */
#include <glib.h>

void __tsan_acquire(void *address);
void __tsan_release(void *address);

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

WRAP(g_mutex_lock);
WRAP(g_mutex_unlock);
WRAP(g_cond_wait);
WRAP(g_cond_wait_until);
WRAP(g_async_queue_push);
WRAP(g_async_queue_pop);
WRAP(g_async_queue_timeout_pop);
WRAP(g_thread_pool_new);
WRAP(g_thread_pool_push);
WRAP(g_thread_pool_free);
WRAP(g_idle_add_full);
WRAP(g_atomic_rc_box_release_full);

void __wrap_g_mutex_lock(GMutex *mutex)
{
	__real_g_mutex_lock(mutex);
	__tsan_acquire(mutex);
}

void __wrap_g_mutex_unlock(GMutex *mutex)
{
	__tsan_release(mutex);
	__real_g_mutex_unlock(mutex);
}

void __wrap_g_cond_wait(GCond *condition, GMutex *mutex)
{
	__tsan_release(mutex);
	__real_g_cond_wait(condition, mutex);
	__tsan_acquire(mutex);
}

gboolean __wrap_g_cond_wait_until(GCond *condition, GMutex *mutex, gint64 deadline)
{
	__tsan_release(mutex);
	gboolean signalled = __real_g_cond_wait_until(condition, mutex, deadline);

	__tsan_acquire(mutex);
	return signalled;
}

void __wrap_g_async_queue_push(GAsyncQueue *queue, void *item)
{
	__tsan_release(queue);
	__real_g_async_queue_push(queue, item);
}

void *__wrap_g_async_queue_pop(GAsyncQueue *queue)
{
	void *item = __real_g_async_queue_pop(queue);

	__tsan_acquire(queue);
	return item;
}

void *__wrap_g_async_queue_timeout_pop(GAsyncQueue *queue, guint64 timeout)
{
	void *item = __real_g_async_queue_timeout_pop(queue, timeout);

	__tsan_acquire(queue);
	return item;
}

static __thread GDestroyNotify clear_box;

static void acquire_and_clear(void *box)
{
	__tsan_acquire(box);
	if (clear_box)
		clear_box(box);
}

void __wrap_g_atomic_rc_box_release_full(void *box, GDestroyNotify clear)
{
	__tsan_release(box);
	clear_box = clear;
	__real_g_atomic_rc_box_release_full(box, acquire_and_clear);
}

struct job {
	GThreadPool *pool;
	GFunc work;
	void *item, *context;
};

static void run_job(void *argument, G_GNUC_UNUSED void *unused)
{
	__tsan_acquire(argument);
	g_autofree struct job *job = argument;

	job->work(job->item, job->context);
	__tsan_release(job->pool);
}

/* The pool's own data is a job without an item, from which the others are copied. */
GThreadPool *__wrap_g_thread_pool_new(GFunc work, void *context, int threads, gboolean exclusive,
				      GError **error)
{
	struct job *pattern = g_new(struct job, 1);

	*pattern = (struct job){ .work = work, .context = context };
	pattern->pool = __real_g_thread_pool_new(run_job, pattern, threads, exclusive, error);
	return pattern->pool;
}

gboolean __wrap_g_thread_pool_push(GThreadPool *pool, void *item, GError **error)
{
	struct job *job = g_memdup2(pool->user_data, sizeof(*job));

	job->item = item;
	__tsan_release(job);
	return __real_g_thread_pool_push(pool, job, error);
}

void __wrap_g_thread_pool_free(GThreadPool *pool, gboolean immediate, gboolean wait)
{
	g_autofree struct job *pattern = pool->user_data;

	__real_g_thread_pool_free(pool, immediate, wait);
	__tsan_acquire(pattern->pool);
}

struct idle_call {
	GSourceFunc call;
	void *data;
};

static gboolean run_idle(void *argument)
{
	const struct idle_call *idle = argument;

	__tsan_acquire(argument);
	return idle->call(idle->data);
}

guint __wrap_g_idle_add_full(int priority, GSourceFunc call, void *data, GDestroyNotify notify)
{
	struct idle_call *idle = g_memdup2(&(struct idle_call){ call, data }, sizeof(*idle));

	g_assert_null(notify);
	__tsan_release(idle);
	return __real_g_idle_add_full(priority, run_idle, idle, g_free);
}
