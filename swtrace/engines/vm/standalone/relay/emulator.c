/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/relay/relay.h"

#define CONSOLE_BYTES (64 << 10)
#define SNAPSHOT_FD 6

static pid_t emulator;
static int port;
static FILE *monitor;
static GMutex sending;
static GThread *console_reader;
/* The end of what the guest's kernel and the emulator have printed. */
static GString *console;

static void *read_console(void *fd)
{
	char bytes[4096];

	for (ssize_t size; (size = read(GPOINTER_TO_INT(fd), bytes, sizeof(bytes))) > 0;) {
		g_string_append_len(console, bytes, size);
		if (console->len > 2UL * CONSOLE_BYTES)
			g_string_erase(console, 0, CONSOLE_BYTES);
	}
	close(GPOINTER_TO_INT(fd));
	return NULL;
}

/* It gets a session of its own, away from the terminal's signals, and dies with us. */
static G_NORETURN void run(char *const *argv, pid_t relay, int fds[SNAPSHOT_FD + 1])
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != relay)
		_exit(STATUS_TROUBLE);
	fds[STDIN_FILENO] = open("/dev/null", O_RDONLY);
	fds[STDOUT_FILENO] = fds[STDERR_FILENO] = fds[VM_CONSOLE_FD];
	for (int i = 0; i <= SNAPSHOT_FD; i++)
		fds[i] = fcntl(fds[i], F_DUPFD, SNAPSHOT_FD + 1);
	for (int i = 0; i <= SNAPSHOT_FD; i++)
		dup2(fds[i], i);
	closefrom(SNAPSHOT_FD + 1);
	execv(argv[0], argv);
	perror(argv[0]);
	_exit(STATUS_TROUBLE);
}

static G_NORETURN void fail(void)
{
	perror("swtrace: cannot start the emulator");
	_exit(STATUS_TROUBLE);
}

static int connect_to(int *theirs)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair))
		fail();
	*theirs = pair[1];
	return pair[0];
}

/* `snapshot` is -1 for a boot. */
static void spawn(char *const *argv, int snapshot)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	int fds[SNAPSHOT_FD + 1] = { [SNAPSHOT_FD] = snapshot };
	int console_fd = connect_to(&fds[VM_CONSOLE_FD]);
	g_auto(GStrv) words = NULL;
	pid_t relay = getpid();

	port = connect_to(&fds[VM_PORT_FD]);
	monitor = fdopen(connect_to(&fds[VM_MONITOR_FD]), "r");
	g_strv_builder_addv(builder, (const char **)argv);
	if (snapshot >= 0)
		g_strv_builder_add_many(builder, "-incoming", "fd:" G_STRINGIFY(SNAPSHOT_FD), NULL);
	words = g_strv_builder_end(builder);
	if (!monitor || (emulator = fork()) < 0)
		fail();
	if (!emulator)
		run(words, relay, fds);
	for (int i = VM_PORT_FD; i <= SNAPSHOT_FD; i++)
		close(fds[i]);
	console = console ? g_string_truncate(console, 0) : g_string_new("");
	console_reader = g_thread_new("console", read_console, GINT_TO_POINTER(console_fd));
}

static int reap(void)
{
	int status = 0;

	g_thread_join(console_reader);
	TEMP_FAILURE_RETRY(waitpid(emulator, &status, 0));
	emulator = 0;
	return status;
}

static bool receive_whole(void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(port, (char *)bytes + done, size - done));

		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

void emulator_start(char *const *argv, const char *snapshot)
{
	int saved = snapshot_open(snapshot);

	if (saved >= 0) {
		spawn(argv, saved);
		if (snapshot_await(monitor))
			return;
		emulator_signal(SIGKILL);
		reap();
		close(port);
		fclose(monitor);
		unlink(snapshot);
	}
	spawn(argv, -1);
	/* The first message is VM_MESSAGE_BOOTED. */
	if (receive_whole(&(struct vm_message){ 0 }, sizeof(struct vm_message)))
		snapshot_save(snapshot, monitor);
}

void emulator_send(enum vm_message_kind kind, uint32_t value, const void *bytes, size_t size)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&sending);
	struct vm_message head = { kind, value, size };
	struct iovec parts[] = { { &head, sizeof(head) }, { (void *)bytes, size } };

	sendmsg(port, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL);
}

bool emulator_receive(struct vm_message *head, char bytes[VM_MESSAGE_BYTES])
{
	return receive_whole(head, sizeof(*head)) && head->size <= VM_MESSAGE_BYTES &&
	       receive_whole(bytes, head->size);
}

void emulator_signal(int number)
{
	if (emulator)
		kill(emulator, number);
}

/* From `start` to the end of its line, as plain text. NULL when no line has it. */
static char *find_line(const char *start)
{
	const char *found = memmem(console->str, console->len, start, strlen(start));
	char *line = found ? g_strndup(found, strcspn(found, "\r\n")) : NULL;

	for (char *at = line; at && *at; at++)
		*at = g_ascii_iscntrl(*at) ? ' ' : *at;
	return line;
}

static void explain_end(int status)
{
	g_autofree char *complaint = find_line(VM_COMPLAINT);
	g_autofree char *panic = find_line("Kernel panic");
	g_autofree char *refusal = find_line("qemu-system");

	if (complaint)
		fprintf(stderr, "swtrace: %s\n", complaint + strlen(VM_COMPLAINT));
	else if (panic)
		fprintf(stderr,
			"swtrace: the guest has crashed: %s; try more --vm-memory, or another --vm-kernel\n",
			panic);
	else if (WIFSIGNALED(status))
		fprintf(stderr, "swtrace: the emulator has died (%s)\n",
			strsignal(WTERMSIG(status)));
	else if (WEXITSTATUS(status))
		fprintf(stderr, "swtrace: the emulator has failed: %s\n",
			refusal ? refusal : g_strstrip(console->str));
	else
		fprintf(stderr, "swtrace: the guest has shut down before the command ended\n");
}

void emulator_stop(bool expected)
{
	g_autofree char *starvation = NULL;
	int status;

	if (expected)
		emulator_signal(SIGKILL);
	status = reap();
	starvation = find_line("Out of memory: Killed process");
	if (starvation)
		fprintf(stderr,
			"swtrace: the guest ran out of memory and killed a process; give it more with --vm-memory\n");
	if (!expected)
		explain_end(status);
}
