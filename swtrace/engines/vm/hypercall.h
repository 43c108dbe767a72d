/* SPDX-License-Identifier: MIT */
/*
 * How the guest's first process talks to the plugin. It fills a page, and calls a function that
 * starts with a marker instruction and then loads a word. The arguments are the physical address of
 * the page, the address of that word, and the physical address of the marker.
 */
#ifndef SWTRACE_ENGINES_VM_HYPERCALL_H
#define SWTRACE_ENGINES_VM_HYPERCALL_H

#include <stdint.h>

/* Instructions that do nothing, and that no compiler writes. */
#define VM_MARKER_X86_64 0x0f, 0x1f, 0x80, 0x76, 0x6d, 0x69, 0x70 /* nopl 0x70696d76(%rax) */
#define VM_MARKER_POWER 0x76, 0x6d, 0x60, 0x39 /* li r11,0x6d76 */
#define VM_MARKER_AARCH64 0xc9, 0xae, 0x8d, 0xd2 /* mov x9, #0x6d76 */

enum vm_request {
	VM_REQUEST_FILE = 1, /* enum vm_file. Text: its next bytes. */
	VM_REQUEST_SYMBOLS, /* Asks whether the collector has VM_FILE_SYMBOLS by now. */
	VM_REQUEST_INSTRUMENT, /* Our own code's start and end. Text: our file. Ask until it is
				  done. */
	VM_REQUEST_TASK_LAYOUT, /* Our pid. Text: our name. */
	VM_REQUEST_MAPPING_LAYOUT, /* The page offset of our newest mapping. Text: its path. */
	VM_REQUEST_EXPECT_FAULT, /* The word that this call loads is not mapped yet. */
	VM_REQUEST_FAULT_LAYOUT, /* Asks whether that fault showed where the CPU describes faults.
				  */
	VM_REQUEST_LAUNCH, /* Our next exec starts the command. */
	VM_REQUEST_TRACE, /* The first and the last pid, and whether to trace them. */
	VM_REQUEST_MARK, /* A pid and a tid. Text: the label. */
	VM_REQUEST_FINISH, /* Asks whether every thread that has begun to exit is gone. */
};

enum vm_file {
	VM_FILE_IDENTITY, /* Any text that differs when the kernel's symbols do. */
	VM_FILE_SYMBOLS,
	VM_FILE_NOTES,
	VM_FILE_VDSO,
	VM_FILE_COUNT,
};

enum vm_answer {
	VM_ANSWER_NONE, /* Nothing is recorded, or no longer. */
	VM_ANSWER_NO,
	VM_ANSWER_YES,
	VM_ANSWER_STOP, /* The collector tells the user why the command must not run. */
};

#define VM_MAILBOX_TEXT 4000

struct vm_mailbox {
	uint32_t request; /* enum vm_request */
	uint32_t answer; /* enum vm_answer */
	uint64_t numbers[3];
	uint64_t text_bytes;
	char text[VM_MAILBOX_TEXT];
};

#endif
