// SPDX-License-Identifier: MIT
/*
 * A program that traces one region of itself:
 *
 *	cc -O1 -g -Iinclude examples/testcase.c build/lib/libperfutil.a -o testcase
 *	it_setup
 *	./testcase
 *	it_teardown --trace-output=trace.nrm2
 *	post -arc -ssi -r trace.nrm2
 */
#include <perfutil.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT 100

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static __attribute__((noinline)) int median(int *values)
{
	qsort(values, COUNT, sizeof(values[0]), compare);
	return values[COUNT / 2];
}

int main(void)
{
	int values[COUNT], middle, rc;

	for (int i = 0; i < COUNT; i++)
		values[i] = i * 37 % 101;

	rc = ITrace_On_CurPID();
	middle = median(values);
	/* With the driver, the trace follows this call into the kernel. */
	getppid();
	ITrace_Off();

	if (rc != PU_SUCCESS)
		fprintf(stderr, "not traced (%s); run it_setup first\n", RcToString(rc));
	printf("the median is %d\n", middle);
	return 0;
}
