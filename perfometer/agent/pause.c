// SPDX-License-Identifier: MIT
#include "perfometer/agent/pause.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>

#include "perfometer/agent/family.h"
#include "swtrace/system/pids.h"
#include "swtrace/system/proc.h"
#include "swtrace/system/process.h"
#include "swtrace/tracer/restart.h"

#define FIRST_LOOK_US 500
#define LONGEST_LOOK_US 100000

enum thread_state {
	THREAD_OUT_OF_REACH,
	THREAD_STOPPING,
	THREAD_HELD
};

struct paused_thread {
	enum thread_state state;
	struct restart_sighting sighting;
};

/* A thread does the tracing, since its end also frees threads that never came to a stop. */
struct pause {
	pid_t pid;
	GThread *holder;
	GHashTable *threads; /* tid to struct paused_thread */
	GAsyncQueue *outcome; /* Gets 1 more than the errno. */
	GAsyncQueue *release;
};

/* Sets errno for a thread that is out of reach. */
static struct paused_thread *seize(struct pause *pause, pid_t tid)
{
	struct paused_thread *thread = g_new0(struct paused_thread, 1);

	g_hash_table_insert(pause->threads, GINT_TO_POINTER(tid), thread);
	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL))
		return thread;
	restart_sight(tid, &thread->sighting);
	ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
	thread->state = THREAD_STOPPING;
	return thread;
}

/*
 * If the thread has stopped, arranges that its system call goes on as if it had not. Returns the
 * signal that it stopped for, 0 for our interrupt, or -1 while it runs.
 */
static int mend_call(pid_t tid, struct paused_thread *thread)
{
	siginfo_t stop;
	int signal;

	/* Not waitpid(), which would swallow a signal that is on its way to the thread. */
	if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop))
		return -1;
	signal = stop.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : stop.si_signo;
	restart_thread(tid, &thread->sighting, signal);
	return signal;
}

/* Returns whether all was still already, so that no thread can have appeared unseen. */
static bool stop_threads(struct pause *pause)
{
	g_autoptr(GArray) processes = family_processes(pause->pid);
	g_autoptr(GArray) threads = family_threads(processes);
	bool still = true;

	for (unsigned int i = 0; i < threads->len; i++) {
		pid_t tid = g_array_index(threads, pid_t, i);
		struct paused_thread *thread =
			g_hash_table_lookup(pause->threads, GINT_TO_POINTER(tid));

		still = still && thread && thread->state != THREAD_STOPPING;
		if (!thread)
			thread = seize(pause, tid);
		/* At once, so that the call is whole also if this process is killed. */
		if (thread->state == THREAD_STOPPING && mend_call(tid, thread) >= 0)
			thread->state = THREAD_HELD;
	}
	return still;
}

/* The call is mended again, since less of its timeout is left now. */
static void let_go(void *key, void *thread, void *unused G_GNUC_UNUSED)
{
	pid_t tid = GPOINTER_TO_INT(key);
	int signal = mend_call(tid, thread);

	if (signal >= 0)
		ptrace(PTRACE_DETACH, tid, NULL, (long)signal);
}

/* Returns an errno. The first thread may have ended while the others run on. */
static int seize_one_thread(struct pause *pause)
{
	g_autoptr(GArray) threads = pids_of_threads(pause->pid);
	int code = ESRCH;

	for (unsigned int i = 0; i < threads->len && code; i++)
		code = seize(pause, g_array_index(threads, pid_t, i))->state == THREAD_STOPPING
			       ? 0
			       : errno;
	return code;
}

static void *hold(void *data)
{
	struct pause *pause = data;
	int code = seize_one_thread(pause);
	bool still = code || stop_threads(pause);
	guint64 wait = FIRST_LOOK_US;

	g_async_queue_push(pause->outcome, GINT_TO_POINTER(code + 1));
	while (!(still ? g_async_queue_pop(pause->release)
		       : g_async_queue_timeout_pop(pause->release, wait))) {
		still = stop_threads(pause);
		wait = MIN(2 * wait, LONGEST_LOOK_US);
	}
	/* A thread that is still on its way to the stop would be let go with its call cut. */
	for (wait = FIRST_LOOK_US; !still && wait < LONGEST_LOOK_US; wait *= 2) {
		g_usleep(wait);
		still = stop_threads(pause);
	}
	g_hash_table_foreach(pause->threads, let_go, NULL);
	return NULL;
}

struct nrm_error *pause_begin(pid_t pid, struct pause **ret)
{
	struct pause *pause = g_new(struct pause, 1);
	int code;

	*pause = (struct pause){ .pid = pid,
				 .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
				 .outcome = g_async_queue_new(),
				 .release = g_async_queue_new() };
	pause->holder = g_thread_new("pause", hold, pause);
	code = GPOINTER_TO_INT(g_async_queue_pop(pause->outcome)) - 1;
	if (!code) {
		*ret = pause;
		return NULL;
	}
	pause_end(pause);
	return process_explain_refusal(pid, nrm_error_os(code, "cannot pause the program"));
}

bool pause_blocks_a_signal(const struct pause *pause)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM };
	struct proc_status status;

	proc_read_status(pause->pid, &status);
	for (unsigned int i = 0; i < G_N_ELEMENTS(endings); i++)
		if ((status.shared_pending & ~status.ignored) >> (endings[i] - 1) & 1)
			return true;
	return false;
}

void pause_end(struct pause *pause)
{
	g_async_queue_push(pause->release, pause);
	g_thread_join(pause->holder);
	g_hash_table_unref(pause->threads);
	g_async_queue_unref(pause->outcome);
	g_async_queue_unref(pause->release);
	g_free(pause);
}
