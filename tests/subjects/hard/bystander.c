// SPDX-License-Identifier: MIT
/* Reads /dev/urandom and writes to a pipe, a megabyte each, while a timer sends ignored signals. */
#include "hard.h"

#define SIZE 1000000

static char buffer[SIZE];
static long results[2];

static NOT_INLINED void transfer(int from, int to)
{
	results[0] = read(from, buffer, SIZE);
	results[1] = write(to, buffer, SIZE);
}

int main(void)
{
	int ends[2];

	REQUIRE(!pipe(ends));
	if (!fork()) {
		close(ends[1]);
		while (read(ends[0], buffer, SIZE) > 0)
			usleep(3000);
		return 0;
	}
	signal(SIGALRM, SIG_IGN);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL);
	transfer(open("/dev/urandom", O_RDONLY), ends[1]);
	close(ends[1]);
	printf("%ld %ld\n", results[0], results[1]);
	return wait(NULL) < 0;
}
