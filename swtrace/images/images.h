/* SPDX-License-Identifier: MIT */
/*
 * What each traced process has mapped, and the names of its code. It defines modules, mappings and
 * symbols in the trace when they are first needed. Calls are thread-safe.
 */
#ifndef SWTRACE_IMAGES_IMAGES_H
#define SWTRACE_IMAGES_IMAGES_H

#include <glib.h>
#include <sys/types.h>

#include "libnrm/writer.h"
#include "symbols/unwind/unwind.h"

struct images;

struct image_region {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t device; /* As st_dev; with the inode, 0 when unknown or anonymous. */
	uint64_t inode;
	uint32_t protection; /* PROT_ bits */
	bool shared;
	const char *path; /* Or a name such as [stack]; empty when anonymous. */
};

/* Receives an NRM_EVENT_MAP or NRM_EVENT_UNMAP event, to put in the right track. */
typedef void images_change_fn(void *context, const struct nrm_event *event);

struct images *images_new(struct nrm_writer *writer);
/* Stores the names that come late, such as a JIT's. Returns NULL, or why some are missing. */
const char *images_flush(struct images *images);
void images_free(struct images *images);

/* What an emulated machine's kernel says of itself. */
struct guest_system {
	const char *kallsyms; /* The text of /proc/kallsyms */
	const void *kernel_notes; /* The bytes of /sys/kernel/notes */
	size_t kernel_notes_size;
	const void *vdso;
	size_t vdso_size;
};

/*
 * From now on pids are the guest's, and nothing is read from this machine's /proc or /sys. Regions
 * must come from images_map(), with no inode and a path on this machine. It borrows `guest`.
 */
void images_use_guest(struct images *images, const struct guest_system *guest);

/* Rereads /proc/PID/maps and reports what changed; `changed` may be NULL. */
void images_refresh(struct images *images, pid_t pid, images_change_fn *changed, void *context);
/* For engines that learn of mappings themselves. A region replaces what it overlaps. */
void images_map(struct images *images, pid_t pid, const struct image_region *region);
/* Also ends the hiding of that range. */
void images_unmap(struct images *images, pid_t pid, uint64_t start, uint64_t end);
/* Reports every region as an NRM_EVENT_MAP. */
void images_list(struct images *images, pid_t pid, images_change_fn *each, void *context);
/* Keeps a range that an engine put into the process out of every later refresh. */
void images_hide(struct images *images, pid_t pid, uint64_t start, uint64_t end);
/* The child starts with its parent's regions and places. */
void images_fork(struct images *images, pid_t parent, pid_t child);
/* At exec and at exit. */
void images_forget(struct images *images, pid_t pid);

/* False when nothing is known to be mapped there. ret->path lives as long as `images`. */
bool images_region(struct images *images, pid_t pid, uint64_t address, struct image_region *ret);
/* The mapping id of a user address, or 0. That of generated code changes with its names. */
uint32_t images_mapping(struct images *images, pid_t pid, uint64_t address);
/* The mapping id of an address in the running kernel or one of its modules. */
uint32_t images_kernel_mapping(struct images *images, uint64_t address);
/* Stores the symbol that holds the address, once. */
void images_name(struct images *images, uint32_t mapping, uint64_t address);
/* Reads the kernel's symbols now, without holding up other calls. */
void images_load_kernel(struct images *images);

/*
 * A place is a mapping that the trace does not hold yet, and may never need: a profile unwinds
 * through many that no kept sample touches. Places have numbers of their own; 0 is none.
 * Storing one returns its mapping id.
 */
uint32_t images_store_place(struct images *images, uint32_t place);
/* What storing it would write. The module's texts live as long as `images`. */
void images_describe_place(struct images *images, uint32_t place, struct nrm_mapping *mapping,
			   struct nrm_module *module);

struct image_function {
	uint64_t start; /* At run time. */
	uint64_t size; /* 0 when there is none. */
	const char *name;
};

/* The function of a file or of the kernel that holds a run-time address. Stores nothing. */
struct image_function images_function(struct images *images, uint32_t place, uint64_t address);

/*
 * Unwinds a stack as it was at `time`. It appends (as struct unwound_frame) to `frames`, to which
 * the result points. `stack->read` must not call back.
 */
struct unwound images_unwind(struct images *images, pid_t pid, uint64_t time,
			     const struct thread_stack *stack, GArray *frames);

/*
 * Appends (as struct nrm_event) an NRM_EVENT_OUTER_FRAME for each call that a stopped thread is in,
 * the outermost first, and stores their names. `general` holds the registers as PTRACE_GETREGSET
 * gives them. `read` must not call back. Returns whether they lead to the thread's start.
 */
bool images_outer_frames(struct images *images, pid_t pid, const void *general,
			 read_memory_fn *read, void *context, GArray *events);

/*
 * Appends (as uint64_t) the entry of each function with one of the names, a line each, in the code
 * that the process has mapped now. An indirect function gives each implementation that it may
 * pick, and a POWER function both its global and its local entry.
 */
void images_find_function(struct images *images, pid_t pid, const char *names, GArray *addresses);
/* Whether that has found one name in any process. */
bool images_has_found(struct images *images, const char *name);
/* Says that it has not, and which names are like that one. */
NRM_RETURNS_ERROR struct nrm_error *images_missing_function(struct images *images,
							    const char *name);

#endif
