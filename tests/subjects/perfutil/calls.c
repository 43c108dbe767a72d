// SPDX-License-Identifier: MIT
/*
 * Makes the libperfutil calls that its arguments name, as NAME or NAME=ARGUMENT, and prints each
 * result. work=N runs a loop of N rounds; await=FILE and touch=FILE keep step with a test.
 * It is valid C and C++.
 */
#include <errno.h>
#include <fcntl.h>
#include <perfutil.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ENTRY(function)             \
	{                           \
#function, function \
	}
#define CALL_FROM(table, ...)                                           \
	for (size_t i = 0; i < sizeof(table) / sizeof((table)[0]); i++) \
		if (!strcmp((table)[i].name, name))                     \
	return (table)[i].call(__VA_ARGS__)

void count_down(long rounds) __asm__("count_down");
__asm__(".text; .type count_down, @function; count_down: dec %rdi; jnz count_down; ret;"
	".size count_down, . - count_down");

static int work(uint32_t rounds)
{
	count_down(rounds);
	return 0;
}

static int work_in_child(uint32_t rounds)
{
	if (!fork())
		_exit(work(rounds));
	return wait(NULL) < 0;
}

static int await(const char *path)
{
	while (access(path, F_OK))
		usleep(20000);
	errno = EDOM;
	return 0;
}

static int touch(const char *path)
{
	return close(open(path, O_WRONLY | O_CREAT, 0600));
}

static const struct {
	const char *name;
	int (*call)(void);
} plain[] = {
	ENTRY(ITrace_On_CurPID), ENTRY(ITrace_Off),	     ENTRY(ITraceOn),
	ENTRY(ITraceOff),	 ENTRY(ITraceEnableCurrent), ENTRY(ITraceEnableAll),
	ENTRY(ITraceDisable),	 ENTRY(ITraceTerminate),     ENTRY(TraceOn),
	ENTRY(TraceOff),	 ENTRY(TraceSuspend),	     ENTRY(TraceResume),
	ENTRY(TraceDiscard),	 ENTRY(TraceTerminate),	     ENTRY(IsTraceOn),
	ENTRY(IsTraceActive),	 ENTRY(IsItraceSupported),   ENTRY(IsDeviceDriverInstalled),
};

static const struct {
	const char *name;
	int (*call)(uint32_t);
} numeric[] = {
	ENTRY(ITraceEnablePid), ENTRY(ITrace_On_GTPID),	      ENTRY(ITraceEnableGreater),
	ENTRY(ITraceInit),	ENTRY(ITrace_Set_Skip_Count), ENTRY(ITraceSetSkipCount),
	ENTRY(TraceInit),	ENTRY(SetProfilerRate),	      ENTRY(work),
	ENTRY(work_in_child),
};

static const struct {
	const char *name;
	int (*call)(int);
} majors[] = { ENTRY(TraceEnable), ENTRY(TraceDisable), ENTRY(TraceQueryMajor) };

static const struct {
	const char *name;
	int (*call)(const char *);
} textual[] = { ENTRY(TraceWriteBufferToFile), ENTRY(ITraceMark), ENTRY(await), ENTRY(touch) };

static const struct {
	const char *name;
	int (*call)(const uint32_t *, int);
} lists[] = { ENTRY(ITrace_On_PIDList), ENTRY(ITraceEnableList) };

/* The numbers are separated by commas, and "me" is our pid. */
static int call(const char *name, char *argument)
{
	uint32_t numbers[64] = { 0 };
	int count = 0;

	CALL_FROM(plain);
	CALL_FROM(textual, argument);
	for (char *word; count < 64 && (word = strsep(&argument, ",")); count++)
		numbers[count] = strcmp(word, "me") ? strtoul(word, NULL, 0) : (uint32_t)getpid();
	CALL_FROM(numeric, numbers[0]);
	CALL_FROM(majors, (int)numbers[0]);
	CALL_FROM(lists, numbers, count);
	if (strcmp(name, "ITraceEnableRange") != 0)
		abort();
	return ITraceEnableRange(numbers[0], numbers[1]);
}

int main(int argc, char **argv)
{
	static int results[256];
	sigset_t blocked;

	for (int i = 1; i < argc && i < 256; i++) {
		char *argument = argv[i];
		const char *name = strsep(&argument, "=");

		errno = EDOM;
		results[i] = call(name, argument);
		sigprocmask(SIG_BLOCK, NULL, &blocked);
		if (errno != EDOM || sigismember(&blocked, SIGPIPE) ||
		    sigismember(&blocked, SIGTRAP))
			abort();
	}
	for (int i = 1; i < argc && i < 256; i++)
		puts(results[i] == 1 ? "yes" : results[i] ? RcToString(results[i]) : "0");
	return 0;
}
