// SPDX-License-Identifier: MIT
/* Has the kernel write to its memory, from the file that it is given. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int fd = open(argv[argc - 1], O_RDONLY);
	struct stat status;
	char text[64];

	return read(fd, text, sizeof(text)) <= 0 || syscall(SYS_fstat, fd, &status) ||
	       read(99, text, sizeof(text)) != -1;
}
