// SPDX-License-Identifier: MIT
/*
 * The holder borrows the thread-local storage of a thread that does nothing but wait for it, so
 * that the C library works there as in any other thread.
 */
#include "swtrace/tracer/holder.h"

#include <errno.h>
#include <glib.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (8 << 20)
#define GUARD_BYTES (64 << 10)
#define NS_PER_SECOND 1000000000
#define WAKE_SIGNAL SIGURG
#define ORPHAN_SIGNAL SIGALRM
#define TICK_US 5000
/* Asleep at this many ticks in a row, it waits for a dead thread. */
#define STUCK_TICKS 4
#define MOST_TICKS 2000

/* clone(), by the name that the sanitizers do not take for a fork. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

struct holder {
	struct holder_work work;
	pid_t collector;
	pid_t pid;
	pthread_t lender;
	char *stack;
	sem_t started;
	int error;
};

static __thread const struct holder *current;
static __thread volatile sig_atomic_t orphaned, rescue_put_off;

static void rescue(void)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	current->work.rescue(current->work.context);
}

static G_NORETURN void rescue_and_exit(void)
{
	rescue();
	_exit(EXIT_FAILURE);
}

void holder_check_collector(void)
{
	if (orphaned)
		rescue_and_exit();
}

void holder_put_off_rescue(bool put_off)
{
	rescue_put_off = put_off;
}

/* Gives the holder time to reach holder_check_collector(), unless it never will. */
static void on_orphaned(int signal G_GNUC_UNUSED)
{
	static const struct itimerval ticking = { { 0, TICK_US }, { 0, TICK_US } };
	static long ticks, ticks_asleep, sleeps;
	struct rusage usage;

	if (getppid() == current->collector)
		return;
	orphaned = true;
	getrusage(RUSAGE_THREAD, &usage);
	ticks_asleep = usage.ru_nvcsw > sleeps && !rescue_put_off ? ticks_asleep + 1 : 0;
	sleeps = usage.ru_nvcsw;
	if (ticks_asleep == STUCK_TICKS || ++ticks == MOST_TICKS)
		rescue_and_exit();
	setitimer(ITIMER_REAL, &ticking, NULL);
}

static void on_crash(int signal)
{
	rescue();
	kill(getpid(), signal);
	sigprocmask(SIG_SETMASK, &(sigset_t){ 0 }, NULL);
}

static void catch_signal(int signal, void (*handler)(int), int flags)
{
	struct sigaction action;
	sigset_t only;

	/* A sanitizer's handler stays. */
	sigaction(signal, NULL, &action);
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
		sigaction(signal, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags },
			  NULL);
	sigemptyset(&only);
	sigaddset(&only, signal);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
}

static int hold(void *data)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT };
	struct holder *holder = data;

	current = holder;
	holder->pid = getpid();
	setpgid(0, 0);
	prctl(PR_SET_NAME, "swtrace-tracer");
	for (size_t i = 0; i < G_N_ELEMENTS(crashes); i++)
		catch_signal(crashes[i], on_crash, SA_RESETHAND);
	catch_signal(ORPHAN_SIGNAL, on_orphaned, SA_RESTART);
	prctl(PR_SET_PDEATHSIG, ORPHAN_SIGNAL);
	orphaned = getppid() != holder->collector;
	sem_post(&holder->started);
	holder->work.run(holder->work.context);
	return (int)syscall(SYS_exit_group, 0);
}

/* While the holder lives, this must not touch thread-local storage, as instrumented code would. */
__attribute__((no_sanitize("thread", "address"))) static void *lend(void *data)
{
	struct holder *holder = data;
	int status = 0;
	pid_t pid = __clone(hold, holder->stack + STACK_BYTES, CLONE_VM | CLONE_FILES | CLONE_FS,
			    holder);

	if (pid < 0) {
		holder->error = errno;
		sem_post(&holder->started);
		return NULL;
	}
	syscall(SYS_wait4, pid, &status, __WALL, NULL);
	if (status)
		syscall(SYS_kill, holder->collector, SIGKILL);
	return NULL;
}

static int start_lender(struct holder *holder)
{
	sigset_t all, before;
	int code;

	holder->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (holder->stack == MAP_FAILED)
		return errno;
	mprotect(holder->stack, GUARD_BYTES, PROT_NONE);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	code = pthread_create(&holder->lender, NULL, lend, holder);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code)
		munmap(holder->stack, STACK_BYTES);
	return code;
}

int holder_start(const struct holder_work *work, struct holder **ret)
{
	struct holder *holder = g_new0(struct holder, 1);
	int code;

	holder->work = *work;
	holder->collector = getpid();
	sem_init(&holder->started, 0, 0);
	code = start_lender(holder);
	if (code) {
		g_free(holder);
		return code;
	}
	TEMP_FAILURE_RETRY(sem_wait(&holder->started));
	code = holder->error;
	if (code)
		holder_free(holder);
	else
		*ret = holder;
	return code;
}

void holder_free(struct holder *holder)
{
	pthread_join(holder->lender, NULL);
	munmap(holder->stack, STACK_BYTES);
	sem_destroy(&holder->started);
	g_free(holder);
}

void holder_wake(const struct holder *holder)
{
	kill(holder->pid, WAKE_SIGNAL);
}

static bool sleep_until(int signal, int other, uint64_t nanoseconds)
{
	struct timespec limit = { (time_t)(nanoseconds / NS_PER_SECOND),
				  (long)(nanoseconds % NS_PER_SECOND) };
	sigset_t wakers;

	sigemptyset(&wakers);
	sigaddset(&wakers, signal);
	sigaddset(&wakers, other);
	return sigtimedwait(&wakers, NULL, nanoseconds == UINT64_MAX ? NULL : &limit) > 0;
}

void holder_sleep(uint64_t nanoseconds)
{
	sleep_until(SIGCHLD, WAKE_SIGNAL, nanoseconds);
}

bool holder_await_child(uint64_t nanoseconds)
{
	return sleep_until(SIGCHLD, SIGCHLD, nanoseconds);
}
