// SPDX-License-Identifier: MIT
/* Every way to change code that has run. Each version is `mov $N, %eax; ret`, with N from 1. */
#include "hard.h"

#include <sys/uio.h>

#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)
#define VERSIONS 3

static void emit(unsigned char *at, int value)
{
	const unsigned char code[] = { 0xb8, value, 0, 0, 0, 0xc3 };

	memcpy(at, code, sizeof(code));
}

static void call(void *code)
{
	int (*volatile function)(void) = (int (*)(void))code;

	printf("%d\n", function());
}

static void overwrite(void)
{
	unsigned char *code = map_pages(1, ALL_ACCESS);
	char path[40];
	FILE *names;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	names = fopen(path, "w");
	REQUIRE(names);
	fprintf(names, "%lx 6 compiled <method>\n", (unsigned long)code);
	fclose(names);
	for (int version = 1; version <= VERSIONS; version++) {
		emit(code, version);
		call(code);
	}
}

static void reprotect(void)
{
	unsigned char *code = map_pages(1, PROT_NONE);

	for (int version = 1; version <= VERSIONS; version++) {
		mprotect(code, PAGE, PROT_READ | PROT_WRITE);
		emit(code, version);
		mprotect(code, PAGE, PROT_READ | PROT_EXEC);
		call(code);
	}
}

static void remap(void)
{
	unsigned char *code = map_pages(1, PROT_NONE);

	for (int version = 1; version <= VERSIONS; version++) {
		unsigned char *fresh = map_pages(1, PROT_READ | PROT_WRITE);

		emit(fresh, version);
		mprotect(fresh, PAGE, PROT_READ | PROT_EXEC);
		REQUIRE(mremap(fresh, PAGE, PAGE, MREMAP_FIXED | MREMAP_MAYMOVE, code) == code);
		call(code);
	}
}

static void alias(void)
{
	int fd = memfd_create("code", 0);
	unsigned char *written, *code;

	REQUIRE(!ftruncate(fd, PAGE));
	written = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
	for (int version = 1; version <= VERSIONS; version++) {
		emit(written, version);
		call(code);
	}
}

/* The kernel writes the code, and must find the page writable. */
static void read_in(void)
{
	unsigned char *code = map_pages(1, ALL_ACCESS), bytes[6];
	int channel[2];

	REQUIRE(!pipe(channel));
	for (int version = 1; version <= VERSIONS; version++) {
		emit(bytes, version);
		REQUIRE(write(channel[1], bytes, 6) == 6 && read(channel[0], code, 6) == 6);
		call(code);
	}
}

/* As a debugger or a hot-patcher writes to read-only code. */
static void poke(void)
{
	unsigned char *code = map_pages(1, PROT_READ | PROT_EXEC), bytes[6];
	int memory = open("/proc/self/mem", O_RDWR);

	for (int version = 1; version <= VERSIONS; version++) {
		emit(bytes, version);
		REQUIRE((version % 2 ? pwrite(memory, bytes, 6, (off_t)code)
				     : pwritev2(memory, &(struct iovec){ bytes, 6 }, 1, (off_t)code,
						0)) == 6);
		call(code);
	}
}

/* An instruction changes the one after it. */
static void next_instruction(void)
{
	static const unsigned char increment[] = { 0xfe, 0x05, 1, 0, 0, 0 }; /* incb 1(%rip) */
	unsigned char *code = map_pages(1, ALL_ACCESS);

	memcpy(code, increment, sizeof(increment));
	emit(code + sizeof(increment), 0);
	for (int version = 1; version <= VERSIONS; version++)
		call(code);
}

/* Nothing can be read after the last instruction, nor, with protection keys, the code itself. */
static void page_end(void)
{
	unsigned char *pages = map_pages(2, PROT_NONE), *code = pages + PAGE - 6;

	for (int version = 1; version <= VERSIONS; version++) {
		mprotect(pages, PAGE, PROT_READ | PROT_WRITE);
		emit(code, version);
		mprotect(pages, PAGE, PROT_EXEC);
		call(code);
	}
}

/* A private page of a file goes back to what the file holds. */
static void revert(void)
{
	int fd = memfd_create("code", 0);
	unsigned char *code, bytes[6];

	REQUIRE(!ftruncate(fd, PAGE));
	code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	emit(code, 1);
	mprotect(code, PAGE, PROT_READ | PROT_EXEC);
	call(code);
	for (int version = 2; version <= VERSIONS; version++) {
		emit(bytes, version);
		REQUIRE(pwrite(fd, bytes, 6, 0) == 6);
		madvise(code, PAGE, MADV_DONTNEED);
		call(code);
	}
}

MODES({ "edge", page_end }, { "revert", revert }, { "overwrite", overwrite },
      { "reprotect", reprotect }, { "remap", remap }, { "alias", alias }, { "read", read_in },
      { "poke", poke }, { "next", next_instruction })
