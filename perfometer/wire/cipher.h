/* SPDX-License-Identifier: MIT */
/* The handshake and the encrypted frames, over buffers. docs/perfometer-protocol.md has both. */
#ifndef PERFOMETER_WIRE_CIPHER_H
#define PERFOMETER_WIRE_CIPHER_H

#include <glib.h>
#include <sodium.h>

#include "perfometer/wire/key.h"

#define WIRE_MAX_MESSAGE 65536

enum wire_stage {
	WIRE_AWAITS_GREETING,
	WIRE_AWAITS_HEADER,
	WIRE_AWAITS_PROOF,
	WIRE_PROVEN,
};

struct wire_cipher {
	const struct wire_key *key;
	bool dialed;
	enum wire_stage stage;
	uint8_t public_key[crypto_kx_PUBLICKEYBYTES];
	uint8_t secret_key[crypto_kx_SECRETKEYBYTES];
	uint8_t in_key[crypto_secretstream_xchacha20poly1305_KEYBYTES];
	crypto_secretstream_xchacha20poly1305_state in, out;
};

struct wire_frame {
	size_t consumed; /* 0 when more bytes are needed. */
	const char *text; /* Borrowed until the next read, of any cipher. */
	size_t size; /* 0 for a part of the handshake or a heartbeat. */
};

/* Borrows `key`. Here and below, bytes for the peer are appended to `out`. */
void wire_cipher_start(struct wire_cipher *cipher, const struct wire_key *key, bool dialed,
		       GByteArray *out);
/*
 * Takes one unit from the start of `bytes`. The error's errno is
 * EKEYREJECTED when the peer has another key, and EPROTO otherwise.
 */
NRM_MUST_CHECK struct nrm_error *wire_cipher_read(struct wire_cipher *cipher, const uint8_t *bytes,
						  size_t size, GByteArray *out,
						  struct wire_frame *ret);
void wire_cipher_write(struct wire_cipher *cipher, const char *text, size_t size, GByteArray *out);

#endif
