// SPDX-License-Identifier: MIT
#include "perfometer/wire/cipher.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#define MAGIC "PERFOM"
#define VERSION '1'
#define LENGTH_BYTES 4
#define TAG_BYTES crypto_aead_chacha20poly1305_IETF_ABYTES

struct greeting {
	char magic[sizeof(MAGIC) - 1];
	char version;
	char role;
	uint8_t public_key[crypto_kx_PUBLICKEYBYTES];
};

struct nonce {
	uint64_t frame;
	uint32_t zero;
} __attribute__((packed));

static char role_of(bool dialed)
{
	return dialed ? 'D' : 'L';
}

static struct nonce next_nonce(struct wire_direction *direction)
{
	uint64_t frame = direction->frames++;

	return (struct nonce){ .frame = GUINT64_TO_LE(frame) };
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
	struct nonce nonce = next_nonce(&cipher->out);
	size_t start = out->len;
	uint8_t *frame;

	g_byte_array_set_size(out, start + LENGTH_BYTES + size + TAG_BYTES);
	frame = out->data + start;
	memcpy(frame, &length, LENGTH_BYTES);
	crypto_aead_chacha20poly1305_ietf_encrypt(frame + LENGTH_BYTES, NULL, (const uint8_t *)text,
						  size, frame, LENGTH_BYTES, NULL,
						  (const uint8_t *)&nonce, cipher->out.key);
}

/* Fresh keys from the exchange defeat replay; mixing in the user's key authenticates them. */
static bool derive_keys(struct wire_cipher *cipher, const uint8_t *peer_key)
{
	uint8_t in[crypto_kx_SESSIONKEYBYTES], out[crypto_kx_SESSIONKEYBYTES];
	int failed =
		(cipher->dialed ? crypto_kx_client_session_keys : crypto_kx_server_session_keys)(
			in, out, cipher->public_key, cipher->secret_key, peer_key);

	sodium_memzero(cipher->secret_key, sizeof(cipher->secret_key));
	if (failed)
		return false;
	crypto_generichash(cipher->in.key, sizeof(cipher->in.key), in, sizeof(in),
			   cipher->key->bytes, sizeof(cipher->key->bytes));
	crypto_generichash(cipher->out.key, sizeof(cipher->out.key), out, sizeof(out),
			   cipher->key->bytes, sizeof(cipher->key->bytes));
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
	if (greeting.role != role_of(!cipher->dialed) || !derive_keys(cipher, greeting.public_key))
		return not_perfometer();
	cipher->stage = WIRE_AWAITS_PROOF;
	wire_cipher_write(cipher, "", 0, out);
	ret->consumed = sizeof(greeting);
	return NULL;
}

struct nrm_error *wire_cipher_read(struct wire_cipher *cipher, uint8_t *bytes, size_t size,
				   GByteArray *out, struct wire_frame *ret)
{
	bool proven = cipher->stage == WIRE_PROVEN;
	struct nonce nonce;
	uint32_t length;
	uint8_t *text;

	*ret = (struct wire_frame){ 0 };
	if (size < LENGTH_BYTES)
		return NULL;
	if (cipher->stage == WIRE_AWAITS_GREETING)
		return read_greeting(cipher, bytes, size, out, ret);
	memcpy(&length, bytes, LENGTH_BYTES);
	length = GUINT32_FROM_LE(length);
	if (length && !proven)
		return not_perfometer();
	if (length > WIRE_MAX_MESSAGE)
		return nrm_error_coded(EPROTO, "a message of %u bytes is over the limit of %d",
				       length, WIRE_MAX_MESSAGE);
	if (size < LENGTH_BYTES + length + TAG_BYTES)
		return NULL;
	text = bytes + LENGTH_BYTES;
	nonce = next_nonce(&cipher->in);
	if (crypto_aead_chacha20poly1305_ietf_decrypt(text, NULL, NULL, text, length + TAG_BYTES,
						      bytes, LENGTH_BYTES, (const uint8_t *)&nonce,
						      cipher->in.key))
		return proven ? nrm_error_coded(EPROTO, "a message was changed on its way")
			      : nrm_error_coded(EKEYREJECTED,
						"the other end has a different key; copy "
						"~/.config/pitrace/perfometer.key (or the file in "
						"PERFOMETER_KEY_FILE) so that both have the same");
	cipher->stage = WIRE_PROVEN;
	*ret = (struct wire_frame){ LENGTH_BYTES + length + TAG_BYTES, (const char *)text, length };
	return NULL;
}
