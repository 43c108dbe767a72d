/* SPDX-License-Identifier: GPL-2.0-only */
/* Tracepoints by name, since most are not exported. */
#ifndef PITRACE_HOOKS_H
#define PITRACE_HOOKS_H

#include <linux/tracepoint.h>

/* A table ends with an entry that has no name. */
struct pi_hook {
	const char *name;
	void *probe;
	bool optional;
	struct tracepoint *tracepoint; /* While it is installed. */
};

/* The start of an entry. It compiles only if the probe has the tracepoint's parameters. */
#define PI_HOOK(event, function) \
	.name = #event, .probe = sizeof(register_trace_##event(function, NULL)) ? function : NULL

/* Probes that are installed only while they have users. */
struct pi_probe_set {
	struct pi_hook *hooks;
	int (*install_more)(void); /* Undoes itself when it fails. */
	void (*remove_more)(void);
	unsigned int users;
};

int pi_probe_set_get(struct pi_probe_set *set);
/* After the last user's, none of the probes is running. */
void pi_probe_set_put(struct pi_probe_set *set);

/* All or nothing; -ENOSYS when the kernel lacks a tracepoint that is not optional. */
int pi_hooks_install(struct pi_hook *table);
/* Follow it with tracepoint_synchronize_unregister(). */
void pi_hooks_remove(struct pi_hook *table);

/* Notes a function that stepped kernel code may call, so that it can be left out of traces. */
void pi_mark_own(const void *function);
/* Safe in any context. */
bool pi_is_own(unsigned long address);

#endif
