// SPDX-License-Identifier: MIT
/* Runs what trace formats find awkward: strings, hints, signals, a restarted call and a thread. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/time.h>
#include <unistd.h>

static char from[300], to[300];
static sigjmp_buf way_out;
static int channel[2];

static void copy(char *target, const char *source, uint64_t words, int downward)
{
	if (downward)
		asm volatile("std; rep movsq; cld"
			     : "+D"(target), "+S"(source), "+c"(words)
			     :
			     : "memory");
	else
		asm volatile("rep movsq" : "+D"(target), "+S"(source), "+c"(words) : : "memory");
}

static void handle(int signal)
{
	if (signal == SIGSEGV)
		siglongjmp(way_out, 1);
	if (signal == SIGUSR1)
		raise(SIGUSR2);
	if (signal == SIGALRM && write(channel[1], "", 1) != 1)
		_exit(1);
}

static void *hint(void *address)
{
	asm volatile("prefetcht0 (%0); prefetchw (%0); clflush (%0)" : : "r"(address));
	return NULL;
}

int main(void)
{
	static const int handled[] = { SIGUSR1, SIGUSR2, SIGSEGV, SIGALRM };
	const struct sigaction action = { .sa_handler = handle, .sa_flags = SA_RESTART };
	pthread_t thread;

	copy(to, from, 5, 0);
	copy(to + 80, from + 80, 3, 1);
	copy(to, from, 0, 0);
	for (int i = 0; i < 4; i++)
		sigaction(handled[i], &action, NULL);
	raise(SIGUSR1);
	if (!sigsetjmp(way_out, 1))
		*(volatile char *)(uintptr_t)to[0] = 1;
	if (pipe(channel))
		return 1;
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100000 }, NULL);
	if (read(channel[0], to, 1) != 1)
		return 1;
	pthread_create(&thread, NULL, hint, to);
	return pthread_join(thread, NULL);
}
