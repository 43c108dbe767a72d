/* SPDX-License-Identifier: MIT */
/*
 * The command's standard streams: pipes, a terminal, or the very file that it reads. The host's
 * terminal goes on editing lines and making signals, so ours only tells it of the modes.
 */
#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/init/init.h"

#define STREAMS 3

static int theirs[STREAMS], ours[STREAMS] = { -1, -1, -1 };
static int master = -1, terminal = -1;
static uint32_t modes;
static bool reads_file;
static struct {
	char bytes[VM_CHUNK_BYTES];
	size_t start, end;
} input;

static void set_window(uint32_t size)
{
	ioctl(master, TIOCSWINSZ,
	      &(struct winsize){ .ws_row = size >> 16, .ws_col = size & 0xffff });
}

static void open_terminal(void)
{
	struct termios settings;

	if (openpty(&master, &terminal, NULL, NULL, NULL) || tcgetattr(terminal, &settings))
		give_up("the guest's kernel lacks CONFIG_UNIX98_PTYS; name another with --vm-kernel");
	modes = job_number("modes");
	vm_unpack_modes(modes, &settings);
	settings.c_lflag |= EXTPROC;
	tcsetattr(terminal, TCSANOW, &settings);
	set_window(job_number("window"));
	ioctl(master, TIOCPKT, &(int){ true });
	ioctl(terminal, TIOCSCTTY, 0);
	fcntl(master, F_SETFL, O_NONBLOCK);
	if (fchown(terminal, job_number("user"), job_number("group")))
		give_up("the guest cannot hand over its terminal: %m");
}

static void open_pipe(int stream)
{
	int ends[2];

	/* So that /dev/stdout can be opened. */
	if (pipe(ends) || fchown(ends[0], job_number("user"), job_number("group")))
		give_up("the guest cannot make a pipe: %m");
	theirs[stream] = ends[stream != STDIN_FILENO];
	ours[stream] = ends[stream == STDIN_FILENO];
	fcntl(ours[stream], F_SETFL, O_NONBLOCK);
}

static bool open_input_file(void)
{
	theirs[STDIN_FILENO] = job_setting("input") ? open(job_setting("input"), O_RDONLY) : -1;
	lseek(theirs[STDIN_FILENO], job_number("offset"), SEEK_SET);
	return theirs[STDIN_FILENO] >= 0;
}

void streams_open(void)
{
	long long terminals = job_number("terminal");

	setsid();
	if (terminals)
		open_terminal();
	reads_file = open_input_file();
	for (int stream = reads_file; stream < STREAMS; stream++) {
		if (terminals >> stream & 1)
			theirs[stream] = terminal;
		else if (stream == STDERR_FILENO && job_number("joined"))
			theirs[stream] = theirs[STDOUT_FILENO];
		else
			open_pipe(stream);
	}
	if (theirs[STDIN_FILENO] == terminal)
		ours[STDIN_FILENO] = master;
}

void streams_adopt(void)
{
	setpgid(0, 0);
	signal(SIGTTOU, SIG_IGN);
	tcsetpgrp(terminal, getpid());
	for (int stream = 0; stream < STREAMS; stream++)
		dup2(theirs[stream], stream);
	closefrom(STREAMS);
}

void streams_start(void)
{
	if (!reads_file && theirs[STDIN_FILENO] != terminal)
		close(theirs[STDIN_FILENO]);
	port_send(VM_MESSAGE_STARTED, 0, "", 0);
	if (!reads_file)
		port_send(VM_MESSAGE_HUNGRY, 0, "", 0);
}

pid_t streams_foreground(void)
{
	pid_t group = master < 0 ? 0 : tcgetpgrp(master);

	return group > 1 ? group : 0;
}

void streams_events(struct pollfd events[STREAM_EVENTS])
{
	events[STDIN_FILENO] =
		(struct pollfd){ input.start < input.end ? ours[STDIN_FILENO] : -1, POLLOUT, 0 };
	for (int stream = STDOUT_FILENO; stream <= STREAMS; stream++)
		events[stream] = (struct pollfd){ !port_is_clear()   ? -1
						  : stream < STREAMS ? ours[stream]
								     : master,
						  POLLIN, 0 };
}

static void feed_input(void)
{
	ssize_t written =
		write(ours[STDIN_FILENO], input.bytes + input.start, input.end - input.start);

	if (written < 0 && errno != EAGAIN)
		input.start = input.end;
	if (written > 0 && (input.start += written) == input.end)
		port_send(VM_MESSAGE_HUNGRY, 0, "", 0);
}

static void follow_modes(void)
{
	struct termios settings;

	if (tcgetattr(master, &settings))
		return;
	if (!(settings.c_lflag & EXTPROC)) {
		settings.c_lflag |= EXTPROC;
		tcsetattr(master, TCSANOW, &settings);
	}
	if (vm_pack_modes(&settings) != modes) {
		modes = vm_pack_modes(&settings);
		port_send(VM_MESSAGE_MODES, modes, "", 0);
	}
}

/* The host's terminal adds these again. */
static size_t drop_returns(char *bytes, size_t size)
{
	struct termios settings = { 0 };
	size_t kept = 0;

	vm_unpack_modes(modes, &settings);
	if (!(settings.c_oflag & OPOST) || !(settings.c_oflag & ONLCR))
		return size;
	for (size_t i = 0; i < size; i++) {
		if (bytes[i] != '\r' || i + 1 == size || bytes[i + 1] != '\n')
			bytes[kept++] = bytes[i];
	}
	return kept;
}

/* Each returns whether there was anything. */
static bool pass_terminal(void)
{
	long long terminals = job_number("terminal");
	char packet[VM_CHUNK_BYTES];
	ssize_t size = read(master, packet, sizeof(packet));

	if (size > 0 && packet[0] != TIOCPKT_DATA)
		follow_modes();
	else if (size > 1)
		port_send(VM_MESSAGE_OUTPUT,
			  terminals > 1 ? __builtin_ctzll(terminals & ~1LL) : STDIN_FILENO,
			  packet + 1, drop_returns(packet + 1, size - 1));
	return size > 0;
}

static bool pass_pipe(int stream)
{
	char bytes[VM_CHUNK_BYTES];
	ssize_t size = read(ours[stream], bytes, sizeof(bytes));

	if (size > 0)
		port_send(VM_MESSAGE_OUTPUT, stream, bytes, size);
	return size > 0;
}

void streams_serve(const struct pollfd events[STREAM_EVENTS])
{
	if (events[STDIN_FILENO].revents)
		feed_input();
	for (int stream = STDOUT_FILENO; stream < STREAMS; stream++) {
		if (events[stream].revents)
			pass_pipe(stream);
	}
	if (events[STREAMS].revents)
		pass_terminal();
}

static void close_ours(unsigned int stream)
{
	if (stream < STREAMS && ours[stream] >= 0 && ours[stream] != master) {
		close(ours[stream]);
		ours[stream] = -1;
	}
}

static void take_input(const void *bytes, size_t size)
{
	struct termios settings;

	/* A terminal's input goes on after its end. */
	if (!size && tcgetattr(ours[STDIN_FILENO], &settings) == 0) {
		bytes = &settings.c_cc[VEOF];
		size = 1;
	}
	if (!size)
		close_ours(STDIN_FILENO);
	memcpy(input.bytes, bytes, size);
	input.start = 0;
	input.end = size;
}

void streams_take(const struct vm_message *message)
{
	if (message->kind == VM_MESSAGE_INPUT)
		take_input(message + 1, message->size);
	else if (message->kind == VM_MESSAGE_WINDOW)
		set_window(message->value);
	else if (message->kind == VM_MESSAGE_CLOSED)
		close_ours(message->value);
}

void streams_finish(void)
{
	int64_t offset = reads_file ? lseek(theirs[STDIN_FILENO], 0, SEEK_CUR) : -1;

	while (pass_pipe(STDOUT_FILENO) || pass_pipe(STDERR_FILENO) || pass_terminal())
		continue;
	if (offset >= 0)
		port_send(VM_MESSAGE_OFFSET, 0, &offset, sizeof(offset));
	if (reads_file)
		close(theirs[STDIN_FILENO]);
}
