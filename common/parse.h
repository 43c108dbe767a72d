/* SPDX-License-Identifier: MIT */
/* Numbers as people type them. Space around one is ignored. `what` names it in a message. */
#ifndef COMMON_PARSE_H
#define COMMON_PARSE_H

#include "libnrm/error.h"

/* 1500, 0x5dc, 1.5k, 10M, 2G, 1e9, 1_000_000: suffixes are powers of 1000. */
NRM_MUST_CHECK struct nrm_error *parse_count(const char *what, const char *text, uint64_t *ret);
/* As a count, but suffixes are powers of 1024 and may end in B or iB. */
NRM_MUST_CHECK struct nrm_error *parse_bytes(const char *what, const char *text, uint64_t *ret);
/* 1.5, 250ms, 10s, 2m, 1h, 1d */
NRM_MUST_CHECK struct nrm_error *parse_seconds(const char *what, const char *text, double *ret);
/* Finite and not negative; a % sign may follow. */
NRM_MUST_CHECK struct nrm_error *parse_number(const char *what, const char *text, double *ret);

#endif
