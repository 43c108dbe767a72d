// SPDX-License-Identifier: MIT
/* Prints where its stack is, and then all that a program learns from its first frame. */
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

__attribute__((noipa)) static const void *kernel_s_pointer(unsigned long type)
{
	FILE *file = fopen("/proc/self/auxv", "r");
	unsigned long entry[2];

	while (fread(entry, sizeof(entry), 1, file) && entry[0] != type)
		;
	fclose(file);
	return (const void *)entry[1];
}

int main(int argc, char **argv, char **environment)
{
	printf("%p\n", __builtin_frame_address(0));
	for (int i = 0; i < argc; i++)
		puts(argv[i]);
	while (*environment)
		puts(*environment++);
	puts((const char *)getauxval(AT_PLATFORM));
	puts((const char *)getauxval(AT_EXECFN));
	return memcmp((const void *)getauxval(AT_RANDOM), kernel_s_pointer(AT_RANDOM), 16) != 0;
}
