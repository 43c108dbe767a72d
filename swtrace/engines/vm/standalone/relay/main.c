/* SPDX-License-Identifier: MIT */
/*
 * Its arguments are the pid of swtrace, the file for the saved machine, settings for the guest,
 * "--" and the emulator's command.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/relay/relay.h"

#define BACKGROUND_MICROSECONDS 200000

static sem_t hunger;
static sigset_t passed_on;
static int started;
static bool lost_output;

static G_NORETURN void die_of(int number)
{
	sigset_t one;

	terminal_restore();
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigemptyset(&one);
	sigaddset(&one, number);
	pthread_sigmask(SIG_UNBLOCK, &one, NULL);
	raise(number);
	_exit(128 + number);
}

static void pause_machine(void)
{
	emulator_signal(SIGSTOP);
	terminal_restore();
	raise(SIGSTOP);
	terminal_resume();
	emulator_signal(SIGCONT);
}

static void *pass_signals(void *unused)
{
	for (siginfo_t information;;) {
		int number = sigwaitinfo(&passed_on, &information);
		struct sigaction inherited;

		if (number < 0)
			continue;
		sigaction(number, NULL, &inherited);
		if (number == SIGWINCH) {
			if (g_atomic_int_get(&started))
				emulator_send(VM_MESSAGE_WINDOW, terminal_window(), "", 0);
			continue;
		}
		if (number == SIGTSTP && inherited.sa_handler != SIG_IGN)
			pause_machine();
		else if (g_atomic_int_get(&started))
			emulator_send(information.si_code == SI_KERNEL ? VM_MESSAGE_GROUP_SIGNAL
								       : VM_MESSAGE_SIGNAL,
				      number, "", 0);
		else if (inherited.sa_handler != SIG_IGN)
			die_of(number);
	}
	return unused;
}

static void *pass_input(void *unused)
{
	char bytes[VM_CHUNK_BYTES];

	while (TEMP_FAILURE_RETRY(sem_wait(&hunger)) == 0) {
		ssize_t size;

		do {
			poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, -1);
			errno = EAGAIN;
			size = terminal_is_withheld() ? -1
						      : read(STDIN_FILENO, bytes, sizeof(bytes));
			if (size < 0 && terminal_is_withheld())
				g_usleep(BACKGROUND_MICROSECONDS);
		} while (size < 0 && (errno == EAGAIN || errno == EINTR));
		emulator_send(VM_MESSAGE_INPUT, 0, bytes, MAX(size, 0));
		if (size < 0 || (!size && !isatty(STDIN_FILENO)))
			break;
	}
	return unused;
}

/* The command then finds its pipe closed. */
static void write_output(uint32_t stream, const char *bytes, size_t size)
{
	static bool closed[STDERR_FILENO + 1];

	while (size && stream <= STDERR_FILENO && !closed[stream]) {
		ssize_t written = write((int)stream, bytes, size);

		if (written >= 0) {
			bytes += written;
			size -= written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ (int)stream, POLLOUT, 0 }, 1, -1);
		} else if (errno != EINTR) {
			lost_output |= errno != EPIPE;
			if (errno != EPIPE)
				perror("swtrace: cannot write the command's output");
			closed[stream] = true;
			emulator_send(VM_MESSAGE_CLOSED, stream, "", 0);
		}
	}
}

/* Saved machines would otherwise all make the same random numbers. */
static void send_job(GPtrArray *settings)
{
	guchar seed[32];

	if (getrandom(seed, sizeof(seed), 0) == sizeof(seed)) {
		g_autofree char *text = g_base64_encode(seed, sizeof(seed));

		g_ptr_array_add(settings, g_strconcat("seed=", text, NULL));
	}
	g_ptr_array_add(settings,
			g_strdup_printf("time=%" G_GINT64_FORMAT "000", g_get_real_time()));
	for (unsigned int i = 0; i < settings->len; i++)
		emulator_send(VM_MESSAGE_SETTING, 0, settings->pdata[i],
			      strlen(settings->pdata[i]));
	emulator_send(VM_MESSAGE_GO, 0, "", 0);
}

/* False when the machine has ended first. */
static bool serve(int *status)
{
	static char bytes[VM_MESSAGE_BYTES];
	int64_t offset;

	for (struct vm_message head; emulator_receive(&head, bytes);) {
		if (head.kind == VM_MESSAGE_OUTPUT) {
			write_output(head.value, bytes, head.size);
		} else if (head.kind == VM_MESSAGE_HUNGRY) {
			sem_post(&hunger);
		} else if (head.kind == VM_MESSAGE_STARTED) {
			g_atomic_int_set(&started, true);
		} else if (head.kind == VM_MESSAGE_MODES) {
			terminal_set_modes(head.value);
		} else if (head.kind == VM_MESSAGE_NOTE) {
			fprintf(stderr, "swtrace: %.*s\n", (int)head.size, bytes);
		} else if (head.kind == VM_MESSAGE_OFFSET) {
			memcpy(&offset, bytes, sizeof(offset));
			lseek(STDIN_FILENO, offset, SEEK_SET);
		} else if (head.kind == VM_MESSAGE_EXIT) {
			*status = (int)head.value;
			return true;
		}
	}
	return false;
}

static void block_signals(void)
{
	static const int numbers[] = { SIGHUP,	SIGINT,	 SIGQUIT, SIGTERM,  SIGUSR1,
				       SIGUSR2, SIGALRM, SIGABRT, SIGWINCH, SIGTSTP };

	sigemptyset(&passed_on);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		sigaddset(&passed_on, numbers[i]);
	sigprocmask(SIG_SETMASK, &passed_on, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
}

int main(int argc, char **argv)
{
	GPtrArray *settings = g_ptr_array_new();
	int word = 3, status = 0;
	bool finished;

	for (; word < argc && strcmp(argv[word], "--") != 0; word++)
		g_ptr_array_add(settings, argv[word]);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (word + 1 >= argc || getppid() != strtol(argv[1], NULL, 10)) {
		fputs("only swtrace runs this program\n", stderr);
		return STATUS_TROUBLE;
	}
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
	}
	job_describe(settings);
	block_signals();
	sem_init(&hunger, 0, 0);
	g_thread_unref(g_thread_new("signals", pass_signals, NULL));
	emulator_start(argv + word + 1, argv[2]);
	g_thread_unref(g_thread_new("input", pass_input, NULL));
	send_job(settings);
	finished = serve(&status);
	emulator_stop(finished);
	if (finished && WIFSIGNALED(status))
		die_of(WTERMSIG(status));
	terminal_restore();
	_exit(finished && (WEXITSTATUS(status) || !lost_output) ? WEXITSTATUS(status)
								: STATUS_TROUBLE);
}
