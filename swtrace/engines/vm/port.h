/* SPDX-License-Identifier: MIT */
/*
 * What the relay, which stands in for the command on this machine, and the guest's first process
 * say to each other over a serial port. Both ends are little-endian.
 */
#ifndef SWTRACE_ENGINES_VM_PORT_H
#define SWTRACE_ENGINES_VM_PORT_H

#include <stdint.h>
#include <termios.h>

/* The guest's first process starts a line on the console with this when it gives up. */
#define VM_COMPLAINT "pitrace: "
/* Linux's limit on one argument or variable, and room for a setting's name. */
#define VM_MESSAGE_BYTES ((128 << 10) + 64)
#define VM_CHUNK_BYTES 30000
/* The emulator gets its ends of the port, the console and its monitor as these descriptors. */
#define VM_PORT_FD 3
#define VM_CONSOLE_FD 4
#define VM_MONITOR_FD 5

enum vm_message_kind {
	/* To the guest. */
	VM_MESSAGE_SETTING = 1, /* NAME=VALUE; standalone/init/job.c lists them. */
	VM_MESSAGE_GO, /* There are no more settings. */
	VM_MESSAGE_INPUT, /* No bytes: the end of the input. */
	VM_MESSAGE_SIGNAL, /* value: one for the command */
	VM_MESSAGE_GROUP_SIGNAL, /* value: one from the terminal */
	VM_MESSAGE_WINDOW, /* value: rows << 16 | columns */
	VM_MESSAGE_CLOSED, /* value: an output stream that nobody reads any more */
	/* From the guest. */
	VM_MESSAGE_BOOTED, /* It waits for the settings. */
	VM_MESSAGE_STARTED, /* The command has. */
	VM_MESSAGE_HUNGRY, /* It has room for one VM_MESSAGE_INPUT. */
	VM_MESSAGE_OUTPUT, /* value: the stream */
	VM_MESSAGE_MODES, /* value: the terminal's, from vm_pack_modes() */
	VM_MESSAGE_NOTE, /* A line for the user. */
	VM_MESSAGE_OFFSET, /* An int64_t: how far the command has read its input file. */
	VM_MESSAGE_EXIT, /* value: the wait status */
};

struct vm_message {
	uint32_t kind; /* enum vm_message_kind */
	uint32_t value;
	uint32_t size; /* Of the bytes that follow. */
};

/* Terminal flags have other values on POWER, so those that programs change travel as these. */
#define VM_TERMINAL_MODES(each)                                                         \
	each(0, c_lflag, ICANON) each(1, c_lflag, ECHO) each(2, c_lflag, ISIG)          \
		each(3, c_lflag, IEXTEN) each(4, c_iflag, ICRNL) each(5, c_iflag, IXON) \
			each(6, c_oflag, OPOST) each(7, c_oflag, ONLCR)

static inline uint32_t vm_pack_modes(const struct termios *terminal)
{
	uint32_t modes = 0;

#define VM_PACK(bit, member, flag) modes |= terminal->member & (flag) ? 1U << (bit) : 0;
	VM_TERMINAL_MODES(VM_PACK)
	return modes;
}

static inline void vm_unpack_modes(uint32_t modes, struct termios *terminal)
{
#define VM_UNPACK(bit, member, flag) \
	terminal->member = (terminal->member & ~(tcflag_t)(flag)) | (modes >> (bit)&1 ? (flag) : 0);
	VM_TERMINAL_MODES(VM_UNPACK)
}

#endif
