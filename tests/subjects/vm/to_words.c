// SPDX-License-Identifier: MIT
/* Writes a trace's instructions and accesses as tests/guest/recorder.c would have. */
#include <nrm.h>
#include <stdio.h>

#define READ_TAG (UINT64_C(2) << 60)
#define WRITE_TAG (UINT64_C(3) << 60)

static void put(uint64_t word)
{
	fwrite_unlocked(&word, sizeof(word), 1, stdout);
}

int main(int argc, char **argv)
{
	const struct nrm_executed *executed;
	struct nrm_reader *reader;

	if (argc != 2 || nrm_reader_open(argv[1], &reader))
		return 1;
	while (!nrm_reader_next_insn(reader, &executed) && executed) {
		put(executed->insn->address);
		for (unsigned int i = 0; i < executed->access_count; i++)
			put(executed->accesses[i].address ^
			    (executed->accesses[i].write ? WRITE_TAG : READ_TAG));
	}
	return 0;
}
