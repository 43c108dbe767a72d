// SPDX-License-Identifier: MIT
/* Reads a trace through libnrm: cc count_loads.c $(pkg-config --cflags --libs nrm) */
#include <nrm.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	unsigned long long instructions = 0, loads = 0;
	const struct nrm_executed *executed;
	struct nrm_reader *reader = NULL;
	struct nrm_error *error = nrm_reader_open(argc > 1 ? argv[1] : "swtrace.nrm2", &reader);

	while (!error && !(error = nrm_reader_next_insn(reader, &executed)) && executed) {
		instructions++; /* At executed->insn->address, in thread executed->task->tid. */
		for (unsigned int i = 0; i < executed->access_count; i++)
			loads += !executed->accesses[i].write;
	}
	const char *trouble = error ? nrm_error_message(error) : nrm_reader_damage(reader);

	if (trouble)
		fprintf(stderr, "%s\n", trouble);
	else
		printf("%llu instructions, %llu loads\n", instructions, loads);
	nrm_error_free(error);
	nrm_reader_close(reader);
	return trouble != NULL;
}
