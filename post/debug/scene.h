/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The one process that -crash, -who and -gdb look at: its threads, its end and its modules. */
#ifndef POST_DEBUG_SCENE_H
#define POST_DEBUG_SCENE_H

#include <nrm_inspect.h>

#include "post/code/binary.h"

struct scene {
	struct replay *replay;
	struct nrm_inspector *inspector;
	GPtrArray *tasks; /* Those that ran. */
	struct nrm_moment first, last;
	struct nrm_ending ending; /* Of last.task; it has a signal if the process crashed. */
	unsigned int other_crashes;
	struct nrm_region_history *history; /* Private. */
};

/*
 * Takes the process of -tid, else the one at `position` if that is not NRM_ALL, else the first that
 * crashed, else the busiest.
 */
NRM_MUST_CHECK struct nrm_error *scene_open(struct replay *replay, uint64_t position,
					    struct scene *ret);
void scene_close(struct scene *scene); /* Also after a failure. */
/* The moment at a position as -skip counts it, or the last one. */
struct nrm_moment scene_moment(struct scene *scene, uint64_t position);

/* A module as the process has loaded it. */
struct loaded_module {
	const struct nrm_module *module;
	const struct binary *binary; /* Its image is not NULL. */
	uint64_t origin, bias;
};

struct nrm_regions *scene_regions(struct scene *scene, struct nrm_moment moment);
/* By address, so the program comes first. Of struct loaded_module. */
GArray *scene_modules(struct scene *scene, struct nrm_moment moment);
/* False when it has no segment of that type. */
bool loaded_module_segment(const struct loaded_module *module, uint32_t type, GElf_Phdr *ret);
/* Reads from the trace and the modules' files, up to the first unknown byte. Returns how many. */
size_t scene_read(struct scene *scene, struct nrm_moment moment, uint64_t address, size_t size,
		  uint8_t *bytes);

#endif
