/* SPDX-License-Identifier: MIT */
/* The collector's end of the memory that it shares with a plugin. */
#ifndef SWTRACE_ENGINES_EMULATOR_LINK_H
#define SWTRACE_ENGINES_EMULATOR_LINK_H

#include <glib.h>

#include "swtrace/engines/emulator/records.h"
#include "swtrace/recording/recording.h"

struct qemu_link {
	struct qemu_common *common; /* The engine's own part follows it. */
	size_t size;
	char *path;
	int memory_fd, event_fd;
	int poll_fd; /* Readable when the doorbell has rung. */
	GThread *listener;
	bool stopping;
};

/* Call qemu_link_close() after a failure too. */
NRM_MUST_CHECK struct nrm_error *qemu_link_open(struct qemu_link *link, const char *directory,
						size_t size, const struct trace_options *options);
void qemu_link_close(struct qemu_link *link);
/* Makes poll_fd readable with `fd` too. */
void qemu_link_watch(struct qemu_link *link, int fd);
/* Call it before looking for work. */
void qemu_link_silence(struct qemu_link *link);
/* Turns the plugin's enum qemu_trouble into notices. */
void qemu_link_report(struct qemu_link *link, struct recording *recording);

#endif
