/* SPDX-License-Identifier: MIT */
/* Decides for each block whether its thread is recorded, and finds the start of signal handlers. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

#include <glib.h>

#include "cpu_state.h"
#include "swtrace/engines/emulator/standalone/scope.h"
#include "swtrace/engines/qemu/standalone/plugin.h"

/* In a siginfo_t. */
#define SIGNAL_CODE_OFFSET 8
#define SIGNAL_ADDRESS_OFFSET 16

struct running_thread {
	struct qemu_thread *slot; /* NULL until it is first recorded. */
	uint32_t epoch; /* The one seen last. */
	bool idle; /* Only another epoch or a block with a role can change anything. */
	bool recording;
	bool started; /* The ring has this epoch's QEMU_MARKER_START. */
	struct scope scope;
	struct callers callers;
	pid_t parent;
};

static THREAD_LOCAL struct running_thread self;

/* What a new thread takes over from the one that made it. */
struct birth {
	pid_t parent;
	bool in_scope;
};

/* By the stack pointer that the thread starts with. Under plugin.lock. */
static GHashTable *births;

void plugin_access(unsigned int cpu UNUSED, uint32_t info UNUSED, uint64_t address, void *data)
{
	record_access(address, (uintptr_t)data);
}

void plugin_other_access(unsigned int cpu UNUSED, uint32_t info, uint64_t address, void *data)
{
	record_other_access(info, address, (uintptr_t)data);
}

void plugin_computed_access(const struct nrm_access *access UNUSED)
{
}

bool thread_is_recording(void)
{
	return self.recording;
}

bool thread_is_in_scope(void)
{
	return self.scope.state != SCOPE_OUTSIDE;
}

void thread_event(enum nrm_event_kind kind, const uint64_t numbers[NRM_EVENT_NUMBERS],
		  const char *text)
{
	self.recording = self.recording && record_event(kind, numbers, text);
}

static bool claim_ring(void)
{
	for (unsigned int i = 0; i < QEMU_MAX_THREADS; i++) {
		struct qemu_thread *slot = &plugin.shared->threads[i];

		if (!qemu_claim(&slot->state))
			continue;
		slot->process = plugin.process - plugin.shared->processes;
		slot->tid = gettid();
		record_take_ring(&slot->ends, plugin.shared->rings[i]);
		QEMU_STORE(slot->state, QEMU_SLOT_LIVE);
		self.slot = slot;
		return true;
	}
	link_report(QEMU_TROUBLE_THREADS);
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

	memcpy(names[0], plugin.name, QEMU_NAME_BYTES);
	prctl(PR_GET_NAME, names[1]);
	if (strcmp(names[1], plugin.emulator_name) == 0)
		memcpy(names[1], plugin.name, QEMU_NAME_BYTES);
	if ((!self.slot && !claim_ring()) || !record_marker(marker, names))
		return false;
	record_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_START, self.parent), "");
	self.parent = 0;
	return true;
}

static void start_recording(void)
{
	uint64_t stack_pointer = api_register(isa->stack_pointer);

	if (self.started)
		record_event(NRM_EVENT_GAP, NUMBERS(NRM_GAP_OFF), "");
	else
		self.started = start_epoch();
	self.recording = self.started;
	if (self.recording)
		regions_announce(self.epoch, stack_pointer);
	thread_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_STACK, stack_pointer), "");
	if (self.recording)
		callers_record(&self.callers, regions_code_at, NULL);
}

static bool is_fault(uint64_t signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGTRAP ||
	       signal == SIGFPE;
}

/* The signal whose handler starts here. False when the program merely calls that function. */
static bool read_signal(struct nrm_event *ret)
{
	const struct signal_frame *frame = guest_signal_frame();
	uint64_t signal = api_register(isa->arguments[0]);
	uint64_t information = api_register(frame->information);

	if (signal - 1 >= NSIG - 1 ||
	    guest_read32(api_register(REGISTER_LINK)) != frame->return_code)
		return false;
	*ret = (struct nrm_event){ .signal = { NRM_TRANSITION_SIGNAL, signal } };
	ret->signal.address =
		guest_read64(api_register(frame->context) + frame->interrupted_offset);
	/* The emulator fills it in only for a handler that asks for it. */
	if (guest_read32(information) != signal)
		return true;
	ret->signal.code = (int32_t)guest_read32(information + SIGNAL_CODE_OFFSET);
	if (is_fault(signal) && ret->signal.code > 0)
		ret->signal.data_address = guest_read64(information + SIGNAL_ADDRESS_OFFSET);
	return true;
}

static void close_for_signal(struct nrm_event *event)
{
	uint32_t region = recorder.block->shared->region;
	bool faulted = is_fault(event->signal.number);
	const struct qemu_insn *cut = record_close(
		event->signal.address, RECORD_SIGNALLED | (faulted ? RECORD_FAULTED : 0));

	if (cut && faulted)
		record_name_fault(event, region, cut);
}

static void announce_child(uint64_t stack_pointer)
{
	const struct birth birth = { self.recording ? gettid() : 0, thread_is_in_scope() };

	pthread_mutex_lock(&plugin.lock);
	births = births ?: g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_hash_table_insert(births, (void *)stack_pointer, g_memdup2(&birth, sizeof(birth)));
	pthread_mutex_unlock(&plugin.lock);
}

static void adopt_thread(const uint64_t *state)
{
	g_autofree struct birth *birth = NULL;

	api_cpu_state = state;
	pthread_mutex_lock(&plugin.lock);
	if (births)
		g_hash_table_steal_extended(births, (void *)api_register(isa->stack_pointer), NULL,
					    (void **)&birth);
	pthread_mutex_unlock(&plugin.lock);

	const bool in_scope = birth ? birth->in_scope : plugin.starts_in_scope;

	self.parent = birth ? birth->parent : 0;
	self.scope.state = !collector.has_function || in_scope ? SCOPE_ALL : SCOPE_OUTSIDE;
}

static void follow_epoch(void)
{
	uint32_t epoch = QEMU_LOAD(plugin.process->epoch);

	if (epoch == self.epoch)
		return;
	self.epoch = epoch;
	self.started = self.recording = false;
	if (epoch == QEMU_EPOCH_FINISHED)
		plugin_withdraw();
}

static __attribute__((noinline)) void enter_slowly(const struct block *block)
{
	struct nrm_event signal;
	bool signalled = (block->roles & BLOCK_HANDLER) && read_signal(&signal);

	if (recorder.block && signalled)
		close_for_signal(&signal);
	else if (recorder.block)
		record_close(block->address, 0);
	if (signalled)
		callers_arrive(&self.callers, signal.signal.address, is_fault(signal.signal.number),
			       0);
	else if (self.callers.pending)
		callers_arrive(&self.callers, block->address, false,
			       api_register(isa->stack_pointer));
	follow_epoch();
	if (signalled) {
		self.scope.handler_depth++;
		callers_signal(&self.callers, NRM_TRANSITION_SIGNAL, signal.signal.address);
		thread_event(NRM_EVENT_TRANSITION, signal.numbers, "");
	}
	if (scope_follow(&self.scope, block, &self.callers))
		self.recording = false;
	if (!self.recording && thread_is_in_scope() && self.epoch != QEMU_EPOCH_OFF &&
	    self.epoch != QEMU_EPOCH_FINISHED)
		start_recording();
	self.idle = !self.recording && self.scope.state != SCOPE_CALL;
	self.recording = self.recording && record_open(block, self.scope.state == SCOPE_ALL);
	/* The fast path does not show the calls. */
	if (self.recording && self.scope.state == SCOPE_ALL)
		callers_forget(&self.callers);
	else if (callers_enter(&self.callers, block))
		self.idle = false;
}

void plugin_enter_block(unsigned int cpu UNUSED, void *data)
{
	const struct block *block = data;

	if (__builtin_expect(QEMU_LOAD(plugin.process->epoch) == self.epoch, 1)) {
		if (__builtin_expect(!(block->roles & ~BLOCK_LINKS) && record_is_fast(), 1))
			return record_begin(block, recorder.expected);
		if (self.idle && !(block->roles & ~BLOCK_FORMS))
			return;
	}
	if (!api_cpu_state)
		adopt_thread(CALLERS_CPU_STATE());
	enter_slowly(block);
}

/* Where the registers lie is no part of version 1, so each call puts that to the test. */
static void check_registers(const uint64_t *arguments)
{
	for (unsigned int i = 0; i < NRM_SYSCALL_ARGUMENTS && !api_has_registers(); i++) {
		if (api_register(isa->calls.arguments[i]) != arguments[i])
			link_report(QEMU_TROUBLE_REGISTERS);
	}
}

void thread_enter_syscall(int64_t number, const uint64_t *arguments)
{
	struct nrm_event call = { .syscall = { NRM_TRANSITION_SYSCALL, number } };

	check_registers(arguments);
	if (recorder.block)
		record_close(0, 0);
	memcpy(call.syscall.arguments, arguments, sizeof(call.syscall.arguments));
	thread_event(NRM_EVENT_TRANSITION, call.numbers, "");
	if (number == isa->calls.clone && (arguments[0] & (CLONE_VM | CLONE_VFORK)) == CLONE_VM)
		announce_child(arguments[1]);
	if (number == isa->calls.sigreturn) {
		self.scope.handler_depth -= self.scope.handler_depth > 0;
		callers_signal(&self.callers, NRM_TRANSITION_SIGNAL_RETURN, 0);
		thread_event(NRM_EVENT_TRANSITION, NUMBERS(NRM_TRANSITION_SIGNAL_RETURN), "");
	}
}

static void leave_ring(void)
{
	record_leave_ring();
	self.slot = NULL;
	self.started = self.idle = self.recording = false;
}

void thread_exit(uint64_t status)
{
	if (self.started)
		record_event(NRM_EVENT_TASK, NUMBERS(NRM_TASK_EXIT, status), "");
	if (self.slot) {
		QEMU_STORE(self.slot->state, QEMU_SLOT_ENDED);
		qemu_ring_doorbell(collector.common);
	}
	callers_forget(&self.callers);
	leave_ring();
}

void thread_after_fork(pid_t parent)
{
	self.parent = self.recording ? parent : 0;
	if (self.scope.state == SCOPE_CALL)
		self.scope.state = SCOPE_ALL;
	leave_ring();
}
