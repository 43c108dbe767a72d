/* SPDX-License-Identifier: MIT */
/*
 * The fast engine: the tracer, with a code cache to run threads in. A thread leaves the cache at
 * every stop, so it makes its system calls and takes its signals in the program's own state.
 */
#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "swtrace/engines/fast/arch/x86_64/listener.h"
#include "swtrace/tracer/arch/x86_64/registers.h"
#include "swtrace/system/proc.h"
#include "swtrace/tracer/service.h"
#include "swtrace/tracer/stops.h"

#define ALIGNMENT_CHECK_FLAG 0x40000
#define NT_SHADOW_STACK 0x204
#define NO_FRAME (1ULL << 63)
/* Threads stop this often, for a time stamp, when there are others to order them with. */
#define SHARED_SLICE_BYTES (1 << 20)
/* Counting needs a translation of its own, which a short skip does not repay. */
#define LEAST_QUOTA_TO_START (2 << 20)
#define LEAST_QUOTA (64 << 10)
#define MOST_QUOTA (64 << 20)

struct shared_state {
	enum flavour flavour; /* Of all threads that are in a cache. */
	struct listener listener;
	GQueue visits;
	uint64_t promised; /* Instructions that these may count. */
};

struct space_state {
	struct cache *cache;
	unsigned int inside;
	bool abandoned; /* The program has taken the cache's addresses. */
	bool refused;
};

struct thread_state {
	struct visit visit;
	uint64_t indirect_target; /* Where an indirect branch has just failed to find a fragment. */
	bool interrupted;
	bool emulating; /* Resumed by PTRACE_SYSEMU. */
	bool in_trap; /* Between the two stops of a call of the tracer. */
	bool expects_call;
};

static struct shared_state *shared_of(const struct thread *thread)
{
	return thread->tracer->accelerator_state;
}

static struct thread_state *state_of(struct thread *thread)
{
	if (!thread->accelerated)
		thread->accelerated = g_new0(struct thread_state, 1);
	return thread->accelerated;
}

static void call_out(struct thread *thread)
{
	if (thread->run != RUN_ACCELERATED || state_of(thread)->interrupted)
		return;
	state_of(thread)->interrupted = true;
	thread_interrupt(thread);
}

static void call_out_all(struct tracer *tracer)
{
	GHashTableIter threads;
	void *thread;

	g_hash_table_iter_init(&threads, tracer->threads);
	while (g_hash_table_iter_next(&threads, NULL, &thread))
		call_out(thread);
}

/* What one more thread may count with no risk that all together pass the end of a skip. */
static int64_t quota(const struct thread *thread)
{
	uint64_t left = recording_to_skip(thread->tracer->recording);
	uint64_t promised = shared_of(thread)->promised;
	uint64_t share = (left - MIN(left, promised)) / (2 + 2 * shared_of(thread)->visits.length);

	return (int64_t)MIN(share, MOST_QUOTA) - MAX_OVERRUN_INSNS;
}

/* Threads change flavour together. False while some are still to come out of the other. */
static bool choose_flavour(struct thread *thread)
{
	struct shared_state *shared = shared_of(thread);
	bool counting = shared->flavour == FLAVOUR_COUNT;

	if (counting == (quota(thread) >= (counting ? LEAST_QUOTA : LEAST_QUOTA_TO_START)))
		return true;
	if (shared->visits.length) {
		call_out_all(thread->tracer);
		return false;
	}
	outlet_workers_wait(thread->tracer->workers);
	shared->flavour = quota(thread) >= LEAST_QUOTA ? FLAVOUR_COUNT : FLAVOUR_RECORD;
	return true;
}

static const char *remedy(int code)
{
	switch (code) {
	case ENOMEM:
		return "; allow it 400 MB more address space (ulimit -v)";
	case EFBIG:
		return "; allow files of 400 MB (ulimit -f)";
	case EMFILE:
		return "; allow it one more open file (ulimit -n)";
	default:
		return "";
	}
}

static void create_cache(struct thread *thread, struct space_state *space)
{
	struct recording *recording = thread->tracer->recording;
	struct arena *arena = arena_new(thread);
	int code = errno;

	space->refused = !arena && code != ESRCH && code != EBUSY;
	if (arena)
		space->cache = cache_new(thread->space, arena);
	else if (thread->process->filter)
		recording_notice(recording,
				 "a process was single-stepped, which is slow, because its "
				 "seccomp filter might forbid mapping the code cache");
	else if (space->refused)
		recording_notice(
			recording,
			"a process was single-stepped, which is slow, because it could not "
			"map the code cache: %s%s",
			g_strerror(code), remedy(code));
}

static struct cache *ready_cache(struct thread *thread, bool may_inject)
{
	struct space_state *space = thread->space->accelerated;

	if (!space)
		space = thread->space->accelerated = g_new0(struct space_state, 1);
	if (space->cache && (space->abandoned || space->cache->full)) {
		for (GList *link = thread->space->threads; link; link = link->next)
			call_out(link->data);
		if (space->inside)
			return NULL;
		if (space->abandoned)
			g_clear_pointer(&space->cache, cache_free);
		else
			cache_clear(space->cache);
		space->abandoned = false;
	}
	if (!space->cache && !space->refused && may_inject)
		create_cache(thread, space);
	return space->cache;
}

/* Translated calls and returns would not keep it in step. */
static bool has_shadow_stack(const struct thread *thread)
{
	uint64_t pointer;
	struct iovec area = { &pointer, sizeof(pointer) };

	if (ptrace(PTRACE_GETREGSET, thread->tid, NT_SHADOW_STACK, &area) < 0)
		return false;
	recording_notice(
		thread->tracer->recording,
		"a thread with a shadow stack was single-stepped, which is slow; run it with "
		"GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK");
	return true;
}

static int64_t first_pointer(const struct thread *thread)
{
	if (shared_of(thread)->flavour == FLAVOUR_COUNT)
		return -quota(thread);
	if (g_hash_table_size(thread->tracer->threads) > 1)
		return -SHARED_SLICE_BYTES;
	return -BUFFER_RECORD_BYTES;
}

/* It stays 0 until the thread has run. */
static uint32_t *first_token(const struct visit *visit)
{
	return (uint32_t *)(visit->buffer->end + visit->first);
}

static void start_visit(struct thread *thread, struct buffer *buffer, uint64_t entry)
{
	struct space_state *space = thread->space->accelerated;
	struct thread_state *state = state_of(thread);
	struct shared_state *shared = shared_of(thread);
	struct slots *slots = buffer->slots;
	struct cpu *cpu = &thread->cpu;

	state->visit = (struct visit){
		.link.data = &state->visit,
		.cache = space->cache,
		.buffer = buffer,
		.since = nrm_now(),
		.sp = cpu->sp,
		.flavour = shared->flavour,
		.first = first_pointer(thread),
		.gs_base = cpu_get(cpu, X86_GS_BASE),
	};
	state->interrupted = state->in_trap = false;
	slots->saved[POINTER_REG] = cpu_get(cpu, POINTER_REG);
	slots->fs_base = cpu_get(cpu, X86_FS_BASE);
	slots->gs_base = state->visit.gs_base;
	slots->frame = thread->scope == SCOPE_CALL ? ~thread->function.frame_sp : NO_FRAME;
	slots->indirect = slots->asking = false;
	slots->answer = 0;
	if (shared->flavour == FLAVOUR_RECORD)
		*first_token(&state->visit) = 0;
	listener_welcome(&shared->listener, &state->visit);
	cpu_set(cpu, POINTER_REG, state->visit.first);
	cpu_set(cpu, X86_GS_BASE, buffer->remote_end);
	CPU_FIELD(cpu, orig_rax) = UINT64_MAX;
	cpu->pc = entry;
	thread->cpu_changed = true;
	if (shared->flavour == FLAVOUR_COUNT)
		shared->promised += MAX_OVERRUN_INSNS - state->visit.first;
	g_queue_push_tail_link(&shared->visits, &state->visit.link);
	space->inside++;
}

static bool is_system_call(struct space *space, uint64_t pc)
{
	struct image_region region;

	return space_region(space, pc, &region) && region.protection & PROT_EXEC &&
	       step_decode(space, pc)->kind == INSN_SYSCALL;
}

static struct fragment *find_fragment(struct thread *thread, struct cache *cache)
{
	struct shared_state *shared = shared_of(thread);
	struct request request = {
		.pc = thread->cpu.pc,
		.sp = thread->cpu.sp,
		.flavour = shared->flavour,
		.indirect = state_of(thread)->indirect_target == thread->cpu.pc,
	};

	if (!cache_has(cache, request.flavour, request.pc) &&
	    !is_system_call(thread->space, request.pc))
		request.ahead = listener_missed(&shared->listener, &shared->visits);
	return cache_fragment(cache, &request);
}

/*
 * Under PTRACE_SYSEMU a call of the tracer takes one stop and a system call four; under
 * PTRACE_SYSCALL each takes two. Only the former hides the call from a seccomp filter.
 */
static bool enter_from(struct thread *thread, bool emulated_call)
{
	struct thread_state *state = state_of(thread);
	struct fragment *fragment;
	struct buffer *buffer;
	struct cache *cache;

	if (cpu_get(&thread->cpu, X86_RFLAGS) & ALIGNMENT_CHECK_FLAG ||
	    (!emulated_call && has_shadow_stack(thread)))
		return false;
	cache = ready_cache(thread, !emulated_call);
	if (!cache || !choose_flavour(thread))
		return false;
	fragment = find_fragment(thread, cache);
	buffer = fragment ? arena_take_buffer(cache->arena) : NULL;
	if (!buffer)
		return false;
	start_visit(thread, buffer, cache->arena->origin + fragment->unchecked_entry);
	state->emulating = emulated_call || !state->expects_call || thread->process->filter;
	thread_resume(thread, RUN_ACCELERATED, state->emulating ? PTRACE_SYSEMU : PTRACE_SYSCALL,
		      signal_close_mask(thread));
	return true;
}

static bool enter(struct thread *thread)
{
	return enter_from(thread, false);
}

static void leave(struct thread *thread, bool lost)
{
	struct space_state *space = thread->space->accelerated;
	struct thread_state *state = state_of(thread);
	struct shared_state *shared = shared_of(thread);
	struct visit *visit = &state->visit;
	struct outlet_records records = {
		.data = visit->buffer->end,
		.time = visit->since,
		.release = arena_release_buffer,
		.context = visit->buffer,
	};

	visit->amount = 0;
	if (!lost)
		recover(thread, visit);
	else if (visit->flavour == FLAVOUR_RECORD && *first_token(visit))
		outlet_gap(thread->outlet, NRM_GAP_KILLED, "");
	if (visit->amount < 0) {
		outlet_gap(thread->outlet, NRM_GAP_CORRUPT_BUFFER, "");
	} else if (visit->flavour == FLAVOUR_COUNT) {
		track_counted(outlet_track(thread->outlet), visit->amount);
	} else {
		records.data = visit->buffer->end + visit->first;
		records.size = visit->amount;
		hot_learn(visit->cache, records.data, records.size);
	}
	outlet_records(thread->outlet, &records);
	if (visit->flavour == FLAVOUR_COUNT)
		shared->promised -= MAX_OVERRUN_INSNS - visit->first;
	g_queue_unlink(&shared->visits, &visit->link);
	space->inside--;
	state->indirect_target = visit->indirect ? thread->cpu.pc : 0;
	if (visit->indirect && !lost)
		function_check_return(thread);
}

/* Turns the call of the tracer, which has not yet run, into the program's own system call. */
static void become_system_call(struct thread *thread)
{
	struct cpu *cpu = &thread->cpu;

	thread->step.execution.insn = *step_decode(thread->space, cpu->pc);
	cpu->pc += thread->step.execution.insn.length;
	CPU_FIELD(cpu, orig_rax) = cpu_get(cpu, X86_RAX);
	cpu_set_call_error(cpu, ENOSYS);
	cpu_set(cpu, X86_RCX, cpu->pc);
	cpu_set(cpu, X86_R11, cpu_get(cpu, X86_RFLAGS));
	call_entered(thread);
}

static void system_call_stop(struct thread *thread)
{
	struct thread_state *state = thread->accelerated;
	const struct slots *slots = state->visit.buffer->slots;
	bool leaving = thread->process->leaving;

	if (!state->in_trap)
		state->expects_call = is_system_call(thread->space, slots->target);
	if (!state->emulating && !state->in_trap &&
	    (!state->expects_call || slots->indirect || leaving ||
	     thread->process->trap_action_lost)) {
		state->in_trap = true;
		thread_resume(thread, RUN_ACCELERATED, PTRACE_SYSCALL, 0);
		return;
	}
	thread->run = RUN_IDLE;
	leave(thread, false);
	if (state->in_trap)
		thread_advance(thread);
	else if (!state->emulating)
		become_system_call(thread);
	else if (state->expects_call || leaving || !thread_in_scope(thread) ||
		 step_is_suspended(thread) || !enter_from(thread, true))
		thread_settle(thread);
}

static uint64_t poll_requests(struct tracer *tracer)
{
	struct shared_state *shared = tracer->accelerator_state;

	return listener_poll(&shared->listener, &shared->visits) ? 0 : UINT64_MAX;
}

static void code_changed(struct space *space, uint64_t start, uint64_t end, bool unseen)
{
	struct space_state *state = space->accelerated;

	if (state->cache && cache_invalidate(state->cache, start, end, unseen))
		space->generation++;
}

/* Their stops are handled later, from the collector's own view of the memory. */
static void abandon(struct space *space)
{
	struct space_state *state = space->accelerated;
	uint64_t remote = state->cache->arena->remote;
	unsigned long message;

	state->abandoned = true;
	images_unmap(space->tracer->images, space->images_key, remote, remote + ARENA_BYTES);
	for (GList *link = space->threads; link; link = link->next) {
		struct thread *thread = link->data;

		call_out(thread);
		while (thread->run == RUN_ACCELERATED &&
		       ptrace(PTRACE_GETEVENTMSG, thread->tid, NULL, &message) < 0 &&
		       !proc_thread_has_ended(thread->tid))
			sched_yield();
	}
}

static void range_claimed(struct space *space, uint64_t start, uint64_t end)
{
	struct space_state *state = space->accelerated;

	if (state->cache && end > state->cache->arena->remote &&
	    start < state->cache->arena->remote + ARENA_BYTES)
		abandon(space);
}

static bool withdraw(struct thread *thread)
{
	struct space_state *state = thread->space->accelerated;

	if (!state->cache || state->abandoned)
		return false;
	abandon(thread->space);
	arena_unmap(state->cache->arena, thread);
	return true;
}

static void free_space(struct space *space)
{
	struct space_state *state = space->accelerated;

	g_clear_pointer(&state->cache, cache_free);
	g_free(state);
}

static const struct accelerator code_cache = {
	.state_size = sizeof(struct shared_state),
	.enter = enter,
	.leave = leave,
	.system_call_stop = system_call_stop,
	.poll = poll_requests,
	.code_changed = code_changed,
	.range_claimed = range_claimed,
	.withdraw = withdraw,
	.free_space = free_space,
};

static struct nrm_error *create(struct recording *recording, const char *directory,
				struct engine **ret)
{
	bool steps = recording_options(recording)->registers;

	(void)directory;
	if (steps)
		recording_notice(recording, "--regs single-steps the program, which is slow");
	return tracer_create(recording, steps ? NULL : &code_cache, ret);
}

static const struct engine_ops fast_engine = {
	.name = "fast",
	.priority = 20,
	.create = create,
	TRACER_ENGINE_OPS,
};

ENGINE_REGISTER(fast_engine);
