// SPDX-License-Identifier: MIT
/* phases ROUNDS [MILLISECONDS]: two phases; with a time, also a mark and a thread that sleeps. */
#include <perfutil.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CELLS 256
#define KEPT __attribute__((noinline, noclone))

static volatile unsigned int cells[CELLS];
static volatile unsigned int sum;

static void hostile(void) __asm__("\"</script><img src=x onerror=alert(1)>\"");

KEPT static void hostile(void)
{
	sum++; /* </script><b id="injected">&amp; */
}

KEPT static void store_cell(unsigned int i)
{
	cells[i] = i * i;
}

KEPT static void fill_cells(void)
{
	for (unsigned int i = 0; i < CELLS; i++)
		store_cell(i);
}

KEPT static void sum_cells(void)
{
	for (unsigned int i = 0; i < CELLS; i++) {
		if (i % 4 == 0)
			sum ^= i;
		sum += cells[i];
	}
}

KEPT static void first_phase(long rounds)
{
	while (rounds--)
		fill_cells();
}

KEPT static void second_phase(long rounds)
{
	fill_cells();
	while (rounds--)
		sum_cells();
}

KEPT static void ask_kernel(void)
{
	syscall(SYS_getppid);
}

KEPT static void work(long rounds)
{
	first_phase(rounds);
	ask_kernel();
	hostile();
	second_phase(rounds);
}

static void *nap(void *milliseconds)
{
	usleep(1000 * atoi(milliseconds));
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	ask_kernel();
	if (argc > 2) {
		ITraceMark("<i>start</i>");
		pthread_create(&thread, NULL, nap, argv[2]);
	}
	work(atol(argv[1]));
	return argc > 2 && pthread_join(thread, NULL);
}
