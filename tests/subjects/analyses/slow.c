// SPDX-License-Identifier: MIT
/* slow NAME [fixed]: a well-known way to be slow, or its fix. Tests find the lines marked "slow".
 */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATE __attribute__((noinline, noclone))
#define SIDE 1024
#define ROUNDS 200000

static int matrix[SIDE][SIDE];
static volatile long sink;

static uint32_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return *state >> 33;
}

SEPARATE static void columns(int fixed)
{
	volatile int(*cells)[SIDE] = matrix;
	long sum = 0;

	for (int i = 0; i < SIDE; i++) {
		for (int k = 0; fixed && k < SIDE; k++)
			sum += cells[i][k];
		for (int k = 0; !fixed && k < SIDE; k++)
			sum += cells[k][i]; /* slow: columns */
	}
	sink = sum;
}

SEPARATE static void coin(int fixed)
{
	uint64_t state = 1;

	for (int i = 0; i < ROUNDS; i++) {
		const uint32_t heads = next_random(&state) & 1;

		if (fixed)
			sink += heads;
		else if (heads) /* slow: coin */
			sink++;
	}
}

/* A pattern of 24 outcomes, which is more than a simple predictor remembers. */
SEPARATE static void pattern(int fixed)
{
	for (int i = 0; i < ROUNDS; i++)
		if (i % 24 == fixed) /* slow: pattern */
			sink++;
}

static _Alignas(64) struct {
	long limit;
	volatile long hits[32];
} counters;
static pthread_barrier_t both_live;

static void *bump(void *index)
{
	pthread_barrier_wait(&both_live);
	for (int i = 0; i < ROUNDS; i++)
		counters.hits[(long)index]++; /* slow: neighbours */
	return NULL;
}

static void bump_in_threads(long other)
{
	pthread_t thread;

	pthread_barrier_init(&both_live, NULL, 2);
	pthread_create(&thread, NULL, bump, (void *)other);
	bump(NULL);
	pthread_join(thread, NULL);
}

SEPARATE static void neighbours(int fixed)
{
	bump_in_threads(fixed ? 16 : 1);
}

SEPARATE static void one_counter(int fixed)
{
	bump_in_threads(fixed ? 16 : 0);
}

/* The second thread starts only when the first has ended. */
SEPARATE static void relay(int fixed)
{
	pthread_t thread;

	pthread_barrier_init(&both_live, NULL, 1);
	bump(NULL);
	pthread_create(&thread, NULL, bump, (void *)(1L + fixed));
	pthread_join(thread, NULL);
}

static int *table;
static long used, room;

SEPARATE static void grow(void)
{
	int *larger = malloc(2 * room * sizeof(*table));

	for (long i = 0; i < used; i++)
		larger[i] = table[i] * 31 % 1009; /* slow: rehash */
	free(table);
	table = larger;
	room *= 2;
}

SEPARATE static void handle(int value)
{
	if (used == room)
		grow();
	table[used++] = value;
}

SEPARATE static void rehash(int fixed)
{
	room = fixed ? 100000 : 65536;
	table = calloc(room, sizeof(*table));
	for (int i = 0; i < 100000; i++)
		handle(i);
}

struct node {
	struct node *next;
	char payload[248];
};

SEPARATE static void *checked_malloc(size_t size)
{
	return malloc(size) ?: (abort(), NULL);
}

SEPARATE static struct node *make_list(int length)
{
	struct node *list = NULL;

	while (length--) {
		struct node *node = checked_malloc(sizeof(*node));

		node->next = list;
		list = node;
		/* Its place goes to the next node, which must then be named for that. */
		free(memset(calloc(1, sizeof(*node)), 0, sink));
	}
	return list;
}

SEPARATE static void touch(const volatile char *bytes, size_t size, int times)
{
	while (times--)
		for (size_t i = 0; i < size; i += 256)
			sink += bytes[i];
}

/* Each of five objects misses a known number of times. */
SEPARATE static void objects(int fixed)
{
	char local[1 << 18];
	struct node *list = make_list(4096);
	char *large = calloc(1, 1 << 20); /* slow: large */
	void *aligned;

	if (posix_memalign(&aligned, 4096, 1 << 16)) /* slow: aligned */
		abort();
	for (int round = fixed; round < 40; round++)
		for (const struct node *node = list; node; node = node->next)
			sink++;
	touch(large, 1 << 20, 30);
	touch((const char *)matrix, sizeof(matrix), 5);
	touch(memset(local, 0, 1), sizeof(local), 60);
	touch(aligned, 1 << 16, 160);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(int fixed);
	} cases[] = {
		{ "columns", columns },		{ "coin", coin },
		{ "pattern", pattern },		{ "neighbours", neighbours },
		{ "one_counter", one_counter }, { "relay", relay },
		{ "rehash", rehash },		{ "objects", objects },
	};

	for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(cases[0]); i++)
		if (!strcmp(cases[i].name, argv[1]))
			cases[i].run(argc > 2);
	return 0;
}
