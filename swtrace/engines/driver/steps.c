// SPDX-License-Identifier: MIT
#include "swtrace/engines/driver/steps.h"

#include <sys/syscall.h>

#include "swtrace/images/images.h"

#define MAX_SUSPENDED 8
/* An indirect call through a retpoline and a return thunk is shorter than this. */
#define HELD_BACK 12

/* One execution of an instruction. It holds a reference to `insn`, which is NULL when unused. */
struct execution {
	struct driver_insn *insn;
	bool kernel;
	uint8_t code_bytes;
	uint8_t code[PITRACE_CODE_BYTES];
	int access_count; /* -1 when unknown. */
	uint64_t registers[DRIVER_MAX_REGISTERS];
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct nrm_hint hint;
};

struct steps {
	struct recording *recording;
	GHashTable *cache;
	pid_t pid;
	struct track *track;
	uint64_t time;
	uint64_t registers[DRIVER_MAX_REGISTERS];
	GByteArray *vectors; /* For the next step; empty when none came. */
	struct execution pending[2]; /* By mode. */
	uint64_t next_address; /* What follows the last instruction that completed, or 0. */
	GQueue suspended; /* Of struct execution, newest first. */
	struct execution held[HELD_BACK];
	unsigned int first_held, held_count;
	struct driver_insn *awaiting_result; /* A system call that nothing has followed yet. */
	bool returning_from_signal;
};

static guint hash_insn(gconstpointer key)
{
	const struct driver_insn *insn = key;

	return (guint)insn->address ^ insn->mapping << 20;
}

static gboolean same_place(gconstpointer left, gconstpointer right)
{
	const struct driver_insn *a = left, *b = right;

	return a->address == b->address && a->mapping == b->mapping;
}

GHashTable *steps_cache_new(void)
{
	return g_hash_table_new_full(hash_insn, same_place, g_rc_box_release, NULL);
}

static struct driver_insn *look_up(struct steps *steps, bool kernel, uint64_t address,
				   const uint8_t *code, size_t size)
{
	struct images *images = recording_images(steps->recording);
	const struct driver_insn place = {
		.address = address,
		.mapping = kernel ? images_kernel_mapping(images, address)
				  : images_mapping(images, steps->pid, address),
	};
	struct driver_insn *known = g_hash_table_lookup(steps->cache, &place), *insn;

	if (known && known->facts.length <= size &&
	    !memcmp(known->bytes, code, known->facts.length))
		return g_rc_box_acquire(known);
	insn = driver_arch_decode(address, code, size);
	insn->mapping = place.mapping;
	insn->generation = known ? known->generation + 1 : 0;
	if (insn->facts.length)
		g_hash_table_add(steps->cache, g_rc_box_acquire(insn));
	return insn;
}

static void drop(struct execution *execution)
{
	g_clear_pointer(&execution->insn, g_rc_box_release);
}

static void free_execution(gpointer execution)
{
	drop(execution);
	g_free(execution);
}

struct steps *steps_new(struct recording *recording, GHashTable *cache, pid_t pid)
{
	struct steps *steps = g_new0(struct steps, 1);

	steps->recording = recording;
	steps->cache = cache;
	steps->pid = pid;
	steps->vectors = g_byte_array_new();
	return steps;
}

void steps_free(struct steps *steps)
{
	steps_flush(steps);
	steps_forget(steps);
	g_byte_array_unref(steps->vectors);
	g_free(steps);
}

void steps_set_track(struct steps *steps, struct track *track)
{
	steps_flush(steps);
	steps->track = track;
}

void steps_set_time(struct steps *steps, uint64_t time)
{
	steps->time = time;
}

static void store(struct steps *steps, const struct execution *execution)
{
	const struct driver_insn *insn = execution->insn;
	const struct nrm_step step = {
		.address = insn->address,
		.bytes = insn->bytes,
		.length = insn->facts.length,
		.mapping = insn->mapping,
		.generation = insn->generation,
		.flags = execution->kernel ? NRM_BLOCK_KERNEL : 0,
		.access_count = MAX(execution->access_count, 0),
		.accesses = execution->accesses,
		.hint = execution->hint,
	};

	g_clear_pointer(&steps->awaiting_result, g_rc_box_release);
	if (!steps->track)
		return;
	track_step(steps->track, steps->time, &step);
	if (execution->access_count < 0 && !recording_options(steps->recording)->no_data)
		track_gap(steps->track, steps->time, NRM_GAP_DATA_ADDRESS, 0, "");
}

static struct execution *held(struct steps *steps, unsigned int index)
{
	return &steps->held[(steps->first_held + index) % HELD_BACK];
}

static void store_registers(struct steps *steps, const struct driver_insn *insn,
			    const struct driver_state *after)
{
	if (steps->track && recording_options(steps->recording)->registers)
		driver_arch_store_registers(insn, after, steps->track, steps->time);
}

static void store_oldest_held(struct steps *steps)
{
	struct execution *oldest = held(steps, 0);

	store(steps, oldest);
	store_registers(steps, oldest->insn,
			&(struct driver_state){ .registers = oldest->registers });
	drop(oldest);
	steps->first_held++;
	steps->first_held %= HELD_BACK;
	steps->held_count--;
}

void steps_flush(struct steps *steps)
{
	while (steps->held_count)
		store_oldest_held(steps);
}

/* A held execution keeps the registers as they were after it. */
static void hold_back(struct steps *steps, const struct execution *execution)
{
	struct execution *slot;

	if (steps->held_count == HELD_BACK)
		store_oldest_held(steps);
	slot = held(steps, steps->held_count++);
	slot->insn = g_rc_box_acquire(execution->insn);
	slot->kernel = true;
	slot->hint = execution->hint;
	slot->access_count = execution->access_count;
	memcpy(slot->accesses, execution->accesses,
	       MAX(execution->access_count, 0) * sizeof(slot->accesses[0]));
	memcpy(slot->registers, steps->registers, driver_register_count * sizeof(uint64_t));
}

void steps_own_call(struct steps *steps, uint64_t return_address)
{
	steps->next_address = return_address;
	for (unsigned int i = steps->held_count; i--;) {
		const struct driver_insn *insn = held(steps, i)->insn;

		if (insn->address + insn->facts.length != return_address)
			continue;
		while (steps->held_count > i)
			drop(held(steps, --steps->held_count));
		return;
	}
}

static void store_gap(struct steps *steps, uint64_t count, const char *text)
{
	steps_flush(steps);
	if (steps->track)
		track_gap(steps->track, steps->time, NRM_GAP_UNSTEPPABLE, count, text);
}

static struct driver_state current_state(const struct steps *steps, const uint64_t *registers)
{
	return (struct driver_state){ registers, steps->vectors->len ? steps->vectors->data : NULL,
				      steps->vectors->len };
}

/* Needs the mode, the code and the registers of `execution`. */
static void decode(struct steps *steps, struct execution *execution, uint64_t address)
{
	const struct driver_state before = current_state(steps, execution->registers);

	drop(execution);
	execution->insn =
		look_up(steps, execution->kernel, address, execution->code, execution->code_bytes);
	execution->hint = driver_arch_hint(execution->insn, &before);
	if (!execution->insn->repeats)
		execution->access_count =
			driver_arch_accesses(execution->insn, &before, NULL, execution->accesses);
}

static void retire(struct steps *steps, struct execution *execution)
{
	const struct driver_state after = current_state(steps, steps->registers);
	struct driver_insn *insn = execution->insn;

	if (insn->repeats)
		execution->access_count = driver_arch_accesses(
			insn, &(struct driver_state){ .registers = execution->registers },
			steps->registers, execution->accesses);
	if (execution->kernel) {
		hold_back(steps, execution);
		return;
	}
	steps_flush(steps);
	store(steps, execution);
	if (insn->facts.flow == NRM_FLOW_SYSCALL)
		steps->awaiting_result = g_rc_box_acquire(insn);
	else
		store_registers(steps, insn, &after);
}

static uint64_t end_of(const struct driver_insn *insn)
{
	return insn->address + insn->facts.length;
}

static bool may_lead_to(const struct driver_insn *insn, uint64_t next)
{
	const struct nrm_facts *facts = &insn->facts;

	if (facts->flow == NRM_FLOW_NONE || facts->flow == NRM_FLOW_TRAP)
		return next == end_of(insn);
	if (!(facts->flags & NRM_FACT_TARGET))
		return true;
	return next == facts->target ||
	       ((facts->flags & NRM_FACT_CONDITIONAL) && next == end_of(insn));
}

/* Moves on to the instruction that ran without a trap before it. */
static void enter_shadow(struct steps *steps, struct execution *execution)
{
	uint8_t length = execution->insn->facts.length;

	retire(steps, execution);
	execution->code_bytes -= length;
	memmove(execution->code, execution->code + length, execution->code_bytes);
	decode(steps, execution, end_of(execution->insn));
}

/* `next` is where execution went on, or 0 when that is not known. */
static void complete(struct steps *steps, struct execution *execution, uint64_t next)
{
	struct driver_insn *insn = execution->insn;

	steps->next_address = next;
	while (insn && insn->shadows && next != end_of(insn)) {
		enter_shadow(steps, execution);
		insn = execution->insn;
	}
	/* An unknown encoding is as long as the step that it took. */
	if (insn && !insn->facts.length &&
	    next - insn->address <= MIN(execution->code_bytes, NRM_MAX_INSN_BYTES))
		insn->facts.length = next - insn->address;
	if (!insn || !insn->facts.length) {
		store_gap(steps, 1, "an instruction could not be read");
	} else {
		retire(steps, execution);
		if (next && !may_lead_to(insn, next))
			store_gap(steps, 0, "an exception or a kprobe was handled unseen");
	}
	drop(execution);
}

static GList *find_suspended(struct steps *steps, uint64_t address, const uint64_t *registers)
{
	for (GList *link = steps->suspended.head; link; link = link->next) {
		const struct execution *execution = link->data;

		if (execution->insn->address == address &&
		    execution->registers[driver_stack_register] == registers[driver_stack_register])
			return link;
	}
	return NULL;
}

/* The instruction has not completed. If it may be partly done, its first state is kept. */
static void suspend(struct steps *steps, struct execution *execution)
{
	GList *stale;

	if (!execution->insn || !execution->insn->resumable) {
		drop(execution);
		return;
	}
	stale = find_suspended(steps, execution->insn->address, execution->registers);
	if (!stale && steps->suspended.length == MAX_SUSPENDED)
		stale = steps->suspended.tail;
	if (stale) {
		free_execution(stale->data);
		g_queue_delete_link(&steps->suspended, stale);
	}
	g_queue_push_head(&steps->suspended, g_memdup2(execution, sizeof(*execution)));
	execution->insn = NULL;
}

static bool resume(struct steps *steps, struct execution *execution, uint64_t address)
{
	GList *link = find_suspended(steps, address, steps->registers);

	if (!link)
		return false;
	*execution = *(struct execution *)link->data;
	g_free(link->data);
	g_queue_delete_link(&steps->suspended, link);
	return true;
}

/* A breakpoint, or an instruction that the kernel emulates, completes without a trap of ours. */
static void reach(struct steps *steps, uint64_t address)
{
	struct execution *pending = &steps->pending[false];

	if (pending->insn && pending->insn->facts.length && address == end_of(pending->insn))
		complete(steps, pending, address);
}

static void return_to_user(struct steps *steps, uint64_t address)
{
	const struct driver_state state = current_state(steps, steps->registers);

	reach(steps, address);
	suspend(steps, &steps->pending[false]);
	if (steps->awaiting_result && !steps->held_count)
		store_registers(steps, steps->awaiting_result, &state);
	g_clear_pointer(&steps->awaiting_result, g_rc_box_release);
	if (steps->returning_from_signal && steps->track) {
		steps_flush(steps);
		track_transition(steps->track, steps->time, NRM_TRANSITION_SIGNAL_RETURN, 0,
				 address);
	}
	steps->returning_from_signal = false;
}

const uint64_t *steps_registers(const struct steps *steps)
{
	return steps->registers;
}

void steps_add(struct steps *steps, const struct pitrace_step *step)
{
	bool kernel = step->header.flags & PITRACE_IN_KERNEL;
	struct execution *pending = &steps->pending[kernel];
	const __u64 *value = step->values;
	bool returned = !kernel;

	for (uint64_t changed = step->changed; changed; changed &= changed - 1)
		steps->registers[__builtin_ctzll(changed)] = *value++;
	if (step->header.flags & PITRACE_COMPLETED) {
		returned = pending->insn && pending->insn->facts.flow == NRM_FLOW_INTERRUPT_RETURN;
		complete(steps, pending, step->address);
	} else if (kernel) {
		drop(pending);
	} else {
		return_to_user(steps, step->address);
	}
	if (!(step->header.flags & PITRACE_LAST) &&
	    !(returned && resume(steps, pending, step->address))) {
		pending->kernel = kernel;
		pending->code_bytes = MIN((size_t)step->code_bytes, sizeof(pending->code));
		memcpy(pending->code, step->code, sizeof(pending->code));
		memcpy(pending->registers, steps->registers,
		       driver_register_count * sizeof(uint64_t));
		decode(steps, pending, step->address);
	}
	steps->next_address = step->address;
	steps->vectors->len = 0;
}

void steps_vectors(struct steps *steps, const void *data, size_t size)
{
	g_byte_array_append(g_byte_array_set_size(steps->vectors, 0), data, size);
}

void steps_late_code(struct steps *steps, const uint8_t *code, size_t size)
{
	struct execution *pending = &steps->pending[false];

	if (!pending->insn || pending->insn->facts.length)
		return;
	pending->code_bytes = MIN(size, sizeof(pending->code));
	memcpy(pending->code, code, pending->code_bytes);
	decode(steps, pending, pending->insn->address);
}

static void store_event(struct steps *steps, const struct nrm_event *event)
{
	if (steps->track)
		track_event(steps->track, event);
}

void steps_syscall(struct steps *steps, const struct pitrace_event *call)
{
	uint64_t arguments[NRM_SYSCALL_ARGUMENTS] = { 0 };
	struct nrm_event event;

	memcpy(arguments, call->data, MIN(call->data_bytes, sizeof(arguments)));
	event = event_syscall(steps->time, call->numbers[0], arguments);
	complete(steps, &steps->pending[false], 0);
	steps->returning_from_signal = call->numbers[0] == SYS_rt_sigreturn;
	store_event(steps, &event);
}

void steps_result(struct steps *steps, uint64_t number, int64_t value)
{
	const struct nrm_event event = event_result(steps->time, number, value);

	store_event(steps, &event);
}

void steps_exception(struct steps *steps, enum nrm_transition_kind what,
		     const struct pitrace_event *exception)
{
	store_event(steps, &(struct nrm_event){
				   .kind = NRM_EVENT_TRANSITION,
				   .time = steps->time,
				   .exception = { what, exception->numbers[0],
						  exception->numbers[1], steps->next_address },
			   });
}

void steps_signal(struct steps *steps, const struct pitrace_event *signal)
{
	const struct driver_insn *insn = steps->pending[false].insn;
	uint64_t address = signal->numbers[1], data_address;
	struct nrm_event event = event_signal(steps->time, (int)signal->numbers[0], address,
					      (int)signal->numbers[2]);
	bool fault = signal->data_bytes == sizeof(data_address);

	if (fault) {
		bool known = insn && insn->address == address;

		memcpy(&data_address, signal->data, sizeof(data_address));
		event_add_fault(
			&event, data_address,
			images_mapping(recording_images(steps->recording), steps->pid, address),
			known ? insn->bytes : NULL, known ? insn->facts.length : 0);
	}
	/* Another signal without a handler may be ignored, or only stop the thread. */
	if (signal->header.kind == PITRACE_UNHANDLED_SIGNAL && !fault) {
		reach(steps, address);
		return;
	}
	return_to_user(steps, address);
	store_event(steps, &event);
}

void steps_divert(struct steps *steps)
{
	suspend(steps, &steps->pending[true]);
}

void steps_forget(struct steps *steps)
{
	steps->next_address = 0;
	drop(&steps->pending[false]);
	drop(&steps->pending[true]);
	g_queue_clear_full(&steps->suspended, free_execution);
	g_clear_pointer(&steps->awaiting_result, g_rc_box_release);
}
