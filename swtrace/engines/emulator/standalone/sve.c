/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/standalone/sve.h"

#include <stdio.h>
#include <string.h>

#include "libnrm/isa/aarch64.h"
#include "swtrace/engines/emulator/standalone/api.h"

#define FIRST_FAULT_REGISTER 16

/* QEMU's CPU state under version 1 of the interface, from the vector registers on. */
struct vector_state {
	uint8_t z[32][256];
	uint8_t p[18][32];
	uint8_t other[120];
	/* Four floating-point environments. The last two never change, which gives us a landmark.
	 */
	struct {
		uint8_t variable[4], settings[4], rest[6];
	} environments[4];
};

#define VECTOR_STATE_ALIGNMENT 16
#define FARTHEST_VECTOR_STATE 8192
#define FLAGS_WORD 43 /* Its bits 4 to 7 hold the vector length. */

static const struct vector_state *find_vector_state(void)
{
	static size_t offset;

	for (size_t at = 0; !offset && at < FARTHEST_VECTOR_STATE; at += VECTOR_STATE_ALIGNMENT) {
		const struct vector_state *state = (const void *)((const char *)api_cpu_state + at);

		if (memcmp(state->environments[2].settings, "\1\1\1\1", 4) == 0 &&
		    state->environments[3].settings[0] == 1 &&
		    state->environments[3].settings[3] == 1)
			offset = at;
	}
	return offset ? (const void *)((const char *)api_cpu_state + offset) : NULL;
}

/* `file` is 'z' or 'p'. */
static bool read_scalable(char file, unsigned int number, uint8_t *out, size_t size)
{
	const struct vector_state *state;
	char name[8] = "ffr";

	if (api_has_registers()) {
		if (file == 'z' || number != FIRST_FAULT_REGISTER)
			snprintf(name, sizeof(name), "%c%u", file, number % 32);
		return api_named_register(name, out, size);
	}
	state = find_vector_state();
	if (state)
		memcpy(out, file == 'z' ? state->z[number] : state->p[number], size);
	return state;
}

static unsigned int vector_bytes(void)
{
	uint8_t granules = 0;

	if (!api_has_registers())
		return (a64_bits(api_cpu_state[FLAGS_WORD], 4, 4) + 1) * 16;
	api_named_register("vg", &granules, sizeof(granules));
	return granules * 8;
}

void sve_save(const struct qemu_insn *insn, struct a64_scalable_state *ret)
{
	uint32_t word = isa_first_word(insn);
	unsigned int vector = a64_scalable_address_vector(word);

	ret->vector_bytes = vector_bytes();
	if (!read_scalable('p', a64_bits(word, 10, 3), ret->predicate, sizeof(ret->predicate)) ||
	    (word >> 29 != 5 && !read_scalable('z', vector, ret->vector, sizeof(ret->vector))))
		ret->vector_bytes = 0;
}

int sve_list(const struct qemu_insn *insn, const struct a64_scalable_state *before,
	     struct nrm_access out[NRM_MAX_INSN_ACCESSES])
{
	uint32_t word = isa_first_word(insn);
	bool may_stop = a64_scalable_may_stop(word);
	uint8_t loaded[sizeof(before->predicate)];

	if (may_stop && !read_scalable('p', FIRST_FAULT_REGISTER, loaded, sizeof(loaded)))
		return -1;
	return a64_scalable_accesses(word, api_register(a64_bits(word, A64_RN, 5)),
				     api_register(a64_bits(word, A64_RM, 5)), before,
				     may_stop ? loaded : NULL, out);
}
