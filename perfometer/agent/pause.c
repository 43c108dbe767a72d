// SPDX-License-Identifier: MIT
#include "perfometer/agent/pause.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "swtrace/tracer/arch.h"
#include "perfometer/agent/family.h"
#include "swtrace/system/proc.h"
#include "swtrace/system/process.h"
#include "swtrace/system/pids.h"

#define KERNEL_ERESTARTNOHAND 514
#define FIRST_LOOK_US 500
#define LONGEST_LOOK_US 100000

enum thread_state {
	THREAD_NEW,
	THREAD_OUT_OF_REACH,
	THREAD_STOPPING,
	THREAD_HELD
};

/* A thread does the tracing, since its end also frees threads that never came to a stop. */
struct pause {
	pid_t pid;
	GThread *holder;
	GHashTable *threads; /* tid to enum thread_state */
	GAsyncQueue *outcome; /* Gets 1 more than the errno. */
	GAsyncQueue *release;
};

/* A call such as epoll_wait() that failed with EINTR only because of our stop starts again. */
static void restart_call(pid_t tid)
{
	struct system_call call;
	struct cpu cpu;

	if (!cpu_read(tid, &cpu) || !cpu_is_native(&cpu) || cpu_call_result(&cpu) != -EINTR)
		return;
	cpu_system_call(&cpu, &call);
	if (call.number < 0 || call.number == SYS_close)
		return;
	cpu_set_call_error(&cpu, KERNEL_ERESTARTNOHAND);
	cpu_write(tid, &cpu);
}

static enum thread_state seize(pid_t tid)
{
	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL))
		return THREAD_OUT_OF_REACH;
	ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
	return THREAD_STOPPING;
}

/* Returns whether all was still already, so that no thread can have appeared unseen. */
static bool stop_threads(struct pause *pause)
{
	g_autoptr(GArray) processes = family_processes(pause->pid);
	g_autoptr(GArray) threads = family_threads(processes);
	bool still = true;

	for (unsigned int i = 0; i < threads->len; i++) {
		pid_t tid = g_array_index(threads, pid_t, i);
		enum thread_state state =
			GPOINTER_TO_INT(g_hash_table_lookup(pause->threads, GINT_TO_POINTER(tid)));
		siginfo_t stop;

		still = still && (state == THREAD_HELD || state == THREAD_OUT_OF_REACH);
		if (state == THREAD_NEW)
			state = seize(tid);
		/* Not waitpid(), which would swallow a signal that is on its way to the thread. */
		if (state == THREAD_STOPPING && !ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop)) {
			restart_call(tid);
			state = THREAD_HELD;
		}
		g_hash_table_insert(pause->threads, GINT_TO_POINTER(tid), GINT_TO_POINTER(state));
	}
	return still;
}

static void let_go(void *key, void *state, void *unused G_GNUC_UNUSED)
{
	pid_t tid = GPOINTER_TO_INT(key);
	siginfo_t stop;

	if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop))
		return;
	if (GPOINTER_TO_INT(state) == THREAD_STOPPING)
		restart_call(tid);
	ptrace(PTRACE_DETACH, tid, NULL,
	       (long)(stop.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : stop.si_signo));
}

/* Returns an errno. The first thread may have ended while the others run on. */
static int seize_one_thread(struct pause *pause)
{
	g_autoptr(GArray) threads = pids_of_threads(pause->pid);
	int code = ESRCH;

	for (unsigned int i = 0; i < threads->len && code; i++) {
		pid_t tid = g_array_index(threads, pid_t, i);
		enum thread_state state = seize(tid);

		code = state == THREAD_STOPPING ? 0 : errno;
		g_hash_table_insert(pause->threads, GINT_TO_POINTER(tid), GINT_TO_POINTER(state));
	}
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
	g_hash_table_foreach(pause->threads, let_go, NULL);
	return NULL;
}

struct nrm_error *pause_begin(pid_t pid, struct pause **ret)
{
	struct pause *pause = g_new(struct pause, 1);
	int code;

	*pause = (struct pause){ .pid = pid,
				 .threads = g_hash_table_new(NULL, NULL),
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
