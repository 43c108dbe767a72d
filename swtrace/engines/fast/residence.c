/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/residence.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "swtrace/engines/fast/call_classes.h"
#include "swtrace/tracer/filter.h"
#include "swtrace/tracer/inject.h"
#include "swtrace/tracer/stops.h"
#include "swtrace/tracer/tasks.h"

/* Threads that share memory are given a time about every thousand instructions. */
#define ORDERED_INTERVAL (1000 * TYPICAL_INSN_BYTES)
#define LONE_INTERVAL (64 << 10)
/* Full buffers that may wait for a worker, for each processor. */
#define SPARE_BUFFERS 2

_Static_assert(HIGH_OFFSET_BITS == HIGH_ADDRESS_BITS, "the runtime knows where low code ends");

struct residence *residence_of(struct space *space)
{
	struct residence *residence = space->accelerated;

	if (residence)
		return residence;
	residence = space->accelerated = g_new0(struct residence, 1);
	residence->fast = fast_of(space->tracer);
	residence->space = space;
	residence->in_all.data = residence;
	g_queue_push_tail_link(&residence->fast->residences, &residence->in_all);
	return residence;
}

void residence_fork(struct space *child, const struct space *parent)
{
	const struct residence *from = parent->accelerated;
	struct residence *residence = residence_of(child);

	residence->cleared = from->cleared;
	if (!from->view || from->abandoned)
		return;
	residence->view = view_fork(from->view, child);
	if (from->arena)
		arena_unmap(from->arena, child, NULL); /* A child does not inherit that. */
}

void residence_set_mute(struct residence *residence, bool mute)
{
	struct fast *fast = residence->fast;

	fast->mute = g_list_remove(fast->mute, residence);
	if (mute)
		fast->mute = g_list_prepend(fast->mute, residence);
	__atomic_store_n(&residence->arena->header->mute, mute, __ATOMIC_SEQ_CST);
}

static void forget_memory(struct residence *residence)
{
	if (residence->arena)
		residence_set_mute(residence, false);
	g_clear_pointer(&residence->bell, bell_free);
	g_clear_pointer(&residence->view, view_free);
	g_clear_pointer(&residence->arena, arena_unref);
	residence->abandoned = false;
}

void residence_free(struct space *space)
{
	g_autofree struct residence *residence = g_steal_pointer(&space->accelerated);

	forget_memory(residence);
	tampering_unwatch(residence->fast->tampering, residence->memory_watch);
	g_queue_unlink(&residence->fast->residences, &residence->in_all);
}

void residence_evict(struct visit *visit)
{
	if (visit->evicted)
		return;
	visit->evicted = true;
	visit->residence->evicted++;
	thread_interrupt(visit->thread);
}

void residence_await_evicted(const struct residence *residence)
{
	for (const GList *link = residence->visits.head; link; link = link->next) {
		const struct visit *visit = link->data;

		if (visit->evicted)
			thread_await_halt(visit->thread);
	}
}

void residence_visit_ended(struct residence *residence, const struct visit *visit)
{
	if (visit->evicted && !--residence->evicted)
		view_release_retired(residence->view);
	if (residence->abandoned && !residence->visits.length)
		forget_memory(residence);
}

bool residence_overlaps(const struct residence *residence, uint64_t start, uint64_t end)
{
	const struct copy *copy = residence->view ? residence->view->copy : NULL;

	if (!copy || residence->abandoned || start >= end)
		return false;
	return (start < copy->origin + copy->cache->bytes && copy->origin < end) ||
	       (residence->arena && arena_overlaps(residence->arena, start, end));
}

/* The evicted threads' stops are handled later, from the collector's own view of the memory. */
bool residence_abandon(struct residence *residence, struct thread *thread)
{
	struct space *space = residence->space;
	const struct copy *copy;

	if (!residence->view || residence->abandoned)
		return false;
	copy = residence->view->copy;
	for (const GList *link = residence->visits.head; link; link = link->next)
		residence_evict(link->data);
	residence_await_evicted(residence);
	if (residence->arena)
		arena_unmap(residence->arena, space, thread);
	remote_unmap(space, thread, copy->origin, copy->cache->bytes);
	residence->abandoned = true;
	if (!residence->visits.length)
		forget_memory(residence);
	return true;
}

static const char *remedy(int code)
{
	switch (code) {
	case EPERM:
		return "; its seccomp filter may forbid that: trace it as root, or from its start";
	case ENOMEM:
		return "; allow it 32 MB more address space (ulimit -v) and files of 2 MB (ulimit -f)";
	case EMFILE:
		return "; allow it one more open file (ulimit -n)";
	case EAGAIN:
		return "; allow the collector one more thread (ulimit -u)";
	default:
		return "";
	}
}

static enum admission refuse(struct residence *residence, int code)
{
	if (code == ESRCH || code == EBUSY)
		return ADMISSION_STEP;
	residence->refused = true;
	recording_notice(residence->fast->tracer->recording,
			 "a process is single-stepped, which is slow, because it could not map the "
			 "code cache: %s%s",
			 g_strerror(code), remedy(code));
	return ADMISSION_REFUSED;
}

static struct cache *cache_of_size(struct fast *fast, uint32_t bytes)
{
	for (unsigned int i = 0; i < fast->caches->len; i++) {
		struct cache *cache = fast->caches->pdata[i];

		if (cache->bytes == bytes && !cache->full)
			return cache;
		if (cache->bytes == bytes)
			g_ptr_array_remove_index(fast->caches, i--);
	}
	g_ptr_array_add(fast->caches, cache_new(bytes));
	return fast->caches->pdata[fast->caches->len - 1];
}

/* A program may have made reading the clock a fault before it was traced. */
static void ask_about_clock(struct arena *arena, struct thread *thread)
{
	struct portion *answer = arena_take_slots(arena);

	if (inject_call(thread,
			&(struct system_call){ SYS_prctl, { PR_GET_TSC, answer->address } }) == 0)
		thread->process->forbids_clock |= *(int *)answer->local == PR_TSC_SIGSEGV;
	arena_release(answer);
}

static void watch_memory(struct residence *residence, pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);

	residence->memory_watch = tampering_watch(residence->fast->tampering, path);
}

/* Returns 0 or an errno value. */
static int map_memory(struct residence *residence, struct thread *thread)
{
	struct arena_sizes sizes = arena_sizes_for(thread->tid);
	struct fast *fast = residence->fast;
	struct header *header;

	if (!sizes.cache_bytes)
		return ENOMEM;
	if (!residence->view) {
		struct copy *copy = arena_map_copy(thread, cache_of_size(fast, sizes.cache_bytes));

		if (!copy)
			return errno;
		residence->view = view_new(residence->space, fast->tampering, copy);
	}
	residence->arena = arena_new(thread, residence->view->copy, sizes.buffer_bytes);
	if (!residence->arena)
		return errno;
	header = residence->arena->header;
	residence->bell = bell_new(fast->tracer, &fast->rung, header, residence);
	if (!residence->bell)
		return errno;
	if (thread->process->attached)
		ask_about_clock(residence->arena, thread);
	watch_memory(residence, thread->process->pid);
	translator_describe_host(header);
	call_classes_fill(header, residence->conditions);
	view_open(residence->view, (uint8_t *)header + HEADER_BYTES);
	return 0;
}

static bool has_enough_buffers(const struct residence *residence)
{
	unsigned int visits = residence->visits.length + 1;

	return residence->arena->buffer_count >=
	       visits + SPARE_BUFFERS * MIN(visits, residence->fast->processors);
}

enum admission residence_prepare(struct residence *residence, struct thread *thread)
{
	bool inherited;
	int code = 0;

	if (residence->view && residence->view->copy->cache->full)
		residence_abandon(residence, thread);
	if (residence->refused)
		return ADMISSION_REFUSED;
	if (residence->abandoned || residence->kept_for)
		return ADMISSION_WAIT;
	inherited = residence->view;
	if (!residence->arena)
		code = map_memory(residence, thread);
	else if (!has_enough_buffers(residence) && !arena_grow(residence->arena, thread) &&
		 residence->arena->buffer_count <= residence->visits.length)
		return ADMISSION_STEP;
	if (!code)
		return ADMITTED;
	residence_abandon(residence, thread);
	return inherited ? residence_prepare(residence, thread) : refuse(residence, code);
}

uint64_t residence_interval(const struct residence *residence, unsigned int flavour)
{
	const struct space *space = residence->space;
	bool ordered = space->threads->next || space->shares_memory;

	return ordered && flavour == FLAVOUR_RECORD ? ORDERED_INTERVAL : LONE_INTERVAL;
}

static unsigned int conditions_of(const struct thread *thread)
{
	struct rlimit limit;
	bool cramped = prlimit(thread->tid, RLIMIT_AS, NULL, &limit) == 0 &&
		       limit.rlim_cur != RLIM_INFINITY;

	return (cramped ? CALLS_CRAMPED : 0) |
	       (filter_reads_address(thread->process) ? CALLS_BY_ADDRESS : 0);
}

void residence_describe_mappings(struct residence *residence)
{
	struct header *header = residence->arena->header;
	const struct space *space = residence->space;
	bool ordered = residence_interval(residence, FLAVOUR_RECORD) == ORDERED_INTERVAL &&
		       header->has_clock;

	header->low_code_start = space->low_code_start;
	header->low_code_size = space->low_code_end - space->low_code_start;
	if (header->ordered == ordered)
		return;
	header->ordered = ordered;
	for (const GList *link = residence->visits.head; link; link = link->next) {
		const struct visit *visit = link->data;

		visit->slots->interval = residence_interval(residence, visit->flavour);
	}
}

void residence_describe(struct residence *residence, const struct thread *thread)
{
	struct header *header = residence->arena->header;
	unsigned int conditions = conditions_of(thread);

	if (conditions != residence->conditions)
		call_classes_fill(header, conditions);
	residence->conditions = conditions;
	residence_set_mute(residence, !filter_allows_always(thread->process, SYS_futex));
	header->threaded = residence->space->threads->next != NULL;
	header->has_clock = !thread->process->forbids_clock;
	residence_describe_mappings(residence);
}
