/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/service.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/recording/missing_function.h"
#include "swtrace/tracer/stops.h"
#include "swtrace/tracer/tasks.h"

#define WAKE_SIGNAL (SIGRTMIN + 3)
#define WAKE_INTERVAL_US 2000
#define POLL_NS 150000
#define WAITS_AFTER_FAILED_POLL 64

enum request_kind {
	REQUEST_NONE,
	REQUEST_ATTACH,
	REQUEST_DETACH,
	REQUEST_AWAIT_DETACH,
	REQUEST_QUIT,
};

struct service {
	struct tracer tracer;
	pthread_t thread;
	int news; /* An eventfd. */
	bool told_done;
	unsigned int waits_without_polling;
	gint targets;
	gint function_missing;

	GMutex lock;
	GCond changed;
	gint request; /* enum request_kind; the rest belongs to whoever's turn it is. */
	pid_t pid;
	enum attach_mode mode;
	struct nrm_error *error;
};

static void wake(int signal)
{
	(void)signal;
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
	if (kind == REQUEST_DETACH) {
		process_detach(tracer, service->pid);
		set_request(service, REQUEST_AWAIT_DETACH);
	}
	if (kind != REQUEST_ATTACH && is_attached(tracer, service->pid))
		return;
	publish(service);
	set_request(service, REQUEST_NONE);
}

static void await_request(struct service *service)
{
	g_mutex_lock(&service->lock);
	while (g_atomic_int_get(&service->request) == REQUEST_NONE)
		g_cond_wait(&service->changed, &service->lock);
	g_mutex_unlock(&service->lock);
}

/*
 * A step ends sooner than a sleeping CPU wakes. Where polling fails, as when the target needs this
 * CPU or runs freely, it is tried only now and then. Returns as waitpid() with WNOHANG does.
 */
static pid_t poll_for_step(struct service *service, int *status, int flags)
{
	pid_t tid = 0;

	if (service->waits_without_polling) {
		service->waits_without_polling--;
		return 0;
	}
	for (uint64_t end = nrm_now() + POLL_NS; !tid && nrm_now() < end;)
		tid = waitpid(-1, status, flags | WNOHANG);
	if (!tid)
		service->waits_without_polling = WAITS_AFTER_FAILED_POLL;
	return tid;
}

/*
 * Collects every stop that is ready before it handles any: waitpid() favours some threads, which
 * could otherwise starve the rest.
 */
static void await_stops(struct service *service)
{
	struct tracer *tracer = &service->tracer;
	int flags = __WALL | __WNOTHREAD;
	pid_t tid = 0;
	int status;

	while (!tid && tracer->accelerator && tracer->accelerator->poll(tracer) &&
	       g_atomic_int_get(&service->request) == REQUEST_NONE)
		tid = waitpid(-1, &status, flags | WNOHANG);
	if (!tid && !tracer->accelerator)
		tid = poll_for_step(service, &status, flags);
	if (!tid)
		tid = waitpid(-1, &status, flags);
	if (tid < 0 && errno == ECHILD)
		await_request(service);
	if (tid > 0 && g_hash_table_size(tracer->threads) == 1) {
		tracer_handle(tracer, tid, status);
		return;
	}
	for (; tid > 0; tid = waitpid(-1, &status, flags | WNOHANG))
		tracer_defer(tracer, tid, status);
}

static void await_focus(struct tracer *tracer)
{
	const struct thread *thread = g_steal_pointer(&tracer->focus);
	int status;

	if (thread_await(thread, &status))
		tracer_handle(tracer, thread->tid, status);
}

static void *run(void *context)
{
	struct service *service = context;
	struct tracer *tracer = &service->tracer;
	enum request_kind kind;
	sigset_t signals;

	sigfillset(&signals);
	sigdelset(&signals, WAKE_SIGNAL);
	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	while ((kind = g_atomic_int_get(&service->request)) != REQUEST_QUIT) {
		if (kind != REQUEST_NONE)
			serve(service, kind);
		if (tracer->focus) {
			await_focus(tracer);
		} else if (g_queue_is_empty(&tracer->deferred)) {
			await_stops(service);
		} else {
			pid_t tid = GPOINTER_TO_INT(g_queue_pop_head(&tracer->deferred));

			tracer_handle(tracer, tid,
				      GPOINTER_TO_INT(g_queue_pop_head(&tracer->deferred)));
		}
		publish(service);
	}
	set_request(service, REQUEST_NONE);
	return NULL;
}

/* A signal that comes just before the tracer waits is lost, so it is sent until it is heeded. */
static void request(struct service *service, enum request_kind kind)
{
	set_request(service, kind);
	g_mutex_lock(&service->lock);
	while (g_atomic_int_get(&service->request) != REQUEST_NONE) {
		if (g_atomic_int_get(&service->request) != REQUEST_AWAIT_DETACH)
			pthread_kill(service->thread, WAKE_SIGNAL);
		g_cond_wait_until(&service->changed, &service->lock,
				  g_get_monotonic_time() + WAKE_INTERVAL_US);
	}
	g_mutex_unlock(&service->lock);
}

static void service_free(struct service *service)
{
	struct tracer *tracer = &service->tracer;

	guardian_stop(tracer->guardian);
	outlet_workers_free(tracer->workers);
	g_hash_table_unref(tracer->threads);
	g_hash_table_unref(tracer->processes);
	g_hash_table_unref(tracer->unclaimed);
	g_queue_clear(&tracer->deferred);
	g_free(tracer->accelerator_state);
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
	struct sigaction action = { .sa_handler = wake };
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
		.guardian = recording_options(recording)->function ? guardian_start() : NULL,
		.workers = outlet_workers_new(),
		.accelerator = accelerator,
		.accelerator_state = accelerator ? g_malloc0(accelerator->state_size) : NULL,
		.threads = g_hash_table_new(NULL, NULL),
		.processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.unclaimed = g_hash_table_new(NULL, NULL),
	};
	g_mutex_init(&service->lock);
	g_cond_init(&service->changed);
	sigaction(WAKE_SIGNAL, &action, NULL);
	code = pthread_create(&service->thread, NULL, run, service);
	if (code) {
		service_free(service);
		return nrm_error_os(code, "cannot start the tracer's thread");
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
	pthread_join(service->thread, NULL);
	service_free(service);
}
