/* SPDX-License-Identifier: MIT */
/*
 * A trace file in the making. It is written under a name of its own beside its destination, which
 * it replaces only when it is committed. A device or a pipe is written directly.
 */
#ifndef SWTRACE_RECORDING_OUTPUT_H
#define SWTRACE_RECORDING_OUTPUT_H

#include <sys/types.h>

#include "libnrm/error.h"

#define DEFAULT_TRACE_NAME "swtrace.nrm2"

struct output {
	int fd;
	char *name; /* As the user gave it. */
	char *path; /* Absolute. */
	char *partial; /* What `fd` is; NULL when that is `path` itself. */
};

/* Replaces %p with the pid, %r with the MPI rank and %% with %. Free *ret with g_free(). */
NRM_MUST_CHECK struct nrm_error *output_expand(const char *pattern, pid_t pid, char **ret);
/*
 * When `name` is "-" or /dev/stdout, keeps the standard output for the trace, and sends what others
 * write there to the standard error. *ret is then the name to open, to be freed with g_free().
 */
NRM_MUST_CHECK struct nrm_error *output_claim_stdout(const char *name, char **ret);
/* Refuses an output that would replace the command's program, or a file that it is given. */
NRM_MUST_CHECK struct nrm_error *output_spares_command(const char *name, char *const *command);
/* `directory` is NULL, or the working directory of another process on whose behalf we write. */
NRM_MUST_CHECK struct nrm_error *output_open(const char *name, const char *directory,
					     struct output **ret);
/* Moves the contents of a file into the output. After a failure that file is as it was. */
NRM_MUST_CHECK struct nrm_error *output_take_file(struct output *output, const char *source);
/*
 * Commits a whole trace; an `empty` one never replaces a file. Consumes `failure`, what went wrong
 * while recording, if anything did: the result then adds where the data is.
 */
NRM_MUST_CHECK struct nrm_error *output_conclude(struct output *output, bool empty,
						 struct nrm_error *failure);
/* Removes what has not been committed, and frees. Accepts NULL. */
void output_discard(struct output *output);
/* Frees, and leaves the files as they are. Accepts NULL. */
void output_free(struct output *output);

#endif
