/* SPDX-License-Identifier: MIT */
/*
 * The guest's first process. It sets the machine up, runs the command, and carries the command's
 * streams to the relay. It is linked statically for each architecture, and uses only libc.
 */
#ifndef SWTRACE_ENGINES_VM_STANDALONE_INIT_INIT_H
#define SWTRACE_ENGINES_VM_STANDALONE_INIT_INIT_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "swtrace/engines/vm/hypercall.h"
#include "swtrace/engines/vm/port.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define COLLECTOR_FOLDER "/run/pitrace"

/* main.c */

/* Says why on the console, and ends the machine. %m is as for printf(). */
__attribute__((noreturn, format(printf, 1, 2))) void give_up(const char *format, ...);
/* The text lives for good. */
__attribute__((format(printf, 1, 2))) char *format_text(const char *format, ...);
void write_file(const char *path, const char *text);

/* port.c */

void port_open(void);
struct pollfd port_events(void);
/* Whether all that was sent has left. */
bool port_is_clear(void);
void port_send(enum vm_message_kind kind, uint32_t value, const void *bytes, size_t size);
void port_note(const char *text);
void port_flush(bool wait);
/* The next message, whose bytes follow it and end in a 0. It lives until the next call. */
const struct vm_message *port_receive(bool wait);

/* job.c */

void job_read(void);
/* Each gives NULL when there is none, or no further one. Start with *position at 0. */
const char *job_setting(const char *name);
const char *job_next(const char *name, size_t *position);
long long job_number(const char *name);

/* plugin.c */

/* Gives the collector the kernel's symbols, and has the plugin start. */
void plugin_prepare(void);
enum vm_answer plugin_ask(enum vm_request request, uint64_t first, uint64_t second, uint64_t third,
			  const char *text);

/* root.c */

void root_enter(void);
/* Saves what the command wrote, or says that it is lost. */
void root_leave(void);

/* command.c */

pid_t command_start(void);

/* streams.c */

#define STREAM_EVENTS 4

void streams_open(void);
/* In the command's process. */
void streams_adopt(void);
void streams_start(void);
void streams_events(struct pollfd events[STREAM_EVENTS]);
void streams_serve(const struct pollfd events[STREAM_EVENTS]);
void streams_take(const struct vm_message *message);
/* The process group that the terminal's signals go to, or 0. */
pid_t streams_foreground(void);
void streams_finish(void);

/* requests.c: stands in for the collector, for programs that use libperfutil. */

#define REQUEST_EVENTS 17

void requests_listen(bool tracing);
void requests_events(struct pollfd events[REQUEST_EVENTS]);
void requests_serve(const struct pollfd events[REQUEST_EVENTS]);

#endif
