// SPDX-License-Identifier: MIT
#include "swtrace/tracer/poke.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/ptrace.h>

bool poke(pid_t tid, uint64_t address, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t offset = (address + done) % sizeof(long);
		size_t amount = MIN(sizeof(long) - offset, size - done);
		uint64_t aligned = address + done - offset;
		long word;

		errno = 0;
		word = ptrace(PTRACE_PEEKTEXT, tid, aligned, NULL);
		memcpy((char *)&word + offset, (const char *)data + done, amount);
		if (errno || ptrace(PTRACE_POKETEXT, tid, aligned, word) < 0)
			return false;
		done += amount;
	}
	return true;
}
