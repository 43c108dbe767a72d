// SPDX-License-Identifier: MIT
/*
 * A child blocks in many kinds of system call, one in each thread. Its parent, which no tracer
 * sees, plays the other ends and checks every byte. It prints the child's pid, and then obeys
 * letters on standard input, answering each with a line:
 *
 *   b  begin the calls, and wait until all are blocked
 *   i  send each thread a signal that it ignores
 *   h  send each thread a signal that it handles
 *   f  let the transfers finish, and print how each call ended
 *
 * Its argument, if any, gives the seconds that the timed waits last.
 */
#include "hard.h"

#include <arpa/inet.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <termios.h>
#include <time.h>

#define SIZE (600 * 1000)
#define FIRST_PART 10
#define FEW 100
#define MESSAGES 4
#define LATE 0.9
#define SMALL_BUFFER 8192

enum peer {
	NOBODY,
	DRAINS,
	FEEDS,
	FEEDS_MESSAGES,
	HANGS_UP
};

/* In memory that both processes share. */
struct line {
	int own, other, source;
	size_t size;
	volatile pid_t tid;
	volatile int ended;
	long result, next_result;
	double took;
	char buffer[SIZE];
};

static char pattern[SIZE];
static int seconds = 2;
static struct timeval timeout;
static struct timespec exact_timeout;
static int gate[2];

static void use(struct line *line, const int ends[2], size_t size)
{
	line->other = ends[0];
	line->own = ends[1];
	line->size = size;
}

static void set_option(int fd, int option, const void *value, socklen_t size)
{
	REQUIRE(!setsockopt(fd, SOL_SOCKET, option, value, size));
}

static void a_pipe(struct line *line)
{
	int ends[2];

	REQUIRE(!pipe(ends) && fcntl(ends[0], F_SETPIPE_SZ, 1) > 0);
	use(line, ends, SIZE);
}

static void unix_pair(struct line *line, int type, size_t size)
{
	int ends[2];

	REQUIRE(!socketpair(AF_UNIX, type, 0, ends));
	use(line, ends, size);
}

static void unix_stream(struct line *line)
{
	unix_pair(line, SOCK_STREAM, SIZE);
	set_option(line->own, SO_SNDBUF, &(int){ SMALL_BUFFER }, sizeof(int));
}

static void datagrams(struct line *line)
{
	unix_pair(line, SOCK_DGRAM, MESSAGES * FIRST_PART);
}

static struct sockaddr_in listen_on_loopback(int *listener, int backlog)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	*listener = socket(AF_INET, SOCK_STREAM, 0);
	set_option(*listener, SO_RCVBUF, &(int){ 8 * SMALL_BUFFER }, sizeof(int));
	REQUIRE(!bind(*listener, (void *)&address, sizeof(address)) && !listen(*listener, backlog));
	REQUIRE(!getsockname(*listener, (void *)&address, &(socklen_t){ sizeof(address) }));
	return address;
}

static void tcp(struct line *line)
{
	int listener, own = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in address = listen_on_loopback(&listener, 1);

	set_option(own, SO_SNDBUF, &(int){ 8 * SMALL_BUFFER }, sizeof(int));
	REQUIRE(!connect(own, (void *)&address, sizeof(address)));
	use(line, (int[]){ accept(listener, NULL, NULL), own }, SIZE);
}

static void tcp_few(struct line *line)
{
	tcp(line);
	line->size = FEW;
}

static void low_water(struct line *line)
{
	unix_pair(line, SOCK_STREAM, FEW);
	set_option(line->own, SO_RCVLOWAT, &(int){ FEW }, sizeof(int));
}

static void add_timeouts(struct line *line)
{
	set_option(line->own, SO_SNDTIMEO, &timeout, sizeof(timeout));
	set_option(line->own, SO_RCVTIMEO, &timeout, sizeof(timeout));
}

static void timed_unix(struct line *line)
{
	unix_stream(line);
	add_timeouts(line);
}

static void timed_tcp(struct line *line)
{
	tcp(line);
	add_timeouts(line);
}

static void timed_half_full(struct line *line)
{
	timed_tcp(line);
	REQUIRE(write(line->other, pattern, FIRST_PART) == FIRST_PART);
}

static void timed_listener(struct line *line)
{
	listen_on_loopback(&line->own, 1);
	add_timeouts(line);
}

/* The listener's queue is full, so it ignores a further connection. */
static void timed_caller(struct line *line)
{
	struct sockaddr_in address = listen_on_loopback(&line->other, 0);

	REQUIRE(!connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof(address)));
	memcpy(line->buffer, &address, sizeof(address));
	line->own = socket(AF_INET, SOCK_STREAM, 0);
	add_timeouts(line);
}

static void raw_terminal(struct line *line, size_t size, int least, int tenths)
{
	int master = posix_openpt(O_RDWR | O_NOCTTY);
	struct termios modes;

	REQUIRE(!unlockpt(master));
	use(line, (int[]){ master, ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY) }, size);
	REQUIRE(!tcgetattr(line->own, &modes));
	cfmakeraw(&modes);
	modes.c_cc[VMIN] = least;
	modes.c_cc[VTIME] = tenths;
	REQUIRE(!tcsetattr(line->own, TCSANOW, &modes));
}

static void terminal(struct line *line)
{
	raw_terminal(line, SIZE, 1, 0);
}

static void patient_terminal(struct line *line)
{
	raw_terminal(line, 4 * FIRST_PART, 4 * FIRST_PART, 0);
}

static void timed_terminal(struct line *line)
{
	raw_terminal(line, FEW, 0, 10 * seconds);
}

static void file_to_socket(struct line *line)
{
	unix_stream(line);
	line->source = memfd_create("source", 0);
	REQUIRE(pwrite(line->source, pattern, SIZE, 0) == SIZE);
}

static void pipe_to_socket(struct line *line)
{
	int ends[2];

	unix_stream(line);
	REQUIRE(!pipe(ends) && fcntl(ends[0], F_SETPIPE_SZ, SIZE) > 0);
	REQUIRE(write(ends[1], pattern, SIZE) == SIZE);
	line->source = ends[0];
}

static void an_epoll(struct line *line)
{
	line->own = epoll_create1(0);
}

static void a_semaphore(struct line *line)
{
	line->source = semget(IPC_PRIVATE, 1, 0600);
}

/* Uneven pieces, and an empty one. */
static struct msghdr pieces_of(char *buffer, size_t size, struct iovec pieces[4])
{
	pieces[0] = (struct iovec){ buffer, 7 };
	pieces[1] = (struct iovec){ buffer + 7, size / 2 };
	pieces[2] = (struct iovec){ buffer, 0 };
	pieces[3] = (struct iovec){ buffer + 7 + size / 2, size - 7 - size / 2 };
	return (struct msghdr){ .msg_iov = pieces, .msg_iovlen = 4 };
}

static long do_write(struct line *line)
{
	return write(line->own, pattern, SIZE);
}

static long do_send(struct line *line)
{
	return send(line->own, pattern, SIZE, 0);
}

static long do_writev(struct line *line)
{
	struct iovec pieces[4];

	return writev(line->own, pieces_of(pattern, SIZE, pieces).msg_iov, 4);
}

static long do_sendmsg(struct line *line)
{
	struct iovec pieces[4];
	struct msghdr message = pieces_of(pattern, SIZE, pieces);

	return sendmsg(line->own, &message, 0);
}

static long do_sendfile(struct line *line)
{
	return sendfile(line->own, line->source, &(off_t){ 0 }, (size_t)2 * SIZE);
}

static long do_splice(struct line *line)
{
	return splice(line->source, NULL, line->own, NULL, (size_t)2 * SIZE, 0);
}

static long do_read(struct line *line)
{
	return read(line->own, line->buffer, SIZE);
}

static long do_recv_all(struct line *line)
{
	return recv(line->own, line->buffer, line->size, MSG_WAITALL);
}

static long do_peek_all(struct line *line)
{
	return recv(line->own, line->buffer, line->size, MSG_WAITALL | MSG_PEEK);
}

static long do_recvmsg_all(struct line *line)
{
	struct iovec pieces[4];
	struct msghdr message = pieces_of(line->buffer, line->size, pieces);

	return recvmsg(line->own, &message, MSG_WAITALL);
}

static long do_recvmmsg(struct line *line)
{
	struct mmsghdr messages[MESSAGES];
	struct iovec pieces[MESSAGES];

	for (size_t i = 0; i < MESSAGES; i++) {
		pieces[i] = (struct iovec){ line->buffer + i * FIRST_PART, FIRST_PART };
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = &pieces[i], .msg_iovlen = 1 };
	}
	return recvmmsg(line->own, messages, MESSAGES, 0, NULL) * (long)FIRST_PART;
}

/* The peer's reset is for the second call to find. */
static long do_recv_twice(struct line *line)
{
	long result;

	REQUIRE(write(line->own, "", 1) == 1);
	result = do_recv_all(line);
	line->next_result = recv(line->own, line->buffer, 1, MSG_DONTWAIT) < 0 ? errno : -1;
	return result;
}

static long do_accept(struct line *line)
{
	return accept(line->own, NULL, NULL);
}

static long do_connect(struct line *line)
{
	return connect(line->own, (void *)line->buffer, sizeof(struct sockaddr_in));
}

static long do_epoll(struct line *line)
{
	return epoll_wait(line->own, (void *)line->buffer, 1, seconds * 1000);
}

static long do_select(struct line *line)
{
	(void)line;
	return select(0, NULL, NULL, NULL, &(struct timeval){ seconds, 0 });
}

static long do_poll(struct line *line)
{
	(void)line;
	return poll(NULL, 0, seconds * 1000);
}

static long do_sigtimedwait(struct line *line)
{
	return sigtimedwait((sigset_t *)line->buffer, NULL, &exact_timeout);
}

static long do_semtimedop(struct line *line)
{
	long result = semtimedop(line->source, &(struct sembuf){ .sem_op = -1 }, 1, &exact_timeout);
	int code = errno;

	semctl(line->source, 0, IPC_RMID);
	errno = code;
	return result;
}

static long do_aio(struct line *line)
{
	aio_context_t context = 0;

	return syscall(SYS_io_setup, 1, &context)
		       ?: syscall(SYS_io_getevents, context, 1, 1, line->buffer, &exact_timeout);
}

static long do_uring(struct line *line)
{
	struct io_uring_getevents_arg wait = { .ts = (uintptr_t)&exact_timeout };
	long ring = syscall(SYS_io_uring_setup, 1, line->buffer);

	return ring < 0 ? ring
			: syscall(SYS_io_uring_enter, ring, 0, 1,
				  IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &wait,
				  sizeof(wait));
}

static const struct kind {
	const char *name;
	void (*open)(struct line *line);
	long (*call)(struct line *line);
	enum peer peer;
} kinds[] = {
	{ "write to a pipe", a_pipe, do_write, DRAINS },
	{ "writev to a pipe", a_pipe, do_writev, DRAINS },
	{ "write to a terminal", terminal, do_write, DRAINS },
	{ "send to a Unix socket", unix_stream, do_send, DRAINS },
	{ "sendmsg over TCP", tcp, do_sendmsg, DRAINS },
	{ "sendfile", file_to_socket, do_sendfile, DRAINS },
	{ "splice", pipe_to_socket, do_splice, DRAINS },
	{ "recv all", unix_stream, do_recv_all, FEEDS },
	{ "recvmsg all", tcp, do_recvmsg_all, FEEDS },
	{ "peek all", tcp_few, do_peek_all, FEEDS },
	{ "read to the low-water mark", low_water, do_read, FEEDS },
	{ "read VMIN bytes", patient_terminal, do_read, FEEDS },
	{ "recvmmsg", datagrams, do_recvmmsg, FEEDS_MESSAGES },
	{ "write until a reset", tcp, do_write, HANGS_UP },
	{ "recv until a reset", tcp, do_recv_twice, HANGS_UP },
	{ "timed write to a Unix socket", timed_unix, do_write, NOBODY },
	{ "timed sendmsg over TCP", timed_tcp, do_sendmsg, NOBODY },
	{ "timed read", timed_unix, do_read, NOBODY },
	{ "timed recv all", timed_half_full, do_recv_all, NOBODY },
	{ "timed accept", timed_listener, do_accept, NOBODY },
	{ "timed connect", timed_caller, do_connect, NOBODY },
	{ "timed read from a terminal", timed_terminal, do_read, NOBODY },
	{ "epoll_wait", an_epoll, do_epoll, NOBODY },
	{ "select", NULL, do_select, NOBODY },
	{ "poll", NULL, do_poll, NOBODY },
	{ "sigtimedwait", NULL, do_sigtimedwait, NOBODY },
	{ "semtimedop", a_semaphore, do_semtimedop, NOBODY },
	{ "io_getevents", NULL, do_aio, NOBODY },
	{ "io_uring_enter", NULL, do_uring, NOBODY },
};

#define KINDS (sizeof(kinds) / sizeof(*kinds))

static struct line *lines;

static double now(void)
{
	struct timespec time;

	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *block(void *argument)
{
	struct line *line = argument;
	double start;
	char go;

	line->ended = 0;
	REQUIRE(read(gate[0], &go, 1) == 1);
	line->tid = gettid();
	start = now();
	line->result = kinds[line - lines].call(line);
	if (line->result < 0)
		line->result = -errno;
	line->took = now() - start;
	line->ended = 1;
	return NULL;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info, (void)context;
}

static void run_child(void)
{
	pthread_t threads[KINDS];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	handle(SIGUSR1, on_signal, 0);
	for (size_t i = 0; i < KINDS; i++) {
		if (kinds[i].peer == HANGS_UP)
			close(lines[i].other);
		REQUIRE(!pthread_create(&threads[i], NULL, block, &lines[i]));
	}
	printf("%d\n", getpid());
	for (size_t i = 0; i < KINDS; i++)
		pthread_join(threads[i], NULL);
	_exit(0);
}

static void await_sleep(const struct line *line)
{
	char path[64], text[256] = "";

	while (!line->ended && !strstr(text, ") S ")) {
		int fd;

		usleep(1000);
		snprintf(path, sizeof(path), "/proc/%d/stat", line->tid);
		fd = open(path, O_RDONLY);
		(void)!read(fd, text, sizeof(text) - 1);
		close(fd);
	}
}

static void begin(void)
{
	for (size_t i = 0; i < KINDS; i++)
		if (kinds[i].peer == FEEDS || kinds[i].peer == FEEDS_MESSAGES ||
		    kinds[i].call == do_recv_twice)
			REQUIRE(write(lines[i].other, pattern, FIRST_PART) == FIRST_PART);
	REQUIRE(write(gate[1], pattern, KINDS) == KINDS);
	for (size_t i = 0; i < KINDS; i++)
		await_sleep(&lines[i]);
}

/* Moves the bytes from `moved` on, and returns how many have moved when the call has ended. */
static size_t pump(const struct kind *kind, struct line *line, size_t moved)
{
	struct pollfd other = { line->other, kind->peer == DRAINS ? POLLIN : POLLOUT, 0 };

	REQUIRE(!fcntl(line->other, F_SETFL, O_NONBLOCK));
	while (moved < line->size) {
		size_t amount = kind->peer == FEEDS_MESSAGES ? FIRST_PART : line->size - moved;
		int ended = line->ended;
		ssize_t step = kind->peer == DRAINS
				       ? read(line->other, line->buffer + moved, amount)
				       : write(line->other, pattern + moved, amount);

		if (step > 0)
			moved += step;
		else if (!poll(&other, 1, 5) && ended)
			break;
	}
	return moved;
}

static void finish(const struct kind *kind, struct line *line)
{
	size_t moved = 0;

	if (kind->peer == HANGS_UP)
		close(line->other);
	else if (kind->peer != NOBODY)
		moved = pump(kind, line, kind->peer == DRAINS ? 0 : FIRST_PART);
	while (!line->ended)
		usleep(1000);
	printf("%s: %s", kind->name,
	       line->result < 0			  ? strerrorname_np((int)-line->result)
	       : !line->result			  ? "nothing"
	       : line->result == (long)line->size ? "whole"
						  : "part");
	if (kind->peer == NOBODY)
		printf(", %s", line->took < seconds - 0.01   ? "early"
			       : line->took < seconds + LATE ? "on time"
							     : "late");
	else if (line->next_result > 0)
		printf(", then %s", strerrorname_np((int)line->next_result));
	else if (kind->peer != HANGS_UP && line->result > 0 &&
		 ((kind->peer == DRAINS && (long)moved != line->result) ||
		  memcmp(line->buffer, pattern, line->result) != 0))
		printf(", damaged");
	putchar('\n');
}

int main(int argc, char **argv)
{
	pid_t child;
	int letter;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		seconds = (int)strtol(argv[1], NULL, 10);
	timeout.tv_sec = exact_timeout.tv_sec = seconds;
	lines = mmap(NULL, KINDS * sizeof(*lines), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	REQUIRE(lines != MAP_FAILED && !pipe(gate));
	for (size_t i = 0; i < SIZE; i++)
		pattern[i] = (char)(i * i / 7 + i);
	for (size_t i = 0; i < KINDS; i++)
		if (kinds[i].open)
			kinds[i].open(&lines[i]);
	child = fork();
	if (!child)
		run_child();
	while ((letter = getchar()) != 'f' && letter != EOF) {
		if (letter == 'b')
			begin();
		for (size_t i = 0; letter != 'b' && i < KINDS; i++)
			tgkill(child, lines[i].tid, letter == 'h' ? SIGUSR1 : SIGCHLD);
		for (size_t i = 0; i < KINDS; i++)
			while (letter == 'h' && !lines[i].ended)
				usleep(1000);
		puts("done");
	}
	for (size_t i = 0; i < KINDS; i++)
		finish(&kinds[i], &lines[i]);
	printf("status %d\n", wait_status(child));
	return 0;
}
