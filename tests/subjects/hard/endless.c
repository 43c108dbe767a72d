// SPDX-License-Identifier: MIT
/* Works until a file named stop exists, checking its own results, and says if it is still traced.
 */
#include "hard.h"

#define BATCH 500

/* Returns the sum of 1 to `first`, with loads, stores and calls. */
ASSEMBLY(sum_to, "xor %eax, %eax; 1: push %rdi; call 2f; pop %rdi; dec %rdi; jnz 1b; ret;"
		 "2: add 8(%rsp), %rax; ret");

static int pause_microseconds;

static void *work(void *unused)
{
	while (access("stop", F_OK)) {
		REQUIRE(sum_to(BATCH, 0, 0) == BATCH * (BATCH + 1) / 2);
		if (pause_microseconds)
			usleep(pause_microseconds);
	}
	return unused;
}

static void announce(void)
{
	FILE *file = fopen("pid.new", "w");

	REQUIRE(file && fprintf(file, "%d\n", getpid()) > 0 && !fclose(file));
	REQUIRE(!rename("pid.new", "pid"));
}

static void conclude(void)
{
	char status[PAGE] = "";

	REQUIRE(read(open("/proc/self/status", O_RDONLY), status, sizeof(status) - 1) > 0);
	puts(strstr(status, "TracerPid:\t0\n") ? "untraced" : "traced");
}

static void busy(void)
{
	announce();
	work(NULL);
	conclude();
}

static void paced(void)
{
	pause_microseconds = 20000;
	busy();
}

static void two_threads(void)
{
	pthread_t thread;

	REQUIRE(!pthread_create(&thread, NULL, work, NULL));
	announce();
	work(NULL);
	pthread_join(thread, NULL);
	conclude();
}

MODES({ "busy", busy }, { "paced", paced }, { "threads", two_threads })
