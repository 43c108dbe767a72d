/* SPDX-License-Identifier: MIT */
#include <sys/ioctl.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/relay/relay.h"

static int terminal = -1;
static struct termios original, wanted;
static bool changed;

unsigned int terminal_streams(void)
{
	unsigned int streams = 0;

	for (int fd = STDERR_FILENO; fd >= 0; fd--) {
		if (tcgetattr(fd, &original) == 0) {
			streams |= 1U << fd;
			terminal = fd;
		}
	}
	return streams;
}

uint32_t terminal_modes(void)
{
	return vm_pack_modes(&original);
}

uint32_t terminal_window(void)
{
	struct winsize window = { 0 };

	ioctl(terminal, TIOCGWINSZ, &window);
	return (uint32_t)window.ws_row << 16 | window.ws_col;
}

static bool is_ours(int fd)
{
	pid_t foreground = tcgetpgrp(fd);

	return foreground < 0 || foreground == getpgrp();
}

void terminal_set_modes(uint32_t modes)
{
	wanted = original;
	vm_unpack_modes(modes, &wanted);
	if (!(wanted.c_lflag & ICANON)) {
		wanted.c_cc[VMIN] = 1;
		wanted.c_cc[VTIME] = 0;
	}
	changed = true;
	terminal_resume();
}

void terminal_resume(void)
{
	if (changed && is_ours(terminal))
		tcsetattr(terminal, TCSADRAIN, &wanted);
}

void terminal_restore(void)
{
	if (changed && is_ours(terminal))
		tcsetattr(terminal, TCSADRAIN, &original);
}

bool terminal_is_withheld(void)
{
	return !is_ours(STDIN_FILENO);
}
