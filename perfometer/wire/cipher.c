// SPDX-License-Identifier: MIT
#include "perfometer/wire/cipher.h"

#include <errno.h>
#include <string.h>

#define MAGIC "PERFOM"
#define VERSION '2'
#define LENGTH_BYTES 4
#define SEAL_BYTES crypto_secretstream_xchacha20poly1305_ABYTES
#define HEADER_BYTES crypto_secretstream_xchacha20poly1305_HEADERBYTES

struct greeting {
	char magic[sizeof(MAGIC) - 1];
	char version;
	char role;
	uint8_t public_key[crypto_kx_PUBLICKEYBYTES];
};

static char role_of(bool dialed)
{
	return dialed ? 'D' : 'L';
}

void wire_cipher_start(struct wire_cipher *cipher, const struct wire_key *key, bool dialed,
		       GByteArray *out)
{
	struct greeting greeting = { .version = VERSION, .role = role_of(dialed) };

	*cipher = (struct wire_cipher){ .key = key, .dialed = dialed };
	crypto_kx_keypair(cipher->public_key, cipher->secret_key);
	memcpy(greeting.magic, MAGIC, sizeof(greeting.magic));
	memcpy(greeting.public_key, cipher->public_key, sizeof(greeting.public_key));
	g_byte_array_append(out, (const uint8_t *)&greeting, sizeof(greeting));
}

void wire_cipher_write(struct wire_cipher *cipher, const char *text, size_t size, GByteArray *out)
{
	uint32_t length = GUINT32_TO_LE(size);
	size_t start = out->len + LENGTH_BYTES;

	g_byte_array_append(out, (const uint8_t *)&length, LENGTH_BYTES);
	g_byte_array_set_size(out, start + size + SEAL_BYTES);
	crypto_secretstream_xchacha20poly1305_push(&cipher->out, out->data + start, NULL,
						   (const uint8_t *)text, size, NULL, 0, 0);
}

/* Fresh keys from the exchange defeat replay; mixing in the user's key authenticates them. */
static bool start_streams(struct wire_cipher *cipher, const uint8_t *peer_key, GByteArray *out)
{
	uint8_t receiving[crypto_kx_SESSIONKEYBYTES], sending[crypto_kx_SESSIONKEYBYTES];
	uint8_t out_key[sizeof(cipher->in_key)], header[HEADER_BYTES];
	int failed =
		(cipher->dialed ? crypto_kx_client_session_keys : crypto_kx_server_session_keys)(
			receiving, sending, cipher->public_key, cipher->secret_key, peer_key);

	sodium_memzero(cipher->secret_key, sizeof(cipher->secret_key));
	if (failed)
		return false;
	crypto_generichash(cipher->in_key, sizeof(cipher->in_key), receiving, sizeof(receiving),
			   cipher->key->bytes, sizeof(cipher->key->bytes));
	crypto_generichash(out_key, sizeof(out_key), sending, sizeof(sending), cipher->key->bytes,
			   sizeof(cipher->key->bytes));
	crypto_secretstream_xchacha20poly1305_init_push(&cipher->out, header, out_key);
	g_byte_array_append(out, header, sizeof(header));
	return true;
}

static struct nrm_error *not_perfometer(void)
{
	return nrm_error_coded(EPROTO, "the other end is not perfometer; check the host and port");
}

static struct nrm_error *read_greeting(struct wire_cipher *cipher, const uint8_t *bytes,
				       size_t size, GByteArray *out, struct wire_frame *ret)
{
	struct greeting greeting;

	if (memcmp(bytes, MAGIC, MIN(size, sizeof(greeting.magic))) != 0)
		return not_perfometer();
	if (size < sizeof(greeting))
		return NULL;
	memcpy(&greeting, bytes, sizeof(greeting));
	if (greeting.version != VERSION)
		return nrm_error_coded(EPROTO, "the other end speaks another version of the "
					       "protocol; install the same pitrace on both");
	if (greeting.role != role_of(!cipher->dialed) ||
	    !start_streams(cipher, greeting.public_key, out))
		return not_perfometer();
	cipher->stage = WIRE_AWAITS_HEADER;
	wire_cipher_write(cipher, "", 0, out);
	ret->consumed = sizeof(greeting);
	return NULL;
}

static struct nrm_error *read_frame(struct wire_cipher *cipher, const uint8_t *bytes, size_t size,
				    struct wire_frame *ret)
{
	static char text[WIRE_MAX_MESSAGE];
	bool proven = cipher->stage == WIRE_PROVEN;
	uint32_t length;

	memcpy(&length, bytes, LENGTH_BYTES);
	length = GUINT32_FROM_LE(length);
	if (length && !proven)
		return not_perfometer();
	if (length > WIRE_MAX_MESSAGE)
		return nrm_error_coded(EPROTO, "a message of %u bytes is over the limit of %d",
				       length, WIRE_MAX_MESSAGE);
	if (size < LENGTH_BYTES + length + SEAL_BYTES)
		return NULL;
	if (crypto_secretstream_xchacha20poly1305_pull(&cipher->in, (uint8_t *)text, NULL, NULL,
						       bytes + LENGTH_BYTES, length + SEAL_BYTES,
						       NULL, 0))
		return proven ? nrm_error_coded(EPROTO, "a message was changed on its way")
			      : nrm_error_coded(EKEYREJECTED,
						"the other end has a different key; copy "
						"~/.config/pitrace/perfometer.key (or the file in "
						"PERFOMETER_KEY_FILE) so that both have the same");
	cipher->stage = WIRE_PROVEN;
	*ret = (struct wire_frame){ LENGTH_BYTES + length + SEAL_BYTES, text, length };
	return NULL;
}

struct nrm_error *wire_cipher_read(struct wire_cipher *cipher, const uint8_t *bytes, size_t size,
				   GByteArray *out, struct wire_frame *ret)
{
	*ret = (struct wire_frame){ 0 };
	if (size < LENGTH_BYTES)
		return NULL;
	if (cipher->stage == WIRE_AWAITS_GREETING)
		return read_greeting(cipher, bytes, size, out, ret);
	if (cipher->stage != WIRE_AWAITS_HEADER)
		return read_frame(cipher, bytes, size, ret);
	if (size >= HEADER_BYTES) {
		crypto_secretstream_xchacha20poly1305_init_pull(&cipher->in, bytes, cipher->in_key);
		cipher->stage = WIRE_AWAITS_PROOF;
		ret->consumed = HEADER_BYTES;
	}
	return NULL;
}
