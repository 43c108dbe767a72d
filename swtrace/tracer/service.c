/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/service.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/recording/missing_function.h"
#include "swtrace/tracer/holder.h"
#include "swtrace/tracer/rescue.h"
#include "swtrace/tracer/stops.h"
#include "swtrace/tracer/tasks.h"

#define WAIT_FLAGS (__WALL | WNOHANG)
#define POLLS_BETWEEN_WAITS 16

enum request_kind {
	REQUEST_NONE,
	REQUEST_ATTACH,
	REQUEST_DETACH,
	REQUEST_AWAIT_DETACH,
	REQUEST_CATCH_UP,
	REQUEST_QUIT,
};

struct service {
	struct tracer tracer;
	struct holder *holder;
	int news; /* An eventfd. */
	bool told_done;
	unsigned int busy_polls;
	gint targets;
	gint function_missing;

	GMutex lock;
	GCond changed;
	gint request; /* enum request_kind; the rest belongs to whoever's turn it is. */
	pid_t pid;
	enum attach_mode mode;
	struct nrm_error *error;
};

void tracer_wake(struct tracer *tracer)
{
	const struct holder *holder = g_atomic_pointer_get(&((struct service *)tracer)->holder);

	if (holder)
		holder_wake(holder);
}

static void publish(struct service *service)
{
	struct tracer *tracer = &service->tracer;
	int targets = (int)g_hash_table_size(tracer->processes);
	bool done = !service->told_done && recording_done(tracer->recording);

	if (!done && targets == g_atomic_int_get(&service->targets))
		return;
	if (!targets) {
		tracer_release_unclaimed(tracer);
		if (tracer->function_sought && !tracer->function_found)
			g_atomic_int_set(&service->function_missing, true);
		tracer->function_sought = false;
	}
	if (done) {
		service->told_done = true;
		process_detach(tracer, ENGINE_ALL_PIDS);
	}
	g_atomic_int_set(&service->targets, targets);
	eventfd_write(service->news, 1);
}

static void set_request(struct service *service, enum request_kind kind)
{
	g_mutex_lock(&service->lock);
	g_atomic_int_set(&service->request, kind);
	g_cond_broadcast(&service->changed);
	g_mutex_unlock(&service->lock);
}

static bool is_attached(struct tracer *tracer, pid_t pid)
{
	if (pid == ENGINE_ALL_PIDS)
		return g_hash_table_size(tracer->processes);
	return g_hash_table_contains(tracer->processes, GINT_TO_POINTER(pid));
}

static void serve(struct service *service, enum request_kind kind)
{
	struct tracer *tracer = &service->tracer;

	if (kind == REQUEST_ATTACH)
		service->error = process_attach(tracer, service->pid, service->mode);
	if (kind == REQUEST_CATCH_UP && tracer->accelerator) {
		tracer->accelerator->collect(tracer);
		outlet_workers_wait(tracer->workers);
	}
	if (kind == REQUEST_DETACH) {
		process_detach(tracer, service->pid);
		set_request(service, REQUEST_AWAIT_DETACH);
	}
	if ((kind == REQUEST_DETACH || kind == REQUEST_AWAIT_DETACH) &&
	    is_attached(tracer, service->pid))
		return;
	publish(service);
	set_request(service, REQUEST_NONE);
}

/*
 * Collects every stop that is ready before it handles any: waitpid() favours some threads, which
 * could otherwise starve the rest.
 */
static void await_stops(struct service *service, uint64_t longest_sleep)
{
	struct tracer *tracer = &service->tracer;
	int status;
	pid_t tid;

	if (!longest_sleep && ++service->busy_polls % POLLS_BETWEEN_WAITS)
		return;
	tid = tracer->accelerator ? 0 : tracer_poll_for_stop(tracer, -1, &status);
	if (!tid)
		tid = waitpid(-1, &status, WAIT_FLAGS);
	if (tid <= 0 && longest_sleep)
		holder_sleep(longest_sleep);
	if (tid > 0 && g_hash_table_size(tracer->threads) == 1) {
		tracer_handle(tracer, tid, status);
		return;
	}
	for (; tid > 0; tid = waitpid(-1, &status, WAIT_FLAGS))
		tracer_defer(tracer, tid, status);
}

static void await_focus(struct tracer *tracer)
{
	const struct thread *thread = g_steal_pointer(&tracer->focus);
	int status;

	if (!thread->ending && thread_await(thread, &status))
		tracer_handle(tracer, thread->tid, status);
}

static void handle_deferred(struct tracer *tracer)
{
	pid_t tid = GPOINTER_TO_INT(g_queue_pop_head(&tracer->deferred));

	tracer_handle(tracer, tid, GPOINTER_TO_INT(g_queue_pop_head(&tracer->deferred)));
}

static void run(void *context)
{
	struct service *service = context;
	struct tracer *tracer = &service->tracer;
	enum request_kind kind;

	while ((kind = g_atomic_int_get(&service->request)) != REQUEST_QUIT) {
		uint64_t longest_sleep =
			tracer->accelerator ? tracer->accelerator->poll(tracer) : UINT64_MAX;

		holder_check_collector();
		if (kind != REQUEST_NONE)
			serve(service, kind);
		publish(service);
		if (tracer->focus)
			await_focus(tracer);
		else if (g_queue_is_empty(&tracer->deferred))
			await_stops(service, longest_sleep);
		else
			handle_deferred(tracer);
	}
	set_request(service, REQUEST_NONE);
}

static void rescue(void *context)
{
	rescue_threads(&((struct service *)context)->tracer);
}

static void request(struct service *service, enum request_kind kind)
{
	set_request(service, kind);
	holder_wake(service->holder);
	g_mutex_lock(&service->lock);
	while (g_atomic_int_get(&service->request) != REQUEST_NONE)
		g_cond_wait(&service->changed, &service->lock);
	g_mutex_unlock(&service->lock);
}

static void service_free(struct service *service)
{
	struct tracer *tracer = &service->tracer;

	outlet_workers_free(tracer->workers);
	g_hash_table_unref(tracer->threads);
	g_hash_table_unref(tracer->processes);
	g_hash_table_unref(tracer->unclaimed);
	g_hash_table_unref(tracer->filters);
	g_hash_table_unref(tracer->plain_devices);
	g_queue_clear(&tracer->deferred);
	if (tracer->accelerator)
		tracer->accelerator->finish(tracer);
	g_cond_clear(&service->changed);
	g_mutex_clear(&service->lock);
	close(service->news);
	g_free(service);
}

struct nrm_error *tracer_probe(const struct trace_options *options)
{
	if (options->arch != host_arch.id)
		return nrm_error_new("this engine runs only %s programs; use --engine qemu for %s",
				     nrm_arch_name(host_arch.id), nrm_arch_name(options->arch));
	return NULL;
}

struct nrm_error *tracer_create(struct recording *recording, const struct accelerator *accelerator,
				struct engine **ret)
{
	struct service *service;
	int news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	int code;

	if (news < 0)
		return nrm_error_os(errno, "cannot start the tracer");
	service = g_new0(struct service, 1);
	service->news = news;
	service->tracer = (struct tracer){
		.recording = recording,
		.options = recording_options(recording),
		.images = recording_images(recording),
		.workers = outlet_workers_new(),
		.accelerator = accelerator,
		.threads = g_hash_table_new(NULL, NULL),
		.processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.filters = filters_new(),
		.plain_devices = g_hash_table_new(NULL, NULL),
		.unclaimed = g_hash_table_new(NULL, NULL),
	};
	if (accelerator)
		service->tracer.accelerator_state = accelerator->start(&service->tracer);
	g_mutex_init(&service->lock);
	g_cond_init(&service->changed);
	code = holder_start(&(struct holder_work){ run, rescue, service }, &service->holder);
	if (code) {
		service_free(service);
		return nrm_error_os(code, "cannot start the tracer's process");
	}
	*ret = (struct engine *)service;
	return NULL;
}

struct nrm_error *tracer_attach(struct engine *engine, pid_t pid, enum attach_mode mode)
{
	struct service *service = (struct service *)engine;

	service->pid = pid;
	service->mode = mode;
	request(service, REQUEST_ATTACH);
	return g_steal_pointer(&service->error);
}

struct nrm_error *tracer_detach(struct engine *engine, pid_t pid)
{
	struct service *service = (struct service *)engine;

	service->pid = pid;
	request(service, REQUEST_DETACH);
	return NULL;
}

int tracer_poll_fd(const struct engine *engine)
{
	return ((const struct service *)engine)->news;
}

struct nrm_error *tracer_drain(struct engine *engine)
{
	struct service *service = (struct service *)engine;
	eventfd_t count;

	eventfd_read(service->news, &count);
	if (!g_atomic_int_compare_and_exchange(&service->function_missing, true, false))
		return NULL;
	return engine_missing_function(service->tracer.recording);
}

void tracer_catch_up(struct engine *engine)
{
	request((struct service *)engine, REQUEST_CATCH_UP);
}

unsigned int tracer_targets(const struct engine *engine)
{
	const struct service *service = (const struct service *)engine;
	int targets = g_atomic_int_get(&service->targets);

	/* The collector must not finish before drain() has told it of a missing function. */
	return targets ? targets : g_atomic_int_get(&service->function_missing);
}

void tracer_destroy(struct engine *engine)
{
	struct service *service = (struct service *)engine;

	request(service, REQUEST_QUIT);
	holder_free(g_steal_pointer(&service->holder));
	service_free(service);
}
