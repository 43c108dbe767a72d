// SPDX-License-Identifier: GPL-3.0-or-later
/* The baseline for -list: libopcodes formats a file of x86-64 code, instruction by instruction. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define PACKAGE "pitrace"
#include <dis-asm.h>

static bfd_byte code[1 << 24];
static char text[256];

static int print_plain(void *buffer, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int length = vsnprintf(buffer, sizeof(text), format, args);
	va_end(args);
	return length;
}

static int print_styled(void *buffer, enum disassembler_style style, const char *format, ...)
{
	va_list args;

	(void)style;
	va_start(args, format);
	int length = vsnprintf(buffer, sizeof(text), format, args);
	va_end(args);
	return length;
}

int main(int argc, char **argv)
{
	FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
	disassembler_ftype print = disassembler(bfd_arch_i386, false, bfd_mach_x86_64, NULL);
	disassemble_info info;

	if (!file)
		return 2;
	init_disassemble_info(&info, text, print_plain, print_styled);
	info.arch = bfd_arch_i386;
	info.mach = bfd_mach_x86_64;
	info.buffer = code;
	info.buffer_length = fread(code, 1, sizeof(code), file);
	fclose(file);
	for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--) {
		for (size_t at = 0; at < info.buffer_length;) {
			int length = print(at, &info);

			if (length <= 0)
				return 1;
			at += length;
		}
	}
	return 0;
}
