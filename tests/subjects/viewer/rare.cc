// SPDX-License-Identifier: MIT
// rare ROUNDS: two threads make a few short calls amid much other work, and call templates whose
// long names differ only near their ends. A matrix is walked by columns.
#include <cstdlib>
#include <map>
#include <pthread.h>
#include <string>

#define FUNCTION extern "C" __attribute__((noipa))

static const int CALLS = 20, SIDE = 512;
static volatile long sink;
static long rounds;
static int matrix[SIDE][SIDE * 2];

FUNCTION void needle()
{
	sink = 1;
}

FUNCTION void filler()
{
	for (long i = 0; i < rounds; i++)
		asm volatile("");
}

FUNCTION void *work(void *)
{
	for (int i = 0; i < CALLS; i++) {
		filler();
		needle();
	}
	sink = 0;
	return nullptr;
}

FUNCTION void by_columns()
{
	for (int column = 0; column < SIDE; column++)
		for (int row = 0; row < SIDE; row++)
			sink += static_cast<volatile int *>(matrix[row])[column]; // strides
}

struct apple;
struct banana;

template <class Key, class Fruit> __attribute__((noipa)) void sort_fruit()
{
	filler();
	sink = 2;
}

int main(int argc, char **argv)
{
	using long_name = std::map<std::string, std::map<std::string, std::string>>;
	pthread_t other;

	rounds = atol(argv[argc - 1]);
	work(nullptr);
	pthread_create(&other, nullptr, work, nullptr);
	pthread_join(other, nullptr);
	sort_fruit<long_name, apple>();
	sort_fruit<long_name, banana>();
	by_columns();
	return 0;
}
