// SPDX-License-Identifier: MIT
/* Each of as many threads as it has arguments, or the first alone, counts to 5 million. */
#include <pthread.h>

__attribute__((noipa)) void *spin(void *unused)
{
	for (volatile int i = 0; i < 5000000; i++)
		continue;
	return unused;
}

int main(int argc, char **argv __attribute__((unused)))
{
	pthread_t threads[argc];

	for (int i = 1; i < argc; i++)
		pthread_create(&threads[i], NULL, spin, NULL);
	for (int i = 1; i < argc; i++)
		pthread_join(threads[i], NULL);
	return argc == 1 && spin(NULL);
}
