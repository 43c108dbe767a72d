// SPDX-License-Identifier: MIT
/* Every kind of `rep` instruction, with what it left in the registers and in memory. */
#include "../hard/hard.h"

#include <setjmp.h>
#include <time.h>

#define AREA ((char *)0x10000000)
#define PAGES 160
#define MIDDLE (AREA + PAGES / 2 * PAGE)
#define STATUS_FLAGS 0xcd5

struct state {
	unsigned long ax, cx;
	char *si, *di;
	unsigned long flags;
};

#define STRING(name, instruction)                                                      \
	static NOT_INLINED void name(struct state *s)                                  \
	{                                                                              \
		__asm__ volatile("lea -128(%%rsp), %%rsp\n" instruction                \
				 "\npushf; pop %4; cld; lea 128(%%rsp), %%rsp"         \
				 : "+a"(s->ax), "+c"(s->cx), "+S"(s->si), "+D"(s->di), \
				   "=r"(s->flags)                                      \
				 :                                                     \
				 : "memory", "cc");                                    \
		s->flags &= STATUS_FLAGS;                                              \
	}
#define SIZES(name, text)         \
	STRING(name##b, text "b") \
	STRING(name##w, text "w") \
	STRING(name##l, text "l") \
	STRING(name##q, text "q")
#define ALL(name) name##b, name##w, name##l, name##q

SIZES(copy, "cmp %%eax, %%eax; rep movs")
SIZES(copy_down, "cmp %%eax, %%eax; std; rep movs")
SIZES(fill, "cmp %%eax, %%eax; rep stos")
SIZES(load, "cmp %%eax, %%eax; std; rep lods")
SIZES(equal, "repe cmps")
SIZES(differ, "std; repne cmps")
SIZES(skip, "repe scas")
SIZES(find, "repne scas")
STRING(copy_narrow, "cmp %%eax, %%eax; addr32 rep movsb")

static sigjmp_buf after_fault;

static void map_area(void)
{
	REQUIRE(mmap(AREA, PAGES * PAGE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE, -1,
		     0) == AREA);
}

static void show(const struct state *s)
{
	unsigned long sum = 0;

	for (const char *at = MIDDLE - 16 * PAGE; at < MIDDLE + 32 * PAGE; at += sizeof(sum))
		sum = sum * 31 + *(const unsigned long *)at;
	printf("%lx %lu %p %p %lx %lx\n", s->ax, s->cx, s->si, s->di, s->flags, sum);
}

static NOT_INLINED void traced(void (*instruction)(struct state *), struct state *s)
{
	instruction(s);
}

/* Zeros with one other byte `mark` bytes on, so that comparisons end there. */
static void try(void (*instruction)(struct state *), unsigned long ax, long rounds, long apart,
		long mark)
{
	struct state s = { ax, rounds, MIDDLE, MIDDLE + apart };

	memset(MIDDLE - 16 * PAGE, 0, 48 * PAGE);
	MIDDLE[apart + mark] = 7;
	MIDDLE[1] = (char)ax;
	traced(instruction, &s);
	show(&s);
}

static void on_fault(int number __attribute__((unused)), siginfo_t *info, void *context)
{
	printf("fault at %p: %lld %llx\n", info->si_addr, REGISTER(context, RCX),
	       REGISTER(context, RDI));
	siglongjmp(after_fault, 1);
}

static void kinds(void)
{
	static void (*const moves[])(struct state *) = { ALL(copy), ALL(copy_down), ALL(fill),
							 ALL(load) };
	static void (*const searches[])(struct state *) = { ALL(equal), ALL(skip), ALL(find) };
	static void (*const differs[])(struct state *) = { ALL(differ) };

	map_area();
	for (size_t i = 0; i < sizeof(moves) / sizeof(moves[0]); i++)
		try(moves[i], 0x0102030405060708, 5000, 3, -40);
	for (size_t i = 0; i < sizeof(searches) / sizeof(searches[0]); i++) {
		unsigned long ax = i < 8 ? 0 : 7;

		/* Ended early, by a batch's last round, and by the count. */
		try(searches[i], ax, 5000, 12 * PAGE, 800);
		try(searches[i], ax, 5000, 12 * PAGE, 4096 << i % 4);
		try(searches[i], ax, 90, 12 * PAGE, 800);
	}
	for (size_t i = 0; i < 4; i++) {
		struct state s = { 0, 900, MIDDLE, MIDDLE + 8 * PAGE };

		memset(MIDDLE - 2 * PAGE, 1, 3 * PAGE);
		memset(MIDDLE + 6 * PAGE, 2, 3 * PAGE);
		memset(s.di - 400, 1, 8);
		traced(differs[i], &s);
		show(&s);
	}
	try(copy_narrow, 1, 50, 3, 0);
	handle(SIGSEGV, on_fault, 0);
	REQUIRE(!mprotect(MIDDLE + 40 * PAGE, PAGE, PROT_READ));
	if (!sigsetjmp(after_fault, 1))
		traced(fillb, &(struct state){ 1, 50 * PAGE, NULL, MIDDLE + 5 });
}

static long nanoseconds(void)
{
	struct timespec time;

	REQUIRE(!syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time));
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Prints the shortest time of copying 256 bytes, and 256 KiB. */
static void timed(void)
{
	map_area();
	for (long size = 256; size <= 256 << 10; size <<= 10) {
		long best = INT64_MAX;

		for (int i = 0; i < 5; i++) {
			long time = nanoseconds();

			traced(copyb, &(struct state){ 0, size, AREA, MIDDLE });
			time = nanoseconds() - time;
			best = time < best ? time : best;
		}
		printf("%ld\n", best);
	}
}

MODES({ "kinds", kinds }, { "timed", timed })
