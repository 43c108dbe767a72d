// SPDX-License-Identifier: MIT
#include "swtrace/tracer/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/system/proc.h"
#include "swtrace/tracer/bpf.h"
#include "swtrace/tracer/thread.h"

#define MAX_PROBED_NUMBER 1024

struct filter {
	const struct filter *earlier;
	uint32_t installed; /* How many filters of the kernel's the chain accounts for. */
	uint32_t length;
	struct sock_filter program[];
};

/* Stands for strict mode, and for filters that cannot be read. */
static const struct sock_filter allows_nothing[] = { BPF_STMT(BPF_RET, SECCOMP_RET_KILL) };

GHashTable *filters_new(void)
{
	return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
				     NULL);
}

static uint32_t installed(const struct filter *filter)
{
	return filter ? filter->installed : 0;
}

static void push(struct thread *thread, const struct sock_filter *program, uint32_t length,
		 uint32_t count)
{
	size_t size = sizeof(struct filter) + length * sizeof(*program);
	struct filter *filter = g_malloc(size);
	g_autoptr(GBytes) bytes = NULL;

	*filter = (struct filter){ thread->process->filter, count, length };
	memcpy(filter->program, program, length * sizeof(*program));
	bytes = g_bytes_new_take(filter, size);
	if (!g_hash_table_contains(thread->tracer->filters, bytes))
		g_hash_table_add(thread->tracer->filters, g_bytes_ref(bytes));
	thread->process->filter =
		g_bytes_get_data(g_hash_table_lookup(thread->tracer->filters, bytes), NULL);
}

/* The collector's own filters, which the programs that it starts have too. */
static unsigned int inherited_count(void)
{
	static int count = -1;
	struct proc_status status;

	if (count < 0 && proc_read_status(getpid(), &status))
		count = (int)MAX(status.seccomp_filters, !!status.seccomp_mode);
	return MAX(count, 0);
}

void filter_before_call(struct thread *thread)
{
	const struct system_call *call = &thread->call.made;
	bool by_prctl = call->number == SYS_prctl && (int)call->args[0] == PR_SET_SECCOMP;
	int mode = (int)call->args[by_prctl];
	struct sock_filter program[BPF_MAXINSNS];
	struct sock_fprog given;

	thread->call.filter_before = thread->process->filter;
	thread->call.filter_pushed = NULL;
	thread->call.filters_known &= !thread->call.foreign;
	if (thread->call.foreign || (!by_prctl && call->number != SYS_seccomp))
		return;
	/* Now, because a filter may apply to all threads before the call returns. */
	if (mode == (by_prctl ? SECCOMP_MODE_STRICT : SECCOMP_SET_MODE_STRICT))
		push(thread, allows_nothing, 1, installed(thread->process->filter) + 1);
	else if (mode == (by_prctl ? SECCOMP_MODE_FILTER : SECCOMP_SET_MODE_FILTER) &&
		 space_read(thread->space, call->args[2], &given, sizeof(given)) &&
		 given.len <= BPF_MAXINSNS &&
		 space_read(thread->space, (uintptr_t)given.filter, program,
			    given.len * sizeof(*program)))
		push(thread, program, given.len, installed(thread->process->filter) + 1);
	thread->call.filter_pushed = thread->process->filter;
}

void filter_after_call(struct thread *thread, bool failed)
{
	const struct filter *pushed = g_steal_pointer(&thread->call.filter_pushed);

	if (failed && pushed && pushed == thread->process->filter)
		thread->process->filter = thread->call.filter_before;
}

void filter_catch_up(struct thread *thread)
{
	struct sock_filter program[BPF_MAXINSNS];
	struct proc_status status;
	unsigned int count, read = 0;
	long length;

	if (thread->call.filters_known || !proc_read_status(thread->tid, &status))
		return;
	thread->call.filters_known = true;
	count = MAX(status.seccomp_filters, !!status.seccomp_mode);
	if (count <= inherited_count() + installed(thread->process->filter))
		return;
	/* This takes CAP_SYS_ADMIN, and a collector with no filter of its own. */
	while ((length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread->tid, read, program)) > 0)
		push(thread, program, length, ++read);
	if (read < count)
		push(thread, allows_nothing, 1, count - inherited_count());
}

/* Nobody may read the collector's own filters, so a child that we can spare makes the call. */
static bool survives(const struct system_call *call)
{
	const uint64_t *args = call->args;
	long pid = syscall(SYS_clone, 0, 0, 0, 0, 0);
	int status = -1;

	if (!pid) {
		prctl(PR_SET_DUMPABLE, 0);
		closefrom(0);
		signal(SIGSEGV, SIG_DFL);
		_exit(syscall(call->number, args[0], args[1], args[2], args[3], args[4], args[5]) <
			      0 &&
		      (errno == EPERM || errno == EACCES || errno == ENOSYS));
	}
	if (pid > 0)
		TEMP_FAILURE_RETRY(waitpid((pid_t)pid, &status, __WALL));
	/* The call may have unmapped what the child runs on. */
	return !status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static bool inherited_filters_allow(const struct system_call *call)
{
	static enum {
		UNTRIED,
		ALLOWED,
		REFUSED
	} verdicts[MAX_PROBED_NUMBER];

	if (!inherited_count())
		return true;
	g_assert(call->number >= 0 && call->number < MAX_PROBED_NUMBER);
	if (verdicts[call->number] == UNTRIED)
		verdicts[call->number] = survives(call) ? ALLOWED : REFUSED;
	return verdicts[call->number] == ALLOWED;
}

static bool all_allow(const struct process *process, const struct system_call *call, uint64_t next,
		      size_t known)
{
	struct seccomp_data data = { (int)call->number, host_arch.audit_id, next, { 0 } };

	memcpy(data.args, call->args, sizeof(data.args));
	for (const struct filter *filter = process->filter; filter; filter = filter->earlier)
		if (!bpf_allows(filter->program, filter->length, &data, known))
			return false;
	return inherited_filters_allow(call);
}

bool filter_allows(const struct process *process, const struct system_call *call, uint64_t next)
{
	return all_allow(process, call, next, sizeof(struct seccomp_data));
}

bool filter_allows_always(const struct process *process, int64_t number)
{
	/* With these arguments the call fails at once, should it be tried. */
	const struct system_call call = { number, { 0, 1 } };

	return all_allow(process, &call, 0, offsetof(struct seccomp_data, instruction_pointer));
}

bool filter_reads_address(const struct process *process)
{
	for (const struct filter *filter = process->filter; filter; filter = filter->earlier)
		for (uint32_t i = 0; i < filter->length; i++)
			if (filter->program[i].code == (BPF_LD | BPF_W | BPF_ABS) &&
			    filter->program[i].k / sizeof(uint64_t) ==
				    offsetof(struct seccomp_data, instruction_pointer) /
					    sizeof(uint64_t))
				return true;
	return false;
}
