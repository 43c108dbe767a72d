/* SPDX-License-Identifier: MIT */
/*
 * The table behind which every source of events stands. The collector calls an engine's operations
 * from one thread; an engine may run threads of its own. The collector is never the parent of a
 * target, so an engine may wait for any child.
 */
#ifndef SWTRACE_RECORDING_ENGINE_H
#define SWTRACE_RECORDING_ENGINE_H

#include <sys/types.h>

#include "common/registry.h"
#include "swtrace/recording/recording.h"

/* What an engine can do besides the NRM_CAP_ bits. */
enum engine_feature {
	ENGINE_FUNCTION = 1 << 0,
	ENGINE_KERNEL_FUNCTION = 1 << 1,
	ENGINE_INTERRUPTS = 1 << 2,
	ENGINE_WHOLE_SYSTEM = 1 << 3,
	/* The command runs in a virtual machine, which ends with swtrace. */
	ENGINE_MACHINE = 1 << 4,
};

enum attach_mode {
	/* A running process: all its threads, and the threads and children that it then starts. */
	ATTACH_NOW,
	/* A new process that waits before its exec: record from the program's first instruction. */
	ATTACH_AT_EXEC,
};

#define ENGINE_ALL_PIDS 0
/* Of a mark that a program or a command makes. */
#define ENGINE_MARK_COLOR 0x808080

struct engine; /* Each engine casts this to its own state. */

struct engine_ops {
	const char *name;
	/* What it cannot see, for the closing summary; NULL for nothing. */
	const char *blind_spot;
	unsigned int capabilities; /* enum nrm_capability */
	unsigned int features; /* enum engine_feature */
	/* `--engine auto` takes the highest that can do the job and passes its probe. */
	int priority;
	/* Said when `--engine auto` has had to take this one; NULL for nothing. */
	const char *as_last_resort;

	/* Says why it cannot run here, or cannot run programs of options->arch, and the remedy. */
	struct nrm_error *(*probe)(const struct trace_options *options);
	/*
	 * Optional, called in the launching process: the command line that runs `argv` under this
	 * engine. `directory` is the collector's private one. Free the result with g_strfreev().
	 */
	struct nrm_error *(*wrap_command)(const struct trace_options *options,
					  const char *directory, char *const *argv, char ***ret);
	/* Both arguments outlive the engine. */
	struct nrm_error *(*create)(struct recording *recording, const char *directory,
				    struct engine **ret);
	/* Returns once recording is armed. ENGINE_ALL_PIDS needs ENGINE_WHOLE_SYSTEM. */
	struct nrm_error *(*attach)(struct engine *engine, pid_t pid, enum attach_mode mode);
	/*
	 * Releases a process, or all, and closes their tracks. Returns once they run on untraced
	 * and their events are in the recording. They may be attached again.
	 */
	struct nrm_error *(*detach)(struct engine *engine, pid_t pid);
	/* Readable when drain() has work; drain() is also called every 100 ms. May be -1. */
	int (*poll_fd)(const struct engine *engine);
	/* Does pending work and returns promptly. After an error the collector detaches all. */
	struct nrm_error *(*drain)(struct engine *engine);
	/* Optional: returns once the recording has what the targets did before this call. */
	void (*catch_up)(struct engine *engine);
	/* Processes still attached. */
	unsigned int (*targets)(const struct engine *engine);
	/* Optional: hears the wait status of the command that was launched. */
	void (*reaped)(struct engine *engine, pid_t pid, int status);
	/* Called after detach(ENGINE_ALL_PIDS). */
	void (*destroy)(struct engine *engine);
};

#define ENGINE_REGISTER(ops) REGISTRY_ADD(swtrace_engines, struct engine_ops, ops)

#endif
