// SPDX-License-Identifier: MIT
#include "swtrace/recording/output.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/draft.h"

static const char *mpi_rank(void)
{
	static const char *const variables[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
						 "MV2_COMM_WORLD_RANK", "SLURM_PROCID" };

	for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
		const char *rank = getenv(variables[i]);

		if (rank && g_ascii_string_to_unsigned(rank, 10, 0, UINT32_MAX, NULL, NULL))
			return rank;
	}
	return "0";
}

struct nrm_error *output_expand(const char *pattern, pid_t pid, char **ret)
{
	GString *name;

	if (!*pattern)
		return nrm_error_new(
			"the output file's name is empty; give one, such as " DEFAULT_TRACE_NAME);
	name = g_string_new(NULL);
	for (const char *at = pattern; *at; at++) {
		if (at[0] != '%' || !at[1] || !strchr("pr%", at[1]))
			g_string_append_c(name, *at);
		else if (*++at == 'p')
			g_string_append_printf(name, "%d", pid);
		else
			g_string_append(name, *at == 'r' ? mpi_rank() : "%");
	}
	*ret = g_string_free(name, false);
	return NULL;
}

struct nrm_error *output_claim_stdout(const char *name, char **ret)
{
	if (!name || (strcmp(name, "-") != 0 && strcmp(name, "/dev/stdout") != 0))
		return NULL;
	if (isatty(STDOUT_FILENO))
		return nrm_error_new("a trace is not for a terminal; send the standard output to a "
				     "file or a pipe, or give -o a file's name");
	int fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	if (fd < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		return nrm_error_os(errno, "cannot write the trace to the standard output");
	*ret = g_strdup_printf("/dev/fd/%d", fd);
	return NULL;
}

static bool is_trace(const char *path)
{
	struct nrm_trace *trace = NULL;

	nrm_error_free(nrm_trace_open(path, &trace));
	nrm_trace_close(trace);
	return trace;
}

struct nrm_error *output_spares_command(const char *name, char *const *command)
{
	g_autofree char *program = g_find_program_in_path(command[0]);

	for (size_t i = 0; command[i]; i++)
		if (draft_would_replace(name, i || !program ? command[i] : program) &&
		    !is_trace(name))
			return nrm_error_new(
				"the trace would replace %s, which the command %s; give -o another name, such as %s.nrm2",
				name, i ? "is given" : "runs", name);
	return NULL;
}

static struct nrm_error *cannot_write(int code, const char *name)
{
	struct nrm_error *error = nrm_error_os(code, "cannot write %s", name);

	if (code == ENOSPC || code == EDQUOT)
		return nrm_error_remedy(error, "free some space, or choose a file on another disk");
	if (code == EACCES && !access(name, F_OK))
		return nrm_error_remedy(
			error,
			"it is another user's or read-only: remove it, or choose another name");
	return nrm_error_remedy(error, "choose a file in a directory that exists and is writable");
}

/* NULL sets errno. */
static char *absolute_path(const char *name, const char *directory)
{
	char resolved[PATH_MAX] = "";

	if (!g_path_is_absolute(name) && !realpath(directory ? directory : ".", resolved))
		return NULL;
	return g_build_filename(resolved, name, NULL);
}

struct nrm_error *output_open(const char *name, const char *directory, struct output **ret)
{
	struct output *output = g_new0(struct output, 1);
	g_autofree char *path = absolute_path(name, directory);

	if (!strcmp(name, "-")) {
		g_free(output);
		return nrm_error_coded(
			EINVAL,
			"this trace cannot go to the standard output; name a file, or ./- for one called -");
	}
	output->name = g_strdup(name);
	/* Another process's /dev/stdout is not ours, and its pipe could hold us up for ever. */
	if (directory && path && draft_is_stream(path)) {
		output->fd = -1;
		output_free(output);
		return nrm_error_coded(
			EINVAL, "the collector cannot write to %s, a pipe or a device; name a file",
			name);
	}
	output->fd = path ? draft_open(path, DRAFT_PRIVATE, &output->path, &output->partial) : -1;
	if (output->fd < 0) {
		int code = errno;

		output_free(output);
		return cannot_write(code, name);
	}
	*ret = output;
	return NULL;
}

static void forget_partial(struct output *output)
{
	g_free(output->partial);
	output->partial = NULL;
}

static struct nrm_error *commit(struct output *output)
{
	if (rename(output->partial, output->path))
		return nrm_error_remedy(nrm_error_os(errno, "cannot write %s", output->name),
					"the trace is in %s", output->partial);
	return NULL;
}

/* Returns 0 or an errno value. Not with sendfile(), which refuses a stream that is appended to. */
static int copy_file(const char *source, int to)
{
	int from = open(source, O_RDONLY | O_CLOEXEC);
	char bytes[1 << 16];
	ssize_t size;
	int code;

	if (from < 0)
		return errno;
	while ((size = read(from, bytes, sizeof(bytes))) > 0) {
		ssize_t done = 0, written = 0;

		while (done < size && (written = write(to, bytes + done, size - done)) >= 0)
			done += written;
		if (written < 0)
			break;
	}
	code = size ? errno : 0;
	close(from);
	return code;
}

struct nrm_error *output_take_file(struct output *output, const char *source)
{
	int code;

	if (output->partial && !rename(source, output->partial))
		return NULL;
	code = copy_file(source, output->fd);
	if (code)
		return cannot_write(code, output->name);
	unlink(source);
	return NULL;
}

/* An incomplete trace takes the destination's name only if no file has it. */
static struct nrm_error *salvage(struct output *output, struct nrm_error *failure)
{
	if (!access(output->path, F_OK))
		failure = nrm_error_remedy(failure,
					   "the earlier %s is untouched, and what was "
					   "recorded is readable in %s",
					   output->name, output->partial);
	else
		failure = nrm_error_remedy(failure, "what was recorded is readable in %s",
					   rename(output->partial, output->path) ? output->partial
										 : output->name);
	forget_partial(output);
	return failure;
}

struct nrm_error *output_conclude(struct output *output, bool empty, struct nrm_error *failure)
{
	struct nrm_error *error;

	/* The partial file is gone when a collector died just after it had concluded. */
	if (!output->partial || access(output->partial, F_OK))
		return failure;
	if (empty && (failure || !access(output->path, F_OK))) {
		unlink(output->partial);
		forget_partial(output);
		return failure ? failure
			       : nrm_error_new(
					 "nothing was recorded, so the earlier %s is "
					 "untouched; check that the code to trace ran, and outlasted any --skip",
					 output->name);
	}
	if (failure)
		return salvage(output, failure);
	error = commit(output);
	forget_partial(output);
	return error;
}

void output_discard(struct output *output)
{
	if (output && output->partial)
		unlink(output->partial);
	output_free(output);
}

void output_free(struct output *output)
{
	if (!output)
		return;
	if (output->fd >= 0)
		close(output->fd);
	g_free(output->name);
	g_free(output->path);
	g_free(output->partial);
	g_free(output);
}
