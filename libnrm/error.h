/* SPDX-License-Identifier: MIT */
#ifndef LIBNRM_ERROR_H
#define LIBNRM_ERROR_H

#include <nrm.h>

#define NRM_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define NRM_RETURNS_ERROR __attribute__((returns_nonnull, warn_unused_result))

/* Messages read "cause; remedy", in lower case and with no full stop. The caller owns the result.
 */
NRM_RETURNS_ERROR struct nrm_error *nrm_error_new(const char *format, ...) NRM_PRINTF(1, 2);
/* Appends ": " and the text of `code`. */
NRM_RETURNS_ERROR struct nrm_error *nrm_error_os(int code, const char *format, ...)
	NRM_PRINTF(2, 3);
/* Keeps `code` for nrm_error_errno() and leaves the message as given. */
NRM_RETURNS_ERROR struct nrm_error *nrm_error_coded(int code, const char *format, ...)
	NRM_PRINTF(2, 3);
/* Consumes `error` and appends "; " and the remedy. */
NRM_RETURNS_ERROR struct nrm_error *nrm_error_remedy(struct nrm_error *error, const char *format,
						     ...) NRM_PRINTF(2, 3);
NRM_RETURNS_ERROR struct nrm_error *nrm_error_no_memory(void);

/* Returns from the calling function when `call` fails. */
#define NRM_TRY(call)                                      \
	do {                                               \
		struct nrm_error *nrm_try_error_ = (call); \
		if (nrm_try_error_)                        \
			return nrm_try_error_;             \
	} while (0)

#endif
