/* SPDX-License-Identifier: MIT */
/*
 * Fills a thread's ring. A block's record is opened when the block starts, gets a value with each
 * access, and is final when the next block starts: only then is it known that no signal cut it.
 */
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "cpu_state.h"
#include "libnrm/writer.h"
#include "swtrace/engines/qemu/standalone/plugin.h"

/* Room for the longest record, rewritten as a marker, then any marker, then the last one. */
#define SEGMENT_SLACK \
	(3 * sizeof(struct qemu_marker) + NRM_RECORD_BYTES(NRM_MAX_BLOCK_VALUES) + PATH_MAX)
#define BIRTH_SLOTS 4096

/* Where --function stands in a thread. */
enum scope {
	SCOPE_OUTSIDE,
	SCOPE_CALL,
	SCOPE_ALL,
};

struct thread {
	struct qemu_thread *ring;
	/* The cursor once the open record is whole. */
	uint64_t expected;
	/* Blocks take the fast path while the cursor is below this. */
	uint64_t fast_limit;
	const struct block *block; /* Of the open record, or NULL. */
	uint32_t epoch; /* The one seen last. */
	bool idle; /* Only another epoch or a block with a role can change anything. */
	bool recording;
	bool started; /* The ring has this epoch's QEMU_MARKER_START. */
	bool lacks_values;
	enum scope scope;
	unsigned int handler_depth;
	uint64_t entry_stack, previous_end, helper_return;
	uint32_t segment;
	pid_t parent;
	const uint64_t *state; /* The emulator's registers for this thread. */
};

/* Stands in until a thread is first recorded. No record is ever open in it. */
static struct qemu_thread no_ring;
static __thread struct thread self
	__attribute__((tls_model("initial-exec"))) = { .ring = &no_ring };

/* By CPU number: what a new thread takes over from the one that made it. */
static struct {
	pid_t parent;
	bool in_scope;
} births[BIRTH_SLOTS];

static void put_value(uint64_t at, uint64_t value)
{
	memcpy((void *)at, &value, sizeof(value));
}

static uint64_t get_value(uint64_t at)
{
	uint64_t value;

	memcpy(&value, (void *)at, sizeof(value));
	return value;
}

static void append_value(uint64_t value)
{
	put_value(self.ring->cursor, value);
	self.ring->cursor += sizeof(value);
}

static void skip_values(uint64_t until)
{
	while (self.ring->cursor < until) {
		append_value(QEMU_NO_ADDRESS);
		self.lacks_values = true;
		self.fast_limit = 0;
	}
}

void thread_access(unsigned int cpu UNUSED, uint32_t info UNUSED, uint64_t address, void *data)
{
	struct qemu_thread *ring = self.ring;
	uint64_t slot = ring->head + (uintptr_t)data;

	if (__builtin_expect(ring->cursor == slot, 1)) {
		append_value(address);
	} else if (ring->cursor == slot + sizeof(address)) {
		/* A wide access comes in parts, in any order. */
		if (address < get_value(slot))
			put_value(slot, address);
	} else if (self.block && ring->cursor < slot && slot < self.expected) {
		skip_values(slot);
		append_value(address);
	}
}

void thread_compute(unsigned int cpu UNUSED, void *data)
{
	const struct qemu_insn *insn = data;
	uint64_t slot = self.ring->head + NRM_RECORD_BYTES(0);
	struct nrm_access access;

	if (!self.block || !plugin.trusts_registers)
		return;
	for (const struct qemu_insn *before = self.block->shared->insns; before < insn; before++)
		slot += sizeof(uint64_t) * qemu_insn_values(before);
	skip_values(slot);
	access = plugin.guest->compute(plugin.guest, insn, self.state + plugin.guest->general);
	append_value(access.address);
	if (insn->access == QEMU_ACCESS_RANGE)
		append_value(access.address + access.size);
}

static uint64_t segment_start(uint32_t segment)
{
	return self.ring->ring + (uint64_t)(segment % QEMU_SEGMENTS) * QEMU_SEGMENT_BYTES;
}

static uint64_t segment_limit(void)
{
	return segment_start(self.segment) + QEMU_SEGMENT_BYTES - SEGMENT_SLACK;
}

static void publish(uint64_t end)
{
	self.ring->cursor = self.expected = end;
	QEMU_STORE(self.ring->head, end);
}

/* Returns its end. The text may lie where the marker goes. */
static uint64_t put_marker(struct qemu_marker marker, const void *text)
{
	uint8_t *at = (uint8_t *)self.ring->head;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	marker.time = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
	memmove(at + sizeof(marker), text, marker.text_bytes);
	memcpy(at, &marker, sizeof(marker));
	return self.ring->head + sizeof(marker) + marker.text_bytes;
}

static void stop_recording(void)
{
	self.recording = false;
	self.fast_limit = 0;
}

/* With no record open. False when the collector is gone. */
static bool make_room(void)
{
	uint32_t consumed;

	if (self.ring->head < segment_limit())
		return true;
	while (self.segment + 1 - (consumed = QEMU_LOAD(self.ring->consumed_segments)) >=
	       QEMU_SEGMENTS) {
		if (!plugin_wait(&self.ring->consumed_segments, consumed)) {
			stop_recording();
			return false;
		}
	}
	put_marker((struct qemu_marker){ .kind = QEMU_MARKER_NEXT }, "");
	publish(segment_start(++self.segment));
	self.fast_limit = 0;
	qemu_ring_doorbell(plugin.shared);
	return true;
}

static void write_event(enum nrm_event_kind kind, const uint64_t *numbers, const char *text)
{
	struct qemu_marker marker = {
		.kind = QEMU_MARKER_EVENT,
		.event_kind = kind,
		.text_bytes = strnlen(text, PATH_MAX),
	};

	memcpy(marker.numbers, numbers, sizeof(marker.numbers));
	if (make_room())
		publish(put_marker(marker, text));
}

bool thread_is_recording(void)
{
	return self.recording;
}

void thread_event(enum nrm_event_kind kind, const uint64_t numbers[QEMU_MARKER_NUMBERS],
		  const char *text)
{
	if (self.recording)
		write_event(kind, numbers, text);
}

/*
 * How many instructions of the open block completed, given where the thread goes on. After a fault
 * that is the instruction at fault. Without one, the emulator may start an access over.
 */
static unsigned int completed_insns(uint64_t next, bool faulted)
{
	const struct qemu_block *block = self.block->shared;
	uint64_t address = block->address, slot = self.ring->head + NRM_RECORD_BYTES(0);

	for (unsigned int i = 0; i < block->insn_count; i++) {
		bool awaited =
			block->insns[i].access == QEMU_ACCESS_PLAIN && slot == self.ring->cursor;

		if (address == next && (faulted || awaited))
			return i;
		address += block->insns[i].length;
		slot += sizeof(uint64_t) * qemu_insn_values(&block->insns[i]);
	}
	return block->insn_count;
}

static void close_record(uint64_t next, int signal)
{
	bool faulted = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
		       signal == SIGTRAP || signal == SIGFPE;
	const struct qemu_block *block = self.block->shared;
	const struct qemu_insn *last = &block->insns[block->insn_count - 1];
	unsigned int completed = block->insn_count;

	if (faulted || self.ring->cursor != self.expected) {
		completed = completed_insns(next, faulted);
		if (!signal && completed == block->insn_count &&
		    last->access != QEMU_ACCESS_PLAIN && qemu_insn_values(last))
			thread_compute(0, (void *)last);
		skip_values(self.expected);
	}
	if (self.lacks_values || completed < block->insn_count) {
		struct qemu_marker marker = {
			.kind = QEMU_MARKER_PARTIAL,
			.text_bytes = self.block->record_bytes - NRM_RECORD_BYTES(0),
			.numbers = { NRM_TOKEN_ID(self.block->token), completed },
		};

		self.expected = put_marker(marker, (void *)(self.ring->head + NRM_RECORD_BYTES(0)));
	}
	publish(self.expected);
	self.block = NULL;
	self.lacks_values = false;
}

static inline void open_record(const struct block *block, uint64_t at)
{
	struct qemu_thread *ring = self.ring;

	QEMU_STORE(ring->head, at);
	memcpy((void *)at, &block->token, sizeof(block->token));
	ring->cursor = at + sizeof(block->token);
	self.expected = at + block->record_bytes;
	self.block = block;
}

static bool claim_ring(void)
{
	for (unsigned int i = 0; i < QEMU_MAX_THREADS; i++) {
		struct qemu_thread *ring = &plugin.shared->threads[i];

		if (!qemu_claim(&ring->state))
			continue;
		ring->process = plugin.process - plugin.shared->processes;
		ring->tid = gettid();
		ring->consumed_segments = self.segment = 0;
		ring->ring = (uintptr_t)plugin.shared->rings[i];
		self.ring = ring;
		publish(ring->ring);
		QEMU_STORE(ring->state, QEMU_SLOT_LIVE);
		return true;
	}
	plugin_report(QEMU_TROUBLE_THREADS);
	return false;
}

static bool start_epoch(void)
{
	char names[2][QEMU_NAME_BYTES] = { "", "" };
	struct qemu_marker marker = {
		.kind = QEMU_MARKER_START,
		.text_bytes = sizeof(names),
		.numbers = { self.epoch },
	};

	if ((self.ring == &no_ring && !claim_ring()) || !make_room())
		return false;
	memcpy(names[0], plugin.name, QEMU_NAME_BYTES);
	prctl(PR_GET_NAME, names[1]);
	if (strcmp(names[1], plugin.emulator_name) == 0)
		memcpy(names[1], plugin.name, QEMU_NAME_BYTES);
	publish(put_marker(marker, names));
	write_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_START, self.parent), "");
	self.parent = 0;
	return true;
}

static void start_recording(void)
{
	uint64_t stack_pointer = self.state[plugin.guest->stack_pointer];

	if (self.started)
		write_event(NRM_EVENT_GAP, NUMBERS(NRM_GAP_OFF), "");
	else
		self.started = start_epoch();
	self.recording = self.started;
	if (self.recording)
		regions_announce(self.epoch, stack_pointer);
	thread_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_STACK, stack_pointer), "");
}

/* The signal whose handler starts here, or 0 when the program merely calls that function. */
static int signal_at_entry(uint64_t *interrupted)
{
	const struct guest *guest = plugin.guest;
	uint64_t signal = self.state[guest->first_argument];

	if (signal - 1 >= NSIG - 1 ||
	    guest_read32(self.state[guest->link]) != guest->signal_return_code)
		return 0;
	*interrupted = guest_read64(self.state[guest->signal_frame] + guest->interrupted_offset);
	return (int)signal;
}

/*
 * A call ends with a jump through the link register into its caller's frame, as by a return,
 * longjmp or an exception; or in a frame further up. Helpers that it calls before it has a frame of
 * its own return in the same way, so their return address is kept.
 */
static bool call_has_ended(const struct block *block, uint64_t stack_pointer)
{
	uint64_t link = self.state[plugin.guest->link];

	if (stack_pointer != self.entry_stack)
		return stack_pointer > self.entry_stack && !self.handler_depth;
	if (link == self.previous_end)
		self.helper_return = link;
	return block->shared->address == link && link != self.helper_return;
}

static void follow_scope(const struct block *block)
{
	uint64_t stack_pointer = self.state[plugin.guest->stack_pointer];

	if (self.scope == SCOPE_CALL && call_has_ended(block, stack_pointer)) {
		self.scope = SCOPE_OUTSIDE;
		stop_recording();
	}
	if (self.scope == SCOPE_OUTSIDE && (block->roles & BLOCK_ENTRY)) {
		self.scope = SCOPE_CALL;
		self.handler_depth = 0;
		self.helper_return = 0;
		self.entry_stack = stack_pointer;
	}
	self.previous_end = block->end;
}

static void adopt_thread(unsigned int cpu, const uint64_t *state)
{
	self.state = state;
	self.parent = births[cpu % BIRTH_SLOTS].parent;
	self.scope = !plugin.has_function || births[cpu % BIRTH_SLOTS].in_scope ? SCOPE_ALL
										: SCOPE_OUTSIDE;
}

static void follow_epoch(void)
{
	uint32_t epoch = QEMU_LOAD(plugin.process->epoch);

	if (epoch == self.epoch)
		return;
	self.epoch = epoch;
	self.started = false;
	stop_recording();
	if (epoch == QEMU_EPOCH_FINISHED)
		plugin_withdraw();
}

static __attribute__((noinline)) void enter_slowly(const struct block *block)
{
	uint64_t next = block->shared->address;
	int signal = block->roles & BLOCK_HANDLER ? signal_at_entry(&next) : 0;

	if (self.block)
		close_record(next, signal);
	follow_epoch();
	if (signal) {
		self.handler_depth++;
		thread_event(NRM_EVENT_TRANSITION, NUMBERS(NRM_TRANSITION_SIGNAL, signal, next),
			     "");
	}
	if (self.scope != SCOPE_ALL)
		follow_scope(block);
	if (!self.recording && self.scope != SCOPE_OUTSIDE && self.epoch != QEMU_EPOCH_OFF &&
	    self.epoch != QEMU_EPOCH_FINISHED)
		start_recording();
	self.idle = !self.recording && self.scope != SCOPE_CALL;
	if (!self.recording || !make_room())
		return;
	self.fast_limit = self.scope == SCOPE_ALL ? segment_limit() : 0;
	open_record(block, self.ring->head);
}

void thread_enter_block(unsigned int cpu, void *data)
{
	const struct block *block = data;
	uint64_t cursor = self.ring->cursor;

	if (__builtin_expect(!block->roles && QEMU_LOAD(plugin.process->epoch) == self.epoch, 1)) {
		if (__builtin_expect(cursor == self.expected && cursor < self.fast_limit, 1))
			return open_record(block, cursor);
		if (self.idle)
			return;
	}
	if (!self.state)
		adopt_thread(cpu, CALLERS_CPU_STATE());
	enter_slowly(block);
}

void thread_announce_child(uint64_t id UNUSED, unsigned int cpu)
{
	births[cpu % BIRTH_SLOTS].parent = self.recording ? gettid() : 0;
	births[cpu % BIRTH_SLOTS].in_scope = self.scope != SCOPE_OUTSIDE;
}

void thread_enter_syscall(int64_t number, const uint64_t *arguments)
{
	/* Where the registers lie is no part of the interface, so each call puts it to the test. */
	if (plugin.trusts_registers && memcmp(&self.state[plugin.guest->first_argument], arguments,
					      6 * sizeof(*arguments)) != 0) {
		plugin.trusts_registers = false;
		plugin_report(QEMU_TROUBLE_REGISTERS);
	}
	if (self.block)
		close_record(0, 0);
	thread_event(NRM_EVENT_TRANSITION, NUMBERS(NRM_TRANSITION_SYSCALL, number), "");
	if (number == plugin.guest->calls.sigreturn) {
		self.handler_depth -= self.handler_depth > 0;
		thread_event(NRM_EVENT_TRANSITION, NUMBERS(NRM_TRANSITION_SIGNAL_RETURN), "");
	}
}

static void leave_ring(void)
{
	self.ring = &no_ring;
	self.started = self.idle = false;
	stop_recording();
}

void thread_exit(uint64_t status)
{
	if (self.started)
		write_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_EXIT, status), "");
	if (self.ring != &no_ring) {
		QEMU_STORE(self.ring->state, QEMU_SLOT_ENDED);
		qemu_ring_doorbell(plugin.shared);
	}
	leave_ring();
}

void thread_after_fork(pid_t parent)
{
	self.parent = self.recording ? parent : 0;
	if (self.scope == SCOPE_CALL)
		self.scope = SCOPE_ALL;
	leave_ring();
}
