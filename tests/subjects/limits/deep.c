// SPDX-License-Identifier: MIT
/* Takes page faults under a stack that is deeper than a trace holds, until a file stop exists. */
#include <sys/mman.h>
#include <unistd.h>

#define DEPTH 10000

static volatile int returns;

static __attribute__((noinline)) void bottom(void)
{
	char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	while (access("stop", F_OK)) {
		*page = 1;
		madvise(page, 1, MADV_DONTNEED);
		usleep(1000);
	}
}

static __attribute__((noinline)) void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		bottom();
	returns++;
}

int main(void)
{
	descend(DEPTH);
	return 0;
}
