// SPDX-License-Identifier: MIT
/*
 * reuse map|dump ROUNDS: generates three functions at one address, one after the other, and names
 * them in a perf map at once, or in a jitdump file that is written only at the end.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static FILE *open_dump(void)
{
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62, 0, getpid() };
	char path[40];
	FILE *dump;

	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	dump = fopen(path, "w+");
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
		exit(1);
	fwrite(header, sizeof(header), 1, dump);
	return dump;
}

static void add_record(FILE *dump, const void *code, uint64_t size, const char *name)
{
	struct timespec now;
	uint64_t record[7] = {
		(sizeof(record) + strlen(name) + 1 + size) << 32, [3] = (uintptr_t)code,
		(uintptr_t)code, size
	};

	clock_gettime(CLOCK_MONOTONIC, &now);
	record[1] = now.tv_sec * 1000000000ULL + now.tv_nsec;
	fwrite(record, sizeof(record), 1, dump);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(code, size, 1, dump);
}

__attribute__((noipa)) static void call(void *code, long rounds)
{
	((void (*)(long))code)(rounds);
	asm volatile("");
}

int main(int count, char **words)
{
	static const char *const names[] = { "first", "second", "third" };
	/* dec %rdi; mov $N,%al; jnz to the start; ret */
	unsigned char loop[] = { 0x48, 0xff, 0xcf, 0xb0, 0, 0x75, 0xf9, 0xc3 };
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int dumps = count == 3 && !strcmp(words[1], "dump");
	char path[40];
	FILE *file;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	file = dumps ? open_dump() : fopen(path, "w");
	for (int i = 0; i < 3; i++) {
		loop[4] = i + 1;
		memcpy(code, loop, sizeof(loop));
		if (dumps) {
			add_record(file, code, sizeof(loop), names[i]);
		} else {
			fprintf(file, "%lx %zx %s\n", (unsigned long)code, sizeof(loop), names[i]);
			fflush(file);
		}
		call(code, strtol(words[2], NULL, 10));
	}
	puts(path);
	return 0;
}
