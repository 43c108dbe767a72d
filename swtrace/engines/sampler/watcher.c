/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "symbols/unwind/arch.h"
#include "swtrace/system/proc.h"

#define STACK_COPY (32 << 10)
#define UNKNOWN_DELAY UINT64_MAX
/* Newer than some C libraries' headers; the numbers are the same on every architecture. */
#define CALL_FUTEX_WAITV 449
#define CALL_FUTEX_WAIT 455

static const short transfers[] = {
	SYS_read,	  SYS_write,	       SYS_pread64,
	SYS_pwrite64,	  SYS_readv,	       SYS_writev,
	SYS_preadv,	  SYS_pwritev,	       SYS_preadv2,
	SYS_pwritev2,	  SYS_openat,	       SYS_close,
	SYS_fsync,	  SYS_fdatasync,       SYS_sync,
	SYS_syncfs,	  SYS_msync,	       SYS_sendfile,
	SYS_splice,	  SYS_accept,	       SYS_accept4,
	SYS_connect,	  SYS_recvfrom,	       SYS_recvmsg,
	SYS_recvmmsg,	  SYS_sendto,	       SYS_sendmsg,
	SYS_sendmmsg,	  SYS_epoll_pwait,     SYS_epoll_pwait2,
	SYS_io_getevents, SYS_io_uring_enter,  SYS_copy_file_range,
	SYS_getdents64,	  SYS_newfstatat,      SYS_statx,
	SYS_fallocate,	  SYS_mq_timedreceive,
#ifdef SYS_open /* Newer architectures lack the oldest calls. */
	SYS_open,	  SYS_epoll_wait,
#endif
};

struct watched {
	pid_t pid, tid;
	struct record *state; /* Of its last switch, or NULL. */
	uint64_t since; /* When it left its CPU; 0 while it runs. */
	bool preempted;
	uint64_t delay; /* Its total time in the run queue, when this wait was looked at. */
	struct record *woken; /* The RECORD_SWITCH_IN whose latency is still to be found. */
	uint64_t preempted_since_woken;
	uint64_t delay_before_woken;
	uint64_t last_pc; /* Of the last wait whose reason was found. */
	enum nrm_sample_state last_state;
};

struct watcher {
	bool exact;
	bool refused;
	pid_t own_pid;
	GHashTable *threads;
	GHashTable *unseen; /* Those in a wait that has not been looked at. */
	uint64_t last_look;
	uint8_t stack[STACK_COPY];
};

static void watched_free(void *data)
{
	g_free(((struct watched *)data)->state);
	g_free(data);
}

struct watcher *watcher_new(bool exact)
{
	struct watcher *watcher = g_new0(struct watcher, 1);

	watcher->exact = exact;
	watcher->own_pid = getpid();
	watcher->threads = g_hash_table_new_full(NULL, NULL, NULL, watched_free);
	watcher->unseen = g_hash_table_new(NULL, NULL);
	watcher->last_look = nrm_now();
	return watcher;
}

void watcher_free(struct watcher *watcher)
{
	if (!watcher)
		return;
	g_hash_table_unref(watcher->unseen);
	g_hash_table_unref(watcher->threads);
	g_free(watcher);
}

bool watcher_was_refused(const struct watcher *watcher)
{
	return watcher->refused;
}

bool blocked_call_parse(const char *text, struct blocked_call *ret)
{
	uint64_t numbers[8] = { 0 };
	size_t count = 0;
	char *end;

	*ret = (struct blocked_call){ .number = strtol(text, &end, 10) };
	while (end != text && *end == ' ' && count < G_N_ELEMENTS(numbers)) {
		text = end;
		numbers[count++] = strtoull(text, &end, 16);
	}
	if (count != 2 && count != G_N_ELEMENTS(numbers))
		return false;
	memcpy(ret->arguments, numbers, (count - 2) * sizeof(*numbers));
	ret->stack = numbers[count - 2];
	ret->pc = numbers[count - 1];
	return true;
}

enum nrm_sample_state blocked_call_state(const struct blocked_call *call)
{
	switch (call->number) {
	case SYS_futex:
	case CALL_FUTEX_WAITV:
	case CALL_FUTEX_WAIT:
	case SYS_flock:
	case SYS_fcntl:
	case SYS_semtimedop:
		return NRM_SAMPLE_LOCK;
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
#ifdef SYS_pause
	case SYS_pause:
#endif
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
		return NRM_SAMPLE_SLEEP;
#ifdef SYS_select
	case SYS_select:
#endif
	case SYS_pselect6:
		return call->arguments[0] ? NRM_SAMPLE_IO : NRM_SAMPLE_SLEEP;
#ifdef SYS_poll
	case SYS_poll:
#endif
	case SYS_ppoll:
		return call->arguments[1] ? NRM_SAMPLE_IO : NRM_SAMPLE_SLEEP;
	default:
		break;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(transfers); i++)
		if (call->number == transfers[i])
			return NRM_SAMPLE_IO;
	return NRM_SAMPLE_BLOCKED;
}

static uint64_t run_queue_delay(const struct watched *thread)
{
	struct schedule schedule;

	return proc_read_schedule(thread->tid, &schedule) ? schedule.queued : UNKNOWN_DELAY;
}

static struct watched *need_thread(struct watcher *watcher, const struct record *record)
{
	struct watched *thread =
		g_hash_table_lookup(watcher->threads, GINT_TO_POINTER(record->tid));

	if (!thread) {
		thread = g_new(struct watched, 1);
		*thread = (struct watched){ .tid = record->tid, .delay = UNKNOWN_DELAY };
		g_hash_table_insert(watcher->threads, GINT_TO_POINTER(record->tid), thread);
	}
	thread->pid = record->pid;
	return thread;
}

static void switch_in(struct watcher *watcher, struct record *record, GHashTable *woken)
{
	struct watched *thread = need_thread(watcher, record);

	if (thread->delay != UNKNOWN_DELAY) {
		thread->woken = record;
		thread->delay_before_woken = thread->delay;
		thread->preempted_since_woken = 0;
		g_hash_table_add(woken, thread);
	} else if (thread->preempted && thread->since) {
		thread->preempted_since_woken += record->time - thread->since;
	}
	thread->since = 0;
	thread->delay = UNKNOWN_DELAY;
	g_clear_pointer(&thread->state, g_free);
	g_hash_table_remove(watcher->unseen, thread);
}

/* The scheduler adds a wait for a CPU to the thread's total when that wait ends. */
static void find_latency(void *key, void *value G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
	struct watched *thread = key;
	uint64_t now = run_queue_delay(thread);
	uint64_t explained = thread->delay_before_woken + thread->preempted_since_woken;

	if (now != UNKNOWN_DELAY && now > explained)
		thread->woken->in.latency = now - explained;
}

/* Returns whether it kept the record for itself. */
static bool follow_one(struct watcher *watcher, struct record *record, GHashTable *woken)
{
	struct watched *thread;

	switch (record->kind) {
	case RECORD_SWITCH_STATE:
		thread = need_thread(watcher, record);
		g_free(thread->state);
		thread->state = record;
		return true;
	case RECORD_SWITCH_OUT:
		thread = need_thread(watcher, record);
		thread->since = record->time;
		thread->preempted = record->out.preempted;
		thread->delay = UNKNOWN_DELAY;
		if (!thread->preempted || watcher->exact)
			g_hash_table_add(watcher->unseen, thread);
		return false;
	case RECORD_SWITCH_IN:
		switch_in(watcher, record, woken);
		return false;
	case RECORD_EXIT:
		thread = need_thread(watcher, record);
		g_hash_table_remove(watcher->unseen, thread);
		g_hash_table_remove(woken, thread);
		g_hash_table_remove(watcher->threads, GINT_TO_POINTER(record->tid));
		return false;
	default:
		return false;
	}
}

/* In a whole system, the idle task and the looks themselves are no waits worth knowing. */
static bool is_noise(const struct watcher *watcher, const struct record *record)
{
	return (record->kind == RECORD_SWITCH_STATE || record->kind == RECORD_SWITCH_OUT ||
		record->kind == RECORD_SWITCH_IN) &&
	       (record->tid <= 0 || record->pid == watcher->own_pid);
}

void watcher_follow(struct watcher *watcher, GPtrArray *records)
{
	g_autoptr(GHashTable) woken = g_hash_table_new(NULL, NULL);
	size_t kept = 0;

	for (size_t i = 0; i < records->len; i++) {
		struct record *record = records->pdata[i];

		if (is_noise(watcher, record))
			g_free(record);
		else if (!follow_one(watcher, record, woken))
			records->pdata[kept++] = record;
	}
	g_ptr_array_set_size(records, kept);
	g_hash_table_foreach(woken, find_latency, NULL);
}

/* Finds why a thread is blocked and, unless its switch has told, where. */
static bool examine_blocked(struct watcher *watcher, struct watched *thread,
			    struct snapshot *snapshot, enum nrm_sample_state *state)
{
	struct blocked_call call;
	char text[256] = "";

	*state = NRM_SAMPLE_BLOCKED;
	thread->delay = run_queue_delay(thread);
	if (!proc_read(thread->pid, thread->tid, "syscall", text, sizeof(text)))
		watcher->refused |= errno == EPERM || errno == EACCES;
	if (!blocked_call_parse(text, &call)) {
		/* It has just been woken; the same call has the same reason as before. */
		if (snapshot->registers.pc && snapshot->registers.pc == thread->last_pc)
			*state = thread->last_state;
		return thread->state;
	}
	if (!call.pc)
		return true;
	*state = thread->last_state = blocked_call_state(&call);
	thread->last_pc = call.pc;
	if (!thread->state) {
		snapshot->registers.pc = call.pc;
		register_set(&snapshot->registers, unwind_arch.stack_slot, call.stack);
	}
	return true;
}

static struct record *look_at(struct watcher *watcher, struct watched *thread, uint64_t interval)
{
	struct snapshot snapshot =
		thread->state ? *thread->state->snapshot : (struct snapshot){ 0 };
	struct record head = { .kind = RECORD_WAIT,
			       .pid = thread->pid,
			       .tid = thread->tid,
			       .wait = { thread->since, interval, NRM_SAMPLE_RUNNABLE } };

	if (thread->preempted ? !thread->state
			      : !examine_blocked(watcher, thread, &snapshot, &head.wait.state))
		return NULL;
	snapshot.stack = watcher->stack;
	if (snapshot.registers.known)
		snapshot.stack_size =
			proc_memory(thread->tid, snapshot.registers.value[unwind_arch.stack_slot],
				    watcher->stack, sizeof(watcher->stack));
	snapshot.stack_filled = snapshot.stack_size == sizeof(watcher->stack);
	/* Should the thread run during the look, its switch comes first and voids the record. */
	head.time = nrm_now();
	return record_with_snapshot(&head, &snapshot);
}

void watcher_look(struct watcher *watcher, GPtrArray *records)
{
	uint64_t now = nrm_now();
	GHashTableIter each;
	void *thread;

	g_hash_table_iter_init(&each, watcher->unseen);
	while (g_hash_table_iter_next(&each, &thread, NULL)) {
		struct record *record = look_at(watcher, thread, now - watcher->last_look);

		if (record)
			g_ptr_array_add(records, record);
	}
	g_hash_table_remove_all(watcher->unseen);
	watcher->last_look = now;
}
