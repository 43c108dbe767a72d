// SPDX-License-Identifier: MIT
/* Preloaded into swtrace, it models what other machines do. MODEL names one behaviour. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#include <linux/ptrace.h>

#define NEXT(name) ((__typeof__(name) *)next_##name)
#define DECODING_ERROR 0x80200001U

long ptrace(int request, int tid, void *address, void *data);
unsigned int ZydisDecoderDecodeFull(void *decoder, const void *bytes, size_t size, void *insn,
				    void *operands);

static void *next_ptrace, *next_pwrite, *next_ZydisDecoderDecodeFull;

/* At the start, since a thread that is killed later may hold the loader's lock. */
__attribute__((constructor)) static void find_originals(void)
{
	next_ptrace = dlsym(RTLD_NEXT, "ptrace");
	next_pwrite = dlsym(RTLD_NEXT, "pwrite");
	next_ZydisDecoderDecodeFull = dlsym(RTLD_NEXT, "ZydisDecoderDecodeFull");
}

static int is_modelled(const char *name)
{
	const char *model = getenv("MODEL");

	return model && strcmp(model, name) == 0;
}

/*
 * "fred": a step that begins in the frame of a system call traps before the instruction.
 * With NO_DEBUG_REGISTERS there are none, as in some virtual machines.
 */
long ptrace(int request, int tid, void *address, void *data)
{
	static int trapped_early;
	struct user_regs_struct registers;
	long result;

	if (request == PTRACE_POKEUSR && getenv("NO_DEBUG_REGISTERS")) {
		errno = ENOSPC;
		return -1;
	}
	if (request == PTRACE_SINGLESTEP && is_modelled("fred") &&
	    !NEXT(ptrace)(PTRACE_GETREGS, tid, NULL, &registers) && (long)registers.orig_rax >= 0) {
		registers.orig_rax = -1;
		NEXT(ptrace)(PTRACE_SETREGS, tid, NULL, &registers);
		trapped_early = tid;
		tgkill(tid, tid, SIGTRAP);
		request = PTRACE_CONT;
	}
	result = NEXT(ptrace)(request, tid, address, data);
	if (request == PTRACE_GETSIGINFO && tid == trapped_early) {
		((siginfo_t *)data)->si_code = TRAP_TRACE;
		trapped_early = 0;
	}
	return result;
}

/* "read-only-code": /proc/PID/mem writes only what the process itself could. */
ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
	char link[32], path[64] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (!is_modelled("read-only-code") || readlink(link, path, sizeof(path) - 1) < 0 ||
	    !strstr(path, "/mem"))
		return NEXT(pwrite)(fd, data, size, offset);
	return process_vm_writev((pid_t)strtol(path + strlen("/proc/"), NULL, 10),
				 &(struct iovec){ (void *)data, size }, 1,
				 // NOLINTNEXTLINE(performance-no-int-to-ptr)
				 &(struct iovec){ (void *)offset, size }, 1, 0);
}

/* "old-decoder": it knows neither popcnt nor jrcxz. */
unsigned int ZydisDecoderDecodeFull(void *decoder, const void *bytes, size_t size, void *insn,
				    void *operands)
{
	if (is_modelled("old-decoder") && size >= 4 &&
	    (memcmp(bytes, "\xf3\x48\x0f\xb8", 4) == 0 || *(const unsigned char *)bytes == 0xe3))
		return DECODING_ERROR;
	return NEXT(ZydisDecoderDecodeFull)(decoder, bytes, size, insn, operands);
}
