// SPDX-License-Identifier: MIT
/* Kills two children, fails an exec, runs itself from a second thread, and then runs a script. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns once it runs. */
static pid_t start_child(void)
{
	int ready[2];
	pid_t child;
	char byte = 0;

	if (pipe(ready))
		exit(1);
	child = fork();
	if (!child && write(ready[1], &byte, 1) == 1)
		pause();
	if (read(ready[0], &byte, 1) != 1)
		exit(1);
	return child;
}

static void kill_children(void)
{
	siginfo_t information;
	int status;

	kill(start_child(), SIGKILL);
	wait(&status);
	kill(start_child(), SIGTERM);
	waitid(P_ALL, 0, &information, WEXITED);
}

static void *run_again(void *script)
{
	execl("/absent", "absent", NULL);
	execle("/proc/self/exe", "other name", "second", script, NULL,
	       (char *[]){ "VARIABLE=kept", NULL });
	exit(1);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 2 && strcmp(argv[1], "first") == 0) {
		kill_children();
		pthread_create(&thread, NULL, run_again, argv[2]);
		pause();
	} else if (argc > 2 && strcmp(argv[0], "other name") == 0) {
		printf("%s %s\n", argv[1], getenv("VARIABLE"));
		fflush(stdout);
		execl(argv[2], "unused", "argument", NULL);
	} else if (argc > 3) {
		printf("%s %s %s\n", argv[1], argv[2], argv[3]);
		return 5;
	}
	return 1;
}
