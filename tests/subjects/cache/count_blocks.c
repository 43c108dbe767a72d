// SPDX-License-Identifier: MIT
/* Prints how many blocks a trace defines. */
#include <nrm.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct nrm_trace *trace;
	uint32_t count = 0;

	if (argc != 2 || nrm_trace_open(argv[1], &trace))
		return 2;
	while (nrm_trace_block(trace, count + 1))
		count++;
	printf("%u\n", count);
	nrm_trace_close(trace);
	return 0;
}
