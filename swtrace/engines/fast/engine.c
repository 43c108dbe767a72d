/* SPDX-License-Identifier: MIT */
/*
 * The fast engine: the tracer, with a code cache to run threads in. A thread leaves the cache at
 * every stop, so it takes its signals and starts its children in the program's own state.
 */
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "swtrace/engines/fast/announcers.h"
#include "swtrace/engines/fast/call_classes.h"
#include "swtrace/engines/fast/changes.h"
#include "swtrace/engines/fast/grants.h"
#include "swtrace/engines/fast/leftovers.h"
#include "swtrace/engines/fast/requests.h"
#include "swtrace/engines/fast/residence.h"
#include "swtrace/engines/fast/visit.h"
#include "swtrace/tracer/mappings.h"
#include "swtrace/tracer/service.h"
#include "swtrace/tracer/stops.h"

/* The records of a thread that sleeps, or makes slow progress, reach the recording this often. */
#define COLLECTION_INTERVAL_NS 50000000
#define WAITING_POLL_NS 200000

static bool is_fit(struct thread *thread)
{
	struct visit *visit = visit_of(thread);
	const char *refusal = translator_refusal(thread->tid, &thread->cpu, !visit->checked);

	if (thread->call.dispatched)
		refusal = "it has system call user dispatch, which the code cache would set off";
	if (refusal && *refusal)
		recording_notice(thread->tracer->recording,
				 "a thread is single-stepped, which is slow, because %s", refusal);
	visit->checked = !refusal;
	return !refusal && !cpu_steps_itself(&thread->cpu);
}

/* Whether its next instruction is a system call that must be made outside the cache. */
static bool calls_outside(struct residence *residence, struct thread *thread)
{
	struct system_call call;
	struct claim claim;

	if (step_decode(thread->space, thread->cpu.pc)->kind != INSN_SYSCALL)
		return false;
	translator_next_call(&thread->cpu, &call);
	claim = mappings_claim(&call);
	if (call.number != SYS_mlockall && !residence_overlaps(residence, claim.start, claim.end))
		return call_needs_stop(&call, residence->conditions) || signal_holds_timer(thread);
	residence_abandon(residence, thread);
	residence->kept_for = thread;
	return true;
}

static enum admission admit(struct thread *thread)
{
	struct residence *residence = residence_of(thread->space);
	struct fast *fast = residence->fast;
	const struct insn *stepped = &thread->step.execution.insn;
	enum admission admission;

	if (residence->kept_for == thread)
		residence->kept_for = NULL;
	if (calls_outside(residence, thread))
		return residence->refused ? ADMISSION_REFUSED : ADMISSION_STEP;
	if (!is_fit(thread))
		return ADMISSION_REFUSED;
	if (!grants_choose_flavour(fast))
		return ADMISSION_WAIT;
	if (grant_ends_counting(visit_of(thread), fast) && thread_in_scope(thread))
		thread_begin_window(thread);
	visit_of(thread)->flavour = fast->flavour;
	if (fast->tracer->options->registers &&
	    visit_flavour(thread, fast->flavour) == FLAVOUR_RECORD &&
	    (fast->tracer->options->no_data || !translator_has_usual_flags(&thread->cpu)))
		return ADMISSION_STEP;
	admission = residence_prepare(residence, thread);
	if (admission != ADMITTED)
		return admission;
	changes_look_outside(fast, true);
	if (stepped->address == visit_of(thread)->stepped &&
	    thread->cpu.pc == stepped->address + stepped->length)
		announcers_acquit(residence->view, stepped->address);
	residence_describe(residence, thread);
	signal_restore_trap_action(thread);
	breakpoints_set_hardware(thread, NULL, 0);
	return visit_begin(residence, thread);
}

static enum admission enter(struct thread *thread)
{
	enum admission admission = admit(thread);
	struct visit *visit = visit_of(thread);

	visit->stepped = admission == ADMISSION_STEP ? thread->cpu.pc : 0;
	if (admission != ADMISSION_WAIT)
		return admission;
	thread_store_cpu(thread);
	thread->run = RUN_IDLE;
	if (!visit->waiting)
		g_queue_push_tail(&fast_of(thread->tracer)->waiting, thread);
	visit->waiting = true;
	return admission;
}

static void forget_thread(struct thread *thread)
{
	struct residence *residence = thread->space->accelerated;

	if (visit_of(thread)->waiting)
		g_queue_remove(&fast_of(thread->tracer)->waiting, thread);
	if (residence && residence->kept_for == thread)
		residence->kept_for = NULL;
}

static void retry_waiting(struct fast *fast)
{
	for (unsigned int count = fast->waiting.length; count && fast->waiting.length; count--) {
		struct thread *thread = g_queue_pop_head(&fast->waiting);

		visit_of(thread)->waiting = false;
		if (!thread->ending)
			thread_advance(thread);
	}
}

static void collect_all(struct tracer *tracer)
{
	for (const GList *link = fast_of(tracer)->visits.head; link; link = link->next) {
		struct visit *visit = link->data;
		uint64_t status = __atomic_load_n(&visit->slots->status, __ATOMIC_ACQUIRE);

		if (visit->granted && STATUS_PROGRESS(status) > visit->collected)
			grant_collect(visit, STATUS_PROGRESS(status));
	}
}

static uint64_t poll_threads(struct tracer *tracer)
{
	struct fast *fast = fast_of(tracer);
	uint64_t pause, now;

	changes_look_outside(fast, false);
	pause = requests_serve(fast);
	now = nrm_now();
	retry_waiting(fast);
	if (now >= fast->next_collection) {
		collect_all(tracer);
		fast->next_collection = now + COLLECTION_INTERVAL_NS;
	}
	if (fast->listener.count)
		return 0;
	if (fast->waiting.length)
		return MIN(pause, WAITING_POLL_NS);
	return fast->visits.length ? MIN(pause, fast->next_collection - now) : pause;
}

static bool sets_filter(const struct system_call *call)
{
	return call->number == SYS_seccomp ||
	       (call->number == SYS_prctl && call->args[0] == PR_SET_SECCOMP);
}

static bool forbids_clock(const struct system_call *call)
{
	if (call->number == SYS_seccomp)
		return call->args[0] == SECCOMP_SET_MODE_STRICT;
	return call->number == SYS_prctl &&
	       ((call->args[0] == PR_SET_TSC && call->args[1] == PR_TSC_SIGSEGV) ||
		(call->args[0] == PR_SET_SECCOMP && call->args[1] == SECCOMP_MODE_STRICT));
}

static void before_call(struct thread *thread)
{
	struct residence *residence = thread->space->accelerated;
	const struct system_call *call = &thread->call.made;
	struct claim claim = mappings_claim(call);

	thread->process->forbids_clock |= forbids_clock(call);
	thread->space->may_lock |= call->number == SYS_mlockall;
	visit_of(thread)->checked &= !translator_call_stops(call->number);
	if (residence->kept_for == thread && call->number != SYS_mlockall)
		residence->kept_for = NULL;
	if (residence_overlaps(residence, claim.start, claim.end))
		residence_abandon(residence, NULL);
	/* The filter may be for all threads, so none may be about to ring the bell. */
	if ((!sets_filter(call) && !forbids_clock(call)) || !residence->arena)
		return;
	residence_set_mute(residence, true);
	for (const GList *link = residence->visits.head; link; link = link->next)
		residence_evict(link->data);
	residence_await_evicted(residence);
}

static bool withdraw(struct thread *thread)
{
	struct residence *residence = thread->space->accelerated;
	bool had_memory = residence_abandon(residence, thread);

	if (had_memory)
		residence->kept_for = thread;
	return had_memory;
}

static void drop_cache(void *cache)
{
	unit_forget_shared(cache);
	cache_unref(cache);
}

static void *start(struct tracer *tracer)
{
	struct fast *fast = g_new0(struct fast, 1);
	struct rlimit limit;

	/* Each further heap of the C library would take 64 MB of the address space that is left. */
	if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
		mallopt(M_ARENA_MAX, 1);
	fast->tracer = tracer;
	fast->processors = g_get_num_processors();
	fast->tampering = tampering_new(tracer);
	fast->clock = clock_new();
	fast->caches = g_ptr_array_new_with_free_func(drop_cache);
	return fast;
}

static void finish(struct tracer *tracer)
{
	struct fast *fast = fast_of(tracer);

	g_ptr_array_unref(fast->caches);
	tampering_free(fast->tampering);
	clock_free(fast->clock);
	g_free(fast);
}

static const struct accelerator code_cache = {
	.start = start,
	.finish = finish,
	.first_stop = leftovers_take_call,
	.is_in_stale_code = leftovers_hold,
	.enter = enter,
	.leave = visit_end,
	.collect = collect_all,
	.poll = poll_threads,
	.before_call = before_call,
	.code_changed = changes_apply,
	.withdraw = withdraw,
	.rescue = leftovers_rescue,
	.forget_thread = forget_thread,
	.fork_space = residence_fork,
	.free_space = residence_free,
};

static struct nrm_error *create(struct recording *recording, const char *directory,
				struct engine **ret)
{
	(void)directory;
	return tracer_create(recording, &code_cache, ret);
}

static const struct engine_ops fast_engine = {
	.name = "fast",
	.priority = 20,
	.create = create,
	TRACER_ENGINE_OPS,
};

ENGINE_REGISTER(fast_engine);
