// SPDX-License-Identifier: MIT
#include "libnrm/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct nrm_error {
	int code;
	char *message;
};

static struct nrm_error no_memory = {
	.code = ENOMEM,
	.message = "out of memory; free some, or raise the limit (ulimit -v)",
};

struct nrm_error *nrm_error_no_memory(void)
{
	return &no_memory;
}

NRM_PRINTF(2, 0) static struct nrm_error *format_error(int code, const char *format, va_list args)
{
	struct nrm_error *error = malloc(sizeof(*error));

	if (!error || vasprintf(&error->message, format, args) < 0) {
		free(error);
		return &no_memory;
	}
	error->code = code;
	return error;
}

#define FORMAT_ERROR(code, format)                                              \
	({                                                                      \
		va_list args;                                                   \
		va_start(args, format);                                         \
		struct nrm_error *formatted = format_error(code, format, args); \
		va_end(args);                                                   \
		formatted;                                                      \
	})

struct nrm_error *nrm_error_new(const char *format, ...)
{
	return FORMAT_ERROR(0, format);
}

struct nrm_error *nrm_error_coded(int code, const char *format, ...)
{
	return FORMAT_ERROR(code, format);
}

struct nrm_error *nrm_error_os(int code, const char *format, ...)
{
	struct nrm_error *cause = FORMAT_ERROR(code, format);
	struct nrm_error *error = nrm_error_coded(code, "%s: %s", cause->message, strerror(code));

	nrm_error_free(cause);
	return error;
}

struct nrm_error *nrm_error_remedy(struct nrm_error *error, const char *format, ...)
{
	struct nrm_error *remedy = FORMAT_ERROR(0, format);
	struct nrm_error *both =
		nrm_error_coded(error->code, "%s; %s", error->message, remedy->message);

	nrm_error_free(remedy);
	nrm_error_free(error);
	return both;
}

const char *nrm_error_message(const struct nrm_error *error)
{
	return error->message;
}

int nrm_error_errno(const struct nrm_error *error)
{
	return error->code;
}

void nrm_error_free(struct nrm_error *error)
{
	if (!error || error == &no_memory)
		return;
	free(error->message);
	free(error);
}
