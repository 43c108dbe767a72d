// SPDX-License-Identifier: MIT
/*
 * A monitored program that does what the lines on its standard input say, and answers each with
 * "done". After "work" it computes between lines, and counts its rounds in the file "progress".
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <perfcolorcodes.h>
#include <perfometer.h>
#include <perfometer_shared.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ERRNO_SENTINEL EDOM

/* Ends the program when a call changes errno. */
#define KEEPING_ERRNO(call)                                           \
	do {                                                          \
		errno = ERRNO_SENTINEL;                               \
		call;                                                 \
		if (errno != ERRNO_SENTINEL) {                        \
			fprintf(stderr, "%s changed errno\n", #call); \
			exit(1);                                      \
		}                                                     \
	} while (0)

static volatile uint64_t *progress;
static volatile sig_atomic_t signals_seen;
static int fork_handler_runs;
static bool working;

__attribute__((noinline)) static void busy_round(void)
{
	for (volatile int i = 0; i < 20000; i++)
		;
	(*progress)++;
}

static void *busy_thread(void *unused)
{
	for (;;) {
		busy_round();
		usleep(1000);
	}
	return unused;
}

static void burn(double seconds)
{
	clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC);

	while (clock() < end)
		busy_round();
}

static void touch_memory(size_t megabytes)
{
	size_t size = megabytes * 1000000;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, size, MADV_NOHUGEPAGE);
	memset(memory, 1, size);
}

static void write_bytes(size_t size)
{
	int fd = open("/dev/null", O_WRONLY);
	char *bytes = calloc(1, size);

	if (write(fd, bytes, size) < 0)
		abort();
	free(bytes);
	close(fd);
}

static void note_signal(int number)
{
	signals_seen += number > 0;
}

static void note_fork(void)
{
	fork_handler_runs++;
}

static int count_entries(const char *path)
{
	DIR *folder = opendir(path);
	int count = 0;

	while (folder && readdir(folder))
		count++;
	if (folder)
		closedir(folder);
	return count;
}

/* All that a program could notice of something running beside it. */
static void describe_self(void)
{
	bool childless = waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD;
	sigset_t blocked;

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	printf("signals=%d blocked=%d forks=%d childless=%d files=%d threads=%d ", signals_seen,
	       !sigisemptyset(&blocked), fork_handler_runs, childless,
	       count_entries("/proc/self/fd"), count_entries("/proc/self/task"));
}

static void fork_and_mark(void)
{
	pid_t child = fork();

	if (!child) {
		mark_perfometer(RED, "in the child");
		perfometer_count("child", 1);
		stop_perfometer();
		_exit(0);
	}
	waitpid(child, NULL, 0);
}

static void await_line_in_epoll(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int fd = epoll_create1(0);

	epoll_ctl(fd, EPOLL_CTL_ADD, STDIN_FILENO, &event);
	printf("epoll=%d ", epoll_wait(fd, &event, 1, -1));
	close(fd);
}

static struct perfometer_shared *shared_memory(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];

	while (maps && fgets(line, sizeof(line), maps)) {
		if (strstr(line, "memfd:perfometer")) {
			fclose(maps);
			return (void *)strtoul(line, NULL, 16);
		}
	}
	abort();
}

static void scribble(void)
{
	char *bytes = (char *)shared_memory();

	for (size_t i = 0; i < sizeof(struct perfometer_shared); i++)
		bytes[i] = random() % 4 ? random() % 4 : random();
}

static double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

/* Counts "items" for as long as the phase really lasted, so that load cannot change its rate. */
static void phase_at_rate(int color, const char *label, double seconds, double rate)
{
	double start;

	mark_perfometer(color, label);
	start = seconds_now();
	usleep(seconds * 1e6);
	perfometer_count("items", (seconds_now() - start) * rate);
}

static void two_rates(int rounds)
{
	for (int i = 0; i < rounds; i++) {
		phase_at_rate(RED, "slow", 0.04, 1000);
		phase_at_rate(BLUE, "fast", 0.01, 9000);
	}
	mark_perfometer(GRAY, "after");
}

static void count_in_short_phase(int rounds, double seconds)
{
	for (int i = 0; i < rounds; i++) {
		mark_perfometer(RED, "solve");
		usleep(20000);
		mark_perfometer(BLUE, "write");
		if (seconds)
			usleep(seconds * 1e6);
		perfometer_count("rows", 100);
	}
	mark_perfometer(GRAY, "after");
}

/* A line is a verb, then optionally a number and a text. */
static void obey(const char *verb, double number, const char *text)
{
	pthread_t thread;

	if (!strcmp(verb, "start"))
		KEEPING_ERRNO(perfometer());
	else if (!strcmp(verb, "stop"))
		KEEPING_ERRNO(stop_perfometer());
	else if (!strcmp(verb, "update"))
		KEEPING_ERRNO(perfometer_update());
	else if (!strcmp(verb, "mark"))
		KEEPING_ERRNO(mark_perfometer(number, text));
	else if (!strcmp(verb, "marks"))
		for (int i = 1; i <= number; i++)
			KEEPING_ERRNO(mark_perfometer(i, text));
	else if (!strcmp(verb, "count"))
		KEEPING_ERRNO(perfometer_count(text, number));
	else if (!strcmp(verb, "gauge"))
		KEEPING_ERRNO(perfometer_gauge(text, number));
	else if (!strcmp(verb, "work") || !strcmp(verb, "idle"))
		working = !strcmp(verb, "work");
	else if (!strcmp(verb, "thread"))
		pthread_create(&thread, NULL, busy_thread, NULL);
	else if (!strcmp(verb, "burn"))
		burn(number);
	else if (!strcmp(verb, "sleep"))
		usleep(number * 1e6);
	else if (!strcmp(verb, "two-rates"))
		two_rates(number);
	else if (!strcmp(verb, "rows"))
		count_in_short_phase(number, strtod(text, NULL));
	else if (!strcmp(verb, "touch"))
		touch_memory(number);
	else if (!strcmp(verb, "write"))
		write_bytes(number);
	else if (!strcmp(verb, "fork"))
		fork_and_mark();
	else if (!strcmp(verb, "epoll"))
		await_line_in_epoll();
	else if (!strcmp(verb, "scribble"))
		scribble();
	else if (!strcmp(verb, "twin"))
		shared_memory()->counters[1] = shared_memory()->counters[0];
	else if (!strcmp(verb, "half-mark"))
		shared_memory()->mark_count++;
	else if (!strcmp(verb, "traceable"))
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	else if (!strcmp(verb, "describe"))
		describe_self();
	else if (!strcmp(verb, "exit"))
		exit(number);
	else
		abort();
}

int main(void)
{
	static const int watched[] = {
		SIGCHLD, SIGCONT, SIGPIPE, SIGALRM, SIGPROF, SIGIO, SIGUSR1
	};
	const struct sigaction noting = { .sa_handler = note_signal, .sa_flags = SA_RESTART };
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	char line[1024], path[64];
	int fd;

	snprintf(path, sizeof(path), "progress.%d", getpid());
	fd = open(path, O_RDWR | O_CREAT, 0600);
	if (ftruncate(fd, sizeof(*progress)))
		return 1;
	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	for (size_t i = 0; i < sizeof(watched) / sizeof(*watched); i++)
		sigaction(watched[i], &noting, NULL);
	pthread_atfork(note_fork, NULL, NULL);
	setvbuf(stdin, NULL, _IONBF, 0);
	for (;;) {
		char *rest;
		double number;

		while (working && poll(&input, 1, 0) <= 0)
			busy_round();
		if (!fgets(line, sizeof(line), stdin))
			return 0;
		line[strcspn(line, "\n")] = '\0';
		rest = line + strcspn(line, " ");
		if (*rest)
			*rest++ = '\0';
		number = strtod(rest, &rest);
		obey(line, number, rest + (*rest == ' '));
		puts("done");
		fflush(stdout);
	}
}
