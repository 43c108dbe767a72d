// SPDX-License-Identifier: MIT
/* secret FUNCTION SECRET: runs one function on a secret of 16 characters. Tests find the lines
 * marked "leak". */
#include <pthread.h>
#include <sodium.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#define LENGTH 16
#define LONG_LENGTH 1024
#define PAGE 4096
#define TRACED __attribute__((noinline, noclone))

static const uint8_t password[LENGTH] = "correct horse 42";
static const uint8_t sbox[256] = { 1, 2, 3, 5, 8, 13 };
static const uint32_t wide_table[256] = { 1, 2, 3, 5, 8, 13 };
static volatile uint8_t zeros[256 * PAGE];
static volatile uint8_t *heap, *mapped, *twins[2];
static volatile int sink;

TRACED static int early_exit(const uint8_t *secret)
{
	for (int i = 0; i < LENGTH; i++)
		if (secret[i] != password[i]) /* leak: early_exit */
			return 0;
	return 1;
}

TRACED static int table(const uint8_t *secret)
{
	int sum = 0;

	for (int i = 0; i < LENGTH; i++)
		sum += sbox[secret[i]]; /* leak: table */
	return sum;
}

/* The same code has been equal thousands of times before it differs. */
TRACED static int late_round(const uint8_t *secret)
{
	int sum = 0;

	for (int round = 0; round < 3000; round++) {
		if (round % 3)
			sum += zeros[round];
		sum += zeros[secret[0] & -(round == 2990)]; /* leak: late_round */
	}
	return sum;
}

TRACED static int bss_pages(const uint8_t *secret)
{
	return zeros[secret[0] * PAGE]; /* leak: bss_pages */
}

TRACED static int heap_table(const uint8_t *secret)
{
	return heap[secret[0]]; /* leak: heap_table */
}

TRACED static int mapped_pages(const uint8_t *secret)
{
	return mapped[secret[0] * PAGE]; /* leak: mapped_pages */
}

TRACED static int twin_mappings(const uint8_t *secret)
{
	volatile uint8_t *first = twins[0], *second = twins[1];

	return first[(second - first) * (secret[0] & 1)]; /* leak: twin_mappings */
}

TRACED static int stack_table(const uint8_t *secret)
{
	_Alignas(64) volatile uint8_t local[256];

	for (int i = 0; i < 256; i++)
		local[i] = i;
	return local[secret[0]]; /* leak: stack_table */
}

TRACED static int copy_length(const uint8_t *secret)
{
	uint8_t local[256] = { 0 }, *to = local;
	size_t length = secret[0];
	const uint8_t *from = sbox;

#ifdef __x86_64__
	__asm__ volatile("rep movsb" /* leak: copy_length */
			 : "+D"(to), "+S"(from), "+c"(length)
			 :
			 : "memory");
#endif
	return local[0];
}

TRACED static int every_leak(const uint8_t *secret)
{
	int sum = early_exit(secret); /* calls early_exit */

	sum += table(secret);
	return sum + heap_table(secret);
}

TRACED static int constant(const uint8_t *secret)
{
	uint8_t difference = 0;

	for (int i = 0; i < LENGTH; i++)
		difference |=
			secret[i] ^ password[i] ^ heap[i] ^ mapped[i] ^ zeros[i] ^ twins[1][i];
	return difference;
}

TRACED static int realigned(const uint8_t *secret)
{
	_Alignas(256) uint8_t local[LENGTH];

	memcpy(local, secret, LENGTH);
	return constant(local) + constant(secret);
}

/* The C library's paths depend on where in a page the buffers lie. */
TRACED static int library_copies(const uint8_t *secret)
{
	static volatile size_t lengths[] = { 8, 600, 3000 };
	uint8_t from[PAGE], to[PAGE];

	for (int i = 0; i < 3; i++) {
		memset(from, secret[0], lengths[i]);
		memcpy(to, from, lengths[i]);
	}
	return to[0];
}

TRACED static int library_compare(const uint8_t *secret)
{
	static volatile size_t length = LENGTH;
	uint8_t local[LENGTH];

	memcpy(local, secret, LENGTH);
	return memcmp(local, password, length);
}

/* Secrets that differ in their first character match the guess for 300 or for 600 bytes. */
static void fill(char *guess, char *truth, const uint8_t *secret)
{
	for (int i = 0; i < LONG_LENGTH; i++) {
		((volatile char *)guess)[i] = 'a';
		((volatile char *)truth)[i] = 'a' + (i == 300 + 300 * (secret[0] & 1));
	}
	guess[LONG_LENGTH - 1] = truth[LONG_LENGTH - 1] = 0;
}

TRACED static int long_memcmp(const uint8_t *secret)
{
	static volatile size_t length = LONG_LENGTH;
	char guess[LONG_LENGTH], truth[LONG_LENGTH];

	fill(guess, truth, secret);
	return memcmp(guess, truth, length);
}

TRACED static int long_strcmp(const uint8_t *secret)
{
	char guess[LONG_LENGTH], truth[LONG_LENGTH];

	fill(guess, truth, secret);
	return strcmp(guess, truth);
}

/* Past the end of each string lie pointers, whose bytes are random. */
TRACED static int short_strcmp(const uint8_t *secret)
{
	const void *volatile guess[8], *volatile truth[8];

	for (int i = 0; i < 8; i++)
		guess[i] = truth[i] = (const void *)((uintptr_t)guess & 0x0101010101010101);
	memcpy((void *)guess, "abc", 4);
	memcpy((void *)truth, "abc", 4);
	return strcmp((const char *)guess, (const char *)truth) != 0 ? 0 : secret[0];
}

TRACED static int prefetch(const uint8_t *secret)
{
	__builtin_prefetch((const void *)&zeros[secret[0] * 64]); /* leak: prefetch */
	return 0;
}

TRACED static int flush(const uint8_t *secret)
{
#ifdef __x86_64__
	_mm_clflush((const void *)&zeros[secret[0] * 64]); /* leak: flush */
#endif
	return 0;
}

TRACED static int sodium(const uint8_t *secret)
{
	return sodium_memcmp(secret, password, LENGTH) + crypto_verify_16(secret, password);
}

#ifdef __x86_64__
#define AVX512 TRACED __attribute__((target("avx512f,avx512bw")))

AVX512 static int avx512(const uint8_t *secret)
{
	volatile __m512i spilled = _mm512_maskz_loadu_epi8(0xffff, secret);

	return _mm512_cmpneq_epi8_mask(spilled, _mm512_maskz_loadu_epi8(0xffff, password)) != 0;
}

AVX512 static int avx512_gather(const uint8_t *secret)
{
	const __m512i indexes = _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)secret));
	const __m512i values =
		_mm512_i32gather_epi32(indexes, wide_table, 4); /* leak: avx512_gather */

	return _mm512_reduce_add_epi32(values);
}
#endif

static void *in_thread(void *secret)
{
	sink = constant(secret) + table(secret);
	sink = mapped_pages(secret);
	return NULL;
}

TRACED static int threaded(const uint8_t *secret)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, in_thread, (void *)secret) ||
	       pthread_join(thread, NULL);
}

static void *map(size_t size)
{
	uint8_t *start = mmap(NULL, size + PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	/* A guard keeps it from merging with its neighbours. */
	mprotect(start + size, PAGE, PROT_NONE);
	return start;
}

#define CASE(function)              \
	{                           \
#function, function \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(const uint8_t *secret);
	} cases[] = {
		CASE(early_exit),     CASE(table),	     CASE(bss_pages),	 CASE(heap_table),
		CASE(mapped_pages),   CASE(twin_mappings),   CASE(stack_table),	 CASE(copy_length),
		CASE(every_leak),     CASE(constant),	     CASE(realigned),	 CASE(sodium),
		CASE(library_copies), CASE(library_compare), CASE(threaded),	 CASE(late_round),
		CASE(long_memcmp),    CASE(long_strcmp),     CASE(short_strcmp), CASE(prefetch),
		CASE(flush),
#ifdef __x86_64__
		CASE(avx512),	      CASE(avx512_gather),
#endif
	};

	if (argc != 3 || strlen(argv[2]) != LENGTH)
		return 2;
	heap = calloc(1, 256);
	mapped = map(256 * PAGE);
	twins[0] = map(3 * PAGE);
	twins[1] = map(3 * PAGE);
	map(PAGE);
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
		if (!strcmp(cases[i].name, argv[1]))
			sink = cases[i].run((const uint8_t *)argv[2]); /* calls the case */
	return 0;
}
