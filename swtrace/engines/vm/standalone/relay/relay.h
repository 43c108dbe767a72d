/* SPDX-License-Identifier: MIT */
/*
 * The relay stands in for the command on this machine: it has the command's streams and gets its
 * signals, passes both to and from the guest, and ends as the command did. The emulator is its
 * child.
 */
#ifndef SWTRACE_ENGINES_VM_STANDALONE_RELAY_RELAY_H
#define SWTRACE_ENGINES_VM_STANDALONE_RELAY_RELAY_H

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "swtrace/engines/vm/port.h"

#define STATUS_TROUBLE 2

/* emulator.c */

/* Returns once the guest waits for its job, or the emulator has ended. */
void emulator_start(char *const *argv, const char *snapshot);
/* Thread-safe. */
void emulator_send(enum vm_message_kind kind, uint32_t value, const void *bytes, size_t size);
/* False when the emulator has ended. */
bool emulator_receive(struct vm_message *head, char bytes[VM_MESSAGE_BYTES]);
void emulator_signal(int number);
/* Ends it, and tells the user what went wrong, if anything did. */
void emulator_stop(bool expected);

/* snapshot.c */

/* A socket that gives the saved machine, or -1. */
int snapshot_open(const char *path);
/* False when the emulator could not restore it. */
bool snapshot_await(FILE *monitor);
/* A machine that cannot be saved just boots again the next time. */
void snapshot_save(const char *path, FILE *monitor);

/* job.c */

/* Adds what this process has inherited to the settings. Call it before anything is changed. */
void job_describe(GPtrArray *settings);

/* terminal.c */

/* A bit for each standard stream that is a terminal. */
unsigned int terminal_streams(void);
uint32_t terminal_modes(void);
uint32_t terminal_window(void);
void terminal_set_modes(uint32_t modes);
/* Sets the modes that it had at first, or those that the command wants. */
void terminal_restore(void);
void terminal_resume(void);
/* Whether reading standard input would stop us. */
bool terminal_is_withheld(void);

#endif
