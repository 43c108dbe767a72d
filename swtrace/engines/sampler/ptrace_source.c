/* SPDX-License-Identifier: MIT */
/*
 * Samples through ptrace, where perf events are forbidden. Only a thread that is running is
 * seized, and only until its registers and stack are copied. So no sleeping thread is woken, and
 * the program's signals do not pass through us.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "swtrace/engines/sampler/events.h"
#include "swtrace/engines/sampler/polled.h"
#include "swtrace/engines/sampler/sampler.h"
#include "swtrace/system/process.h"
#include "swtrace/tracer/restart.h"

#define USUAL_STACK (128 << 10)
#define LARGEST_STACK (1 << 20)
#define SHORTEST_TURN 100000
#define TICK_SIGNAL (SIGRTMIN + 3)
/* With many threads, rounds are spaced out so that they take at most this share of a CPU. */
#define ROUND_SHARE 4
/* A low rate must not make us late for new threads, programs and ends. */
#define LONGEST_ROUND_INTERVAL 10000000

/*
 * A program that starts while its thread is seized gains no privileges. Nearly all are started by a
 * child or a wrapper that has used less CPU time than this; its first sample stands for that too.
 */
#define YOUNGEST_SEIZED 2000000

/* A thread that has been seized and has not stopped yet. */
struct seizure {
	struct restart_sighting sighting;
	uint64_t turns;
};

struct ptrace_source {
	struct source base;
	uint64_t period;
	GThread *thread; /* ptrace ties a seized thread to the one that seized it. */
	timer_t timer;
	GHashTable *seized; /* By tid */
	uint8_t *stack;
	GMutex lock; /* Of the rest */
	bool stopping;
	struct polled polled;
};

static void seize(struct ptrace_source *source, const struct polled_thread *thread)
{
	struct seizure *seizure;

	if (thread->seen.ran < thread->ran_before_program + YOUNGEST_SEIZED ||
	    g_hash_table_contains(source->seized, GINT_TO_POINTER(thread->tid)) ||
	    ptrace(PTRACE_SEIZE, thread->tid, NULL, NULL))
		return;
	seizure = g_new(struct seizure, 1);
	seizure->turns = thread->seen.turns;
	restart_sight(thread->tid, &seizure->sighting);
	ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
	g_hash_table_insert(source->seized, GINT_TO_POINTER(thread->tid), seizure);
}

/* Such a thread is at the end of its wait, which is not where it uses its time. */
static bool was_only_woken(struct polled_thread *thread, const struct cpu *cpu,
			   const struct seizure *seizure, const struct schedule *schedule)
{
	uint64_t before = thread->preemptions;
	struct system_call call;
	g_autofree char *status = NULL;

	cpu_system_call(cpu, &call);
	if (call.number < 0 || schedule->turns == seizure->turns)
		return false;
	status = proc_text(thread->tid, "status", NULL);
	thread->preemptions = proc_number(status ?: "", "nonvoluntary_ctxt_switches");
	return thread->preemptions == before;
}

/* It stands for the CPU time since the thread's last one, in whole periods. */
static void report_sample(struct ptrace_source *source, struct polled_thread *thread,
			  const struct schedule *schedule, const struct snapshot *snapshot)
{
	struct polled *polled = &source->polled;
	uint64_t owed = schedule->ran + source->period / 2;
	uint64_t weight = (owed - MIN(owed, thread->sampled.ran)) / source->period * source->period;

	if (!weight || !polled_prepare_sample(polled, thread, snapshot->registers.pc))
		return;
	thread->sampled.ran += weight;
	polled_report(polled, thread,
		      (struct record){ .kind = RECORD_SAMPLE,
				       .cpu = MAX(proc_processor(thread->tid), 0),
				       .weight = weight,
				       .untold = polled_untold(thread, schedule, nrm_now()) },
		      snapshot);
}

/* The stop may also be one for a signal, which is then passed on. */
static void take_stop(struct ptrace_source *source, pid_t tid, int status)
{
	struct seizure seizure = { 0 },
		       *known = g_hash_table_lookup(source->seized, GINT_TO_POINTER(tid));
	int signal = status >> 16 ? 0 : WSTOPSIG(status);
	struct snapshot snapshot = { .stack = source->stack };
	struct polled_thread *thread;
	struct schedule schedule;
	struct cpu cpu;
	bool readable =
		WIFSTOPPED(status) && cpu_read(tid, &cpu) && proc_read_schedule(tid, &schedule);

	if (known)
		seizure = *known;
	g_hash_table_remove(source->seized, GINT_TO_POINTER(tid));
	if (!WIFSTOPPED(status))
		return;
	if (readable) {
		registers_from_ptrace(&snapshot.registers, cpu.raw);
		snapshot.foreign = !cpu_is_native(&cpu);
		snapshot.stack_size =
			proc_memory(tid, cpu.sp, source->stack, source->base.stack_size);
		snapshot.stack_filled = snapshot.stack_size == source->base.stack_size;
	}
	restart_thread(tid, &seizure.sighting, signal);
	/* It has been killed, and we must still wait for it before its parent can. */
	if (ptrace(PTRACE_DETACH, tid, NULL, (long)signal))
		g_hash_table_insert(source->seized, GINT_TO_POINTER(tid),
				    g_new0(struct seizure, 1));

	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&source->lock);

	thread = g_hash_table_lookup(source->polled.threads, GINT_TO_POINTER(tid));
	if (readable && known && thread && !was_only_woken(thread, &cpu, &seizure, &schedule))
		report_sample(source, thread, &schedule, &snapshot);
}

/* Returns false once sampling is over. */
static bool begin_round(struct ptrace_source *source, bool takes_samples)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&source->lock);
	g_autoptr(GArray) running = g_array_new(false, false, sizeof(pid_t));

	polled_round(&source->polled, running);
	for (size_t i = 0; takes_samples && !source->stopping && i < running->len; i++)
		seize(source,
		      g_hash_table_lookup(source->polled.threads,
					  GINT_TO_POINTER(g_array_index(running, pid_t, i))));
	return !source->stopping;
}

/* The timer's signal ends each wait. It repeats, in case it came just before one. */
static void serve_stops_until(struct ptrace_source *source, uint64_t end)
{
	const struct itimerspec when = { { 0, 1000000 },
					 { end / NS_PER_SECOND, end % NS_PER_SECOND } };
	int status;

	timer_settime(source->timer, TIMER_ABSTIME, &when, NULL);
	for (;;) {
		bool is_over = nrm_now() >= end;
		pid_t tid = waitpid(-1, &status, __WALL | __WNOTHREAD | (is_over ? WNOHANG : 0));

		if (tid > 0) {
			take_stop(source, tid, status);
			continue;
		}
		if (tid < 0 && errno == ECHILD) {
			/* An exec can take a thread's id away without a word. */
			g_hash_table_remove_all(source->seized);
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &when.it_value, NULL);
		}
		if (is_over)
			return;
	}
}

static void do_nothing(int signal G_GNUC_UNUSED)
{
}

/*
 * On a busy machine we would get a CPU only when the scheduler takes it from the target, which is
 * mostly in a system call. From Linux 6.12 a thread with short turns gets it when it wakes.
 */
static void ask_for_short_turns(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice, priority;
		uint64_t turn, deadline, period;
	} wish = { .size = sizeof(wish),
		   .nice = getpriority(PRIO_PROCESS, 0),
		   .turn = SHORTEST_TURN };

	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &wish, 0);
}

static void *run(void *data)
{
	struct ptrace_source *source = data;
	struct sigevent tick = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL };
	unsigned short scatter[3] = { 1, 2, 3 };
	uint64_t next_samples = 0;
	sigset_t ticks;

	tick._sigev_un._tid = gettid();
	sigaction(TICK_SIGNAL, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
	sigemptyset(&ticks);
	sigaddset(&ticks, TICK_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &ticks, NULL);
	ask_for_short_turns();
	if (timer_create(CLOCK_MONOTONIC, &tick, &source->timer))
		return NULL;
	for (;;) {
		uint64_t start = nrm_now(), used = own_cpu_time();
		bool is_due = start >= next_samples;

		if (!begin_round(source, is_due))
			break;
		/* Uneven steps cannot fall into the rhythm of a program's own timer. */
		if (is_due)
			next_samples = start + source->period * (0.5 + erand48(scatter));
		serve_stops_until(source, MAX(MIN(next_samples, start + LONGEST_ROUND_INTERVAL),
					      start + (own_cpu_time() - used) * ROUND_SHARE));
	}
	/* A thread that does not stop in that time is in a call that we cannot have cut short. */
	for (int i = 0; i < 100 && g_hash_table_size(source->seized); i++)
		serve_stops_until(source, nrm_now() + LONGEST_ROUND_INTERVAL);
	timer_delete(source->timer);
	return NULL;
}

static struct nrm_error *ptrace_probe(const struct trace_options *options)
{
	struct event event;

	NRM_TRY(sampler_check(options));
	NRM_TRY(event_find(options->sampling ? options->sampling->event : NULL, &event));
	if (event.class != EVENT_CLOCK || (options->sampling && options->sampling->whole_system))
		return nrm_error_coded(ENOTSUP,
				       "ptrace samples only chosen processes, and only on a "
				       "timer; use --engine perf");
	if (ptrace(PTRACE_SEIZE, -1, NULL, NULL) && errno != ESRCH)
		return nrm_error_remedy(nrm_error_os(errno, "cannot use ptrace"),
					"a container must allow it (--cap-add SYS_PTRACE)");
	if (access("/proc/self/schedstat", R_OK))
		return nrm_error_coded(ENOTSUP, "this kernel does not show a thread's CPU time in "
						"/proc/PID/schedstat; use --engine perf");
	return NULL;
}

static struct nrm_error *ptrace_create(struct recording *recording G_GNUC_UNUSED,
				       const struct sampling_options *options, struct source **ret)
{
	struct ptrace_source *source = g_new0(struct ptrace_source, 1);

	source->base = (struct source){
		.poll_fd = -1,
		.event = options->event ?: EVENT_TIMER,
		.timer = true,
		.stack_size = options->stack_size ?: USUAL_STACK,
		.largest_stack_size = LARGEST_STACK,
		.unseen_time =
			"in threads too short to sample, or in children that ptrace may not reach (see "
			"kernel.yama.ptrace_scope); perf events see those: run as root, or run `sudo "
			"sysctl kernel.perf_event_paranoid=2`",
	};
	source->period = options->period ?: NS_PER_SECOND / options->rate;
	source->seized = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	source->stack = g_malloc(source->base.stack_size);
	g_mutex_init(&source->lock);
	polled_init(&source->polled, options->thread_time);
	*ret = &source->base;
	return NULL;
}

static struct nrm_error *ptrace_attach(struct source *base, pid_t pid, enum attach_mode mode)
{
	struct ptrace_source *source = (struct ptrace_source *)base;
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&source->lock);
	g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);
	int memory = open(path, O_RDONLY | O_CLOEXEC);
	int code = memory < 0 && errno == EACCES ? EPERM : 0;
	struct proc_status status;

	/* Opening that file takes the same right as seizing the process. */
	if (memory >= 0)
		close(memory);
	if (proc_read_status(pid, &status) && status.tracer)
		code = EPERM;
	if (code || !polled_add(&source->polled, pid, mode))
		return process_explain_refusal(
			pid, nrm_error_os(code ?: ESRCH, "cannot sample process %d", pid));
	if (!source->thread)
		source->thread = g_thread_try_new("ptrace-sampler", run, source, NULL);
	return source->thread ? NULL : nrm_error_os(EAGAIN, "cannot start sampling");
}

static uint64_t ptrace_detach(struct source *base)
{
	struct ptrace_source *source = (struct ptrace_source *)base;
	uint64_t cpu_time;

	g_mutex_lock(&source->lock);
	source->stopping = true;
	g_mutex_unlock(&source->lock);
	if (source->thread)
		g_thread_join(g_steal_pointer(&source->thread));
	source->stopping = false;
	cpu_time = source->polled.cpu_time;
	g_hash_table_remove_all(source->seized);
	polled_remove_all(&source->polled);
	return cpu_time;
}

static void ptrace_read(struct source *base, GPtrArray *records)
{
	struct ptrace_source *source = (struct ptrace_source *)base;
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&source->lock);

	g_ptr_array_extend(records, source->polled.records, NULL, NULL);
	g_ptr_array_set_size(source->polled.records, 0);
}

static void ptrace_destroy(struct source *base)
{
	struct ptrace_source *source = (struct ptrace_source *)base;

	ptrace_detach(base);
	polled_deinit(&source->polled);
	g_mutex_clear(&source->lock);
	g_hash_table_unref(source->seized);
	g_free(source->stack);
	g_free(source);
}

static const struct source_ops ptrace_source_ops = {
	.name = "ptrace",
	.create = ptrace_create,
	.attach = ptrace_attach,
	.detach = ptrace_detach,
	.read = ptrace_read,
	.destroy = ptrace_destroy,
};

static struct nrm_error *create_engine(struct recording *recording,
				       const char *directory G_GNUC_UNUSED, struct engine **ret)
{
	return sampler_create(&ptrace_source_ops, recording, ret);
}

static const struct engine_ops ptrace_sampling_engine = {
	.name = "ptrace",
	.blind_spot = "kernel code, whose time goes to its caller",
	.priority = 1,
	.probe = ptrace_probe,
	.create = create_engine,
	SAMPLER_ENGINE_OPS,
};
ENGINE_REGISTER(ptrace_sampling_engine);
