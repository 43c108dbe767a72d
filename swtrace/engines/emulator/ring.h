/* SPDX-License-Identifier: MIT */
/* Reads a plugin's ring into a track. */
#ifndef SWTRACE_ENGINES_EMULATOR_RING_H
#define SWTRACE_ENGINES_EMULATOR_RING_H

#include "swtrace/engines/emulator/code.h"

struct qemu_ring {
	struct qemu_code *code;
	struct qemu_ring_ends *ends;
	const uint8_t *bytes;
	/* Gets each marker that holds no instructions, and may change `pid` and `track`. */
	bool (*take_marker)(struct qemu_ring *ring, const struct qemu_marker *marker,
			    const char *text);
	pid_t pid;
	struct track *track; /* NULL while its records are not wanted. */
	uint32_t segment;
	uint32_t offset;
	uint64_t time;
	bool corrupt; /* It held nonsense, or take_marker() returned false. */
};

/* Takes what is final, at most one ring's worth. */
void qemu_ring_read(struct qemu_ring *ring);
/*
 * Once the writer is gone: takes what its last block got done. `signal` is NULL unless it was
 * killed, and then gets the instruction at which it stood, if there is one.
 */
void qemu_ring_read_rest(struct qemu_ring *ring, struct nrm_event *signal);
/* The event of a QEMU_MARKER_EVENT. False for a kind that no plugin writes. */
bool qemu_ring_event(struct qemu_ring *ring, const struct qemu_marker *marker, const char *text,
		     struct nrm_event *ret);

#endif
