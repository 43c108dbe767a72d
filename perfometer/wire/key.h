/* SPDX-License-Identifier: MIT */
/* The user's secret, which both ends of every perfometer connection prove that they hold. */
#ifndef PERFOMETER_WIRE_KEY_H
#define PERFOMETER_WIRE_KEY_H

#include "libnrm/error.h"

struct wire_key {
	uint8_t bytes[32];
};

/* 64 hexadecimal digits, with any white space. */
bool wire_key_parse(const char *text, size_t size, struct wire_key *ret);
/* Reads the user's key file, and makes it when there is none. Also readies libsodium. */
NRM_MUST_CHECK struct nrm_error *wire_key_load(struct wire_key *ret);

#endif
